"""Sums of exponentials along axes, as composites. They take complex arrays too, and integers give float64."""

from __future__ import annotations

import math
from typing import Literal, overload

from ..._array.array import Array, ArrayLike, as_scalar
from ..._array.record import cast, reshape_to
from ..._array.reduce import reduce
from ..._array.tape import detach, requires_grad
from ..._array.transfer import as_array, as_arrays
from ..._array.ufuncs import mul_no_nan
from ..._core import dtypes, reduce_ops
from ..._core.arguments import as_axes
from ..._core.dtypes import DType
from ..._core.layout import Axes, broadcast_shapes
from ..._special.declare import promoted_dtype
from ..._standard.elementwise import abs, exp, isfinite, log, log1p, real, sign
from ..._standard.manipulation import squeeze
from ..._standard.searching import where
from ..._standard.statistical import sum


def _working(x: ArrayLike, axis: Axes | None, caller: str) -> tuple[Array, tuple[int, ...], DType]:
    x = as_array(x, caller)
    return cast(x, dtypes.working_dtype(x.dtype)), as_axes(axis, x.ndim, caller), dtypes.inexact_dtype(x.dtype)


def _peak(x: Array, axes: tuple[int, ...], caller: str) -> Array:
    """The largest real part. It cancels in every result, so it is a constant."""
    x = detach(x) if requires_grad(x) else x
    x = real(x) if dtypes.kind(x.dtype) == "c" else x
    return reduce(reduce_ops.max if x.size else reduce_ops.sum, x, axes, True, x.dtype, x.dtype, caller)


def _finite_peak(x: Array, axes: tuple[int, ...], caller: str) -> Array:
    peak = _peak(x, axes, caller)
    return where(isfinite(peak), peak, 0)


def _log_total(shifted: Array, weights: Array | None, axes: tuple[int, ...], *, signed: bool) -> tuple[Array, Array]:
    """The logarithm of the sum of the exponentials, of its size if `signed`, and the sum itself.

    The terms at the peak are added apart from the rest, which would otherwise be lost in rounding beside a 1.
    """
    at_peak, terms = shifted == 0, exp(shifted)
    if weights is not None:
        terms = (
            where(weights == 0, mul_no_nan(weights, terms), weights * terms)
            if requires_grad(weights)
            else weights * terms
        )
    most = sum(where(at_peak, terms, 0), axis=axes, keepdims=True)
    rest = sum(where(at_peak, 0, terms), axis=axes, keepdims=True)
    total = most + rest
    if requires_grad(most):
        rest = rest + (most - 1)  # This adds zero where it is used, and the derivative of the terms at the peak.
    near, far = (real(log1p(rest)), log(abs(total))) if signed else (log1p(rest), log(total))
    return where((most == 1) & (abs(rest) < 0.5), near, far), total


@overload
def logsumexp(
    a: ArrayLike,
    axis: Axes | None = ...,
    b: ArrayLike | None = ...,
    keepdims: bool = ...,
    return_sign: Literal[False] = ...,
) -> Array: ...
@overload
def logsumexp(
    a: ArrayLike, axis: Axes | None = ..., b: ArrayLike | None = ..., keepdims: bool = ..., return_sign: bool = ...
) -> Array | tuple[Array, Array]: ...
def logsumexp(
    a: ArrayLike,
    axis: Axes | None = None,
    b: ArrayLike | None = None,
    keepdims: bool = False,
    return_sign: bool = False,
) -> Array | tuple[Array, Array]:
    """`log(sum(b * exp(a)))` along `axis`, by default all axes, without overflow; -inf for an empty axis.

    An element whose weight in `b` is 0 adds nothing, even if it is NaN. A negative real sum gives NaN, unless
    `return_sign` asks for the pair of the logarithm of its size, and its sign.

    >>> round(float(xp.special.logsumexp(xp.asarray([1000.0, 1000.0]))), 4)
    1000.6931
    """
    given = (a,) if b is None else (a, b)
    arrays = as_arrays(given, "logsumexp")
    dtype = dtypes.inexact_dtype(promoted_dtype(given, arrays))
    shape = broadcast_shapes([x.shape for x in arrays], "logsumexp")
    x, *others = (cast(x, dtypes.compute_dtype(dtype)) for x in arrays)
    weights = others[0] if others else None
    whole = x = x if shape else reshape_to(x, (1,))
    if weights is not None:
        x = where(weights == 0, -math.inf, x)
    axes = as_axes(axis, x.ndim, "logsumexp")
    peak = _finite_peak(x, axes, "logsumexp")
    if weights is not None and requires_grad(weights):
        # A weight of zero has a derivative too, unless the element that it hides is not finite.
        x = where(isfinite(whole), whole, x)
    logarithm, total = _log_total(x - peak, weights, axes, signed=return_sign)

    def finished(result: Array, dtype: DType) -> Array:
        return as_scalar(cast(result if keepdims else squeeze(result, axes), dtype))

    if return_sign:
        return finished(logarithm + peak, dtypes.real_part(dtype)), finished(sign(total), dtype)
    return finished(logarithm + peak, dtype)


def softmax(x: ArrayLike, axis: Axes | None = None) -> Array:
    """`exp(x) / sum(exp(x))` along `axis`, by default all axes, without overflow.

    >>> print(xp.special.softmax(xp.asarray([[1000.0, 1000.0], [0.0, -xp.inf]]), axis=1))
    [[0.5 0.5]
     [1.  0. ]]
    """
    x, axes, dtype = _working(x, axis, "softmax")
    terms = exp(x - _peak(x, axes, "softmax"))
    return cast(terms / sum(terms, axis=axes, keepdims=True), dtype)


def log_softmax(x: ArrayLike, axis: Axes | None = None) -> Array:
    """`log(softmax(x, axis))`, accurate where the softmax is near 0 or 1."""
    x, axes, dtype = _working(x, axis, "log_softmax")
    shifted = x - _finite_peak(x, axes, "log_softmax")
    return cast(shifted - _log_total(shifted, None, axes, signed=False)[0], dtype)
