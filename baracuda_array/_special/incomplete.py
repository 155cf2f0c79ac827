"""The incomplete gamma and beta functions, the distribution functions that are forms of them, and their inverses."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from .._core.scalar_ops import ZERO, Partial, to_inexact
from . import densities
from .declare import ITERATIVE, F, binary, scipy_special, ternary, unary

__all__ = [
    "betainc", "betaincc", "betainccinv", "betaincinv", "chdtr", "chdtrc", "chdtri", "exp1", "expi", "expn", "fdtr",
    "fdtrc", "fdtri", "gammainc", "gammaincc", "gammainccinv", "gammaincinv", "gdtr", "gdtrc", "pdtr", "pdtrc", "stdtr",
    "stdtrit",
]  # fmt: skip


_GAMMA = ("incomplete_gamma", ITERATIVE)
_BETA = ("incomplete_beta", ITERATIVE)


def _negate(partial: Partial) -> Partial:
    result = copy.copy(partial)
    result.function = lambda *arguments: -partial(*arguments)
    return result


def _declare_tails(
    declare: Callable[..., F], call: str, summary: str, header: str, cost: int, *partials: Partial | None
) -> tuple[F, F]:
    """A distribution function, and its complement, whose name has a "c" more."""
    complement = call.replace("(", "c("), f"`1 - {call}`, accurate where it is small."
    negated = [partial and _negate(partial) for partial in partials]
    return declare(call, summary, header, cost, *partials), declare(*complement, header, cost, *negated)


def _expn(n: Any, x: Any) -> Any:
    # SciPy's warns of a fractional order, and wraps one beyond 32 bits, where two terms in 1 / n are enough.
    n, largest = np.trunc(n), 2**30
    far = np.where((x < 0) | np.isinf(n), np.nan, np.exp(-x) / (x + n) * (1 + n / (x + n) / (x + n)))
    return np.where(n > largest, far, scipy_special().expn(np.clip(n, -1, largest), x))


def _stdtrit(df: Any, p: Any) -> Any:
    # SciPy's fails at the ends and far in the tails, where the first term of the series in df / t ** 2 is exact.
    n, tail = np.asarray(df, np.float64), np.minimum(p, 1 - p)
    ratio = (tail * n * scipy_special().beta(n / 2, 0.5)) ** (-1 / n)
    far = (ratio > 1e9) & (tail >= 0) & (tail < 0.5)
    return np.copysign(np.where(far, np.sqrt(n) * ratio, scipy_special().stdtrit(df, p)), p - 0.5)


gammainc, gammaincc = _declare_tails(
    binary,
    "gammainc(a, x)",
    "The regularised lower incomplete gamma function.",
    *_GAMMA,
    Partial("ab", densities.gammainc_grad_a),
    Partial("ab", densities.gamma_pdf),
)
gammaincinv = binary(
    "gammaincinv(a, p)",
    "The `x` at which `gammainc(a, x)` is `p`.",
    *_GAMMA,
    Partial("ay", densities.gammaincinv_grad_a),
    Partial("aby", densities.gammaincinv_grad_p),
)
gammainccinv = binary(
    "gammainccinv(a, p)",
    "The `x` at which `gammaincc(a, x)` is `p`.",
    *_GAMMA,
    Partial("ay", densities.gammaincinv_grad_a),
    Partial("aby", lambda xp, a, b, y: -densities.gammaincinv_grad_p(xp, a, 1 - b, y)),
)

chdtr = binary(
    "chdtr(v, x)",
    "The chi-squared distribution function with `v` degrees of freedom.",
    *_GAMMA,
    Partial("ab", lambda xp, a, b: densities.gammainc_grad_a(xp, a / 2, b / 2) / 2),
    Partial("ab", lambda xp, a, b: densities.gamma_pdf(xp, a / 2, b / 2) / 2),
)
chdtrc = binary(
    "chdtrc(v, x)",
    "`1 - chdtr(v, x)`, accurate where it is small.",
    *_GAMMA,
    Partial("ab", lambda xp, a, b: -densities.gammainc_grad_a(xp, a / 2, b / 2) / 2),
    Partial("ab", lambda xp, a, b: -densities.gamma_pdf(xp, a / 2, b / 2) / 2),
)
chdtri = binary(
    "chdtri(v, p)",
    "The `x` at which `chdtrc(v, x)`, the upper tail, is `p`.",
    *_GAMMA,
    Partial("ay", lambda xp, a, y: densities.gammaincinv_grad_a(xp, a / 2, y / 2)),
    Partial("aby", lambda xp, a, b, y: -2 * densities.gammaincinv_grad_p(xp, a / 2, 1 - b, y / 2)),
)
gdtr, gdtrc = _declare_tails(
    ternary,
    "gdtr(a, b, x)",
    "The gamma distribution function with rate `a` and shape `b`.",
    *_GAMMA,
    Partial("bac", densities.gamma_rate_pdf),
    Partial("abc", lambda xp, a, b, c: densities.gammainc_grad_a(xp, b, a * c)),
    Partial("bca", densities.gamma_rate_pdf),
)
pdtr = binary(
    "pdtr(k, m)",
    "The probability that a Poisson variable of mean `m` is at most `k`.",
    *_GAMMA,
    ZERO,
    Partial("ab", lambda xp, a, b: -densities.gamma_pdf(xp, xp.floor(a) + 1, b)),
)
pdtrc = binary(
    "pdtrc(k, m)",
    "`1 - pdtr(k, m)`, accurate where it is small.",
    *_GAMMA,
    ZERO,
    Partial("ab", lambda xp, a, b: densities.gamma_pdf(xp, xp.floor(a) + 1, b)),
)

exp1 = unary("exp1(x)", "The exponential integral E1.", *_GAMMA, Partial("a", lambda xp, a: -xp.exp(-a) / a))
expi = unary("expi(x)", "The exponential integral Ei.", *_GAMMA, Partial("a", lambda xp, a: xp.exp(a) / a))
expn = binary(
    "expn(n, x)",
    "The exponential integral En; `n` is truncated to an integer.",
    *_GAMMA,
    ZERO,
    Partial("aby", lambda xp, a, b, y: xp.where(a < 1, -y - y / b, -xp.special.expn(xp.trunc(a) - 1, b))),
    cpu=_expn,
    rule=to_inexact,
)

betainc, betaincc = _declare_tails(
    ternary,
    "betainc(a, b, x)",
    "The regularised incomplete beta function.",
    *_BETA,
    None,
    None,
    Partial("abc", densities.beta_pdf),
)
betaincinv = ternary(
    "betaincinv(a, b, p)",
    "The `x` at which `betainc(a, b, x)` is `p`.",
    *_BETA,
    None,
    None,
    Partial("abcy", lambda xp, a, b, c, y: densities.betaincinv_grad_p(xp, a, b, c, 1 - c, y)),
)
betainccinv = ternary(
    "betainccinv(a, b, p)",
    "The `x` at which `betaincc(a, b, x)` is `p`.",
    *_BETA,
    None,
    None,
    Partial("abcy", lambda xp, a, b, c, y: -densities.betaincinv_grad_p(xp, a, b, 1 - c, c, y)),
)

fdtr, fdtrc = _declare_tails(
    ternary,
    "fdtr(dfn, dfd, x)",
    "The F distribution function with `dfn` and `dfd` degrees of freedom.",
    *_BETA,
    None,
    None,
    Partial("abc", densities.f_pdf),
)
fdtri = ternary(
    "fdtri(dfn, dfd, p)",
    "The `x` at which `fdtr(dfn, dfd, x)` is `p`.",
    *_BETA,
    None,
    None,
    Partial("abcy", densities.fdtri_grad_p),
)
stdtr = binary(
    "stdtr(df, t)",
    "Student's t distribution function with `df` degrees of freedom.",
    *_BETA,
    None,
    Partial("ab", densities.t_pdf),
)
stdtrit = binary(
    "stdtrit(df, p)",
    "The `t` at which `stdtr(df, t)` is `p`.",
    *_BETA,
    None,
    Partial("ay", lambda xp, a, y: 1 / densities.t_pdf(xp, a, y)),
    cpu=_stdtrit,
)
