"""Basic indexing: integers, slices, `...` and `None`."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from .._core import dtypes
from .array import Array, view
from .assign import assign
from .record import copied


def _position(index: Any, axis: int, length: int) -> int:
    if type(index) is not int:
        is_array = isinstance(index, Array | np.ndarray)
        unfit = index.ndim or dtypes.kind(index.dtype) not in "iu" if is_array else not hasattr(index, "__index__")
        if unfit or isinstance(index, bool | np.bool_):
            given = f"an array of shape {index.shape} and dtype {index.dtype}" if is_array else type(index).__name__
            raise IndexError(f"indexing: only integers, slices, ... and None are supported as indices, got {given}")
        index = operator.index(index)
    if not -length <= index < length:
        raise IndexError(f"indexing: index {index} is out of bounds for axis {axis} of length {length}")
    return int(index % length)


def _select(x: Array, key: tuple[Any, ...]) -> Array:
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


def get_item(x: Array, key: Any, /) -> Array:
    """`x[key]`: a view, except that a single element and the result of an array index are copies, as in NumPy."""
    key = key if isinstance(key, tuple) else (key,)
    result = _select(x, key)
    detached = not result._layout.shape
    for index in key:
        if isinstance(index, Array | np.ndarray):
            return copied(result)
        detached = detached and index is not Ellipsis
    return copied(result) if detached else result


def set_item(x: Array, key: Any, value: Any, /) -> None:
    """`x[key] = value`."""
    assign(_select(x, key if isinstance(key, tuple) else (key,)), value, "assignment")
