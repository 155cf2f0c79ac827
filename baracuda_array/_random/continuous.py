"""Generator's continuous distributions. All arithmetic here must be correctly rounded, so `**` has no place."""

import math

import numpy as np

from .._array.array import Array, ArrayLike
from .._array.tape import check_no_grad
from .._array.transfer import as_array
from .._core.arguments import as_choice
from .._core.dtypes import DTypeLike, float32, float64
from .._standard import elementwise
from .._standard.elementwise import sqrt
from .._standard.searching import where
from .draw import NOT_NEGATIVE, POSITIVE, Constraint, Draw, GeneratorBase, Parameter, Size
from .samplers import (
    EXPONENTIAL,
    GAMMA,
    LOG_GAMMA,
    NORMAL,
    OPEN_UNIFORM,
    POISSON,
    UNIFORM,
    VON_MISES,
    exp,
    expm1,
    log,
)

_LARGEST = {dtype: float(np.finfo(dtype).max) for dtype in (float32, float64)}
_NONCENTRALITY = Constraint("from 0 to 1e19", lambda x: (x < 0) | (x > 1e19))


def draw_uniform(draw: Draw, low: ArrayLike, high: ArrayLike, *, ordered: bool) -> Array:
    """Uniform numbers. Unless the bounds must be `ordered`, `high` may be the lower."""
    start, stop = draw.as_real(low, "low"), draw.as_real(high, "high")
    with np.errstate(all="ignore"):
        span = stop - start
    unbounded = (abs(span) > _LARGEST[draw.work]) | (span != span)
    draw.refuse(unbounded, "the range from low to high must be finite", start, stop, error=OverflowError)
    if ordered:
        draw.refuse(span < 0, "low cannot exceed high", start, stop)
    return draw.finish(draw.variates(UNIFORM) * span + start)


def _start_loc_scale(
    generator: GeneratorBase, caller: str, loc: ArrayLike, scale: ArrayLike, size: Size, dtype: DTypeLike
) -> tuple[Draw, Parameter, Parameter]:
    draw = Draw(generator, caller, size, loc, scale).with_dtype(dtype, single=True)
    return draw, draw.as_real(loc, "loc"), draw.as_real(scale, "scale", NOT_NEGATIVE)


def _log_mean_square(draw: Draw, df: Parameter, half_extra: Parameter = None) -> Array:
    """The logarithm of a chi-square over `df`. The chi-square itself underflows for a small `df`."""
    half = draw.as_array(df) * 0.5
    logarithm = draw.sample(LOG_GAMMA, half if half_extra is None else half + half_extra) - log(half)
    return where(half == math.inf, 0.0, logarithm)


class ContinuousMixin(GeneratorBase):
    """See Generator."""

    def random(
        self, size: Size = None, dtype: DTypeLike = float64, out: Array | None = None, *, like: ArrayLike | None = None
    ) -> Array:
        """Uniform numbers from 0 up to, and never equal to, 1. They are on the device and stream of `like`, if given.

        >>> print(xp.random.default_rng(0).random(3, xp.float32))
        [0.3074684  0.58115995 0.3396681 ]
        """
        like = like if like is None else as_array(like, "random", out if isinstance(out, Array) else None)
        draw = Draw(self, "random", size, like, out).with_dtype(dtype, out)
        return draw.finish(draw.sample(UNIFORM[draw.dtype or float64]))

    def uniform(
        self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Size = None, *, dtype: DTypeLike = float64
    ) -> Array:
        """Uniform numbers from `low` up to `high`. As in NumPy, rounding can give `high` itself."""
        draw = Draw(self, "uniform", size, low, high).with_dtype(dtype, single=True)
        return draw_uniform(draw, low, high, ordered=True)

    def standard_normal(self, size: Size = None, dtype: DTypeLike = float64, out: Array | None = None) -> Array:
        """Normal numbers of mean 0 and standard deviation 1."""
        draw = Draw(self, "standard_normal", size, out).with_dtype(dtype, out, single=True)
        return draw.finish(draw.variates(NORMAL))

    def normal(
        self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None, *, dtype: DTypeLike = float64
    ) -> Array:
        """Normal numbers of mean `loc` and standard deviation `scale`.

        >>> x = xp.random.default_rng(0).normal([0, 10], 0.1, size=(1000, 2))
        >>> print(xp.abs(xp.round(xp.mean(x, axis=0))))
        [ 0. 10.]
        """
        draw, centre, spread = _start_loc_scale(self, "normal", loc, scale, size, dtype)
        return draw.finish(draw.variates(NORMAL) * spread + centre)

    def standard_exponential(
        self, size: Size = None, dtype: DTypeLike = float64, method: str = "zig", out: Array | None = None
    ) -> Array:
        """Exponential numbers of mean 1. NumPy's two methods, "zig" and "inv", both use inversion here."""
        as_choice(method, ("zig", "inv"), "method", "standard_exponential")
        draw = Draw(self, "standard_exponential", size, out).with_dtype(dtype, out, single=True)
        return draw.finish(draw.variates(EXPONENTIAL))

    def exponential(self, scale: ArrayLike = 1.0, size: Size = None, *, dtype: DTypeLike = float64) -> Array:
        """Exponential numbers of mean `scale`."""
        draw, _, mean = _start_loc_scale(self, "exponential", 0.0, scale, size, dtype)
        return draw.finish(draw.variates(EXPONENTIAL) * mean)

    def gumbel(
        self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None, *, dtype: DTypeLike = float64
    ) -> Array:
        """Numbers from the Gumbel distribution of a maximum, whose mode is `loc`."""
        draw, centre, spread = _start_loc_scale(self, "gumbel", loc, scale, size, dtype)
        return draw.finish(log(draw.variates(EXPONENTIAL)) * -spread + centre)

    def laplace(
        self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None, *, dtype: DTypeLike = float64
    ) -> Array:
        """Numbers whose density falls as `exp(-abs(x - loc) / scale)`."""
        draw, centre, spread = _start_loc_scale(self, "laplace", loc, scale, size, dtype)
        u = draw.variates(OPEN_UNIFORM)
        return draw.finish(elementwise.copysign(log(elementwise.minimum(u, 1 - u) * 2), u - 0.5) * spread + centre)

    def logistic(
        self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None, *, dtype: DTypeLike = float64
    ) -> Array:
        """Numbers whose distribution function is the logistic function of `(x - loc) / scale`."""
        draw, centre, spread = _start_loc_scale(self, "logistic", loc, scale, size, dtype)
        u = draw.variates(OPEN_UNIFORM)
        return draw.finish(log(u / (1 - u)) * spread + centre)

    def rayleigh(self, scale: ArrayLike = 1.0, size: Size = None, *, dtype: DTypeLike = float64) -> Array:
        """The lengths of 2-D normal vectors whose parts have standard deviation `scale`."""
        draw, _, mode = _start_loc_scale(self, "rayleigh", 0.0, scale, size, dtype)
        return draw.finish(sqrt(draw.variates(EXPONENTIAL) * 2) * mode)

    def lognormal(
        self, mean: ArrayLike = 0.0, sigma: ArrayLike = 1.0, size: Size = None, *, dtype: DTypeLike = float64
    ) -> Array:
        """The exponentials of normal numbers of mean `mean` and standard deviation `sigma`."""
        draw = Draw(self, "lognormal", size, mean, sigma).with_dtype(dtype)
        centre, spread = draw.as_real(mean, "mean"), draw.as_real(sigma, "sigma", NOT_NEGATIVE)
        return draw.finish(exp(draw.variates(NORMAL) * spread + centre))

    def standard_cauchy(self, size: Size = None, *, dtype: DTypeLike = float64) -> Array:
        """Cauchy numbers of median 0 and quartiles -1 and 1."""
        draw = Draw(self, "standard_cauchy", size).with_dtype(dtype)
        return draw.finish(draw.variates(NORMAL) / draw.variates(NORMAL))

    def pareto(self, a: ArrayLike, size: Size = None, *, dtype: DTypeLike = float64) -> Array:
        """Lomax numbers, which exceed `x` with probability `(1 + x) ** -a`."""
        draw = Draw(self, "pareto", size, a).with_dtype(dtype)
        shape = draw.as_real(a, "a", POSITIVE)
        return draw.finish(expm1(draw.variates(EXPONENTIAL) / shape))

    def power(self, a: ArrayLike, size: Size = None, *, dtype: DTypeLike = float64) -> Array:
        """Numbers from 0 to 1, which are below `x` with probability `x ** a`."""
        draw = Draw(self, "power", size, a).with_dtype(dtype)
        shape = draw.as_real(a, "a", POSITIVE)
        return draw.finish(exp(draw.variates(EXPONENTIAL) / -shape))

    def weibull(self, a: ArrayLike, size: Size = None, *, dtype: DTypeLike = float64) -> Array:
        """Numbers that exceed `x` with probability `exp(-x ** a)`; zeros where `a` is 0."""
        draw = Draw(self, "weibull", size, a).with_dtype(dtype)
        shape = draw.as_array(draw.as_real(a, "a", NOT_NEGATIVE))
        return draw.finish(where(shape == 0, 0.0, exp(log(draw.variates(EXPONENTIAL)) / shape)))

    def triangular(
        self, left: ArrayLike, mode: ArrayLike, right: ArrayLike, size: Size = None, *, dtype: DTypeLike = float64
    ) -> Array:
        """Numbers whose density rises in a straight line from `left` to `mode`, and falls in one to `right`."""
        draw = Draw(self, "triangular", size, left, mode, right).with_dtype(dtype)
        low, peak, high = draw.as_real(left, "left"), draw.as_real(mode, "mode"), draw.as_real(right, "right")
        draw.refuse(low > peak, "left cannot exceed mode", low, peak)
        draw.refuse(peak > high, "mode cannot exceed right", peak, high)
        draw.refuse(low == high, "left and right must differ", low, high)
        low, peak, high = map(draw.as_array, (low, peak, high))
        u, base = draw.variates(UNIFORM), high - low
        rising = (peak - low) / base
        return draw.finish(where(u < rising, low + sqrt(u * rising) * base, high - sqrt((1 - u) * (1 - rising)) * base))

    def wald(self, mean: ArrayLike, scale: ArrayLike, size: Size = None, *, dtype: DTypeLike = float64) -> Array:
        """Inverse Gaussian numbers of mean `mean` and variance `mean ** 3 / scale`."""
        draw = Draw(self, "wald", size, mean, scale).with_dtype(dtype)
        centre, shape = draw.as_real(mean, "mean", POSITIVE), draw.as_real(scale, "scale", POSITIVE)
        # Which of two roots is taken depends on the parameters, and the derivatives of the draws would miss that.
        check_no_grad(centre, "wald")
        check_no_grad(shape, "wald")
        z = draw.variates(NORMAL)
        y = z * z * centre / shape * 0.5
        # The two candidates are mean * root and mean / root. Unlike the smaller root, the larger does not cancel.
        root = 1 + y + sqrt(y) * sqrt(y + 2)
        return draw.finish(where(draw.variates(UNIFORM) * (1 + root) < 1, root, 1 / root) * centre)

    def vonmises(self, mu: ArrayLike, kappa: ArrayLike, size: Size = None, *, dtype: DTypeLike = float64) -> Array:
        """Angles from -pi to pi, whose density is proportional to `exp(kappa * cos(x - mu))`."""
        draw = Draw(self, "vonmises", size, mu, kappa).with_dtype(dtype)
        centre, concentration = draw.as_real(mu, "mu"), draw.as_real(kappa, "kappa", NOT_NEGATIVE)
        angle = draw.sample(VON_MISES, concentration) + centre
        return draw.finish(angle - elementwise.round(angle / math.tau) * math.tau)

    def standard_gamma(
        self, shape: ArrayLike, size: Size = None, dtype: DTypeLike = float64, out: Array | None = None
    ) -> Array:
        """Gamma numbers of mean and variance `shape`."""
        draw = Draw(self, "standard_gamma", size, shape, out).with_dtype(dtype, out)
        return draw.finish(draw.sample(GAMMA, draw.as_real(shape, "shape", NOT_NEGATIVE)))

    def gamma(
        self, shape: ArrayLike, scale: ArrayLike = 1.0, size: Size = None, *, dtype: DTypeLike = float64
    ) -> Array:
        """Gamma numbers of mean `shape * scale` and variance `shape * scale ** 2`."""
        draw = Draw(self, "gamma", size, shape, scale).with_dtype(dtype)
        k, spread = draw.as_real(shape, "shape", NOT_NEGATIVE), draw.as_real(scale, "scale", NOT_NEGATIVE)
        return draw.finish(draw.sample(GAMMA, k) * spread)

    def beta(self, a: ArrayLike, b: ArrayLike, size: Size = None, *, dtype: DTypeLike = float64) -> Array:
        """Numbers from 0 to 1, whose density is proportional to `x ** (a - 1) * (1 - x) ** (b - 1)`."""
        draw = Draw(self, "beta", size, a, b).with_dtype(dtype)
        first, second = draw.as_real(a, "a", POSITIVE), draw.as_real(b, "b", POSITIVE)
        log_odds = draw.sample(LOG_GAMMA, first) - draw.sample(LOG_GAMMA, second)
        odds = exp(-abs(log_odds))
        smaller = odds / (1 + odds)
        return draw.finish(where(log_odds > 0, 1 - smaller, smaller))

    def chisquare(self, df: ArrayLike, size: Size = None, *, dtype: DTypeLike = float64) -> Array:
        """Chi-square numbers with `df` degrees of freedom."""
        draw = Draw(self, "chisquare", size, df).with_dtype(dtype)
        return draw.finish(draw.sample(GAMMA, draw.as_real(df, "df", POSITIVE) * 0.5) * 2)

    def noncentral_chisquare(
        self, df: ArrayLike, nonc: ArrayLike, size: Size = None, *, dtype: DTypeLike = float64
    ) -> Array:
        """Chi-square numbers with `df` degrees of freedom and noncentrality `nonc`."""
        draw = Draw(self, "noncentral_chisquare", size, df, nonc).with_dtype(dtype)
        degrees, shift = draw.as_real(df, "df", POSITIVE), draw.as_real(nonc, "nonc", _NONCENTRALITY)
        return draw.finish(draw.sample(GAMMA, _half_extra_degrees(draw, shift) + degrees * 0.5) * 2)

    def standard_t(self, df: ArrayLike, size: Size = None, *, dtype: DTypeLike = float64) -> Array:
        """Student's t numbers with `df` degrees of freedom."""
        draw = Draw(self, "standard_t", size, df).with_dtype(dtype)
        degrees = draw.as_real(df, "df", POSITIVE)
        return draw.finish(draw.variates(NORMAL) * exp(_log_mean_square(draw, degrees) * -0.5))

    def f(self, dfnum: ArrayLike, dfden: ArrayLike, size: Size = None, *, dtype: DTypeLike = float64) -> Array:
        """Fisher's F numbers, with `dfnum` and `dfden` degrees of freedom."""
        draw = Draw(self, "f", size, dfnum, dfden).with_dtype(dtype)
        above, below = draw.as_real(dfnum, "dfnum", POSITIVE), draw.as_real(dfden, "dfden", POSITIVE)
        return draw.finish(exp(_log_mean_square(draw, above) - _log_mean_square(draw, below)))

    def noncentral_f(
        self, dfnum: ArrayLike, dfden: ArrayLike, nonc: ArrayLike, size: Size = None, *, dtype: DTypeLike = float64
    ) -> Array:
        """F numbers whose numerator has noncentrality `nonc`."""
        draw = Draw(self, "noncentral_f", size, dfnum, dfden, nonc).with_dtype(dtype)
        above, below = draw.as_real(dfnum, "dfnum", POSITIVE), draw.as_real(dfden, "dfden", POSITIVE)
        extra = _half_extra_degrees(draw, draw.as_real(nonc, "nonc", _NONCENTRALITY))
        return draw.finish(exp(_log_mean_square(draw, above, extra) - _log_mean_square(draw, below)))


def _half_extra_degrees(draw: Draw, noncentrality: Parameter) -> Array:
    """A noncentral chi-square is a central one with twice this many more degrees of freedom."""
    check_no_grad(noncentrality, f"{draw.caller}'s nonc")
    return where(elementwise.isnan(draw.as_array(noncentrality)), math.nan, draw.sample(POISSON, noncentrality * 0.5))
