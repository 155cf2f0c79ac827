"""`interpolate`."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._array.arguments import as_float_array
from .._array.array import Array, ArrayLike, alignment
from .._array.image_layouts import image_layout, is_channels_last
from .._array.named import has_kernel, run_kernel
from .._array.record import arange_like, cast, copy_to_layout, to_compute_dtype
from .._array.tape import grad_order, requires_grad, with_custom_vjp
from .._array.transfer import as_array
from .._core import dtypes
from .._core.arguments import as_bool, as_choice, as_float, as_per_axis
from .._core.layout import Layout, Shape
from .._layers.catalog import listed
from .._layers.interpolate.descriptor import (
    ANTIALIASED_CUBIC_PARAMETER,
    CUBIC_PARAMETER,
    Axis,
    Filter,
    InterpolateDescriptor,
)
from .._layers.interpolate.filters import cubic
from .._primitives.gather_scatter.gather import take_slices
from .._standard import statistical
from .._standard.elementwise import clip, floor
from .._standard.searching import where
from .._transforms.reverse_mode import linear_transpose

__all__ = ["interpolate"]

#: The filter of each mode, and the number of spatial axes if it is fixed.
_MODES = {
    "nearest": (Filter.NEAREST, None),
    "nearest-exact": (Filter.NEAREST, None),
    "linear": (Filter.LINEAR, 1),
    "bilinear": (Filter.LINEAR, 2),
    "trilinear": (Filter.LINEAR, 3),
    "bicubic": (Filter.CUBIC, 2),
    "area": (Filter.AREA, None),
}
#: Positions are rounded to float32 as in PyTorch, but only on axes where that can tell half pixels apart.
_LONGEST_SINGLE = 1 << 22


@listed("floats", "input", ("resample",), "backward")
def interpolate(
    input: ArrayLike, size: int | Sequence[int] | None = None, scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest", align_corners: bool | None = None, recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Array:  # fmt: skip
    """`input`, of shape `(batch, channels, *space)` with one to three spatial axes, resized along those.

    Give either the new `size`, or a `scale_factor` by which the lengths are multiplied and rounded down. The factor
    also places the samples, unless `recompute_scale_factor` asks for the ratio of the lengths. The modes:

    - "nearest" takes the pixel at each new pixel's start, and "nearest-exact" at its centre. They take any dtype.
    - "linear", "bilinear" and "trilinear" are for one, two and three spatial axes, and "bicubic" for two. With
      `align_corners` the centres of the outermost pixels coincide, and otherwise their outer edges. `antialias` widens
      the filter of "bilinear" or "bicubic" when shrinking, as Pillow does.
    - "area" averages the pixels that each new one overlaps.

    A pixel with a weight of zero has no effect, even if it is infinite or NaN.

    >>> print(xp.nn.interpolate(xp.asarray([[[0.0, 4.0]]]), scale_factor=2, mode="linear")[0, 0])
    [0. 1. 3. 4.]
    """
    filter, rank = _MODES[as_choice(mode, _MODES, "mode", "interpolate")]
    x = as_array(input, "interpolate") if filter is Filter.NEAREST else as_float_array(input, "input", "interpolate")
    space = x.shape[2:]
    if len(space) not in ((rank,) if rank else (1, 2, 3)) or 0 in space:
        raise ValueError(
            f"interpolate: the mode {mode!r} needs a batch axis, a channel axis and {rank or '1 to 3'} spatial axes "
            f"that are not empty, got shape {x.shape}"
        )
    if align_corners is not None and not rank:
        raise ValueError(f"interpolate: align_corners is for the linear and cubic modes, got {mode!r}; leave it None")
    antialias = as_bool(antialias, "antialias", "interpolate")
    if antialias and rank != 2:
        raise ValueError(f"interpolate: antialias is for the modes 'bilinear' and 'bicubic', got {mode!r}")
    aligned = align_corners is not None and as_bool(align_corners, "align_corners", "interpolate")
    lengths, factors = _lengths(space, size, scale_factor, recompute_scale_factor)
    problem, layout = _described(x._layout, alignment(x), lengths, factors, mode, aligned, antialias)
    order = grad_order(x)
    if order > 1 or not layout.size or x.dtype not in dtypes.FLOATS or not has_kernel(problem, x):
        return _composite(x, problem.axes, layout)
    if not order:
        return run_kernel(problem, [x], layout)

    def backward(residuals: None, wanted: tuple[bool, ...], g: Array) -> list[Array]:
        reverse, result = _reversed(problem, g._layout, alignment(g))
        if not requires_grad(g) and has_kernel(reverse, g):
            return [run_kernel(reverse, [g], result)]
        return [linear_transpose(lambda y: _composite(y, problem.axes, layout), problem.shape, g)]

    return with_custom_vjp("interpolate", [x], lambda: ([run_kernel(problem, [x], layout)], None), backward)[0]


def _lengths(space: Shape, size: Any, scale_factor: Any, recompute: Any) -> tuple[Shape, tuple[float, ...] | None]:
    """The result's spatial lengths, and the factors if they place the samples."""
    recompute = recompute is not None and as_bool(recompute, "recompute_scale_factor", "interpolate")
    if (size is None) == (scale_factor is None):
        raise ValueError(f"interpolate: give exactly one of size and scale_factor, got {size} and {scale_factor}")
    if size is not None:
        if recompute:
            raise ValueError("interpolate: recompute_scale_factor needs a scale_factor, got a size; leave it None")
        return as_per_axis(size, len(space), "size", "interpolate"), None
    given = scale_factor if isinstance(scale_factor, tuple | list) else [scale_factor] * len(space)
    factors = tuple([as_float(factor, "scale_factor", "interpolate") for factor in given])
    if len(factors) != len(space) or not all(1 <= n * f < math.inf for n, f in zip(space, factors, strict=True)):
        raise ValueError(
            f"interpolate: scale_factor must be one finite number or {len(space)} of them, and leave at least one "
            f"element of each of the lengths {space}, got {scale_factor}"
        )
    return tuple([int(n * f) for n, f in zip(space, factors, strict=True)]), None if recompute else factors


@functools.lru_cache(maxsize=1024)
def _described(
    source: Layout, remainder: int, lengths: Shape, factors: tuple[float, ...] | None, mode: str, aligned: bool,
    antialias: bool,
) -> tuple[InterpolateDescriptor, Layout]:  # fmt: skip
    """The descriptor, and the layout of the result."""
    filter, axes = _MODES[mode][0], []
    for n, m, factor in zip(source.shape[2:], lengths, factors or [0.0] * len(lengths), strict=True):
        scale = 1 / factor if factor else n / m
        if aligned:
            scale = (n - 1) / (m - 1) if m > 1 else 0.0
        single = max(n, m) <= _LONGEST_SINGLE and (filter is Filter.NEAREST or source.dtype is not dtypes.float64)
        lead = 0.0 if mode == "nearest" or (aligned and not antialias) else 0.5
        # As in PyTorch, only the plain cubic heeds a factor that is too near one to change the length.
        if n == m and (scale == 1 or antialias or filter is not Filter.CUBIC):
            axes.append(Axis(n, m, Filter.NEAREST, 1.0))
        elif filter is Filter.AREA:
            axes.append(Axis(n, m, filter, n / m))
        else:
            scale = float(np.float32(scale)) if single else scale
            axes.append(Axis(n, m, filter, scale, lead, 0.0 if filter is Filter.NEAREST else lead, antialias, single))
    last = is_channels_last(source)
    problem = InterpolateDescriptor(
        source.dtype, source.shape, source.strides, remainder, last, tuple(axes), transposed=False
    )
    return problem, image_layout(source, (*source.shape[:2], *lengths), last)


@functools.lru_cache(maxsize=1024)
def _reversed(
    problem: InterpolateDescriptor, cotangent: Layout, remainder: int
) -> tuple[InterpolateDescriptor, Layout]:
    """`_described` for the gradient."""
    reverse = problem._replace(shape=cotangent.shape, strides=cotangent.strides, alignment=remainder, transposed=True)
    return reverse, image_layout(cotangent, problem.shape, problem.channels_last)


def _composite(x: Array, axes: tuple[Axis, ...], layout: Layout) -> Array:
    y = to_compute_dtype(x)
    # The axes that shrink most go first, which keeps the temporaries small.
    for position, axis in sorted(enumerate(axes, 2), key=lambda item: item[1].outputs / item[1].inputs):
        index, weights = _matrix(axis, x)
        if weights is not None:
            weights = cast(weights, y.dtype)[..., *[None] * (y.ndim - position - 1)]
            terms = where(weights != 0, take_slices(y, index, position) * weights, 0)
            y = statistical.sum(terms, axis=position + 1)
        elif (axis.outputs, axis.scale) != (axis.inputs, 1):
            y = take_slices(y, index[:, 0], position)
    return copy_to_layout(y, layout)


def _matrix(axis: Axis, like: Array) -> tuple[Array, Array | None]:
    """For each output, the indices of the inputs that it takes, and their weights unless it only copies one."""
    output, taps, last = arange_like(axis.outputs, like)[:, None], arange_like(axis.taps(), like), axis.inputs - 1
    if axis.filter is Filter.AREA:
        first = output * axis.inputs // axis.outputs
        count = ((output + 1) * axis.inputs - 1) // axis.outputs + 1 - first
        return clip(first + taps, 0, last), where(taps < count, 1 / count, 0)
    position = (output + axis.lead) * axis.scale - axis.lag
    if axis.single:
        position = cast(cast(position, dtypes.float32), dtypes.float64)
    if axis.filter is Filter.NEAREST:
        return clip(cast(position, dtypes.int64), 0, last), None
    index = cast(floor(position - axis.support), dtypes.int64) + 1 + taps
    distance = abs(index - position) * (axis.filter / axis.support)
    parameter = ANTIALIASED_CUBIC_PARAMETER if axis.antialias else CUBIC_PARAMETER
    weights = 1 - distance if axis.filter is Filter.LINEAR else cubic(distance, distance < 1, parameter)
    weights = where(distance < int(axis.filter), weights, 0)
    if axis.antialias:
        weights = where((index >= 0) & (index <= last), weights, 0)
        total = statistical.sum(weights, axis=1, keepdims=True)
        weights = weights / where(total != 0, total, 1)
    return clip(index, 0, last), weights
