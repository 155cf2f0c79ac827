"""The draws that loop, in NumPy. kernels/random/loops.cuh is the twin.

Each element has blocks of its own, numbered by attempt, so its value does not depend on how long the others take.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import portable
from .direct import Stream, exponential, normal, open_unit, small_angle, unit
from .portable import Lanes

#: Every loop ends here. With valid parameters the chance of getting this far is below 2**-90.
ATTEMPTS = 256
#: Below this mean a count is found by a search from 0, which takes about as many steps.
LARGE_MEAN = 10


def _rejection_loop(result: Lanes, attempt: Callable[[Lanes, int], tuple[Lanes, Lanes]], blocks: int = 1) -> Lanes:
    """Overwrite `result` with accepted values. `attempt(lanes, number)` gives their values, and which are accepted.

    An attempt that takes two `blocks` starts from number 1, which leaves block 0 to the caller.
    """
    lanes = np.arange(result.size)
    for number in range(blocks - 1, ATTEMPTS, blocks):
        if not lanes.size:
            break
        values, accepted = attempt(lanes, number)
        result[lanes[accepted]] = values[accepted]
        lanes = lanes[~accepted]
    return result


def _sample_where(
    result: Lanes, chosen: Lanes, sampler: Callable[..., Lanes], stream: Stream, *operands: Lanes
) -> Lanes:
    if chosen.any():
        result[chosen] = sampler(stream, *(operand[chosen] for operand in operands))
    return result


def _large_gamma(stream: Stream, index: Lanes, shape: Lanes) -> Lanes:
    """Marsaglia and Tsang's method, with the test arranged not to cancel for a huge shape."""
    d = shape - 1 / 3
    c = 1 / (3 * np.sqrt(d))

    def attempt(at: Lanes, number: int) -> tuple[Lanes, Lanes]:
        x = normal(*stream.block(index[at], number), False)
        y = c[at] * x
        t = 1 + y
        bound = 0.5 * (x * x) + d[at] * (3 * (portable.log1p(y) - y) - y * y * (3 + y))
        return d[at] * (t * t * t), (t > 0) & (-exponential(stream.block(index[at], number + 1)[0]) < bound)

    return _rejection_loop(d.copy(), attempt, 2)


def gamma(stream: Stream, index: Lanes, shape: Lanes, *, logarithm: bool) -> Lanes:
    """Standard gamma variates, or their logarithms, which do not underflow for a small shape."""
    ordinary = (shape > 0) & (shape < np.inf)
    small = ordinary & (shape < 1)
    result = _sample_where(shape.copy(), ordinary, _large_gamma, stream, index, np.where(small, shape + 1, shape))
    result = portable.log(result) if logarithm else result
    if small.any():
        shrink = -exponential(stream.block(index[small])[0]) / np.maximum(shape[small], 1e-300)
        result[small] = result[small] + shrink if logarithm else result[small] * portable.exp(shrink)
    return result


_FACTORIALS = np.array([float(math.factorial(k)) for k in range(16)])


def _log_poisson_mass(k: Lanes, excess: Lanes, mean: Lanes) -> Lanes:
    """`excess` is `k - mean`, which the caller knows exactly even where `k` is rounded."""
    r = 1 / k
    z = r * r
    stirling = r * (1 / 12 - z * (1 / 360 - z * (1 / 1260 - z * (1 / 1680))))
    result = excess - k * portable.log1p(excess / mean) - 0.5 * portable.log_of_normal(2 * math.pi * k) - stirling
    few = (k >= 0) & (k < len(_FACTORIALS))
    k, mean = k[few], mean[few]
    result[few] = k * portable.log(mean) - mean - portable.log_of_normal(_FACTORIALS[k.astype(np.intp)])
    return result


class _Cell(NamedTuple):
    """One count of an outcome, such as the failures of a binomial. It is `mode + sign * step`.

    The Poisson, binomial and hypergeometric masses are proportional to the product of the Poisson masses of one, two
    and four cells, so one sampler serves them all.
    """

    sign: int
    mode: Lanes
    mean: Lanes


def _log_mass(cells: Sequence[_Cell], at: Lanes, step: Any) -> Lanes:
    excess = cells[0].mode[at] - cells[0].mean[at] + step
    total: Lanes = 0
    for sign, mode, mean in cells:
        k = mode[at] + sign * step
        total = total + np.where(k < 0, -np.inf, _log_poisson_mass(k, sign * excess, mean[at]))
    return total


def _step_from_mode(stream: Stream, index: Lanes, variance: Lanes, cells: Sequence[_Cell]) -> Lanes:
    """Stadlober's ratio of uniforms. Counting from the mode keeps the last digits of counts beyond 2**53."""
    centre, peak = cells[0].mean - cells[0].mode + 0.5, _log_mass(cells, ..., 0)
    # The factors are sqrt(8 / e) and 3 - sqrt(12 / e).
    width = 1.7155277699214135 * np.sqrt(variance + 0.5) + 0.8989161620588988

    def attempt(at: Lanes, number: int) -> tuple[Lanes, Lanes]:
        low, high = stream.block(index[at], number)
        step = np.floor(centre[at] + width[at] * (unit(high) - 0.5) / open_unit(low))
        return step, -2 * exponential(low) <= _log_mass(cells, at, step) - peak[at]

    return _rejection_loop(np.zeros(index.size, np.int64), attempt)


def _search(stream: Stream, index: Lanes, mass: Lanes, top: Lanes, slope: Lanes) -> Lanes:
    """Inversion, where 0 has `mass` and the mass of k + 1 is `(top - k * slope) / (k + 1)` times that of k."""
    result, left = np.zeros(index.size, np.int64), unit(stream.block(index)[0])
    at, k = np.arange(index.size), 0
    while at.size:
        beyond = left >= mass
        left, mass = left - mass, mass * (top[at] - k * slope[at]) / (k + 1)
        beyond &= mass >= 2.0**-60
        at, left, mass, k = at[beyond], left[beyond], mass[beyond], k + 1
        result[at] = k
    return result


def _small_poisson(stream: Stream, index: Lanes, mean: Lanes) -> Lanes:
    return _search(stream, index, portable.exp(-mean), mean, np.zeros_like(mean))


def _large_poisson(stream: Stream, index: Lanes, mean: Lanes) -> Lanes:
    mode = np.floor(mean)
    return mode.astype(np.int64) + _step_from_mode(stream, index, mean, [_Cell(1, mode, mean)])


def poisson(stream: Stream, index: Lanes, mean: Lanes) -> Lanes:
    """Poisson counts."""
    result = _sample_where(
        np.zeros(index.size, np.int64), (mean > 0) & (mean < LARGE_MEAN), _small_poisson, stream, index, mean
    )
    return _sample_where(result, (mean >= LARGE_MEAN) & (mean < 2.0**63), _large_poisson, stream, index, mean)


def _small_binomial(stream: Stream, index: Lanes, trials: Lanes, p: Lanes) -> Lanes:
    odds = p / (1 - p)
    return _search(stream, index, portable.exp(trials * portable.log1p(-p)), trials * odds, odds)


def _large_binomial(stream: Stream, index: Lanes, trials: Lanes, p: Lanes) -> Lanes:
    mean, mode = trials * p, np.floor((trials + 1) * p)
    cells = [_Cell(1, mode, mean), _Cell(-1, trials - mode, trials - mean)]
    return mode.astype(np.int64) + _step_from_mode(stream, index, mean * (1 - p), cells)


def binomial(stream: Stream, index: Lanes, n: Lanes, probability: Lanes) -> Lanes:
    """Binomial counts."""
    mirrored, trials = probability > 0.5, n.astype(np.float64)
    p = np.where(mirrored, 1 - probability, probability)
    ordinary, small = (n > 0) & (p > 0), trials * p < LARGE_MEAN
    count = _sample_where(np.zeros(index.size, np.int64), ordinary & small, _small_binomial, stream, index, trials, p)
    _sample_where(count, ordinary & ~small, _large_binomial, stream, index, trials, p)
    return np.where(mirrored, n - count, count)


def _draw_hypergeometric(stream: Stream, index: Lanes, mode: Lanes, good: Lanes, bad: Lanes, taken: Lanes) -> Lanes:
    left, total = good + bad - taken, (good + bad).astype(np.float64)
    cells = [
        _Cell(1, mode * 1.0, taken * good / total),
        _Cell(-1, (good - mode) * 1.0, left * good / total),
        _Cell(-1, (taken - mode) * 1.0, taken * bad / total),
        _Cell(1, (bad - taken + mode) * 1.0, left * bad / total),
    ]
    return mode + _step_from_mode(stream, index, cells[0].mean * cells[3].mean / (total - 1), cells)


def hypergeometric(stream: Stream, index: Lanes, good: Lanes, bad: Lanes, taken: Lanes) -> Lanes:
    """The good items among those taken. Each count is from 0 to about 2**31, so that their products are exact."""
    mode = (taken + 1) * (good + 1) // (good + bad + 2)
    uncertain = (good > 0) & (bad > 0) & (taken > 0) & (taken < good + bad)
    return _sample_where(mode, uncertain, _draw_hypergeometric, stream, index, mode, good, bad, taken)


def zipf(stream: Stream, index: Lanes, a: Lanes) -> Lanes:
    """Devroye's rejection from a Pareto variate, here one that is cut off at 2**63."""
    power = 1 - a
    reach, bound = portable.expm1(power * (63 * portable.LN2)), portable.expm1(power * portable.LN2)

    def attempt(at: Lanes, number: int) -> tuple[Lanes, Lanes]:
        low, high = stream.block(index[at], number)
        k = np.floor(portable.exp(portable.log1p(unit(low) * reach[at]) / power[at]))
        return k, (k < 2.0**63) & (unit(high) * k * portable.expm1(power[at] * portable.log1p(1 / k)) >= bound[at])

    return _rejection_loop(np.ones(index.size, np.int64), attempt)


def _finite_von_mises(stream: Stream, index: Lanes, kappa: Lanes) -> Lanes:
    def attempt(at: Lanes, number: int) -> tuple[Lanes, Lanes]:
        (low, high), flat = stream.block(index[at], number), kappa[at] < 1
        z = np.where(flat, 0, normal(low, high, False))
        quarter = np.where(flat, small_angle(low), z * (math.pi / 8) / np.sqrt(kappa[at]))
        product = portable.sin_of_small(quarter) * portable.cos_of_small(quarter)
        bound = 0.5 * (z * z) - 8 * (kappa[at] * product * product)
        log_uniform = -exponential(stream.block(index[at], number + 1)[0])
        return 4 * quarter, (abs(quarter) <= math.pi / 4) & (log_uniform < bound)

    return _rejection_loop(np.zeros(index.size), attempt, 2)


def von_mises(stream: Stream, index: Lanes, kappa: Lanes) -> Lanes:
    """Angles about 0, by rejection from a uniform or, since `1 - cos(x) >= 2 * (x / pi)**2`, from a normal."""
    finite = (kappa >= 0) & (kappa < np.inf)
    return _sample_where(np.where(kappa > 0, 0.0, np.nan), finite, _finite_von_mises, stream, index, kappa)
