"""Dividing by a norm: of a whole row, or of neighbouring channels."""

import functools
import operator

from .._array.arguments import as_float_array, require_ndim
from .._array.array import Array, ArrayLike, view
from .._array.outputs import write_out
from .._array.record import cast, clone, constant, copy_to_layout, to_compute_dtype
from .._array.slicing import cut
from .._core.arguments import as_axes, as_count, as_float
from .._core.layout import Axes, with_length
from .._layers.catalog import listed
from .._standard.elementwise import maximum, sqrt
from .._standard.manipulation import concat
from .._standard.norms import vector_norm
from .._standard.statistical import sum

__all__ = ["local_response_norm", "normalize"]

#: A window of up to this many channels is summed as shifted views, in the kernel that uses the sum.
_SHORT_WINDOW = 9


@listed("floats", "input")
def normalize(input: ArrayLike, p: float = 2.0, dim: Axes = 1, eps: float = 1e-12, out: Array | None = None) -> Array:
    """`input` over its `p`-norm along `dim`, or over `eps` if that is larger.

    >>> print(xp.nn.normalize(xp.asarray([[3.0, 4.0]])))
    [[0.6 0.8]]
    """
    x = as_float_array(input, "input", "normalize")
    order, least = as_float(p, "p", "normalize"), as_float(eps, "eps", "normalize")
    axes, wide = as_axes(dim, x.ndim or 1, "normalize")[: x.ndim], to_compute_dtype(x)
    if not x.size:
        return write_out(clone(x), out, "normalize")
    if order == 2:
        norm = sqrt(sum(wide * wide, axes, keepdims=True))
    else:
        norm = vector_norm(wide, axis=axes, keepdims=True, ord=order)
    return write_out(cast(wide / maximum(norm, least), x.dtype), out, "normalize")


@listed("floats", "input")
def local_response_norm(input: ArrayLike, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> Array:
    """`input / (k + alpha * m) ** beta`, for the shape (N, C, ...).

    `m` is the mean of the squares in a window of `size` channels, which counts those beyond the ends as zeros.
    """
    caller = "local_response_norm"
    x, size = as_float_array(input, "input", caller), as_count(size, "size", caller, 1)
    alpha, beta, k = as_float(alpha, "alpha", caller), as_float(beta, "beta", caller), as_float(k, "k", caller)
    require_ndim(x, 3, "input", caller, or_more=True)
    if not x.size:
        return clone(x)
    wide, channels = to_compute_dtype(x), x.shape[1]
    before, after = (min(n, channels - 1) for n in (size // 2, (size - 1) // 2))
    first, last = (constant(0, with_length(x.shape, 1, n), wide.dtype, x) for n in (before, after))
    squares, window = concat([first, wide * wide, last], axis=1), before + after + 1
    if window <= _SHORT_WINDOW:
        total = functools.reduce(operator.add, (cut(squares, 1, i, i + channels) for i in range(window)))
    else:
        strides = squares._layout.strides
        total = sum(view(squares, (*x.shape, window), (*strides, strides[1])), -1)
    return copy_to_layout(wide * (total * (alpha / size) + k) ** -beta, x._layout.compact())
