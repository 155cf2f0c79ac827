"""Discrete cosine and sine transforms with SciPy's conventions, each as one FFT between two fused maps."""

import functools
import math
from collections.abc import Callable, Sequence

from .._array.array import Array, ArrayLike
from .._array.record import arange_like, cast, reshape_to
from .._core import dtypes
from .._core.layout import Axes
from .._standard.creation import zeros_like
from .._standard.elementwise import exp, imag, real
from .._standard.fourier import as_nd_arguments, crop_or_pad, fft, irfft, prepare_input, rfft, signal_lengths
from .._standard.manipulation import concat, moveaxis, stack
from .._standard.searching import where

__all__ = ["dct", "dctn", "dst", "dstn", "idct", "idctn", "idst", "idstn"]


# The helpers transform the last axis of a real array, without scaling.


def _twiddle_factors(like: Array, count: int, step: float, start: float = 0.0) -> Array:
    """`exp(i pi (start + step k))` for k below `count`. The angles are in double precision whatever the dtype."""
    angles = (arange_like(count, like) * step + start) * math.pi
    return cast(exp(angles * 1j), dtypes.promote((like.dtype,), (complex,)))


def _alternate_signs(x: Array) -> Array:
    return where(arange_like(x.shape[-1], x) & 1 == 1, -x, x)


def _cosine_1(x: Array) -> Array:
    return real(rfft(concat([x, x[..., -2:0:-1]], -1)))


def _cosine_2(x: Array) -> Array:
    # Makhoul's order, the even elements and then the odd ones backwards, needs no more than n points.
    n = x.shape[-1]
    half = rfft(concat([x[..., ::2], x[..., 1::2][..., ::-1]], -1)) * _twiddle_factors(x, n // 2 + 1, -0.5 / n)
    return concat([real(half), -imag(half[..., (n - 1) // 2 : 0 : -1])], -1) * 2


def _cosine_3(x: Array) -> Array:
    *batch, n = x.shape
    mirror = concat([zeros_like(x[..., :1]), x[..., ::-1][..., : n // 2]], -1)
    shuffled = irfft((x[..., : n // 2 + 1] - 1j * mirror) * _twiddle_factors(x, n // 2 + 1, 0.5 / n), n, norm="forward")
    pairs = (n + 1) // 2
    interleaved = stack([shuffled[..., :pairs], shuffled[..., ::-1][..., :pairs]], -1)
    return reshape_to(interleaved, (*batch, 2 * pairs))[..., :n]


def _cosine_4(x: Array) -> Array:
    n = x.shape[-1]
    shuffled = concat([x[..., ::2], -x[..., 1::2][..., ::-1]], -1)
    return real(fft(shuffled * _twiddle_factors(x, n, -1 / n)) * _twiddle_factors(x, n, -0.5 / n, -0.25 / n)) * 2


def _sine_1(x: Array) -> Array:
    zero = zeros_like(x[..., :1])
    return imag(rfft(concat([zero, -x, zero, x[..., ::-1]], -1))[..., 1:-1])


#: For each type: its unscaled form, and the ends of its input and of its output that `orthogonalize` rescales.
_COSINES: dict[int, tuple[Callable[[Array], Array], tuple[int, ...], tuple[int, ...]]] = {
    1: (_cosine_1, (0, -1), (0, -1)),
    2: (_cosine_2, (), (0,)),
    3: (_cosine_3, (0,), ()),
    4: (_cosine_4, (), ()),
}


def _scale_ends(x: Array, ends: tuple[int, ...], factor: float) -> Array:
    for end in ends:
        x = where(arange_like(x.shape[-1], x) == end % x.shape[-1], x * factor, x)
    return x


def _transform_last_axis(x: Array, sine: bool, type: int, orthogonalize: bool) -> Array:
    if sine and type == 1:
        return _sine_1(x)
    if sine and type == 2:
        return _transform_last_axis(_alternate_signs(x), False, type, orthogonalize)[..., ::-1]
    if sine:
        return _alternate_signs(_transform_last_axis(x[..., ::-1], False, type, orthogonalize))
    form, inputs, outputs = _COSINES[type]
    if not orthogonalize:
        return form(x)
    return _scale_ends(form(_scale_ends(x, inputs, math.sqrt(2))), outputs, math.sqrt(0.5))


def _transform(
    x: ArrayLike, type: int, s: Sequence[int] | None, axes: Axes | None, norm: str | None, orthogonalize: bool | None,
    caller: str, *, sine: bool, inverse: bool,
) -> Array:  # fmt: skip
    x, axes = prepare_input(x, s, axes, norm, caller)
    lengths = signal_lengths(x, s, axes, caller)
    if type not in (1, 2, 3, 4):
        raise ValueError(f"{caller}: type must be 1, 2, 3 or 4, got {type!r}")
    if type == 1 and not sine and 1 in lengths:
        raise ValueError(f"{caller}: type 1 needs at least two points along each axis, got {lengths}")
    if dtypes.kind(x.dtype) == "c":
        transform = functools.partial(_transform, sine=sine, inverse=inverse)
        parts = [transform(part, type, s, axes, norm, orthogonalize, caller) for part in (real(x), imag(x))]
        return stack(parts, -1).view(x.dtype)[..., 0]
    x = crop_or_pad(x, axes, lengths)
    # Types 2 and 3 are each other's inverses, and 1 and 4 their own.
    form = 5 - type if inverse and type in (2, 3) else type
    orthogonalize = norm == "ortho" if orthogonalize is None else orthogonalize
    for axis in axes:
        x = moveaxis(_transform_last_axis(moveaxis(x, axis, -1), sine, form, orthogonalize), -1, axis)
    period = math.prod(2 * (n if type > 1 else n + 1 if sine else n - 1) for n in lengths)
    return x * (period**-0.5 if norm == "ortho" else 1 / period if (norm != "forward") == inverse else 1.0)


def dct(
    x: ArrayLike, type: int = 2, n: int | None = None, axis: int = -1, norm: str | None = None,
    *, orthogonalize: bool | None = None,
) -> Array:  # fmt: skip
    """The discrete cosine transform of `type` 1, 2, 3 or 4 along `axis`, as `scipy.fft.dct` defines it.

    `n` and `norm` are as in `fft`. `orthogonalize`, which is the default for "ortho", rescales the end points so that
    the transform's matrix is orthogonal.

    >>> print(xp.fft.dct(xp.asarray([1.0, 1.0])))
    [4. 0.]
    """
    return _transform(x, type, *as_nd_arguments(n, axis, "dct"), norm, orthogonalize, "dct", sine=False, inverse=False)


def idct(
    x: ArrayLike, type: int = 2, n: int | None = None, axis: int = -1, norm: str | None = None,
    *, orthogonalize: bool | None = None,
) -> Array:  # fmt: skip
    """The inverse of `dct` of the same `type`."""
    return _transform(x, type, *as_nd_arguments(n, axis, "idct"), norm, orthogonalize, "idct", sine=False, inverse=True)


def dst(
    x: ArrayLike, type: int = 2, n: int | None = None, axis: int = -1, norm: str | None = None,
    *, orthogonalize: bool | None = None,
) -> Array:  # fmt: skip
    """The discrete sine transform, as `scipy.fft.dst` defines it. The arguments are those of `dct`."""
    return _transform(x, type, *as_nd_arguments(n, axis, "dst"), norm, orthogonalize, "dst", sine=True, inverse=False)


def idst(
    x: ArrayLike, type: int = 2, n: int | None = None, axis: int = -1, norm: str | None = None,
    *, orthogonalize: bool | None = None,
) -> Array:  # fmt: skip
    """The inverse of `dst` of the same `type`."""
    return _transform(x, type, *as_nd_arguments(n, axis, "idst"), norm, orthogonalize, "idst", sine=True, inverse=True)


def dctn(
    x: ArrayLike, type: int = 2, s: Sequence[int] | None = None, axes: Axes | None = None, norm: str | None = None,
    *, orthogonalize: bool | None = None,
) -> Array:  # fmt: skip
    """`dct` over several `axes`, by default all. `s` is as in `fftn`."""
    return _transform(x, type, s, axes, norm, orthogonalize, "dctn", sine=False, inverse=False)


def idctn(
    x: ArrayLike, type: int = 2, s: Sequence[int] | None = None, axes: Axes | None = None, norm: str | None = None,
    *, orthogonalize: bool | None = None,
) -> Array:  # fmt: skip
    """The inverse of `dctn` of the same `type`."""
    return _transform(x, type, s, axes, norm, orthogonalize, "idctn", sine=False, inverse=True)


def dstn(
    x: ArrayLike, type: int = 2, s: Sequence[int] | None = None, axes: Axes | None = None, norm: str | None = None,
    *, orthogonalize: bool | None = None,
) -> Array:  # fmt: skip
    """`dst` over several `axes`, by default all. `s` is as in `fftn`."""
    return _transform(x, type, s, axes, norm, orthogonalize, "dstn", sine=True, inverse=False)


def idstn(
    x: ArrayLike, type: int = 2, s: Sequence[int] | None = None, axes: Axes | None = None, norm: str | None = None,
    *, orthogonalize: bool | None = None,
) -> Array:  # fmt: skip
    """The inverse of `dstn` of the same `type`."""
    return _transform(x, type, s, axes, norm, orthogonalize, "idstn", sine=True, inverse=True)
