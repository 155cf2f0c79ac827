"""Pooling by maxima."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from .._array.arguments import as_float_array, as_real_array, placement
from .._array.array import Array, ArrayLike
from .._array.record import arange_like, cast, clone, context_of, new_empty, reshape_to
from .._array.slicing import along
from .._array.tape import no_grad
from .._core import dtypes
from .._core.arguments import Sizes, as_bool, as_float, as_sizes
from .._core.layout import Shape, image_layout
from .._layers.catalog import listed
from .._layers.pool import op as pooling
from .._layers.pool.composite import listed_taps
from .._layers.pool.descriptor import Window
from .._random.generator import Generator
from .._random.legacy import as_generator
from .._standard.elementwise import clip
from .._standard.searching import where
from ._pool_arguments import OutputSize, adaptive_windows, as_batch, match_batching, set_name, sliding_windows

__all__ = [
    "adaptive_max_pool1d", "adaptive_max_pool1d_with_indices", "adaptive_max_pool2d",
    "adaptive_max_pool2d_with_indices", "adaptive_max_pool3d", "adaptive_max_pool3d_with_indices",
    "fractional_max_pool2d", "fractional_max_pool2d_with_indices", "fractional_max_pool3d",
    "fractional_max_pool3d_with_indices", "max_pool1d", "max_pool1d_with_indices", "max_pool2d",
    "max_pool2d_with_indices", "max_pool3d", "max_pool3d_with_indices",
]  # fmt: skip

#: Gives an array, or that and its indices.
Layer: TypeAlias = Callable[..., Any]
_SUFFIX = "_with_indices"


def _pool(x: Array, given: Array, windows: tuple[Window, ...], with_indices: bool) -> Any:
    if with_indices:
        return tuple([match_batching(y, given) for y in pooling.maxima_and_indices(x, windows)])
    return match_batching(pooling.maxima(x, windows), given)


def _max_pool(rank: int, always: bool) -> Layer:
    name = f"max_pool{rank}d{_SUFFIX * always}"

    @listed("real", "input", (pooling.MAX_POOL,), "backward")
    @set_name(name, rank)
    def max_pool(
        input: ArrayLike, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0, dilation: Sizes = 1,
        ceil_mode: bool = False, return_indices: bool = False,
    ) -> Any:  # fmt: skip
        """The maximum of each window of `input`, which has shape (N, C, {space}) or (C, {space}).

        A window has `kernel_size` elements, `dilation` apart, and moves by `stride`, which by default is that size.
        Each is one integer, or one for each axis. `padding`, of at most half the size, never wins. `ceil_mode` adds a
        last window that hangs over the end, if that starts on the input. NaN wins.

        With `return_indices`, and always under the name that ends in `_with_indices`, it also returns the row-major
        place of each maximum in its plane, as int64: that of the window's last NaN, or else of its first largest
        element. The gradient goes to that place. Where zeros of both signs tie, the value can have either.

        >>> print(*xp.nn.max_pool1d(xp.asarray([[1.0, 5.0, 5.0, 2.0, 3.0]]), 3, 2, return_indices=True))
        [[5. 5.]] [[1 2]]
        """
        given = as_real_array(input, "input", name)
        x = as_batch(given, rank, name)
        windows = sliding_windows(x, kernel_size, stride, padding, dilation, ceil_mode, name)
        return _pool(x, given, windows, as_bool(return_indices, "return_indices", name) or always)

    return max_pool


def _adaptive_max_pool(rank: int, always: bool) -> Layer:
    name = f"adaptive_max_pool{rank}d{_SUFFIX * always}"

    @listed("real", "input", (pooling.MAX_POOL,), "backward")
    @set_name(name, rank)
    def adaptive_max_pool(input: ArrayLike, output_size: OutputSize, return_indices: bool = False) -> Any:
        """`max_pool{rank}d` of (N, C, {space}) or (C, {space}), over the windows of `adaptive_avg_pool{rank}d`.

        >>> print(xp.nn.adaptive_max_pool1d(xp.asarray([[1.0, 2.0, 4.0, 3.0, 0.0]]), 3))
        [[2. 4. 3.]]
        """
        given = as_real_array(input, "input", name)
        x = as_batch(given, rank, name)
        return _pool(
            x, given, adaptive_windows(x, output_size, name), as_bool(return_indices, "return_indices", name) or always
        )

    return adaptive_max_pool


def _fractional_lengths(space: Shape, size: Shape, output_size: Any, ratio: Any, caller: str) -> Shape:
    if (output_size is None) == (ratio is None):
        raise ValueError(f"{caller}: give exactly one of output_size and output_ratio, got {output_size} and {ratio}")
    if ratio is not None:
        given = ratio if isinstance(ratio, tuple | list) else [ratio] * len(space)
        ratios = [as_float(one, "output_ratio", caller) for one in given]
        if len(ratios) != len(space) or not all(0 < one <= 1 for one in ratios):
            raise ValueError(
                f"{caller}: output_ratio must be one number in (0, 1] or {len(space)} of them, got {ratio}"
            )
        output_size = [int(n * one) for n, one in zip(space, ratios, strict=True)]
        if 0 in output_size:
            raise ValueError(f"{caller}: output_ratio {ratio} leaves nothing of the lengths {space}; use a larger one")
    lengths = as_sizes(output_size, len(space), "output_size", caller)
    if any(m + k - 1 > n for n, m, k in zip(space, lengths, size, strict=True)):
        raise ValueError(f"{caller}: {lengths} windows of size {size} do not fit in the lengths {space}; ask for fewer")
    return lengths


def _fractional_taps(x: Array, axis: int, length: int, size: int, sample: Array) -> Array:
    """A table for `listed_taps`, from a number for each plane."""
    sample = reshape_to(sample, (*x.shape[:2], *[1] * (x.ndim - 2)))
    output, room = along(arange_like(length, x), axis, x.ndim), x.shape[axis] - size
    step = room / max(length - 1, 1)
    start = cast((cast(output, sample.dtype) + sample) * step, dtypes.int64)
    start = where(output < length - 1, clip(start - cast(sample * step, dtypes.int64), 0, room), room)
    return start + along(arange_like(size, x), 0, x.ndim + 1)


def _fractional_max_pool(rank: int, always: bool) -> Layer:
    name = f"fractional_max_pool{rank}d{_SUFFIX * always}"

    @listed("floats", "input", (), "backward")
    @set_name(name, rank)
    def fractional_max_pool(
        input: ArrayLike, kernel_size: Sizes, output_size: Sizes | None = None,
        output_ratio: float | Sequence[float] | None = None, return_indices: bool = False,
        _random_samples: ArrayLike | None = None, *, rng: Generator | None = None,
    ) -> Any:  # fmt: skip
        """`max_pool{rank}d` of (N, C, {space}) or (C, {space}), with strides that vary at random about their mean.

        Give either the `output_size`, or an `output_ratio` by which the lengths are multiplied and rounded down. Each
        plane draws one number for each axis from `rng`, or else from the generator that `random.seed` restarts.
        `_random_samples`, of shape (N, C, {rank}) and from 0 up to 1, gives them instead, in PyTorch's order.

        >>> xp.nn.fractional_max_pool2d(xp.ones((3, 10, 10)), 2, output_ratio=0.7).shape
        (3, 7, 7)
        """
        given = as_float_array(input, "input", name, placement(input, _random_samples))
        x, size = as_batch(given, rank, name), as_sizes(kernel_size, rank, "kernel_size", name)
        lengths = _fractional_lengths(x.shape[2:], size, output_size, output_ratio, name)
        both, shape, real = (
            as_bool(return_indices, "return_indices", name) or always,
            (*x.shape[:2], rank),
            dtypes.compute_dtype(x.dtype),
        )
        if _random_samples is None:
            samples = as_generator(rng, name).random(shape, real, like=x)
        elif rng is not None:
            raise ValueError(f"{name}: got both _random_samples and rng; give one")
        elif (samples := as_float_array(_random_samples, "_random_samples", name, x)).shape != shape:
            raise ValueError(f"{name}: _random_samples must have shape {shape}, got {samples.shape}")
        spreads = []
        with no_grad():
            for k in reversed(range(rank)):
                # PyTorch takes the width's number first in two dimensions, and last in three.
                sample = cast(samples[..., 1 - k if rank == 2 else k], real)
                table = _fractional_taps(x, k + 2, lengths[k], size[k], sample)
                spreads.append(functools.partial(listed_taps, table, k + 2))
        if x.size:
            values, places = pooling.gather_maxima(x, spreads)
        else:
            values = new_empty(image_layout(x._layout, (*shape[:2], *lengths), False), context_of(x))
            places = clone(values, dtypes.int64)
        return (match_batching(values, given), match_batching(places, given)) if both else match_batching(values, given)

    return fractional_max_pool


max_pool1d, max_pool1d_with_indices = (_max_pool(1, always) for always in (False, True))
max_pool2d, max_pool2d_with_indices = (_max_pool(2, always) for always in (False, True))
max_pool3d, max_pool3d_with_indices = (_max_pool(3, always) for always in (False, True))
adaptive_max_pool1d, adaptive_max_pool1d_with_indices = (_adaptive_max_pool(1, always) for always in (False, True))
adaptive_max_pool2d, adaptive_max_pool2d_with_indices = (_adaptive_max_pool(2, always) for always in (False, True))
adaptive_max_pool3d, adaptive_max_pool3d_with_indices = (_adaptive_max_pool(3, always) for always in (False, True))
fractional_max_pool2d, fractional_max_pool2d_with_indices = (
    _fractional_max_pool(2, always) for always in (False, True)
)
fractional_max_pool3d, fractional_max_pool3d_with_indices = (
    _fractional_max_pool(3, always) for always in (False, True)
)
