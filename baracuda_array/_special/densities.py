"""The derivatives of the distribution functions, in float64. Each takes the namespace and arrays."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._array.array import Array
from .._array.tape import detach, requires_grad
from .._array.ufuncs import mul_no_nan
from .derivatives import doubles, normal_density, power_of_edge

#: Up to here the power series of the incomplete gamma function loses few digits, and needs this many terms.
_SERIES_UP_TO, _TERMS = 2, 26
#: Beyond, an integral takes this many of Gauss's nodes, up to where its exponential has fallen by this power of e.
_NODES, _FALL = 48, 42


def gamma(xp: Any, a: Array, x: Array) -> Any:
    """The slope of `gammainc(a, x)` in `x`."""
    a, x = doubles(xp, a, x)
    scale = xp.special.gammaln(a)
    density = power_of_edge(xp, xp.exp(xp.special.xlogy(a - 1, x) - x - scale), x, a - 1, -x - scale)
    return xp.where(x == math.inf, 0, density)


def scaled_gamma(xp: Any, a: Array, x: Array, rate: Array) -> Any:
    """The slope of `gammainc(a, rate * x)` in `x`."""
    return mul_no_nan(rate, gamma(xp, a, rate * x))


def _from_edge(xp: Any, slope: Array, tail: Array, shape: Array, log_scale: Array) -> Any:
    """The `slope` of a quantile, with a slope of its own where the probability `tail` of an end is zero.

    The density there is `distance ** (shape - 1) / exp(log_scale)`. For a shape below 1 the chain rule would multiply
    its infinite slope by the zero slope of the quantile.
    """
    leading = mul_no_nan((shape * tail) ** (1 / shape - 1), xp.exp(log_scale / shape))
    return xp.where((tail == 0) & (shape < 1), leading, slope)


def gamma_quantile(xp: Any, a: Array, p: Array, x: Array) -> Any:
    """The slope of `x = gammaincinv(a, p)` in `p`."""
    slope = 1 / gamma(xp, a, x)
    return _from_edge(xp, slope, p, a, xp.special.gammaln(a)) if requires_grad(p) else slope


def log_quantile_drift(xp: Any, a: Array, logarithm: Array) -> Any:
    """The slope in the shape `a` of the logarithm of a quantile of the gamma distribution, given that logarithm."""
    a, logarithm = (item[..., None] for item in doubles(xp, a, logarithm))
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


def quantile_drift(xp: Any, a: Array, x: Array) -> Any:
    """The slope in the shape `a` of the quantile `x` of the gamma distribution."""
    a, x = doubles(xp, a, x)
    return xp.where((x == 0) | (x == math.inf), 0, x * log_quantile_drift(xp, a, xp.log(x)))


def gamma_shape(xp: Any, a: Array, x: Array) -> Any:
    """The slope of `gammainc(a, x)` in `a`."""
    return xp.where(x == 0, 0, -gamma(xp, a, x) * quantile_drift(xp, a, x))


def beta(xp: Any, a: Array, b: Array, x: Array) -> Any:
    """The slope of `betainc(a, b, x)` in `x`."""
    a, b, x = doubles(xp, a, b, x)
    left, right, scale = xp.special.xlogy(a - 1, x), xp.special.xlog1py(b - 1, -x), xp.special.betaln(a, b)
    density = power_of_edge(xp, xp.exp(left + right - scale), x, a - 1, right - scale)
    return power_of_edge(xp, density, 1 - x, b - 1, left - scale)


def beta_quantile(xp: Any, a: Array, b: Array, lower: Array, upper: Array, x: Array) -> Any:
    """The slope of `x = betaincinv(a, b, lower)` in `lower`, which is `1 - upper`."""
    slope = 1 / beta(xp, a, b, x)
    if not requires_grad(lower):
        return slope
    scale = xp.special.betaln(a, b)
    return _from_edge(xp, _from_edge(xp, slope, lower, a, scale), upper, b, scale)


def fisher(xp: Any, dfn: Array, dfd: Array, x: Array) -> Any:
    """The slope of `fdtr(dfn, dfd, x)` in `x`."""
    dfn, dfd, x = doubles(xp, dfn, dfd, x)
    a, b, odds = dfn / 2, dfd / 2, dfn / dfd * x
    rest = -(a + b) * xp.log1p(odds) - xp.special.betaln(a, b)
    density = power_of_edge(xp, xp.exp(xp.special.xlogy(a - 1, odds) + rest), odds, a - 1, rest)
    return xp.where(x == math.inf, 0, a / b * density)


def fisher_quantile(xp: Any, dfn: Array, dfd: Array, p: Array, x: Array) -> Any:
    """The slope of `x = fdtri(dfn, dfd, p)` in `p`."""
    slope = 1 / fisher(xp, dfn, dfd, x)
    if not requires_grad(p):
        return slope
    a, b = dfn / 2, dfd / 2
    return _from_edge(xp, slope, p, a, xp.special.betaln(a, b) + a * xp.log(b / a))


def student(xp: Any, df: Array, t: Array) -> Any:
    """The slope of `stdtr(df, t)` in `t`."""
    df, t = doubles(xp, df, t)
    finite = xp.exp(-(df + 1) / 2 * xp.log1p(t * t / df) - xp.special.betaln(df / 2, 0.5)) / xp.sqrt(df)
    return xp.where(df == math.inf, normal_density(xp, t), finite)
