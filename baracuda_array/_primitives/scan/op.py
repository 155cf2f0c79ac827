"""Running sums, products, extremes and log-sum-exps."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..._array.array import Array
from ..._array.bind import bind
from ..._array.record import cast, context_of, new_full, to_compute_dtype
from ..._array.slicing import cut
from ..._array.tape import Pullback, save_for_backward
from ..._array.ufuncs import mul_no_nan
from ..._core import reduce_ops
from ..._core.dtypes import DType, bool_
from ..._core.layout import (
    Layout,
    Shape,
    Strides,
    dense_strides,
    layout_of,
    memory_order,
    reshaped_strides,
    with_length,
)
from ..._core.reduce_ops import ReduceOp
from ..._core.scope import current_scope
from ..._core.spec import Kind
from ..._fusion.materialize import LARGE
from ..._fusion.small_vectors import MOST_COMPONENTS
from ..._planning.op import ArraySpec, KernelCall, Op, Vjp
from ..._planning.operands import Operands, in_order, read, written
from ..._planning.plan import Algorithm
from . import cpu, cuda
from .descriptor import ScanDescriptor


class FusedScan(NamedTuple):
    """Takes the place of the descriptor where a scan waits to be fused."""

    op: ReduceOp
    axis: int
    dtype: DType
    #: Whether one thread takes all of the axis.
    short: bool

    @property
    def operands(self) -> Operands:
        """Those of any scan."""
        return in_order(x=read(self.dtype), y=written(self.dtype))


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


def _describe(x: ArraySpec, *, op: ReduceOp, axis: int, dtype: DType, initial: bool) -> KernelCall:
    source = x.layout
    result, (shape, strides) = _result_layout(source, axis, dtype, initial), _three_axes(source, axis)
    if not initial and current_scope().preferences.algorithm != "scan" and _fuses(op, source, shape, dtype):
        return KernelCall(FusedScan(op, axis, dtype, _is_short(shape, dtype)), (result,), kind=Kind.SCAN)
    if strides is None:
        copy = ArraySpec(source.compact(), 0)
        return _describe(copy, op=op, axis=axis, dtype=dtype, initial=initial)._replace(layouts={"x": copy.layout})
    strides = source.as_strided(shape, strides).strides
    return KernelCall(ScanDescriptor(op, source.dtype, dtype, shape, strides, initial, x.alignment), (result,))


def _result_layout(source: Layout, axis: int, dtype: DType, initial: bool) -> Layout:
    lengths = with_length(source.shape, axis, source.shape[axis] + initial)
    return layout_of(source.backend, dtype, lengths, dense_strides(lengths, _order(source)))


def _vjp(
    wanted: Sequence[bool], results: Sequence[Array], x: Array, *, op: ReduceOp, axis: int, dtype: DType, initial: bool
) -> Pullback | None:
    if op is reduce_ops.sum:
        return lambda g: [_sum_from_end(cut(g, axis, initial, None), axis)]
    if op is not reduce_ops.prod:
        return None
    x = save_for_backward(x)
    return lambda g: [_product_cotangent(x, to_compute_dtype(cut(g, axis, initial, None)), axis)]


def _sum_from_end(g: Array, axis: int) -> Array:
    return cut(scan(reduce_ops.sum, cut(g, axis, None, None, -1), axis, g.dtype, False, "vjp"), axis, None, None, -1)


def _product_cotangent(x: Array, total: Array, axis: int) -> Array:
    """With t[i] = g[i] + x[i + 1] * t[i + 1], this is t times the product before i. The recurrence is solved by
    doubling its reach, which does not divide, so zeros need no care."""
    x, xp = cast(x, total.dtype), x.__array_namespace__()

    def ahead(y: Array, step: int) -> Any:
        return xp.concat([cut(y, axis, step, None), xp.zeros_like(cut(y, axis, step))], axis=axis)

    factor = ahead(x, 1)
    for step in (1 << k for k in range((total.shape[axis] - 1).bit_length())):
        total, factor = total + mul_no_nan(ahead(total, step), factor), mul_no_nan(ahead(factor, step), factor)
    return mul_no_nan(total, cut(scan(reduce_ops.prod, x, axis, x.dtype, True, "vjp"), axis, -1))


def _jvp(tangents: Sequence[Any], x: Array, *, op: ReduceOp, **params: Any) -> list[Array] | None:
    return [scan(op, tangents[0], caller="jvp", **params)] if op is reduce_ops.sum else None


def _vmap(x: Array, *, op: ReduceOp, axis: int, **params: Any) -> list[Array]:
    return [scan(op, x, axis + 1, caller="vmap", **params)]


SCAN = Op(
    "scan", (*cuda.ALGORITHMS, Algorithm.on_cpu(cpu.plan)), _describe, ("x",), ("y",), vjp=Vjp(_vjp), jvp=_jvp,
    vmap=_vmap,
)  # fmt: skip


def scan(op: ReduceOp, x: Array, axis: int, dtype: DType, initial: bool, caller: str) -> Array:
    """The running `op` of `x`, converted to `dtype`, along a checked `axis`; with `initial`, from the identity."""
    if not x._layout.size:
        return new_full(_result_layout(x._layout, axis, dtype, initial), op.identity or 0, caller, context_of(x))
    return bind(SCAN, x, op=op, axis=axis, dtype=dtype, initial=initial)[0]
