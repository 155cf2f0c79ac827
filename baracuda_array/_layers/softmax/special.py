"""The softmax family with SciPy's arguments. They take complex arrays too, and integers give float64."""

import math
from typing import Literal, overload

from ..._array.array import Array, ArrayLike, as_scalar
from ..._array.bind import bind
from ..._array.record import cast, reshape_to, to_compute_dtype
from ..._array.tape import requires_grad
from ..._array.transfer import as_array, as_arrays
from ..._core import dtypes
from ..._core.arguments import as_axes
from ..._core.dtypes import DType
from ..._core.layout import Axes, broadcast_shapes
from ..._special.declare import promoted_dtype
from ..._standard.elementwise import isfinite, sign
from ..._standard.manipulation import squeeze
from ..._standard.searching import where
from .composite import finite_peak_of, precise_log_total
from .descriptor import SoftmaxKind
from .op import LOGSUMEXP, SOFTMAX

__all__ = ["log_softmax", "logsumexp", "softmax"]


def _softmax(kind: SoftmaxKind, x: ArrayLike, axis: Axes | None) -> Array:
    x = as_array(x, kind)
    x, axes = cast(x, dtypes.inexact_dtype(x.dtype)), tuple(sorted(as_axes(axis, x.ndim, kind)))
    # The derivative is made from the result, which must not have been rounded to half precision.
    wide = to_compute_dtype(x) if requires_grad(x) else x
    return cast(bind(SOFTMAX, wide, kind=kind, axes=axes, precise=kind == "log_softmax")[0], x.dtype)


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
    x = arrays[0] if shape else reshape_to(arrays[0], (1,))
    axes = tuple(sorted(as_axes(axis, len(shape) or 1, "logsumexp")))

    def finish(result: Array, dtype: DType) -> Array:
        return as_scalar(cast(result if keepdims else squeeze(result, axes), dtype))

    if b is None and not return_sign:
        return finish(bind(LOGSUMEXP, cast(x, dtype), axes=axes, precise=True)[0], dtype)
    whole = x = cast(x, dtypes.compute_dtype(dtype))
    weights = None if b is None else cast(arrays[1], x.dtype)
    if weights is not None:
        x = where(weights == 0, -math.inf, x)
    peak = finite_peak_of(x, axes)
    if requires_grad(weights):
        # A weight of zero has a derivative too, unless the element that it hides is not finite.
        x = where(isfinite(whole), whole, x)
    logarithm, total = precise_log_total(x - peak, axes, weights, signed=return_sign)
    if return_sign:
        return finish(logarithm + peak, dtypes.real_part(dtype)), finish(sign(total), dtype)
    return finish(logarithm + peak, dtype)


def softmax(x: ArrayLike, axis: Axes | None = None) -> Array:
    """`exp(x) / sum(exp(x))` along `axis`, by default all axes, without overflow.

    >>> print(xp.special.softmax(xp.asarray([[1000.0, 1000.0], [0.0, -xp.inf]]), axis=1))
    [[0.5 0.5]
     [1.  0. ]]
    """
    return _softmax("softmax", x, axis)


def log_softmax(x: ArrayLike, axis: Axes | None = None) -> Array:
    """`log(softmax(x, axis))`, accurate where the softmax is near 0 or 1."""
    return _softmax("log_softmax", x, axis)
