"""Ranges, weighted means and covariances."""

import math
import numbers
from typing import Literal, overload

from .._array.arguments import as_array_or_host, require_real
from .._array.array import Array, ArrayLike, as_mutable, broadcast_view
from .._array.outputs import dtype_for_out, write_out
from .._array.record import cast, clone, constant, reshape_to
from .._array.tape import straight_through
from .._array.transfer import as_array, first_array
from .._core import dtypes
from .._core.arguments import as_axes, check_kind
from .._core.dtypes import DTypeLike
from .._core.layout import Axes
from .._standard import statistical
from .._standard.elementwise import clip, conjugate_if_complex, floor, imag, maximum, real, sqrt
from .._standard.integers import exact_difference
from .._standard.manipulation import concat
from .._standard.matrices import diagonal
from .._standard.utility import any_true
from .reduction_rows import align_weights

__all__ = ["average", "corrcoef", "cov", "ptp"]


def ptp(a: ArrayLike, axis: Axes | None = None, out: Array | None = None, keepdims: bool = False) -> Array:
    """The largest element along `axis` less the smallest, in the array's dtype, where integers can wrap.

    An `out` of a wider dtype widens the subtraction.
    """
    x = require_real(a, "ptp")
    check_kind(x.dtype, "iuf", "a", "ptp")
    axes = as_axes(axis, x.ndim, "ptp")
    high, low = (extreme(x, axis=axes, keepdims=keepdims) for extreme in (statistical.max, statistical.min))
    dtype = dtype_for_out(x.dtype, out, "ptp")
    if dtypes.kind(dtype) == "f" != dtypes.kind(x.dtype):
        return write_out(exact_difference(high, low), out, "ptp")
    return write_out(cast(high, dtype) - low, out, "ptp")


@overload
def average(
    a: ArrayLike, axis: Axes | None = None, weights: ArrayLike | None = None, returned: Literal[False] = False, *,
    keepdims: bool = False,
) -> Array: ...  # fmt: skip
@overload
def average(
    a: ArrayLike, axis: Axes | None = None, weights: ArrayLike | None = None, returned: bool = False, *,
    keepdims: bool = False,
) -> Array | tuple[Array, Array]: ...  # fmt: skip
def average(
    a: ArrayLike, axis: Axes | None = None, weights: ArrayLike | None = None, returned: bool = False, *,
    keepdims: bool = False,
) -> Array | tuple[Array, Array]:  # fmt: skip
    """The mean along `axis`, with `weights` of the shape of `a` or of its axes `axis`.

    With `returned` the sums of the weights come second. With weights the call waits for the device, to raise
    ZeroDivisionError if a sum is zero.

    >>> float(xp.average(xp.asarray([1, 4]), weights=[2, 1]))
    2.0
    """
    x = as_array(a, "average", first_array((a, weights)))
    axes = as_axes(axis, x.ndim, "average")
    if weights is None:
        mean = statistical.mean(x, axis=axes, keepdims=keepdims)
        count = math.prod(x.shape[one] for one in axes)
        return (mean, constant(count, mean.shape, mean.dtype, x)) if returned else mean
    shares = align_weights(as_array(weights, "average", x), x, None if axis is None else axes, "average")
    dtype = dtypes.promote((dtypes.inexact_dtype(x.dtype), shares.dtype))
    x, shares = (cast(item, dtypes.compute_dtype(dtype)) for item in (x, shares))
    total = statistical.sum(shares, axis=axes, keepdims=keepdims)
    if any_true(total == 0):
        raise ZeroDivisionError("average: the weights sum to zero")
    mean = cast(statistical.sum(x * shares, axis=axes, keepdims=keepdims) / total, dtype)
    return (mean, clone(broadcast_view(total, mean.shape), dtype)) if returned else mean


def _stack_variables(
    m: ArrayLike, y: ArrayLike | None, rowvar: bool, dtype: DTypeLike | None, like: Array | None, caller: str
) -> tuple[Array, dtypes.DType]:
    """A matrix with a row for each variable, in the dtype of the arithmetic, and the dtype of the result."""
    parts = [as_array(item, caller, like) for item in ((m,) if y is None else (m, y))]
    if any(part.ndim > 2 for part in parts):
        raise ValueError(f"{caller}: the data can have at most 2 axes, got {' and '.join(str(x.shape) for x in parts)}")
    natural = dtypes.promote((dtypes.float64, *(part.dtype for part in parts)))
    result = natural if dtype is None else dtypes.as_dtype(dtype, caller)
    if dtypes.kind(result) not in (dtypes.kind(natural), "c"):
        raise TypeError(f"{caller}: dtype {result} cannot hold a result that would be {natural}")
    rows = [reshape_to(x, (1, x.size)) if x.ndim < 2 else x if rowvar else x.T for x in parts]
    if y is not None and not rowvar and parts[1].ndim == 2 and len(parts[1]) == 1:
        rows[1] = parts[1]  # NumPy takes a single row of `y` for a variable.
    if len({x.shape[1] for x in rows}) > 1:
        raise ValueError(f"{caller}: the numbers of observations differ, got {rows[0].shape[1]} and {rows[1].shape[1]}")
    return cast(rows[0] if y is None else concat(rows), dtypes.compute_dtype(result)), result


def _observation_weights(weights: ArrayLike, name: str, x: Array, *, whole: bool) -> Array:
    given = as_array_or_host(weights, "cov")
    result = cast(require_real(given, "cov", x), dtypes.real_part(x.dtype))
    if result.shape != x.shape[1:]:
        raise RuntimeError(f"cov: {name} must have one entry for each of {x.shape[1]} observations, got {result.shape}")
    fractions = whole and dtypes.kind(given.dtype) == "f"
    if fractions and any_true(given != (floor(given) if isinstance(given, Array) else given.round())):
        raise TypeError("cov: fweights must be whole numbers; aweights can be fractions")
    if any_true(given < 0):
        raise ValueError(f"cov: {name} cannot be negative")
    return result


def _covariance(x: Array, lost: int, frequencies: Array | None, trust: Array | None) -> Array:
    weights = trust if frequencies is None else frequencies if trust is None else frequencies * trust
    freedom: Array | float
    if weights is None:
        weighted = centred = x - statistical.mean(x, axis=1, keepdims=True)
        freedom = float(max(x.shape[1] - lost, 0))
    else:
        total = statistical.sum(weights)
        if any_true(total == 0):
            raise ZeroDivisionError("cov: the weights sum to zero")
        centred = x - statistical.sum(x * weights, axis=1, keepdims=True) / total
        weighted = centred * weights
        freedom = maximum(total - (lost if trust is None else lost * statistical.sum(weights * trust) / total), 0)
    return centred @ conjugate_if_complex(weighted).T / freedom


def _to_result(matrix: Array, dtype: dtypes.DType) -> Array:
    return cast(reshape_to(matrix, ()) if matrix.size == 1 else matrix, dtype)


def cov(
    m: ArrayLike, y: ArrayLike | None = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None,
    fweights: ArrayLike | None = None, aweights: ArrayLike | None = None, *, dtype: DTypeLike | None = None,
) -> Array:  # fmt: skip
    """The covariance matrix of the rows of `m` and `y`, or of their columns if `rowvar` is false; 0-d for one variable.

    The divisor is the number of observations less `ddof`, which defaults to 1, or with `bias` to 0. `fweights` count
    repeats of each observation and `aweights` give their importance; checking either waits for the device. The
    arithmetic is in double precision unless `dtype` says otherwise.

    >>> float(xp.cov(xp.asarray([1, 2, 3])))
    1.0
    """
    if ddof is not None and not (isinstance(ddof, numbers.Real) and float(ddof).is_integer()):
        raise ValueError(f"cov: ddof must be an integer, got {ddof!r}")
    x, result = _stack_variables(m, y, rowvar, dtype, first_array((m, y, fweights, aweights)), "cov")
    frequencies = None if fweights is None else _observation_weights(fweights, "fweights", x, whole=True)
    trust = None if aweights is None else _observation_weights(aweights, "aweights", x, whole=False)
    return as_mutable(_to_result(_covariance(x, int(not bias if ddof is None else ddof), frequencies, trust), result))


def corrcoef(x: ArrayLike, y: ArrayLike | None = None, rowvar: bool = True, *, dtype: DTypeLike | None = None) -> Array:
    """Pearson's correlation coefficients, kept between -1 and 1, of the variables that `cov` would take."""
    rows, result = _stack_variables(x, y, rowvar, dtype, first_array((x, y)), "corrcoef")
    matrix = _covariance(rows, 1, None, None)
    spread = sqrt(real(diagonal(matrix)))
    matrix = matrix / spread[:, None] / spread
    bounded = _clip_correlation(real(matrix))
    return _to_result(bounded + 1j * _clip_correlation(imag(matrix)) if dtypes.kind(result) == "c" else bounded, result)


def _clip_correlation(r: Array) -> Array:
    """Correlations without the excess that rounding gave them. That is no part of their derivatives."""
    return straight_through(r, clip(r, -1, 1))
