"""Indexing functions."""

from typing import Any

import numpy as np

from .._array.array import Array, ArrayLike, view
from .._array.index_spec import IndexSpec
from .._array.outputs import write_out
from .._array.record import cast
from .._array.transfer import as_array, screen_host_data
from .._core import dtypes
from .._core.arguments import as_choice, check_kind
from .._core.layout import Shape, broadcast_shapes, merge_axes, reshaped_strides, with_length
from .._primitives.gather_scatter.advanced_indexing import check_on_host, get_item
from .._primitives.gather_scatter.gather import along_axis, gather_by, take_slices
from .elementwise import clip
from .manipulation import axis_or_flat

__all__ = ["take", "take_along_axis"]


def _as_integer_data(indices: Any, caller: str) -> Any:
    if not isinstance(indices, Array) and screen_host_data(indices, caller) is not None:
        indices = as_array(indices, caller)
    if not isinstance(indices, Array):
        indices = np.asarray(indices, None if np.size(indices) else np.int64)
    check_kind(indices.dtype, "iu", "indices", caller)
    return indices


def _prepare_indices(indices: Any, x: Array, axis: int, caller: str) -> tuple[Array, str | None]:
    """The indices as an array, and what to blame if the device finds a bad one."""
    indices = _as_integer_data(indices, caller)
    error_context = f"{caller} along axis {axis} of an array of shape {x.shape}"
    return as_array(indices, caller, x), None if check_on_host(indices, x.shape[axis], error_context) else error_context


def unravel(index: Any, shape: Shape) -> list[Any]:
    """The index along the first axis keeps any excess, and so shows a flat index that is out of range."""
    result = []
    for n in shape[:0:-1]:
        result.append(index % n)
        index = index // n
    return [index, *reversed(result)]


def flattens_in_place(x: Array) -> bool:
    """Whether the elements in row-major order are a view."""
    return reshaped_strides(x._layout, (x.size,)) is not None


def at_flat_indices(x: Array, index: Any, caller: str) -> tuple[Array, tuple[Any, ...]]:
    """A view of `x` with as few axes as can be, and the key that picks from it what `index` would from the flat array.

    `index` is an integer, or an array of them on the host or the device. `x` has more than one element.
    """
    if not isinstance(index, Array):
        check_on_host(np.asarray(index), x.size, f"{caller} of an array of {x.size} elements")
        index = index if index.__class__ is int else index.astype(np.int64)
    elif index.dtype is not dtypes.uint64:
        index = cast(index, dtypes.int64)
    shape, strides = zip(*merge_axes(x.shape, x._layout.strides), strict=True)
    key = [np.asarray(part) if isinstance(part, np.generic) else part for part in unravel(index, shape)]
    return view(x, shape, strides), tuple(key)


def take(
    x: ArrayLike, /, indices: ArrayLike, axis: int | None = None, out: Array | None = None, mode: str = "raise"
) -> Array:
    """The slices of `x` at `indices` along `axis`, or of the flattened array. Negative indices count from the end.

    A bad index in a GPU array raises IndexError when the result, or anything made from it, is read. With
    `mode` "wrap" or "clip" no index is bad: it is wrapped round, or limited to the range from 0 to the last.

    >>> print(xp.take(xp.arange(5) * 10, xp.asarray([3, -1])))
    [30 40]
    """
    x = as_array(x, "take")
    as_choice(mode, ("raise", "wrap", "clip"), "mode", "take")
    if axis is None and not flattens_in_place(x) and (indices := _as_integer_data(indices, "take")).size < x.size:
        index = indices if mode == "raise" else _in_range(indices, x, x.size, mode)
        return write_out(get_item(*at_flat_indices(x, index, "take")), out, "take")
    x, axis = axis_or_flat(x, axis, "take")
    length = x.shape[axis]
    if mode == "raise" or not length:
        return write_out(gather_by(_take_spec, x, indices, axis), out, "take")
    return write_out(take_slices(x, _in_range(indices, x, length, mode), axis), out, "take")


def _in_range(indices: Any, x: Array, length: int, mode: str) -> Array:
    index = as_array(_as_integer_data(indices, "take"), "take", x)
    return apply_index_mode(index if index.dtype is dtypes.uint64 else cast(index, dtypes.int64), length, mode, "take")


def _take_spec(x: Array, indices: Any, axis: int) -> IndexSpec:
    index, error_context = _prepare_indices(indices, x, axis, "take")
    return along_axis(x, index, axis, error_context)


def take_along_axis(x: ArrayLike, /, indices: ArrayLike, axis: int | None = -1) -> Array:
    """For each position of `indices`, the element of `x` there, with the index along `axis` replaced by its value.

    The two have the same number of axes and broadcast along the others. Bad indices raise as in `take`.

    >>> print(xp.take_along_axis(xp.asarray([[1, 2], [3, 4]]), xp.asarray([[1], [0]]))[:, 0])
    [2 3]
    """
    x = as_array(x, "take_along_axis")
    x, axis = axis_or_flat(x, axis, "take_along_axis")
    return gather_by(_take_along_axis_spec, x, indices, axis)


def _take_along_axis_spec(x: Array, indices: Any, axis: int) -> IndexSpec:
    index, error_context = _prepare_indices(indices, x, axis, "take_along_axis")
    if index.ndim != x.ndim:
        raise ValueError(f"take_along_axis: x and indices must have as many axes, got {x.shape} and {index.shape}")
    try:
        shape = broadcast_shapes([with_length(x.shape, axis, 1), index.shape], "take_along_axis")
    except ValueError as error:
        raise IndexError(str(error)) from None
    strides = x._layout.strides
    origin = view(x, shape, with_length(strides, axis, 0))
    return IndexSpec(x, origin, index, x.shape[axis], strides[axis], error_context)


def apply_index_mode(index: Array, length: int, mode: str, caller: str) -> Array:
    """Indices brought into range by the modes "wrap" and "clip", and left alone by "raise"."""
    as_choice(mode, ("raise", "wrap", "clip"), "mode", caller)
    return index if mode == "raise" else index % length if mode == "wrap" else clip(index, 0, length - 1)
