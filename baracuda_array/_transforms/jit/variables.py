"""Giving a captured call traced numbers, and finding what it has assigned in Python's containers and variables."""

from __future__ import annotations

import copy
import random
import types
from collections.abc import Iterator, MutableSequence
from typing import Any, NamedTuple

import numpy as np

from ..._array.array import Array
from ..._core import trees
from .signature import HOST, NUMBER, RECORD, SEQUENCE, Signature, kind_of


class Change(NamedTuple):
    """What a call has done to the object with this number in its signature."""

    number: int
    assigned: tuple[Any, ...]
    removed: tuple[Any, ...]


def apply_change(holder: Any, change: Change, values: list[Any]) -> None:
    """Make a change to an object like the one that it was found in. Making it twice does no harm."""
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
            (setattr if isinstance(holder, type) else object.__setattr__)(holder, key, value)
        elif key in (free := holder.__code__.co_freevars) and holder.__closure__:
            holder.__closure__[free.index(key)].cell_contents = value
        else:
            holder.__globals__[key] = value


def _host_generators(signature: Signature) -> list[str]:
    """The states of NumPy's and Python's generators, as text."""
    states = [random.getstate(), np.random.get_state()]
    for item in signature.objects:
        if isinstance(item, np.random.Generator):
            states.append(item.bit_generator.state)
        elif isinstance(item, np.random.RandomState | random.Random):
            states.append(item.getstate() if isinstance(item, random.Random) else item.get_state())
    return list(map(repr, states))


class Variables:
    """The objects of one call, and what they held when it began."""

    def __init__(self, signature: Signature, numbers: Iterator[Any], hosts: Iterator[Array]) -> None:
        """The call is to get these `numbers` and `hosts` in place of the signature's."""
        self.signature, self._numbers, self._hosts = signature, numbers, hosts
        #: Each of the signature's objects as the call gets it. One that holds a number to trace is copied.
        self.objects = list(signature.objects)
        self._visited: set[int] = set()
        self.given = self._substitute(signature.objects[0])
        self._before = [self._contents(item) for item in self.objects]
        self._logs, self._generators = [(log, len(log)) for log in signature.logs], _host_generators(signature)

    def _contents(self, item: Any) -> dict[Any, Any]:
        return {} if isinstance(item, tuple) else dict(self.signature.contents(item) or {})

    def _substitute(self, item: Any) -> Any:
        """This meets the numbers in the order in which the signature has."""
        kind = None if type(item) is Array else kind_of(item.__class__)
        if kind in (NUMBER, HOST):
            return next(self._numbers if kind == NUMBER else self._hosts)
        if kind is None or not SEQUENCE <= kind <= RECORD:
            return item
        number = self.signature.seen[-id(item)]
        if number not in self._visited:
            self._visited.add(number)
            old = self.signature.contents(item) or {}
            new = {key: self._substitute(part) for key, part in old.items()}
            if changed := tuple([key for key in old if new[key] is not old[key]]):
                if isinstance(item, tuple):
                    self.objects[number] = getattr(item, "_make", type(item))(new.values())
                else:
                    self.objects[number] = copy.copy(item)
                    apply_change(self.objects[number], Change(number, changed, ()), [new[key] for key in changed])
        return self.objects[number]

    def changes(self) -> tuple[list[Change], list[list[Any]], set[tuple[int, str]]]:
        """What has been assigned, the values, and the objects whose change must give the next call another key."""
        changes, values, drifts = [], [], set()
        for number, (item, before) in enumerate(zip(self.objects, self._before, strict=True)):
            after = self._contents(item)
            assigned = tuple([key for key in after if key not in before or after[key] is not before[key]])
            removed = tuple([key for key in before if key not in after])
            if assigned or removed:
                changes.append(Change(number, assigned, removed))
                values.append([after[key] for key in assigned])
                identity = id(self.signature.objects[number])
                fixed = before if self.signature.seen.get(identity) == number else ()
                counted = [key for key in assigned if key in fixed and _is_count(before[key], after[key])]
                drifts |= {(identity, f"changes the number {key!r}") for key in counted}
                if len(after) > len(before):
                    drifts.add((identity, "adds to a list or a dictionary"))
        return changes, values, drifts

    def refusal(self) -> str | None:
        """What the call has done that no replay could."""
        if _host_generators(self.signature) != self._generators:
            return "draws random numbers on the host"
        for log, length in self._logs:
            if any(type(leaf) is Array for leaf in trees.tree_leaves([*log][length:])):
                return "appends an array to a list that it does not return"
        if self.signature.vocabulary.takes_next and any(isinstance(item, Iterator) for item in self.objects):
            return "takes items from an iterator"
        return None


def _is_count(before: Any, after: Any) -> bool:
    return kind_of(type(before)) == kind_of(type(after)) == NUMBER and before != after
