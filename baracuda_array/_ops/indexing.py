"""`x[key]` and `x[key] = value`."""

from __future__ import annotations

from typing import Any

from . import advanced
from .advanced import ADVANCED
from .array import Array
from .assign import assign
from .record import copied
from .slicing import select

_BASIC = frozenset({int, slice, type(None), type(Ellipsis)})


def _is_advanced(key: tuple[Any, ...]) -> bool:
    return not _BASIC.issuperset(map(type, key)) and any(isinstance(index, ADVANCED) for index in key)


def get_item(x: Array, key: Any, /) -> Array:
    """A view, except that a single element and the result of advanced indexing are copies, as in NumPy."""
    key = key if isinstance(key, tuple) else (key,)
    if _is_advanced(key):
        return advanced.get_item(x, key)
    result = select(x, key)
    return result if result._layout.shape or Ellipsis in key else copied(result)


def set_item(x: Array, key: Any, value: Any, /) -> None:
    """Assign `value`, broadcast and converted to the dtype of `x`."""
    key = key if isinstance(key, tuple) else (key,)
    if _is_advanced(key):
        advanced.set_item(x, key, value)
    else:
        assign(select(x, key), value, "assignment")
