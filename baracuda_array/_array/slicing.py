"""Basic indexing: integers, slices, `...` and `None`."""

import operator
from typing import Any

from .._core.native import Int
from .array import Array, get_layout, view


def _position(index: Any, axis: Int, length: Int) -> Int:
    if type(index) is not int:
        if not hasattr(index, "__index__"):
            given = type(index).__name__
            raise IndexError(f"indexing: an index must be an integer, a slice, ..., None or an array, got {given}")
        index = operator.index(index)
    if not -length <= index < length:
        raise IndexError(f"indexing: index {index} is out of bounds for axis {axis} of length {length}")
    position: Int = index
    return position + length if position < 0 else position


def _add_slice(index: slice, length: int, stride: Int, shape: list[int], strides: list[int]) -> Int:
    """Append the axis that a slice gives, and return the position of its first element."""
    first: Int
    stop: Int
    try:
        first, stop, given = index.indices(length)
    except (TypeError, ValueError) as error:
        raise type(error)(f"indexing: {error}, got {index}") from None
    step: Int = 1 if given == 1 else max(-length - 1, min(given, length + 1))
    count: Int = max(0, -((first - stop) // step))
    shape.append(count)
    strides.append(stride * step if count > 1 else 0)
    return first if count else 0


def select(x: Array, key: tuple[Any, ...]) -> Array:
    """The view that a key of basic indices gives."""
    lengths, steps = get_layout(x).shape, get_layout(x).strides
    ellipses: Int = 0
    consumed: Int = 0
    for index in key:
        ellipses += index is Ellipsis
        consumed += index is not None and index is not Ellipsis
    if ellipses > 1:
        raise IndexError("indexing: an index can have only one ellipsis")
    if consumed > len(lengths):
        raise IndexError(f"indexing: {consumed} indices are too many for an array of shape {lengths}")
    shape: list[int] = []
    strides: list[int] = []
    start: Int = 0
    axis: Int = 0
    for index in key:
        if index is None:
            shape.append(1)
            strides.append(0)
        elif index is Ellipsis:
            axis = _keep_axes(x, axis, axis + len(lengths) - consumed, shape, strides)
        else:
            stride: Int = steps[axis]
            if type(index) is slice:
                start += stride * _add_slice(index, lengths[axis], stride, shape, strides)
            else:
                start += stride * _position(index, axis, lengths[axis])
            axis += 1
    _keep_axes(x, axis, len(lengths), shape, strides)
    return view(x, tuple(shape), tuple(strides), start)


def _keep_axes(x: Array, first: Int, end: Int, shape: list[int], strides: list[int]) -> Int:
    axis: Int
    for axis in range(first, end):
        shape.append(get_layout(x).shape[axis])
        strides.append(get_layout(x).strides[axis])
    return end


def along(vector: Array, axis: int, ndim: int) -> Array:
    """A view of `ndim` axes in which a vector runs along `axis`."""
    return select(vector, (None,) * axis + (Ellipsis,) + (None,) * (ndim - axis - 1))


def cut(x: Array, axis: int, *bounds: int | None) -> Array:
    """The view `slice(*bounds)` along `axis`."""
    return select(x, (slice(None),) * axis + (slice(*bounds),))
