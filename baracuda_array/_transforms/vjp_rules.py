"""The derivatives of maps, joins and reductions. Every other op has its rule in its record.

A rule runs when its op is recorded, saves what it will need, and returns for each operand a function from the result's
cotangent to that operand's: None if there is no derivative, or ZERO if it is zero.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from .._array.array import Array, broadcast_view, get_layout
from .._array.record import cast, context_of, defer, reshape_to, to_compute_dtype
from .._array.tape import borrow, snapshot
from .._array.ufuncs import mul_no_nan
from .._core import reduce_ops
from .._core.dtypes import DType
from .._core.layout import Layout, layout_of
from .._core.native import Int
from .._core.scalar_ops import IDENTITY, RESULT, ZERO, ScalarVjp
from .._core.spec import Kind, Spec, copy_spec
from .._runtime.value import Value
from .._standard.searching import where
from .._standard.statistical import mean, product_of_others, sum

OperandVjp: TypeAlias = Callable[[Array], Array]


class RecordedOp:
    """An op as it is recorded."""

    __slots__ = ("operands", "result", "saves", "spec")

    spec: Spec
    operands: Sequence[Any]
    result: Value
    #: Whether what a rule takes must last through later writes. In forward mode it is used at once.
    saves: bool

    def __init__(self, spec: Spec, operands: Sequence[Any], result: Value, saves: bool) -> None:
        self.spec, self.operands, self.result, self.saves = spec, operands, result, saves

    def _keep(self, value: Value, layout: Layout, offset: Int) -> Array:
        return snapshot(value, layout, offset) if self.saves else borrow(value, layout, offset)

    def operand(self, number: int) -> Array:
        """Save an operand that is an array."""
        return self._keep(self.operands[number][0], self.view(number), self.operands[number][1])

    def output(self) -> Array:
        """Save the result."""
        return self._keep(self.result, self.spec.layout, 0)

    def view(self, number: int) -> Layout:
        """The layout of an operand that is an array."""
        layout = self.spec.inputs[number]
        assert layout is not None
        return layout


def _save(call: RecordedOp, position: int) -> tuple[Any, DType]:
    """An operand or the result, as an array or an encoded scalar, and its dtype in the op."""
    spec = call.spec
    if position == RESULT:
        return call.output(), spec.layout.dtype
    dtype = spec.dtypes[position]
    if spec.inputs[position] is None:
        return call.operands[position][0], dtype
    return call.operand(position), dtype


def _restore(item: Any, dtype: DType, like: Array) -> Array:
    if type(item) is not Array:
        item = defer(copy_spec(None, layout_of(get_layout(like).backend, dtype, ())), ((item, None),), context_of(like))
    return to_compute_dtype(cast(item, dtype))


def _map_vjp(call: RecordedOp, number: int) -> OperandVjp | None:
    """The function from the result's cotangent to that of operand `number`; None if there is none, or ZERO."""
    derivative = call.spec.op.derivative
    rule = derivative[number] if derivative else None
    if rule is None or rule is ZERO:
        return rule
    if rule is IDENTITY:
        return _unchanged
    return functools.partial(_pull_map, rule, [_save(call, position) for position in rule.saves])


def _unchanged(g: Array) -> Array:
    return g


def _pull_map(rule: Any, saved: list[tuple[Any, DType]], g: Array) -> Any:
    xp, arrays = g.__array_namespace__(), [_restore(item, dtype, g) for item, dtype in saved]
    if isinstance(rule, ScalarVjp):
        return rule(xp, to_compute_dtype(g) if saved else g, *arrays)
    return mul_no_nan(to_compute_dtype(g), rule(xp, *arrays))


def _join_vjp(call: RecordedOp, number: int) -> OperandVjp:
    key = tuple(slice(*bounds) for bounds in call.spec.params[number])
    return lambda g: g[*key, ...]


def _reduce_vjp(call: RecordedOp, number: int) -> OperandVjp | None:
    op, axes, shape, wide = call.spec.op, call.spec.params, call.view(0).shape, call.spec.dtypes[0]
    kept = tuple([1 if axis in axes else n for axis, n in enumerate(shape)])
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
    Kind.MAP: _map_vjp,
    Kind.JOIN: _join_vjp,
    Kind.REDUCE: _reduce_vjp,
}
