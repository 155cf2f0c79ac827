"""Arrays as descriptors give them."""

from __future__ import annotations

import math
from typing import NamedTuple

from .._core.layout import Shape, Strides, dense_strides


def unrepeated_size(shape: Shape, strides: Strides) -> int:
    """The elements of a view, without the repeats along the axes that it broadcasts."""
    return math.prod(n for n, stride in zip(shape, strides, strict=True) if stride)


class Tensor(NamedTuple):
    """Where the elements of an array lie."""

    shape: Shape
    strides: Strides
    #: Its address, modulo 16.
    alignment: int = 0

    @classmethod
    def with_channels_last(cls, shape: Shape) -> Tensor:
        """A dense and aligned one whose channels, which are axis 1, lie together."""
        return cls(shape, dense_strides(shape, (0, *range(2, len(shape)), 1)))

    @property
    def is_row_major(self) -> bool:
        """Whether it is dense in the order of its axes, and aligned."""
        return self.lies_as(Tensor(self.shape, dense_strides(self.shape)))

    def lies_as(self, other: Tensor) -> bool:
        """Whether the two have their elements at the same offsets, and the same alignment."""
        steps = zip(self.shape, self.strides, other.strides, strict=True)
        same_steps = all(n == 1 or a == b for n, a, b in steps)
        return same_steps and (self.shape, self.alignment) == (other.shape, other.alignment)
