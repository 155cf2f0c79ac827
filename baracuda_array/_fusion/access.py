"""Affine maps from a kernel's index to the elements of a value, and how they pass through views."""

from collections.abc import Sequence
from typing import NamedTuple

from .._core.layout import Box, Shape, Strides, memory_order, merge_axes


class Access(NamedTuple):
    """At each index inside `box`, the element at `offset + sum(strides * index)`."""

    offset: int
    strides: Strides
    box: Box

    def at_corner(self) -> int:
        """The position at the box's lowest index."""
        return self.offset + sum(stride * low for stride, (low, _) in zip(self.strides, self.box, strict=True))

    def bounds(self) -> tuple[int, int]:
        """The least and the greatest position."""
        spans = [stride * (high - low - 1) for stride, (low, high) in zip(self.strides, self.box, strict=True)]
        corner = self.at_corner()
        return corner + sum(s for s in spans if s < 0), corner + sum(s for s in spans if s > 0)

    def has_distinct(self, count: int) -> bool:
        """Whether there are certainly `count` different positions."""
        total = span = 1
        axes = ((abs(stride), high - low) for stride, (low, high) in zip(self.strides, self.box, strict=True) if stride)
        for step, n in sorted(axes):
            if step >= span:
                total, span = total * n, span + step * (n - 1)
        return total == count


class NotAffine(Exception):
    """An access crosses the end of an axis part of the way along one of the kernel's axes."""

    def __init__(self, split: tuple[int, int] | None) -> None:
        #: (kernel axis, length): making that axis two, the inner of this length, may help.
        self.split = split


def combine(terms: Sequence[tuple[Access, int]], offset: int, box: Box) -> Access:
    """`offset` plus the sum of each access times its factor."""
    strides = tuple(sum(access.strides[axis] * factor for access, factor in terms) for axis in range(len(box)))
    return Access(offset + sum(access.offset * factor for access, factor in terms), strides, box)


def coordinates(access: Access, shape: Shape, strides: Strides) -> list[Access]:
    """For an access into dense memory of this shape and these strides, the index along each axis."""
    corner = access.at_corner()
    result = []
    for n, step in zip(shape, strides, strict=True):
        origin = corner // step % n if n > 1 else 0
        slopes = tuple(
            (corner + stride) // step % n - origin if n > 1 and high - low > 1 else 0
            for stride, (low, high) in zip(access.strides, access.box, strict=True)
        )
        offset = origin - sum(slope * low for slope, (low, _) in zip(slopes, access.box, strict=True))
        coordinate = Access(offset, slopes, access.box)
        least, greatest = coordinate.bounds()
        if least < 0 or greatest >= n:
            raise NotAffine(_helpful_split(access, strides))
        result.append(coordinate)
    return result


def _helpful_split(access: Access, strides: Strides) -> tuple[int, int] | None:
    for axis, (stride, (low, high)) in enumerate(zip(access.strides, access.box, strict=True)):
        for step in strides:
            inner = step // abs(stride) if stride and step % stride == 0 else 0
            if 1 < inner < high - low and (high - low) % inner == 0:
                return axis, inner
    return None


def through(access: Access, shape: Shape, dense: Strides, view: Strides, offset: int = 0) -> Access:
    """Follow an access into dense memory of `shape` to the same elements of a view with other strides."""
    if dense == view:
        return access._replace(offset=access.offset + offset) if offset else access
    order = memory_order(dense)
    runs = merge_axes(*(tuple(values[axis] for axis in order) for values in (shape, dense, view)))
    if len(runs) <= 1:
        return combine([(access, step) for _, _, step in runs], offset, access.box)
    lengths, steps, factors = zip(*runs, strict=True)
    return combine(list(zip(coordinates(access, lengths, steps), factors, strict=True)), offset, access.box)


def restrict(box: Box, coordinate: Access, low: int, high: int) -> Box | None:
    """The part of `box` in which `low <= coordinate < high`, or None if there is none."""
    least, greatest = coordinate._replace(box=box).bounds()
    if low <= least and greatest < high:
        return box
    if greatest < low or least >= high:
        return None
    moving = [axis for axis, slope in enumerate(coordinate.strides) if slope]
    if len(moving) > 1:
        raise NotAffine(None)
    axis = moving[0]
    slope, first, last = coordinate.strides[axis], low - coordinate.offset, high - 1 - coordinate.offset
    if slope < 0:
        slope, first, last = -slope, -last, -first
    start, stop = max(box[axis][0], -(-first // slope)), min(box[axis][1], last // slope + 1)
    return (*box[:axis], (start, stop), *box[axis + 1 :]) if start < stop else None
