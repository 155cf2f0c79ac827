"""`grid_sample` and `affine_grid`."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

from .._array.arguments import as_float_array, placement
from .._array.array import Array, ArrayLike, alignment, view
from .._array.image_layouts import image_layout, is_channels_last
from .._array.index_spec import IndexSpec
from .._array.named import has_kernel, run_kernel
from .._array.record import arange_like, cast, clone, copy_to_layout, reshape_to, to_compute_dtype
from .._array.slicing import along
from .._array.tape import grad_order, requires_grad, with_custom_vjp
from .._core import dtypes
from .._core.arguments import as_bool, as_choice, as_integers
from .._core.layout import Layout, Shape, check_size, layout_of
from .._layers.catalog import listed
from .._layers.grid_sample.descriptor import GridSampleDescriptor, Padding, Rule
from .._layers.interpolate.descriptor import CUBIC_PARAMETER, Filter
from .._layers.interpolate.filters import cubic
from .._primitives.gather_scatter.gather import gather
from .._standard import statistical
from .._standard.elementwise import floor, isnan, round
from .._standard.searching import where
from .._transforms.reverse_mode import linear_transpose, vjp

__all__ = ["affine_grid", "grid_sample"]

_FILTERS = {"bilinear": Filter.LINEAR, "nearest": Filter.NEAREST, "bicubic": Filter.CUBIC}
_PADDINGS = {padding.name.lower(): padding for padding in Padding}


@listed("floats", "theta")
def affine_grid(theta: ArrayLike, size: Sequence[int], align_corners: bool | None = None) -> Array:
    """The grid with which `grid_sample` applies a batch of affine maps, from its result's coordinates to its input's.

    `theta` of (N, 2, 3) and `size` (N, C, H, W) give a grid of (N, H, W, 2); (N, 3, 4) and (N, C, D, H, W) give
    (N, D, H, W, 3). `align_corners` is as in `grid_sample`, and should be the same.

    >>> print(xp.nn.affine_grid(xp.eye(2, 3)[None], (1, 1, 1, 2))[0, 0, :, 0])
    [-0.5  0.5]
    """
    matrices, shape = as_float_array(theta, "theta", "affine_grid"), as_integers(size, "size", "affine_grid")
    aligned = align_corners is not None and as_bool(align_corners, "align_corners", "affine_grid")
    rank = len(shape) - 2
    if rank not in (2, 3) or min(shape[:2]) < 0 or min(shape[2:]) < 1:
        raise ValueError(f"affine_grid: size must be (N, C, H, W) or (N, C, D, H, W) with some pixels, got {size}")
    if matrices.shape != (shape[0], rank, rank + 1):
        raise ValueError(
            f"affine_grid: for the size {shape}, theta must have shape {(shape[0], rank, rank + 1)}, "
            f"got {matrices.shape}"
        )
    check_size((shape[0], *shape[2:], rank), matrices.dtype)
    wide = to_compute_dtype(matrices)[:, *[None] * rank]
    grid = wide[..., rank]
    for axis, n in enumerate(shape[2:]):
        centres = cast(2 * arange_like(n, wide) + (1 - n), wide.dtype) / max(n - aligned, 1)
        grid = grid + wide[..., rank - 1 - axis] * along(centres, axis + 1, rank + 2)
    return clone(grid, matrices.dtype, row_major=True)


@listed("floats", "input, grid", ("grid_sample", "sample_lists", "sample_atomic"), atomics="backward")
def grid_sample(
    input: ArrayLike, grid: ArrayLike, mode: str = "bilinear", padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Array:  # fmt: skip
    """Each image of `input`, read at the points of its `grid`.

    `input` of (N, C, H, W) and `grid` of (N, h, w, 2) give (N, C, h, w); volumes of (N, C, D, H, W) and (N, d, h, w, 3)
    give (N, C, d, h, w). A point is (x, y) or (x, y, z), last axis first. Coordinates of -1 and 1 are the outer edges
    of the outermost pixels, or with `align_corners` their centres. The grid may have another float dtype.

    `mode` is "bilinear", "nearest" (ties to even) or, for images, "bicubic". Beyond the image, `padding_mode` gives
    "zeros", the "border" pixel, or the image's "reflection". A coordinate that is NaN gives zero with the
    first and the first pixel with the others, as an infinite one does with "reflection"; its gradient is zero.

    >>> image, grid = xp.asarray([[[[10.0, 20.0]]]]), xp.asarray([[[[0.0, 0.0], [1.0, 0.0]]]])
    >>> print(xp.nn.grid_sample(image, grid)[0, 0, 0])
    [15. 10.]
    """
    x = as_float_array(input, "input", "grid_sample", placement(input, grid))
    points = as_float_array(grid, "grid", "grid_sample", x)
    filter = _FILTERS[as_choice(mode, _FILTERS, "mode", "grid_sample")]
    padding = _PADDINGS[as_choice(padding_mode, _PADDINGS, "padding_mode", "grid_sample")]
    rule = Rule(filter, padding, align_corners is not None and as_bool(align_corners, "align_corners", "grid_sample"))
    layout = _result_layout(x._layout, points._layout, filter)
    if x.ndim == 5:
        batch, depth, rows, columns, _ = points.shape
        points = reshape_to(points, (batch, depth * rows, columns, 3))
    problem, order = _described(x._layout, points._layout, rule, not alignment(x)), grad_order(x, points)
    if order > 1 or not layout.size or not has_kernel(problem, x):
        return _composite(x, points, rule, layout)
    if not order:
        return run_kernel(problem, [points, x], layout)
    # The images are needed only for the gradient of the grid.
    kept = (x if requires_grad(points) and filter is not Filter.NEAREST else None, points)
    backward = functools.partial(_backward, problem)
    return with_custom_vjp(
        "grid_sample", [x, points], lambda: ([run_kernel(problem, [points, x], layout)], kept), backward
    )[0]


@functools.lru_cache(maxsize=1024)
def _result_layout(images: Layout, grid: Layout, filter: Filter) -> Layout:
    shape, rank = images.shape, len(images.shape) - 2
    if rank not in (2, 3) or 0 in shape[2:]:
        raise ValueError(f"grid_sample: input must be (N, C, H, W) or (N, C, D, H, W) with some pixels, got {shape}")
    if len(grid.shape) != len(shape) or (grid.shape[0], grid.shape[-1]) != (shape[0], rank):
        raise ValueError(
            f"grid_sample: for an input of shape {shape}, grid must have shape "
            f"({shape[0]}, {'d, ' * (rank - 2)}h, w, {rank}), got {grid.shape}"
        )
    if rank == 3 and filter is Filter.CUBIC:
        raise ValueError(f"grid_sample: the mode 'bicubic' is for inputs of 4 axes, got shape {shape}; use 'bilinear'")
    return image_layout(images, (*shape[:2], *grid.shape[1:-1]), is_channels_last(images))


@functools.lru_cache(maxsize=1024)
def _described(images: Layout, grid: Layout, rule: Rule, aligned_memory: bool) -> GridSampleDescriptor:
    return GridSampleDescriptor(
        "grid_sample", rule, images.dtype, images.shape, images.strides, grid.dtype, grid.shape[1], grid.shape[2],
        grid.strides, is_channels_last(images), aligned_memory,
    )  # fmt: skip


@functools.lru_cache(maxsize=1024)
def _gradient(
    problem: GridSampleDescriptor, family: str, images: Layout, grid: Layout, aligned_memory: bool
) -> tuple[GridSampleDescriptor, Layout]:
    """The descriptor and the layout of a gradient. That of the images takes only a dtype from `images`."""
    if family == "image_gradient":
        result = images = image_layout(images, problem.shape, problem.channels_last)
    else:
        result = layout_of(grid.backend, grid.dtype, grid.shape)
    reverse = problem._replace(family=family, strides=images.strides, grid_strides=grid.strides, aligned=aligned_memory)
    return reverse, result


def _backward(
    problem: GridSampleDescriptor, kept: tuple[Any, Array], wanted: tuple[bool, ...], g: Array
) -> list[Array | None]:
    (x, points), plain = kept, not requires_grad(g)
    for_images = for_grid = None
    if wanted[0]:
        reverse, layout = _gradient(problem, "image_gradient", g._layout, points._layout, not alignment(g))
        if plain and has_kernel(reverse, g):
            for_images = run_kernel(reverse, [points, g], layout)
        else:
            for_images = linear_transpose(lambda y: _composite(y, points, problem.rule, g._layout), problem.shape, g)
    if x is not None:
        reverse, layout = _gradient(
            problem, "grid_gradient", x._layout, points._layout, alignment(x) == alignment(g) == 0
        )
        if plain and has_kernel(reverse, g):
            for_grid = run_kernel(reverse, [points, x, g], layout)
        else:
            (for_grid,) = vjp(lambda p: _composite(x, p, problem.rule, g._layout), points)[1](g)
    return [for_images, for_grid]


def _composite(x: Array, points: Array, rule: Rule, layout: Layout) -> Array:
    """One gather of shape (batch, channels, *taps along each axis, points), and a weighted sum over the taps."""
    (batch, channels, *space), count = x.shape, math.prod(layout.shape[2:])
    real, rank = dtypes.promote((dtypes.compute_dtype(x.dtype), dtypes.compute_dtype(points.dtype))), len(space)
    coordinates = reshape_to(cast(points, real), (batch, 1, *[1] * rank, count, rank))
    shifts = cast(arange_like(rule.side, x) - int(rule.filter is Filter.CUBIC), real)
    pixel: Any = 0
    insides, weights = [], []
    for axis, n in enumerate(space):
        tap, weight = _taps(coordinates[..., rank - 1 - axis], along(shifts, axis + 2, rank + 3), n, rule)
        index = cast(tap, dtypes.int64)
        insides.append((index >= 0) & (index < n))
        weights.append(weight)
        pixel = pixel * n + where(insides[-1], index, 0)
    images = reshape_to(cast(x, real), (batch, channels, math.prod(space)))
    *outer, step = images._layout.strides
    shape: Shape = (batch, channels, *[rule.side] * rank, count)
    values = gather(
        IndexSpec(images, view(images, shape, (*outer, *[0] * (rank + 1))), pixel, images.shape[2], step, None)
    )
    terms = where(functools.reduce(operator.and_, insides), values * functools.reduce(operator.mul, weights), 0)
    return copy_to_layout(reshape_to(statistical.sum(terms, axis=tuple(range(2, rank + 2))), layout.shape), layout)


def _taps(coordinate: Array, shifts: Array, length: int, rule: Rule) -> tuple[Array, Any]:
    """The positions along one axis of the pixels that a point takes, and their weights."""
    filter, padding, aligned = rule
    position = (coordinate + 1) * ((length - aligned) / 2) - (0 if aligned else 0.5)
    if padding is Padding.REFLECTION:
        position = _reflected(position, length, aligned)
    # The cubic pads each tap instead. Three pixels out, all of them are in the padding.
    margin = 3 if padding is Padding.ZEROS or filter is Filter.CUBIC else 0
    position = _limited(position, -margin, length - 1 + margin)
    if filter is Filter.NEAREST:
        return round(position), 1
    whole = floor(position)
    tap, fraction = whole + shifts, position - whole
    if filter is Filter.LINEAR:
        return tap, where(shifts > 0, fraction, 1 - fraction)
    if padding is not Padding.ZEROS:
        tap = _limited(_reflected(tap, length, aligned) if padding is Padding.REFLECTION else tap, 0, length - 1)
    distance = where(shifts > 0, shifts - fraction, fraction - shifts)
    return tap, cubic(distance, (shifts == 0) | (shifts == 1), CUBIC_PARAMETER)


def _limited(position: Array, low: int, high: int) -> Array:
    """Unlike `clip`, this takes NaN to `low`, and has a derivative of zero at the bounds."""
    return where(position > low, where(position < high, position, high), low)


def _reflected(position: Array, length: int, aligned: bool) -> Array:
    """Zero for an axis that has no span, and for a position that is not finite."""
    low, span = 0 if aligned else -0.5, length - aligned
    away = position - low
    phase = where(away < 0, -away, away) % (2 * span)
    return where(isnan(phase), 0, where(phase < span, phase, 2 * span - phase) + low)
