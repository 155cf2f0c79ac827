"""The derivatives of special functions that take more than a line. They are composites, so they have derivatives too.

Each takes the namespace and arrays. Where the plain formula cancels, a series takes over.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from .._ops.array import Array

ROOT_PI = math.sqrt(math.pi)

_EXPREL = [1 / (math.factorial(k) * (k + 2)) for k in range(18)]
_SINC = [(2 * k + 2) / math.factorial(2 * k + 3) for k in range(9)]
_ODD_FACTORIALS = [float(math.prod(range(1, 2 * k + 2, 2))) for k in range(16)]
_FIRST_ORDER = [1 / (2 * math.factorial(k) * math.factorial(k + 1)) for k in range(9)]
#: Bernoulli's numbers of order 2, 4, 6, ...
_BERNOULLI = [1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6]
#: From here on those give the digamma function and its derivative to double precision.
_ASYMPTOTIC_FROM = 12


def polynomial(coefficients: Sequence[float], x: Array) -> Any:
    """The constant term comes first."""
    total: Any = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def doubles(xp: Any, *arrays: Array) -> list[Array]:
    """The arrays in float64, for a formula with large terms that cancel."""
    return [xp.astype(x, xp.float64, copy=False) for x in arrays]


def quotient(xp: Any, top: Array, bottom: Array) -> Any:
    """`top / bottom`, and 0 for 0 / 0."""
    return top / xp.where((top == 0) & (bottom == 0), 1, bottom)


def of_exprel(xp: Any, x: Array) -> Any:
    """The slope of `exprel`."""
    y = xp.special.exprel(x)
    return xp.where(abs(x) < 1, polynomial(_EXPREL, x), xp.where(x < 0, (xp.exp(x) - y) / x, y + (1 - y) / x))


def of_sinc(xp: Any, x: Array, y: Array) -> Any:
    """The slope of `y = sinc(x)`."""
    angle = math.pi * x
    return xp.where(abs(angle) < 1, -math.pi * angle * polynomial(_SINC, -angle * angle), (xp.cos(angle) - y) / x)


def of_boxcox_power(xp: Any, logarithm: Array, power: Array, y: Array) -> Any:
    """The slope in `power` of `y`, the Box-Cox transform of the number with this logarithm."""
    return xp.where(xp.isinf(logarithm), y * y, logarithm * logarithm * of_exprel(xp, power * logarithm))


def of_pseudo_huber_delta(xp: Any, delta: Array, r: Array) -> Any:
    """The slope of `pseudo_huber` in `delta`."""
    length = xp.hypot(delta, r)
    return quotient(xp, (r * quotient(xp, r, length + delta)) ** 2, length)


def _gaussian_tail(xp: Any, x: Array, far: Array, sign: int, near: Array) -> Any:
    u = 0.5 / (x * x)
    return xp.where(far > (8 if x.dtype == xp.float64 else 5), -u * polynomial(_ODD_FACTORIALS, sign * u), near)


def of_erfcx(xp: Any, x: Array, y: Array) -> Any:
    """The slope of `y = erfcx(x)`."""
    return 2 / ROOT_PI * _gaussian_tail(xp, x, x, -1, ROOT_PI * x * y - 1)


def of_dawsn(xp: Any, x: Array, y: Array) -> Any:
    """The slope of `y = dawsn(x)`."""
    return _gaussian_tail(xp, x, abs(x), 1, 1 - 2 * x * y)


def normal_density(xp: Any, x: Array) -> Any:
    """That of the standard normal distribution."""
    return xp.exp(-0.5 * x * x) * (1 / math.sqrt(2 * math.pi))


def mills_ratio(xp: Any, x: Array) -> Any:
    """`ndtr(x)` over its slope."""
    return xp.special.erfcx(x * -math.sqrt(0.5)) * math.sqrt(math.pi / 2)


def of_rgamma(xp: Any, z: Array) -> Any:
    """The slope of `rgamma`. The reflection formula carries it through the poles of `psi`."""
    left = xp.real(z) <= 0
    reflected = xp.where(left, xp.special.gamma(1 - z) * xp.cos(math.pi * z), 0)
    return reflected - xp.special.rgamma(z) * xp.special.psi(xp.where(left, 1 - z, z))


def of_psi(xp: Any, z: Array) -> Any:
    """The trigamma function, for complex numbers too."""
    if not xp.iscomplexobj(z):
        return xp.special.polygamma(1, z)
    left = xp.real(z) < 0
    w = xp.where(left, 1 - z, z)
    u = 1 / (w + _ASYMPTOTIC_FROM)
    total = u + u * u * (0.5 + u * polynomial(_BERNOULLI, u * u))
    total = sum((1 / (w + k) ** 2 for k in reversed(range(_ASYMPTOTIC_FROM))), total)
    turn = 2j * math.pi * xp.where(xp.imag(z) < 0, -1, xp.ones_like(z)) * (z - xp.round(xp.real(z)))
    return xp.where(left, -4 * math.pi**2 * xp.exp(turn) / xp.expm1(turn) ** 2 - total, total)


def psi_rise(xp: Any, x: Array, step: Array) -> Any:
    """`psi(x + step) - psi(x)`, also where `x` is far larger than `step`."""
    x, step = doubles(xp, x, step)
    end, coefficients = x + step, [number / (2 * k + 2) for k, number in enumerate(_BERNOULLI)]
    first, last = (u * polynomial(coefficients, u) for u in (1 / (x * x), 1 / (end * end)))
    far = xp.log1p(step / x) + step / (2 * x) / end + (first - last)
    return xp.where(xp.minimum(x, end) > _ASYMPTOTIC_FROM, far, xp.special.psi(end) - xp.special.psi(x))


def _is_pole(xp: Any, x: Array) -> Any:
    return (x <= 0) & (x == xp.floor(x))


def of_beta(xp: Any, own: Array, other: Array, y: Array) -> Any:
    """The slope of `y = beta(own, other)` in `own`."""
    at_zero = xp.special.gamma(own) * xp.special.gamma(other) * of_rgamma(xp, own + other)
    return xp.where(_is_pole(xp, own + other), at_zero, -y * psi_rise(xp, own, other))


def of_poch(xp: Any, z: Array, m: Array, y: Array) -> Any:
    """The slope of `y = poch(z, m)` in `z`."""
    return xp.where(_is_pole(xp, z), xp.special.gamma(z + m) * of_rgamma(xp, z), y * psi_rise(xp, z, m))


def of_binom(xp: Any, n: Array, k: Array, y: Array, *, in_n: bool) -> Any:
    """The slope of `y = binom(n, k)` in `n` or in `k`. At its zeros that takes the product rule."""
    special, lower, rest = xp.special, k + 1, n - k + 1
    through_rest = special.rgamma(lower) * of_rgamma(xp, rest)
    if in_n:
        at_zero = through_rest + special.psi(n + 1) * special.rgamma(lower) * special.rgamma(rest)
    else:
        at_zero = of_rgamma(xp, lower) * special.rgamma(rest) - through_rest
    elsewhere = psi_rise(xp, rest, k) if in_n else psi_rise(xp, lower, rest - lower)
    return xp.where(_is_pole(xp, lower) | _is_pole(xp, rest), special.gamma(n + 1) * at_zero, y * elsewhere)


def first_order_over(xp: Any, x: Array, y: Array, sign: int, scale: Any = 1) -> Any:
    """`y / x`, also at 0, where `y` is `scale` times `j1(x)` for a negative `sign`, or else times `i1(x)`."""
    return xp.where(abs(x) < 1, scale * polynomial(_FIRST_ORDER, sign / 4 * x * x), y / x)


def of_scaled_bessel(xp: Any, order: Any, x: Array, y: Array, sign: int, near: Array) -> Any:
    """The slope of `y`, which is `ive(order, x)` for a negative `sign`, or else `kve`. `near` is the plain formula."""
    u, total, weighted = sign / abs(x), 1, 0.5
    term: Any = 1
    for k in range(1, 12):
        term = term * ((4 * order * order - (2 * k - 1) ** 2) / (8 * k)) * u
        total, weighted = total + term, weighted + (k + 0.5) * term
    return xp.where(abs(x) > 50 + 5 * order * order, -y / x * (weighted / total), near)
