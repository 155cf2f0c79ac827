"""The elements of an array that an index array picks."""

from __future__ import annotations

from typing import NamedTuple

from .._core.device_errors import Check
from .array import Array, view


class IndexSpec(NamedTuple):
    """Elements of an array chosen by an index: `origin`, moved `index * step` elements on."""

    #: Every element that could be chosen is in here.
    within: Array
    #: The elements for an index of zero, in the shape of the result.
    origin: Array
    #: Integers from `-length` up to `length`, which broadcast to that shape.
    index: Array  # type: ignore[assignment]
    length: int
    step: int
    #: What to blame for a bad index; None if it is known to be in range, or a scatter is to pass it over.
    error_context: str | Check | None

    def is_inside(self) -> Array:
        """Whether each index is in range."""
        return (self.index >= -self.length) & (self.index < self.length)

    def span(self) -> Array:
        """The memory from the lowest element of `within` to the highest, as a vector."""
        low, high = (bound // self.within.itemsize for bound in self.within._layout.reach)
        return view(self.within, (high - low,), (1,), low)

    def onto(self, vector: Array) -> IndexSpec:
        """The same picks from a contiguous vector that stands in for the `span`."""
        start = self.span()._offset
        within, origin = (
            view(vector, x.shape, x._layout.strides, (x._offset - start) // x.itemsize)
            for x in (self.within, self.origin)
        )
        return self._replace(within=within, origin=origin)


class IndexedSlices(NamedTuple):
    """The cotangent of a gather's origin: `values`, each `index * step` elements on. A bad index adds nothing."""

    values: Array
    index: Array  # type: ignore[assignment]
    length: int
    step: int

    def within(self, origin: Array) -> IndexSpec:
        """The same places from another `origin`."""
        reach, (low, high) = (self.length - 1) * self.step, (n // origin.itemsize for n in origin._layout.reach)
        low, high = low + min(reach, 0), high + max(reach, 0)
        return IndexSpec(view(origin, (high - low,), (1,), low), origin, self.index, self.length, self.step, None)
