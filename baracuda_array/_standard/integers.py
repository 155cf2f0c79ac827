"""Exact arithmetic on 64-bit integers where promotion leads to float64, which holds only 53 of their bits."""

import operator
from collections.abc import Callable

from .._array.array import Array
from .._array.record import cast
from .._core import dtypes
from .._core.dtypes import DType

_LOW_BITS = 2**32 - 1


def are_integers(*arrays: Array) -> bool:
    """Whether all hold integers or booleans."""
    return all(dtypes.kind(x.dtype) in "biu" for x in arrays)


def are_long(*arrays: Array) -> bool:
    """Whether all hold integers, and float64 may round some."""
    return are_integers(*arrays) and any(x.itemsize == 8 for x in arrays)


def have_mixed_signs(*arrays: Array) -> bool:
    """Whether these are integers that promote to float64, as uint64 does with any signed dtype."""
    return are_integers(*arrays) and dtypes.promote(tuple(x.dtype for x in arrays)) is dtypes.float64


def widest_dtype(dtype: DType) -> DType:
    """A 64-bit dtype that holds every value of an integer dtype: int64 if that does."""
    return dtype if dtype is dtypes.uint64 else dtypes.int64


def split_high_low(x: Array) -> tuple[Array, Array]:
    """Two float64 arrays that add up to the integers `x`. Each has 32 bits, so their differences are exact."""
    x = cast(x, widest_dtype(x.dtype))
    low = x & _LOW_BITS
    return cast(x - low, dtypes.float64), cast(low, dtypes.float64)


def _combine_exactly(combine: Callable[[Array, Array], Array], a: Array, b: Array) -> Array:
    if are_long(a, b):
        high, low = map(combine, split_high_low(a), split_high_low(b))
        return high + low
    return combine(cast(a, dtypes.float64) if are_integers(a, b) else a, b)


def exact_difference(a: Array, b: Array) -> Array:
    """`a - b`. That of integers is float64: it does not wrap, and is rounded once."""
    return _combine_exactly(operator.sub, a, b)


def exact_sum(a: Array, b: Array) -> Array:
    """`a + b`, with integers as in `exact_difference`."""
    return _combine_exactly(operator.add, a, b)
