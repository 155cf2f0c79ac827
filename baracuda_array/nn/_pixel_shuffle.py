"""`pixel_shuffle` and its inverse."""

import math

from .._array.array import Array, ArrayLike
from .._array.bind import bind
from .._array.record import reshape_to
from .._array.transfer import as_array
from .._core.arguments import as_count
from .._core.layout import MAX_AXES, is_channels_last
from .._layers.catalog import listed
from .._layers.pixel_shuffle.op import PIXEL_SHUFFLE

__all__ = ["pixel_shuffle", "pixel_unshuffle"]


@listed("all", "input", (PIXEL_SHUFFLE,))
def pixel_shuffle(input: ArrayLike, upscale_factor: int) -> Array:
    """`(..., C * r * r, H, W)` rearranged as `(..., C, H * r, W * r)`, where `r` is `upscale_factor`.

    Channel `c * r * r + i * r + j` of a pixel goes to row `i` and column `j` of its square in channel `c`.

    >>> print(xp.nn.pixel_shuffle(xp.reshape(xp.arange(8), (4, 1, 2)), 2)[0])
    [[0 2 1 3]
     [4 6 5 7]]
    """
    x, r = _as_images(input, "pixel_shuffle"), as_count(upscale_factor, "upscale_factor", "pixel_shuffle", 1)
    if x.shape[-3] % (r * r):
        raise ValueError(f"pixel_shuffle: the channels, on axis -3, must be a multiple of {r * r}, got shape {x.shape}")
    return _rearrange(x, r, True, is_channels_last(x._layout, x.ndim - 3))


@listed("all", "input", (PIXEL_SHUFFLE,))
def pixel_unshuffle(input: ArrayLike, downscale_factor: int) -> Array:
    """The inverse of `pixel_shuffle`: `(..., C, H * r, W * r)` rearranged as `(..., C * r * r, H, W)`.

    >>> xp.nn.pixel_unshuffle(xp.zeros((3, 4, 6)), 2).shape
    (12, 2, 3)
    """
    x, r = _as_images(input, "pixel_unshuffle"), as_count(downscale_factor, "downscale_factor", "pixel_unshuffle", 1)
    if x.shape[-2] % r or x.shape[-1] % r:
        raise ValueError(f"pixel_unshuffle: height and width must be multiples of {r}, got shape {x.shape}")
    return _rearrange(x, r, False, is_channels_last(x._layout, x.ndim - 3))


def _as_images(input: ArrayLike, caller: str) -> Array:
    x = as_array(input, caller)
    if x.ndim < 3:
        raise ValueError(f"{caller}: input must have axes for channels, height and width, got shape {x.shape}")
    return x


def _rearrange(x: Array, r: int, shuffles: bool, channels_last: bool) -> Array:
    if x.ndim + 2 > MAX_AXES:  # The blocks need two axes.
        images = _rearrange(reshape_to(x, (math.prod(x.shape[:-3]), *x.shape[-3:])), r, shuffles, channels_last)
        return reshape_to(images, (*x.shape[:-3], *images.shape[1:]))
    return bind(PIXEL_SHUFFLE, x, r=r, shuffles=shuffles, channels_last=channels_last)[0]
