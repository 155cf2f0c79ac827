"""The elements that an index picks, and recording gathers of them."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable
from typing import Any

from ..._array.array import Array, make_view, operand, view
from ..._array.checks import error_flag
from ..._array.index_spec import IndexSpec
from ..._array.record import cast, context_of, current_context, defer, depends_on, new_empty
from ..._array.slicing import select
from ..._array.tape import no_grad, open_tapes
from ..._core import dtypes
from ..._core.backend import Context
from ..._core.cache import bounded_put
from ..._core.device_errors import Check, raise_now
from ..._core.layout import Layout, layout_of
from ..._core.scope import current_scope, running_tapes, scope
from ..._core.spec import Kind, Primitive, Spec, make_spec
from ..._runtime.value import Operand
from .descriptor import IndexDescriptor

#: The Spec of each call of `gather_by`, and what to blame for a bad index.
_gathers: dict[tuple[Any, ...], tuple[Spec, str | Check | None]] = {}


def describe(
    family: str, views: tuple[Layout, ...], length: int, step: int, addresses: tuple[int, ...], ordered: bool = False
) -> IndexDescriptor:
    """The descriptor for the layouts of the origin, the index and the plain operand."""
    origin, index, plain = views
    strides = (origin.strides, index.strides, plain.strides)
    return IndexDescriptor(
        family, origin.dtype, index.dtype, origin.shape, *strides, length, step, math.gcd(16, *addresses), ordered
    )


def _gather(spec: Spec, alignments: tuple[int, ...]) -> IndexDescriptor:
    origin, index, _ = spec.inputs
    assert origin is not None and index is not None
    length, step = spec.params
    return describe("gather", (origin, index, spec.layout), length, step, alignments[:1])


GATHER = Primitive("gather", _gather)


def check_indices(index: Array, length: int, error_context: str | Check) -> Array:
    """An array that raises for a bad index as a gather from `length` elements would. See `depends_on`."""
    if not length:
        raise IndexError(f"every index is out of bounds in {error_context}")
    flag = error_flag(current_context(index), error_context)
    # Every index picks the first byte of the flag itself.
    return _launched(_check_spec(index._layout, length), ((flag, 0), operand(index), (flag, 0)), context_of(index))


@functools.lru_cache(maxsize=1024)
def _check_spec(index: Layout, length: int) -> Spec:
    return _gather_spec(layout_of(index.backend, dtypes.uint8, index.shape, (0,) * len(index.shape)), index, length, 0)


def _launched(spec: Spec, operands: tuple[Operand, ...], home: Context) -> Array:
    """The result of a gather. The host raises for a bad index at once."""
    result = defer(spec, operands, home)
    if home.on_host and not current_scope().tracing:
        value = result._storage.value
        raise_now(value.faults)
        value.faults = None
    return result


def has_work(picks: IndexSpec) -> bool:
    """Whether any element is picked. If not, the caller goes on to `nothing_picked`."""
    if picks.index.size and not picks.length and (picks.error_context or picks.origin.size):
        raise IndexError(f"every index is out of bounds in {picks.error_context or 'an empty axis'}")
    return bool(picks.origin.size)


def nothing_picked(picks: IndexSpec, result: Array) -> Array:
    """`result`, which raises for a bad index even though that picks no element."""
    if not picks.index.size or not picks.error_context:
        return result
    return depends_on(result, check_indices(picks.index, picks.length, picks.error_context))


def _gather_spec(origin: Layout, index: Layout, length: int, step: int) -> Spec:
    views = (origin, index.broadcast(origin.shape), layout_of(origin.backend, dtypes.int64, (2,)))
    layout, types = layout_of(origin.backend, origin.dtype, origin.shape), tuple(view.dtype for view in views)
    return make_spec(Kind.CALL, GATHER, layout, views, types, (length, step))


def _spec_for(picks: IndexSpec) -> Spec:
    return _gather_spec(picks.origin._layout, picks.index._layout, picks.length, picks.step)


def gather(picks: IndexSpec) -> Array:
    """A new array of the picked elements."""
    origin, spec, tapes = picks.origin, _spec_for(picks), open_tapes()
    if not has_work(picks):
        return nothing_picked(picks, new_empty(spec.layout, context_of(origin)))
    operands = operand(origin), operand(picks.index), (error_flag(current_context(origin), picks.error_context), 0)
    with no_grad() if tapes else contextlib.nullcontext():
        result = _launched(spec, operands, context_of(origin))
    for tape in tapes:
        tape.gathered(picks, result)
    return result


def gather_by(pick: Callable[[Array, Any, int], IndexSpec], x: Array, index: Any, axis: int) -> Array:
    """`gather(pick(x, index, axis))`. For an Array of indices, the picks must depend on the layouts alone."""
    if type(index) is not Array or scope.get() is not None or running_tapes or x._layout.backend.host_memory:
        return gather(pick(x, index, axis))
    known = _gathers.get(key := (pick, x._layout, index._layout, axis))
    if known is None:
        picks = pick(x, index, axis)
        if picks.origin.size and picks.length and all(map(is_at, (picks.origin, picks.index), (x, index))):
            bounded_put(_gathers, key, (_spec_for(picks), picks.error_context))
        return gather(picks)
    spec, error_context = known
    context = context_of(x).plain
    return defer(spec, (operand(x), operand(index), (error_flag(context, error_context), 0)), context)


def is_at(part: Array, x: Array) -> bool:
    """Whether `part` is a view that starts where `x` does."""
    return part._storage is x._storage and part._offset == x._offset


def along_axis(x: Array, index: Array, axis: int, error_context: str | None = None) -> IndexSpec:
    """The slices of `x` at `index` along `axis`. Without a `error_context` the indices are known to be in range."""
    shape, strides, after = x.shape, x._layout.strides, axis + 1
    origin = view(
        x, (*shape[:axis], *index.shape, *shape[after:]), (*strides[:axis], *[0] * index.ndim, *strides[after:])
    )
    return IndexSpec(
        x, origin, select(index, (..., *[None] * (x.ndim - after))), shape[axis], strides[axis], error_context
    )


def take_slices(x: Array, index: Array, axis: int, error_context: str | None = None) -> Array:
    """A new array of the slices that `along_axis` picks."""
    return gather(along_axis(x, index, axis, error_context))


def as_unsigned(index: Array, length: int) -> Array:
    """Indices seen as unsigned, so that negative ones lie beyond `length` and no kernel counts them from the end."""
    if dtypes.kind(index.dtype) == "u":
        return index
    if index.dtype is not dtypes.int32 or length >= 1 << 31:
        index = cast(index, dtypes.int64)
    layout, dtype = index._layout, dtypes.uint32 if index.dtype is dtypes.int32 else dtypes.uint64
    return make_view(index._storage, layout_of(layout.backend, dtype, layout.shape, layout.strides), index._offset)


def check_range(index: Array, length: int, error_context: str, result: Array) -> Array:
    """`result`, a new array, which now raises IndexError unless every index is from zero up to `length`."""
    if not index.size:
        return result
    return depends_on(result, check_indices(as_unsigned(index, length), length, error_context))
