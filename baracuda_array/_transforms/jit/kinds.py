"""The kinds of object that a call can see, and what each holds."""

from __future__ import annotations

import argparse
import array
import collections
import contextvars
import dataclasses
import enum
import functools
import sys
import threading
import types
import weakref
import zlib
from typing import Any

import numpy as np

from ..._core.native import Int
from ..._core.traced import Source, Traced
from .names import is_installed, is_library

#: The kinds of object. The three after NUMBER are nests, whose numbers are traced where they are among the arguments.
PLAIN: Int = 0
NUMBER: Int = 1
SEQUENCE: Int = 2
MAPPING: Int = 3
RECORD: Int = 4
HOST: Int = 5
FUNCTION: Int = 6
OBJECT: Int = 7
WRAPPER: Int = 8
OPAQUE: Int = 9
#: What the library's and Python's own wrappers hold.
_WRAPPED = ("__wrapped__", "__func__", "__self__", "func", "args", "keywords", "fget", "_rules")
_WRAPPERS = (types.MethodType, functools.partial, property, staticmethod, classmethod, functools.cached_property)
_NAMESPACES = (type, types.ModuleType, types.SimpleNamespace, argparse.Namespace, threading.local)
#: Python's containers that keep their items in attributes.
_HOLDERS = (collections.UserDict, collections.UserList, collections.ChainMap)
#: What gives the contents of its other containers.
_CONTENTS: dict[Any, Any] = {
    (set, frozenset, type({}.keys()), type({}.values()), type({}.items())): tuple,
    (bytearray, array.array): bytes,
    types.MappingProxyType: dict,
    weakref.ref: weakref.ref.__call__,
    contextvars.ContextVar: lambda variable: variable.get(None),
}


def _classify(cls: Any) -> int:
    if issubclass(cls, (int, float, complex, np.number, Traced)) and not issubclass(cls, (bool, enum.Enum)):
        return NUMBER
    if issubclass(cls, (tuple, list, collections.deque, dict)):
        return MAPPING if issubclass(cls, dict) else SEQUENCE
    if issubclass(cls, np.ndarray):
        return HOST
    if cls is types.FunctionType or issubclass(cls, (*_WRAPPERS, *_CONTENTS, types.BuiltinMethodType)):
        return FUNCTION if cls is types.FunctionType else WRAPPER
    if issubclass(cls, (*_NAMESPACES, Source)):
        return OBJECT
    if issubclass(cls, _HOLDERS) or (cls.__module__ == "types" and dataclasses.is_dataclass(cls)):  # make_dataclass
        return RECORD
    is_array = hasattr(cls, "__array__") and is_installed(getattr(sys.modules.get(cls.__module__), "__file__", None))
    if is_array or is_library(cls.__module__) or issubclass(cls, (enum.Enum, np.generic)):
        is_plain = cls in (types.NoneType, types.EllipsisType, slice) or cls.__hash__ not in (None, object.__hash__)
        return PLAIN if is_plain else OPAQUE
    return RECORD if dataclasses.is_dataclass(cls) else OBJECT


_kinds: dict[type, int] = {}


def kind_of(item: Any) -> Int:
    """How the walk treats an object. A traced number counts as a number."""
    kind = _kinds.get(type(item))
    if kind is None:
        if len(_kinds) > 1024:
            _kinds.clear()
        kind = _kinds[type(item)] = _classify(type(item))
    return kind


def fingerprint(item: Any) -> Any:
    """What stands for the contents of a NumPy array, a set or the like; None for anything else."""
    if isinstance(item, np.ndarray):
        return item.shape, item.dtype, zlib.crc32(np.ravel(item).tobytes())
    if isinstance(item, (set, frozenset)):
        return frozenset(item)
    return bytes(item) if isinstance(item, (bytearray, array.array)) else None


def attributes_of(item: Any, is_class: bool) -> dict[str, Any]:
    """Those that an object holds itself."""
    found = dict(getattr(item, "__dict__", ()))
    if isinstance(item, Source):
        found.pop("_state", None)
    if not is_class and hasattr(item, "__slots__"):
        state = object.__getstate__(item)
        found.update(state[1] if type(state) is tuple else ())
    return found


def wrapped_by(item: Any) -> list[Any]:
    """What can be seen of a function, a wrapper or a container that is not the user's own."""
    own = item.__dict__ if type(item) is types.FunctionType else None
    if own is not None:
        return [own["__wrapped__"]] if "__wrapped__" in own else []
    if type(item) is types.BuiltinMethodType:
        return [item.__name__, id(item.__self__) if item.__name__ == "append" else item.__self__]
    for classes, contents in _CONTENTS.items():
        if isinstance(item, classes):
            return [contents(item)]
    return [getattr(item, name, None) for name in _WRAPPED] if isinstance(item, _WRAPPERS) or _wraps(item) else []


def _wraps(item: Any) -> bool:
    return "__wrapped__" in getattr(item, "__dict__", ())
