"""Bounded caches, which are plain dictionaries for the sake of their fast look-up, and weak tables."""

import threading
import weakref
from typing import TypeVar

from . import forking

K = TypeVar("K")
V = TypeVar("V")


def bounded_put(cache: dict[K, V], key: K, value: V, capacity: int = 4096) -> V:
    """Insert and return `value`, first dropping the older half of a full cache."""
    if len(cache) >= capacity:
        for old in list(cache)[: capacity // 2 + 1]:
            cache.pop(old, None)
    cache[key] = value
    return value


#: Reentrant, since the garbage collector can run any destructor while it is held.
_lock = forking.held_across_fork(threading.RLock())


def intern(table: weakref.WeakValueDictionary[K, V], key: K, value: V) -> V:
    """`table.setdefault(key, value)`, which by itself is not atomic for a weak table."""
    with _lock:
        return table.setdefault(key, value)
