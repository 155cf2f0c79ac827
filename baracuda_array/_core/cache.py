"""Bounded caches, and weak tables."""

import threading
import weakref
from typing import Any, TypeVar

from . import forking, native
from .native import Int

K = TypeVar("K")
V = TypeVar("V")


class Cache:
    """A table that keeps at least the `capacity` entries that were used last, and at most twice as many.

    Entries go to the young generation when they are put or found. When that is full, it replaces the old one. Threads
    that race can lose an entry, and nothing worse.

    The capacity grows, up to `most`, by one for each entry that is put again after it was dropped. So a long cycle of
    keys comes to fit, while keys that never recur take little room.
    """

    __slots__ = ("capacity", "dropped", "most", "old", "young")

    capacity: Int
    most: Int
    #: The hashes of some of the keys that were dropped last.
    dropped: set[int]
    young: dict[Any, Any]
    old: dict[Any, Any]

    def __init__(self, capacity: int = 1024, most: int = 4096) -> None:
        self.capacity, self.most = capacity, most
        self.clear()

    def get(self, key: Any) -> Any:
        """The value for `key`, or None."""
        value = self.young.get(key)
        if value is None and self.old:
            value = self.old.pop(key, None)
            if value is not None:
                self.put(key, value)
        return value

    def put(self, key: Any, value: V) -> V:
        """Insert and return `value`, which is not None."""
        if self.dropped and self.capacity < self.most and hash(key) in self.dropped:
            self.capacity += 1
        if len(self.young) >= self.capacity:
            self._drop_old()
        if type(key) is tuple and key:
            native.untrack(key)
        self.young[key] = value
        return value

    def _drop_old(self) -> None:
        old, self.old, self.young = self.old, self.young, {}
        if self.capacity < self.most:
            kept = self.dropped if len(self.dropped) < 2 * self.most else set()
            self.dropped = kept.union(map(hash, list(old)))

    def clear(self) -> None:
        """Drop every entry."""
        self.young, self.old, self.dropped = {}, {}, set()

    def values(self) -> list[Any]:
        """Those of all the entries."""
        return list((self.old | self.young).values())


class _Entry:
    __slots__ = ("a", "b", "c", "number", "value")

    a: object
    b: object
    c: object
    number: Int
    value: Any


class Recent:
    """The latest values for keys of three objects, compared by identity, and a number.

    A look-up makes no object. Each key has one place, from which another can push it, so a Cache stands behind this.
    """

    __slots__ = ("entries",)

    entries: list[Any]

    def __init__(self, places: int = 1 << 14) -> None:
        self.entries = [None] * places

    def get(self, a: object, b: object, c: object, number: Int) -> Any:
        """The value for this key, or None."""
        entry: _Entry | None = self.entries[native.mix(a, b, c, number) & len(self.entries) - 1]
        if entry is not None and entry.a is a and entry.b is b and entry.c is c and entry.number == number:
            return entry.value
        return None

    def clear(self) -> None:
        """Drop every entry."""
        self.entries = [None] * len(self.entries)

    def put(self, a: object, b: object, c: object, number: Int, value: Any) -> None:
        """Remember `value`."""
        entry: _Entry = _Entry.__new__(_Entry)
        entry.a, entry.b, entry.c, entry.number, entry.value = a, b, c, number, value
        native.untrack(entry)
        self.entries[native.mix(a, b, c, number) & len(self.entries) - 1] = entry


#: Reentrant, since the garbage collector can run any destructor while it is held.
_lock = forking.held_across_fork(threading.RLock())


def intern(table: weakref.WeakValueDictionary[K, V], key: K, value: V) -> V:
    """`table.setdefault(key, value)`, which by itself is not atomic for a weak table."""
    with _lock:
        return table.setdefault(key, value)
