"""The gamma function, its quotients and derivatives, and the zeta functions."""

import math

from .._array.array import Array, ArrayLike
from .._array.record import arange_like, cast
from .._core import dtypes
from .._core.arguments import as_count
from .._core.scalar_ops import ZERO, Partial, to_inexact
from .._standard import statistical, utility
from .declare import ITERATIVE, Unary, as_real_operand, binary, unary
from .gamma_derivatives import beta_grad, betaln_grad, binom_grad_k, binom_grad_n, poch_grad_z, rgamma_grad, trigamma

__all__ = [
    "beta", "betaln", "binom", "digamma", "gamma", "gammaln", "gammasgn", "loggamma", "multigammaln", "poch",
    "polygamma", "psi", "rgamma", "zeta",
]  # fmt: skip


gamma = unary(
    "gamma(z)",
    "The gamma function; NaN at the negative integers.",
    "gamma",
    100,
    Partial("ay", lambda xp, a, y: y * psi(a)),
    kinds="fc",
)
rgamma = unary("rgamma(z)", "`1 / gamma(z)`, and 0 at its poles.", "gamma", 200, Partial("a", rgamma_grad), kinds="fc")
gammaln = unary(
    "gammaln(x)", "`log(abs(gamma(x)))`, without overflow.", "gamma", 120, Partial("a", lambda xp, a: psi(a))
)
gammasgn = unary("gammasgn(x)", "The sign of `gamma(x)`.", "gamma", 8, ZERO)
loggamma = unary(
    "loggamma(z)",
    "The principal branch of log gamma; NaN for a negative element of a real array.",
    "gamma",
    120,
    Partial("a", lambda xp, a: psi(a)),
    kinds="fc",
)
psi: Unary = unary(
    "psi(z)", "The digamma function, the derivative of `loggamma`.", "gamma", 200, Partial("a", trigamma), kinds="fc"
)
digamma = psi

beta = binary(
    "beta(a, b)",
    "`gamma(a) * gamma(b) / gamma(a + b)`.",
    "beta",
    500,
    Partial("aby", beta_grad),
    Partial("bay", beta_grad),
)
betaln = binary(
    "betaln(a, b)",
    "`log(abs(beta(a, b)))`, without overflow.",
    "beta",
    500,
    Partial("ab", betaln_grad),
    Partial("ba", betaln_grad),
)
binom = binary(
    "binom(n, k)",
    "The binomial coefficient of real numbers; NaN for a negative integer `n`.",
    "beta",
    500,
    Partial("aby", binom_grad_n),
    Partial("aby", binom_grad_k),
)
poch = binary(
    "poch(z, m)",
    "The rising factorial, `gamma(z + m) / gamma(z)`.",
    "beta",
    500,
    Partial("aby", poch_grad_z),
    Partial("aby", lambda xp, a, b, y: y * psi(a + b)),
)

_polygamma = binary(
    "polygamma(n, x)",
    "See `polygamma`.",
    "zeta",
    ITERATIVE,
    None,
    Partial("ab", lambda xp, a, b: polygamma(a + 1, b)),
    rule=to_inexact,
)
_riemann_zeta = unary("zeta(x)", "See `zeta`.", "zeta", ITERATIVE)
_hurwitz_zeta = binary(
    "zeta(x, q)", "See `zeta`.", "zeta", ITERATIVE, None, Partial("ab", lambda xp, a, b: -a * zeta(a + 1, b))
)


def polygamma(n: ArrayLike, x: ArrayLike) -> Array:
    """The `n`th derivative of `psi` at real `x`; NaN unless `n` is a whole number and not negative.

    >>> round(float(xp.special.polygamma(1, 1.0)), 6)
    1.644934
    """
    return _polygamma(n, x)


def zeta(x: ArrayLike, q: ArrayLike | None = None) -> Array:
    """Riemann's zeta function of real `x`, or with `q` Hurwitz's: the sum of `(k + q) ** -x` from k = 0, for `x > 1`.

    >>> round(float(xp.special.zeta(-1.0)), 6)
    -0.083333
    """
    return _riemann_zeta(x) if q is None else _hurwitz_zeta(x, q)


def multigammaln(a: ArrayLike, d: int) -> Array:
    """The logarithm of the multivariate gamma function of dimension `d`, for each real element of `a`.

    Raises ValueError if an element is not above `(d - 1) / 2`, and so waits for the device.

    >>> round(float(xp.special.multigammaln(3.0, 2)), 6)
    1.550195
    """
    a = as_real_operand(a, "multigammaln")
    d = as_count(int(d) if isinstance(d, float) and d % 1 == 0 else d, "d", "multigammaln", 1)
    wide = cast(a, dtypes.float64)
    if utility.any_true(wide <= (d - 1) / 2):
        raise ValueError(f"multigammaln: every element of a must be above (d - 1) / 2, which is {(d - 1) / 2}")
    terms = gammaln(wide[..., None] - arange_like(d, a) / 2)
    return cast(statistical.sum(terms, axis=-1) + d * (d - 1) / 4 * math.log(math.pi), dtypes.inexact_dtype(a.dtype))
