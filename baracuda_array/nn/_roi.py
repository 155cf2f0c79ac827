"""Pooling over regions of interest."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from .._array.arguments import as_float_array, placement
from .._array.array import Array, ArrayLike, alignment, view
from .._array.checks import fault_flag
from .._array.image_layouts import image_layout, is_channels_last
from .._array.index_spec import IndexSpec
from .._array.named import has_kernel, run_kernel
from .._array.record import (
    cast,
    clone,
    constant,
    context_of,
    copy_to_layout,
    current_context,
    ensure_layout,
    new_empty,
    new_full,
    to_compute_dtype,
)
from .._array.tape import check_no_grad, detach, grad_order, no_grad, requires_grad, with_custom_vjp
from .._core import dtypes, scalar_ops
from .._core.arguments import as_bool, as_float, as_integer, as_per_axis
from .._core.layout import Layout, Shape
from .._layers.catalog import listed
from .._layers.roi import composite as composites
from .._layers.roi.descriptor import RoiDescriptor
from .._primitives.gather_scatter.accumulate import accumulate
from .._primitives.gather_scatter.gather import take_slices
from .._standard.manipulation import concat
from .._standard.searching import where

__all__ = ["roi_align", "roi_pool"]

#: The largest `sampling_ratio`.
MOST_SAMPLES = 1 << 16


def _table(boxes: Any, x: Array, caller: str) -> Array:
    """The boxes as an array (K, 5)."""
    if isinstance(boxes, list | tuple) and all(getattr(part, "ndim", 0) > 1 for part in boxes):
        # Half precision could not count the images.
        parts = [to_compute_dtype(as_float_array(part, "boxes", caller, x)) for part in boxes]
        if any(part.ndim != 2 or part.shape[1] != 4 for part in parts):
            raise ValueError(f"{caller}: each array of boxes must have shape (L, 4), got {[p.shape for p in parts]}")
        if any(len(part) for part in parts[len(x) :]):
            raise IndexError(f"{caller}: got boxes for {len(parts)} images, but the batch has {len(x)}")
        images = [constant(i, (len(part), 1), part.dtype, x) for i, part in enumerate(parts)]
        return concat([concat(images), concat(parts)], axis=1) if parts else constant(0, (0, 5), x.dtype, x)
    table = as_float_array(boxes, "boxes", caller, x)
    if table.ndim != 2 or table.shape[1] != 5:
        raise ValueError(f"{caller}: boxes must have shape (K, 5), or be a list of arrays (L, 4), got {table.shape}")
    return table


def _checked(input: Any, boxes: Any, output_size: Any, scale: Any, caller: str) -> tuple[Array, Array, Shape, float]:
    x = as_float_array(input, "input", caller, placement(input, boxes))
    if x.ndim != 4:
        raise ValueError(f"{caller}: input must have shape (N, C, H, W), got {x.shape}")
    table = _table(boxes, x, caller)
    if table.size and not len(x):
        raise IndexError(f"every index is out of bounds in {composites.blame(caller, x)}")
    return x, table, as_per_axis(output_size, 2, "output_size", caller), as_float(scale, "spatial_scale", caller)


@functools.lru_cache(maxsize=1024)
def _pooled(source: Layout, count: int, bins: Shape) -> Layout:
    """The layout of the result, which is channels-last if the input is."""
    return image_layout(source, (count, source.shape[1], *bins), is_channels_last(source))


@functools.lru_cache(maxsize=1024)
def _described(
    family: str, source: Layout, remainder: int, table: Layout, pooled: Layout, *options: Any
) -> RoiDescriptor:
    features, boxes = (source.dtype, source.shape, source.strides, remainder), (table.dtype, table.shape[0])
    return RoiDescriptor(family, *features, *boxes, table.strides, pooled.shape[2:], pooled.strides, *options)


def _operands(x: Array, table: Array, scale: float, caller: str) -> list[Array | bytes]:
    fault = fault_flag(current_context(x), composites.blame(caller, x))
    return [x, table, dtypes.encode(scale, dtypes.compute_dtype(x.dtype), caller), fault]


def _aligned(x: Array, table: Array, bins: Shape, scale: float, *options: Any) -> Array:
    source, pooled = x._layout, _pooled(x._layout, table.shape[0], bins)
    if not pooled.size or not x.size:
        return new_full(pooled, 0, "roi_align", context_of(x))
    forward = _described("roi_align", source, alignment(x), table._layout, pooled, *options)
    if not has_kernel(forward, x):
        return copy_to_layout(composites.averaged(x, table, bins, scale, *options), pooled)
    if not requires_grad(x):
        return run_kernel(forward, _operands(x, table, scale, "roi_align"), pooled)
    whole, given = source.compact(), image_layout(pooled, pooled.shape, channels_last=True)
    backward = _described("roi_align_backward", whole, 0, table._layout, given, *options)
    if not has_kernel(backward, x):
        return copy_to_layout(composites.averaged(x, table, bins, scale, *options), pooled)

    # The op is linear, so it and its transpose are each other's derivatives, to any order.
    def sampled(boxes: Array, needed: Any, g: Array) -> list[Array]:
        return [_aligned(g, boxes, bins, scale, *options)]

    def spread(boxes: Array, needed: Any, g: Array) -> list[Array]:
        if requires_grad(g):
            return with_custom_vjp("roi_align", [g], lambda: (spread(boxes, needed, g), boxes), sampled)
        g = ensure_layout(g, given)
        # Saved boxes can be a copy with other strides.
        problem = _described("roi_align_backward", whole, 0, boxes._layout, given, *options)
        return [
            run_kernel(problem, [g, boxes, dtypes.encode(scale, dtypes.compute_dtype(g.dtype), "roi_align")], whole)
        ]

    return with_custom_vjp("roi_align", [x], lambda: (sampled(table, None, x), table), spread)[0]


@listed("floats", "input", ("roi_align", "roi_tiles", "roi_atomic"), "backward")
def roi_align(
    input: ArrayLike, boxes: ArrayLike | Sequence[Array], output_size: int | Sequence[int], spatial_scale: float = 1.0,
    sampling_ratio: int = -1, aligned: bool = False,
) -> Array:  # fmt: skip
    """For each box, the means `(K, C, *output_size)` of bilinear samples of `input` (N, C, H, W) in a grid of bins.

    `boxes` is an array (K, 5) of (image, x1, y1, x2, y2), or a list with an array (L, 4) for each image, in any float
    dtype. Coordinates are multiplied by `spatial_scale`, and with `aligned` moved back by half a pixel. A bin has
    `sampling_ratio` samples along each side, or if that is not positive its size rounded up. Samples more than a pixel
    outside are zero, and so is a box with NaN or with a scaled coordinate beyond `2**24`. A bad image number raises
    IndexError as in `take`. The boxes have no gradient.

    >>> x = xp.reshape(xp.arange(16.0), (1, 1, 4, 4))
    >>> print(xp.nn.roi_align(x, xp.asarray([[0.0, 0, 0, 4, 2]]), (1, 2), aligned=True))
    [[[[2.5 4.5]]]]
    """
    x, table, bins, scale = _checked(input, boxes, output_size, spatial_scale, "roi_align")
    ratio = max(as_integer(sampling_ratio, "sampling_ratio", "roi_align"), 0)
    if ratio > MOST_SAMPLES:
        raise ValueError(f"roi_align: sampling_ratio can be at most {MOST_SAMPLES}, got {ratio}")
    check_no_grad(table, "roi_align, for its boxes")
    return _aligned(x, table, bins, scale, ratio, as_bool(aligned, "aligned", "roi_align"))


@listed("floats", "input", ("roi_pool",), "backward")
def roi_pool(
    input: ArrayLike, boxes: ArrayLike | Sequence[Array], output_size: int | Sequence[int], spatial_scale: float = 1.0
) -> Array:
    """For each box, the maxima `(K, C, *output_size)` of `input` (N, C, H, W) in a grid of bins of whole pixels.

    `boxes` and `spatial_scale` are as in `roi_align`; the scaled corners are rounded, and both belong to the box. A bin
    outside the image is zero. NaN is passed over, so a bin of nothing else is minus infinity. The gradient goes to a
    bin's first largest element.

    >>> x = xp.reshape(xp.arange(16.0), (1, 1, 4, 4))
    >>> print(xp.nn.roi_pool(x, xp.asarray([[0.0, 0, 0, 3, 1]]), (1, 2)))
    [[[[5. 7.]]]]
    """
    x, table, bins, scale = _checked(input, boxes, output_size, spatial_scale, "roi_pool")
    pooled, order = _pooled(x._layout, table.shape[0], bins), grad_order(x)
    if not pooled.size or not x.size:
        return new_full(pooled, 0, "roi_pool", context_of(x))
    table = detach(table) if requires_grad(table) else table
    problem = _described("roi_pool", x._layout, alignment(x), table._layout, pooled)
    if not order and has_kernel(problem, x):
        return run_kernel(problem, _operands(x, table, scale, "roi_pool"), pooled)
    x = x if x._layout.dense else clone(x)
    whole, size = x._layout, x.size
    positions = pooled.compact(dtypes.int32 if size < 1 << 31 else dtypes.int64)
    problem = _described("roi_pool", whole, alignment(x), table._layout, pooled, 0, False, positions.dtype)
    if order != 1 or not has_kernel(problem, x):
        with no_grad():
            offsets, covered = composites.winners(x, table, bins, scale)
        found = offsets < size
        values = take_slices(view(x, (size,), (1,)), where(found, offsets, 0), 0)
        return copy_to_layout(where(found, values, cast(where(covered, -math.inf, 0), x.dtype)), pooled)

    def forward() -> tuple[list[Array], Array]:
        offsets = new_empty(positions, context_of(x))
        return [run_kernel(problem, [*_operands(x, table, scale, "roi_pool"), offsets], pooled, [offsets])], offsets

    def backward(offsets: Array, needed: Any, g: Array) -> list[Array]:
        total = constant(0, (size,), dtypes.compute_dtype(g.dtype), g)
        accumulate(
            scalar_ops.add, IndexSpec(total, view(total, g.shape, (0,) * 4), offsets, size, 1, None), g, drop=True
        )
        return [view(total, whole.shape, whole.strides)]

    return with_custom_vjp("roi_pool", [x], forward, backward)[0]
