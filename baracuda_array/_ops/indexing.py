"""`x[key]` and `x[key] = value`."""

from __future__ import annotations

from typing import Any

from .._core import dtypes, scalar_ops
from .._core.context import current_scope
from .._core.layout import layout_of
from .._core.value import Kind, Value, spec_of
from .._fusion.elements import write_element
from . import advanced
from .advanced import ADVANCED
from .array import Array, operand
from .assign import assign
from .record import context_for, copied, defer
from .slicing import select
from .transfer import is_writable

_BASIC = frozenset({int, slice, type(None), type(Ellipsis)})


def _is_advanced(key: tuple[Any, ...]) -> bool:
    return not _BASIC.issuperset(map(type, key)) and any(isinstance(index, ADVANCED) for index in key)


def _element_offset(x: Array, key: tuple[Any, ...]) -> int | None:
    """The byte at which an element starts, if `key` is a good integer for each axis."""
    layout = x._layout
    if len(key) != len(layout.shape):
        return None
    position = 0
    for axis, index in enumerate(key):
        length = layout.shape[axis]
        if type(index) is not int or not -length <= index < length:
            return None
        position += index % length * layout.strides[axis]
    return x._offset + position * layout.dtype.itemsize


def _set_element(x: Array, offset: int, value: Any) -> bool:
    """Do the usual kinds of assignment to one element, and say whether this was one."""
    layout = x._layout
    source: bytes | tuple[Value, int] | None = None
    if not is_writable(x) or (inside := current_scope()).tracing or inside.tapes:
        return False
    if type(value) is Array:
        other = value._layout
        if other.size == 1 and other.dtype is layout.dtype and other.backend is layout.backend:
            source = operand(value)
    elif type(value) in dtypes.DEFAULTS:
        source = dtypes.encode(value, layout.dtype, "assignment")
    return source is not None and write_element(x._storage, offset, layout.dtype.itemsize, source, context_for(x))


def get_item(x: Array, key: Any, /) -> Array:
    """A view, except that a single element and the result of advanced indexing are copies, as in NumPy."""
    key = key if isinstance(key, tuple) else (key,)
    if (offset := _element_offset(x, key)) is not None:
        layout, value = layout_of(x._layout.backend, x._layout.dtype, ()), x._storage.value
        spec = spec_of(Kind.MAP, scalar_ops.copy, layout, (layout,), (layout.dtype,))
        return defer(spec, ((value, offset),), value.context, value.weight)
    if _is_advanced(key):
        return advanced.get_item(x, key)
    result = select(x, key)
    return result if result._layout.shape or Ellipsis in key else copied(result)


def set_item(x: Array, key: Any, value: Any, /) -> None:
    """Assign `value`, broadcast and converted to the dtype of `x`."""
    if key is Ellipsis:
        return assign(x, value, "assignment")
    key = key if isinstance(key, tuple) else (key,)
    if (offset := _element_offset(x, key)) is not None and _set_element(x, offset, value):
        return None
    if _is_advanced(key):
        return advanced.set_item(x, key, value)
    return assign(select(x, key), value, "assignment")
