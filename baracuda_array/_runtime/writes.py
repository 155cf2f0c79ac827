"""Giving a storage new contents, without any recipe seeing the change."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._core import scalar_ops
from .._core.backend import Buffer, Context
from .._core.device_errors import Faults, merge_faults, raise_for_value, raise_now
from .._core.layout import Layout, enclosing_box, layout_of
from .._core.scope import current_scope
from .._core.spec import Kind, make_spec
from . import pending
from .claims import with_claim
from .launch import NeedsData, lock, try_launch
from .value import Operand, Storage, Value, faults_of, lazy_value, stored_value

#: A write that cannot be done in place becomes a recipe for the whole storage if it covers this much of it.
#: One pass over everything then beats two passes over the part.
PATCH_SHARE = 0.5


class Region(NamedTuple):
    """Some elements of a storage."""

    storage: Storage
    layout: Layout
    #: In bytes.
    offset: int


def copy_of(operand: Operand, view: Layout | None, layout: Layout, context: Context) -> Value:
    """A recipe that lays out `operand`, read through `view`, as `layout`."""
    return lazy_value(make_spec(Kind.MAP, scalar_ops.copy, layout, (view,), (layout.dtype,)), (operand,), context)


def write(target: Region, operand: Operand, view: Layout | None, context: Context) -> None:
    """Assign `operand`, read through `view` at the target's shape, to a region that is not empty."""
    if current_scope().tracing:
        raise NeedsData
    if context.on_host:
        with_claim((), (target.storage,), functools.partial(_write_on_host, target, operand, view, context))
        return
    if target.storage.value.exported and isinstance(operand[0], Value):
        raise_for_value(operand[0].faults)  # The other library reads this memory without asking us.
    try:
        _write(target, operand, view, context)
    except MemoryError as error:
        pending.reclaim(error, context.stream)
        _write(target, operand, view, context)


def _write_on_host(target: Region, operand: Operand, view: Layout | None, context: Context) -> None:
    """No recipe waits on the host, so only a tape can need the old elements."""
    _unshare_on_host(target, context)
    while _overlaps(operand, view, target):
        operand, view, temporary = _to_temporary(operand, view, context)
        pending.evaluate([temporary])
    while (prerequisite := _in_place(target, operand, view, context)) is not None:
        prerequisite()


def _unshare_on_host(target: Region, context: Context) -> None:
    if is_shared(target.storage.value):
        copy = _copy_of_all(target, context)
        pending.evaluate([copy])
        target.storage.hold(copy)


def _write(target: Region, operand: Operand, view: Layout | None, context: Context) -> None:
    """The write happens wholly or not at all."""
    storage, layout, _ = target
    pending.flush_if_over_limit(storage.value)
    # Each turn either finishes or clears one prerequisite, and that is done without the lock.
    while True:
        with lock:
            old = storage.value
            if context.limit and not old.exported and layout.nbytes == storage.nbytes and layout.dense:
                new = _hold(storage, _replacement(operand, view, layout, context))
                break
            shared = is_shared(old)
            mark = None if shared or old.buffer is None else pending.unread_mark(old)
            blockers = [] if shared or mark else _blockers(target)
            overlaps = not shared and old.buffer is not None and _overlaps(operand, view, target)
            if (shared or blockers or overlaps) and (patch := _patch(target, operand, view, context)):
                new = _hold(storage, patch)
                break
            prerequisite: Callable[[], object] | None
            if shared:
                prerequisite = functools.partial(pending.evaluate, [_own_copy(target, context)])
            elif overlaps:
                operand, view, temporary = _to_temporary(operand, view, context)
                prerequisite = functools.partial(pending.evaluate, [temporary])
            elif blockers:
                prerequisite = functools.partial(pending.evaluate, _cheapest_way(target, blockers, context))
            elif (prerequisite := _in_place(target, operand, view, context)) is None:
                if mark:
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
    if current_scope().tracing:
        raise NeedsData
    seen_by_others = context.on_host or any(target.storage.value.exported for target in targets)

    def held() -> list[Buffer]:
        return [buffer for target in targets if (buffer := target.storage.value.buffer)]

    def run() -> list[Buffer]:
        buffers = held()
        for buffer in buffers:
            buffer.write_on(context.stream)
        work(*buffers)
        for (storage, _, _), buffer in zip(targets, buffers, strict=True):
            old = storage.value
            kept = old.faults if context.on_host or old.exported else merge_faults(old.faults, faults)
            storage.hold(_copy_marks(old, stored_value(buffer, context, exported=export or old.exported, faults=kept)))
        return buffers

    def run_on_host() -> list[Buffer]:
        for target in targets:
            _unshare_on_host(target, context)
        return with_claim((), held(), run)

    if context.on_host:
        buffers = with_claim((), [target.storage for target in targets], run_on_host)
    else:
        buffers = _once_unread(targets, context, run)
    if seen_by_others:
        raise_now(faults)
    return buffers


def _once_unread(targets: Sequence[Region], context: Context, run: Callable[[], list[Buffer]]) -> list[Buffer]:
    while True:
        with lock:
            for target in targets:
                if is_shared(target.storage.value):
                    _own_copy(target, context)
            blockers = [value for target in targets for value in _blockers(target)]
            if not blockers:
                return run()
        pending.evaluate(blockers)


def address_for_reading(value: Value, context: Context) -> int:
    """The address of a stored value, ready for work in `context`."""
    assert value.buffer is not None
    value.buffer.read_on(context.stream)
    return value.buffer.address


def _hold(storage: Storage, value: Value) -> Value:
    # In this order an interrupt cannot leave a recipe that later writes do not know of.
    pending.registry.append(weakref.ref(storage))
    storage.hold(value)
    return value


def _replacement(operand: Operand, view: Layout | None, layout: Layout, context: Context) -> Value:
    """The new value of a storage that is overwritten whole. The result of `x += y` is itself that value."""
    source, offset = operand
    if isinstance(source, Value) and view and source.buffer is None and source.owner() is None:
        fits = not offset and view.matches(layout) and source.spec.layout.matches(layout)
        if fits and source.context is context:
            return source
    return copy_of(operand, view, layout, context)


def _patch(target: Region, operand: Operand, view: Layout | None, context: Context) -> Value | None:
    """A recipe for the whole storage after the write, if the region is a large box of it."""
    storage, layout, offset = target
    if not context.limit or storage.value.exported or layout.nbytes < PATCH_SHARE * storage.nbytes:
        return None
    found = enclosing_box(layout, offset, storage.nbytes)
    if found is None or found[0].shape[-1] > 1:
        return None
    whole = layout.as_strided(found[0].shape[:-1], found[0].strides[:-1])
    boxes = (found[1][:-1], tuple((0, n) for n in whole.shape))
    spec = make_spec(Kind.JOIN, None, whole, (view, whole), (layout.dtype,) * 2, boxes)
    return lazy_value(spec, (operand, (storage.value, 0)), context)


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
    if old.buffer is None or old.exported or sum(value.spec.layout.nbytes for value in blockers) <= storage.nbytes:
        return blockers
    return [_own_copy(target, context)]


def _own_copy(target: Region, context: Context) -> Value:
    """Give a storage a recipe for a copy of its contents, which leaves the old buffer to whatever else uses it."""
    return _hold(target.storage, _copy_of_all(target, context))


def _copy_of_all(target: Region, context: Context) -> Value:
    storage, layout, _ = target
    old = storage.value
    # A recipe fuses only when it is read as its own dtype.
    dtype = layout.dtype if old.buffer else old.spec.layout.dtype
    flat = layout_of(layout.backend, dtype, (storage.nbytes // dtype.itemsize,))
    return _copy_marks(old, copy_of((old, 0), flat, flat, context))


def _copy_marks(old: Value, new: Value) -> Value:
    """`new`, which has the same elements as `old`, and so the same place on each tape."""
    new.marks = old.marks
    return new


def is_shared(value: Value) -> bool:
    """Whether the buffer of `value` must never be written."""
    return value.shared or (value.buffer is not None and value.buffer.shared)


def share(value: Value) -> None:
    """Make `value`, which is not exported, last through every later write, with all that its recipe reads."""
    stack = [value]
    while stack:
        value = stack.pop()
        if not is_shared(value) and not value.exported:
            value.shared = True
            if value.buffer is not None:
                value.buffer.shared = True
            stack += [source for source, offset in value.operands if offset is not None]


def _in_place(target: Region, operand: Operand, view: Layout | None, context: Context) -> Callable[[], object] | None:
    storage, layout, offset = target
    old = storage.value
    assert old.buffer is not None
    old.buffer.write_on(context.stream)
    spec = make_spec(Kind.WRITE, None, layout.compact(), (layout, view), (layout.dtype,) * 2)
    writing = lazy_value(spec, ((old, offset), operand), context)
    faults = faults_of([operand]) if layout.nbytes == storage.nbytes else writing.faults
    prerequisite = try_launch([writing])
    if prerequisite is None:
        storage.hold(stored_value(old.buffer, context, exported=old.exported, faults=faults))
    return prerequisite


def addresses(value: Value, view: Layout, offset: int) -> range:
    """The bytes from the lowest to the highest that a view of a stored value touches."""
    assert value.buffer is not None
    start = value.buffer.address + offset
    return range(start + view.reach[0], start + view.reach[1])


def intersect(a: range, b: range) -> bool:
    """Whether two ranges of addresses have a byte in common."""
    return a.start < b.stop and b.start < a.stop


def _blockers(target: Region) -> list[Value]:
    """What must be launched before a region can be overwritten: its value, or the live recipes that read it."""
    old = target.storage.value
    if old.buffer is None:
        return [old]
    live = [] if old.exported else pending.live_recipes()
    if not live:
        return live
    written = addresses(old, target.layout, target.offset)
    reading: set[Value] = set()
    for value in pending.ancestry(live)[0]:
        for (source, offset), view in zip(value.operands, value.spec.inputs, strict=True):
            if view is not None and (
                source in reading
                or (source.buffer is old.buffer and intersect(addresses(source, view, offset), written))
            ):
                reading.add(value)
    return [value for value in live if value in reading]


def _overlaps(operand: Operand, view: Layout | None, target: Region) -> bool:
    """Whether computing one element of the operand can read an element of the target other than that one."""
    written = addresses(target.storage.value, target.layout, target.offset)
    stack: list[tuple[Any, ...]] = [(*operand, view, True)]
    seen: set[tuple[Value, bool]] = set()
    while stack:
        source, offset, view, in_step = stack.pop()
        if view is None:
            continue
        if source.buffer is not None:
            read = addresses(source, view, offset)
            if intersect(read, written) and not (in_step and read == written and view.matches(target.layout)):
                return True
            continue
        spec = source.spec
        in_step = in_step and spec.kind is Kind.MAP and not offset and view.matches(spec.layout)
        if (source, in_step) not in seen:
            seen.add((source, in_step))
            stack += [(*pair, inner, in_step) for pair, inner in zip(source.operands, spec.inputs, strict=True)]
    return False
