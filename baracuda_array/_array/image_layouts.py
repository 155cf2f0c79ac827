"""The layouts that kernels take, above all those of images of (batch, channels, *space). `nn` uses them too."""

from __future__ import annotations

from .._core.layout import Layout, Shape, dense_strides, layout_of


def is_channels_last(layout: Layout, axis: int = 1) -> bool:
    """Whether the channels, along `axis`, are nearer to each other in memory than any pixels are."""
    steps = [abs(stride) for stride in layout.strides[axis + 1 :] if stride]
    return 0 < abs(layout.strides[axis]) < min(steps, default=0)


def image_layout(like: Layout, shape: Shape, channels_last: bool, axis: int = 1) -> Layout:
    """A dense layout with the dtype and device of `like`."""
    order = (*range(axis), *range(axis + 1, len(shape)), axis) if channels_last else None
    return layout_of(like.backend, like.dtype, shape, dense_strides(shape, order))
