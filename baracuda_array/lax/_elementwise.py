"""Arithmetic, rounding, comparisons and choices."""

import builtins
import enum
from typing import Any

import numpy as np

from .._array.array import Array, ArrayLike, broadcast_view
from .._array.record import cast, clone, to_compute_dtype
from .._array.transfer import as_arrays, first_array
from .._array.ufuncs import apply
from .._core import dtypes
from .._core import scalar_ops as ops
from .._core.arguments import as_integer
from .._core.dtypes import DTypeLike
from .._core.scalar_ops import Partial, ScalarOp, ScalarVjp
from .._layers.catalog import listed
from .._numpy.elementwise import fmod
from .._standard.creation import ones_like
from .._standard.searching import where
from ._arguments import (
    ALL,
    BITS,
    FLOATS,
    INEXACT,
    INTEGERS,
    NUMBERS,
    REAL,
    as_operand,
    as_operands,
    is_weak,
    require_same_shape,
)
from ._conversion import convert_element_type
from ._declare import as_broadcastable, binary, unary

__all__ = [
    "RoundingMethod", "abs", "add", "ceil", "clamp", "complex", "conj", "div", "eq", "floor", "ge", "gt", "imag",
    "integer_pow", "is_finite", "le", "lt", "max", "min", "mul", "ne", "neg", "nextafter", "pow", "real", "reciprocal",
    "rem", "round", "select", "select_n", "sign", "square", "sub",
]  # fmt: skip


def _truncated_quotient(x: Any, y: Any) -> Any:
    return np.where(y == 0, ~y, (x - np.fmod(x, y)) // y)


def _make_complex(x: Any, y: Any) -> Any:
    parts = np.stack(np.broadcast_arrays(x, y), axis=-1)
    return np.ascontiguousarray(parts).view(np.result_type(x, np.complex64))[..., 0]


_QUOTIENT = ScalarOp(
    "div",
    "Divide integers, rounding towards zero.",
    ops.add.rule,
    {"i": "{1} == 0 ? -1 : {1} == -1 ? 0 - wrap({0}) : {0} / {1}", "u": "{1} == 0 ? ~wrap({1}) : {0} / {1}"},
    _truncated_quotient,
    30,
)
_ABS = ops.abs.with_derivatives(
    Partial("a", lambda xp, a: xp.conj(xp.sign(a)) if xp.iscomplexobj(a) else xp.where(a >= 0, 1, -xp.ones_like(a)))
)
_COMPLEX = ScalarOp(
    "complex",
    "The complex number with these parts.",
    lambda dtype: (dtype, dtypes.promote((dtype, dtypes.complex64))),
    {"f": "Complex<decltype(+{0})>{{{0}, {1}}}"},
    _make_complex,
    0,
).with_derivatives(ScalarVjp("", lambda xp, g: xp.real(g)), ScalarVjp("", lambda xp, g: -xp.imag(g)))
_CLAMP = ScalarOp(
    "clamp",
    "The second operand, limited by the others.",
    ops.add.rule,
    {"biuf": "minimum(maximum({0}, {1}), {2})"},
    lambda low, x, high: np.minimum(np.maximum(low, x), high),
    2,
).with_derivatives(
    ScalarVjp("abc", lambda xp, g, a, b, c: xp.where((b < a) & (a < c), g, 0)),
    ScalarVjp("abc", lambda xp, g, a, b, c: xp.where((a < b) & (b < c), g, 0)),
    ScalarVjp("bc", lambda xp, g, b, c: xp.where(c < b, g, 0)),
)


def _div(x: Array, y: Array) -> Array:
    """Divide. Integers round towards zero, and division by zero sets all their bits.

    >>> print(xp.lax.div(xp.asarray([7, -7]), 2))
    [ 3 -3]
    """
    return apply(_QUOTIENT, x, y) if dtypes.kind(x.dtype) in INTEGERS else x / y


def _rem(x: Array, y: Array) -> Array:
    """The remainder of the division that rounds towards zero. It has the sign of `x`; for an integer 0 it is `x`."""
    return where(y == 0, x, fmod(x, y)) if dtypes.kind(x.dtype) in INTEGERS else fmod(x, y)


def _sign(x: Array) -> Array:
    """-1 or 1, or `x` itself if it is a zero or NaN; `x / abs(x)` for a complex number."""
    result = apply(ops.sign, x)
    return apply(ops.copysign, result, x) if x.dtype in dtypes.FLOATS else result


def _complex(x: Array, y: Array) -> Array:
    """The complex numbers with real parts `x` and imaginary parts `y`. Half precision gives complex64."""
    return apply(_COMPLEX, to_compute_dtype(x), to_compute_dtype(y))


def _conj(x: Array) -> Array:
    """The complex conjugate, which is complex also for a real `x`."""
    return apply(ops.conj, x) if dtypes.kind(x.dtype) == "c" else clone(x, _COMPLEX.rule(x.dtype)[1])


add = binary("add", NUMBERS, ops.add)
sub = binary("sub", NUMBERS, ops.subtract)
div = binary("div", NUMBERS, _div)
rem = binary("rem", "iuf", _rem)
max = binary("max", REAL, ops.maximum)
min = binary("min", REAL, ops.minimum)
neg = unary("neg", NUMBERS, ops.negative)
abs = unary(
    "abs", "ifc", _ABS, "The absolute value, which is real for a complex array. Its derivative at a real 0 is 1."
)
sign = unary("sign", NUMBERS, _sign)
square = unary("square", NUMBERS, ops.square)
reciprocal = unary("reciprocal", INEXACT, ops.reciprocal, "Divide 1 by `x`.")
floor = unary("floor", FLOATS, ops.floor)
ceil = unary("ceil", FLOATS, ops.ceil)

complex = binary("complex", FLOATS, _complex)
real = unary("real", "c", ops.real)
imag = unary("imag", "c", ops.imag)
conj = unary("conj", INEXACT, _conj)

eq = binary("eq", ALL, ops.equal, gradient="")
ne = binary("ne", ALL, ops.not_equal, gradient="")
lt = binary("lt", REAL, ops.less, gradient="")
le = binary("le", REAL, ops.less_equal, gradient="")
gt = binary("gt", REAL, ops.greater, gradient="")
ge = binary("ge", REAL, ops.greater_equal, gradient="")
is_finite = unary("is_finite", FLOATS, ops.isfinite, gradient="")


@listed("numbers", "x, y")
def mul(x: ArrayLike, y: ArrayLike, *, out_dtype: DTypeLike | None = None) -> Array:
    """Multiply. With `out_dtype` the operands can have any dtypes, and are converted to that one first."""
    if out_dtype is not None:
        dtype = dtypes.as_dtype(out_dtype, "mul")
        x, y = (convert_element_type(factor, dtype) for factor in as_arrays((x, y), "mul"))
    left, right = as_broadcastable(NUMBERS, "mul", x, y)
    return left * right


@listed("inexact", "x, y")
def pow(x: ArrayLike, y: ArrayLike) -> Array:
    """Raise `x` to the power `y`, which has the dtype of `x` or holds integers."""
    if is_weak(y):
        return as_broadcastable(INEXACT, "pow", x, y)[0] ** y
    base, exponent = as_arrays((x, y), "pow")
    if dtypes.kind(exponent.dtype) not in INTEGERS:
        return apply(ops.pow, *as_broadcastable(INEXACT, "pow", x, exponent))
    wide = dtypes.compute_dtype(base.dtype)
    result = apply(ops.pow, *as_broadcastable(INEXACT, "pow", cast(base, wide), cast(exponent, wide)))
    return cast(result, base.dtype)


@listed("numbers", "x")
def integer_pow(x: ArrayLike, y: int) -> Array:
    """Raise `x` to the power of a Python integer, by multiplying. For integers the power cannot be negative."""
    x, y = as_operand(x, NUMBERS, "x", "integer_pow"), as_integer(y, "y", "integer_pow")
    if y < 0 and dtypes.kind(x.dtype) in INTEGERS:
        raise TypeError(f"integer_pow: integers cannot be raised to the negative power {y}; convert them to floats")
    if not y:
        return ones_like(x)
    result = base = clone(x, dtypes.compute_dtype(x.dtype))
    for digit in f"{builtins.abs(y):b}"[1:]:
        result = result * result * base if digit == "1" else result * result
    return cast(1 / result if y < 0 else result, x.dtype)


@listed("floats", "x1")
def nextafter(x1: ArrayLike, x2: ArrayLike) -> Array:
    """The next float after `x1` towards `x2`."""
    return apply(ops.nextafter, *as_broadcastable(FLOATS, "nextafter", x1, x2))


class RoundingMethod(enum.IntEnum):
    """Where `round` takes a number that is halfway between two whole ones."""

    AWAY_FROM_ZERO = 0
    TO_NEAREST_EVEN = 1


@listed("floats", "x")
def round(x: ArrayLike, rounding_method: RoundingMethod = RoundingMethod.AWAY_FROM_ZERO) -> Array:
    """Round to the nearest whole number.

    >>> print(xp.lax.round(xp.asarray([0.5, -2.5])))
    [ 1. -3.]
    """
    x = as_operand(x, FLOATS, "x", "round")
    if not isinstance(rounding_method, int) or rounding_method not in list(RoundingMethod):
        raise ValueError(f"round: rounding_method must be a lax.RoundingMethod, got {rounding_method!r}")
    if rounding_method == RoundingMethod.TO_NEAREST_EVEN:
        return apply(ops.round, x)
    whole = apply(ops.trunc, x)
    return whole + apply(ops.copysign, cast(builtins.abs(x - whole) >= 0.5, x.dtype), x)


@listed("real", "min, x, max")
def clamp(min: ArrayLike, x: ArrayLike, max: ArrayLike) -> Array:
    """`x` limited to the range between two bounds, each a scalar or of its shape. If they cross, `max` wins.

    Where `x` equals a bound, neither gets a gradient.
    """
    arrays = as_operands((min, x, max), REAL, "clamp")
    require_same_shape(arrays, "clamp", or_scalars=True)
    return apply(_CLAMP, *arrays)


@listed("all", "on_true, on_false")
def select(pred: ArrayLike, on_true: ArrayLike, on_false: ArrayLike) -> Array:
    """`on_true` where `pred` holds, else `on_false`. Those of the three that are not scalars must have one shape."""
    cases = as_operands((on_true, on_false), ALL, "select", first_array((pred,)))
    pred = as_operand(pred, BITS, "pred", "select", cases[0])
    require_same_shape([pred, *cases], "select", or_scalars=True)
    return apply(ops.where, pred, *cases)


@listed("all", "cases")
def select_n(which: ArrayLike, *cases: ArrayLike) -> Array:
    """At each position, the element of the case with the number `which`; a number out of range takes the nearest.

    False chooses the first case, and True the second. The arguments that are not scalars must have one shape.

    >>> print(xp.lax.select_n(xp.asarray([2, 0]), xp.zeros(2), xp.ones(2), xp.full(2, 5.0)))
    [5. 0.]
    """
    if not cases:
        raise ValueError("select_n: at least one case is needed")
    result, *rest = as_operands(cases, ALL, "select_n", first_array((which,)))
    which = as_operand(which, BITS, "which", "select_n", result)
    if which.dtype is dtypes.bool_ and len(cases) > 2:
        raise TypeError(f"select_n: booleans choose between two cases, got {len(cases)}; use integers for which")
    shape = require_same_shape([which, result, *rest], "select_n", or_scalars=True)
    for number, case in enumerate(rest, 1):
        result = where(which if which.dtype is dtypes.bool_ else which >= number, case, result)
    return result if rest else clone(broadcast_view(result, shape))
