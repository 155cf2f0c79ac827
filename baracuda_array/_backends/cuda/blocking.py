"""The order in which a gather or a scatter visits its points, so that what it can pick stays in the cache."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from .driver import Driver
from .kernel import ceil_div
from .tile_sides import sides_for

#: What a block of points can pick takes this share of the L2 cache. An H100 holds much of it twice, once in each
#: half, and the other operands stream through it.
CACHE_SHARE = 1 / 6
#: A block spans at least this many places beside its picks, or it would use a small part of each sector.
FEWEST_PLACES = 8
#: Whole rows gain only from the indices that repeat, which does not pay for cutting them shorter than this.
SHORTEST_ROW_BYTES = 2048
#: With fewer picks than this for each position along the indexed axis, little is read twice.
FEWEST_PICKS = 1 / 4


class Axis(NamedTuple):
    """Of the iteration space, with the stride of each operand."""

    length: int
    indexed: int
    index: int  # type: ignore[assignment]
    plain: int


class Cut(NamedTuple):
    """An axis of `length` that became two: one that counts its blocks, and one inside a block."""

    outer: int
    inner: int
    length: int


def blocked(driver: Driver, axes: Sequence[Axis], length: int, word: int) -> tuple[list[Axis], list[Cut]]:
    """The axes in the order of the visits, for words that are picked among `length`, and the cuts that need a test.

    A block has all of the axes along which only the index moves, and a part of the others: of the places.
    """
    places = [number for number in reversed(range(len(axes))) if axes[number].indexed]
    picking = [number for number, axis in enumerate(axes) if not axis.indexed]
    room = int(driver.cache_bytes * CACHE_SHARE) // (length * word)
    by_rows = axes[-1][1:] == (1, 0, 1)
    fewest = SHORTEST_ROW_BYTES // word if by_rows else FEWEST_PLACES
    if not picking or room < fewest or math.prod(axes[n].length for n in picking) < FEWEST_PICKS * length:
        return list(axes), []
    in_memory = sorted(places, key=lambda number: abs(axes[number].indexed))
    extents = [axis.length for axis in axes]
    sides = sides_for([places, in_memory], extents, room // 2 + 1)
    cut = [n for n in reversed(places) if sides[n] < extents[n]]
    if not cut or (in_memory == places and cut[-1] < picking[0]):
        return list(axes), []
    inside = [n for n in range(len(axes)) if n in picking or sides[n] > 1]
    outer = [Axis(ceil_div(extents[n], sides[n]), *(stride * sides[n] for stride in axes[n][1:])) for n in cut]
    inner = [axes[n]._replace(length=sides[n]) if n in cut else axes[n] for n in inside]
    uneven = [n for n in cut if extents[n] % sides[n]]
    return outer + inner, [Cut(cut.index(n), len(cut) + inside.index(n), extents[n]) for n in uneven]
