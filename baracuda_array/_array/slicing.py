"""Basic indexing: integers, slices, `...` and `None`."""

import operator
from typing import Any

from .array import Array, view


def _position(index: Any, axis: int, length: int) -> int:
    if type(index) is not int:
        if not hasattr(index, "__index__"):
            given = type(index).__name__
            raise IndexError(f"indexing: an index must be an integer, a slice, ..., None or an array, got {given}")
        index = operator.index(index)
    if not -length <= index < length:
        raise IndexError(f"indexing: index {index} is out of bounds for axis {axis} of length {length}")
    return int(index % length)


def select(x: Array, key: tuple[Any, ...]) -> Array:
    """The view that a key of basic indices gives."""
    lengths, steps = x._layout.shape, x._layout.strides
    ellipses = consumed = 0
    for index in key:
        ellipses += index is Ellipsis
        consumed += index is not None
    consumed -= ellipses
    if ellipses > 1:
        raise IndexError("indexing: an index can have only one ellipsis")
    if consumed > len(lengths):
        raise IndexError(f"indexing: {consumed} indices are too many for an array of shape {lengths}")
    shape: list[int] = []
    strides: list[int] = []
    start = axis = 0
    for index in key:
        if type(index) is slice:
            try:
                first, stop, step = index.indices(lengths[axis])
            except (TypeError, ValueError) as error:
                raise type(error)(f"indexing: {error}, got {index}") from None
            shape.append(len(range(first, stop, step)))
            strides.append(steps[axis] * step)
            start += steps[axis] * first
            axis += 1
        elif index is None:
            shape.append(1)
            strides.append(0)
        elif index is Ellipsis:
            end = axis + len(lengths) - consumed
            shape += lengths[axis:end]
            strides += steps[axis:end]
            axis = end
        else:
            start += steps[axis] * _position(index, axis, lengths[axis])
            axis += 1
    return view(x, (*shape, *lengths[axis:]), (*strides, *steps[axis:]), start)


def along(vector: Array, axis: int, ndim: int) -> Array:
    """A view of `ndim` axes in which a vector runs along `axis`."""
    return select(vector, (None,) * axis + (Ellipsis,) + (None,) * (ndim - axis - 1))


def cut(x: Array, axis: int, *bounds: int | None) -> Array:
    """The view `slice(*bounds)` along `axis`."""
    return select(x, (slice(None),) * axis + (slice(*bounds),))
