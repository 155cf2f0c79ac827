"""Generator's distributions of integers."""

import math
from typing import Any

import numpy as np

from .._array.array import Array, ArrayLike
from .._array.record import cast
from .._array.transfer import screen_host_data
from .._core import dtypes
from .._core.dtypes import DType, DTypeLike, int64, uint64
from .._standard.elementwise import floor, sqrt
from .._standard.searching import where
from .draw import INT64_MAX, PROBABILITY, Constraint, Draw, GeneratorBase, Parameter, Size
from .samplers import (
    BINOMIAL,
    EXPONENTIAL,
    GAMMA,
    HYPERGEOMETRIC,
    INTEGER,
    POISSON,
    UNIFORM,
    ZIPF,
    exp,
    expm1,
    log,
    log1p,
)

#: NumPy's limits. The first is ten standard deviations short of the largest int64.
MOST_POISSON = INT64_MAX - 10 * math.sqrt(INT64_MAX)
MOST_ITEMS = 10**9 - 1

_MEAN = Constraint(f"from 0 to {MOST_POISSON}", lambda x: (x < 0) | (x > MOST_POISSON) | (x != x))
_POSSIBLE = Constraint("above 0 and at most 1", lambda x: (x <= 0) | (x > 1) | (x != x))
_UNCERTAIN = Constraint("at least 0 and below 1", lambda x: (x < 0) | (x >= 1) | (x != x))
_ABOVE_0 = Constraint("positive and finite", lambda x: (x <= 0) | (x == math.inf) | (x != x))
_ABOVE_1 = Constraint("above 1", lambda x: (x <= 1) | (x != x))


def _as_bound(draw: Draw, value: Any, name: str, dtype: DType, *, upper: bool, exclusive: bool = False) -> Parameter:
    """The first or last value of a range, in the 64-bit dtype of its sign. An `exclusive` bound lies one past it."""
    least, most = (0, 1) if dtype is dtypes.bool_ else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
    wide = uint64 if dtype is uint64 else int64
    if isinstance(value, list | tuple) or getattr(value, "dtype", None) == np.dtype(object):
        screen_host_data(value, draw.caller)
        # Python's integers stay exact, and can be 2**64.
        try:
            value = np.frompyfunc(int, 1, 1)(np.asarray(value, object))
        except (TypeError, ValueError, OverflowError) as error:
            raise type(error)(f"{draw.caller}: {name} must hold integers, in rows of one length ({error})") from None
    else:
        value = draw.as_numbers(value, name)
    if isinstance(value, float):
        draw.refuse(not math.isfinite(value), f"{name} must be finite", value)
        value = int(value)
    if not isinstance(value, int):
        if dtypes.kind(value.dtype) == "f":
            raise TypeError(f"{draw.caller}: {name} must hold integers, got {value.dtype}; convert with astype")
        draw.broadcast_with(value.shape, name)
    if 0 in draw.shape:
        return 0
    if upper:
        draw.refuse(value < least + exclusive, f"the range must hold a value of {dtype}, so high is too low", value)
    draw.refuse((value < least) | (value > most + exclusive), f"{name} is out of bounds for {dtype}", value)
    if isinstance(value, int):
        return value - exclusive
    if isinstance(value, Array):
        return cast(value, wide) - int(exclusive)
    return (value - exclusive).astype(wide) if value.dtype == object else value.astype(wide) - exclusive


def draw_integers(draw: Draw, low: ArrayLike, high: ArrayLike | None, dtype: DTypeLike, endpoint: bool) -> Array:
    """See `Generator.integers`."""
    result = dtypes.as_dtype(dtype, draw.caller)
    if dtypes.kind(result) not in "biu":
        raise TypeError(f"{draw.caller}: dtype must be an integer dtype or bool, got {result}")
    low, high = (0, low) if high is None else (low, high)
    first = _as_bound(draw, low, "low", result, upper=False)
    last = _as_bound(draw, high, "high", result, upper=True, exclusive=not endpoint)
    if 0 not in draw.shape:
        draw.refuse(first > last, "low cannot exceed high" if endpoint else "low must be below high", low, high)
    first, last = (bound % 2**64 if isinstance(bound, int) else bound for bound in (first, last))
    return draw.wrap_result(cast(draw.sample(INTEGER, first, last), result))


def _floor_plus_one(x: Array) -> Array:
    """As int64, whose largest value stands for any that is larger."""
    fits = x < 2.0**63
    return where(fits, cast(floor(where(fits, x, 0.0)), int64) + 1, INT64_MAX)


class DiscreteMixin(GeneratorBase):
    """See Generator."""

    def integers(
        self,
        low: ArrayLike,
        high: ArrayLike | None = None,
        size: Size = None,
        dtype: DTypeLike = int64,
        endpoint: bool = False,
    ) -> Array:
        """Uniform integers from `low` up to `high`, or from 0 up to `low`. `endpoint` includes the upper bound.

        >>> print(xp.random.default_rng(0).integers(1, 6, size=8, endpoint=True))
        [3 3 6 4 2 4 3 1]
        """
        return draw_integers(Draw(self, "integers", size, low, high), low, high, dtype, bool(endpoint))

    def poisson(self, lam: ArrayLike = 1.0, size: Size = None) -> Array:
        """Poisson counts of mean `lam`."""
        draw = Draw(self, "poisson", size, lam)
        return draw.wrap_result(draw.sample(POISSON, draw.as_real(lam, "lam", _MEAN)))

    def binomial(self, n: ArrayLike, p: ArrayLike, size: Size = None) -> Array:
        """The successes in `n` trials of probability `p`."""
        draw = Draw(self, "binomial", size, n, p)
        return draw.wrap_result(draw.sample(BINOMIAL, draw.as_count(n, "n"), draw.as_real(p, "p", PROBABILITY)))

    def negative_binomial(self, n: ArrayLike, p: ArrayLike, size: Size = None) -> Array:
        """The failures before success number `n`, which need not be whole, in trials of probability `p`."""
        draw = Draw(self, "negative_binomial", size, n, p)
        successes, chance = draw.as_real(n, "n", _ABOVE_0), draw.as_real(p, "p", _POSSIBLE)
        with np.errstate(over="ignore"):
            odds = (1 - chance) / chance
            reach = odds * (successes + 10 * (sqrt if isinstance(successes, Array) else np.sqrt)(successes))
        draw.refuse(reach > MOST_POISSON, "n is too large or p too small for int64", successes, chance)
        mean = draw.sample(GAMMA, successes) * odds
        return draw.wrap_result(draw.sample(POISSON, where(mean < MOST_POISSON, mean, MOST_POISSON)))

    def geometric(self, p: ArrayLike, size: Size = None) -> Array:
        """The trials of probability `p` up to and including the first success."""
        draw = Draw(self, "geometric", size, p)
        rate = -log1p(-draw.as_array(draw.as_real(p, "p", _POSSIBLE)))
        return draw.wrap_result(_floor_plus_one(draw.variates(EXPONENTIAL) / rate))

    def logseries(self, p: ArrayLike, size: Size = None) -> Array:
        """Positive integers `k`, with probability proportional to `p ** k / k`."""
        draw = Draw(self, "logseries", size, p)
        chance = draw.as_array(draw.as_real(p, "p", _UNCERTAIN))
        # A geometric number whose chance of success is (1 - p) ** uniform.
        log_chance = log1p(-chance) * draw.variates(UNIFORM)
        rate = -where(log_chance < -1, log1p(-exp(log_chance)), log(-expm1(log_chance)))
        return draw.wrap_result(_floor_plus_one(draw.variates(EXPONENTIAL) / rate))

    def hypergeometric(self, ngood: ArrayLike, nbad: ArrayLike, nsample: ArrayLike, size: Size = None) -> Array:
        """The good items among `nsample` taken without replacement. `ngood` and `nbad` are below `10**9`."""
        draw = Draw(self, "hypergeometric", size, ngood, nbad, nsample)
        good, bad = draw.as_count(ngood, "ngood", MOST_ITEMS), draw.as_count(nbad, "nbad", MOST_ITEMS)
        taken, total = draw.as_count(nsample, "nsample"), good + bad
        draw.refuse(taken > total, "nsample cannot exceed ngood + nbad", taken, total)
        return draw.wrap_result(draw.sample(HYPERGEOMETRIC, good, bad, taken))

    def zipf(self, a: ArrayLike, size: Size = None) -> Array:
        """Positive integers `k` that int64 can hold, with probability proportional to `k ** -a`."""
        draw = Draw(self, "zipf", size, a)
        return draw.wrap_result(draw.sample(ZIPF, draw.as_real(a, "a", _ABOVE_1)))
