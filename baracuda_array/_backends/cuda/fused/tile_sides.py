"""The sides of a tile that suits operands in several orders. An order lists axes from the fastest in memory."""

import math
from collections.abc import Sequence

from ..runtime.kernel import ceil_power_of_two

#: Sides that are not powers of two take more arithmetic, which pays if a tile would be less full than this.
FILLED = 0.8


def run_of(order: Sequence[int], sides: Sequence[int], extents: Sequence[int]) -> tuple[int, int | None]:
    """How many of a tile's elements follow each other in memory, and the axis that would add more."""
    length = 1
    for axis in order:
        length *= min(sides[axis], extents[axis])
        if sides[axis] < extents[axis]:
            return length, axis
    return length, None


def sides_for(orders: Sequence[Sequence[int]], extents: Sequence[int], area: int, *, exact: bool = False) -> list[int]:
    """Powers of two, with a product of up to `area`, that make the shortest run of any order as long as can be.

    If `exact`, a short axis that would leave much of its last tile empty has its own length for a side.
    """
    sides = [1] * len(extents)
    while runs := [run for run in (run_of(order, sides, extents) for order in orders) if run[1] is not None]:
        _, axis = min(runs, key=lambda run: run[0])
        assert axis is not None
        length, room = extents[axis], area * sides[axis] // math.prod(sides)
        wasteful = length < FILLED * ceil_power_of_two(length)
        side = length if exact and wasteful and length <= min(3 * sides[axis], room) else 2 * sides[axis]
        if side > room:
            break
        sides[axis] = side
    return sides
