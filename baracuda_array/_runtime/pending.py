"""The values that are waiting, and the limits at which they stop waiting."""

import contextlib
import gc
import os
import traceback
from collections.abc import Sequence
from typing import Any

from .._core import native
from .._core.backend import COST_LIMIT, Buffer, StreamImpl
from .._core.native import Int
from .._core.scope import is_plain
from .._core.spec import user_specs
from . import host
from .arena import release_arenas
from .cuts import ancestry, find_pivot, unowned, updates_among, with_companions
from .dispatch import is_in_a_run
from .launch import Unfinished, launch, launch_alike, lock
from .value import Storage, Value, next_visit, of_all_examples

#: A weak reference to each storage that has been given a recipe, oldest first. Recording appends without the
#: lock. A result is appended while its operands are still referenced, so whoever iterates over this very list,
#: and not over a copy, meets every live recipe or one that it is built on.
registry: list[Any] = []
#: The registry is swept when it grows past this, or past twice what the last sweep left; and when a device has
#: allocated a cost limit's worth of memory.
_FIRST_SWEEP: Int = 256
_sweep_at: Int = _FIRST_SWEEP
#: A block of up to this size can be reused without counting as allocated.
_UNCOUNTED_BYTES: Int = 1 << 20
#: More live recipes than this are a *crowd*, as the updates of a model's parameters are. A crowd makes each scan of the
#: registry slow. So a sweep launches all but its latest, once it has met so many scans or has grown so large.
MAX_WAITING = 128
_MOST_CROWDED_SCANS: Int = 32
_LARGEST_CROWD: Int = 4096
_crowded_scans: Int = 0
#: So many recipes with no launch are a *burst*, after which a launch looks for updates. The registry's end at the last.
_BURST: Int = 32
_launched_at: Int = 0
#: Up to this many targets are launched together without first asking which of them are related.
FEW_TARGETS = 4
MAX_SELECTIONS = 8
_selections: list[Any] = []
#: The mark of the registry's start. When the entries move, it passes every mark that has been given.
_first_mark: Int = 1

# Only a GPU's values wait, and a forked child cannot launch them. Its work on the CPU must not try to.
os.register_at_fork(after_in_child=registry.clear)
os.register_at_fork(after_in_child=_selections.clear)


def add_selection(x: Any) -> None:
    """Note an array that is yet to be counted. Each can hold a copy of all that it is chosen from, so few may wait."""
    _selections.append(native.weak(x))
    if len(_selections) > 2 * MAX_SELECTIONS:
        count_selections(MAX_SELECTIONS)


def count_selections(spare: int = 0) -> None:
    """Count all the live selections, or all but the latest."""
    with lock:
        arrays = [native.follow(reference) for reference in _selections]
        waiting = [x for x in arrays if x is not None and x._selection is not None]
        _selections[:] = [native.weak(x) for x in waiting[len(waiting) - min(spare, len(waiting)) :]]
    for x in waiting[: max(0, len(waiting) - spare)]:
        len(x)


def live_recipes() -> list[Value]:
    """The live values that are still recipes, oldest first. Drops the other entries of the registry."""
    with lock:
        return live_recipes_locked()


def live_recipes_locked() -> list[Value]:
    """`live_recipes`, for a caller that has the lock."""
    global _crowded_scans, _first_mark, _sweep_at
    _first_mark += len(registry)
    found: list[Value] = []
    kept: list[Any] = []
    visit: Int = next_visit()
    count: Int = 0
    while count < len(registry):
        storage: Storage | None = native.follow(registry[count])
        if storage is not None and storage.value.buffer is None and storage.value.batch is None:
            value: Value = storage.value
            if value.visit != visit:
                value.visit, value.note = visit, len(found)
                found.append(value)
                kept.append(None)
            kept[value.note] = registry[count]
        count += 1
    registry[:count] = kept
    _crowded_scans = _crowded_scans + 1 if len(found) > MAX_WAITING else 0
    if not 0 < _crowded_scans <= _MOST_CROWDED_SCANS:
        _sweep_at = _FIRST_SWEEP
    return found


def unread_mark(value: Value, ignored: Value | None) -> Int:
    """The present end of the registry, if no live recipe reads a stored value's buffer; else 0. Needs the lock.

    A value that carries such a mark can be read only by the recipes registered after it, so a run of writes looks
    at each recipe once. The `ignored` recipe counts only where another is built on it.
    """
    position: Int = max(value.unread_until - _first_mark, 0)
    visit: Int = next_visit()
    while position < len(registry):
        storage: Storage | None = native.follow(registry[position])
        waits: bool = storage is not None and storage.value.buffer is None and storage.value is not ignored
        if waits and storage is not None and _reaches(storage.value, value.buffer, visit):
            return 0
        position += 1
    return _first_mark + position


def _reaches(recipe: Value, buffer: Buffer | None, visit: Int) -> bool:
    for item, offset in recipe.operands:
        if offset is not None:
            source: Value = item
            if source.buffer is buffer:
                return True
            if source.buffer is None and source.visit != visit:
                source.visit = visit
                if _reaches(source, buffer, visit):
                    return True
    return False


def evaluate(values: Sequence[Value], may_batch: bool = False) -> None:
    """Launch what stores `values`, which something needs now. See `try_launch`."""
    if _first_mark + len(registry) - _launched_at > _BURST:
        _launch_updates(values)
    store(values, may_batch)


def store(values: Sequence[Value], may_batch: bool) -> None:
    """`evaluate`, for a caller that has chosen just what is to be stored."""
    global _launched_at
    _launched_at = _first_mark + len(registry)
    value: Value
    for value in values:
        if value.batch is not None:
            values = [of_all_examples(value) for value in values]
            break
    if len(values) == 1:
        _evaluate_together(values, may_batch)
        return
    for batch in _launch_or_split(values, may_batch):
        _evaluate_together(batch, may_batch)


def _launch_updates(needed: Sequence[Value]) -> None:
    """If one of the waiting updates is needed, launch all of them that can go in tables.

    Their states are then stored beside them, as if the program had asked for all at once, and no memory is added.
    """
    with lock:
        if not updates_among(ancestry(needed)[0]):
            return
        updates = updates_among(live_recipes_locked())
    if len(updates) > FEW_TARGETS:
        _launch_or_split(updates, True)


def _evaluate_together(batch: Sequence[Value], may_batch: bool) -> None:
    first: Value = batch[0]
    try:
        launch(batch, may_batch)
    except MemoryError as error:
        reclaim(error, first.context.stream)
        launch(batch)
    _sweep_if_grown(first.context.stream)


def _sweep_if_grown(stream: StreamImpl) -> None:
    backend = stream.backend
    growth: Int = backend.growth
    if growth and growth > COST_LIMIT * backend.cost_unit:
        backend.growth = 0
        _sweep(True)


def allocate(stream: StreamImpl, nbytes: int) -> Buffer:
    """`stream.allocate`, freeing what recipes hold if there is no room."""
    _sweep_if_grown(stream)
    try:
        return stream.allocate(nbytes)
    except MemoryError as error:
        reclaim(error, stream)
    return stream.allocate(nbytes)


def _launch_or_split(values: Sequence[Value], may_batch: bool) -> list[list[Value]]:
    """Sets of targets to launch together, after any that go in tables have been launched."""
    global _crowded_scans, _sweep_at
    waiting = []
    value: Value
    for value in values:
        if value.buffer is None:
            waiting.append(value)
    if len(waiting) <= FEW_TARGETS and len({value.context for value in waiting}) <= 1:
        return [waiting] if waiting else []
    if len(waiting) > MAX_WAITING // 2:
        _crowded_scans, _sweep_at = 0, _FIRST_SWEEP
    return launch_alike(waiting, may_batch)


def reclaim(error: MemoryError, stream: StreamImpl) -> None:
    """Free what can be freed, after `error` on the device of `stream`."""
    traceback.clear_frames(error.__traceback__)  # They hold what the failed launch had allocated.
    gc.collect()
    release_arenas()
    with contextlib.suppress(MemoryError):
        count_selections()
    _launch_if_room(_hoarders(live_recipes()))
    # The driver and the vendor's libraries allocate outside our pool.
    stream.backend.free_cached_memory()


def _hoarders(values: Sequence[Value]) -> list[Value]:
    """The recipes that keep at least as much memory alive as they would take."""
    held = (sum(leaf.buffer.nbytes for leaf in unowned(ancestry([v])[1]) if leaf.buffer) for v in values)
    return [value for value, nbytes in zip(values, held, strict=True) if nbytes >= value.spec.layout.nbytes]


def _launch_if_room(values: Sequence[Value]) -> None:
    """Nobody asked for these values, so one that does not fit stays a recipe and is no error of the present call."""
    for batch in _launch_or_split(values, True):
        with contextlib.suppress(MemoryError, Unfinished):
            launch(batch, True)


def admit(value: Value) -> None:
    """Let a new recipe, which a storage holds, wait if it can."""
    if not value.context.on_host:
        registry.append(value.owned_by)
        if not value.eager and value.cost <= value.context.limit and len(registry) <= _sweep_at:
            if _sweep_at > _FIRST_SWEEP:
                _hide_in_crowd(value)
            return
    elif host.compute(value):
        return
    flush_if_over_limit(value)


def flush_if_over_limit(value: Value, *, patient: bool = False) -> None:
    """Launch what can wait no longer, now that `value` is registered.

    A write is `patient`: its right side is still referenced, and a cut now would store that as well.
    """
    if value.buffer is None and (value.eager or value.cost > value.context.limit * (1 + patient)):
        if value.eager or not value.context.limit:
            evaluate((value,), value.spec.eager and is_in_a_run() and not _reads_eager(value))
        else:
            if not patient:
                _cut(value, COST_LIMIT // 2, True)
            _cut(value, COST_LIMIT, False)
    if _sweep_at > _FIRST_SWEEP:
        _hide_in_crowd(value)
    if len(registry) > _sweep_at:
        _sweep(False)


def _reads_eager(value: Value) -> bool:
    for item, offset in value.operands:
        if offset is not None:
            source: Value = item
            if source.eager:
                return True
    return False


def _hide_in_crowd(value: Value) -> None:
    """Keep the collector from going through many waiting recipes, which would take it as long as their recording.

    Outside all blocks and tapes, only a user's op or a stream's owner could lead from a value back to an array.
    """
    if len(user_specs) or not is_plain():
        return
    is_recipe: bool = len(value.operands) > 0 and value.postponed is None
    if is_recipe and value.owned_by is not None and not value.context.stream.handle:
        native.untrack(value)
        native.untrack(value.owned_by)
        native.untrack(value.operands)
        for operand in value.operands:
            native.untrack(operand)


def _sweep(has_grown: bool) -> None:
    global _sweep_at
    values = live_recipes()
    _sweep_at = max(_FIRST_SWEEP, 2 * len(values))
    limit = COST_LIMIT * values[0].context.cost_unit if values else 0
    if has_grown or len(values) * _UNCOUNTED_BYTES > limit:
        held = sum([leaf.buffer.nbytes for leaf in unowned(ancestry(values)[1]) if leaf.buffer])
        hoarders = _hoarders(values) if held > limit else []
        # Launching them frees what they hold, less what they take themselves. For an update that is nothing.
        if held - sum([value.spec.layout.nbytes for value in hoarders]) > limit // 2:
            _launch_if_room(hoarders)
    if len(values) > _LARGEST_CROWD or _crowded_scans > _MOST_CROWDED_SCANS:
        _launch_if_room(values[: -MAX_WAITING // 2])


def _cut(value: Value, limit: Int, early: bool) -> None:
    if value.buffer is None and value.cost > limit:
        with lock:
            pivot: Value | None = find_pivot(value, limit, early)
            targets = [] if pivot is None else with_companions(pivot, live_recipes_locked())
        if targets:
            store(targets, True)
