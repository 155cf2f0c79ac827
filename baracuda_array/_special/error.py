"""The error function and the normal distribution."""

from .._core.scalar_ops import Partial
from .declare import unary
from .derivatives import ROOT_PI, dawsn_grad, erfcx_grad, mills_ratio, normal_pdf

__all__ = ["dawsn", "erf", "erfc", "erfcinv", "erfcx", "erfi", "erfinv", "log_ndtr", "ndtr", "ndtri", "ndtri_exp"]


erf = unary("erf(x)", "The error function.", None, 25, Partial("a", lambda xp, a: 2 / ROOT_PI * xp.exp(-a * a)))
erfc = unary(
    "erfc(x)",
    "`1 - erf(x)`, accurate for large `x`.",
    None,
    45,
    Partial("a", lambda xp, a: -2 / ROOT_PI * xp.exp(-a * a)),
)
erfcx = unary("erfcx(x)", "`exp(x**2) * erfc(x)`, without overflow for large `x`.", None, 50, Partial("ay", erfcx_grad))
erfi = unary(
    "erfi(x)",
    "The imaginary error function, `-1j * erf(1j * x)`.",
    "error",
    120,
    Partial("a", lambda xp, a: 2 / ROOT_PI * xp.exp(a * a)),
)
dawsn = unary(
    "dawsn(x)", "Dawson's integral, `sqrt(pi) / 2 * exp(-x**2) * erfi(x)`.", "error", 80, Partial("ay", dawsn_grad)
)
erfinv = unary("erfinv(y)", "The inverse of `erf`.", None, 35, Partial("y", lambda xp, y: ROOT_PI / 2 * xp.exp(y * y)))
erfcinv = unary(
    "erfcinv(y)", "The inverse of `erfc`.", None, 60, Partial("y", lambda xp, y: -ROOT_PI / 2 * xp.exp(y * y))
)

ndtr = unary(
    "ndtr(x)", "The standard normal distribution function.", None, 55, Partial("a", normal_pdf), cuda="normcdf"
)
log_ndtr = unary(
    "log_ndtr(x)",
    "`log(ndtr(x))`, accurate in both tails.",
    "error",
    160,
    Partial("a", lambda xp, a: 1 / mills_ratio(xp, a)),
)
ndtri = unary(
    "ndtri(p)", "The inverse of `ndtr`.", None, 65, Partial("y", lambda xp, y: 1 / normal_pdf(xp, y)), cuda="normcdfinv"
)
ndtri_exp = unary("ndtri_exp(y)", "The inverse of `log_ndtr`.", "error", 250, Partial("y", mills_ratio))
