"""Pooling by averages and by norms."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

from .._array.arguments import as_float_array
from .._array.array import Array, ArrayLike
from .._array.record import cast, to_compute_dtype
from .._core.arguments import Sizes, as_bool, as_float, as_integer
from .._layers.catalog import listed
from .._layers.interpolate.op import INTERPOLATE
from .._layers.pool import op as pooling
from .._standard.searching import where
from .._standard.statistical import mean
from ._interpolate import interpolate
from ._pool_arguments import OutputSize, adaptive_windows, as_batch, match_batching, set_name, sliding_windows

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "avg_pool1d", "avg_pool2d", "avg_pool3d",
    "lp_pool1d", "lp_pool2d", "lp_pool3d",
]  # fmt: skip

Layer: TypeAlias = Callable[..., Array]


def _average(
    input: ArrayLike, kernel_size: Any, stride: Any, padding: Any, ceil_mode: Any, counts_padding: Any, divisor: Any,
    rank: int, caller: str,
) -> Array:  # fmt: skip
    given = as_float_array(input, "input", caller)
    x = as_batch(given, rank, caller)
    windows = sliding_windows(x, kernel_size, stride, padding, 1, ceil_mode, caller)
    if divisor is not None and not (divisor := as_integer(divisor, "divisor_override", caller)):
        raise ValueError(f"{caller}: divisor_override cannot be zero; leave it None to count the elements")
    counts_padding = as_bool(counts_padding, "count_include_pad", caller)
    return match_batching(pooling.averages(x, windows, counts_padding, divisor or 0), given)


@listed("floats", "input", (pooling.AVG_POOL,), "backward")
def avg_pool1d(
    input: ArrayLike, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0, ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Array:  # fmt: skip
    """`avg_pool2d` for an input of shape (N, C, L) or (C, L).

    >>> print(xp.nn.avg_pool1d(xp.asarray([[3.0, 6.0, 9.0]]), 3, 1, 1, count_include_pad=False))
    [[4.5 6.  7.5]]
    """
    return _average(input, kernel_size, stride, padding, ceil_mode, count_include_pad, None, 1, "avg_pool1d")


def _avg_pool(rank: int) -> Layer:
    name = f"avg_pool{rank}d"

    @listed("floats", "input", (pooling.AVG_POOL,), "backward")
    @set_name(name, rank)
    def avg_pool(
        input: ArrayLike, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0, ceil_mode: bool = False,
        count_include_pad: bool = True, divisor_override: int | None = None,
    ) -> Array:  # fmt: skip
        """The mean of each window of `input`, which has shape (N, C, {space}) or (C, {space}).

        The windows are those of `max_pool{rank}d`. The padding holds zeros, which count unless `count_include_pad` is
        False; what `ceil_mode` adds beyond it never counts. `divisor_override` takes the place of every count.

        >>> print(xp.nn.avg_pool2d(xp.reshape(xp.arange(8.0), (1, 2, 4)), 2))
        [[[2.5 4.5]]]
        """
        return _average(input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override, rank, name)

    return avg_pool


def _adaptive_avg_pool(rank: int) -> Layer:
    name, axes = f"adaptive_avg_pool{rank}d", tuple(range(-rank, 0))

    @listed("floats", "input", (pooling.AVG_POOL, INTERPOLATE), "backward")
    @set_name(name, rank)
    def adaptive_avg_pool(input: ArrayLike, output_size: OutputSize) -> Array:
        """The means of windows of `input`, of shape (N, C, {space}) or (C, {space}), that give `output_size`.

        That is one length, or one for each axis, where None keeps the input's. With n inputs and m outputs, window i
        runs from `floor(i * n / m)` up to `ceil((i + 1) * n / m)`. An output size of 1 is a `mean`, and fuses.

        >>> print(xp.nn.adaptive_avg_pool1d(xp.asarray([[0.0, 3.0, 6.0, 9.0, 12.0]]), 3))
        [[ 1.5  6.  10.5]]
        """
        given = as_float_array(input, "input", name)
        x = as_batch(given, rank, name)
        windows = adaptive_windows(x, output_size, name)
        lengths = [window.outputs for window in windows]
        if math.prod(lengths) == 1:
            return mean(given, axes, keepdims=True)
        if 0 in lengths or all(window.stride for window in windows):
            return match_batching(pooling.averages(x, windows, False, 0), given)
        return match_batching(interpolate(x, lengths, mode="area"), given)

    return adaptive_avg_pool


def _lp_pool(rank: int) -> Layer:
    name = f"lp_pool{rank}d"

    @listed("floats", "input", (pooling.AVG_POOL,), "backward")
    @set_name(name, rank)
    def lp_pool(
        input: ArrayLike, norm_type: float, kernel_size: Sizes, stride: Sizes | None = None, ceil_mode: bool = False
    ) -> Array:
        """`sum(input ** p) ** (1 / p)`, where p is `norm_type`, over the windows of `avg_pool{rank}d`.

        As in PyTorch, the powers keep their signs, the sum of a window that hangs over the end is scaled up to a whole
        one's, and a sum of zero has a gradient of zero, unless p is 1. An infinite p gives the largest magnitude, or
        if negative the smallest.

        >>> print(xp.nn.lp_pool1d(xp.asarray([[3.0, 4.0, 0.0, -2.0]]), 2, 2))
        [[5. 2.]]
        """
        given, p = as_float_array(input, "input", name), as_float(norm_type, "norm_type", name)
        if not abs(p) > 0:
            raise ValueError(f"{name}: norm_type cannot be zero or NaN, got {norm_type}")
        x = as_batch(given, rank, name)
        windows = sliding_windows(x, kernel_size, stride, 0, 1, ceil_mode, name)
        if math.isinf(p):
            return match_batching(
                pooling.maxima(abs(x), windows) if p > 0 else -pooling.maxima(-abs(x), windows), given
            )
        total = pooling.averages(to_compute_dtype(x) ** p, windows, False, 0) * math.prod(
            window.size for window in windows
        )
        root = total if p == 1 else where(total == 0, 0 if p > 0 else math.inf, total ** (1 / p))
        return match_batching(cast(root, x.dtype), given)

    return lp_pool


avg_pool2d, avg_pool3d = map(_avg_pool, (2, 3))
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = map(_adaptive_avg_pool, (1, 2, 3))
lp_pool1d, lp_pool2d, lp_pool3d = map(_lp_pool, (1, 2, 3))
