"""What NumPy's statistical functions share."""

import math

from .._array.array import Array, permute, view
from .._array.index_spec import IndexSpec
from .._array.record import reshape_to
from .._core import dtypes
from .._core.layout import Shape
from .._primitives.gather_scatter.gather import gather
from .._standard.elementwise import isnan
from .._standard.searching import where


def as_rows(x: Array, axes: tuple[int, ...]) -> Array:
    """`x` with `axes` merged into one last axis."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    shape = (*(x.shape[axis] for axis in kept), math.prod(x.shape[axis] for axis in axes))
    return reshape_to(permute(x, (*kept, *axes)), shape)


def take_along_rows(rows: Array, order: Array) -> Array:
    """`take_along_axis` for the last axis, with a row of indices for each row, which are known to be in range."""
    *strides, step = rows._layout.strides
    return gather(IndexSpec(rows, view(rows, order.shape, (*strides, 0)), order, rows.shape[-1], step, None))


def pick_from_rows(rows: Array, index: Array) -> Array:
    """Each row's element at `index`, which is in range. The rows' axes are the last of the result."""
    *strides, step = rows._layout.strides
    leading = index.shape[: max(0, index.ndim - len(strides))]
    origin = view(rows, (*leading, *rows.shape[:-1]), (*[0] * len(leading), *strides))
    return gather(IndexSpec(rows, origin, index, rows.shape[-1], step, None))


def propagate_nan(result: Array, ascending: Array) -> Array:
    """`result`, with NaN for the sorted rows that hold one."""
    return where(isnan(ascending[..., -1]), math.nan, result) if ascending.dtype in dtypes.FLOATS else result


def reduced_shape(shape: Shape, axes: tuple[int, ...], keepdims: bool) -> Shape:
    """The shape that a reduction along `axes` leaves."""
    return tuple(1 if axis in axes else n for axis, n in enumerate(shape) if keepdims or axis not in axes)


def align_weights(weights: Array, x: Array, axes: tuple[int, ...] | None, caller: str) -> Array:
    """Weights of the shape of `x`, or of its `axes` in the order given, so that they broadcast against it."""
    if weights.shape == x.shape:
        return weights
    if axes is None:
        raise TypeError(f"{caller}: the weights have shape {weights.shape} and the array {x.shape}; give an axis")
    wanted = tuple(x.shape[axis] for axis in axes)
    if weights.shape != wanted:
        raise ValueError(f"{caller}: the weights must have shape {wanted} or {x.shape}, got {weights.shape}")
    in_order = permute(weights, tuple(map(axes.index, sorted(axes))))
    return reshape_to(in_order, tuple(n if axis in axes else 1 for axis, n in enumerate(x.shape)))
