"""Bounded caches. They are plain dictionaries, because the interpreter has its fastest look-up only for those."""

from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


def bounded_put(cache: dict[K, V], key: K, value: V, capacity: int = 4096) -> V:
    """Insert and return `value`, first dropping the older half of a full cache."""
    if len(cache) >= capacity:
        for old in list(cache)[: capacity // 2 + 1]:
            cache.pop(old, None)
    cache[key] = value
    return value
