"""How far a result is determined, whatever the math library and the order of a sum.

A rule takes NumPy's result and the operands. It returns None if every device must give those very numbers, an Error if
they may be that far off, and raises Unfit if there is no telling. The signs of zeros and of NaN are never determined.
"""

from typing import NamedTuple

import ml_dtypes
import numpy as np

from ..support import widen

#: CUDA's elementary functions and NumPy's are each within 4 units in the last place.
LIBRARY_ULPS = 8
#: The operands of composites, special functions and transforms stay below this, where they are well conditioned.
MODERATE = 32


class Unfit(Exception):
    """These operands do not suit this op; draw again."""


class Error(NamedTuple):
    relative: float
    absolute: float


def require(condition):
    if not condition:
        raise Unfit


def kind(x):
    """As `dtype.kind`, with "h" for half precision."""
    dtype = np.asarray(x).dtype
    return "h" if dtype.itemsize == 2 and dtype.kind not in "iu" else dtype.kind


def epsilon(x):
    return float(ml_dtypes.finfo(x.dtype).eps)


def largest(x):
    """The largest finite magnitude."""
    x = np.abs(widen(x) * 1.0)
    return float(x.max(initial=0, where=np.isfinite(x)))


def _units(x):
    """The largest magnitude as a multiple of a power of two that divides every finite element; inf if none does."""
    x = widen(x) * 1.0
    x = x[np.isfinite(x)]
    scale = next((scale for scale in (1, 4, 256) if (np.round(x * scale) == x * scale).all()), np.inf)
    return max(largest(x), 1) * scale


def _holds(result, units):
    return kind(result) in "biu" or units <= 1 / epsilon(result)


def exact(result, *operands):
    """IEEE arithmetic, integer arithmetic, and whatever only moves or compares elements."""


def integral(result, *operands):
    """uint64 and a signed integer give floats, whose sum depends on its order."""
    require(kind(result) in "iu")


def finite(result, *operands):
    require(all(np.isfinite(x).all() for x in (result, *operands)))


def no_nan(result, *operands):
    require(not any(np.isnan(x).any() for x in operands))


def converted(result, *operands):
    """Each operand is converted to the result's dtype."""
    for x in operands:
        require(kind(x) != "c" or kind(result) == "c")
        if kind(result) in "iu" and kind(x) in "hf":
            limits, x = np.iinfo(result.dtype), widen(x)
            require(((x >= max(limits.min, -(2**31))) & (x <= min(limits.max, 2**31))).all())
        if result.dtype == ml_dtypes.bfloat16:  # ml_dtypes rounds twice, by way of float32.
            require(np.array_equal(np.float32(x), widen(x), equal_nan=True))


def product(result, *operands):
    """A complex product holds a sum, which NumPy may fuse."""
    if kind(result) == "c":
        contraction(result, operands[0], operands[-1], terms=1)


def _rounding(result, terms, size):
    """The most that two sums of `terms` numbers of up to `size` can differ by."""
    require(terms * epsilon(result) < 1e-4 and terms * size < 1e30)
    return Error(0, 2 * terms * epsilon(result) * terms * size + 1e-35)


def summed(result, *operands, terms=None):
    """Exact if no partial sum can be rounded."""
    terms = terms or max(operands[0].size // max(result.size, 1), 1)
    # The largest operand and the finest may be different ones.
    together = np.concatenate([np.ravel(widen(x) * 1.0) for x in operands])
    if not _holds(result, terms * _units(together)):
        return _rounding(result, terms, largest(together))


def running(result, *operands):
    return summed(result, *operands, terms=max((1, *result.shape)) + 1)


def scattered(result, *operands):
    return summed(result, *operands, terms=max(np.size(x) for x in operands) + 1)


def multiplied(result, x):
    units = np.float64(_units(x)) ** min(x.size, 60)
    require(kind(result) in "biu" or ((x == 0) | (x == 1) | (x == -1)).all() or _holds(result, units))
    finite(result, x)


def contraction(result, x, y, terms=None):
    """Sums of products. A library may transform a small convolution, which the slack of 4 leaves room for."""
    finite(result, x, y)
    terms = 4 * (terms or max((1, *np.shape(x), *np.shape(y))))
    if not _holds(result, terms * _units(x) * _units(y)):
        return _rounding(result, terms, largest(x) * largest(y))


def summable(x):
    """`x`, if no sum of its elements can be rounded, nor of their products with those of another such array."""
    require(kind(x) in "biu" or (np.isfinite(x).all() and _holds(x, max(x.size, 1) * _units(x) ** 2)))
    return x


def averaged(result, *operands):
    """An exact sum, and then a division that may be a product."""
    require(operands[0].size and summed(result, *operands) is None)
    return Error(2 * epsilon(result), float(ml_dtypes.finfo(result.dtype).smallest_subnormal))


def elementary(result, *operands):
    """One call of the math library. Half precision is computed in single, so only its last rounding can differ."""
    if kind(result) == "c":
        return moderate(result, *operands)
    limits = ml_dtypes.finfo(result.dtype)
    # Near overflow one side can give an infinity. These operands keep every function far from there.
    require(max(map(largest, operands)) <= (MODERATE if limits.maxexp > 16 else 9))
    require(largest(result) < float(limits.max) / 2)
    ulps = 1 if kind(result) == "h" else LIBRARY_ULPS
    return Error(ulps * epsilon(result), LIBRARY_ULPS * float(limits.smallest_subnormal))


def moderate(result, *operands, ulps=32):
    """An elementwise function whose zeros are not found to the last place."""
    finite(result, *operands)
    require(kind(result) in "fc" and max(map(largest, operands), default=0) <= MODERATE)
    return Error(ulps * epsilon(result), ulps * epsilon(result))


def normwise(result, *operands):
    """Errors in proportion to the largest operand or result, which grow with the length of a sum."""
    moderate(result, *operands)
    require(all(x.size for x in operands))
    terms = max((1, *(n for x in operands for n in x.shape), *(x.size // max(result.size, 1) for x in operands)))
    require(terms <= 1024)
    return Error(0, (16 + terms) * epsilon(result) * max(1, *map(largest, (result, *operands))))


def factorised(result, *operands):
    """Of a matrix whose condition number is at most 3. Iterations stop some way short of the last place."""
    require(result.size)
    return Error(0, 8 * normwise(result / max(largest(result), 1), *operands).absolute * max(largest(result), 1))


def inherited(rough, result, gain=1, terms=1):
    """The error of a result that adds up `terms` elements of an inexact operand, each multiplied by up to `gain`."""
    finite(result, rough.value)
    size = largest(rough.value)
    carried = terms * gain * (rough.error.relative * size + rough.error.absolute)
    error = carried + 4 * epsilon(result) * (largest(result) + terms * terms * gain * size)
    require(error < 0.05 * max(largest(result), 1) and largest(result) < 1e4)
    return Error(0, error + float(ml_dtypes.finfo(result.dtype).smallest_subnormal))
