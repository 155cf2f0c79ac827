"""Statistical functions. The docstring of `sum` gives the arguments that the reductions share."""

import builtins
import math
import numbers

from .._array.arguments import require_real
from .._array.array import Array, ArrayLike, permute, unpermute
from .._array.outputs import apply_initial, apply_where, as_initial, as_mask, cast_for_out, write_out
from .._array.record import cast, reshape_to
from .._array.reduce import reduce
from .._array.replay import replay
from .._array.transfer import as_array, first_array
from .._core import dtypes, reduce_ops
from .._core.arguments import as_axis, as_bool, as_integers, check_kind
from .._core.casting import check_keeps_imaginary
from .._core.dtypes import DType, DTypeLike
from .._core.layout import Axes, broadcasts_to
from .._primitives.gather_scatter.selection import as_masked
from .._primitives.scan.op import scan
from .elementwise import add, imag, maximum, minimum, multiply, real, sqrt

__all__ = ["cumulative_prod", "cumulative_sum", "max", "mean", "min", "prod", "std", "sum", "var"]


_REALS = (float, int, numbers.Real, Array)
_WHOLE_TOTALS = {"b": dtypes.int64, "i": dtypes.int64, "u": dtypes.uint64}
#: For each dtype, those of a sum's accumulator and of its result.
_TOTAL_DTYPES = {
    d: (_WHOLE_TOTALS.get(d.kind, dtypes.compute_dtype(d)), _WHOLE_TOTALS.get(d.kind, d)) for d in dtypes.ALL
}


def _requested_dtype(x: Array, dtype: DTypeLike, caller: str) -> DType:
    result = dtypes.as_dtype(dtype, caller)
    check_keeps_imaginary(x.dtype, result, caller, allow_bool=False)
    return result


def _reduce(op: reduce_ops.ReduceOp, x: ArrayLike, axis: Axes | None, dtype: DTypeLike | None, keepdims: bool) -> Array:
    if type(x) is not Array:
        x = as_array(x, op.name)
    if dtype is None:
        wide, result = _TOTAL_DTYPES[x.dtype]
    else:
        result = _requested_dtype(x, dtype, op.name)
        wide = dtypes.compute_dtype(result)
        x = x if wide is result else cast(x, result)
    return reduce(op, x, axis, keepdims, wide, result, op.name)


def sum_or_prod(
    product: bool, x: ArrayLike, axis: Axes | None, dtype: DTypeLike | None, keepdims: bool, initial: ArrayLike | None,
    where: ArrayLike, caller: str,
) -> Array:  # fmt: skip
    """The sum or the `product` of `initial` and the elements that `where` chooses."""
    op, combine = (reduce_ops.prod, multiply) if product else (reduce_ops.sum, add)
    return apply_initial(
        _reduce(op, apply_where(x, where, product, caller), axis, dtype, keepdims), initial, combine, caller
    )


def sum(
    x: ArrayLike, /, axis: Axes | None = None, dtype: DTypeLike | None = None, out: Array | None = None,
    keepdims: bool = False, initial: ArrayLike | None = None, where: ArrayLike = True,
) -> Array:  # fmt: skip
    """The sum along `axis`, of the elements converted to `dtype`; booleans and integers default to 64 bits.

    As in the other reductions, `axis` defaults to all axes, and `keepdims` leaves them with length one. Only the
    elements at which `where` is true take part, along with any `initial`, and `out` takes the result. Without
    `dtype`, a wider `out` widens the arithmetic too. Half precision is reduced in float32 and rounded once.

    >>> print(xp.sum(xp.ones((2, 3), dtype=xp.int8), axis=1))
    [3 3]
    """
    x, axis, where = as_masked(x, axis, keepdims, where)
    if out is None and initial is None and where is True:
        return _reduce(reduce_ops.sum, x, axis, dtype, keepdims)
    x = cast_for_out(x, out, dtype, "sum")
    return write_out(sum_or_prod(False, x, axis, dtype, keepdims, initial, where, "sum"), out, "sum")


def prod(
    x: ArrayLike, /, axis: Axes | None = None, dtype: DTypeLike | None = None, out: Array | None = None,
    keepdims: bool = False, initial: ArrayLike | None = None, where: ArrayLike = True,
) -> Array:  # fmt: skip
    """The product along `axis`, of the elements converted to `dtype`; booleans and integers default to 64 bits."""
    x = cast_for_out(x, out, dtype, "prod")
    return write_out(sum_or_prod(True, x, axis, dtype, keepdims, initial, where, "prod"), out, "prod")


def _accumulate(
    op: reduce_ops.ReduceOp, x: ArrayLike, axis: int | None, dtype: DTypeLike | None, initial: bool, out: Array | None
) -> Array:
    caller = "cumulative_" + op.name
    x = as_array(cast_for_out(x, out, dtype, caller), caller)
    if axis is None and x.ndim > 1:
        raise ValueError(f"{caller}: axis is required for an array of more than one axis, got shape {x.shape}")
    initial = as_bool(initial, "include_initial", caller)
    x = x if x.ndim else reshape_to(x, (1,))
    result = _TOTAL_DTYPES[x.dtype][1] if dtype is None else _requested_dtype(x, dtype, caller)
    return scan(op, x, 0 if axis is None else as_axis(axis, x.ndim, caller), result, initial, caller)


def cumulative_sum(
    x: ArrayLike, /, *, axis: int | None = None, dtype: DTypeLike | None = None, include_initial: bool = False,
    out: Array | None = None,
) -> Array:  # fmt: skip
    """The running sum along `axis`, of the elements converted to `dtype`; booleans and integers default to 64 bits.

    `axis` can be left out for one axis, and a 0-d array counts as one of length one. `include_initial` puts a zero
    first. A GPU adds in a fixed tree and not from left to right: results repeat, but the running sum of
    non-negative floats can step down by a rounding error.

    >>> print(xp.cumulative_sum(xp.asarray([1, 2, 3]), include_initial=True))
    [0 1 3 6]
    """
    return write_out(_accumulate(reduce_ops.sum, x, axis, dtype, include_initial, out), out, "cumulative_sum")


def cumulative_prod(
    x: ArrayLike, /, *, axis: int | None = None, dtype: DTypeLike | None = None, include_initial: bool = False,
    out: Array | None = None,
) -> Array:  # fmt: skip
    """The running product along `axis`. The arguments are those of `cumulative_sum`, and the initial value is one.

    A GPU multiplies in a fixed tree, so the product of a run of neighbours can overflow where none from the start does.
    After a zero that gives NaN, as it can in `prod`.

    >>> print(xp.cumulative_prod(xp.asarray([1, 2, 3])))
    [1 2 6]
    """
    return write_out(_accumulate(reduce_ops.prod, x, axis, dtype, include_initial, out), out, "cumulative_prod")


def _extremum(
    x: Array, axis: Axes | None, out: Array | None, keepdims: bool, initial: ArrayLike | None, where: ArrayLike,
    caller: str, *, largest: bool,
) -> Array:  # fmt: skip
    x = cast_for_out(x, out, None, caller)
    if initial is None:
        raise ValueError(f"{caller}: where needs initial, the result where no element is chosen")
    first = as_initial(initial, x, caller)
    x = apply_where(x, where, first, caller)
    if not x.size:
        return add(sum(x, axis, x.dtype, None, keepdims), first)
    extreme, combine = (max, maximum) if largest else (min, minimum)
    return combine(extreme(x, axis, None, keepdims), first)


def max(
    x: ArrayLike, /, axis: Axes | None = None, out: Array | None = None, keepdims: bool = False,
    initial: ArrayLike | None = None, where: ArrayLike = True,
) -> Array:  # fmt: skip
    """The largest element along `axis`, or NaN if there is one. An empty axis, and `where`, need `initial`."""
    x = require_real(x, "max")
    if initial is None and where is True:
        result = reduce(reduce_ops.max, x, axis, keepdims, dtypes.compute_dtype(x.dtype), x.dtype, "max")
    else:
        result = _extremum(x, axis, out, keepdims, initial, where, "max", largest=True)
    return result if out is None else write_out(result, out, "max")


def min(
    x: ArrayLike, /, axis: Axes | None = None, out: Array | None = None, keepdims: bool = False,
    initial: ArrayLike | None = None, where: ArrayLike = True,
) -> Array:  # fmt: skip
    """The smallest element along `axis`, or NaN if there is one. An empty axis, and `where`, need `initial`."""
    x = require_real(x, "min")
    if initial is None and where is True:
        result = reduce(reduce_ops.min, x, axis, keepdims, dtypes.compute_dtype(x.dtype), x.dtype, "min")
    else:
        result = _extremum(x, axis, out, keepdims, initial, where, "min", largest=False)
    return result if out is None else write_out(result, out, "min")


def _mean_dtype(x: Array, dtype: DTypeLike | None, caller: str) -> DType:
    if dtype is None:
        return dtypes.inexact_dtype(x.dtype)
    result = _requested_dtype(x, dtype, caller)
    check_kind(result, "fc", "dtype", caller, "convert the result with astype")
    return result


def _masked_mean(x: Array, axis: Axes | None, keepdims: bool, where: ArrayLike, lost: float, caller: str) -> Array:
    """The sum of the chosen elements over their number less `lost`; NaN where that is not positive."""
    mask = as_mask(where, x, x.shape, caller)
    total = reduce(reduce_ops.sum, apply_where(x, mask, 0, caller), axis, keepdims, x.dtype, x.dtype, caller)
    freedom = sum(mask, axis, keepdims=keepdims)
    freedom = apply_where(freedom - lost, freedom > lost, math.nan, caller) if lost else freedom
    return total / cast(freedom, dtypes.real_part(x.dtype))


def compute_mean(
    x: ArrayLike, axis: Axes | None, dtype: DTypeLike | None, keepdims: bool, where: ArrayLike, caller: str
) -> Array:
    """The mean of the elements that `where` chooses."""
    x, axis, where = as_masked(x, axis, keepdims, where)
    if type(x) is not Array:
        x = as_array(x, caller, first_array((x, where)))
    result = None if dtype is None else _mean_dtype(x, dtype, caller)
    settings = None if axis is None else as_integers(axis, "axis", caller), bool(keepdims), result, caller
    return replay(_mean, settings, x) if where is True else replay(_mean_where, settings, x, as_array(where, caller, x))


def _mean_where(axis: Axes | None, keepdims: bool, dtype: DType | None, caller: str, x: Array, where: Array) -> Array:
    result = _mean_dtype(x, dtype, caller)
    return cast(_masked_mean(cast(x, dtypes.compute_dtype(result)), axis, keepdims, where, 0, caller), result)


def _mean(axis: Axes | None, keepdims: bool, dtype: DType | None, caller: str, x: Array) -> Array:
    result = _mean_dtype(x, dtype, caller)
    wide = dtypes.compute_dtype(result)
    total = reduce(reduce_ops.sum, x, axis, keepdims, wide, wide, caller)
    return cast(total / (x.size // builtins.max(total.size, 1)), result)


def mean(
    x: ArrayLike, /, axis: Axes | None = None, dtype: DTypeLike | None = None, out: Array | None = None,
    keepdims: bool = False, *, where: ArrayLike = True,
) -> Array:  # fmt: skip
    """The arithmetic mean along `axis`, in `dtype`; float64 for integers by default, and NaN for an empty axis."""
    if out is None:
        return compute_mean(x, axis, dtype, keepdims, where, "mean")
    x = cast_for_out(x, out, dtype, "mean")
    return write_out(compute_mean(x, axis, dtype, keepdims, where, "mean"), out, "mean")


def resolve_ddof(correction: float, ddof: float, caller: str) -> float:
    """The argument that the standard calls `correction` and NumPy `ddof`."""
    if not (isinstance(correction, _REALS) and isinstance(ddof, _REALS)):
        name, number = ("ddof", ddof) if isinstance(correction, _REALS) else ("correction", correction)
        raise TypeError(f"{caller}: {name} must be a real number, got {number!r}")
    if ddof and correction:
        raise ValueError(f"{caller}: ddof and correction mean the same, got {ddof} and {correction}; give one")
    return float(ddof or correction)


def _variance_about(
    centre: ArrayLike | None, x: Array, axis: Axes | None, lost: float, keepdims: bool, where: ArrayLike, caller: str
) -> Array:
    centre = _masked_mean(x, axis, True, where, 0, caller) if centre is None else as_array(centre, caller, x)
    if not broadcasts_to(centre.shape, x.shape):
        raise ValueError(f"{caller}: mean must broadcast to the shape {x.shape}, got {centre.shape}; use keepdims")
    gap = x - centre
    squares = real(gap) ** 2 + imag(gap) ** 2 if dtypes.kind(gap.dtype) == "c" else gap * gap
    return _masked_mean(squares, axis, keepdims, where, lost, caller)


def var_or_std(
    x: ArrayLike, axis: Axes | None, dtype: DTypeLike | None, lost: float, keepdims: bool, where: ArrayLike,
    centre: ArrayLike | None, caller: str, *, root: bool,
) -> Array:  # fmt: skip
    """The variance of the elements that `where` chooses, or with `root` their standard deviation."""
    if centre is None:
        x, axis, where = as_masked(x, axis, keepdims, where)
    if type(x) is not Array:
        x = as_array(x, caller, first_array((x, where, centre)))
    result = _mean_dtype(real(x) if x.dtype.kind == "c" else x, dtype, caller)
    if where is True and centre is None:
        axes = None if axis is None else as_integers(axis, "axis", caller)
        return replay(_var_or_std, (axes, lost, bool(keepdims), result, root, caller), x)
    x = cast(x, dtypes.promote((dtypes.working_dtype(x.dtype), dtypes.compute_dtype(dtypes.real_part(result)))))
    variance = _variance_about(centre, x, axis, lost, keepdims, where, caller)
    return cast(sqrt(variance) if root else variance, result)


def _var_or_std(
    axis: Axes | None, lost: float, keepdims: bool, result: DType, root: bool, caller: str, x: Array
) -> Array:
    parts = (real(x), imag(x)) if dtypes.kind(x.dtype) == "c" else (x,)
    wide = dtypes.compute_dtype(dtypes.real_part(result))
    first, *rest = (reduce(reduce_ops.deviations, part, axis, keepdims, wide, wide, caller) for part in parts)
    freedom = x.size // builtins.max(first.size, 1) - lost
    variance = builtins.sum(rest, first) / (freedom if freedom > 0 and x.size else math.nan)
    return cast(sqrt(variance) if root else variance, result)


def var(
    x: ArrayLike, /, axis: Axes | None = None, dtype: DTypeLike | None = None, out: Array | None = None,
    ddof: float = 0, keepdims: bool = False, *, correction: float = 0.0, where: ArrayLike = True,
    mean: ArrayLike | None = None,
) -> Array:  # fmt: skip
    """The variance along `axis`: the squared distances from the mean, over their number less `correction` or `ddof`.

    It takes one pass and is stable at a large mean. Where the divisor is not positive the result is NaN. `mean`, if
    it is known, has the shape that `keepdims` gives; `where` without it takes two passes.

    >>> float(xp.var(xp.asarray([1.0, 2.0, 3.0]), correction=1))
    1.0
    """
    x, lost = cast_for_out(x, out, dtype, "var"), resolve_ddof(correction, ddof, "var")
    return write_out(var_or_std(x, axis, dtype, lost, keepdims, where, mean, "var", root=False), out, "var")


def std(
    x: ArrayLike, /, axis: Axes | None = None, dtype: DTypeLike | None = None, out: Array | None = None,
    ddof: float = 0, keepdims: bool = False, *, correction: float = 0.0, where: ArrayLike = True,
    mean: ArrayLike | None = None,
) -> Array:  # fmt: skip
    """The standard deviation along `axis`: the square root of `var`."""
    x, lost = cast_for_out(x, out, dtype, "std"), resolve_ddof(correction, ddof, "std")
    return write_out(var_or_std(x, axis, dtype, lost, keepdims, where, mean, "std", root=True), out, "std")


def product_of_others(x: Array, axes: tuple[int, ...]) -> Array:
    """For each element, the product of the others along `axes`. It does not divide, so zeros need no care."""
    order = (*(axis for axis in range(x.ndim) if axis not in axes), *axes)
    moved = permute(x, order)
    rows = reshape_to(moved, (*moved.shape[: x.ndim - len(axes)], math.prod(x.shape[axis] for axis in axes)))
    before, after = (cumulative_prod(y, axis=-1, include_initial=True)[..., :-1] for y in (rows, rows[..., ::-1]))
    return unpermute(reshape_to(before * after[..., ::-1], moved.shape), order)
