"""The error function and the normal distribution."""

from . import derivatives
from .declare import unary
from .derivatives import ROOT_PI

erf = unary("erf(x)", "The error function.", None, 25, derivative=[lambda xp, a: 2 / ROOT_PI * xp.exp(-a * a)])
erfc = unary(
    "erfc(x)",
    "`1 - erf(x)`, accurate for large `x`.",
    None,
    45,
    derivative=[lambda xp, a: -2 / ROOT_PI * xp.exp(-a * a)],
)
erfcx = unary(
    "erfcx(x)",
    "`exp(x**2) * erfc(x)`, without overflow for large `x`.",
    None,
    50,
    derivative=[lambda xp, a, y: derivatives.of_erfcx(xp, a, y)],
)
erfi = unary(
    "erfi(x)",
    "The imaginary error function, `-1j * erf(1j * x)`.",
    "error",
    120,
    derivative=[lambda xp, a: 2 / ROOT_PI * xp.exp(a * a)],
)
dawsn = unary(
    "dawsn(x)",
    "Dawson's integral, `sqrt(pi) / 2 * exp(-x**2) * erfi(x)`.",
    "error",
    80,
    derivative=[lambda xp, a, y: derivatives.of_dawsn(xp, a, y)],
)
erfinv = unary("erfinv(y)", "The inverse of `erf`.", None, 35, derivative=[lambda xp, y: ROOT_PI / 2 * xp.exp(y * y)])
erfcinv = unary(
    "erfcinv(y)", "The inverse of `erfc`.", None, 60, derivative=[lambda xp, y: -ROOT_PI / 2 * xp.exp(y * y)]
)

ndtr = unary(
    "ndtr(x)",
    "The standard normal distribution function.",
    None,
    55,
    cuda="normcdf",
    derivative=[lambda xp, a: derivatives.normal_density(xp, a)],
)
log_ndtr = unary(
    "log_ndtr(x)",
    "`log(ndtr(x))`, accurate in both tails.",
    "error",
    160,
    derivative=[lambda xp, a: 1 / derivatives.mills_ratio(xp, a)],
)
ndtri = unary(
    "ndtri(p)",
    "The inverse of `ndtr`.",
    None,
    65,
    cuda="normcdfinv",
    derivative=[lambda xp, y: 1 / derivatives.normal_density(xp, y)],
)
ndtri_exp = unary(
    "ndtri_exp(y)",
    "The inverse of `log_ndtr`.",
    "error",
    250,
    derivative=[lambda xp, y: derivatives.mills_ratio(xp, y)],
)
