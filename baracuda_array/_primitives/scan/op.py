"""Recording running sums, products, extremes and log-sum-exps."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from ..._array.array import Array
from ..._array.record import clone, context_of, defer, new_full
from ..._core import reduce_ops
from ..._core.cache import bounded_put
from ..._core.dtypes import DType, bool_
from ..._core.layout import Layout, Shape, Strides, dense_strides, layout_of, memory_order, reshaped_strides
from ..._core.reduce_ops import ReduceOp
from ..._core.scope import current_scope
from ..._core.spec import Kind, Primitive, Spec, make_spec
from ..._fusion.materialize import LARGE
from ..._fusion.small_vectors import MOST_COMPONENTS
from .descriptor import ScanDescriptor

#: The Spec for each call whose operand needs no copy.
_specs: dict[tuple[Any, ...], Spec] = {}


class Running(NamedTuple):
    """The parameters of a scan's Spec."""

    op: ReduceOp
    axis: int
    initial: bool
    #: Whether, if it fuses, one thread takes all of the axis.
    short: bool


def _scan(spec: Spec, alignments: tuple[int, ...]) -> ScanDescriptor:
    (source,), (op, axis, initial, _) = spec.inputs, spec.params
    assert source is not None
    shape, strides = _three_axes(source, axis)
    assert strides is not None
    return ScanDescriptor(
        op, source.dtype, spec.layout.dtype, shape, source.as_strided(shape, strides).strides, initial, alignments[0]
    )


SCAN = Primitive("scan", _scan)
FUSING_SCAN = Primitive("scan", _scan, fuses=True)
#: The longest row whose running sums and products wait to be fused. A block holds it in registers.
LONGEST_ROW = 4096
#: One thread takes a row of up to one sector. Its stores to a longer one would each fill a part of a sector.
SHORT_ROW_BYTES = 32


def _order(source: Layout) -> list[int]:
    """The order in memory of the result's axes: that of the operand, unless it is broadcast."""
    if source.distinct != source.size:
        return list(range(len(source.shape)))
    return sorted(memory_order(source.strides), key=lambda axis: source.shape[axis] > 1)


def _three_axes(source: Layout, axis: int) -> tuple[tuple[int, int, int], Strides | None]:
    """The view as (slower axes, `axis`, faster axes), with None for strides if that needs a copy."""
    order = _order(source)
    lengths, place = tuple(source.shape[i] for i in order), order.index(axis)
    shape = (math.prod(lengths[:place]), lengths[place], math.prod(lengths[place + 1 :]))
    return shape, reshaped_strides(source.as_strided(lengths, tuple(source.strides[i] for i in order)), shape)


def _is_short(shape: Shape, dtype: DType) -> bool:
    _, length, inner = shape
    return 1 < length <= MOST_COMPONENTS and (inner > 1 or length * dtype.itemsize <= SHORT_ROW_BYTES)


def _fuses(op: ReduceOp, source: Layout, shape: Shape, dtype: DType) -> bool:
    if op not in (reduce_ops.sum, reduce_ops.prod) or dtype is bool_ or source.backend.host_memory:
        return False
    in_rows = 1 < shape[1] <= LONGEST_ROW and shape[2] == 1 and source.distinct == source.size
    return source.size >= LARGE and (in_rows or _is_short(shape, dtype))


def scan(op: ReduceOp, x: Array, axis: int, dtype: DType, initial: bool, caller: str) -> Array:
    """The running `op` of `x`, converted to `dtype`, along a checked `axis`; with `initial`, from the identity."""
    source, forced = x._layout, current_scope().preferences.algorithm == "scan"
    key = (op, source, axis, dtype, initial, forced)
    spec = _specs.get(key)
    if spec is None:
        lengths = tuple(n + (initial and i == axis) for i, n in enumerate(source.shape))
        layout = layout_of(source.backend, dtype, lengths, dense_strides(lengths, _order(source)))
        if not source.size:
            return new_full(layout, op.identity or 0, caller, context_of(x))
        shape, strides = _three_axes(source, axis)
        primitive = FUSING_SCAN if not initial and not forced and _fuses(op, source, shape, dtype) else SCAN
        if primitive is SCAN and strides is None:
            return scan(op, clone(x), axis, dtype, initial, caller)
        params = Running(op, axis, initial, _is_short(shape, dtype))
        spec = bounded_put(_specs, key, make_spec(Kind.CALL, primitive, layout, (source,), (source.dtype,), params))
    value = x._storage.value
    return defer(spec, ((value, x._offset),), value.context)
