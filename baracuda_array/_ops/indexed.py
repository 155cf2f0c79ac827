"""Recording gathers, scatters and compactions."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from .._core import dtypes, scalar_ops
from .._core.backend import Buffer
from .._core.cache import remember
from .._core.context import Context, current_scope, scope
from .._core.layout import Layout, layout_of
from .._core.value import Kind, Primitive, Spec, spec_of, stored
from .._fusion import pending, writes
from .._fusion.launch import NeedsData, run_stage
from .._fusion.schedule import Stage
from .._planning import plan as planning
from .._planning.indexed import Accumulation, Indexed
from . import faults
from .apply import apply
from .array import Array, alignment, holding, operand, region, stretched, view
from .record import (
    constant,
    context_for,
    converted,
    copied,
    defer,
    filled,
    flat,
    home_of,
    indices,
    record,
    reshaped,
    uninitialized,
)
from .tape import detached, open_tapes, recording, tracked

#: The Spec of each call of `gather_by`, and what to blame for a bad index.
_gathers: dict[tuple[Any, ...], tuple[Spec, str | None]] = {}


class Picks(NamedTuple):
    """Elements of an array chosen by an index: `origin`, moved `index * step` elements on."""

    #: Every element that could be chosen is in here.
    within: Array
    #: The elements for an index of zero, in the shape of the result.
    origin: Array
    #: Integers from `-length` up to `length`, which broadcast to that shape.
    index: Array  # type: ignore[assignment]
    length: int
    step: int
    #: What to blame for a bad index; None if the index is known to be in range.
    suspect: str | None

    def span(self) -> Array:
        """The memory from the lowest element of `within` to the highest, as a vector."""
        low, high = (bound // self.within.itemsize for bound in self.within._layout.reach)
        return view(self.within, (high - low,), (1,), low)

    def onto(self, vector: Array) -> Picks:
        """The same picks from a contiguous vector that stands in for the `span`."""
        start = self.span()._offset
        within, origin = (
            view(vector, x.shape, x._layout.strides, (x._offset - start) // x.itemsize)
            for x in (self.within, self.origin)
        )
        return self._replace(within=within, origin=origin)


def describe(family: str, views: tuple[Layout, ...], length: int, step: int, addresses: tuple[int, ...]) -> Indexed:
    """The descriptor for the layouts of the origin, the index and the plain operand."""
    origin, index, plain = views
    strides = (origin.strides, index.strides, plain.strides)
    return Indexed(family, origin.dtype, index.dtype, origin.shape, *strides, length, step, math.gcd(16, *addresses))


def _gather(spec: Spec, alignments: tuple[int, ...]) -> Indexed:
    origin, index, _ = spec.inputs
    assert origin is not None and index is not None
    length, step = spec.params
    return describe("gather", (origin, index, spec.layout), length, step, alignments[:1])


GATHER = Primitive("gather", _gather)


def check_indices(picks: Picks) -> None:
    """Report a bad index as a gather would, and read no element."""
    nothing = filled(layout_of(picks.index._layout.backend, dtypes.bool_, ()), False, "indexing", home_of(picks.origin))
    gather(picks._replace(origin=stretched(nothing, picks.index.shape), step=0))


def has_work(picks: Picks) -> bool:
    """Whether any element is picked. Indices are checked even if none is."""
    if picks.index.size and not picks.length and (picks.suspect or picks.origin.size):
        raise IndexError(f"every index is out of bounds in {picks.suspect or 'an empty axis'}")
    if picks.index.size and picks.suspect and not picks.origin.size:
        check_indices(picks)
    return bool(picks.origin.size)


def fault_flag(context: Context, suspect: str | None) -> Array:
    """`faults.flag`, as an operand."""
    flag = stored(faults.flag(context.queue, suspect), context)
    return holding(flag, layout_of(context.queue.backend, dtypes.int64, (2,)))


def _gather_spec(picks: Picks) -> Spec:
    origin = picks.origin._layout
    views = (origin, picks.index._layout.broadcast(origin.shape), layout_of(origin.backend, dtypes.int64, (2,)))
    layout, types = layout_of(origin.backend, origin.dtype, origin.shape), tuple(view.dtype for view in views)
    return spec_of(Kind.CALL, GATHER, layout, views, types, (picks.length, picks.step))


def gather(picks: Picks) -> Array:
    """A new array of the picked elements."""
    origin, spec, tapes = picks.origin, _gather_spec(picks), open_tapes()
    if not has_work(picks):
        return uninitialized(spec.layout, home_of(origin))
    with recording() if tapes else contextlib.nullcontext():
        result = record(spec, [origin, picks.index, fault_flag(context_for(origin), picks.suspect)])
    for tape in tapes:
        tape.gathered(picks, result)
    if spec.layout.backend.host_memory:
        faults.check()
    return result


def gather_by(pick: Callable[[Array, Any, int], Picks], x: Array, index: Any, axis: int) -> Array:
    """`gather(pick(x, index, axis))`. For an Array of indices, the picks must depend on the layouts alone."""
    if type(index) is not Array or scope.get() is not None or x._layout.backend.host_memory:
        return gather(pick(x, index, axis))
    known = _gathers.get(key := (pick, x._layout, index._layout, axis))
    if known is None:
        picks = pick(x, index, axis)
        if picks.origin.size and picks.length and all(map(_is_at, (picks.origin, picks.index), (x, index))):
            remember(_gathers, key, (_gather_spec(picks), picks.suspect))
        return gather(picks)
    spec, suspect = known
    context = home_of(x).plain
    flag = stored(faults.flag(context.queue, suspect), context)
    return defer(spec, (operand(x), operand(index), (flag, 0)), context, 0)


def _is_at(part: Array, x: Array) -> bool:
    return part._storage is x._storage and part._offset == x._offset


def along_axis(x: Array, index: Array, axis: int, suspect: str | None = None) -> Picks:
    """The slices of `x` at `index` along `axis`. Without a `suspect` the indices are known to be in range."""
    shape, strides, after = x.shape, x._layout.strides, axis + 1
    origin = view(
        x, (*shape[:axis], *index.shape, *shape[after:]), (*strides[:axis], *[0] * index.ndim, *strides[after:])
    )
    return Picks(x, origin, index[..., *[None] * (x.ndim - after)], shape[axis], strides[axis], suspect)


def take_within(x: Array, index: Array, axis: int, suspect: str | None = None) -> Array:
    """A new array of the slices that `along_axis` picks."""
    return gather(along_axis(x, index, axis, suspect))


def scatter(picks: Picks, values: Array) -> None:
    """Store `values`, which broadcast to the picks' shape, in the picked elements."""
    if current_scope().tracing:
        raise NeedsData
    if not has_work(picks):
        return
    origin = picks.origin
    values = _winners_alone(picks, values) if tracked(values) and picks.index.size > 1 else values
    index, plain = (stretched(apart(x, origin), origin.shape) for x in (picks.index, converted(values, origin.dtype)))
    views = (origin._layout, index._layout, plain._layout)
    pending.evaluate([x._storage.value for x in (index, plain, origin)])
    descriptor = describe("scatter", views, picks.length, picks.step, (alignment(origin), alignment(plain)))
    write_picked(descriptor, picks._replace(index=index), plain)


def _winners_alone(picks: Picks, values: Array) -> Array:
    """`values`, in which all that go to one place are equal, and only one of them is tracked."""
    shape = picks.origin.shape
    numbers = reshaped(indices(picks.origin.size, picks.origin), shape)
    board = picks.onto(constant(0, picks.span().shape, dtypes.int64, picks.origin))
    scatter(board, numbers)
    winners, values = gather(board), stretched(values, shape)
    return apply(scalar_ops.where, winners == numbers, values, take_within(flat(detached(values)), winners, 0))


def write_picked(descriptor: Indexed | Accumulation, picks: Picks, values: Array) -> None:
    """Launch a scatter of any kind. The index and `values` are stored, and apart from the picked elements."""
    origin, context = picks.origin, context_for(picks.origin)
    plan = planning.select(origin._layout.backend, descriptor, context.preferences)
    plan.compile()
    sources = [operand(x) for x in (picks.index, values)]
    flag = faults.flag(context.queue, picks.suspect)
    op = descriptor.op if isinstance(descriptor, Accumulation) else None
    # A kernel for sorted runs overwrites its values, and a tape may save them.
    noted = copied(values) if getattr(descriptor, "in_runs", False) and tracked(values, origin) else values
    pending.evaluate([noted._storage.value])
    notes = [tape.scattering(op, picks, noted) for tape in open_tapes()]

    def run(target: Buffer) -> None:
        index, plain = (writes.readable(value, context) + offset for value, offset in sources)
        stage = Stage.alone(plan, descriptor, descriptor.family)
        run_stage(stage, context.queue, (target.address + origin._offset, index, flag.address, plain))

    writes.exclusively([region(picks.within)], context, run)
    for finish in filter(None, notes):
        finish()
    if origin._layout.backend.host_memory:
        faults.check()


def apart(x: Array, target: Array) -> Array:
    """`x`, or a copy if writing to `target` could change it."""
    shared = x._storage is target._storage or (x._storage.value.pinned and target._storage.value.pinned)
    return copied(x) if shared or target._layout.backend.host_memory else x
