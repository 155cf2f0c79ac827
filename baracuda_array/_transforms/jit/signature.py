"""All that a call can see: its arguments, and the variables and attributes that its function's code names.

One walk makes a key of their structure and plain values, and lists the arrays and numbers that a replay takes anew.
"""

from __future__ import annotations

import sys
import types
from collections.abc import Iterator
from typing import Any

from ..._array.array import Array, get_layout, get_storage
from ..._core import trees
from ..._core.native import Int
from ..._core.traced import Source, Traced, value_of
from ..._runtime.value import Storage
from .kinds import (
    FUNCTION,
    HOST,
    MAPPING,
    NUMBER,
    OBJECT,
    OPAQUE,
    RECORD,
    SEQUENCE,
    WRAPPER,
    attributes_of,
    fingerprint,
    kind_of,
    wrapped_by,
)
from .names import CONSTRUCTORS, REFLECTIONS, Names, is_installed, is_library, names_of

MOST_DEPTH: Int = 200
#: These special methods name all of an object's attributes, and a call seldom runs them.
_PASSED_OVER = frozenset({*CONSTRUCTORS, "__repr__", "__str__", "__eq__", "__hash__", "__setstate__"})
_BUILT_IN = (dict, tuple, list)
_MISSING = object()


class Vocabulary:
    """The names in the code that the calls of one function have met."""

    __slots__ = ("attributes", "codes", "latest", "logs", "moving", "reflects", "takes_id")

    attributes: set[str]
    logs: set[str]
    #: For each code, its global variables, its free ones with their numbers, which of them it reads, its imports and
    #: itself. Code is known by its `id`, since its hash goes over all of it.
    codes: dict[int, tuple[Any, ...]]
    reflects: bool
    takes_id: bool
    #: The outer numbers that are traced, since they have changed: their keys, by the number of what holds them.
    moving: dict[int, set[Any]]
    #: All the outer numbers when a call last found no capture.
    latest: dict[tuple[int, Any], Any]

    def __init__(self) -> None:
        self.attributes, self.logs, self.codes, self.reflects, self.takes_id = set(), set(), {}, False, False
        self.moving, self.latest = {}, {}

    def notice(self, numbers: dict[tuple[int, Any], Any]) -> bool:
        """Trace those outer numbers that have changed, and say whether that is news for any."""
        former, is_news = self.latest, False
        self.latest = numbers
        for (number, key), value in numbers.items():
            if former.get((number, key), value) != value and key not in self.moving.get(number, ()):
                self.moving.setdefault(number, set()).add(key)
                is_news = True
        return is_news

    def learn(self, code: Any) -> tuple[Any, ...]:
        """The entry of `codes`, which is added if it is new."""
        known: tuple[Any, ...] | None = self.codes.get(id(code))
        if known is not None:
            return known
        names: Names = names_of(code)
        used, is_own = names.variables | names.logs, not is_installed(code.co_filename)
        self.attributes |= names.attributes
        self.logs |= names.logs
        self.takes_id = self.takes_id or ("id" in used and is_own)
        self.reflects = self.reflects or bool(REFLECTIONS & (used | names.attributes) and is_own)
        free = [(name, n) for n, name in enumerate(code.co_freevars) if name in used and name != "__class__"]
        shared = sorted(used.intersection(_all_names(code)) - set(code.co_freevars)) if is_own else []
        known = self.codes[id(code)] = shared, free, names.variables, sorted(names.modules) if is_own else [], code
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
        "arrays", "generators", "hosts", "key", "known_by_identity", "logs", "moving", "numbers", "objects", "outer",
        "places", "seen", "starts", "storages", "vocabulary",
    )  # fmt: skip

    key: list[Any]
    arrays: list[Array]
    #: The different storages of those, each one's number, and the offset of the first array that shows it.
    storages: list[Storage]
    places: dict[Storage, int]
    starts: list[int]
    #: The numbers and the NumPy arrays among the arguments that are not static. The `outer` numbers come last.
    numbers: list[Any]
    hosts: list[Any]
    #: The other numbers that are traced, each as its holder, its key and its value; and the Vocabulary's list of them.
    outer: list[tuple[Any, Any, Any]]
    moving: dict[int, set[Any]]
    generators: list[Any]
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
        self.outer, self.moving, self.generators = [], vocabulary.moving, []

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
        kind: Int = kind_of(item)
        self.key.append(type(item))
        if traces and kind in (NUMBER, HOST):
            (self.numbers if kind == NUMBER else self.hosts).append(item)
        elif kind <= NUMBER:
            is_odd = type(item) is slice or (kind == NUMBER and (not item or item != item))
            self.key.append(repr(item) if is_odd else item)
        elif depth > MOST_DEPTH:
            raise ValueError(f"jit: an argument or a variable is nested more than {MOST_DEPTH} deep")
        else:
            self._add_object(item, kind, traces and kind <= RECORD, depth + 1)
            if kind == OBJECT and isinstance(item, type) and not is_library(item.__module__):
                for name in CONSTRUCTORS:  # The call can make an instance.
                    method = getattr(item, name, None)
                    self.add(method if type(method) is types.FunctionType else None, False, depth + 1)

    def _add_object(self, item: Any, kind: Int, traces: bool, depth: Int) -> None:
        identity = -id(item) if traces else id(item)
        number = self.seen.get(identity)
        self.key.append(number)
        if number is not None:
            return
        number = len(self.objects)
        self.seen[identity] = number
        self.objects.append(item)
        moving = self.moving.get(number)
        if moving is not None and not traces and _can_lend(item, kind):
            self._add_moving(item, kind, moving, depth)
        elif kind == SEQUENCE:
            self.key.append(len(item))
            for part in item:
                self.add(part, traces, depth)
        elif kind == HOST:
            self.key.append(fingerprint(item))
            return
        elif not self._add_contents(item, kind, traces, depth):
            self._add_unknown(item, kind, depth)
        if kind == FUNCTION:
            self._add_function(item, depth)
        elif kind != WRAPPER and kind != OPAQUE and type(item) not in _BUILT_IN:
            if isinstance(item, Source):
                self.generators.append(item)
                self.key.append(item._backend)
            for cls in item.__bases__ if isinstance(item, type) else (type(item),):
                if not is_library(cls.__module__):
                    self._add_object(cls, OBJECT, False, depth)

    def _add_contents(self, item: Any, kind: Int, traces: bool, depth: Int) -> bool:
        found = self.contents(item)
        if found is None:
            return False
        self._add_keys(found, depth)
        for part in list(found.values()):
            self.add(part, traces, depth)
        return True

    def _add_keys(self, found: dict[Any, Any], depth: Int) -> None:
        keys = tuple(found)
        self.key.append(keys)
        for key in keys:
            if type(key) is not str:
                self.add(key, False, depth)

    def _add_moving(self, item: Any, kind: Int, moving: set[Any], depth: Int) -> None:
        found = self.contents(item)
        if found is None:
            self._add_unknown(item, kind, depth)
            return
        self._add_keys(found, depth)
        for key, part in list(found.items()):
            part = value_of(part)
            if key in moving and kind_of(part) == NUMBER:
                self.key.append((Traced, type(part)))
                self.outer.append((item, key, part))
            else:
                self.add(part, False, depth)

    def _add_unknown(self, item: Any, kind: Int, depth: Int) -> None:
        if kind != WRAPPER:
            self.key.append(id(item))
            self.known_by_identity.append(item)
        if kind != OBJECT:
            for part in wrapped_by(item):
                self.add(part, False, depth)

    def _add_function(self, function: Any, depth: Int) -> None:
        known = self.vocabulary.codes.get(id(function.__code__))
        if known is not None:
            self.key.append(id(function.__code__))
            self.add(function.__defaults__, False, depth)
            self.add(function.__kwdefaults__, False, depth)
            for name in known[3]:
                self.add(sys.modules.get(name), False, depth)
        if function.__dict__ and not self.vocabulary.attributes.isdisjoint(function.__dict__):
            self.add(function.__dict__, False, depth)

    def outer_numbers(self) -> dict[tuple[int, Any], Any]:
        """Those that could be traced and are no arguments, by the number of what holds each and its key."""
        found = {}
        for number, item in enumerate(self.objects):
            if self.seen.get(id(item)) == number and _can_lend(item, kind_of(item)):
                for key, part in (self.contents(item) or {}).items():
                    if type(key) in (str, int) and kind_of(part) == NUMBER:
                        found[number, key] = part
        return found

    def contents(self, item: Any) -> dict[Any, Any] | None:
        """What the walk follows in an object, by key, index or name; None if it is known by its identity."""
        kind: Int = kind_of(item)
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
        is_nest: bool = kind == RECORD or (not is_class and trees.is_nest(item))
        takes_all: bool = is_nest or (words.reflects and not is_module)
        for name, value in attributes_of(item, is_class).items():
            if name in words.attributes:
                found[name] = value
            elif is_class and (type(value) is types.FunctionType or name.startswith("__")):
                if type(value) is types.FunctionType and name.startswith("__") and name not in _PASSED_OVER:
                    found[name] = value
            elif name in words.logs:
                self._note(found, name, value, is_nest)
            elif takes_all and (type(value) is Array or kind_of(value) <= HOST or _is_followed(value, is_class)):
                found[name] = value
        return found

    def _note(self, found: dict[Any, Any], name: str, value: Any, is_read: bool) -> None:
        if is_read or not _is_log(value):
            found[name] = value
        elif isinstance(value, (list, dict)):
            self.logs.append(value)

    def _variables(self, function: Any) -> dict[Any, Any] | None:
        scope: dict[str, Any] = function.__globals__
        if is_library(scope.get("__name__")):
            return None
        shared, free, read, _, _ = self.vocabulary.learn(function.__code__)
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


def _is_followed(value: Any, is_class: bool) -> bool:
    """Whether the walk enters an object in an attribute that no code names."""
    return not (isinstance(value, Iterator) or (is_class and kind_of(value) != OBJECT and kind_of(value) != RECORD))


def _can_lend(item: Any, kind: Int) -> bool:
    """Whether a number in `item` can be replaced for the length of a call."""
    return type(item) is dict or type(item) is list or kind in (RECORD, FUNCTION, OBJECT)


def signature_of(function: Any, vocabulary: Vocabulary, given: list[Any], static: dict[Any, Any]) -> Signature:
    """That of a call with the arguments `given`, whose numbers are traced, and the `static` ones."""
    while True:
        known, signature = len(vocabulary.codes), Signature(vocabulary)
        signature.add(given, True, 0)
        signature.moving = {}
        signature.add(static, False, 0)
        signature.moving = vocabulary.moving
        signature.add(function, False, 0)
        if len(vocabulary.codes) == known:  # Otherwise new code may name attributes that were passed over.
            break
    for outer in signature.outer:
        signature.numbers.append(outer[2])
    if vocabulary.takes_id:
        signature.key.append(_looked_up(signature))
    return signature


def _looked_up(signature: Signature) -> tuple[Any, ...]:
    """Which arrays and objects have their `id` in a set or among the keys of a dictionary, as in `state[id(w)]`."""
    keys = {key for item in signature.objects if isinstance(item, (dict, set, frozenset)) for key in item}
    return tuple([id(item) if id(item) in keys else 0 for item in (*signature.arrays, *signature.objects)])
