"""Roots, exponentials, trigonometry and special functions."""

import math

import numpy as np

from .. import special
from .._array.array import Array, ArrayLike
from .._core import dtypes
from .._core import scalar_ops as ops
from .._core.scalar_ops import Partial
from .._layers.catalog import listed
from .._numpy import elementwise
from .._standard.creation import ones_like
from .._standard.manipulation import broadcast_arrays
from .._standard.searching import where
from .._transforms.reverse_mode import vjp
from ._arguments import FLOATS, INEXACT
from ._declare import as_broadcastable, binary, unary

__all__ = [
    "acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "bessel_i0e", "bessel_i1e", "betainc", "cbrt", "cos",
    "cosh", "digamma", "erf", "erf_inv", "erfc", "exp", "exp2", "expm1", "igamma", "igamma_grad_a", "igammac", "lgamma",
    "log", "log1p", "logistic", "polygamma", "rsqrt", "sin", "sinh", "sqrt", "tan", "tanh", "zeta",
]  # fmt: skip

_RSQRT = ops.ScalarOp(
    "rsqrt",
    "`1 / sqrt(x)`.",
    ops.sqrt.rule,
    {"f": "rsqrt({0})", "c": "reciprocal(sqrt({0}))"},
    lambda x: 1 / np.sqrt(x),
    5,
).with_derivatives(Partial("ay", lambda xp, a, y: -0.5 * y / a))


def _logistic(x: Array) -> Array:
    """The sigmoid, `1 / (1 + exp(-x))`."""
    return 1 / (1 + exp(-x)) if dtypes.kind(x.dtype) == "c" else special.expit(x)


def _digamma(x: Array) -> Array:
    """The derivative of `lgamma`; NaN at zero and the negative integers."""
    return where(x == 0, math.nan, special.digamma(x))


sqrt = unary("sqrt", INEXACT, ops.sqrt)
rsqrt = unary("rsqrt", INEXACT, _RSQRT)
cbrt = unary("cbrt", FLOATS, elementwise.cbrt, "The real cube root.")
exp = unary("exp", INEXACT, ops.exp)
exp2 = unary("exp2", INEXACT, elementwise.exp2)
expm1 = unary("expm1", INEXACT, ops.expm1)
log = unary("log", INEXACT, ops.log)
log1p = unary("log1p", INEXACT, ops.log1p)
logistic = unary("logistic", INEXACT, _logistic)

sin = unary("sin", INEXACT, ops.sin)
cos = unary("cos", INEXACT, ops.cos)
tan = unary("tan", INEXACT, ops.tan)
asin = unary("asin", INEXACT, ops.asin)
acos = unary("acos", INEXACT, ops.acos)
atan = unary("atan", INEXACT, ops.atan)
atan2 = binary("atan2", FLOATS, ops.atan2)
sinh = unary("sinh", INEXACT, ops.sinh)
cosh = unary("cosh", INEXACT, ops.cosh)
tanh = unary("tanh", INEXACT, ops.tanh)
asinh = unary("asinh", INEXACT, ops.asinh)
acosh = unary("acosh", INEXACT, ops.acosh)
atanh = unary("atanh", INEXACT, ops.atanh)

erf = unary("erf", FLOATS, special.erf, "The error function.")
erfc = unary("erfc", FLOATS, special.erfc, "`1 - erf(x)`, accurate for large `x`.")
erf_inv = unary("erf_inv", FLOATS, special.erfinv, "The inverse of `erf`.")
lgamma = unary("lgamma", FLOATS, special.gammaln, "The logarithm of the size of the gamma function.")
digamma = unary("digamma", FLOATS, _digamma)
bessel_i0e = unary("bessel_i0e", FLOATS, special.i0e, "The Bessel function I of order 0, times `exp(-abs(x))`.")
bessel_i1e = unary("bessel_i1e", FLOATS, special.i1e, "The Bessel function I of order 1, times `exp(-abs(x))`.")


@listed("floats", "x")
def polygamma(m: ArrayLike, x: ArrayLike) -> Array:
    """The `m`th derivative of `digamma`, where `m` holds whole numbers in the dtype of `x`."""
    return special.polygamma(*as_broadcastable(FLOATS, "polygamma", m, x))


@listed("floats", "a, x")
def igamma(a: ArrayLike, x: ArrayLike) -> Array:
    """The regularised lower incomplete gamma function."""
    return special.gammainc(*as_broadcastable(FLOATS, "igamma", a, x))


@listed("floats", "a, x")
def igamma_grad_a(a: ArrayLike, x: ArrayLike) -> Array:
    """The derivative of `igamma` with respect to `a`."""
    shapes, points = broadcast_arrays(*as_broadcastable(FLOATS, "igamma_grad_a", a, x))
    y, pullback = vjp(lambda varied: special.gammainc(varied, points), +shapes)
    derivative: Array = pullback(ones_like(y))[0]
    return derivative


@listed("floats", "a, x")
def igammac(a: ArrayLike, x: ArrayLike) -> Array:
    """`1 - igamma(a, x)`, accurate where it is small."""
    return special.gammaincc(*as_broadcastable(FLOATS, "igammac", a, x))


@listed("floats", "x")
def betainc(a: ArrayLike, b: ArrayLike, x: ArrayLike) -> Array:
    """The regularised incomplete beta function."""
    return special.betainc(*as_broadcastable(FLOATS, "betainc", a, b, x))


@listed("floats", "q")
def zeta(x: ArrayLike, q: ArrayLike) -> Array:
    """Hurwitz's zeta function: the sum of `(k + q) ** -x` from k = 0, for x > 1."""
    return special.zeta(*as_broadcastable(FLOATS, "zeta", x, q))
