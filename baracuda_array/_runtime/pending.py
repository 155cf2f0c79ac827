"""The values that are waiting, and the limits at which they stop waiting."""

import contextlib
import gc
import os
import traceback
from collections.abc import Iterable, Sequence
from typing import Any

from .._core import native
from .._core.backend import COST_LIMIT, Buffer, StreamImpl
from .._core.native import Int
from .._core.spec import Kind
from .._fusion.materialize import FORMULA_STEPS
from . import host
from .launch import launch, lock
from .value import Storage, Value, next_visit

#: A weak reference to each storage that has been given a recipe, oldest first. Recording appends without the
#: lock. A result is appended while its operands are still referenced, so whoever iterates over this very list,
#: and not over a copy, meets every live recipe or one that it is built on.
registry: list[Any] = []
#: The registry is swept when it grows past this, and when a device has allocated a cost limit's worth of memory.
_SWEEP_AT: Int = 256
#: A sweep that finds more live recipes than this launches the older half.
MAX_WAITING = 128
#: A recipe that has been counted costs this many times less, but for the memory that it alone holds. In a loop that
#: shares operands, costs double with every few ops, and counting again would take most of the host's time.
RECOUNT_DISCOUNT = 16
#: A formula on this many elements waits beyond the cost limit, since each cut would be another pass over memory. It may
#: grow to this many instructions, about as many as an unrolled kernel has, so it takes no longer to compile.
FORMULA_SIZE, FORMULA_WORK = 1 << 18, 1600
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
        waiting = [x for reference in _selections if (x := reference()) is not None and x._selection is not None]
        _selections[:] = [native.weak(x) for x in waiting[len(waiting) - min(spare, len(waiting)) :]]
    for x in waiting[: max(0, len(waiting) - spare)]:
        len(x)


def live_recipes() -> list[Value]:
    """The live values that are still recipes, oldest first. Drops the other entries of the registry."""
    global _first_mark
    found: dict[Value, Any] = {}
    with lock:
        _first_mark += len(registry)
        count: Int = 0
        for reference in registry:
            count += 1
            storage: Storage | None = native.follow(reference)
            if storage is not None and storage.value.buffer is None:
                found[storage.value] = reference
        registry[:count] = found.values()
    return list(found)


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


def ancestry(values: Iterable[Value]) -> tuple[list[Value], set[Value]]:
    """The recipes that `values` are built from, each after its operands, and the stored values that those read."""
    recipes: dict[Value, None] = {}
    leaves: set[Value] = set()
    for value in values:
        _visit(value, recipes, leaves)
    return list(recipes), leaves


def _visit(value: Value, recipes: dict[Value, None], leaves: set[Value]) -> None:
    if value.buffer is not None:
        leaves.add(value)
    elif value not in recipes:
        for source, offset in value.operands:
            if offset is not None and source not in recipes:
                _visit(source, recipes, leaves)
        recipes[value] = None


def evaluate(values: Sequence[Value], may_batch: bool = False) -> None:
    """Launch what stores `values`. See `try_launch`."""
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
        recipes, leaves = ancestry([value])
        for members, related in reversed(batches[-MAX_TARGETS:]):
            fits = members[0].context is value.context and len(members) < MAX_TARGETS and len(related) < 2 * COST_LIMIT
            if fits and not (related.isdisjoint(recipes) and related.isdisjoint(leaves)):
                members.append(value)
                related.update(recipes, leaves)
                break
        else:
            batches.append(([value], {*recipes, *leaves}))
    return [members for members, _ in batches]


def _unowned(leaves: Iterable[Value]) -> list[Value]:
    """The stored values that only recipes keep alive."""
    return [leaf for leaf in leaves if leaf.owner() is None]


def reclaim(error: MemoryError, stream: StreamImpl) -> None:
    """Free what can be freed, after `error` on the device of `stream`."""
    traceback.clear_frames(error.__traceback__)  # They hold what the failed launch had allocated.
    gc.collect()
    with contextlib.suppress(MemoryError):
        count_selections()
    _launch_hoarders(live_recipes())
    # The driver and the vendor's libraries allocate outside our pool.
    stream.backend.free_cached_memory()


def _launch_hoarders(values: Sequence[Value]) -> None:
    """Launch the recipes that keep at least as much memory alive as they would take."""
    held = (sum(leaf.buffer.nbytes for leaf in _unowned(ancestry([v])[1]) if leaf.buffer) for v in values)
    _launch_if_room([value for value, nbytes in zip(values, held, strict=True) if nbytes >= value.spec.layout.nbytes])


def _launch_if_room(values: Sequence[Value]) -> None:
    """Nobody asked for these values, so one that does not fit stays a recipe and is no error of the present call."""
    for batch in _batches(values):
        with contextlib.suppress(MemoryError):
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
                _cut(value, COST_LIMIT // 2, early=True)
            _cut(value, COST_LIMIT, early=False)
    if len(registry) > _SWEEP_AT:
        _sweep()


def _sweep() -> None:
    values = live_recipes()
    if sum(leaf.cost for leaf in _unowned(ancestry(values)[1])) > COST_LIMIT:
        _launch_hoarders(values)
    if len(values) > MAX_WAITING:
        _launch_if_room(values[: -MAX_WAITING // 2])


def _cut(value: Value, limit: int, *, early: bool) -> None:
    """A cost counts shared operands again and again. Count properly, and past `limit` launch some or all."""
    if value.buffer is not None or value.cost <= limit:
        return
    recipes, leaves = _reachable(value)
    held = sum([leaf.cost for leaf in _unowned(leaves)])
    if len(recipes) + held > limit and (held > limit // 2 or not _is_formula(recipes)):
        pivot = _pivot(ancestry([value])[0]) if early and held < len(recipes) else value
        evaluate(_with_companions(pivot), True)
        return
    cost = held + (len(recipes) + sum([leaf.cost for leaf in leaves]) - held) // RECOUNT_DISCOUNT
    for recipe in recipes:
        if recipe.cost > cost:
            recipe.cost = cost


def _is_formula(recipes: list[Value]) -> bool:
    """Whether the first of `recipes` comes from large elementwise ops that one kernel can hold.

    A loop's ops form a long chain. That is cut as usual, which also bounds the recursion of the walk.
    """
    recipe: Value = recipes[0]
    if recipe.depth >= COST_LIMIT // 2 or len(recipes) > FORMULA_STEPS - COST_LIMIT:
        return False
    size: Int = 0
    work: Int = 0
    for recipe in recipes[1:]:
        if recipe.spec.kind is Kind.MAP:
            size, work = max(size, recipe.spec.layout.size), work + recipe.spec.op.cost
        elif recipe.spec.kind is not Kind.IOTA:
            return False
    return size >= FORMULA_SIZE and work <= FORMULA_WORK


def _reachable(value: Value) -> tuple[list[Value], list[Value]]:
    """The `ancestry` of one recipe in no order, which takes half the time."""
    recipe: Value
    leaves: list[Value] = []
    recipes, seen = [value], {value}
    for recipe in recipes:
        for item, offset in recipe.operands:
            if offset is not None and item not in seen:
                source: Value = item
                seen.add(source)
                (recipes if source.buffer is None else leaves).append(source)
    return recipes, leaves


def _pivot(recipes: list[Value]) -> Value:
    """The earliest live recipe that has half of them behind it.

    In a loop that is the state after the last whole iteration. Cutting there, and not wherever the limit fell,
    makes the pieces alike, so they share their kernels.
    """
    behind: dict[Value, int] = {}
    for number, recipe in enumerate(recipes):
        bits = 1 << number
        for source, _ in recipe.operands:
            bits |= behind.get(source, 0)
        behind[recipe] = bits
        if recipe.owner() is not None and 2 * bits.bit_count() >= len(recipes):
            return recipe
    return recipes[-1]


def _with_companions(pivot: Value) -> list[Value]:
    """`pivot`, and the other live values that would otherwise compute its temporaries again."""
    tainted = {recipe for recipe in _reachable(pivot)[0] if recipe.owner() is None}
    chosen = [pivot]
    # What has been found to be tainted needs no visit.
    recipes: dict[Value, None] = dict.fromkeys(tainted)
    for value in live_recipes():
        if value.context is pivot.context:
            _visit(value, recipes, set())
    for recipe in list(recipes)[len(tainted) :]:
        if recipe is not pivot and not tainted.isdisjoint([source for source, _ in recipe.operands]):
            if recipe.owner() is None:
                tainted.add(recipe)
            else:
                chosen.append(recipe)
    return chosen
