"""`pixel_shuffle` and its inverse."""

from __future__ import annotations

import functools
import math

from .._array.array import Array, ArrayLike, alignment, make_view
from .._array.image_layouts import image_layout, is_channels_last
from .._array.named import has_kernel, run_kernel
from .._array.record import copy_to_layout, current_context, reshape_to
from .._array.tape import requires_grad, with_custom_vjp
from .._array.transfer import as_array
from .._core.arguments import as_integer
from .._core.layout import MAX_AXES, Layout
from .._layers.catalog import listed
from .._layers.pixel_shuffle.descriptor import InterleaveDescriptor

__all__ = ["pixel_shuffle", "pixel_unshuffle"]


@listed("all", "input", ("interleave",))
def pixel_shuffle(input: ArrayLike, upscale_factor: int) -> Array:
    """`(..., C * r * r, H, W)` rearranged as `(..., C, H * r, W * r)`, where `r` is `upscale_factor`.

    Channel `c * r * r + i * r + j` of a pixel goes to row `i` and column `j` of its square in channel `c`.

    >>> print(xp.nn.pixel_shuffle(xp.reshape(xp.arange(8), (4, 1, 2)), 2)[0])
    [[0 2 1 3]
     [4 6 5 7]]
    """
    x, r = _checked(input, upscale_factor, "upscale_factor", "pixel_shuffle")
    if x.shape[-3] % (r * r):
        raise ValueError(f"pixel_shuffle: the channels, on axis -3, must be a multiple of {r * r}, got shape {x.shape}")
    return _rearranged(x, r, True, is_channels_last(x._layout, x.ndim - 3))


@listed("all", "input", ("interleave",))
def pixel_unshuffle(input: ArrayLike, downscale_factor: int) -> Array:
    """The inverse of `pixel_shuffle`: `(..., C, H * r, W * r)` rearranged as `(..., C * r * r, H, W)`.

    >>> xp.nn.pixel_unshuffle(xp.zeros((3, 4, 6)), 2).shape
    (12, 2, 3)
    """
    x, r = _checked(input, downscale_factor, "downscale_factor", "pixel_unshuffle")
    if x.shape[-2] % r or x.shape[-1] % r:
        raise ValueError(f"pixel_unshuffle: height and width must be multiples of {r}, got shape {x.shape}")
    return _rearranged(x, r, False, is_channels_last(x._layout, x.ndim - 3))


def _checked(input: ArrayLike, factor: int, name: str, caller: str) -> tuple[Array, int]:
    x, r = as_array(input, caller), as_integer(factor, name, caller)
    if x.ndim < 3:
        raise ValueError(f"{caller}: input must have axes for channels, height and width, got shape {x.shape}")
    if r < 1:
        raise ValueError(f"{caller}: {name} must be at least 1, got {r}")
    return x, r


def _rearranged(x: Array, r: int, shuffles: bool, channels_last: bool) -> Array:
    if x.ndim + 2 > MAX_AXES:  # The blocks need two axes.
        images = _rearranged(reshape_to(x, (math.prod(x.shape[:-3]), *x.shape[-3:])), r, shuffles, channels_last)
        return reshape_to(images, (*x.shape[:-3], *images.shape[1:]))
    problem, source, target, layout = _described(x._layout, alignment(x), r, shuffles, channels_last)
    # A copy fuses with the recipe of a pending array, which saves more than the kernel does.
    # The two ways can add up a gradient in different orders, so the choice is not made where the bits must repeat.
    fuses = x._storage.value.buffer is None and not (requires_grad(x) and current_context(x).preferences.deterministic)
    if fuses or not layout.size or not has_kernel(problem, x):
        return make_view(copy_to_layout(make_view(x._storage, source, x._offset), target)._storage, layout)
    if not requires_grad(x):
        return run_kernel(problem, [x], layout)
    return with_custom_vjp(
        "pixel_shuffle" if shuffles else "pixel_unshuffle",
        [x],
        lambda: ([_rearranged(x, r, shuffles, channels_last)], None),
        lambda residuals, wanted, g: [_rearranged(g, r, not shuffles, channels_last)],
    )[0]


@functools.lru_cache(maxsize=1024)
def _described(
    given: Layout, remainder: int, r: int, shuffles: bool, channels_last: bool
) -> tuple[InterleaveDescriptor, Layout, Layout, Layout]:
    """The descriptor, the source and the result viewed as (..., C, H, r, W, r), and the result's own layout."""
    *batch, c, h, w = given.shape
    c, h, w = (c // (r * r), h, w) if shuffles else (c, h // r, w // r)
    shape = (*batch, c, h * r, w * r) if shuffles else (*batch, c * r * r, h, w)
    result = image_layout(given, shape, channels_last, len(batch))

    def split(layout: Layout, shuffled: bool) -> Layout:
        *outer, channel, row, column = layout.strides
        if shuffled:
            return layout.as_strided((*batch, c, h, r, w, r), (*outer, channel, row * r, row, column * r, column))
        return layout.as_strided((*batch, c, h, r, w, r), (*outer, channel * r * r, row, channel * r, column, channel))

    source, target = split(given, not shuffles), split(result, shuffles)
    return (
        InterleaveDescriptor(given.dtype, source.shape, source.strides, target.strides, remainder),
        source,
        target,
        result,
    )
