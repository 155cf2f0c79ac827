"""The derivatives of the distribution functions, in float64. Each takes the namespace and arrays."""

import math
from typing import Any

import numpy as np

from .._array.array import Array
from .._array.tape import detach, requires_grad
from .._array.ufuncs import mul_no_nan
from .derivatives import normal_pdf, to_float64, use_power_at_zero

#: Up to here the power series of the incomplete gamma function loses few digits, and needs this many terms.
_SERIES_UP_TO, _TERMS = 2, 26
#: Beyond, an integral takes this many of Gauss's nodes, up to where its exponential has fallen by this power of e.
_NODES, _FALL = 48, 42


def gamma_pdf(xp: Any, a: Array, x: Array) -> Any:
    """The derivative of `gammainc(a, x)` in `x`."""
    a, x = to_float64(xp, a, x)
    scale = xp.special.gammaln(a)
    density = use_power_at_zero(xp, xp.exp(xp.special.xlogy(a - 1, x) - x - scale), x, a - 1, -x - scale)
    return xp.where(x == math.inf, 0, density)


def gamma_rate_pdf(xp: Any, a: Array, x: Array, rate: Array) -> Any:
    """The derivative of `gammainc(a, rate * x)` in `x`."""
    return mul_no_nan(rate, gamma_pdf(xp, a, rate * x))


def _fix_endpoint(xp: Any, derivative: Array, tail: Array, shape: Array, log_scale: Array) -> Any:
    """The `derivative` of a quantile, with a derivative of its own where the probability `tail` of an end is zero.

    The density there is `distance ** (shape - 1) / exp(log_scale)`. For a shape below 1 the chain rule would multiply
    its infinite derivative by the zero derivative of the quantile.
    """
    leading = mul_no_nan((shape * tail) ** (1 / shape - 1), xp.exp(log_scale / shape))
    return xp.where((tail == 0) & (shape < 1), leading, derivative)


def gammaincinv_grad_p(xp: Any, a: Array, p: Array, x: Array) -> Any:
    """The derivative of `x = gammaincinv(a, p)` in `p`."""
    derivative = 1 / gamma_pdf(xp, a, x)
    return _fix_endpoint(xp, derivative, p, a, xp.special.gammaln(a)) if requires_grad(p) else derivative


def log_gammaincinv_grad_a(xp: Any, a: Array, logarithm: Array) -> Any:
    """The derivative in the shape `a` of a gamma quantile's logarithm, given that logarithm."""
    a, logarithm = (item[..., None] for item in to_float64(xp, a, logarithm))
    x = xp.exp(logarithm)

    n = xp.arange(1.0, _TERMS, device=a.device)
    terms = (2 * (n % 2) - 1) * xp.exp(n * logarithm - xp.special.gammaln(n + 1)) / (a + n)
    gap = logarithm - xp.special.psi(a + 1)
    near = xp.exp(x) / a * (xp.sum(terms * (a * gap + n / (a + n)), axis=-1, keepdims=True) - gap)

    # The integral of (log(t) - psi(a)) times the density, over the smaller tail, with t = x * exp(s).
    rate, upper = abs(x - a), x > a
    above = xp.minimum(2 * _FALL / (rate + xp.sqrt(rate * rate + 2 * _FALL * x)), 4)
    middle = 2 * rate - _FALL
    below = 4 * _FALL / (middle + xp.sqrt(middle * middle + 8 * _FALL * a))
    reach = detach(xp.where(upper, above, -below))
    nodes, weights = (xp.asarray(item, device=a.device) for item in np.polynomial.legendre.leggauss(_NODES))
    s = reach * ((nodes + 1) / 2)
    heights = (logarithm - xp.special.psi(a) + s) * xp.exp(a * s - x * xp.expm1(s))
    far = reach / 2 * xp.sum(weights * heights, axis=-1, keepdims=True)
    return xp.where(x <= _SERIES_UP_TO, near, far)[..., 0]


def gammaincinv_grad_a(xp: Any, a: Array, x: Array) -> Any:
    """The derivative in the shape `a` of the quantile `x` of the gamma distribution."""
    a, x = to_float64(xp, a, x)
    return xp.where((x == 0) | (x == math.inf), 0, x * log_gammaincinv_grad_a(xp, a, xp.log(x)))


def gammainc_grad_a(xp: Any, a: Array, x: Array) -> Any:
    """The derivative of `gammainc(a, x)` in `a`."""
    return xp.where(x == 0, 0, -gamma_pdf(xp, a, x) * gammaincinv_grad_a(xp, a, x))


def beta_pdf(xp: Any, a: Array, b: Array, x: Array) -> Any:
    """The derivative of `betainc(a, b, x)` in `x`."""
    a, b, x = to_float64(xp, a, b, x)
    left, right, scale = xp.special.xlogy(a - 1, x), xp.special.xlog1py(b - 1, -x), xp.special.betaln(a, b)
    density = use_power_at_zero(xp, xp.exp(left + right - scale), x, a - 1, right - scale)
    return use_power_at_zero(xp, density, 1 - x, b - 1, left - scale)


def betaincinv_grad_p(xp: Any, a: Array, b: Array, lower: Array, upper: Array, x: Array) -> Any:
    """The derivative of `x = betaincinv(a, b, lower)` in `lower`, which is `1 - upper`."""
    derivative = 1 / beta_pdf(xp, a, b, x)
    if not requires_grad(lower):
        return derivative
    scale = xp.special.betaln(a, b)
    return _fix_endpoint(xp, _fix_endpoint(xp, derivative, lower, a, scale), upper, b, scale)


def f_pdf(xp: Any, dfn: Array, dfd: Array, x: Array) -> Any:
    """The derivative of `fdtr(dfn, dfd, x)` in `x`."""
    dfn, dfd, x = to_float64(xp, dfn, dfd, x)
    a, b, odds = dfn / 2, dfd / 2, dfn / dfd * x
    rest = -(a + b) * xp.log1p(odds) - xp.special.betaln(a, b)
    density = use_power_at_zero(xp, xp.exp(xp.special.xlogy(a - 1, odds) + rest), odds, a - 1, rest)
    return xp.where(x == math.inf, 0, a / b * density)


def fdtri_grad_p(xp: Any, dfn: Array, dfd: Array, p: Array, x: Array) -> Any:
    """The derivative of `x = fdtri(dfn, dfd, p)` in `p`."""
    derivative = 1 / f_pdf(xp, dfn, dfd, x)
    if not requires_grad(p):
        return derivative
    a, b = dfn / 2, dfd / 2
    return _fix_endpoint(xp, derivative, p, a, xp.special.betaln(a, b) + a * xp.log(b / a))


def t_pdf(xp: Any, df: Array, t: Array) -> Any:
    """The derivative of `stdtr(df, t)` in `t`."""
    df, t = to_float64(xp, df, t)
    finite = xp.exp(-(df + 1) / 2 * xp.log1p(t * t / df) - xp.special.betaln(df / 2, 0.5)) / xp.sqrt(df)
    return xp.where(df == math.inf, normal_pdf(xp, t), finite)
