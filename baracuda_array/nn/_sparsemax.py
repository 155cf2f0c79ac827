"""The projection onto the probability simplex."""

from __future__ import annotations

from .._core.arguments import as_axis
from .._extras.catalog import listed
from .._ops.array import Array, ArrayLike
from .._ops.record import converted, copied, indices, widened
from .._ops.slicing import along
from .._ops.tape import tracked, with_derivative
from .._standard.elementwise import maximum
from .._standard.searching import where
from .._standard.sorting import sort
from .._standard.statistical import cumulative_sum, max, sum
from ._arguments import floats

__all__ = ["sparsemax"]


@listed("floats", "input")
def sparsemax(input: ArrayLike, dim: int = -1) -> Array:
    """The nearest probability vector to each row along `dim`: like `softmax`, but small elements give exactly 0.

    A row with NaN or +inf, or of -inf alone, gives NaN.

    >>> print(xp.nn.sparsemax(xp.asarray([1.0, 0.5, -1.0])))
    [0.75 0.25 0.  ]
    """
    x = floats(input, "input", "sparsemax")
    if not x.ndim:
        return sparsemax(x[None], dim)[0]
    axis = as_axis(dim, x.ndim, "sparsemax")
    if not x.size:
        return copied(x)
    if tracked(x):
        return with_derivative("sparsemax", [x], lambda: ([y := sparsemax(x, axis)], (y, axis)), _backward)[0]
    peak = widened(max(x, axis, keepdims=True))
    # Nothing more than 1 below the peak is kept, and clipping the rest keeps infinities out of the sums.
    totals = cumulative_sum(maximum(widened(sort(x, axis, descending=True)) - peak, -2), axis=axis)
    counts = converted(along(indices(x.shape[axis], x), axis, x.ndim) + 1, peak.dtype)
    # Keeping the first k elements needs the threshold (total - 1) / k, and the right k has the largest.
    return converted(maximum(widened(x) - peak - max((totals - 1) / counts, axis, keepdims=True), 0), x.dtype)


def _backward(residuals: tuple[Array, int], wanted: object, g: Array) -> list[Array]:
    y, axis = residuals
    kept, g = y != 0, widened(g)
    mean = sum(where(kept, g, 0), axis, keepdims=True) / sum(kept, axis, g.dtype, keepdims=True)
    return [where(kept, g - mean, 0)]
