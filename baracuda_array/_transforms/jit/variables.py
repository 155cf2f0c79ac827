"""Giving a captured call traced numbers, and finding what it has assigned in Python's containers and variables."""

from __future__ import annotations

import copy
import dataclasses
import io
import pickle
import random
import threading
import types
from collections.abc import Iterator, MutableSequence
from typing import Any, NamedTuple

import numpy as np

from ..._array.array import Array
from ..._core import trees
from ..._core.traced import Traced, pinned, value_of
from .kinds import HOST, NUMBER, OPAQUE, RECORD, SEQUENCE, kind_of
from .signature import Signature


class Change(NamedTuple):
    """What a call has done to the object with this number in its signature."""

    number: int
    assigned: tuple[Any, ...]
    removed: tuple[Any, ...]


def apply_change(holder: Any, change: Change, values: list[Any]) -> None:
    """Make a change to an object like the one that it was found in. Making it twice does no harm."""
    if type(holder) is dict and not change.removed:
        holder.update(zip(change.assigned, values, strict=True))
        return
    for key in change.removed:
        if isinstance(holder, MutableSequence):
            while len(holder) > key:
                holder.pop()
        else:
            (holder if isinstance(holder, dict) else vars(holder)).pop(key, None)
    for key, value in zip(change.assigned, values, strict=True):
        if isinstance(holder, MutableSequence) and key == len(holder):
            holder.append(value)
        elif isinstance(holder, dict | MutableSequence):
            holder[key] = value
        elif type(holder) is not types.FunctionType:
            (setattr if isinstance(holder, type | threading.local) else object.__setattr__)(holder, key, value)
        elif key in (free := holder.__code__.co_freevars) and holder.__closure__:
            holder.__closure__[free.index(key)].cell_contents = value
        else:
            holder.__globals__[key] = value


def _put(holder: Any, key: Any, value: Any) -> None:
    apply_change(holder, Change(0, (key,), ()), [value])


def _host_generators(signature: Signature) -> bytes:
    """The states of NumPy's and Python's generators."""
    states: list[Any] = [random.getstate(), np.random.get_state()]
    for item in signature.objects:
        if isinstance(item, np.random.Generator):
            states.append(item.bit_generator.state)
        elif isinstance(item, np.random.RandomState):
            states.append(item.get_state(legacy=False))
        elif isinstance(item, random.Random):
            states.append(item.random() if isinstance(item, random.SystemRandom) else item.getstate())
    return pickle.dumps(states)


class Variables:
    """The objects of one call, and what they held when it began."""

    def __init__(self, signature: Signature, numbers: Iterator[Any], hosts: Iterator[Array]) -> None:
        """The call is to get these `numbers` and `hosts` in place of the signature's."""
        self.signature, self._numbers, self._hosts = signature, numbers, hosts
        #: Each of the signature's objects as the call gets it. One that holds a number to trace is copied.
        self.objects = list(signature.objects)
        self._visited: set[int] = set()
        self.given = self._substitute(signature.objects[0])
        self._logs, self._generators = [(log, len(log)) for log in signature.logs], _host_generators(signature)

    def begin(self, lends: bool) -> None:
        """Note what all the objects hold. If it `lends`, the traced outer numbers are put in their places first."""
        for holder, key, _ in self.signature.outer if lends else ():
            _put(holder, key, next(self._numbers))
        self._before = [self._contents(item) for item in self.objects]

    def end(self) -> None:
        """Put plain numbers in place of the traced ones."""
        for item in self.signature.objects:
            for key, part in self._contents(item).items():
                if isinstance(part, Traced):
                    _put(item, key, value_of(part))

    def _contents(self, item: Any) -> dict[Any, Any]:
        return {} if isinstance(item, tuple) else dict(self.signature.contents(item) or {})

    def _substitute(self, item: Any) -> Any:
        """This meets the numbers in the order in which the signature has."""
        kind = None if type(item) is Array else kind_of(item)
        if kind in (NUMBER, HOST):
            return next(self._numbers if kind == NUMBER else self._hosts)
        if kind is None or not SEQUENCE <= kind <= RECORD:
            return item
        number = self.signature.seen[-id(item)]
        if number not in self._visited:
            self._visited.add(number)
            old = self.signature.contents(item) or {}
            new = {key: self._substitute(part) for key, part in old.items()}
            if dataclasses.is_dataclass(item):
                static = [field.name for field in dataclasses.fields(item) if field.metadata.get("static")]
                new |= {name: pinned(new[name]) for name in static if name in new}
            changed = tuple([key for key in old if new[key] is not old[key]])
            # If the call can also reach it in another way, a copy would part from it. Its numbers are then outer ones.
            if changed and id(item) not in self.signature.seen:
                if isinstance(item, tuple):
                    self.objects[number] = getattr(item, "_make", type(item))(new.values())
                else:
                    self.objects[number] = copy.copy(item)
                    apply_change(self.objects[number], Change(number, changed, ()), [new[key] for key in changed])
        return self.objects[number]

    def changes(self) -> tuple[list[Change], list[list[Any]], set[int]]:
        """What has been assigned, the values, and the `id` of each outer list that has grown."""
        changes, values, grown = [], [], set()
        for number, (item, before) in enumerate(zip(self.objects, self._before, strict=True)):
            after = self._contents(item)
            assigned = tuple([key for key in after if key not in before or after[key] is not before[key]])
            removed = tuple([key for key in before if key not in after])
            if list(after) != [key for key in before | after if key in after] and isinstance(item, dict):
                assigned, removed = tuple(after), tuple(before)  # They have changed places.
            if assigned or removed:
                changes.append(Change(number, assigned, removed))
                values.append([after[key] for key in assigned])
                is_outer = self.signature.seen.get(id(item)) == number
                if is_outer and isinstance(item, MutableSequence) and len(after) > len(before):
                    grown.add(id(item))
        return changes, values, grown

    def refusal(self) -> str | None:
        """What the call has done that no replay could."""
        if _host_generators(self.signature) != self._generators:
            return "draws random numbers on the host"
        for log, length in self._logs:
            if any(type(leaf) is Array for leaf in trees.tree_leaves([*log][length:])):
                return "appends an array to a list that it does not return"
        unseen = [item for item in self.objects if kind_of(item) == OPAQUE and not isinstance(item, io.IOBase)]
        if any(isinstance(item, Iterator) for item in unseen):
            return "takes items from an iterator"
        return None
