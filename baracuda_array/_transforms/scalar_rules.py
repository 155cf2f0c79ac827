"""The derivative of a scalar op, from the rules in its record."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._array.array import Array
from .._array.record import cast, context_of, new_full, to_compute_dtype
from .._array.ufuncs import mul_no_nan
from .._core.dtypes import DType
from .._core.layout import layout_of
from .._core.scalar_ops import IDENTITY, RESULT, ZERO, ScalarVjp
from .recorded_op import OperandVjp, RecordedOp


def _save(call: RecordedOp, position: int) -> tuple[Any, DType]:
    """An operand or the result, as an array or a Python scalar, and its dtype in the op."""
    spec = call.spec
    if position == RESULT:
        return call.output(), spec.layout.dtype
    dtype = spec.dtypes[position]
    if spec.inputs[position] is None:
        return np.frombuffer(call.operands[position][0], dtype)[0].item(), dtype
    return call.operand(position), dtype


def _restore(item: Any, dtype: DType, like: Array) -> Array:
    if not isinstance(item, Array):
        item = new_full(layout_of(like._layout.backend, dtype, ()), item, "vjp", context_of(like))
    return to_compute_dtype(cast(item, dtype))


def map_vjp(call: RecordedOp, number: int) -> OperandVjp | None:
    """The function from the result's cotangent to that of operand `number`; None if there is none, or ZERO."""
    derivative = call.spec.op.derivative
    rule = derivative[number] if derivative else None
    if rule is None or rule is ZERO:
        return rule
    if rule is IDENTITY:
        return lambda g: g
    saved = [_save(call, position) for position in rule.saves]

    def pullback(g: Array) -> Any:
        xp, arrays = g.__array_namespace__(), [_restore(item, dtype, g) for item, dtype in saved]
        if isinstance(rule, ScalarVjp):
            return rule(xp, to_compute_dtype(g) if saved else g, *arrays)
        return mul_no_nan(to_compute_dtype(g), rule(xp, *arrays))

    return pullback
