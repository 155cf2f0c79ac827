"""The derivatives of special functions that take more than a line. They are composites, so they have derivatives too.

Each takes the namespace and arrays. Where the plain formula cancels, a series takes over.
"""

import math
from collections.abc import Sequence
from typing import Any

from .._array.array import Array
from .._array.tape import requires_grad
from .._array.ufuncs import mul_no_nan

ROOT_PI = math.sqrt(math.pi)

_EXPREL = [1 / (math.factorial(k) * (k + 2)) for k in range(18)]
_SINC = [(2 * k + 2) / math.factorial(2 * k + 3) for k in range(9)]
_ODD_FACTORIALS = [float(math.prod(range(1, 2 * k + 2, 2))) for k in range(16)]
_FIRST_ORDER = [1 / (2 * math.factorial(k) * math.factorial(k + 1)) for k in range(9)]


def polynomial(coefficients: Sequence[float], x: Array) -> Any:
    """The constant term comes first."""
    total: Any = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def to_float64(xp: Any, *arrays: Array) -> list[Array]:
    """The arrays in float64, for a formula with large terms that cancel."""
    return [xp.astype(x, xp.float64, copy=False) for x in arrays]


def safe_divide(xp: Any, top: Array, bottom: Array) -> Any:
    """`top / bottom`, and 0 for 0 / 0."""
    return top / xp.where((top == 0) & (bottom == 0), 1, bottom)


def use_power_at_zero(xp: Any, y: Array, base: Array, exponent: Array, logarithm: Any = None) -> Any:
    """`y`, which is `base ** exponent * exp(logarithm)`, with a derivative where `base` is zero.

    A formula that goes through the logarithm of `base` has none there.
    """
    if not requires_grad(y):
        return y
    power = base**exponent
    return xp.where(base == 0, power if logarithm is None else mul_no_nan(power, xp.exp(logarithm)), y)


def inv_boxcox_grad(xp: Any, x: Array, power: Array, derivative: Array) -> Any:
    """The `derivative` in `x` of either inverse Box-Cox transform."""
    return use_power_at_zero(xp, derivative, 1 + power * x, 1 / power - 1)


def exprel_grad(xp: Any, x: Array) -> Any:
    """The derivative of `exprel`."""
    y = xp.special.exprel(x)
    return xp.where(abs(x) < 1, polynomial(_EXPREL, x), xp.where(x < 0, (xp.exp(x) - y) / x, y + (1 - y) / x))


def sinc_grad(xp: Any, x: Array, y: Array) -> Any:
    """The derivative of `y = sinc(x)`."""
    angle = math.pi * x
    return xp.where(abs(angle) < 1, -math.pi * angle * polynomial(_SINC, -angle * angle), (xp.cos(angle) - y) / x)


def boxcox_grad_lmbda(xp: Any, logarithm: Array, power: Array, y: Array) -> Any:
    """The derivative in `power` of `y`, the Box-Cox transform of the number with this logarithm."""
    return xp.where(xp.isinf(logarithm), y * y, logarithm * logarithm * exprel_grad(xp, power * logarithm))


def pseudo_huber_grad_delta(xp: Any, delta: Array, r: Array) -> Any:
    """The derivative of `pseudo_huber` in `delta`."""
    length = xp.hypot(delta, r)
    return safe_divide(xp, (r * safe_divide(xp, r, length + delta)) ** 2, length)


def _gaussian_tail(xp: Any, x: Array, far: Array, sign: int, near: Array) -> Any:
    u = 0.5 / (x * x)
    return xp.where(far > (8 if x.dtype == xp.float64 else 5), -u * polynomial(_ODD_FACTORIALS, sign * u), near)


def erfcx_grad(xp: Any, x: Array, y: Array) -> Any:
    """The derivative of `y = erfcx(x)`."""
    return 2 / ROOT_PI * _gaussian_tail(xp, x, x, -1, ROOT_PI * x * y - 1)


def dawsn_grad(xp: Any, x: Array, y: Array) -> Any:
    """The derivative of `y = dawsn(x)`."""
    return _gaussian_tail(xp, x, abs(x), 1, 1 - 2 * x * y)


def normal_pdf(xp: Any, x: Array) -> Any:
    """That of the standard normal distribution."""
    return xp.exp(-0.5 * x * x) * (1 / math.sqrt(2 * math.pi))


def mills_ratio(xp: Any, x: Array) -> Any:
    """`ndtr(x)` over its derivative."""
    return xp.special.erfcx(x * -math.sqrt(0.5)) * math.sqrt(math.pi / 2)


def bessel1_over_x(xp: Any, x: Array, y: Array, sign: int, scale: Any = 1) -> Any:
    """`y / x`, also at 0, where `y` is `scale` times `j1(x)` for a negative `sign`, or else times `i1(x)`."""
    return xp.where(abs(x) < 1, scale * polynomial(_FIRST_ORDER, sign / 4 * x * x), y / x)


def scaled_bessel_grad(xp: Any, order: Any, x: Array, y: Array, sign: int, near: Array) -> Any:
    """The derivative of `y = ive(order, x)` for a negative `sign`, or else of `kve`. `near` is the plain formula."""
    u, total, weighted = sign / abs(x), 1, 0.5
    term: Any = 1
    for k in range(1, 12):
        term = term * ((4 * order * order - (2 * k - 1) ** 2) / (8 * k)) * u
        total, weighted = total + term, weighted + (k + 0.5) * term
    return xp.where(abs(x) > 50 + 5 * order * order, -y / x * (weighted / total), near)
