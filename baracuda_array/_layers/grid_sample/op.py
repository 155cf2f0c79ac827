"""Sampling images at a grid of (batch, rows, columns, coordinates), into a dense `layout`."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

from ..._array.array import Array, view
from ..._array.bind import bind
from ..._array.index_spec import IndexSpec
from ..._array.record import arange_like, cast, copy_to_layout, reshape_to
from ..._array.slicing import along
from ..._array.tape import Pullback, save_for_backward
from ..._core import dtypes
from ..._core.layout import Layout, Shape, image_layout, is_channels_last, layout_of
from ..._planning.op import ArraySpec, KernelCall, Op, Vjp
from ..._primitives.gather_scatter.gather import gather
from ..._standard import statistical
from ..._standard.elementwise import floor, isnan, round
from ..._standard.searching import where
from ..._transforms.reverse_mode import linear_transpose, vjp
from ..interpolate.descriptor import CUBIC_PARAMETER, Filter
from ..interpolate.op import cubic
from . import cuda
from .descriptor import GridSampleDescriptor, Padding, Rule


def _composite(x: Array, points: Array, *, rule: Rule, layout: Layout) -> Array:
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
        position = _reflect(position, length, aligned)
    # The cubic pads each tap instead. Three pixels out, all of them are in the padding.
    margin = 3 if padding is Padding.ZEROS or filter is Filter.CUBIC else 0
    position = _limit(position, -margin, length - 1 + margin)
    if filter is Filter.NEAREST:
        return round(position), 1
    whole = floor(position)
    tap, fraction = whole + shifts, position - whole
    if filter is Filter.LINEAR:
        return tap, where(shifts > 0, fraction, 1 - fraction)
    if padding is not Padding.ZEROS:
        tap = _limit(_reflect(tap, length, aligned) if padding is Padding.REFLECTION else tap, 0, length - 1)
    distance = where(shifts > 0, shifts - fraction, fraction - shifts)
    return tap, cubic(distance, (shifts == 0) | (shifts == 1), CUBIC_PARAMETER)


def _limit(position: Array, low: int, high: int) -> Array:
    """Unlike `clip`, this takes NaN to `low`, and has a derivative of zero at the bounds."""
    return where(position > low, where(position < high, position, high), low)


def _reflect(position: Array, length: int, aligned: bool) -> Array:
    """Zero for an axis that has no span, and for a position that is not finite."""
    low, span = 0 if aligned else -0.5, length - aligned
    away = position - low
    phase = where(away < 0, -away, away) % (2 * span)
    return where(isnan(phase), 0, where(phase < span, phase, 2 * span - phase) + low)


def _descriptor(
    role: Any, images: Layout, grid: Layout, rule: Rule, last: bool, *read: ArraySpec
) -> GridSampleDescriptor:
    return GridSampleDescriptor(
        role, rule, images.dtype, images.shape, images.strides, grid.dtype, grid.shape[1], grid.shape[2], grid.strides,
        last, aligned=not any(x.alignment for x in read),
    )  # fmt: skip


def _describe(images: ArraySpec, grid: ArraySpec, *, rule: Rule, layout: Layout) -> KernelCall | None:
    problem = _descriptor("grid_sample", images.layout, grid.layout, rule, is_channels_last(images.layout), images)
    return KernelCall(problem, (layout,)) if layout.size else None


def _describe_image_gradient(g: ArraySpec, grid: ArraySpec, *, rule: Rule, source: Layout) -> KernelCall:
    last = is_channels_last(source)
    result = image_layout(source, source.shape, last)
    return KernelCall(_descriptor("image_gradient", result, grid.layout, rule, last, g), (result,))


def _describe_grid_gradient(
    g: ArraySpec, grid: ArraySpec, images: ArraySpec, *, rule: Rule, source: Layout
) -> KernelCall:
    problem = _descriptor("grid_gradient", images.layout, grid.layout, rule, is_channels_last(source), g, images)
    return KernelCall(problem, (layout_of(source.backend, grid.layout.dtype, grid.layout.shape),))


def _image_gradient(g: Array, points: Array, *, rule: Rule, source: Layout) -> Array:
    return linear_transpose(lambda x: _composite(x, points, rule=rule, layout=g._layout), source.shape, g)


def _grid_gradient(g: Array, points: Array, x: Array, *, rule: Rule, source: Layout) -> Any:
    return vjp(lambda grid: _composite(x, grid, rule=rule, layout=g._layout), points)[1](g)


def _vjp(
    wanted: Sequence[bool], results: Sequence[Array], x: Array, points: Array, *, rule: Rule, **_: Any
) -> Pullback:
    source = x._layout
    # The images are needed only for the gradient of the grid.
    images, points = save_for_backward((x if wanted[1] and rule.filter is not Filter.NEAREST else None, points))
    return lambda g: [
        bind(IMAGE_GRADIENT, g, points, rule=rule, source=source)[0] if wanted[0] else None,
        None if images is None else bind(GRID_GRADIENT, g, points, images, rule=rule, source=source)[0],
    ]


GRID_SAMPLE = Op("grid_sample", cuda.BY_POINT, _describe, ("images", "grid"), composite=_composite, vjp=Vjp(_vjp))
IMAGE_GRADIENT = Op(
    "image_gradient", cuda.BY_PIXEL, _describe_image_gradient, ("cotangent", "grid"), composite=_image_gradient
)
GRID_GRADIENT = Op(
    "grid_gradient", cuda.BY_POINT, _describe_grid_gradient, ("cotangent", "grid", "images"), composite=_grid_gradient
)
