"""The derivatives of the gamma function's kin. They are composites, so they have derivatives too.

Each takes the namespace and arrays. A small or negative argument of gamma is reflected. That moves its poles into
sines, which the product rule differentiates, so a formula holds at a pole and beside it, to every order.
"""

import math
from typing import Any

from .._array.array import Array
from .derivatives import polynomial, safe_divide, to_float64

#: Bernoulli's numbers of order 2, 4, 6, ...
_BERNOULLI = [1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6]
#: From here on those give the digamma function and its derivative to double precision.
_ASYMPTOTIC_FROM = 12
_REFLECTED_BELOW = 0.5


def _sinpi(xp: Any, x: Array) -> Any:
    """`sin(pi * x)`, which is zero at every whole number."""
    whole = xp.round(x)
    return (1 - 2 * (whole % 2)) * xp.sin(math.pi * (x - whole))


def _cospi(xp: Any, x: Array) -> Any:
    return xp.cos(math.pi * (x - 2 * xp.round(x / 2)))


def _reflect(xp: Any, x: Array) -> Any:
    return xp.where(xp.real(x) < _REFLECTED_BELOW, 1 - x, x)


def rgamma_grad(xp: Any, z: Array) -> Any:
    """The derivative of `rgamma`."""
    of_sine = xp.where(xp.real(z) < _REFLECTED_BELOW, xp.special.gamma(1 - z) * xp.cos(math.pi * z), 0)
    return of_sine - xp.special.rgamma(z) * xp.special.psi(_reflect(xp, z))


def trigamma(xp: Any, z: Array) -> Any:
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


def _psi_difference(xp: Any, start: Array, end: Array, step: Array) -> Any:
    """`psi(end) - psi(start)`, also where both are far larger than their difference `step`."""
    coefficients = [number / (2 * k + 2) for k, number in enumerate(_BERNOULLI)]
    low, high = start + _ASYMPTOTIC_FROM, end + _ASYMPTOTIC_FROM
    u, v = 1 / (low * low), 1 / (high * high)
    # The series at `u` less that at `v`, over `u - v`, by Horner's rule for a divided difference.
    at_u: Any = 0
    divided: Any = 0
    for coefficient in reversed(coefficients):
        at_u = at_u * u + coefficient
        divided = divided * v + at_u
    far = xp.log1p(step / low) + step / low / high * (0.5 + (1 / low + 1 / high) * divided)
    whole = sum((step / (start + k) / (end + k) for k in reversed(range(_ASYMPTOTIC_FROM))), far)
    return xp.where(xp.minimum(start, end) > abs(step), whole, xp.special.psi(end) - xp.special.psi(start))


def _gamma_ratio_grad(xp: Any, top: Array, bottom: Array, step: Array, y: Array, mixed: Array, mirrored: Array) -> Any:
    """The derivative of `y = c * gamma(top) / gamma(bottom)` as both arguments move, whose difference is `step`.

    `mixed` is `c * gamma(top) * gamma(1 - bottom)`, and `mirrored` is `c * gamma(1 - bottom) / gamma(1 - top)`. The
    caller has forms of them that do not overflow early.
    """
    below = bottom < _REFLECTED_BELOW
    both = below & (top < _REFLECTED_BELOW)
    start, end = _reflect(xp, bottom), xp.where(both, 1 - top, top)
    of_gammas = y * _psi_difference(xp, start, end, xp.where(both, -step, xp.where(below, end - start, step)))
    of_two_sines = mirrored * math.pi * _sine_ratio(xp, step, top, top)
    return of_gammas + xp.where(both, of_two_sines, xp.where(below, mixed * _cospi(xp, bottom), 0))


def _sine_ratio(xp: Any, step: Array, first: Array, second: Array) -> Any:
    """`sinpi(step) / sinpi(first) / sinpi(second)`. It is zero for a whole `step`, which makes the poles cancel."""
    return safe_divide(xp, safe_divide(xp, _sinpi(xp, step), _sinpi(xp, first)), _sinpi(xp, second))


def poch_grad_z(xp: Any, z: Array, m: Array, y: Array) -> Any:
    """The derivative of `y = poch(z, m)` in `z`."""
    special, (z, m) = xp.special, to_float64(xp, z, m)
    top = z + m
    return _gamma_ratio_grad(xp, top, z, m, y, special.gamma(top) * special.gamma(1 - z), special.poch(1 - top, m))


def beta_grad(xp: Any, own: Array, other: Array, y: Array) -> Any:
    """The derivative of `y = beta(own, other)` in `own`."""
    beta, (own, other) = xp.special.beta, to_float64(xp, own, other)
    total = own + other
    mixed = math.pi * beta(own, 1 - total) / _sinpi(xp, other)
    return _gamma_ratio_grad(xp, own, total, -other, y, mixed, beta(other, 1 - total))


def betaln_grad(xp: Any, own: Array, other: Array) -> Any:
    """The derivative of `betaln(own, other)` in `own`."""
    own, other = to_float64(xp, own, other)
    total = own + other
    both = xp.maximum(own, total) < _REFLECTED_BELOW
    start, end, step = xp.where(both, 1 - own, own), xp.where(both, 1 - total, total), xp.where(both, -other, other)
    return -_psi_difference(xp, start, end, step) - xp.where(both, math.pi * _sine_ratio(xp, other, own, total), 0)


def binom_grad_n(xp: Any, n: Array, k: Array, y: Array) -> Any:
    """The derivative of `y = binom(n, k)` in `n`."""
    special, (n, k) = xp.special, to_float64(xp, n, k)
    return _gamma_ratio_grad(xp, n + 1, n - k + 1, k, y, special.beta(n + 1, k - n), special.binom(k - n - 1, k))


def binom_grad_k(xp: Any, n: Array, k: Array, y: Array) -> Any:
    """The derivative of `y = binom(n, k)` in `k`."""
    n, k = to_float64(xp, n, k)
    lower, rest = k + 1, n - k + 1
    start, end = _reflect(xp, lower), _reflect(xp, rest)
    of_lower, of_rest = (
        xp.where(x < _REFLECTED_BELOW, _cospi(xp, x) * xp.special.beta(n + 1, 1 - x), 0) for x in (lower, rest)
    )
    return y * _psi_difference(xp, start, end, end - start) + (of_lower - of_rest)
