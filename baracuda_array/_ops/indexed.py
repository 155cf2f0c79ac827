"""The elements that an index picks, and recording gathers of them."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from .._core import dtypes
from .._core.cache import remember
from .._core.context import Context, current_scope, running_tapes, scope
from .._core.faults import Check, new_flag, raise_now
from .._core.layout import Layout, layout_of
from .._core.value import Kind, Primitive, Spec, Value, spec_of, stored
from .._fusion import pending
from .._planning.indexed import Indexed
from .array import Array, holding, operand, stretched, view
from .record import (
    context_for,
    defer,
    depends_on,
    filled,
    home_of,
    record,
    uninitialized,
)
from .tape import open_tapes, recording

#: The Spec of each call of `gather_by`, and what to blame for a bad index.
_gathers: dict[tuple[Any, ...], tuple[Spec, str | Check | None]] = {}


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
    suspect: str | Check | None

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


def describe(
    family: str, views: tuple[Layout, ...], length: int, step: int, addresses: tuple[int, ...], ordered: bool = False
) -> Indexed:
    """The descriptor for the layouts of the origin, the index and the plain operand."""
    origin, index, plain = views
    strides = (origin.strides, index.strides, plain.strides)
    return Indexed(
        family, origin.dtype, index.dtype, origin.shape, *strides, length, step, math.gcd(16, *addresses), ordered
    )


def _gather(spec: Spec, alignments: tuple[int, ...]) -> Indexed:
    origin, index, _ = spec.inputs
    assert origin is not None and index is not None
    length, step = spec.params
    return describe("gather", (origin, index, spec.layout), length, step, alignments[:1])


GATHER = Primitive("gather", _gather)


def check_indices(picks: Picks) -> Array:
    """An array that raises for a bad index as a gather would, and for which no element is read. See `depends_on`."""
    nothing = filled(layout_of(picks.index._layout.backend, dtypes.bool_, ()), False, "indexing", home_of(picks.origin))
    return gather(picks._replace(origin=stretched(nothing, picks.index.shape), step=0))


def has_work(picks: Picks) -> bool:
    """Whether any element is picked. If not, the caller goes on to `nothing_picked`."""
    if picks.index.size and not picks.length and (picks.suspect or picks.origin.size):
        raise IndexError(f"every index is out of bounds in {picks.suspect or 'an empty axis'}")
    return bool(picks.origin.size)


def nothing_picked(picks: Picks, result: Array) -> Array:
    """`result`, which raises for a bad index even though that picks no element."""
    return depends_on(result, check_indices(picks)) if picks.index.size and picks.suspect else result


def flag_for(context: Context, suspect: str | Check | None) -> Value:
    """The flag in which a kernel reports a bad index. What is made from it raises an error that blames `suspect`."""
    flag, faults = new_flag(context.queue, Check(suspect) if isinstance(suspect, str) else suspect, pending.allocate)
    return stored(flag, context, faults=faults)


def fault_flag(context: Context, suspect: str | Check | None) -> Array:
    """`flag_for`, as an operand."""
    return holding(flag_for(context, suspect), layout_of(context.queue.backend, dtypes.int64, (2,)))


def _gather_spec(picks: Picks) -> Spec:
    origin = picks.origin._layout
    views = (origin, picks.index._layout.broadcast(origin.shape), layout_of(origin.backend, dtypes.int64, (2,)))
    layout, types = layout_of(origin.backend, origin.dtype, origin.shape), tuple(view.dtype for view in views)
    return spec_of(Kind.CALL, GATHER, layout, views, types, (picks.length, picks.step))


def gather(picks: Picks) -> Array:
    """A new array of the picked elements."""
    origin, spec, tapes = picks.origin, _gather_spec(picks), open_tapes()
    if not has_work(picks):
        return nothing_picked(picks, uninitialized(spec.layout, home_of(origin)))
    with recording() if tapes else contextlib.nullcontext():
        result = record(spec, [origin, picks.index, fault_flag(context_for(origin), picks.suspect)])
    for tape in tapes:
        tape.gathered(picks, result)
    if spec.layout.backend.host_memory and not current_scope().tracing:
        value = result._storage.value
        raise_now(value.faults)
        value.faults = None
    return result


def gather_by(pick: Callable[[Array, Any, int], Picks], x: Array, index: Any, axis: int) -> Array:
    """`gather(pick(x, index, axis))`. For an Array of indices, the picks must depend on the layouts alone."""
    if type(index) is not Array or scope.get() is not None or running_tapes or x._layout.backend.host_memory:
        return gather(pick(x, index, axis))
    known = _gathers.get(key := (pick, x._layout, index._layout, axis))
    if known is None:
        picks = pick(x, index, axis)
        if picks.origin.size and picks.length and all(map(_is_at, (picks.origin, picks.index), (x, index))):
            remember(_gathers, key, (_gather_spec(picks), picks.suspect))
        return gather(picks)
    spec, suspect = known
    context = home_of(x).plain
    return defer(spec, (operand(x), operand(index), (flag_for(context, suspect), 0)), context, 0)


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
