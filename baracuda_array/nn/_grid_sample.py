"""`grid_sample` and `affine_grid`."""

import functools
from collections.abc import Sequence

from .._array.arguments import as_float_array, placement
from .._array.array import Array, ArrayLike
from .._array.bind import bind
from .._array.record import arange_like, cast, clone, reshape_to, to_compute_dtype
from .._array.slicing import along
from .._core.arguments import as_bool, as_choice, as_integers
from .._core.layout import Layout, check_size, image_layout, is_channels_last
from .._layers.catalog import listed
from .._layers.grid_sample.descriptor import Padding, Rule
from .._layers.grid_sample.op import GRID_SAMPLE, IMAGE_GRADIENT
from .._layers.interpolate.descriptor import Filter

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


@listed("floats", "input, grid", (GRID_SAMPLE, IMAGE_GRADIENT), atomics="backward")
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
    return bind(GRID_SAMPLE, x, points, rule=rule, layout=layout)[0]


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
