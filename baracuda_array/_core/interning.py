"""Weak tables in which threads that race for one key all get the same object."""

import threading
import weakref
from typing import TypeVar

from . import forking

K = TypeVar("K")
V = TypeVar("V")

#: Reentrant, since the garbage collector can run any destructor while it is held.
_lock = forking.held_across_fork(threading.RLock())


def intern(table: weakref.WeakValueDictionary[K, V], key: K, value: V) -> V:
    """`table.setdefault(key, value)`, which by itself is not atomic for a weak table."""
    with _lock:
        return table.setdefault(key, value)
