"""The order in which a gather or a scatter visits its points, so that what it can pick stays in the cache."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ...._backends.cuda.fused.tile_sides import sides_for
from ...._backends.cuda.runtime.driver import Driver
from ...._backends.cuda.runtime.kernel import SECTOR_BYTES, ceil_div

#: If what a row-major walk can pick exceeds the first share of the L2 cache, it goes in blocks that take the second. An
#: H100 holds much of that twice, once in each half, and the other operands stream through it.
CROWDED_SHARE, CACHE_SHARE = 1 / 2, 1 / 6
#: The points of a block whose sectors meet in the L1 cache.
TILE = 1024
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


def _sides(driver: Driver, axes: Sequence[Axis], length: int, step: int, word: int) -> list[int]:
    """Those of a block. It has all of the axes along which the picks alone move, and a part of the others."""
    extents, plain_order = [axis.length for axis in axes], list(reversed(range(len(axes))))
    places = [n for n in plain_order if axes[n].indexed]
    in_memory = sorted(places, key=lambda n: abs(axes[n].indexed))
    picking = [n for n, axis in enumerate(axes) if axis.index and not axis.indexed]
    if not places or not picking or any(not (axis.index or axis.indexed) for axis in axes):
        return extents
    # A step along the nearest axis stays in the same sector, which a row-major walk may have left long before.
    nearest = in_memory[0]
    shares_sectors = abs(axes[nearest].indexed) * word < SECTOR_BYTES
    same_picks = shares_sectors and not axes[nearest].index and abs(axes[nearest].indexed) < abs(step)
    if same_picks and math.prod(extents[nearest + 1 :]) > TILE:
        return sides_for([plain_order, [n for n in in_memory if abs(axes[n].indexed) < abs(step)]], extents, TILE)
    if math.prod(extents[n] for n in picking) < FEWEST_PICKS * length:
        return extents
    slowest = min(picking[0], nearest) if shares_sectors else picking[0]
    spanned = (
        length * (SECTOR_BYTES if slowest == nearest else word) * math.prod(extents[n] for n in places if n > slowest)
    )
    room = int(driver.cache_bytes * CACHE_SHARE) // (length * word)
    fewest = SHORTEST_ROW_BYTES // word if axes[-1][1:] == (1, 0, 1) else max(FEWEST_PLACES, SECTOR_BYTES // word)
    if spanned <= CROWDED_SHARE * driver.cache_bytes or room < fewest:
        return extents
    sides = sides_for([places, in_memory], extents, room)
    return [side if n in places else extents[n] for n, side in enumerate(sides)]


def split_into_blocks(
    driver: Driver, axes: Sequence[Axis], length: int, step: int, word: int
) -> tuple[list[Axis], list[Cut]]:
    """The axes in the order of the visits, and the cuts that need a test, for words picked among `length`."""
    sides = _sides(driver, axes, length, step, word)
    cut = [n for n, axis in enumerate(axes) if sides[n] < axis.length]
    inside = [n for n, side in enumerate(sides) if side > 1]
    if not cut or cut[-1] <= inside[0]:
        return list(axes), []
    outer = [Axis(ceil_div(axes[n].length, sides[n]), *(stride * sides[n] for stride in axes[n][1:])) for n in cut]
    inner = [axes[n]._replace(length=min(sides[n], axes[n].length)) for n in inside]
    uneven = [n for n in cut if axes[n].length % sides[n]]
    return outer + inner, [Cut(cut.index(n), len(cut) + inside.index(n), axes[n].length) for n in uneven]
