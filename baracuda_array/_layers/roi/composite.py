"""The composites of `roi_align` and `roi_pool`. They wait for the sizes of the boxes, which decide what they gather."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._array.array import Array, broadcast_view, permute
from ..._array.record import arange_like, cast, depends_on, reshape_to, to_compute_dtype
from ..._array.transfer import as_array, to_host
from ..._core import dtypes
from ..._core.device_errors import UNNAMED
from ..._core.layout import Shape
from ..._primitives.gather_scatter.gather import check_indices, take_slices
from ..._standard import elementwise as each
from ..._standard import statistical, utility
from ..._standard.indexing import take_along_axis
from ..._standard.manipulation import concat, stack
from ..._standard.searching import argmax, where
from .descriptor import FARTHEST

#: Boxes are taken in groups that gather about this many elements.
MOST_GATHERED = 1 << 22


def error_context(caller: str, images: int) -> str:
    """What to say of a bad batch index."""
    return f"{caller}, whose boxes must name images of a batch of {images}"


def _counting(length: int, like: Array) -> Array:
    return cast(arange_like(length, like), like.dtype)


def _read(x: Array, boxes: Array, scale: float, caller: str) -> tuple[Array, Array, Array]:
    """Each box's image, its scaled corners, and whether it is usable. One that is not gets zeros."""
    boxes = cast(boxes, dtypes.compute_dtype(x.dtype))
    batch, corners = boxes[:, 0], boxes[:, 1:] * scale
    named = each.abs(batch) < -UNNAMED
    image = where(named, cast(where(named, batch, 0), dtypes.int64), UNNAMED)
    checked = check_indices(image.view(dtypes.uint64), len(x), error_context(caller, len(x)))
    usable = (image >= 0) & (image < len(x)) & utility.all(each.abs(corners) <= FARTHEST, axis=1)
    depends_on(usable, checked)
    return where(usable, image, 0), where(usable[:, None], corners, 0), usable


def _in_groups(counts: tuple[Array, Array], cost: int, pool: Callable[[Array, int, int], Array]) -> Array:
    """Joins `pool(some boxes, most rows, most columns)` for groups of similar boxes.

    `counts` are the rows and the columns (K, bins) that each bin reads, and each pair of those takes `cost` elements.
    """
    rows, columns = to_host(stack([statistical.max(count, axis=1) for count in counts])).astype(np.int64).clip(1)
    order, parts, start = np.argsort(rows * columns, kind="stable"), [], 0
    while start < order.size:
        rest = order[start : start + MOST_GATHERED // cost + 1]
        sizes = np.maximum.accumulate(rows[rest]) * np.maximum.accumulate(columns[rest]) * np.arange(1, rest.size + 1)
        some = rest[: max(1, int(np.searchsorted(sizes, MOST_GATHERED // cost, side="right")))]
        parts.append(pool(as_array(some, "pooling", counts[0]), int(rows[some].max()), int(columns[some].max())))
        start += some.size
    return take_slices(concat(parts), as_array(np.argsort(order), "pooling", counts[0]), 0)


def _pixels(x: Array, image: Array, rows: Array, columns: Array) -> Array:
    """The elements (K, bin rows, bin columns, rows, columns, C) for `rows` and `columns` (K, bins, taps)."""
    return permute(x, (0, 2, 3, 1))[image[:, None, None, None, None], *_cross(rows, columns)]


def _cross(rows: Array, columns: Array) -> tuple[Array, Array]:
    return rows[:, :, None, :, None], columns[:, None, :, None, :]


class _Samples:
    """The samples of roi_align along one axis. Those far outside the image are never made."""

    def __init__(self, low: Array, high: Array, usable: Array, bins: int, length: int, ratio: int, aligned: bool):
        start = (low - 0.5 * aligned)[:, None]
        size = (high - 0.5 * aligned)[:, None] - start
        self.length, self.bin = length, (size if aligned else each.maximum(size, 1)) / bins
        self.origin = start + _counting(bins, low) * self.bin
        grid = each.maximum(each.ceil(self.bin), 0) if not ratio else ratio + 0 * self.bin
        self.grid = each.maximum(grid, 1)
        first: Any = 0 * self.origin
        end: Any = first + grid
        if not ratio:
            rate = self.grid / where(grid > 1, self.bin, 1)
            first = where(grid > 1, each.clip(each.floor((-2 - self.origin) * rate - 1), 0, grid), 0)
            end = where(grid > 1, each.clip(each.floor((length + 1 - self.origin) * rate + 2), 0, grid), end)
        self.first, self.count = first, where(usable[:, None], end - first, 0)

    def taps(self, some: Array, most: int) -> tuple[Array, Array]:
        """The pixels on both sides of each sample (K, bins, 2 * most), and their weights."""
        origin, size, grid, first, count = (
            take_slices(part, some, 0)[..., None] for part in (self.origin, self.bin, self.grid, self.first, self.count)
        )
        numbers = _counting(most, origin)
        at = origin + (first + numbers + 0.5) * size / grid
        share = where((numbers < count) & (at >= -1) & (at <= self.length), 1 / grid, 0)
        inside = each.clip(at, 0, self.length - 1)
        low, fraction = cast(inside, dtypes.int64), inside - each.floor(inside)
        pixels = concat([low, each.minimum(low + 1, self.length - 1)], axis=-1)
        return pixels, concat([(1 - fraction) * share, fraction * share], axis=-1)


def roi_align(x: Array, boxes: Array, bins: Shape, scale: float, ratio: int, aligned: bool) -> Array:
    """`roi_align`, for arguments that have been checked and are not empty."""
    image, corners, usable = _read(x, boxes, scale, "roi_align")
    down, across = (
        _Samples(corners[:, side], corners[:, side + 2], usable, n, length, ratio, aligned)
        for side, n, length in zip((1, 0), bins, x.shape[2:], strict=True)
    )
    wide = to_compute_dtype(x)

    def pool(some: Array, most_rows: int, most_columns: int) -> Array:
        (rows, row_weights), (columns, column_weights) = down.taps(some, most_rows), across.taps(some, most_columns)
        weights = each.multiply(*_cross(row_weights, column_weights))[..., None]
        values = _pixels(wide, take_slices(image, some, 0), rows, columns)
        return statistical.sum(where(weights == 0, 0, values) * weights, axis=(3, 4))

    return permute(_in_groups((down.count, across.count), 4 * math.prod(bins) * x.shape[1], pool), (0, 3, 1, 2))


def _cuts(low: Array, high: Array, usable: Array, bins: int, length: int) -> tuple[Array, Array]:
    """The first pixel (K, bins) of each bin of roi_pool along one axis, and the number of them."""
    start, end = (
        (each.trunc(v) + where(each.abs(v - each.trunc(v)) >= 0.5, each.sign(v), 0))[:, None] for v in (low, high)
    )
    edges = _counting(bins + 1, low) * (each.maximum(end - start + 1, 1) / bins)
    first, last = (
        cast(each.clip(edge + start, 0, length), dtypes.int64)
        for edge in (each.floor(edges[:, :-1]), each.ceil(edges[:, 1:]))
    )
    return first, where(usable[:, None], last - first, 0)


def winners(x: Array, boxes: Array, bins: Shape, scale: float) -> tuple[Array, Array]:
    """For `roi_pool` of a dense array: the offset of each bin's first largest element, or the array's size where none
    is above minus infinity; and whether the bin has any pixels."""
    image, corners, usable = _read(x, boxes, scale, "roi_pool")
    (top, heights), (left, widths) = (
        _cuts(corners[:, side], corners[:, side + 2], usable, n, length)
        for side, n, length in zip((1, 0), bins, x.shape[2:], strict=True)
    )
    channels, strides = x.shape[1], x._layout.strides

    def taps(first: Array, count: Array, some: Array, most: int) -> Array:
        """Taps past the last repeat it, so they win nothing."""
        first, count = (take_slices(part, some, 0)[..., None] for part in (first, count))
        return each.maximum(first + each.minimum(arange_like(most, x), count - 1), 0)

    def pool(some: Array, most_rows: int, most_columns: int) -> Array:
        rows, columns = taps(top, heights, some, most_rows), taps(left, widths, some, most_columns)
        images, shape = take_slices(image, some, 0), (some.size, *bins, most_rows * most_columns)
        values = reshape_to(_pixels(x, images, rows, columns), (*shape, channels))
        values = where(each.isnan(values), -math.inf, values)
        offsets = reshape_to(each.add(*_cross(rows * strides[2], columns * strides[3])), shape)
        best = take_along_axis(offsets, argmax(values, axis=3), axis=3) + images[:, None, None, None] * strides[0]
        return where(statistical.max(values, axis=3) > -math.inf, best + arange_like(channels, x) * strides[1], x.size)

    offsets = permute(_in_groups((heights, widths), math.prod(bins) * channels, pool), (0, 3, 1, 2))
    filled = broadcast_view((heights[:, None, :, None] > 0) & (widths[:, None, None, :] > 0), offsets.shape)
    return where(filled, offsets, x.size), filled
