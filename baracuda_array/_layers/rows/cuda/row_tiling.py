"""How rows are laid over threads, blocks and clusters, in the terms of kernels/rows/team.cuh."""

import math
from typing import Literal, NamedTuple, TypeAlias

from ...._backends.cuda.runtime import grid
from ...._backends.cuda.runtime.driver import Driver
from ...._backends.cuda.runtime.kernel import VECTOR_BYTES, WARP, ceil_div, ceil_power_of_two
from ...._core import dtypes
from ...._core.preferences import Preferences
from ...._planning.plan import Declined, is_bespoke_forced
from ..descriptor import Rows

#: Who holds a row: a block, a cluster, or nobody.
Scope: TypeAlias = Literal["held", "cluster", "split"]

MAX_WARPS = 16
MAX_CLUSTER = 8
#: Short rows share a block of about this many threads, and a long one has up to ROW_THREADS in each of its blocks.
THREADS = 128
ROW_THREADS = 256
#: The packs that a thread aims to hold, of all inputs together: enough to make merging a small part of its work.
PACKS = 8
#: A team reads a whole cache line at a time, if that leaves each lane FEWEST_PACKS of an input.
LINE_LANES = 8
FEWEST_PACKS = 2
#: Threads hold less while there would be fewer than this many for each multiprocessor.
BUSY_THREADS = 512
#: Loads overlap the merging only where blocks share a multiprocessor. Three of ROOMY_BYTES fit on one of an H100's.
ROOMY_BYTES = 72 << 10
#: What each block of a cluster aims to hold.
CLUSTER_BYTES = 32 << 10
#: In a plane of fewer packs that is ragged or split most of the work is on its ends, and the composite is quicker.
FEWEST_RAGGED_PACKS = 8
#: In half precision the composite is bound by arithmetic, and wins only with fewer.
FEWEST_HALF_PACKS = 5
#: Copies to shared memory pass by the L1 cache, so a shorter plane that is broadcast is left to the composite.
SHORTEST_REPEATED_BYTES = 2048
#: With fewer elements for each multiprocessor a problem's time goes on the host, where a kernel beats a composite.
HOST_BOUND_ELEMENTS = 8192


class Tiling(NamedTuple):
    """One geometry."""

    scope: Scope
    lanes: int
    depth: int
    pieces: int
    row_threads: int
    row_blocks: int
    block_rows: int

    @property
    def threads(self) -> int:
        """Of a block."""
        return self.row_threads * self.block_rows

    @property
    def label(self) -> str:
        """For a plan's name."""
        return f"l{self.lanes}.d{self.depth}.t{self.row_threads}.b{self.row_blocks}"

    def held_bytes(self, rows: Rows, inputs: int) -> int:
        """The shared memory that a block's inputs take."""
        return self.threads * (self.depth + is_ragged(rows)) * inputs * VECTOR_BYTES


def width(rows: Rows) -> int:
    """The elements of a pack."""
    return VECTOR_BYTES // rows.dtype.itemsize


def is_ragged(rows: Rows) -> bool:
    """Whether planes start or end inside a pack."""
    return rows.shape[2] % width(rows) > 0


def packs_of(rows: Rows) -> int:
    """The most whole packs in a plane, and at least one."""
    return max(1, rows.shape[2] // width(rows))


def slot_bytes(rows: Rows) -> int:
    """The room for one accumulator."""
    return 4 * dtypes.compute_dtype(rows.dtype).itemsize


def merging_bytes(rows: Rows) -> int:
    """The shared memory through which a block merges."""
    return 2 * (MAX_WARPS + MAX_CLUSTER) * slot_bytes(rows)


def may_leave_to_composite(driver: Driver, rows: Rows, algorithm: str, preferences: Preferences) -> bool:
    """Whether nobody asked for `algorithm`, and the problem is so large that the composite's launches cost little."""
    large = math.prod(rows.shape) > HOST_BOUND_ELEMENTS * driver.multiprocessors
    return large and not is_bespoke_forced(algorithm, preferences)


def check(driver: Driver, rows: Rows, scope: Scope, preferences: Preferences) -> None:
    """Decline what no geometry of `scope` can run, and unless it was asked for, what the composite runs better."""
    if rows.strides is None:
        raise Declined("the rows do not lie along memory, or the array's axes do not merge into three")
    if scope == "cluster" and driver.largest_cluster < 2:
        raise Declined("this GPU has no clusters")
    fewest = FEWEST_PACKS * rows.by_channel
    if is_ragged(rows) or scope == "split":
        fewest = FEWEST_HALF_PACKS if rows.dtype.itemsize == 2 and rows.segments == 1 else FEWEST_RAGGED_PACKS
    if may_leave_to_composite(driver, rows, f"{scope}_rows", preferences):
        if packs_of(rows) < fewest:
            raise Declined("the rows are in runs too short for packs of 16 bytes")
        if rows.shape[1] > WARP and not rows.strides[1] and packs_of(rows) * VECTOR_BYTES < SHORTEST_REPEATED_BYTES:
            raise Declined("all blocks would wait for the same few lines of the L2 cache")


def spread(rows: Rows, scope: Scope, depth: int, row_blocks: int, threads: int) -> Tiling:
    """The geometry in which a lane has up to `depth` packs, and short rows fill a block of `threads`."""
    packs = packs_of(rows)
    fewest = max(min(LINE_LANES, ceil_power_of_two(packs) // FEWEST_PACKS), width(rows) * is_ragged(rows))
    lanes = min(WARP, max(ceil_power_of_two(ceil_div(packs, depth)), fewest))
    pieces = ceil_div(packs, lanes * depth)
    needed = rows.segments * pieces * lanes
    row_blocks = ceil_div(needed, ROW_THREADS) if scope == "split" else row_blocks
    alone = scope != "held"
    row_threads = ceil_div(needed, row_blocks * WARP) * WARP if alone or needed > WARP else ceil_power_of_two(needed)
    if lanes == WARP:
        pieces = row_blocks * row_threads // (WARP * rows.segments)
    block_rows = 1 if alone else max(1, threads // row_threads)
    return Tiling(scope, lanes, ceil_div(packs, lanes * pieces), pieces, row_threads, row_blocks, block_rows)


def choose(driver: Driver, rows: Rows, inputs: int, scope: Scope, preferences: Preferences) -> Tiling:
    """The geometry in which a block takes its rows once."""
    check(driver, rows, scope, preferences)
    row_bytes, room = rows.nbytes // rows.count * inputs, driver.shared_memory - merging_bytes(rows)
    crowds = scope == "held" and row_bytes > ROOMY_BYTES and preferences.algorithm != "held_rows"
    if crowds and driver.largest_cluster > 1:
        raise Declined("a row would crowd other blocks off the multiprocessor")
    blocks = 1
    if scope == "cluster":
        blocks = min(driver.largest_cluster, max(2, ceil_power_of_two(ceil_div(row_bytes, CLUSTER_BYTES))))
    plenty = rows.nbytes // (VECTOR_BYTES * BUSY_THREADS * driver.multiprocessors)
    least = max(1, min(PACKS // inputs, plenty))
    usual = ROW_THREADS if row_bytes <= blocks * ROOMY_BYTES or scope == "split" else WARP * MAX_WARPS
    for most in (usual, WARP * MAX_WARPS):
        for depth in range(least, room // (most * inputs * VECTOR_BYTES) + 1):
            tiling = spread(rows, scope, depth, blocks, THREADS)
            if tiling.row_threads <= most and tiling.held_bytes(rows, inputs) <= room:
                grid.check(ceil_div(rows.count, tiling.block_rows) * tiling.row_blocks)
                return tiling
    raise Declined("a row does not fit on chip")
