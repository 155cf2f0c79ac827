"""Basic indexing: integers, slices, `...` and `None`."""

import operator
from typing import Any

from .._core import native
from .._core.cache import Recent
from .._core.layout import Layout
from .._core.native import Int
from .array import Array, get_layout, get_storage, make_view

#: The layout that an index gives, by the layout that it indexes and its code.
_recent: Recent = Recent()
_MOST_CODE: Int = 1 << 34
_MOST_BASE: Int = 1 << 28


class _Cursor:
    """The progress of an index through the axes of a layout."""

    __slots__ = ("axis", "code", "layout", "shape", "start", "strides")

    layout: Layout
    axis: Int
    #: The position of the first element.
    start: Int
    #: The axes so far as one number, or -1 if they do not fit. Read from its end, each has a digit for its kind, and
    #: then any count, in a base that follows from the layout.
    code: Int
    #: Those axes, if they are wanted.
    shape: list[int] | None
    strides: list[int] | None

    def add_axis(self, count: Int, step: Int, length: Int, stride: Int) -> None:
        """Take `count` of the `length` elements of an axis."""
        self.code = _with_digit(self.code, 4 * count, 4 * (length + 1)) if count <= 1 or step == 1 else -1
        if self.shape is not None and self.strides is not None:
            self.shape.append(count)
            self.strides.append(stride * step if count > 1 else 0)

    def new_axis(self) -> None:
        """Apply None."""
        self.add_axis(1, 1, 1, 0)
        self.code += 2 * (self.code >= 0)

    def keep_until(self, end: Int) -> None:
        """Take some axes whole."""
        while self.axis < end:
            length: Int = native.integer_at(self.layout.shape, self.axis)
            self.add_axis(length, 1, length, native.integer_at(self.layout.strides, self.axis))
            self.axis += 1

    def pick(self, index: Any) -> None:
        """Apply an integer."""
        self.start += _position(self.layout, self.axis, index)
        self.axis += 1
        self.code = _with_digit(self.code, 3, 4)

    def cut(self, index: slice) -> None:
        """Apply a slice."""
        length: Int = native.integer_at(self.layout.shape, self.axis)
        stride: Int = native.integer_at(self.layout.strides, self.axis)
        first: Int
        count: Int
        step: Int
        try:
            first, count, step = native.slice_range(index, length)
        except (TypeError, ValueError) as error:
            raise type(error)(f"indexing: {error}, got {index}") from None
        self.add_axis(count, step, length, stride)
        self.start += stride * first if count else 0
        self.axis += 1


def _with_digit(code: Int, digit: Int, base: Int) -> Int:
    return code * base + digit if 0 <= code < _MOST_CODE and base <= _MOST_BASE else -1


def _position(layout: Layout, axis: Int, index: Any) -> Int:
    """How many elements on an integer index along one axis leads."""
    if type(index) is not int:
        if not hasattr(index, "__index__"):
            given = type(index).__name__
            raise IndexError(f"indexing: an index must be an integer, a slice, ..., None or an array, got {given}")
        index = operator.index(index)
    length: Int = native.integer_at(layout.shape, axis)
    position: Int = native.clamp(index, -length - 1, length)
    if not -length <= position < length:
        raise IndexError(f"indexing: index {index} is out of bounds for axis {axis} of length {length}")
    stride: Int = native.integer_at(layout.strides, axis)
    return stride * (position + length if position < 0 else position)


def element_offset(x: Array, key: tuple[Any, ...]) -> Int:
    """The byte at which an element starts, if `key` has a Python integer for each axis; else -1."""
    layout = get_layout(x)
    if len(key) != len(layout.shape):
        return -1
    for index in key:
        if type(index) is not int:
            return -1
    start: Int = 0
    axis: Int
    for axis in range(len(key)):
        start += _position(layout, axis, key[axis])
    return x._offset + start * layout.itemsize


def _follow(layout: Layout, key: tuple[Any, ...], consumed: Int, lists: bool) -> _Cursor:
    cursor: _Cursor = _Cursor.__new__(_Cursor)
    cursor.layout, cursor.axis, cursor.start, cursor.code = layout, 0, 0, 1
    cursor.shape = [] if lists else None
    cursor.strides = [] if lists else None
    for index in key:
        if type(index) is slice:
            cursor.cut(index)
        elif index is None:
            cursor.new_axis()
        elif index is Ellipsis:
            cursor.keep_until(cursor.axis + len(layout.shape) - consumed)
        else:
            cursor.pick(index)
    cursor.keep_until(len(layout.shape))
    return cursor


def select(x: Array, key: tuple[Any, ...]) -> Array:
    """The view that a key of basic indices gives."""
    whole = get_layout(x)
    ellipses: Int = 0
    consumed: Int = 0
    for index in key:
        ellipses += index is Ellipsis
        consumed += index is not None and index is not Ellipsis
    if ellipses > 1:
        raise IndexError("indexing: an index can have only one ellipsis")
    if consumed > len(whole.shape):
        raise IndexError(f"indexing: {consumed} indices are too many for an array of shape {whole.shape}")
    cursor = _follow(whole, key, consumed, False)
    layout: Layout | None = _recent.get(whole, None, None, cursor.code)
    if layout is None:
        cursor = _follow(whole, key, consumed, True)
        layout = whole.as_strided(tuple(cursor.shape or ()), tuple(cursor.strides or ()))
        if cursor.code >= 0:
            _recent.put(whole, None, None, cursor.code, layout)
    offset: Int = x._offset + cursor.start * layout.itemsize if layout.size else 0
    return make_view(get_storage(x), layout, offset, x._access)


def along(vector: Array, axis: int, ndim: int) -> Array:
    """A view of `ndim` axes in which a vector runs along `axis`."""
    return select(vector, (None,) * axis + (Ellipsis,) + (None,) * (ndim - axis - 1))


def cut(x: Array, axis: int, *bounds: int | None) -> Array:
    """The view `slice(*bounds)` along `axis`."""
    return select(x, (slice(None),) * axis + (slice(*bounds),))
