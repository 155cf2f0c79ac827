"""`x[key]` and `x[key] = value`."""

from typing import Any

from ..._array.array import Array, as_mutable, is_scalar, operand
from ..._array.assign import assign, check_writable
from ..._array.record import as_viewable, clone, current_context, defer
from ..._array.slicing import select
from ..._array.transfer import to_host
from ..._core import dtypes, scalar_ops
from ..._core.layout import layout_of
from ..._core.scope import current_scope, open_tapes
from ..._core.spec import Kind, make_spec
from ..._runtime.elements import write_element
from ..._runtime.value import Value
from . import advanced_indexing
from .advanced_indexing import ADVANCED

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
    if current_scope().tracing or open_tapes():
        return False
    if type(value) is Array:
        other = value._layout
        if other.size == 1 and other.dtype is layout.dtype and other.backend is layout.backend:
            source = operand(value)
    elif type(value) in dtypes.DEFAULTS:
        source = dtypes.encode(value, layout.dtype, "assignment")
    return source is not None and write_element(x._storage, offset, layout.dtype.itemsize, source, current_context(x))


def _scalars_read(x: Array, key: tuple[Any, ...]) -> tuple[Any, ...] | None:
    """`key` with Python's integers for our scalars, if it then gives a view. That waits for the device."""
    scalars = [index for index in key if isinstance(index, ADVANCED)]
    if current_scope().tracing or not all(
        type(index) is Array and is_scalar(index) and index.dtype.kind in "iu" for index in scalars
    ):
        return None
    if len(key) == x.ndim and not any(index is None or index is Ellipsis or type(index) is slice for index in key):
        return None
    return tuple([to_host(index).item() if type(index) is Array else index for index in key])


def get_item(x: Array, key: Any, /) -> Array:
    """A view, except that a single element and the result of advanced indexing are copies, as in NumPy."""
    if type(key) is Array and key._layout.shape:
        return advanced_indexing.get_item(x, (key,))
    key = key if isinstance(key, tuple) else (key,)
    if (offset := _element_offset(x, key)) is not None:
        layout, value = layout_of(x._layout.backend, x._layout.dtype, ()), x._storage.value
        spec = make_spec(Kind.MAP, scalar_ops.copy, layout, (layout,), (layout.dtype,))
        return defer(spec, ((value, offset),), value.context)
    if _is_advanced(key):
        if (basic := _scalars_read(x, key)) is None:
            result = advanced_indexing.get_item(x, key)
            return as_mutable(result) if not result._layout.shape and any(i is Ellipsis for i in key) else result
        key = basic
    result = select(x if x._layout.shape else as_viewable(x), key)
    if result._layout.shape:
        return result
    return as_mutable(result) if Ellipsis in key else clone(result)


def set_item(x: Array, key: Any, value: Any, /) -> None:
    """Assign `value`, broadcast and converted to the dtype of `x`."""
    check_writable(x, "assignment")
    if key is Ellipsis:
        return assign(x, value, "assignment")
    key = key if isinstance(key, tuple) else (key,)
    if (offset := _element_offset(x, key)) is not None and _set_element(x, offset, value):
        return None
    if _is_advanced(key):
        return advanced_indexing.set_item(x, key, value)
    return assign(select(x, key), value, "assignment")
