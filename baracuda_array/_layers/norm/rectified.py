"""Lets the backward kernel of a batch norm apply the derivative of a ReLU that follows it.

The ReLU's pullback records its cotangent as usual. If that very value reaches the norm, with nothing added to it, the
kernel starts from the ReLU's own cotangent, and finds each result's sign again from the input that it reads anyway.
"""

import weakref

from ..._array.array import Array, get_layout, get_storage
from ..._array.record import cast
from ..._array.tape import save_for_backward
from ..._core.layout import Layout
from ..._runtime.value import Storage, Value


class Handover:
    """What the pullback of a ReLU leaves for that of the norm before it."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._left: tuple[Value, Layout, Array] | None = None

    def leave(self, g: Array, gated: Array) -> Array:
        """Note that `gated` is `g` where the norm's result is not at most zero. Gives it in the result's dtype."""
        gated = cast(gated, self.layout.dtype)
        if g.dtype is self.layout.dtype:
            self._left = get_storage(gated).value, get_layout(gated), save_for_backward(g)
        return gated

    def take(self, gated: Array) -> Array | None:
        """The `g` that was left with `gated`, if that has not been computed."""
        left, self._left = self._left, None
        value = get_storage(gated).value
        if left is None or left[0] is not value or value.buffer is not None or not left[1].matches(get_layout(gated)):
            return None
        return left[2]


_results: weakref.WeakKeyDictionary[Storage, tuple[Value, Handover]] = weakref.WeakKeyDictionary()


def offer(result: Array) -> Handover:
    """The handover for the result of a norm."""
    storage, handover = get_storage(result), Handover(get_layout(result))
    _results[storage] = storage.value, handover
    return handover


def find(x: Array) -> Handover | None:
    """That of the norm whose whole and unchanged result is `x`, if it offers one."""
    storage = get_storage(x)
    value, handover = _results.get(storage, (None, None))
    return handover if handover and value is storage.value and handover.layout.matches(get_layout(x)) else None
