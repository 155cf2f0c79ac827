"""Medians and quantiles."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._array.arguments import as_array_or_host, require_real
from .._array.array import Array, ArrayLike, as_mutable, broadcast_view
from .._array.outputs import dtype_for_out, write_out
from .._array.record import arange_like, cast, constant, reshape_to
from .._array.transfer import first_array
from .._core import dtypes
from .._core.arguments import as_axes, as_choice
from .._core.dtypes import DType
from .._core.layout import Axes
from .._standard import statistical
from .._standard.elementwise import isfinite, isnan, minimum
from .._standard.manipulation import concat
from .._standard.searching import argmax, count_nonzero, where
from .._standard.sorting import argsort
from .._standard.statistical import cumulative_sum
from .._standard.utility import any_true
from .order_statistics.op import order_statistics
from .reduction_rows import align_weights, as_rows, pick_from_rows, propagate_nan, reduced_shape, take_along_rows

__all__ = ["median", "nanmedian", "nanpercentile", "nanquantile", "percentile", "quantile"]

#: From a namespace, the number of elements and a probability to a position among the sorted elements, from zero.
_Rule = Callable[[Any, Any, Any], Any]
#: Weighted quantiles compare each probability with each element, this many pairs at a time.
MOST_PAIRS = 1 << 28


def _plotting_position(alpha: float, beta: float) -> _Rule:
    """A continuous method of Hyndman and Fan."""
    return lambda xp, n, q: n * q + (alpha + q * (1 - alpha - beta)) - 1


def _closest_observation(xp: Any, n: Any, q: Any) -> Any:
    position = n * q - 1 - 0.5
    return xp.where(position % 2 == 1, position, xp.floor(position) + 1)


_DISCRETE_METHODS: dict[str, _Rule] = {
    "inverted_cdf": lambda xp, n, q: xp.ceil(n * q - 1),
    "closest_observation": _closest_observation,
    "lower": lambda xp, n, q: xp.floor((n - 1) * q),
    "higher": lambda xp, n, q: xp.ceil((n - 1) * q),
    "nearest": lambda xp, n, q: xp.round((n - 1) * q),
}
_INTERPOLATING_METHODS: dict[str, _Rule] = {
    "linear": lambda xp, n, q: (n - 1) * q,
    "midpoint": lambda xp, n, q: 0.5 * (xp.floor((n - 1) * q) + xp.ceil((n - 1) * q)),
    "averaged_inverted_cdf": lambda xp, n, q: n * q - 1,
    "interpolated_inverted_cdf": _plotting_position(0, 1),
    "hazen": _plotting_position(0.5, 0.5),
    "weibull": _plotting_position(0, 0),
    "median_unbiased": _plotting_position(1 / 3, 1 / 3),
    "normal_unbiased": _plotting_position(3 / 8, 3 / 8),
}


def _count_numbers(x: Array, axes: tuple[int, ...]) -> Array:
    return count_nonzero(~isnan(x), axis=axes)


def _median(
    a: ArrayLike, axis: Axes | None, out: Array | None, keepdims: bool, caller: str, *, skip_nan: bool
) -> Array:
    x = require_real(a, caller)
    axes, dtype = as_axes(axis, x.ndim, caller), dtype_for_out(dtypes.inexact_dtype(x.dtype), out, caller)
    shape, wide = reduced_shape(x.shape, axes, keepdims), dtypes.compute_dtype(dtype)
    if not x.size:
        return write_out(constant(math.nan, shape, dtype, x), out, caller)
    if skip_nan and x.dtype in dtypes.FLOATS:
        count = _count_numbers(x, axes)
        middles = order_statistics(x, axes, (count[None] - 1) // 2, paired=True, propagates=False)
        low, high = (cast(middle, wide) for middle in middles)
        result = where(count % 2 == 1, low, (low + high) / 2)
    else:
        rank, even = divmod(math.prod([x.shape[axis] for axis in axes]) - 1, 2)
        low, high = order_statistics(x, axes, rank, paired=bool(even), propagates=True)
        result = (cast(low, wide) + cast(high, wide)) / 2 if even else low
    return write_out(reshape_to(cast(result, dtype), shape), out, caller)


def median(
    a: ArrayLike, axis: Axes | None = None, out: Array | None = None, overwrite_input: bool = False,
    keepdims: bool = False,
) -> Array:  # fmt: skip
    """The middle element along `axis`, or the mean of the middle two; NaN if there is a NaN or no element.

    `overwrite_input`, here and in the quantiles, permits changing `a`, which is never needed.

    >>> print(xp.median(xp.asarray([[7, 1, 4], [2, 8, 2]]), 1))
    [4. 2.]
    """
    return _median(a, axis, out, keepdims, "median", skip_nan=False)


def nanmedian(
    a: ArrayLike, axis: Axes | None = None, out: Array | None = None, overwrite_input: bool = False,
    keepdims: bool = False,
) -> Array:  # fmt: skip
    """`median` of the elements that are not NaN."""
    return _median(a, axis, out, keepdims, "nanmedian", skip_nan=True)


def _locate(xp: Any, method: str, n: Any, q: Any) -> tuple[Any, Any]:
    """The rank below a quantile, which may be out of range, and the part of the way from it to the next."""
    position = (_DISCRETE_METHODS.get(method) or _INTERPOLATING_METHODS[method])(xp, n, q)
    below = xp.floor(position)
    part = position - below
    return below, xp.where(part == 0, 0.5, xp.ceil(part)) if method == "averaged_inverted_cdf" else part


@functools.lru_cache(maxsize=256)
def _locate_on_host(method: str, length: int, q: float) -> tuple[int, float]:
    below, part = _locate(np, method, float(length), q)
    return int(below), float(part)


def _one_quantile(x: Array, axes: tuple[int, ...], q: float, method: str, dtype: DType) -> Array:
    """`_unweighted_quantile` where the host knows the rank, which saves an upload and a launch."""
    length = math.prod([x.shape[axis] for axis in axes])
    (below, part), interpolates = _locate_on_host(method, length, q), method not in _DISCRETE_METHODS
    rank, paired = min(max(below, 0), length - 1), interpolates and below >= 0
    low, high = order_statistics(x, axes, rank, paired=paired, propagates=True)
    if not interpolates:
        return cast(low, dtype)
    low, high = cast(low, wide := dtypes.compute_dtype(dtype)), cast(high, wide)
    return cast(low + (high - low) * part if part < 0.5 else high - (high - low) * (1 - part), dtype)


def _unweighted_quantile(x: Array, axes: tuple[int, ...], q: Array, method: str, dtype: DType, skip_nan: bool) -> Array:
    length = math.prod(x.shape[axis] for axis in axes)
    count = _count_numbers(x, axes) if skip_nan else constant(length, (), dtypes.int64, x)
    below, part = _locate(x.__array_namespace__(), method, cast(count, q.dtype), q)
    below, interpolates = cast(below, dtypes.int64), method not in _DISCRETE_METHODS
    low, high = order_statistics(x, axes, minimum(below, count - 1), paired=interpolates, propagates=not skip_nan)
    if not interpolates:
        return cast(low, dtype)
    wide = dtypes.compute_dtype(dtype)
    low, high = cast(low, wide), cast(where((below >= 0) & (below < count - 1), high, low), wide)
    # Starting from the nearer end makes the result exact at both.
    gap = high - low
    return cast(where(part < 0.5, low + gap * cast(part, wide), high - gap * cast(1 - part, wide)), dtype)


def _weighted_quantile(rows: Array, weights: Array, q: Array, skip_nan: bool, caller: str) -> Array:
    order, length = argsort(rows), rows.shape[-1]
    ascending, shares = (take_along_rows(x, order) for x in (rows, weights))
    bad = statistical.min(shares, axis=-1) < 0
    shares = cast(where(isnan(ascending), False, shares) if skip_nan else shares, dtypes.float64)
    running = cumulative_sum(shares, axis=-1)
    total = running[..., -1]
    unusable = ~isfinite(total) | (total == 0)
    if any_true(bad | (unusable & ~isnan(ascending[..., 0]) if skip_nan else unusable)):
        raise ValueError(f"{caller}: weights must be finite and not negative, and not all zero in any slice")
    cdf, places = cast(running / total[..., None], q.dtype), arange_like(length, rows)
    # A GPU's running sum can step by a rounding error at a weight of zero, so the weights themselves rule those out.
    last = statistical.max(where(shares > 0, places, 0), axis=-1, keepdims=True)
    some = max(1, MOST_PAIRS // rows.size)
    found = [
        argmax(((cdf >= q[start : start + some, ..., None]) & (shares > 0)) | (places == last), axis=-1)
        for start in range(0, len(q), some)
    ]
    result = pick_from_rows(ascending, concat(found))
    return result if skip_nan else propagate_nan(result, ascending)


def _as_levels(q: Any, top: int, x: Array, caller: str) -> Array | float:
    """A Python number as it is, and anything else as an array beside `x`."""
    if type(q) in (int, float):
        levels, outside = q, not 0 <= q <= top
    else:
        given = as_array_or_host(q, caller)
        levels, outside = require_real(given, caller, x), bool(any_true(~((given >= 0) & (given <= top))))
    if outside:
        raise ValueError(f"{caller}: q must be between 0 and {top}, got {q}")
    return levels  # type: ignore[no-any-return]


def _quantile(
    caller: str, a: ArrayLike, q: ArrayLike, axis: Axes | None, out: Array | None, method: str, keepdims: bool,
    weights: ArrayLike | None, *, top: int, skip_nan: bool,
) -> Array:  # fmt: skip
    """The quantiles at the levels `q`, which run from 0 to `top`."""
    x = require_real(a, caller, first_array((a, q, weights)))
    axes = as_axes(axis, x.ndim, caller)
    as_choice(method, (*_INTERPOLATING_METHODS, *_DISCRETE_METHODS), "method", caller)
    levels = _as_levels(q, top, x, caller)
    if weights is not None:
        if method != "inverted_cdf":
            raise ValueError(f"{caller}: only the method 'inverted_cdf' takes weights, got {method!r}")
        weights = require_real(weights, caller, x)
        weights = broadcast_view(align_weights(weights, x, None if axis is None else axes, caller), x.shape)
    whole = dtypes.kind(levels.dtype) != "f" if isinstance(levels, Array) else isinstance(levels, int)
    if method == "linear" and top == 1 and whole:
        method = "lower"  # The probabilities are 0 and 1, and NumPy then keeps the dtype.
    if method in _DISCRETE_METHODS:
        dtype = x.dtype
    elif not isinstance(levels, Array) or q.__class__ in (int, float):
        dtype = dtypes.inexact_dtype(x.dtype)
    else:
        dtype = dtypes.promote((x.dtype, dtypes.inexact_dtype(levels.dtype)))
    dtype = dtype_for_out(dtype, out, caller)

    shape = (*getattr(levels, "shape", ()), *reduced_shape(x.shape, axes, keepdims))
    if not all(x.shape[axis] for axis in axes):
        if not skip_nan:
            raise IndexError(f"{caller}: there is nothing to choose from along axes {axes} of shape {x.shape}")
        return write_out(constant(math.nan, shape, dtypes.inexact_dtype(dtype), x), out, caller)
    if not math.prod(shape):
        return write_out(constant(0, shape, dtype, x), out, caller)
    skip_nan = skip_nan and dtypes.kind(x.dtype) == "f"
    if not isinstance(levels, Array):
        if weights is None and not skip_nan:
            return write_out(reshape_to(_one_quantile(x, axes, levels / top, method, dtype), shape), out, caller)
        levels = constant(levels, (), dtypes.float64, x)
    levels = cast(levels, dtypes.working_dtype(levels.dtype)) / top
    levels = reshape_to(levels, (levels.size, *[1] * (x.ndim - len(axes))))
    if weights is None:
        result = _unweighted_quantile(x, axes, levels, method, dtype, skip_nan)
        return write_out(reshape_to(result, shape), out, caller)
    result = _weighted_quantile(as_rows(x, axes), as_rows(weights, axes), levels, skip_nan, caller)
    return write_out(as_mutable(reshape_to(result, shape)), out, caller)


def quantile(
    a: ArrayLike, q: ArrayLike, axis: Axes | None = None, out: Array | None = None, overwrite_input: bool = False,
    method: str = "linear", keepdims: bool = False, *, weights: ArrayLike | None = None,
) -> Array:  # fmt: skip
    """The values below which the shares `q` of the elements along `axis` lie; NaN if there is a NaN.

    The axes of `q` come first in the result. `method` is any of NumPy's thirteen, and "inverted_cdf" takes `weights`,
    of the shape of `a` or of its axes `axis`. Checking weights, or a `q` that is on a GPU, waits for the device.

    >>> print(xp.quantile(xp.arange(5), [0.25, 0.625]))
    [1.  2.5]
    """
    return _quantile("quantile", a, q, axis, out, method, keepdims, weights, top=1, skip_nan=False)


def percentile(
    a: ArrayLike, q: ArrayLike, axis: Axes | None = None, out: Array | None = None, overwrite_input: bool = False,
    method: str = "linear", keepdims: bool = False, *, weights: ArrayLike | None = None,
) -> Array:  # fmt: skip
    """`quantile`, with `q` from 0 to 100."""
    return _quantile("percentile", a, q, axis, out, method, keepdims, weights, top=100, skip_nan=False)


def nanquantile(
    a: ArrayLike, q: ArrayLike, axis: Axes | None = None, out: Array | None = None, overwrite_input: bool = False,
    method: str = "linear", keepdims: bool = False, *, weights: ArrayLike | None = None,
) -> Array:  # fmt: skip
    """`quantile` of the elements that are not NaN; NaN where there are none."""
    return _quantile("nanquantile", a, q, axis, out, method, keepdims, weights, top=1, skip_nan=True)


def nanpercentile(
    a: ArrayLike, q: ArrayLike, axis: Axes | None = None, out: Array | None = None, overwrite_input: bool = False,
    method: str = "linear", keepdims: bool = False, *, weights: ArrayLike | None = None,
) -> Array:  # fmt: skip
    """`nanquantile`, with `q` from 0 to 100."""
    return _quantile("nanpercentile", a, q, axis, out, method, keepdims, weights, top=100, skip_nan=True)
