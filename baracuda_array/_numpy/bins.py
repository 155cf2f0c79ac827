"""The edges of a histogram's bins, and finding the bin of each element."""

import math
import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from .._array.arguments import as_array_or_host, require_ndim, require_real
from .._array.array import Array
from .._array.record import arange_like, cast, constant
from .._array.tape import requires_grad
from .._array.transfer import as_array, to_host
from .._array.ufuncs import common_dtype
from .._core import dtypes, scalar_ops
from .._core.arguments import as_choice, as_count
from .._core.dtypes import DType, HostArray
from .._core.layout import check_size
from .._primitives.gather_scatter.accumulate import accumulate, narrowest_index
from .._primitives.gather_scatter.gather import along_axis
from .._standard import elementwise, statistical
from .._standard.integers import are_long, exact_difference
from .._standard.manipulation import stack
from .._standard.matrices import to_working_dtype
from .._standard.ranges import zero_with_grad
from .._standard.searching import searchsorted, where
from .._standard.utility import any_true
from .quantiles import percentile

#: float32 counts this many bins, with room to spare for rounding.
MOST_COMPUTED_BINS = 1 << 22


class Bins(NamedTuple):
    """Each bin holds its lower edge, and the last its upper edge too."""

    edges: Array
    #: For evenly spaced edges: those, and the start and step that they were computed from.
    even: tuple[HostArray, Any, Any] | None = None

    @property
    def n_bins(self) -> int:
        """How many bins there are."""
        return max(self.edges.size - 1, 0)


def count_indices(index: Array, length: int, weights: Array | None, dtype: DType) -> Array:
    """The count or total weight of each index from zero up to `length`. Larger indices are passed over."""
    totals = constant(0, (length,), dtype, index)
    picks = along_axis(totals, index, 0)
    accumulate(scalar_ops.add, picks, constant(1, (), dtype, index) if weights is None else weights, drop=True)
    return totals


def find_bins(x: Array, bins: Bins) -> Array:
    """The bin of each element, in a narrow dtype; the number of bins for an element that is in none."""
    number = bins.n_bins
    if not number:
        return constant(0, x.shape, dtypes.uint8, x)
    index = _find_even_bins(cast(x, dtypes.promote((x.dtype, bins.edges.dtype))), *bins.even) if bins.even else None
    if index is None:
        after = searchsorted(bins.edges, x, side="right")
        index = where(x == bins.edges[-1], number - 1, where(after == 0, number, after - 1))
    return cast(index, narrowest_index(number))


def _find_even_bins(x: Array, edges: HostArray, start: Any, step: Any) -> Array | None:
    """`find_bins` by arithmetic, which fuses; None where rounding could make that differ from a search.

    The nearest edge is estimated, computed just as it was made, and compared with. The estimate never falls as `x`
    rises, so if it finds each edge itself then it finds one of the two around any element.
    """
    number, low, high = len(edges) - 1, edges[0], edges[-1]
    if edges.dtype in dtypes.HALVES or step.dtype in dtypes.HALVES or x.dtype != edges.dtype:
        return None
    if number > MOST_COMPUTED_BINS:
        return None
    with np.errstate(all="ignore"):
        scale, places = number / (high - low), np.arange(number + 1, dtype=step.dtype)
        remade = (places[:-1] * step + start).astype(edges.dtype)
        if not (np.array_equal(np.rint((edges - low) * scale), places) and np.array_equal(remade, edges[:-1])):
            return None
    nearest = elementwise.minimum(elementwise.round((x - low) * scale), number - 1)
    edge = cast(cast(nearest, dtypes.as_dtype(step.dtype, "histogram")) * step + start, x.dtype)
    return where((x >= low) & (x <= high), where(x < edge, nearest - 1, nearest), number)


def has_length(item: Any) -> bool:
    """Whether an argument is a sequence or an array with axes."""
    return isinstance(item, list | tuple | range) or bool(getattr(item, "ndim", 0))


def bins_from_edges(edges: Any, x: Array, caller: str) -> Bins:
    """Bins with the user's edges."""
    given = as_array_or_host(edges, caller)
    result = require_real(given, caller, x)
    require_ndim(result, 1, "the edges of bins", caller)
    if any_true(given[:-1] > given[1:]):
        raise ValueError(f"{caller}: the edges of bins must not decrease")
    return Bins(result)


def even_bins(low: Any, high: Any, count: Any, dtype: DType | None, x: Array, bounds: Any, caller: str) -> Bins:
    """`count` bins with the edges that NumPy's `linspace` gives in `dtype`, between the `outer_edges` of `bounds`."""
    number = as_count(count, "the number of bins", caller, 1)
    check_size((number + 1,), dtypes.float64)
    with np.errstate(all="ignore"):
        exact, step = np.linspace(low, high, number + 1, retstep=True)
        edges = exact if dtype is None else exact.astype(dtype)
    if not np.all(edges[:-1] < edges[1:]):
        raise ValueError(f"{caller}: {edges.dtype} cannot tell {number} bins apart from {low} to {high}; use fewer")
    result = as_array(edges, caller, x)
    if bounds is None and requires_grad(x):
        bounds = statistical.min(x), statistical.max(x)
    if requires_grad(*bounds if isinstance(bounds, list | tuple) else [bounds]):
        first, last = (zero_with_grad(end, x) for end in bounds)
        result = cast(result + (arange_like(number + 1, x) / number * (last - first) + first), result.dtype)
    return Bins(result, (edges, exact[0], exact.dtype.type(step)))


def outer_edges(x: Array, bounds: Any, caller: str) -> tuple[Any, Any]:
    """The ends of the first and last bins, as scalars whose types decide the dtype of the edges."""
    if bounds is None:
        bounds = stack([statistical.min(x), statistical.max(x)]) if x.size else (0, 1)
    bounds = to_host(bounds) if isinstance(bounds, Array) else bounds
    if not has_length(bounds) or len(bounds) != 2:
        raise ValueError(f"{caller}: range must be a pair of numbers, got {bounds!r}")
    low, high = (_to_host_scalar(end) if isinstance(end, Array) else end for end in bounds)
    low, high = (np.float32(end) if getattr(end, "dtype", None) == dtypes.bfloat16 else end for end in (low, high))
    if not (math.isfinite(low) and math.isfinite(high)):
        raise ValueError(f"{caller}: the range [{low}, {high}] is not finite; give a finite range")
    if low > high:
        raise ValueError(f"{caller}: the range must not decrease, got [{low}, {high}]")
    return (low - 0.5, high + 0.5) if low == high else (low, high)


def resolve_bins(x: Array, bins: Any, bounds: Any, weighted: bool, caller: str) -> Bins:
    """The bins that the arguments of `histogram` ask for."""
    if has_length(bins):
        return bins_from_edges(bins, x, caller)
    if isinstance(bins, str):
        as_choice(bins, _WIDTHS, "the rule for bins", caller)
        if weighted:
            raise TypeError(f"{caller}: the rule {bins!r} does not take weights; give a number of bins")
    low, high = outer_edges(x, bounds, caller)
    if isinstance(bins, str):
        inside = x if bounds is None else x[(x >= low) & (x <= high)]
        width = _WIDTHS[bins](inside if are_long(x) else to_working_dtype(inside), (low, high)) if inside.size else 0
        width = max(width, 1) if width and dtypes.kind(x.dtype) in "iu" else width
        extent = int(high) - int(low) if isinstance(low, Integral) and isinstance(high, Integral) else high - low
        bins = math.ceil(extent / width) if width else 1
    dtype = x.dtype if x.dtype is dtypes.bfloat16 else dtypes.inexact_dtype(common_dtype((x, low, high)))
    return even_bins(low, high, bins, dtype, x, bounds, caller)


# The rules for a bin's width work on NumPy scalars of the data's dtype, which then round as NumPy's own do.


def _to_host_scalar(x: Array) -> Any:
    return to_host(x)[()]


def _extent(x: Array) -> Any:
    return _to_host_scalar(exact_difference(statistical.max(x), statistical.min(x)))


def _freedman_diaconis(x: Array, bounds: Any) -> Any:
    lower, upper = to_host(percentile(x, [25, 75]))
    return 2 * (upper - lower) * x.size ** (-1 / 3)


def _doane(x: Array, bounds: Any) -> Any:
    n, spread = x.size, _to_host_scalar(statistical.std(x))
    if n <= 2 or not spread > 0:
        return 0
    skew = _to_host_scalar(statistical.mean(((x - statistical.mean(x)) / spread) ** 3))
    return _extent(x) / (1 + np.log2(n) + np.log2(1 + abs(skew) / np.sqrt(6 * (n - 2) / ((n + 1) * (n + 3)))))


def _stone(x: Array, bounds: Any) -> Any:
    """The width with the least squared error under leave-one-out cross-validation."""
    n, extent, most = x.size, _extent(x), max(100, math.isqrt(x.size))
    if not extent:
        return 0
    risks = []
    for number in range(1, most + 1):
        index = find_bins(x, resolve_bins(x, number, bounds, False, "histogram"))
        counts = count_indices(index, number, None, dtypes.int64)
        risks.append((2 - (n + 1) * statistical.sum((counts / n) ** 2)) / (extent / number))
    best = int(np.argmin(to_host(stack(risks)))) + 1
    if best == most:
        warnings.warn(f"histogram: the rule 'stone' tries {most} bins at most, and chose that", RuntimeWarning, 4)
    return extent / best


_WIDTHS: dict[str, Callable[[Array, Any], Any]] = {
    "auto": lambda x, r: min(max(_freedman_diaconis(x, r), _WIDTHS["sqrt"](x, r) / 2), _WIDTHS["sturges"](x, r)),
    "doane": _doane,
    "fd": _freedman_diaconis,
    "rice": lambda x, _: _extent(x) / (2 * x.size ** (1 / 3)),
    "scott": lambda x, _: (24 * math.sqrt(math.pi) / x.size) ** (1 / 3) * _to_host_scalar(statistical.std(x)),
    "sqrt": lambda x, _: _extent(x) / np.sqrt(x.size),
    "stone": _stone,
    "sturges": lambda x, _: _extent(x) / (np.log2(x.size) + 1),
}
