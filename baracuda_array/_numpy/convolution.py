"""Convolution and correlation of vectors.

Both sum the products directly. An FFT would spread one NaN over the whole result, give small elements the absolute
error of the largest, and round integers.
"""

from __future__ import annotations

import functools
import operator

from .._array.array import Array, ArrayLike
from .._array.record import cast, constant, current_context, flatten
from .._array.tape import requires_grad, with_custom_vjp
from .._array.transfer import as_arrays
from .._core import dtypes
from .._core.arguments import as_choice
from .._primitives.correlate.op import sliding_dot
from .._standard import statistical
from .._standard.elementwise import conjugate_if_complex
from .._standard.manipulation import concat

__all__ = ["convolve", "correlate"]

#: Up to this many taps the result is a sum of shifted slices, which fuses with the ops around it.
MOST_FUSED_TAPS = 8


def _shifted_sum(signal: Array, taps: Array, first: int, length: int) -> Array:
    """`sliding_dot` as maps. The products are padded, since padding the signal would make NaN of an infinite tap."""
    terms = []
    for j in range(taps.size):
        low, high = max(0, first + j), min(signal.size, first + j + length)
        terms.append(_window(signal[low:high] * taps[j, ...], first + j - low, length))
    return functools.reduce(operator.add, terms)


def _window(x: Array, first: int, length: int) -> Array:
    """So many elements from `first` on, with zeros beyond the ends."""
    low, high = max(0, first), min(x.size, first + length)
    before, after = (constant(0, (n,), x.dtype, x) for n in (low - first, first + length - high))
    return concat([before, x[low:high], after]) if before.size or after.size else x[low:high]


def _sliding_dot_with_vjp(signal: Array, taps: Array, first: int, length: int) -> Array:
    """`sliding_dot` with its derivative, in which the work is again the product of the lengths."""
    n, k = signal.size, taps.size
    if n < k:
        return _sliding_dot_with_vjp(taps[::-1], signal[::-1], first + k - n, length)
    if not requires_grad(signal, taps):
        return sliding_dot(signal, taps, first, length)

    def backward(kept: tuple[Array, Array], wanted: tuple[bool, bool], g: Array) -> tuple[Array | None, Array | None]:
        return (
            _sliding_dot_with_vjp(g, kept[1][::-1], 1 - first - k, n) if wanted[0] else None,
            _sliding_dot_with_vjp(kept[0], g, first, k) if wanted[1] else None,
        )

    def forward() -> tuple[list[Array], tuple[Array, Array]]:
        return [_sliding_dot_with_vjp(signal, taps, first, length)], (signal, taps)

    return with_custom_vjp("correlate", [signal, taps], forward, backward)[0]


def _convolve_or_correlate(a: ArrayLike, v: ArrayLike, mode: str, caller: str, *, correlation: bool) -> Array:
    as_choice(mode, ("full", "same", "valid"), "mode", caller)
    x, y = as_arrays((a, v), caller)
    if x.ndim > 1 or y.ndim > 1 or not x.size or not y.size:
        raise ValueError(
            f"{caller}: both arrays must be vectors that are not empty, got shapes {x.shape} and {y.shape}"
        )
    dtype = dtypes.promote((x.dtype, y.dtype))
    x, y = (cast(flatten(item), dtypes.compute_dtype(dtype)) for item in (x, y))
    if correlation:
        y = conjugate_if_complex(y)[::-1]
    signal, taps = (x, y[::-1]) if x.size >= y.size else (y, x[::-1])
    n, k = signal.size, taps.size
    # Where the middle is between two places, NumPy's correlation takes the later if it has swapped its operands.
    middle = (k - 1) // 2 if correlation and x.size < y.size else k // 2
    first, length = {"full": (1 - k, n + k - 1), "same": (-middle, n), "valid": (0, n - k + 1)}[mode]
    if k <= MOST_FUSED_TAPS and current_context(x).limit:
        result = _shifted_sum(signal, taps, first, length)
    elif length == 1:
        result = statistical.sum(signal * taps, keepdims=True)
    else:
        result = _sliding_dot_with_vjp(signal, taps, first, length)
    return cast(result, dtype)


def convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> Array:
    """The discrete convolution of two vectors, in their promoted dtype. The work is the product of their lengths.

    "full" gives every overlap, "same" the middle part of the longer one's length, and "valid" the whole overlaps.

    >>> print(xp.convolve(xp.asarray([1, 2, 3]), [1, 1]))
    [1 3 5 3]
    """
    return _convolve_or_correlate(a, v, mode, "convolve", correlation=False)


def correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> Array:
    """The sums of `a[n + k] * conj(v[n])` over `n`, for the shifts `k` that `mode` selects as in `convolve`."""
    return _convolve_or_correlate(a, v, mode, "correlate", correlation=True)
