"""Pooling over regions of interest."""

from collections.abc import Sequence
from typing import Any

from .._array.arguments import as_float_array, placement
from .._array.array import Array, ArrayLike
from .._array.bind import bind
from .._array.record import (
    constant,
    to_compute_dtype,
)
from .._array.tape import check_no_grad, detach, requires_grad
from .._core.arguments import as_bool, as_float, as_integer, as_per_axis
from .._core.layout import Shape
from .._layers.catalog import listed
from .._layers.roi.composite import error_context
from .._layers.roi.op import ROI_ALIGN, ROI_ALIGN_BACKWARD, ROI_POOL
from .._standard.manipulation import concat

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


def _check_arguments(
    input: Any, boxes: Any, output_size: Any, scale: Any, caller: str
) -> tuple[Array, Array, Shape, float]:
    x = as_float_array(input, "input", caller, placement(input, boxes))
    if x.ndim != 4:
        raise ValueError(f"{caller}: input must have shape (N, C, H, W), got {x.shape}")
    table = _table(boxes, x, caller)
    if table.size and not len(x):
        raise IndexError(f"every index is out of bounds in {error_context(caller, 0)}")
    return x, table, as_per_axis(output_size, 2, "output_size", caller), as_float(scale, "spatial_scale", caller)


@listed("floats", "input", (ROI_ALIGN, ROI_ALIGN_BACKWARD), "backward")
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
    x, table, bins, scale = _check_arguments(input, boxes, output_size, spatial_scale, "roi_align")
    ratio = max(as_integer(sampling_ratio, "sampling_ratio", "roi_align"), 0)
    if ratio > MOST_SAMPLES:
        raise ValueError(f"roi_align: sampling_ratio can be at most {MOST_SAMPLES}, got {ratio}")
    check_no_grad(table, "roi_align, for its boxes")
    aligned = as_bool(aligned, "aligned", "roi_align")
    return bind(ROI_ALIGN, x, table, bins=bins, ratio=ratio, aligned=aligned, scale=scale)[0]


@listed("floats", "input", (ROI_POOL,), "backward")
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
    x, table, bins, scale = _check_arguments(input, boxes, output_size, spatial_scale, "roi_pool")
    return bind(ROI_POOL, x, detach(table) if requires_grad(table) else table, bins=bins, scale=scale)[0]
