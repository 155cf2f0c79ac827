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
from . import host
from .arena import release_arenas
from .cuts import ancestry, find_pivot, unowned, with_companions
from .launch import Unfinished, launch, lock
from .value import Storage, Value, next_visit, of_all_examples

#: A weak reference to each storage that has been given a recipe, oldest first. Recording appends without the
#: lock. A result is appended while its operands are still referenced, so whoever iterates over this very list,
#: and not over a copy, meets every live recipe or one that it is built on.
registry: list[Any] = []
#: The registry is swept when it grows past this, and when a device has allocated a cost limit's worth of memory.
_SWEEP_AT: Int = 256
#: A sweep that finds more live recipes than this launches the older half.
MAX_WAITING = 128
#: Up to this many targets are launched together without first asking which of them are related.
FEW_TARGETS = 4
MAX_TARGETS = 16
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
    global _first_mark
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
    """Launch what stores `values`. See `try_launch`."""
    value: Value
    for value in values:
        if value.batch is not None:
            values = [of_all_examples(value) for value in values]
            break
    if len(values) == 1:
        _evaluate_together(values, may_batch)
    else:
        for batch in _batches(values):
            _evaluate_together(batch, may_batch)


def _evaluate_together(batch: Sequence[Value], may_batch: bool) -> None:
    first: Value = batch[0]
    try:
        launch(batch, may_batch)
    except MemoryError as error:
        reclaim(error, first.context.stream)
        launch(batch)
    if (backend := first.context.stream.backend).growth > COST_LIMIT:
        backend.growth = 0
        _sweep()


def allocate(stream: StreamImpl, nbytes: int) -> Buffer:
    """`stream.allocate`, freeing what recipes hold if there is no room."""
    if stream.backend.growth > COST_LIMIT:
        stream.backend.growth = 0
        _sweep()
    try:
        return stream.allocate(nbytes)
    except MemoryError as error:
        reclaim(error, stream)
    return stream.allocate(nbytes)


def _batches(values: Sequence[Value]) -> list[list[Value]]:
    """Sets of targets to launch together. Unrelated ones go apart, so that each set's key is likely to recur."""
    value: Value
    values = [value for value in values if value.buffer is None]
    if len(values) <= FEW_TARGETS and len({value.context for value in values}) <= 1:
        return [values] if values else []
    batches: list[tuple[list[Value], set[Value]]] = []
    for value in values:
        recipes, stored = ancestry([value])
        leaves = set(stored)
        for members, related in reversed(batches[-MAX_TARGETS:]):
            fits = members[0].context is value.context and len(members) < MAX_TARGETS and len(related) < 2 * COST_LIMIT
            if fits and not (related.isdisjoint(recipes) and related.isdisjoint(leaves)):
                members.append(value)
                related.update(recipes, leaves)
                break
        else:
            batches.append(([value], {*recipes, *leaves}))
    return [members for members, _ in batches]


def reclaim(error: MemoryError, stream: StreamImpl) -> None:
    """Free what can be freed, after `error` on the device of `stream`."""
    traceback.clear_frames(error.__traceback__)  # They hold what the failed launch had allocated.
    gc.collect()
    release_arenas()
    with contextlib.suppress(MemoryError):
        count_selections()
    _launch_hoarders(live_recipes())
    # The driver and the vendor's libraries allocate outside our pool.
    stream.backend.free_cached_memory()


def _launch_hoarders(values: Sequence[Value]) -> None:
    """Launch the recipes that keep at least as much memory alive as they would take."""
    held = (sum(leaf.buffer.nbytes for leaf in unowned(ancestry([v])[1]) if leaf.buffer) for v in values)
    _launch_if_room([value for value, nbytes in zip(values, held, strict=True) if nbytes >= value.spec.layout.nbytes])


def _launch_if_room(values: Sequence[Value]) -> None:
    """Nobody asked for these values, so one that does not fit stays a recipe and is no error of the present call."""
    for batch in _batches(values):
        with contextlib.suppress(MemoryError, Unfinished):
            launch(batch, True)


def admit(value: Value) -> None:
    """Let a new recipe, which a storage holds, wait if it can."""
    if not value.context.on_host:
        registry.append(value.owned_by)
        if not value.eager and value.cost <= value.context.limit and len(registry) <= _SWEEP_AT:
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
            evaluate((value,))
        else:
            if not patient:
                _cut(value, COST_LIMIT // 2, True)
            _cut(value, COST_LIMIT, False)
    if len(registry) > _SWEEP_AT:
        _sweep()


def _sweep() -> None:
    values = live_recipes()
    if sum(leaf.cost for leaf in unowned(ancestry(values)[1])) > COST_LIMIT:
        _launch_hoarders(values)
    if len(values) > MAX_WAITING:
        _launch_if_room(values[: -MAX_WAITING // 2])


def _cut(value: Value, limit: Int, early: bool) -> None:
    if value.buffer is None and value.cost > limit:
        with lock:
            pivot: Value | None = find_pivot(value, limit, early)
            targets = [] if pivot is None else with_companions(pivot, live_recipes_locked())
        if targets:
            evaluate(targets, True)
