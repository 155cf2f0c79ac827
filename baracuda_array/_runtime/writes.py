"""Giving a storage new contents, without any recipe seeing the change."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from .._core import native
from .._core.backend import Buffer, Context
from .._core.device_errors import Faults, merge_faults, raise_for_value, raise_now
from .._core.layout import Layout, enclosing_box, layout_of
from .._core.native import Int
from .._core.scope import is_tracing
from .._core.spec import INPUT, Kind, Spec, copy_spec, specs, write_spec
from . import host, pending
from .dispatch import counts
from .launch import NeedsData, launch_alike, lock, try_launch_locked
from .overlap import Footprint, find_hazard, footprint, reads
from .pending import evaluate, registry
from .tables import FEWEST
from .value import Operand, Storage, Value, check_not_batched, faults_of, is_shared, lazy_value, stored_value

#: A write that cannot be done in place becomes a recipe for the whole storage if it covers this much of it.
#: One pass over everything then beats two passes over the part.
PATCH_SHARE = 0.5
SMALL_STORAGE: Int = 4 << 20
#: So many small parts of a right side that overlap the target are stored one by one, before all of it is.
MOST_HAZARDS: Int = 2
_JOIN = Kind.JOIN


class Region:
    """Some elements of a storage. `new_region` makes one."""

    __slots__ = ("layout", "offset", "storage")

    storage: Storage
    layout: Layout
    #: In bytes.
    offset: int


def new_region(storage: Storage, layout: Layout, offset: int) -> Region:
    """The elements that a view of `storage` shows."""
    region: Region = Region.__new__(Region)
    region.storage, region.layout, region.offset = storage, layout, offset
    return region


def copy_of(operand: Operand, view: Layout | None, layout: Layout, context: Context) -> Value:
    """A recipe that lays out `operand`, read through `view`, as `layout`."""
    return lazy_value(copy_spec(view, layout), (operand,), context)


def write(target: Region, operand: Operand, view: Layout | None, context: Context) -> None:
    """Assign `operand`, read through `view` at the target's shape, to a region that is not empty."""
    if is_tracing():
        raise NeedsData
    if context.on_host:
        host.write(target.storage, target.layout, target.offset, operand, view, context)
        return
    if target.storage.value.exported and isinstance(operand[0], Value):
        raise_for_value(operand[0].faults)  # The other library reads this memory without asking us.
    try:
        _write(target, operand, view, context)
    except MemoryError as error:
        pending.reclaim(error, context.stream)
        _write(target, operand, view, context)
    if context.capture is not None:
        context.capture.wrote(target.storage)


def fill(pieces: list[tuple[Region, Operand, Layout]], context: Context) -> None:
    """`write` each operand, read through its view, to its region of one new storage, which nothing else has seen."""
    target: Region
    value: Value
    if not context.on_host and len(pieces) >= FEWEST:
        writings = []
        for target, operand, view in pieces:
            value = target.storage.value
            writings.append(lazy_value(write_spec(target.layout, view), ((value, target.offset), operand), context))
            value.faults = writings[-1].faults
        launch_alike(writings, True)
        pieces = [pieces[number] for number in range(len(pieces)) if writings[number].buffer is None]
    for target, operand, view in pieces:
        write(target, operand, view, context)


def _write(target: Region, operand: Operand, view: Layout | None, context: Context) -> None:
    """The write happens wholly or not at all."""
    storage, layout = target.storage, target.layout
    pending.flush_if_over_limit(storage.value)
    hazards: Int = 0
    mark: Int
    named: Value | None
    hazard: Value | None
    prerequisite: Callable[[], object] | None
    # Each turn either finishes or clears one prerequisite, and that is done without the lock.
    while True:
        with lock:
            old = storage.value
            replaceable: bool = context.limit > 0 and not old.exported
            # A recipe could not wait with so much memory, and would only take as much again.
            waits: bool = replaceable and (old.buffer is None or old.cost <= context.limit)
            whole: bool = replaceable and layout.nbytes == storage.nbytes and layout.dense
            if whole and waits:
                new = _hold(storage, _replacement(operand, view, layout, context))
                break
            shared = is_shared(old)
            named, hazard, mark = None, None, 0
            if not shared and old.buffer is not None:
                written = footprint(old, layout, target.offset)
                hazard = _hazard(operand, view, written)
                named = _forwardable(operand, view, layout, context) if written.is_read and hazard is None else None
                mark = pending.unread_mark(old, named)
            blockers = None if shared or mark else _blockers(target, named)
            # Patches of small arrays that read each other would go on for ever, where writes in place are quicker.
            small: bool = old.buffer is not None and storage.nbytes <= SMALL_STORAGE
            if blockers and small and (others := [value for value in blockers if value.spec.kind is _JOIN]):
                blockers, hazard = others, None
            elif shared or (waits and (blockers or hazard is not None)) or hazard is operand[0]:
                patch = _replacement(operand, view, layout, context) if whole else None
                if (patch := patch or _patch(target, operand, view, context)) is not None:
                    new = _hold(storage, patch)
                    break
            if shared:
                prerequisite = functools.partial(evaluate, [_own_copy(target, context)])
            elif hazard is not None:
                hazards += 1
                if hazard.buffer is not None or (waits and hazards > MOST_HAZARDS):
                    operand, view, hazard = _to_temporary(operand, view, context)
                prerequisite = functools.partial(evaluate, [hazard], not hazard.eager)
            elif blockers:
                prerequisite = functools.partial(evaluate, _cheapest_way(target, blockers, context), True)
            elif (prerequisite := _in_place(target, operand, view, context, named)) is None:
                storage.value.unread_until = mark
                return
        prerequisite()
    try:
        pending.flush_if_over_limit(new, patient=True)
    except BaseException:
        with lock:
            if storage.value is new:
                _hold(storage, old)
        raise


def with_exclusive_access(
    targets: Sequence[Region],
    context: Context,
    work: Callable[..., object],
    *,
    export: bool = False,
    faults: Faults | None = None,
) -> list[Buffer]:
    """Call `work` on the regions' buffers, while nothing else uses those and no recipe reads the regions.

    Can export them for good. What `work` writes depends on `faults`, which are raised at once if others can see it.
    This is no context manager, because an interrupt can leave one holding the lock.
    """
    if is_tracing():
        raise NeedsData
    for target in targets:
        check_not_batched(target.storage.value)
    seen_by_others = context.on_host or any(target.storage.value.exported for target in targets)
    run = functools.partial(_run_exclusively, targets, context, work, export, faults)
    if context.on_host:
        buffers: list[Buffer] = host.with_storages([target.storage for target in targets], (), context, run)
    else:
        buffers = _once_unread(targets, context, run)
    if seen_by_others:
        raise_now(faults)
    if context.capture is not None:
        for target in targets:
            context.capture.wrote(target.storage)
    return buffers


def _run_exclusively(
    targets: Sequence[Region], context: Context, work: Callable[..., object], export: bool, faults: Faults | None
) -> list[Buffer]:
    buffers = [buffer for target in targets if (buffer := target.storage.value.buffer)]
    for buffer in buffers:
        buffer.write_on(context.stream)
    if export:
        context.stream.flush()
    work(*buffers)
    for target, buffer in zip(targets, buffers, strict=True):
        old = target.storage.value
        kept = old.faults if context.on_host or old.exported else merge_faults(old.faults, faults)
        new = stored_value(buffer, context, exported=export or old.exported, faults=kept)
        new.rewritten = not export
        target.storage.hold(_copy_marks(old, new))
    return buffers


def _once_unread(targets: Sequence[Region], context: Context, run: Callable[[], list[Buffer]]) -> list[Buffer]:
    while True:
        with lock:
            for target in targets:
                if is_shared(target.storage.value):
                    _own_copy(target, context)
            blockers = [value for target in targets for value in _blockers(target, None)]
            if not blockers:
                return run()
        evaluate(blockers)


def address_for_reading(value: Value, context: Context) -> int:
    """The address of a stored value, ready for work in `context`."""
    assert value.buffer is not None
    value.buffer.read_on(context.stream)
    return value.buffer.address


def _hold(storage: Storage, value: Value) -> Value:
    # In this order an interrupt cannot leave a recipe that later writes do not know of.
    registry.append(native.weak(storage))
    storage.hold(value)
    return value


def _replacement(operand: Operand, view: Layout | None, layout: Layout, context: Context) -> Value:
    """The new value of a storage that is overwritten whole. The result of `x += y` is itself that value."""
    source, offset = operand
    if isinstance(source, Value) and view and source.buffer is None and source.owner() is None:
        fits = not offset and view.matches(layout) and source.spec.layout.matches(layout)
        if fits and source.context is context and source.postponed is None:
            return source
    return copy_of(operand, view, layout, context)


def _patch(target: Region, operand: Operand, view: Layout | None, context: Context) -> Value | None:
    """A recipe for the whole storage after the write, if the region is a large box of it."""
    storage, layout, offset = target.storage, target.layout, target.offset
    if not context.limit or storage.value.exported or layout.nbytes < PATCH_SHARE * storage.nbytes:
        return None
    # Each step of a stencil is a launch of its own, which is the same for all steps.
    if storage.value.buffer is None and storage.value.spec.kind is _JOIN:
        return None
    key = _JOIN, layout, offset, storage.nbytes, view
    spec = specs.get(key) or specs.put(key, _patch_spec(layout, offset, storage.nbytes, view) or INPUT)
    return None if spec is INPUT else lazy_value(spec, (operand, (storage.value, 0)), context)


def _patch_spec(layout: Layout, offset: int, nbytes: int, view: Layout | None) -> Spec | None:
    found = enclosing_box(layout, offset, nbytes)
    if found is None or found[0].shape[-1] > 1:
        return None
    whole = layout.as_strided(found[0].shape[:-1], found[0].strides[:-1])
    boxes = (found[1][:-1], tuple([(0, n) for n in whole.shape]))
    return Spec(Kind.JOIN, None, whole, (view, whole), (layout.dtype,) * 2, boxes)


def _to_temporary(operand: Operand, view: Layout | None, context: Context) -> tuple[Operand, Layout, Value]:
    """The operand and view of a temporary with the same elements, and the value to launch for it."""
    source = operand[0]
    assert view is not None and isinstance(source, Value)
    if source.buffer is None:
        return operand, view, source
    temporary = copy_of(operand, view, view.compact(), context)
    return (temporary, 0), temporary.spec.layout, temporary


def _cheapest_way(target: Region, blockers: list[Value], context: Context) -> list[Value]:
    """What to launch: the blockers, or if they are larger a copy of the storage, which leaves them the old buffer."""
    storage = target.storage
    old = storage.value
    if old.buffer is None or old.exported or sum([value.spec.layout.nbytes for value in blockers]) <= storage.nbytes:
        return blockers
    return [_own_copy(target, context)]


def _own_copy(target: Region, context: Context) -> Value:
    """Give a storage a recipe for a copy of its contents, which leaves the old buffer to whatever else uses it."""
    return _hold(target.storage, _copy_of_all(target, context))


def _copy_of_all(target: Region, context: Context) -> Value:
    storage, layout = target.storage, target.layout
    old = storage.value
    # A recipe fuses only when it is read as its own dtype.
    dtype = layout.dtype if old.buffer else old.spec.layout.dtype
    flat = layout_of(layout.backend, dtype, (storage.nbytes // dtype.itemsize,))
    return _copy_marks(old, copy_of((old, 0), flat, flat, context))


def _copy_marks(old: Value, new: Value) -> Value:
    """`new`, which has the same elements as `old`, and so the same place on each tape."""
    new.marks = old.marks
    return new


def _forwardable(operand: Operand, view: Layout | None, target: Layout, context: Context) -> Value | None:
    """A right side that reads the target, if an array holds it as a recipe and it is written whole and unchanged.

    Python holds a right side until the assignment is over. Storing it first would take a launch, so afterwards it is
    made to read its elements back. No interrupt may come between the two, which only compiled code can promise.
    """
    if view is None or operand[1] or not native.is_compiled():
        return None
    source: Value = operand[0]  # type: ignore[assignment]
    if source.buffer is not None or source.owner() is None or source.shared or source.context is not context:
        return None
    return source if view.dtype is target.dtype and view.matches(source.spec.layout) else None


def _in_place(
    target: Region, operand: Operand, view: Layout | None, context: Context, named: Value | None
) -> Callable[[], object] | None:
    storage, layout = target.storage, target.layout
    old = storage.value
    assert old.buffer is not None
    old.buffer.write_on(context.stream)
    if named is not None:
        # No array holds this twin, so it is not stored.
        twin = lazy_value(named.spec, named.operands, context)
        twin.faults, operand = named.faults, (twin, 0)
        registry.append(named.owned_by)  # It will be a reader that comes after the write's mark.
    writing = lazy_value(write_spec(layout, view), ((old, target.offset), operand), context)
    faults = faults_of([operand]) if layout.nbytes == storage.nbytes else writing.faults
    new = stored_value(old.buffer, context, exported=old.exported, faults=faults)
    new.rewritten = layout.nbytes < storage.nbytes
    back = None if named is None else copy_of((new, target.offset), layout, named.spec.layout, context)
    before: Int = counts.writes
    try:
        prerequisite = try_launch_locked((writing,), context, not writing.eager)
    except BaseException:
        if counts.writes != before:
            _forward(named, back)
        raise
    if prerequisite is None:
        _forward(named, back)
        storage.hold(new)
    return prerequisite


def _forward(named: Value | None, back: Value | None) -> None:
    if named is not None and back is not None:
        named.spec, named.operands, named.cost = back.spec, back.operands, back.cost


def _blockers(target: Region, ignored: Value | None) -> list[Value]:
    """What must be launched before a region can be overwritten: its value, or the live recipes that read it."""
    old = target.storage.value
    if old.buffer is None:
        return [old]
    if old.exported:
        return []
    live, written = pending.live_recipes_locked(), footprint(old, target.layout, target.offset)
    if ignored is not None:
        ignored.visit, ignored.note = written.visit, False
    blockers = []
    value: Value
    for value in live:
        if reads(value, written):
            blockers.append(value)
            value.note = False  # Once it is stored, the later recipes that are built on it are no readers.
    return blockers


def _hazard(operand: Operand, view: Layout | None, written: Footprint) -> Value | None:
    """`find_hazard` for the right side of a write."""
    source: Any = operand[0]
    offset: Any = operand[1]
    return None if view is None else find_hazard(source, offset, view, written, True)
