"""The derivatives of maps, joins and reductions. Every other op has its rule in its record.

A rule runs when its op is recorded, saves what it will need, and returns for each operand a function from the result's
cotangent to that operand's: None if there is no derivative, or ZERO if it is zero.
"""

from __future__ import annotations

from collections.abc import Callable

from .._array.array import Array, broadcast_view
from .._array.record import cast, reshape_to
from .._array.ufuncs import mul_no_nan
from .._core import reduce_ops
from .._core.spec import Kind
from .._standard.searching import where
from .._standard.statistical import mean, product_of_others, sum
from .recorded_op import OperandVjp, RecordedOp
from .scalar_rules import map_vjp


def _join(call: RecordedOp, number: int) -> OperandVjp:
    key = tuple(slice(*bounds) for bounds in call.spec.params[number])
    return lambda g: g[*key, ...]


def _reduce(call: RecordedOp, number: int) -> OperandVjp | None:
    op, axes, shape, wide = call.spec.op, call.spec.params, call.view(0).shape, call.spec.dtypes[0]
    kept = tuple(1 if axis in axes else n for axis, n in enumerate(shape))
    if op is reduce_ops.sum:
        return lambda g: broadcast_view(reshape_to(g, kept), shape)
    if op not in (reduce_ops.max, reduce_ops.min, reduce_ops.prod, reduce_ops.deviations):
        return None
    operand = call.operand(0)
    extreme = call.output() if op in (reduce_ops.max, reduce_ops.min) else None

    def pullback(g: Array) -> Array:
        x, g = cast(operand, wide), cast(reshape_to(g, kept), wide)
        if extreme is not None:
            chosen = (x == cast(reshape_to(extreme, kept), wide)) | (x != x)
            return where(chosen, g / sum(chosen, axes, wide, keepdims=True), 0)
        if op is reduce_ops.prod:
            return mul_no_nan(g, product_of_others(x, axes))
        return mul_no_nan(2 * g, x - mean(x, axes, keepdims=True))

    return pullback


RULES: dict[Kind, Callable[[RecordedOp, int], OperandVjp | None]] = {
    Kind.MAP: map_vjp,
    Kind.JOIN: _join,
    Kind.REDUCE: _reduce,
}
