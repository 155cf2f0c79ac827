"""The elements that an index picks, and recording gathers of them."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from .._core import dtypes
from .._core.cache import remember
from .._core.context import Context, current_scope, running_tapes, scope
from .._core.faults import Check, new_flag, raise_now
from .._core.layout import Layout, layout_of
from .._core.value import Kind, Operand, Primitive, Spec, Value, spec_of, stored
from .._fusion import pending
from .._planning.indexed import Indexed
from .array import Array, holding, operand, view
from .record import (
    context_for,
    defer,
    depends_on,
    home_of,
    uninitialized,
)
from .slicing import select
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


def check_indices(index: Array, length: int, suspect: str | Check) -> Array:
    """An array that raises for a bad index as a gather from `length` elements would. See `depends_on`."""
    if not length:
        raise IndexError(f"every index is out of bounds in {suspect}")
    flag = flag_for(context_for(index), suspect)
    # Every index picks the first byte of the flag itself.
    return _launched(_check_spec(index._layout, length), ((flag, 0), operand(index), (flag, 0)), home_of(index))


@functools.lru_cache(maxsize=1024)
def _check_spec(index: Layout, length: int) -> Spec:
    return _gather_spec(layout_of(index.backend, dtypes.uint8, index.shape, (0,) * len(index.shape)), index, length, 0)


def _launched(spec: Spec, operands: tuple[Operand, ...], home: Context) -> Array:
    """The result of a gather. The host raises for a bad index at once."""
    result = defer(spec, operands, home, 0)
    if home.on_host and not current_scope().tracing:
        value = result._storage.value
        raise_now(value.faults)
        value.faults = None
    return result


def has_work(picks: Picks) -> bool:
    """Whether any element is picked. If not, the caller goes on to `nothing_picked`."""
    if picks.index.size and not picks.length and (picks.suspect or picks.origin.size):
        raise IndexError(f"every index is out of bounds in {picks.suspect or 'an empty axis'}")
    return bool(picks.origin.size)


def nothing_picked(picks: Picks, result: Array) -> Array:
    """`result`, which raises for a bad index even though that picks no element."""
    if not picks.index.size or not picks.suspect:
        return result
    return depends_on(result, check_indices(picks.index, picks.length, picks.suspect))


def flag_for(context: Context, suspect: str | Check | None) -> Value:
    """The flag in which a kernel reports a bad index. What is made from it raises an error that blames `suspect`."""
    flag, faults = new_flag(context.queue, Check(suspect) if isinstance(suspect, str) else suspect, pending.allocate)
    return stored(flag, context, faults=faults)


def fault_flag(context: Context, suspect: str | Check | None) -> Array:
    """`flag_for`, as an operand."""
    return holding(flag_for(context, suspect), layout_of(context.queue.backend, dtypes.int64, (2,)))


def _gather_spec(origin: Layout, index: Layout, length: int, step: int) -> Spec:
    views = (origin, index.broadcast(origin.shape), layout_of(origin.backend, dtypes.int64, (2,)))
    layout, types = layout_of(origin.backend, origin.dtype, origin.shape), tuple(view.dtype for view in views)
    return spec_of(Kind.CALL, GATHER, layout, views, types, (length, step))


def _spec_for(picks: Picks) -> Spec:
    return _gather_spec(picks.origin._layout, picks.index._layout, picks.length, picks.step)


def gather(picks: Picks) -> Array:
    """A new array of the picked elements."""
    origin, spec, tapes = picks.origin, _spec_for(picks), open_tapes()
    if not has_work(picks):
        return nothing_picked(picks, uninitialized(spec.layout, home_of(origin)))
    operands = operand(origin), operand(picks.index), (flag_for(context_for(origin), picks.suspect), 0)
    with recording() if tapes else contextlib.nullcontext():
        result = _launched(spec, operands, home_of(origin))
    for tape in tapes:
        tape.gathered(picks, result)
    return result


def gather_by(pick: Callable[[Array, Any, int], Picks], x: Array, index: Any, axis: int) -> Array:
    """`gather(pick(x, index, axis))`. For an Array of indices, the picks must depend on the layouts alone."""
    if type(index) is not Array or scope.get() is not None or running_tapes or x._layout.backend.host_memory:
        return gather(pick(x, index, axis))
    known = _gathers.get(key := (pick, x._layout, index._layout, axis))
    if known is None:
        picks = pick(x, index, axis)
        if picks.origin.size and picks.length and all(map(is_at, (picks.origin, picks.index), (x, index))):
            remember(_gathers, key, (_spec_for(picks), picks.suspect))
        return gather(picks)
    spec, suspect = known
    context = home_of(x).plain
    return defer(spec, (operand(x), operand(index), (flag_for(context, suspect), 0)), context, 0)


def is_at(part: Array, x: Array) -> bool:
    """Whether `part` is a view that starts where `x` does."""
    return part._storage is x._storage and part._offset == x._offset


def along_axis(x: Array, index: Array, axis: int, suspect: str | None = None) -> Picks:
    """The slices of `x` at `index` along `axis`. Without a `suspect` the indices are known to be in range."""
    shape, strides, after = x.shape, x._layout.strides, axis + 1
    origin = view(
        x, (*shape[:axis], *index.shape, *shape[after:]), (*strides[:axis], *[0] * index.ndim, *strides[after:])
    )
    return Picks(x, origin, select(index, (..., *[None] * (x.ndim - after))), shape[axis], strides[axis], suspect)


def take_within(x: Array, index: Array, axis: int, suspect: str | None = None) -> Array:
    """A new array of the slices that `along_axis` picks."""
    return gather(along_axis(x, index, axis, suspect))
