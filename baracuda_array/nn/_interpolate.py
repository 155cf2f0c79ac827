"""`interpolate`."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._array.arguments import as_float_array
from .._array.array import Array, ArrayLike
from .._array.bind import bind
from .._array.transfer import as_array
from .._core import dtypes
from .._core.arguments import as_bool, as_choice, as_float, as_per_axis
from .._core.layout import Layout, Shape
from .._layers.catalog import listed
from .._layers.interpolate.descriptor import (
    Axis,
    Filter,
)
from .._layers.interpolate.op import INTERPOLATE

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


@listed("floats", "input", (INTERPOLATE,), "backward")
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
    return bind(INTERPOLATE, x, axes=_axes(x._layout, lengths, factors, mode, aligned, antialias))[0]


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
def _axes(
    source: Layout, lengths: Shape, factors: tuple[float, ...] | None, mode: str, aligned: bool, antialias: bool
) -> tuple[Axis, ...]:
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
    return tuple(axes)
