"""NumPy's set functions. The length of a result depends on the data, so they wait for the device."""

import math
from typing import Any

from .._array.array import Array, ArrayLike, as_mutable
from .._array.record import arange_like, cast, flatten, reshape_to
from .._array.transfer import as_array, as_arrays
from .._core import dtypes
from .._core.arguments import as_axis
from .._primitives.gather_scatter.compaction import compact
from .._primitives.gather_scatter.gather import along_axis, take_slices
from .._primitives.gather_scatter.scatter import scatter
from .._standard.creation import empty_like
from .._standard.integers import have_mixed_signs
from .._standard.manipulation import as_arrays_with_scalars, concat, moveaxis
from .._standard.sets import isin, run_starts
from .._standard.sorting import sort
from .._standard.statistical import cumulative_sum
from .._standard.utility import any_true, diff
from .sorting import lexical_order

__all__ = ["intersect1d", "setdiff1d", "setxor1d", "union1d", "unique"]

#: The dtypes for integers of mixed signs, NumPy's first, with the range in which each is exact.
_HOLDERS = ((dtypes.float64, -(2**53), 2**53), (dtypes.int64, -(2**63), 2**63 - 1), (dtypes.uint64, 0, 2**64 - 1))


def _slice_order(items: Array) -> Array:
    if not items.size:
        return arange_like(len(items), items)
    return lexical_order([items] if items.ndim == 1 else items.T[::-1])


def unique(
    ar: ArrayLike, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False,
    axis: int | None = None, *, equal_nan: bool = True, sorted: bool = True,
) -> Any:  # fmt: skip
    """The distinct elements of `ar`, or its distinct slices along `axis`, in ascending order.

    If asked for, a tuple adds the index of each one's first occurrence, each input's place in the result, and the
    counts. `equal_nan` keeps one NaN for all; as in NumPy, slices of an array of several axes differ if they hold NaN.
    `sorted=False` permits any order, and gets this one too.

    >>> print(*xp.unique(xp.asarray([3, 1, 3]), return_counts=True))
    [1 3] [1 2]
    """
    x = as_array(ar, "unique")
    slices = flatten(x) if axis is None else moveaxis(x, as_axis(axis, x.ndim, "unique"), 0)
    count = len(slices)
    items = slices if slices.ndim == 1 else reshape_to(slices, (count, math.prod(slices.shape[1:])))
    by_value = items.ndim == 1 and dtypes.kind(x.dtype) != "c" and not (return_index or return_inverse)
    order = None if by_value else _slice_order(items)
    ascending = sort(items) if order is None else take_slices(items, order, 0)
    firsts = run_starts(ascending, equal_nan)
    starts = compact(firsts)
    values = reshape_to(take_slices(ascending, starts, 0), (starts.size, *slices.shape[1:]))
    results = [values if axis is None else moveaxis(values, 0, axis)]
    if return_index and order is not None:
        results.append(take_slices(order, starts, 0))
    if return_inverse and order is not None:
        inverse = empty_like(order)
        scatter(along_axis(inverse, order, 0), cumulative_sum(firsts) - 1, repeats=False)
        results.append(as_mutable(reshape_to(inverse, x.shape)) if axis is None else inverse)
    if return_counts:
        results.append(diff(starts, append=count))
    return tuple(results) if len(results) > 1 else results[0]


def _concat_exactly(parts: list[Array], caller: str) -> Array:
    """The elements of two arrays, in a dtype that keeps distinct integers apart."""
    if not have_mixed_signs(*parts):
        return concat(parts, axis=None)
    for dtype, least, most in _HOLDERS:
        if not any(any_true((x < least) | (x > most)) for x in parts):
            return concat(parts, axis=None, dtype=dtype, casting="unsafe")
    raise OverflowError(f"{caller}: no dtype holds both negative integers and those from 2**63 up; convert with astype")


def union1d(ar1: ArrayLike, ar2: ArrayLike) -> Array:
    """The distinct elements that are in either array, in ascending order.

    uint64 and a signed dtype give the first of float64, int64 and uint64 that holds every element exactly, and raise
    OverflowError if none does.
    """
    result: Array = unique(_concat_exactly(as_arrays_with_scalars((ar1, ar2), "union1d"), "union1d"))
    return result


def intersect1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False, return_indices: bool = False) -> Any:
    """The distinct elements that are in both arrays, in ascending order.

    With `return_indices` a tuple adds the flat index of each one's first occurrence in either array. `assume_unique`
    promises that neither array repeats an element. uint64 and a signed dtype give int64.
    """
    parts = [flatten(x) for x in as_arrays((ar1, ar2), "intersect1d")]
    origins = [arange_like(x.size, x) for x in parts]
    if not assume_unique and return_indices:
        parts, origins = map(list, zip(*(unique(x, True) for x in parts), strict=True))
    elif not assume_unique:
        parts = [unique(x) for x in parts]
    mixed = have_mixed_signs(*parts)
    both = concat([cast(x, dtypes.int64) for x in parts] if mixed else parts)
    order = _slice_order(both)
    ascending = take_slices(both, order, 0)
    equal = ascending[1:] == ascending[:-1]
    # A uint64 that has wrapped round is equal to no signed integer.
    pairs = compact(equal & (ascending[1:] >= 0) if mixed else equal)
    common = take_slices(ascending, pairs, 0)
    if not return_indices:
        return common
    sources = take_slices(concat(origins), order, 0)
    return common, take_slices(sources, pairs, 0), take_slices(sources[1:], pairs, 0)


def setdiff1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Array:
    """The distinct elements of `ar1` that are not in `ar2`: ascending, or with `assume_unique` in their own order."""
    x, others = as_arrays((ar1, ar2), "setdiff1d")
    x = flatten(x) if assume_unique else unique(x)
    return compact(isin(x, others, invert=True), x)


def setxor1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Array:
    """The distinct elements that are in only one of the arrays, in ascending order. The dtype is that of `union1d`."""
    parts = [x if assume_unique else unique(x) for x in as_arrays((ar1, ar2), "setxor1d")]
    values, counts = unique(_concat_exactly(parts, "setxor1d"), return_counts=True, equal_nan=False)
    return compact(counts == 1, values)
