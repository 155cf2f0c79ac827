"""A dictionary that forgets its oldest entries."""

from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


class BoundedCache(dict[K, V]):
    """Look-ups are a plain dictionary's, so a hit does no bookkeeping. Insert with `put`."""

    def __init__(self, capacity: int) -> None:
        super().__init__()
        self.capacity = capacity

    def put(self, key: K, value: V) -> V:
        """Insert and return `value`, first dropping the older half of a full cache."""
        if len(self) >= self.capacity:
            for old in list(self)[: self.capacity // 2 + 1]:
                self.pop(old, None)
        self[key] = value
        return value
