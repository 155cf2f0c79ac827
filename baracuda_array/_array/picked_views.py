"""`x[i]` with an `i` that differs between the examples of `vmap`.

In a loop it would be a view, but no layout has an offset for each example. So it is gathered, and a write to it is
followed by `x[i] = x[i]`.
"""

import operator
import weakref
from collections.abc import Callable
from typing import Any

from .._runtime.value import Storage, Value
from .array import Array, get_layout, get_storage, is_scalar, make_view


class PickedView:
    """What a gathered array stands for: `base[key]`, which `store` assigns to."""

    __slots__ = ("base", "key", "layout", "offset", "seen", "store")

    def __init__(
        self, part: Array, base: Array, key: tuple[Any, ...], store: Callable[[Array, Any, Array], None]
    ) -> None:
        self.layout, self.offset = get_layout(part), part._offset
        self.base, self.key, self.store = base, key, store
        #: The contents of `base` that the gathered elements agree with.
        self.seen: Value | None = get_storage(base).value

    def _is_current(self) -> bool:
        unchanged = all(is_scalar(index) for index in self.key if type(index) is Array)
        return unchanged and get_storage(self.base).value is self.seen

    def check_current(self) -> None:
        """Raise if storing the gathered elements could undo another write."""
        if not self._is_current():
            raise ValueError(
                "vmap: this is x[i] for an i that differs between the examples, and x or i has been written since; "
                "take x[i] again, or write to a copy"
            )

    def write_back(self, storage: Storage) -> None:
        """Hand on a write to the gathered array, which is in `storage`."""
        self.seen = None  # Otherwise `store` would find that it `shows` its place, and skip the write.
        self.store(self.base, self.key, make_view(storage, self.layout, self.offset))
        self.seen = get_storage(self.base).value

    def shows(self, part: Array, base: Array, key: tuple[Any, ...]) -> bool:
        """Whether `base[key] = part` would change nothing, as at the end of `x[i] += y`."""
        same_place = base is self.base and len(key) == len(self.key) and all(map(operator.is_, key, self.key))
        return same_place and get_layout(part) is self.layout and part._offset == self.offset and self._is_current()


#: By the storage of the gathered array.
picked_views: weakref.WeakKeyDictionary[Storage, PickedView] = weakref.WeakKeyDictionary()
