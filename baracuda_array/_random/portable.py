"""Elementary functions made of correctly rounded operations alone, so that every device gets the same bits.

kernels/random/math.cuh does the same operations in the same order. Any change here changes the random streams.
"""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

#: A NumPy array, with one entry for each element that is being drawn.
Lanes: TypeAlias = Any

LN2 = 0.6931471805599453
_LN2_HIGH, _LN2_LOW = float.fromhex("0x1.62e42fep-1"), float.fromhex("0x1.f473de6af278fp-30")


def _polynomial(z: Lanes, coefficients: Sequence[float]) -> Lanes:
    total = z * coefficients[-1] + coefficients[-2]
    for coefficient in coefficients[-3::-1]:
        total *= z
        total += coefficient
    return total


def _taylor(z: Lanes, first: int, step: int, terms: int) -> Lanes:
    return _polynomial(z, [1 / math.factorial(first + k * step) for k in range(terms)])


def log_of_normal(x: Lanes, shift: Lanes = 0) -> Lanes:
    """`log(x / 2**shift)`, for a finite `x` that is positive and not subnormal."""
    integer, fraction, terms = (np.int32, 23, 5) if x.itemsize == 4 else (np.int64, 52, 10)
    bits = x.view(integer)
    exponent = (bits - x.dtype.type(0.7071067811865476).view(integer)) >> fraction
    m = (bits - (exponent << fraction)).view(x.dtype)
    s = (m - 1) / (m + 1)
    return (exponent - shift).astype(x.dtype) * LN2 + s * _polynomial(s * s, [2 / (2 * k + 1) for k in range(terms)])


def log(x: Lanes) -> Lanes:
    """The natural logarithm, in float32 or float64."""
    tiny = x < 2.0**-100
    y = log_of_normal(np.where(tiny, x * 2.0**64, x), tiny * 64)
    return np.where((x > 0) & (x < np.inf), y, np.where(x == 0, -np.inf, np.where(x > 0, x, np.nan)))


def log1p(x: Lanes) -> Lanes:
    """`log(1 + x)` in float64. The quotient makes up for the rounding of the sum."""
    total = 1 + x
    return np.where((total == 1) | (x == np.inf), x, log(total) * (x / (total - 1)))


def _power_of_two(n: Lanes) -> Lanes:
    return ((n + 1023) << 52).view(np.float64)


def _expm1_of_small(x: Lanes) -> Lanes:
    return x * _taylor(x, 1, 1, 13)


def exp(x: Lanes) -> Lanes:
    """The exponential, in float64."""
    bounded = np.fmin(np.fmax(x, -750), 750)
    k = np.rint(bounded * (1 / LN2))
    m = 1 + _expm1_of_small(bounded - k * _LN2_HIGH - k * _LN2_LOW)
    whole = k.astype(np.int64)
    return np.where(np.isnan(x), x, m * _power_of_two(whole >> 1) * _power_of_two(whole - (whole >> 1)))


def expm1(x: Lanes) -> Lanes:
    """`exp(x) - 1` in float64."""
    return np.where(abs(x) < LN2 / 2, _expm1_of_small(x), exp(x) - 1)


def sin_of_small(x: Lanes) -> Lanes:
    """The sine of an angle up to pi / 4 in size."""
    return x * _taylor(-(x * x), 1, 2, 5 if x.itemsize == 4 else 9)


def cos_of_small(x: Lanes) -> Lanes:
    """The cosine of an angle up to pi / 4 in size."""
    return _taylor(-(x * x), 0, 2, 5 if x.itemsize == 4 else 9)
