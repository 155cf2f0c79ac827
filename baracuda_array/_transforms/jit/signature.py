"""All that a call can see: its arguments, and the variables and attributes that its function's code names.

One walk makes a key of their structure and plain values, and lists the arrays and numbers that a replay takes anew.
"""

from __future__ import annotations

import argparse
import collections
import dataclasses
import enum
import functools
import types
import zlib
from typing import Any

import numpy as np

from ..._array.array import Array, get_layout, get_storage
from ..._core import trees
from ..._core.native import Int
from ..._core.traced import Traced, value_of
from ..._runtime.value import Storage
from .names import Names, is_installed, is_library, names_of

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
MOST_DEPTH: Int = 200
#: Code that uses one of these can reach any attribute.
_REFLECTIONS = frozenset({"vars", "getattr", "__dict__", "attrgetter"})
#: These special methods name all of an object's attributes, and a call seldom runs them.
_PASSED_OVER = frozenset({"__init__", "__post_init__", "__repr__", "__str__", "__eq__", "__hash__", "__setstate__"})
#: What the library's and Python's own wrappers hold.
_WRAPPED = ("__wrapped__", "__func__", "__self__", "func", "args", "keywords", "fget", "_rules")
_WRAPPERS = (types.MethodType, functools.partial, property, staticmethod, classmethod, functools.cached_property)
_BUILT_IN = (dict, tuple, list)
_MISSING = object()


@functools.lru_cache(maxsize=1024)
def kind_of(cls: type) -> int:
    """How the walk treats the instances of a class."""
    if issubclass(cls, (int, float, complex, np.number)) and not issubclass(cls, (bool, enum.Enum)):
        return NUMBER
    for base, kind in [((tuple, list, collections.deque), SEQUENCE), (dict, MAPPING), (np.ndarray, HOST)]:
        if issubclass(cls, base):
            return kind
    if cls is types.FunctionType or issubclass(cls, _WRAPPERS):
        return FUNCTION if cls is types.FunctionType else WRAPPER
    if issubclass(cls, (type, types.ModuleType, types.SimpleNamespace, argparse.Namespace)):
        return OBJECT
    if is_library(cls.__module__) or issubclass(cls, (enum.Enum, np.generic)) or hasattr(cls, "__array__"):
        is_plain = cls in (types.NoneType, types.EllipsisType, slice) or cls.__hash__ not in (None, object.__hash__)
        return PLAIN if is_plain else OPAQUE
    return RECORD if dataclasses.is_dataclass(cls) else OBJECT


_kinds: dict[type, int] = {}


def _kind(item: Any) -> Int:
    kind = _kinds.get(type(item))
    if kind is None:
        if len(_kinds) > 1024:
            _kinds.clear()
        kind = _kinds[type(item)] = kind_of(type(item))
    return kind


class Vocabulary:
    """The names in the code that the calls of one function have met."""

    __slots__ = ("attributes", "codes", "logs", "reflects", "takes_next")

    attributes: set[str]
    logs: set[str]
    #: For each code, its global variables and its free ones with their numbers, and which of them it reads.
    codes: dict[Any, tuple[Any, ...]]
    reflects: bool
    takes_next: bool

    def __init__(self) -> None:
        self.attributes, self.logs, self.codes, self.reflects, self.takes_next = set(), set(), {}, False, False

    def learn(self, code: Any) -> tuple[Any, ...]:
        """The entry of `codes`, which is added if it is new."""
        known: tuple[Any, ...] | None = self.codes.get(code)
        if known is not None:
            return known
        names: Names = names_of(code)
        used, is_own = names.variables | names.logs, not is_installed(code.co_filename)
        self.attributes |= names.attributes
        self.logs |= names.logs
        self.takes_next = self.takes_next or ("next" in used and is_own)
        self.reflects = self.reflects or bool(_REFLECTIONS & (used | names.attributes) and is_own)
        free = [(name, number) for number, name in enumerate(code.co_freevars) if name in used]
        shared = sorted(used.intersection(_all_names(code)) - set(code.co_freevars)) if is_own else []
        known = self.codes[code] = shared, free, names.variables
        return known


def _all_names(code: Any) -> set[str]:
    found = set(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            found |= _all_names(constant)
    return found


def _is_log(item: Any) -> bool:
    """Whether a value that is only counted up or appended to can be left out. It then holds nothing of a GPU's."""
    if isinstance(item, (list, dict)):
        for part in item.values() if isinstance(item, dict) else item:
            if type(part) is Array or isinstance(part, (list, dict)):
                return False
        return True
    return type(item) is int or type(item) is float


class Signature:
    """The walk of one call."""

    __slots__ = (
        "arrays", "hosts", "key", "known_by_identity", "logs", "numbers", "objects", "places", "seen", "starts",
        "storages", "vocabulary",
    )  # fmt: skip

    key: list[Any]
    arrays: list[Array]
    #: The different storages of those, each one's number, and the offset of the first array that shows it.
    storages: list[Storage]
    places: dict[Storage, int]
    starts: list[int]
    #: The numbers and the NumPy arrays among the arguments that are not static.
    numbers: list[Any]
    hosts: list[Any]
    #: All else that is not plain, and each one's number by its `id`, which is negated if its numbers are traced.
    objects: list[Any]
    seen: dict[int, int]
    #: Those whose `id` is in the key.
    known_by_identity: list[Any]
    #: The lists and dictionaries that are left out.
    logs: list[Any]
    vocabulary: Vocabulary

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary, self.key, self.arrays, self.storages, self.places, self.starts = vocabulary, [], [], [], {}, []
        self.numbers, self.hosts, self.objects, self.seen, self.known_by_identity, self.logs = [], [], [], {}, [], []

    def add_array(self, x: Array) -> None:
        """Add an array. Its offset is in the key only as far as alignment and other views of its storage go."""
        storage, key = get_storage(x), self.key
        place = self.places.get(storage)
        self.arrays.append(x)
        key.append(get_layout(x))
        if place is None:
            self.places[storage] = len(self.storages)
            self.storages.append(storage)
            self.starts.append(x._offset)
            key.append(storage.nbytes * 128 + x._offset % 16 * 8 + x._access * 2 + storage.value.exported)
        else:
            key.append((place, x._offset - self.starts[place], x._access))

    def add(self, item: Any, traces: bool, depth: Int) -> None:
        """Add anything, with all that it holds."""
        if type(item) is Array:
            self.add_array(item)
            return
        item = value_of(item) if isinstance(item, Traced) else item
        kind: Int = _kind(item)
        self.key.append(type(item))
        if traces and kind in (NUMBER, HOST):
            (self.numbers if kind == NUMBER else self.hosts).append(item)
        elif kind <= NUMBER:
            is_odd = type(item) is slice or (kind == NUMBER and (not item or item != item))
            self.key.append(repr(item) if is_odd else item)
        elif depth > MOST_DEPTH:
            raise ValueError(f"jit: an argument or a variable is nested more than {MOST_DEPTH} deep")
        else:
            traces = traces and kind <= RECORD
            identity = -id(item) if traces else id(item)
            number = self.seen.get(identity)
            self.key.append(number)
            if number is None:
                self.seen[identity] = len(self.objects)
                self.objects.append(item)
                self._add_parts(item, kind, traces, depth + 1)

    def _add_parts(self, item: Any, kind: Int, traces: bool, depth: Int) -> None:
        if kind == HOST:
            self.key.append((item.shape, item.dtype, zlib.crc32(np.ravel(item).tobytes())))
            return
        found = None if kind == SEQUENCE else self.contents(item)
        if kind == SEQUENCE:
            self.key.append(len(item))
            parts = item
        elif found is not None:
            self.key.append(tuple(found))
            parts = list(found.values())
        else:
            parts = () if isinstance(item, (type, types.ModuleType)) else _wrapped_by(item)
            if type(item) is set:
                self.key.append(frozenset(item))
            elif kind != WRAPPER:
                self.key.append(id(item))
                self.known_by_identity.append(item)
        for part in parts:
            self.add(part, traces, depth)
        if kind == FUNCTION and found is not None:
            self.key.append(item.__code__)
            self.add(item.__defaults__, False, depth)
            self.add(item.__kwdefaults__, False, depth)
        elif (found is not None or kind == SEQUENCE) and type(item) not in _BUILT_IN:
            for cls in item.__bases__ if isinstance(item, type) else (type(item),):
                if not is_library(cls.__module__):
                    self.add(cls, False, depth)

    def contents(self, item: Any) -> dict[Any, Any] | None:
        """What the walk follows in an object, by key, index or name; None if it is known by its identity."""
        kind: Int = _kind(item)
        if kind in (MAPPING, SEQUENCE):
            return item if type(item) is dict else dict(item.items() if kind == MAPPING else enumerate(item))
        if kind == FUNCTION:
            return self._variables(item)
        if kind != OBJECT and kind != RECORD:
            return None
        is_class: bool = isinstance(item, type)
        is_module: bool = isinstance(item, types.ModuleType)
        if is_class and is_library(item.__module__):
            return None
        if is_module and (is_library(item.__name__) or is_installed(getattr(item, "__file__", None))):
            return None
        words, found = self.vocabulary, {}
        takes_all: bool = not (is_class or is_module) and (kind == RECORD or words.reflects or trees.is_nest(item))
        for name, value in _attributes(item, is_class).items():
            is_special: bool = is_class and type(value) is types.FunctionType and name.startswith("__")
            if name in words.attributes or (is_special and name not in _PASSED_OVER):
                found[name] = value
            elif takes_all or name in words.logs:
                self._note(found, name, value, name not in words.logs)
        return found

    def _note(self, found: dict[Any, Any], name: str, value: Any, is_read: bool) -> None:
        if is_read or not _is_log(value):
            found[name] = value
        elif isinstance(value, (list, dict)):
            self.logs.append(value)

    def _variables(self, function: Any) -> dict[Any, Any] | None:
        scope: dict[str, Any] = function.__globals__
        if function.__code__ not in self.vocabulary.codes and is_library(scope.get("__name__")):
            return None
        shared, free, read = self.vocabulary.learn(function.__code__)
        found: dict[Any, Any] = {}
        for name in shared:
            value = scope.get(name, _MISSING)
            if value is not _MISSING:
                self._note(found, name, value, name in read)
        for name, number in free:
            try:
                self._note(found, name, function.__closure__[number].cell_contents, name in read)
            except ValueError:
                continue  # It has no value yet.
        return found


def _attributes(item: Any, is_class: bool) -> dict[str, Any]:
    found = dict(getattr(item, "__dict__", ()))
    if not is_class and hasattr(item, "__slots__"):
        state = object.__getstate__(item)
        found.update(state[1] if type(state) is tuple else ())
    return found


def _wrapped_by(item: Any) -> list[Any]:
    own = item.__dict__ if type(item) is types.FunctionType else None
    if own is not None:
        return [own["__wrapped__"]] if "__wrapped__" in own else []
    return [getattr(item, name, None) for name in _WRAPPED] if isinstance(item, _WRAPPERS) or _wraps(item) else []


def _wraps(item: Any) -> bool:
    return "__wrapped__" in getattr(item, "__dict__", ())


def signature_of(function: Any, vocabulary: Vocabulary, given: list[Any], static: dict[Any, Any]) -> Signature:
    """That of a call with the arguments `given`, whose numbers are traced, and the `static` ones."""
    while True:
        known, signature = len(vocabulary.codes), Signature(vocabulary)
        signature.add(given, True, 0)
        signature.add(static, False, 0)
        signature.add(function, False, 0)
        if len(vocabulary.codes) == known:  # Otherwise new code may name attributes that were passed over.
            return signature
