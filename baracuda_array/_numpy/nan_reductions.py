"""Reductions and scans that pass over NaN. Where nothing is left to reduce they give NaN, with no warning."""

import math
from collections.abc import Callable
from typing import Literal

from .._array.arguments import require_real
from .._array.array import Array, ArrayLike, broadcast_view
from .._array.outputs import apply_where, as_initial, as_mask, cast_for_out, write_out
from .._array.record import clone
from .._array.reduce import reduce
from .._array.transfer import as_array
from .._core import dtypes, reduce_ops
from .._core.arguments import as_axes
from .._core.dtypes import DTypeLike
from .._core.layout import Axes
from .._standard import searching, statistical, utility
from .._standard.elementwise import isnan
from .aliases import prepare_scan
from .reduction_rows import reduced_shape

__all__ = [
    "nanargmax", "nanargmin", "nancumprod", "nancumsum", "nanmax", "nanmean", "nanmin", "nanprod", "nanstd", "nansum",
    "nanvar",
]  # fmt: skip


def _valid_mask(x: Array, where: ArrayLike, caller: str) -> Array | Literal[True]:
    """Which elements take part; True if all are sure to."""
    mask: Array | Literal[True] = True if where is True else as_mask(where, x, x.shape, caller)
    if dtypes.kind(x.dtype) not in "fc":
        return mask
    return ~isnan(x) if mask is True else ~isnan(x) & mask


def _nan_sum_or_prod(
    product: bool, a: ArrayLike, axis: Axes | None, dtype: DTypeLike | None, out: Array | None, keepdims: bool,
    initial: ArrayLike | None, where: ArrayLike,
) -> Array:  # fmt: skip
    caller = "nanprod" if product else "nansum"
    x = cast_for_out(as_array(a, caller), out, dtype, caller)
    axes, counted = as_axes(axis, x.ndim, caller), _valid_mask(x, where, caller)
    return write_out(statistical.sum_or_prod(product, x, axes, dtype, keepdims, initial, counted, caller), out, caller)


def nansum(
    a: ArrayLike, axis: Axes | None = None, dtype: DTypeLike | None = None, out: Array | None = None,
    keepdims: bool = False, initial: ArrayLike | None = None, where: ArrayLike = True,
) -> Array:  # fmt: skip
    """`sum` of `initial` and the elements that are not NaN and for which `where` is true.

    >>> float(xp.nansum(xp.asarray([1.0, xp.nan, 2.0])))
    3.0
    """
    return _nan_sum_or_prod(False, a, axis, dtype, out, keepdims, initial, where)


def nanprod(
    a: ArrayLike, axis: Axes | None = None, dtype: DTypeLike | None = None, out: Array | None = None,
    keepdims: bool = False, initial: ArrayLike | None = None, where: ArrayLike = True,
) -> Array:  # fmt: skip
    """`prod` of `initial` and the elements that are not NaN and for which `where` is true."""
    return _nan_sum_or_prod(True, a, axis, dtype, out, keepdims, initial, where)


def _nan_accumulate(product: bool, a: ArrayLike, axis: int | None, dtype: DTypeLike | None, out: Array | None) -> Array:
    caller = "nancumprod" if product else "nancumsum"
    x, axis = prepare_scan(a, axis, caller)
    function = statistical.cumulative_prod if product else statistical.cumulative_sum
    x = cast_for_out(apply_where(x, _valid_mask(x, True, caller), product, caller), out, dtype, caller)
    return write_out(function(x, axis=axis, dtype=dtype), out, caller)


def nancumsum(a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None, out: Array | None = None) -> Array:
    """The running sum along `axis`, or of the flattened array, with NaN counted as zero."""
    return _nan_accumulate(False, a, axis, dtype, out)


def nancumprod(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None, out: Array | None = None
) -> Array:
    """The running product along `axis`, or of the flattened array, with NaN counted as one."""
    return _nan_accumulate(True, a, axis, dtype, out)


def nanmean(
    a: ArrayLike, axis: Axes | None = None, dtype: DTypeLike | None = None, out: Array | None = None,
    keepdims: bool = False, *, where: ArrayLike = True,
) -> Array:  # fmt: skip
    """`mean` of the elements that are not NaN and for which `where` is true.

    >>> print(xp.nanmean(xp.asarray([[1.0, xp.nan], [3.0, xp.nan]]), 0))
    [ 2. nan]
    """
    x = cast_for_out(as_array(a, "nanmean"), out, dtype, "nanmean")
    mean = statistical.compute_mean(x, axis, dtype, keepdims, _valid_mask(x, where, "nanmean"), "nanmean")
    return write_out(mean, out, "nanmean")


def _nan_var_or_std(
    caller: str, a: ArrayLike, axis: Axes | None, dtype: DTypeLike | None, out: Array | None, ddof: float,
    keepdims: bool, where: ArrayLike, mean: ArrayLike | None, correction: float | None, *, root: bool,
) -> Array:  # fmt: skip
    x = cast_for_out(as_array(a, caller), out, dtype, caller)
    lost = statistical.resolve_ddof(0 if correction is None else correction, ddof, caller)
    mask = _valid_mask(x, where, caller)
    spread = statistical.var_or_std(x, axis, dtype, lost, keepdims, mask, mean, caller, root=root)
    return write_out(spread, out, caller)


def nanvar(
    a: ArrayLike, axis: Axes | None = None, dtype: DTypeLike | None = None, out: Array | None = None, ddof: float = 0,
    keepdims: bool = False, *, where: ArrayLike = True, mean: ArrayLike | None = None, correction: float | None = None,
) -> Array:  # fmt: skip
    """`var` of the elements that are not NaN and for which `where` is true. `ddof` is another name for `correction`.

    `mean`, if it is known, has the shape that `keepdims` gives. Where the divisor is not positive the result is NaN.
    """
    return _nan_var_or_std("nanvar", a, axis, dtype, out, ddof, keepdims, where, mean, correction, root=False)


def nanstd(
    a: ArrayLike, axis: Axes | None = None, dtype: DTypeLike | None = None, out: Array | None = None, ddof: float = 0,
    keepdims: bool = False, *, where: ArrayLike = True, mean: ArrayLike | None = None, correction: float | None = None,
) -> Array:  # fmt: skip
    """The square root of `nanvar`."""
    return _nan_var_or_std("nanstd", a, axis, dtype, out, ddof, keepdims, where, mean, correction, root=True)


def _nan_extremum(
    largest: bool, a: ArrayLike, axis: Axes | None, out: Array | None, keepdims: bool, initial: ArrayLike | None,
    where: ArrayLike,
) -> Array:  # fmt: skip
    caller, op = ("nanmax", reduce_ops.max) if largest else ("nanmin", reduce_ops.min)
    x = cast_for_out(require_real(a, caller), out, None, caller)
    if initial is None and where is not True:
        raise ValueError(f"{caller}: where needs an initial value, for the slices of which it selects nothing")
    axes, counted = as_axes(axis, x.ndim, caller), _valid_mask(x, where, caller)
    start = None if initial is None else as_initial(initial, x, caller)
    if start is not None and not x.size:
        nothing = broadcast_view(start, reduced_shape(x.shape, axes, keepdims))
        return write_out(clone(nothing), out, caller)
    floating = dtypes.kind(x.dtype) == "f"
    filler = start if start is not None and not floating else -math.inf if largest else math.inf
    best = reduce(
        op, apply_where(x, counted, filler, caller), axes, keepdims, dtypes.compute_dtype(x.dtype), x.dtype, caller
    )
    if counted is not True and floating:
        best = searching.where(utility.any(counted, axis=axes, keepdims=keepdims), best, math.nan)
    if start is not None:
        best = searching.where(isnan(best) | (start > best if largest else start < best), start, best)
    return write_out(best, out, caller)


def nanmin(
    a: ArrayLike, axis: Axes | None = None, out: Array | None = None, keepdims: bool = False,
    initial: ArrayLike | None = None, where: ArrayLike = True,
) -> Array:  # fmt: skip
    """`min` of `initial` and the elements that are not NaN and for which `where`, which needs `initial`, is true."""
    return _nan_extremum(False, a, axis, out, keepdims, initial, where)


def nanmax(
    a: ArrayLike, axis: Axes | None = None, out: Array | None = None, keepdims: bool = False,
    initial: ArrayLike | None = None, where: ArrayLike = True,
) -> Array:  # fmt: skip
    """`max` of `initial` and the elements that are not NaN and for which `where`, which needs `initial`, is true."""
    return _nan_extremum(True, a, axis, out, keepdims, initial, where)


def _nan_arg_reduce(
    function: Callable[..., Array], filler: float, a: ArrayLike, axis: int | None, out: Array | None, keepdims: bool
) -> Array:
    caller = f"nan{function.__name__}"
    x = require_real(a, caller)
    counted = _valid_mask(x, True, caller)
    result = function(apply_where(x, counted, filler, caller), axis=axis, keepdims=keepdims)
    if counted is not True and utility.any_true(utility.all(~counted, axis=axis)):
        raise ValueError(f"{caller}: a slice holds nothing but NaN")
    return write_out(result, out, caller)


def nanargmin(a: ArrayLike, axis: int | None = None, out: Array | None = None, *, keepdims: bool = False) -> Array:
    """`argmin` with NaN counted as infinity. For floats it waits, to raise ValueError if a slice is all NaN."""
    return _nan_arg_reduce(searching.argmin, math.inf, a, axis, out, keepdims)


def nanargmax(a: ArrayLike, axis: int | None = None, out: Array | None = None, *, keepdims: bool = False) -> Array:
    """`argmax` with NaN counted as minus infinity. For floats it waits, to raise ValueError if a slice is all NaN."""
    return _nan_arg_reduce(searching.argmax, -math.inf, a, axis, out, keepdims)
