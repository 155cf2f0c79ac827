"""The derivative of a scalar op, from the partial derivatives in its record."""

from __future__ import annotations

import functools
import sys
from typing import Any

import numpy as np

from .._array.array import Array
from .._array.record import cast, context_of, new_full, to_compute_dtype
from .._array.ufuncs import mul_no_nan
from .._array.vjp import Call, Transpose
from .._core import dtypes, scalar_ops
from .._core.layout import layout_of
from .._core.scalar_ops import ZERO, Partial


@functools.cache
def _parameters(partial: Partial) -> tuple[str, ...]:
    """The names by which a partial asks for what it needs: operands, the result `y`, the cotangent `g` or `xp`."""
    code = partial.__code__
    return code.co_varnames[: code.co_argcount]


def map_vjp(call: Call, number: int) -> Transpose | None:
    spec, derivative = call.spec, call.spec.op.derivative
    partial = derivative[number] if derivative else None
    if partial is None or partial is ZERO:
        return partial
    names = _parameters(partial)
    kept: dict[str, tuple[Any, dtypes.DType]] = {}
    for position, (name, layout, dtype) in enumerate(zip(scalar_ops.OPERAND_NAMES, spec.inputs, spec.dtypes)):  # noqa: B905
        if name in names:
            scalar = call.operands[position][0]
            kept[name] = (call.operand(position) if layout else np.frombuffer(scalar, dtype)[0].item()), dtype
    if "y" in names:
        kept["y"] = call.output(), spec.layout.dtype
    passes_on = names == ("g",)

    def transpose(g: Array) -> Array:
        g = g if passes_on else to_compute_dtype(g)
        # The namespace is built on this module, so it cannot be imported here.
        given: dict[str, Any] = {"xp": sys.modules[__name__.partition(".")[0]], "g": g}
        for name, (item, dtype) in kept.items():
            if not isinstance(item, Array):
                item = new_full(layout_of(g._layout.backend, dtype, ()), item, "vjp", context_of(g))
            given[name] = to_compute_dtype(cast(item, dtype))
        result = partial(*[given[name] for name in names])
        return result if "g" in names else mul_no_nan(g, result)

    return transpose
