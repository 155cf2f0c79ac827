"""NumPy's elementwise functions beyond the standard. Operands broadcast, and any may be a scalar."""

import functools
import math
from typing import Any

import numpy as np

from .._array.arguments import as_array_of, promote_args
from .._array.array import Array, ArrayLike
from .._array.outputs import write_out
from .._array.record import cast
from .._array.slicing import cut
from .._array.transfer import as_array, first_array
from .._array.ufuncs import apply
from .._core import dtypes, scalar_ops
from .._core.arguments import as_axis
from .._core.dtypes import DType
from .._core.scalar_ops import IDENTITY, ZERO, DTypeRule, Partial, ScalarOp, ScalarVjp
from .._standard.elementwise import binary_function, clip, copysign, imag, isinf, real, trunc, unary_function
from .._standard.manipulation import concat
from .._standard.searching import where
from .._standard.statistical import cumulative_sum

__all__ = [
    "angle", "cbrt", "deg2rad", "degrees", "divmod", "exp2", "fabs", "fix", "float_power", "fmax", "fmin", "fmod",
    "frexp", "gcd", "heaviside", "lcm", "ldexp", "logaddexp2", "modf", "rad2deg", "radians", "rint", "unwrap",
]  # fmt: skip

HEADER = "numpy/elementwise.cuh"
#: Scaling by more than this power of two takes any float to zero or an infinity.
_WIDEST_SCALING = 4096
_FLOAT, _SAME, _NUMBER = scalar_ops.sqrt.rule, scalar_ops.add.rule, scalar_ops.remainder.rule


def _op(name: str, summary: str, rule: DTypeRule, cuda: dict[str, str], cost: int, numpy: Any = None) -> ScalarOp:
    return ScalarOp(name, summary, rule, cuda, numpy or getattr(np, name), cost, HEADER)


def _fmax_vjp(xp: Any, g: Array, own: Array, other: Array, y: Array) -> Any:
    """The cotangent of `own` in `fmax` or `fmin`, which a tie halves."""
    return xp.where(own == other, g / 2, xp.where(own == y, g, 0))


_FMAX_VJPS = ScalarVjp("aby", _fmax_vjp), ScalarVjp("bay", _fmax_vjp)
_LOGADDEXP2_GRAD = functools.partial(scalar_ops.logaddexp_grad, rate=math.log(2))
_EXP2 = _op("exp2", "`2 ** x`.", _FLOAT, {"f": "exp2({0})"}, 8).with_derivatives(
    Partial("y", lambda xp, y: math.log(2) * y)
)
_CBRT = _op("cbrt", "The real cube root.", _FLOAT, {"f": "cbrt({0})"}, 20).with_derivatives(
    Partial("y", lambda xp, y: 1 / (3 * y * y))
)
_FABS = _op("fabs", "The absolute value of real numbers, as floats.", _FLOAT, {"f": "fabs({0})"}, 1).with_derivatives(
    Partial("a", lambda xp, a: xp.sign(a))
)
_RINT = _op(
    "rint", "The nearest whole number, ties to even, as floats.", _FLOAT, {"fc": "rint({0})"}, 1
).with_derivatives(ZERO)
_FMOD = _op(
    "fmod",
    "The remainder of the division that rounds towards zero, which has the sign of `x1`.",
    _NUMBER,
    {"iuf": "truncated_remainder({0}, {1})"},
    30,
).with_derivatives(IDENTITY, Partial("aby", lambda xp, a, b, y: xp.round((y - a) / b)))
_FMAX = _op(
    "fmax", "The larger operand; a number wins over NaN.", _SAME, {"biu": "maximum({0}, {1})", "f": "fmax({0}, {1})"}, 1
).with_derivatives(*_FMAX_VJPS)
_FMIN = _op(
    "fmin",
    "The smaller operand; a number wins over NaN.",
    _SAME,
    {"biu": "minimum({0}, {1})", "f": "fmin({0}, {1})"},
    1,
).with_derivatives(*_FMAX_VJPS)
_HEAVISIDE = _op(
    "heaviside",
    "0 where `x1` is negative, 1 where it is positive, and `x2` where it is zero.",
    _FLOAT,
    {"f": "{0} == 0 ? {1} : {0} < 0 ? 0 : sign({0})"},
    4,
).with_derivatives(ZERO, ScalarVjp("a", lambda xp, g, a: xp.where(a == 0, g, 0)))
_LOGADDEXP2 = _op(
    "logaddexp2", "`log2(2**x1 + 2**x2)` without overflow.", _FLOAT, {"f": "logaddexp2({0}, {1})"}, 45
).with_derivatives(Partial("ab", _LOGADDEXP2_GRAD), Partial("ba", _LOGADDEXP2_GRAD))
_GCD = _op(
    "gcd", "The greatest common divisor of the sizes of two integers.", _SAME, {"iu": "greatest_divisor({0}, {1})"}, 200
)
_LCM = _op(
    "lcm", "The least common multiple of the sizes of two integers.", _SAME, {"iu": "least_multiple({0}, {1})"}, 220
)
# An op's operands have one dtype, so the exponent comes as a float.
_LDEXP = _op(
    "ldexp", "`x1 * 2**x2`.", _FLOAT, {"f": "ldexp({0}, int({1}))"}, 10, lambda x, n: np.ldexp(x, n.astype(np.int32))
).with_derivatives(ScalarVjp("b", lambda xp, g, b: xp.ldexp(g, xp.astype(b, xp.int32))), ZERO)
_MANTISSA = _op(
    "frexp", "The mantissa.", _FLOAT, {"f": "binary_mantissa({0})"}, 8, lambda x: np.frexp(x)[0]
).with_derivatives(ScalarVjp("a", lambda xp, g, a: xp.ldexp(g, -xp.frexp(a)[1])))
_EXPONENT = _op(
    "frexp", "The exponent.", lambda d: (d, dtypes.int32), {"f": "binary_exponent({0})"}, 8, lambda x: np.frexp(x)[1]
)

cbrt = unary_function(_CBRT)
fabs = unary_function(_FABS)
rint = unary_function(_RINT)
fmod = binary_function(_FMOD)
fmax = binary_function(_FMAX)
fmin = binary_function(_FMIN)
heaviside = binary_function(_HEAVISIDE)
logaddexp2 = binary_function(_LOGADDEXP2)
gcd = binary_function(_GCD)
lcm = binary_function(_LCM)


def _widen_real(x: ArrayLike, caller: str, dtype: DType | None = None) -> tuple[Array, DType]:
    """A real operand in the dtype of the work, and that of the result, which by default is floating-point."""
    x = as_array_of(x, "biuf", "the array", caller)
    dtype = _FLOAT(x.dtype)[1] if dtype is None else dtype
    return cast(x, dtypes.compute_dtype(dtype)), dtype


def _scale(x: ArrayLike, factor: float, caller: str) -> Array:
    wide, dtype = _widen_real(x, caller)
    return cast(wide * factor, dtype)


def deg2rad(x: ArrayLike, /, out: Array | None = None) -> Array:
    """Angles in degrees, in radians."""
    return write_out(_scale(x, math.pi / 180, "deg2rad"), out, "deg2rad", stretch=True)


def rad2deg(x: ArrayLike, /, out: Array | None = None) -> Array:
    """Angles in radians, in degrees."""
    return write_out(_scale(x, 180 / math.pi, "rad2deg"), out, "rad2deg", stretch=True)


radians, degrees = deg2rad, rad2deg


def angle(z: ArrayLike, deg: bool = False) -> Array:
    """The argument of each complex number, between -pi and pi, or in degrees."""
    z = as_array(z, "angle")
    dtype = _FLOAT(dtypes.promote((dtypes.real_part(z.dtype),), (int,)))[1]
    result = apply(scalar_ops.atan2, *(cast(part(z), dtypes.compute_dtype(dtype)) for part in (imag, real)))
    return cast(rad2deg(result) if deg else result, dtype)


def exp2(x: ArrayLike, /, out: Array | None = None) -> Array:
    """2 to the power `x`."""
    x = as_array(x, "exp2")
    return write_out(2**x if dtypes.kind(x.dtype) == "c" else apply(_EXP2, x), out, "exp2", stretch=True)


def fix(x: ArrayLike, out: Array | None = None) -> Array:
    """Round towards zero, as `trunc` does."""
    return write_out(apply(scalar_ops.trunc, x, caller="fix"), out, "fix", stretch=True)


def divmod(x1: ArrayLike, x2: ArrayLike, /) -> tuple[Array, Array]:
    """`x1 // x2` and `x1 % x2`."""
    return apply(scalar_ops.floor_divide, x1, x2, caller="divmod"), apply(scalar_ops.remainder, x1, x2, caller="divmod")


def modf(x: ArrayLike, /) -> tuple[Array, Array]:
    """The fractional and the whole part, both with the sign of `x`."""
    wide, dtype = _widen_real(x, "modf")
    whole = trunc(wide)
    # `copysign` has no derivative at zero.
    fraction = where(whole == 0, wide, copysign(where(isinf(wide), 0, wide - whole), wide))
    return cast(fraction, dtype), cast(whole, dtype)


def float_power(x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None) -> Array:
    """`x1 ** x2` in double precision."""
    base, exponent = promote_args((x1, x2), "float_power", lambda dtype: dtypes.promote((dtype, dtypes.float64)))
    return write_out(apply(scalar_ops.pow, base, exponent, caller="float_power"), out, "float_power", stretch=True)


def ldexp(x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None) -> Array:
    """`x1 * 2**x2` for integers `x2`, rounded once."""
    like = first_array((x1, x2))
    wide, dtype = _widen_real(as_array(x1, "ldexp", like), "ldexp")
    exponent = as_array_of(x2, "biu", "the exponents", "ldexp", wide)
    scaled = apply(_LDEXP, wide, clip(cast(exponent, wide.dtype), -_WIDEST_SCALING, _WIDEST_SCALING))
    return write_out(cast(scaled, dtype), out, "ldexp", stretch=True)


def frexp(x: ArrayLike, /) -> tuple[Array, Array]:
    """The mantissa, at least 0.5 and below 1 in size, and the int32 exponent, with `x = mantissa * 2**exponent`."""
    wide, dtype = _widen_real(x, "frexp")
    return cast(apply(_MANTISSA, wide), dtype), apply(_EXPONENT, wide)


def unwrap(p: ArrayLike, discont: float | None = None, axis: int = -1, *, period: float = 2 * math.pi) -> Array:
    """`p` plus the multiples of `period` that make each step along `axis` at most half a period.

    Steps smaller than `discont` are left as they are. Signed integers stay integers if the period is one.

    >>> print(xp.unwrap(xp.asarray([2, 3, 0, 1]), period=4))
    [2 3 4 5]
    """
    p = as_array(p, "unwrap")
    axis = as_axis(axis, p.ndim, "unwrap")
    wide, dtype = _widen_real(p, "unwrap", promote_args((p, period), "unwrap")[0].dtype)
    if dtypes.kind(dtype) == "u":
        raise TypeError(f"unwrap: {dtype} cannot hold a step down; convert with astype, or give a float period")
    half = period // 2 if dtypes.kind(dtype) == "i" else period / 2
    steps = cut(wide, axis, 1, None) - cut(wide, axis, -1)
    wrapped = (steps + half) % period - half
    if dtypes.kind(dtype) == "f" or period % 2 == 0:
        # A step of exactly half a period keeps its direction.
        wrapped = where((wrapped == -half) & (steps > 0), half, wrapped)
    corrections = where(abs(steps) < (period / 2 if discont is None else discont), 0, wrapped - steps)
    rest = cut(wide, axis, 1, None) + cumulative_sum(corrections, axis=axis, dtype=wide.dtype)
    return cast(concat([cut(wide, axis, 1), rest], axis=axis), dtype)
