"""Counting elements in bins."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any

from .._array.arguments import as_array_or_host, check_same_shape, require_ndim, require_real
from .._array.array import Array, ArrayLike
from .._array.record import all_examples, cast, flatten, reshape_to, to_compute_dtype
from .._array.transfer import as_array, as_arrays, first_array
from .._core import dtypes
from .._core.arguments import as_count, check_kind
from .._core.layout import check_size
from .._primitives.gather_scatter.accumulate import narrowest_index
from .._runtime.value import check_not_batched
from .._standard import statistical
from .._standard.integers import are_long, exact_difference
from .._standard.searching import searchsorted, where
from .._standard.utility import any_true
from .bins import Bins, bins_from_edges, count_indices, even_bins, find_bins, has_length, outer_edges, resolve_bins

__all__ = ["bincount", "digitize", "histogram", "histogram2d", "histogram_bin_edges", "histogramdd"]

_TOTALS = {"b": dtypes.int64, "i": dtypes.int64, "u": dtypes.uint64, "f": dtypes.float64, "c": dtypes.complex128}


def _as_weights(weights: ArrayLike | None, x: Array, caller: str) -> Array | None:
    if weights is None:
        return None
    result = as_array(weights, caller, x)
    check_same_shape(result, "weights", x, "the data", caller)
    return flatten(result)


def _count_bins(index: Array, length: int, weights: Array | None, caller: str) -> Array:
    """int64 counts, or float64 sums of real weights."""
    if weights is not None:
        check_kind(weights.dtype, "biuf", "weights", caller, "take real and imag in turn")
    return count_indices(index, length, weights, dtypes.int64 if weights is None else dtypes.float64)


def bincount(x: ArrayLike, /, weights: ArrayLike | None = None, minlength: int = 0) -> Array:
    """How often each of 0, 1, 2, ... occurs in a vector, as int64; or the float64 sum of the `weights` of each.

    The result goes up to the largest element and is at least `minlength` long, so the call waits for the device.

    >>> print(xp.bincount(xp.asarray([1, 3, 1])))
    [0 2 0 1]
    """
    index = as_array(x, "bincount", first_array((x, weights)))
    length = as_count(minlength, "minlength", "bincount")
    if index.size or not isinstance(x, list | tuple):
        check_kind(index.dtype, "biu", "x", "bincount")
    require_ndim(index, 1, "x", "bincount")
    shares = _as_weights(weights, index, "bincount")
    # A negative element wraps to a huge one, so one reduction checks both ends.
    largest = int(statistical.max(all_examples(cast(index, dtypes.uint64), 0))) if index.size else -1
    if largest >= 2**63:
        given = largest if dtypes.kind(index.dtype) == "u" else largest - 2**64
        raise ValueError(f"bincount: x must hold int64 values that are not negative, got {given}")
    if largest >= length:  # The length of the result then depends on the values.
        check_not_batched(index._storage.value)
    return _count_bins(_bool_to_uint8(index), max(length, largest + 1), shares, "bincount")


def _bool_to_uint8(x: Array) -> Array:
    return cast(x, dtypes.uint8) if x.dtype is dtypes.bool_ else x


def _prepare_histogram(
    a: ArrayLike, bins: Any, bounds: Any, weights: ArrayLike | None, caller: str
) -> tuple[Array, Bins, Array | None]:
    x = require_real(a, caller, first_array((a, bins, weights)))
    shares, x = _as_weights(weights, x, caller), _bool_to_uint8(flatten(x))
    return x, resolve_bins(x, bins, bounds, weights is not None, caller), shares


def histogram_bin_edges(
    a: ArrayLike, bins: ArrayLike | str = 10, range: ArrayLike | None = None, weights: ArrayLike | None = None
) -> Array:
    """The edges that `histogram` would use."""
    return _prepare_histogram(a, bins, range, weights, "histogram_bin_edges")[1].edges


def _bin_widths(bins: Bins) -> Array:
    edges = to_compute_dtype(bins.edges)
    return cast(exact_difference(edges[1:], edges[:-1]), dtypes.float64)


def histogram(
    a: ArrayLike, bins: ArrayLike | str = 10, range: ArrayLike | None = None, density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Array, Array]:  # fmt: skip
    """The number of elements in each bin, or the sum of their `weights` in that dtype; and the bins' edges.

    `bins` is a number of equal bins over `range`, the name of one of NumPy's rules for that number, or the edges.
    A bin holds its lower edge, and the last its upper edge too. `density` scales the result to an integral of one.
    The call waits for the device unless it has a number and a range, or edges, from the host.

    Weights are added in double precision, here and in the other histograms. On a GPU their order varies, unless
    `prefer(deterministic=True)` is set.

    >>> print(*xp.histogram(xp.asarray([0.5, 1, 2, 7]), 2, (0, 2)))
    [1 2] [0. 1. 2.]
    """
    x, binning, shares = _prepare_histogram(a, bins, range, weights, "histogram")
    dtype = dtypes.int64 if shares is None else shares.dtype
    totals = count_indices(find_bins(x, binning), binning.n_bins, shares, _TOTALS[dtypes.kind(dtype)])
    return totals / _bin_widths(binning) / statistical.sum(totals) if density else cast(totals, dtype), binning.edges


def _histogramdd(
    columns: Sequence[Array], bins: Any, bounds: Any, density: bool | None, weights: ArrayLike | None, caller: str
) -> tuple[Array, list[Array]]:
    if not columns or any(x.ndim != 1 or x.shape != columns[0].shape for x in columns):
        raise ValueError(f"{caller}: the coordinates must be vectors of one length, got {[x.shape for x in columns]}")
    dtype = dtypes.promote(tuple(x.dtype for x in columns))
    columns = [require_real(x, caller) for x in columns]
    # NumPy makes one array of them. Its dtype decides that of the edges, but must not round integers.
    columns = [x if are_long(x) else _bool_to_uint8(cast(x, dtype)) for x in columns]
    bins = bins if has_length(bins) else [bins] * len(columns)
    bounds = [None] * len(columns) if bounds is None else bounds
    for name, given in (("bins", bins), ("range", bounds)):
        if not has_length(given) or len(given) != len(columns):
            raise ValueError(f"{caller}: {name} must have an entry for each of {len(columns)} axes, got {given!r}")
    check_size(tuple(max(int(one), 1) for one in bins if isinstance(one, Integral)), dtypes.float64)
    shares = _as_weights(weights, columns[0], caller)
    axes = [
        bins_from_edges(one, x, caller)
        if has_length(one)
        else even_bins(*outer_edges(x, ends, caller), one, None, x, ends, caller)
        for x, one, ends in zip(columns, bins, bounds, strict=True)
    ]
    shape = tuple(axis.n_bins for axis in axes)
    size = math.prod(shape)
    cell: Any = 0
    inside: Any = True
    for x, axis in zip(columns, axes, strict=True):
        index = cast(find_bins(x, axis), dtypes.int32 if size < 2**30 else dtypes.int64)
        cell, inside = cell * axis.n_bins + index, (index < axis.n_bins) & inside
    cell = cast(where(inside, cell, size), narrowest_index(size))
    result = reshape_to(cast(_count_bins(cell, size, shares, caller), dtypes.float64), shape)
    if density:
        total = statistical.sum(result)
        for position, axis in enumerate(axes):
            result = result / _bin_widths(axis)[:, *[None] * (len(axes) - position - 1)]
        result = result / total
    return result, [axis.edges for axis in axes]


def histogramdd(
    sample: ArrayLike, bins: ArrayLike = 10, range: ArrayLike | None = None, density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Array, list[Array]]:  # fmt: skip
    """The float64 histogram of points, and the edges along each axis.

    `sample` is a matrix with a row for each point, or a list with a vector for each coordinate. `bins` is one number
    for all axes, or a number or edges for each; `range` has a pair or None for each. The rest is as in `histogram`.
    """
    if isinstance(sample, list | tuple) and sample and has_length(sample[0]):
        columns = as_arrays(sample, "histogramdd")
    else:
        points = as_array(sample, "histogramdd", first_array((sample, weights)))
        columns = list(points.T) if points.ndim == 2 else [points]
    return _histogramdd(columns, bins, range, density, weights, "histogramdd")


def histogram2d(
    x: ArrayLike, y: ArrayLike, bins: ArrayLike = 10, range: ArrayLike | None = None, density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Array, Array, Array]:  # fmt: skip
    """`histogramdd` of the points (`x`, `y`), followed by both sets of edges. One vector of edges serves both axes."""
    given: Any = bins
    pair = [given, given] if has_length(given) and len(given) > 2 else given
    result, edges = _histogramdd(as_arrays((x, y), "histogram2d"), pair, range, density, weights, "histogram2d")
    return result, edges[0], edges[1]


def digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> Array:
    """For each element the `i` with `bins[i - 1] <= x < bins[i]`, or with `right` `bins[i - 1] < x <= bins[i]`.

    `bins` may also descend. Finding out which it does waits for the device if it is there.

    >>> print(xp.digitize(xp.asarray([-1, 0, 1.5, 9]), [0, 1, 2]))
    [0 1 2 3]
    """
    given = as_array_or_host(bins, "digitize")
    values = require_real(x, "digitize", first_array((x, given)))
    edges = require_real(given, "digitize", values)
    require_ndim(edges, 1, "bins", "digitize")
    if not any_true(given[1:] < given[:-1]):
        return searchsorted(edges, values, side="left" if right else "right")
    if any_true(given[1:] > given[:-1]):
        raise ValueError("digitize: bins must ascend or descend, but they do both")
    return edges.size - searchsorted(edges[::-1], values, side="left" if right else "right")
