"""The projection onto the probability simplex."""

from .._array.arguments import as_float_array
from .._array.array import Array, ArrayLike
from .._array.record import arange_like, cast, clone, to_compute_dtype
from .._array.slicing import along
from .._array.tape import requires_grad, with_custom_vjp
from .._core.arguments import as_axis
from .._layers.catalog import listed
from .._standard.elementwise import maximum
from .._standard.searching import where
from .._standard.sorting import sort
from .._standard.statistical import cumulative_sum, max, sum

__all__ = ["sparsemax"]


@listed("floats", "input")
def sparsemax(input: ArrayLike, dim: int = -1) -> Array:
    """The nearest probability vector to each row along `dim`: like `softmax`, but small elements give exactly 0.

    A row with NaN or +inf, or of -inf alone, gives NaN.

    >>> print(xp.nn.sparsemax(xp.asarray([1.0, 0.5, -1.0])))
    [0.75 0.25 0.  ]
    """
    x = as_float_array(input, "input", "sparsemax")
    if not x.ndim:
        return sparsemax(x[None], dim)[0]
    axis = as_axis(dim, x.ndim, "sparsemax")
    if not x.size:
        return clone(x)
    if requires_grad(x):
        return with_custom_vjp("sparsemax", [x], lambda: ([y := sparsemax(x, axis)], (y, axis)), _sparsemax_vjp)[0]
    peak = to_compute_dtype(max(x, axis, keepdims=True))
    # Nothing more than 1 below the peak is kept, and clipping the rest keeps infinities out of the sums.
    totals = cumulative_sum(maximum(to_compute_dtype(sort(x, axis, descending=True)) - peak, -2), axis=axis)
    counts = cast(along(arange_like(x.shape[axis], x), axis, x.ndim) + 1, peak.dtype)
    # Keeping the first k elements needs the threshold (total - 1) / k, and the right k has the largest.
    return cast(maximum(to_compute_dtype(x) - peak - max((totals - 1) / counts, axis, keepdims=True), 0), x.dtype)


def _sparsemax_vjp(residuals: tuple[Array, int], wanted: object, g: Array) -> list[Array]:
    y, axis = residuals
    kept, g = y != 0, to_compute_dtype(g)
    mean = sum(where(kept, g, 0), axis, keepdims=True) / sum(kept, axis, g.dtype, keepdims=True)
    return [where(kept, g - mean, 0)]
