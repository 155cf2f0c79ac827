"""The Fourier transform extension."""

import math
from collections.abc import Sequence

from .._array.array import Array, ArrayLike
from .._array.record import arange_like, cast, clone, constant, iota
from .._array.slicing import cut
from .._array.transfer import as_array
from .._backends.devices import DeviceLike, backend_of
from .._core import dtypes
from .._core.arguments import as_axes, as_choice, as_count, as_integer, as_integers
from .._core.dtypes import DTypeLike
from .._core.layout import Axes, Shape, check_size, with_length
from .._primitives.fft.op import transform
from .elementwise import conj, real
from .manipulation import concat, roll
from .searching import where

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift", "ihfft", "irfft",
    "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip


_NORMS = ("backward", "ortho", "forward", None)


def prepare_input(
    x: ArrayLike, s: Sequence[int] | None, axes: Axes | None, norm: str | None, caller: str
) -> tuple[Array, Shape]:
    """The array in a dtype that can be transformed, and the axes."""
    x = as_array(x, caller)
    as_choice(norm, _NORMS, "norm", caller)
    if axes is None and s is not None:
        axes = range(-len(as_integers(s, "s", caller)), 0)
    return cast(x, dtypes.working_dtype(x.dtype)), as_axes(axes, x.ndim, caller)


def signal_lengths(x: Array, s: Sequence[int] | None, axes: Shape, caller: str, *, halved: bool = False) -> Shape:
    """The signal's length along each axis. If `x` is `halved` its last axis holds half of the frequencies."""
    present = [x.shape[axis] for axis in axes]
    given = present if s is None else as_integers(s, "the lengths", caller)
    if len(given) != len(axes):
        raise ValueError(f"{caller}: s and axes must have the same length, got {s} and {axes}")
    lengths = [n if wanted == -1 else wanted for n, wanted in zip(present, given, strict=True)]
    if halved and axes and s is None:
        lengths[-1] = 2 * (present[-1] - 1)
    if min(lengths, default=1) < 1:
        raise ValueError(f"{caller}: each transformed axis needs at least one point, got {tuple(lengths)}")
    changed = dict(zip(axes, lengths, strict=True))
    check_size(tuple(changed.get(axis, n) for axis, n in enumerate(x.shape)), x.dtype)
    return tuple(lengths)


def crop_or_pad(x: Array, axes: Shape, lengths: Shape) -> Array:
    """`x` with these lengths along `axes`. The padding is zeros."""
    for axis, n in zip(axes, lengths, strict=True):
        if n > x.shape[axis]:
            x = concat([x, constant(0, with_length(x.shape, axis, n - x.shape[axis]), x.dtype, x)], axis=axis)
        elif n < x.shape[axis]:
            x = cut(x, axis, n)
    return x


def _scale(lengths: Shape, norm: str | None, inverse: bool) -> float:
    count = math.prod(lengths)
    return 1 / (math.sqrt(count) if norm == "ortho" else count if (norm != "forward") == inverse else 1)


def _c2c(
    x: ArrayLike, s: Sequence[int] | None, axes: Axes | None, norm: str | None, caller: str, *, inverse: bool
) -> Array:
    x, axes = prepare_input(x, s, axes, norm, caller)
    lengths, dtype = signal_lengths(x, s, axes, caller), dtypes.promote((x.dtype,), (complex,))
    if not axes:
        return clone(x, dtype)
    # The order of the axes does not matter, and in the array's own order they need no transposing.
    x = cast(crop_or_pad(x, axes, lengths), dtype)
    return transform(x, tuple(sorted(axes)), dtype, inverse=inverse, scale=_scale(lengths, norm, inverse))


def _r2c(
    x: ArrayLike, s: Sequence[int] | None, axes: Axes | None, norm: str | None, caller: str, *, inverse: bool
) -> Array:
    """The half spectrum of a real array. `inverse` decides only the scaling, here and in the other direction."""
    x, axes = prepare_input(x, s, axes, norm, caller)
    if dtypes.kind(x.dtype) == "c" or not axes:
        error = TypeError if axes else ValueError
        raise error(f"{caller}: it takes a real array and at least one axis, got {x.dtype} and axes {axes}")
    lengths, dtype = signal_lengths(x, s, axes, caller), dtypes.promote((x.dtype,), (complex,))
    return transform(crop_or_pad(x, axes, lengths), axes, dtype, inverse=False, scale=_scale(lengths, norm, inverse))


def _c2r(
    x: ArrayLike, s: Sequence[int] | None, axes: Axes | None, norm: str | None, caller: str, *, inverse: bool
) -> Array:
    x, axes = prepare_input(x, s, axes, norm, caller)
    if not axes:
        raise ValueError(f"{caller}: it takes at least one axis")
    lengths, dtype = signal_lengths(x, s, axes, caller, halved=True), dtypes.promote((x.dtype,), (complex,))
    (*others, last), n = axes, lengths[-1]
    x = cast(crop_or_pad(x, axes, (*lengths[:-1], n // 2 + 1)), dtype)
    if others:
        x = transform(x, tuple(sorted(others)), dtype, inverse=True)
    # The first frequency, and the last of an even length, are real in any real signal's spectrum. NumPy drops
    # their imaginary parts, and what cuFFT does with them depends on the length.
    frequency = arange_like(n // 2 + 1, x)[:, *(None,) * (x.ndim - 1 - last)]
    x = where((frequency == 0) | (2 * frequency == n), real(x), x)
    return transform(x, (last,), dtypes.real_part(dtype), inverse=True, length=n, scale=_scale(lengths, norm, inverse))


def as_nd_arguments(n: int | None, axis: int, caller: str) -> tuple[Sequence[int] | None, int]:
    """The `s` and `axes` that stand for `n` and `axis`."""
    return None if n is None else (as_count(n, "n", caller, 1),), as_integer(axis, "axis", caller)


def fft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: str | None = "backward") -> Array:
    """The discrete Fourier transform along `axis`, cut or padded with zeros to `n` points first.

    `norm` says which direction divides by `n`: "backward", "forward", or "ortho" for both by its square root.

    >>> print(xp.real(xp.fft.fft(xp.ones(4))))
    [4. 0. 0. 0.]
    """
    return _c2c(x, *as_nd_arguments(n, axis, "fft"), norm, "fft", inverse=False)


def ifft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: str | None = "backward") -> Array:
    """The inverse of `fft`."""
    return _c2c(x, *as_nd_arguments(n, axis, "ifft"), norm, "ifft", inverse=True)


def fftn(
    x: ArrayLike, /, s: Sequence[int] | None = None, axes: Axes | None = None, norm: str | None = "backward"
) -> Array:
    """`fft` over several `axes`, by default all. `s` has the length for each; -1 keeps an axis whole."""
    return _c2c(x, s, axes, norm, "fftn", inverse=False)


def ifftn(
    x: ArrayLike, /, s: Sequence[int] | None = None, axes: Axes | None = None, norm: str | None = "backward"
) -> Array:
    """The inverse of `fftn`."""
    return _c2c(x, s, axes, norm, "ifftn", inverse=True)


def rfft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: str | None = "backward") -> Array:
    """`fft` of a real array, as its first `n // 2 + 1` frequencies."""
    return _r2c(x, *as_nd_arguments(n, axis, "rfft"), norm, "rfft", inverse=False)


def irfft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: str | None = "backward") -> Array:
    """The inverse of `rfft`: `n` real points, by default `2 * (m - 1)` from `m` frequencies."""
    return _c2r(x, *as_nd_arguments(n, axis, "irfft"), norm, "irfft", inverse=True)


def rfftn(
    x: ArrayLike, /, s: Sequence[int] | None = None, axes: Axes | None = None, norm: str | None = "backward"
) -> Array:
    """`fftn` of a real array, with half of the frequencies along the last of `axes`."""
    return _r2c(x, s, axes, norm, "rfftn", inverse=False)


def irfftn(
    x: ArrayLike, /, s: Sequence[int] | None = None, axes: Axes | None = None, norm: str | None = "backward"
) -> Array:
    """The inverse of `rfftn`, with the lengths `s` in the result."""
    return _c2r(x, s, axes, norm, "irfftn", inverse=True)


def fft2(
    x: ArrayLike, /, s: Sequence[int] | None = None, axes: Axes | None = (-2, -1), norm: str | None = "backward"
) -> Array:
    """`fftn`, by default over the last two axes."""
    return _c2c(x, s, axes, norm, "fft2", inverse=False)


def ifft2(
    x: ArrayLike, /, s: Sequence[int] | None = None, axes: Axes | None = (-2, -1), norm: str | None = "backward"
) -> Array:
    """`ifftn`, by default over the last two axes."""
    return _c2c(x, s, axes, norm, "ifft2", inverse=True)


def rfft2(
    x: ArrayLike, /, s: Sequence[int] | None = None, axes: Axes | None = (-2, -1), norm: str | None = "backward"
) -> Array:
    """`rfftn`, by default over the last two axes."""
    return _r2c(x, s, axes, norm, "rfft2", inverse=False)


def irfft2(
    x: ArrayLike, /, s: Sequence[int] | None = None, axes: Axes | None = (-2, -1), norm: str | None = "backward"
) -> Array:
    """`irfftn`, by default over the last two axes."""
    return _c2r(x, s, axes, norm, "irfft2", inverse=True)


def hfft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: str | None = "backward") -> Array:
    """The real spectrum, of `n` points, of a Hermitian signal that is given by its first half."""
    return _c2r(conj(as_array(x, "hfft")), *as_nd_arguments(n, axis, "hfft"), norm, "hfft", inverse=False)


def ihfft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: str | None = "backward") -> Array:
    """The inverse of `hfft`."""
    return conj(_r2c(x, *as_nd_arguments(n, axis, "ihfft"), norm, "ihfft", inverse=True))


def _frequencies(
    n: int, d: float, dtype: DTypeLike | None, device: DeviceLike | None, caller: str, *, half: bool
) -> Array:
    count, result = as_integer(n, "n", caller), dtypes.float64 if dtype is None else dtypes.as_dtype(dtype, caller)
    if count < 1 or not d or result not in dtypes.FLOATS:
        raise ValueError(f"{caller}: it needs n >= 1, d != 0 and a real float dtype, got {n}, {d} and {result}")
    k = iota(count // 2 + 1 if half else count, backend_of(device, caller))
    signed = k if half else where(2 * k >= count, k - count, k)
    return cast(signed * (1.0 / (count * d)), result)


def fftfreq(n: int, /, d: float = 1.0, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None) -> Array:
    """The frequency of each result of `fft`, for `n` samples that are `d` apart."""
    return _frequencies(n, d, dtype, device, "fftfreq", half=False)


def rfftfreq(n: int, /, d: float = 1.0, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None) -> Array:
    """The frequency of each result of `rfft`, for `n` samples that are `d` apart."""
    return _frequencies(n, d, dtype, device, "rfftfreq", half=True)


def _shift(x: ArrayLike, axes: Axes | None, sign: int, caller: str) -> Array:
    x = as_array(x, caller)
    axes = as_axes(axes, x.ndim, caller)
    return roll(x, [sign * (x.shape[axis] // 2) for axis in axes], axis=axes)


def fftshift(x: ArrayLike, /, axes: Axes | None = None) -> Array:
    """A spectrum with its zero frequency moved to the middle of `axes`, by default of all."""
    return _shift(x, axes, 1, "fftshift")


def ifftshift(x: ArrayLike, /, axes: Axes | None = None) -> Array:
    """The inverse of `fftshift`."""
    return _shift(x, axes, -1, "ifftshift")
