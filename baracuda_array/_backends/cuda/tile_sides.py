"""The sides of a tile that suits operands in several orders. An order lists axes from the fastest in memory."""

from __future__ import annotations

import math
from collections.abc import Sequence


def run_of(order: Sequence[int], sides: Sequence[int], extents: Sequence[int]) -> tuple[int, int | None]:
    """How many of a tile's elements follow each other in memory, and the axis that would add more."""
    length = 1
    for axis in order:
        length *= min(sides[axis], extents[axis])
        if sides[axis] < extents[axis]:
            return length, axis
    return length, None


def sides_for(orders: Sequence[Sequence[int]], extents: Sequence[int], area: int) -> list[int]:
    """Powers of two, whose product reaches `area`, that make the shortest run of any order as long as can be."""
    sides = [1] * len(extents)
    while math.prod(sides) < area:
        runs = [(length, axis) for length, axis in (run_of(o, sides, extents) for o in orders) if axis is not None]
        if not runs:
            break
        sides[min(runs, key=lambda run: run[0])[1]] *= 2
    return sides
