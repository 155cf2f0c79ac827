"""Logistic functions, entropies, losses, the Box-Cox transforms, and accurate forms of elementary functions."""

import math
from typing import Any

import numpy as np

from .._array.array import Array, ArrayLike
from .._core.scalar_ops import Partial, to_inexact
from .declare import Unary, binary, unary
from .derivatives import (
    boxcox_grad_lmbda,
    exprel_grad,
    inv_boxcox_grad,
    pseudo_huber_grad_delta,
    safe_divide,
    sinc_grad,
    use_power_at_zero,
)

__all__ = [
    "boxcox", "boxcox1p", "cbrt", "cosm1", "entr", "exp2", "exp10", "expit", "exprel", "huber", "inv_boxcox",
    "inv_boxcox1p", "kl_div", "log_expit", "logit", "pseudo_huber", "rel_entr", "sinc", "xlog1py", "xlogy",
]  # fmt: skip


_HEADER = "elementary"


def _log_ratio(xp: Any, x: Array, y: Array) -> Any:
    """`log(x / y)`, also where the quotient is near 1 or out of range, and 0 for 0 / 0."""
    return xp.where(abs(x - y) <= y / 2, xp.log1p(safe_divide(xp, x - y, y)), xp.log(x) - xp.log(y))


cbrt = unary("cbrt(x)", "The real cube root.", None, 20, Partial("y", lambda xp, y: 1 / (3 * y * y)))
exp2 = unary("exp2(x)", "`2 ** x`.", None, 5, Partial("y", lambda xp, y: math.log(2) * y))
exp10 = unary("exp10(x)", "`10 ** x`.", None, 10, Partial("y", lambda xp, y: math.log(10) * y))
exprel = unary("exprel(x)", "`(exp(x) - 1) / x`, accurate near zero.", _HEADER, 80, Partial("a", exprel_grad))
cosm1 = unary("cosm1(x)", "`cos(x) - 1`, accurate near zero.", _HEADER, 35, Partial("a", lambda xp, a: -xp.sin(a)))

# `y * (1 - y)` is all rounding error in the upper tail, and `expit(x) * expit(-x)` takes twice the work.
_expit_grad: Unary = unary(
    "expit_grad(x)",
    "The derivative of `expit`.",
    _HEADER,
    24,
    Partial("ay", lambda xp, a, y: -y * xp.tanh(a / 2)),
    cpu=lambda x: (small := np.exp(-abs(x))) / ((1 + small) * (1 + small)),
)
expit = unary(
    "expit(x)", "The logistic function, `1 / (1 + exp(-x))`.", _HEADER, 22, Partial("a", lambda xp, a: _expit_grad(a))
)
log_expit = unary(
    "log_expit(x)", "`log(expit(x))`, accurate in both tails.", _HEADER, 42, Partial("a", lambda xp, a: expit(-a))
)
logit = unary(
    "logit(p)",
    "`log(p / (1 - p))`, the inverse of `expit`.",
    _HEADER,
    60,
    Partial("a", lambda xp, a: 1 / (a * (1 - a))),
    rule=to_inexact,
)

xlogy = binary(
    "xlogy(x, y)",
    "`x * log(y)`, and 0 where `x` is 0.",
    _HEADER,
    30,
    Partial("ab", lambda xp, a, b: xp.log(xp.where((a == 0) & (b == 0), 1, b))),
    Partial("ab", safe_divide),
    kinds="fc",
)
xlog1py = binary(
    "xlog1py(x, y)",
    "`x * log1p(y)`, and 0 where `x` is 0.",
    _HEADER,
    35,
    Partial("ab", lambda xp, a, b: xp.log1p(xp.where((a == 0) & (b == -1), 0, b))),
    Partial("ab", lambda xp, a, b: safe_divide(xp, a, 1 + b)),
    kinds="fc",
)
entr = unary(
    "entr(x)", "`-x * log(x)`; 0 at 0 and -inf below.", _HEADER, 30, Partial("a", lambda xp, a: -1 - xp.log(a))
)
rel_entr = binary(
    "rel_entr(x, y)",
    "`x * log(x / y)`; 0 where `x` is 0, and inf outside the domain.",
    _HEADER,
    80,
    Partial("ab", lambda xp, a, b: _log_ratio(xp, a, b) + 1),
    Partial("ab", lambda xp, a, b: -safe_divide(xp, a, b)),
)
kl_div = binary(
    "kl_div(x, y)",
    "`rel_entr(x, y) - x + y`.",
    _HEADER,
    120,
    Partial("ab", _log_ratio),
    Partial("ab", lambda xp, a, b: xp.where((a == 0) & (b == 0), 1, (b - a) / b)),
)
huber = binary(
    "huber(delta, r)",
    "Huber's loss: `r**2 / 2` up to `abs(r) = delta`, and linear beyond.",
    _HEADER,
    8,
    Partial("ab", lambda xp, a, b: xp.where(abs(b) <= a, 0, abs(b) - a)),
    Partial("ab", lambda xp, a, b: xp.where(abs(b) < a, b, a * xp.sign(b))),
)
pseudo_huber = binary(
    "pseudo_huber(delta, r)",
    "`delta**2 * (sqrt(1 + (r / delta)**2) - 1)`.",
    _HEADER,
    45,
    Partial("ab", pseudo_huber_grad_delta),
    Partial("ab", lambda xp, a, b: a * safe_divide(xp, b, xp.hypot(a, b))),
)

boxcox = binary(
    "boxcox(x, lmbda)",
    "`(x**lmbda - 1) / lmbda`, and `log(x)` where `lmbda` is 0.",
    _HEADER,
    150,
    Partial("ab", lambda xp, a, b: a ** (b - 1)),
    Partial("aby", lambda xp, a, b, y: boxcox_grad_lmbda(xp, xp.log(a), b, y)),
)
boxcox1p = binary(
    "boxcox1p(x, lmbda)",
    "`boxcox(1 + x, lmbda)`, accurate near zero.",
    _HEADER,
    150,
    Partial("ab", lambda xp, a, b: use_power_at_zero(xp, xp.exp(xlog1py(b - 1, a)), 1 + a, b - 1)),
    Partial("aby", lambda xp, a, b, y: boxcox_grad_lmbda(xp, xp.log1p(a), b, y)),
)
inv_boxcox = binary(
    "inv_boxcox(y, lmbda)",
    "The `x` at which `boxcox(x, lmbda)` is `y`.",
    _HEADER,
    150,
    Partial("aby", lambda xp, a, b, y: inv_boxcox_grad(xp, a, b, y ** (1 - b))),
    Partial(
        "aby", lambda xp, a, b, y: -inv_boxcox_grad(xp, a, b, y ** (1 - b)) * boxcox_grad_lmbda(xp, xp.log(y), b, a)
    ),
)
inv_boxcox1p = binary(
    "inv_boxcox1p(y, lmbda)",
    "The `x` at which `boxcox1p(x, lmbda)` is `y`.",
    _HEADER,
    150,
    Partial("aby", lambda xp, a, b, y: inv_boxcox_grad(xp, a, b, xp.exp(xlog1py(1 - b, y)))),
    Partial(
        "aby",
        lambda xp, a, b, y: (
            -inv_boxcox_grad(xp, a, b, xp.exp(xlog1py(1 - b, y))) * boxcox_grad_lmbda(xp, xp.log1p(y), b, a)
        ),
    ),
)

_sinc = unary("sinc(x)", "See `sinc`.", _HEADER, 35, Partial("ay", sinc_grad), kinds="fc", rule=to_inexact)


def sinc(x: ArrayLike) -> Array:
    """`sin(pi * x) / (pi * x)` of each real or complex element, and 1 at 0."""
    return _sinc(x)
