"""The algorithm for running totals: how kernels/scan/scan.cuh is laid over a problem.

The thresholds follow from the bytes that must be in flight to keep memory busy, about 16 KiB on each multiprocessor.
"""

import math
from typing import NamedTuple

from ..._backends.cuda.runtime import kernel
from ..._backends.cuda.runtime.driver import Driver, Geometry
from ..._backends.cuda.runtime.kernel import (
    C_TYPES,
    LINE_BYTES,
    VECTOR_BYTES,
    WARP,
    Arguments,
    ceil_div,
    ceil_power_of_two,
    floor_power_of_two,
)
from ..._core import dtypes
from ..._core.preferences import Preferences
from ..._planning.plan import Algorithm, Executable, Plan, Precision
from .descriptor import OPS, ScanDescriptor

THREADS = 256
#: Wider packs of small elements would take too many registers.
WIDEST_PACK = 4
#: Strips are made wider while that leaves this many blocks for each multiprocessor.
PLENTY_OF_BLOCKS = 4
#: With this many packs of columns for each multiprocessor, each goes to one thread.
PLENTY_OF_COLUMNS = 2048
#: Splitting the axis reads it twice, so it pays only with fewer blocks than this for each multiprocessor.
TOO_FEW_BLOCKS = 2 / 3
#: A block whose threads each move less than this at a time counts for less.
BUSY_THREAD_BYTES = 96
#: A line of fewer tiles is walked in about the time that two more launches take.
FEWEST_SPLIT_TILES = 8
#: The blocks for each multiprocessor after a split: so many that the last to finish leave it idle only briefly.
SPLIT_BLOCKS = 64
#: With fewer long rows than this for each multiprocessor, each tile gets a block, which looks back at the earlier ones.
FEW_ROWS = 2
#: The packs of each of its threads, and how far ahead it prefetches.
LOOKING_UNROLL, AHEAD_BYTES = 8, 2 << 20


class _Tiling(NamedTuple):
    """The terms are those of kernels/scan/scan.cuh."""

    columns: bool
    width: int
    unroll: int
    lines: int
    lanes: int
    depth: int

    @property
    def values(self) -> int:
        """The number of running values."""
        return self.lines * (self.width if self.columns else 1)

    @property
    def tile(self) -> int:
        """How far along its lines a team gets in one step."""
        return self.depth * self.unroll * (1 if self.columns else self.width)

    @property
    def blocks(self) -> int:
        """For each chunk."""
        return ceil_div(self.lines, THREADS // self.depth)


def _widest(problem: ScanDescriptor) -> int:
    return min(WIDEST_PACK, VECTOR_BYTES // max(problem.source.itemsize, problem.dtype.itemsize))


def _width(problem: ScanDescriptor) -> int:
    """The elements in a pack: as many as leave every pack of the result aligned."""
    outer, length, inner = problem.shape
    widest = _widest(problem)
    return math.gcd(widest, inner) if inner > 1 else math.gcd(widest, problem.initial, length if outer > 1 else 0)


def _is_strided(problem: ScanDescriptor, width: int) -> bool:
    """Whether some pack of the operand is not contiguous and aligned."""
    across, along, within = problem.strides
    step, offsets = (within, (across, along)) if problem.shape[2] > 1 else (along, (across,))
    return step != 1 or problem.alignment % (width * problem.source.itemsize) > 0 or math.gcd(*offsets) % width > 0


def _depth(length: int, share: int, most: int = THREADS) -> int:
    """The threads for a line, each of which takes `share` positions of a tile."""
    return min(most, ceil_power_of_two(ceil_div(length, share)))


def _tiling(problem: ScanDescriptor, multiprocessors: int) -> _Tiling:
    (outer, length, inner), width = problem.shape, _width(problem)
    pack_bytes = width * problem.source.itemsize
    if inner == 1:
        unroll = 4 if pack_bytes == 16 else 8
        return _Tiling(False, width, unroll, outer, 1, _depth(length, unroll * width))
    unroll, packs = 8, inner // width
    if packs * pack_bytes >= LINE_BYTES and outer * packs >= PLENTY_OF_COLUMNS * multiprocessors:
        return _Tiling(True, width, unroll, outer * packs, WARP, 1)
    roomy = floor_power_of_two(outer * packs // (PLENTY_OF_BLOCKS * multiprocessors))
    wanted = max(LINE_BYTES // pack_bytes, roomy, THREADS // _depth(length, unroll))
    lanes = min(WARP, ceil_power_of_two(packs), wanted)
    return _Tiling(True, width, unroll, outer * packs, lanes, _depth(length, unroll, THREADS // lanes))


def _chunk(problem: ScanDescriptor, tiling: _Tiling, multiprocessors: int, workspace_limit: int | None) -> int:
    """How much of the axis one block takes: all of it, or a whole number of tiles."""
    length = problem.shape[1]
    tiles = ceil_div(length, tiling.tile)
    weight = min(
        1, tiling.unroll * tiling.width * (problem.source.itemsize + problem.dtype.itemsize) / BUSY_THREAD_BYTES
    )
    if tiling.blocks * weight >= TOO_FEW_BLOCKS * multiprocessors or tiles < FEWEST_SPLIT_TILES:
        return length
    chunks = SPLIT_BLOCKS * multiprocessors // tiling.blocks
    if workspace_limit is not None:
        pitch = workspace_limit // (tiling.values * dtypes.compute_dtype(problem.dtype).itemsize)
        chunks = min(chunks, 1 + pitch - pitch % tiling.width)
    return min(length, ceil_div(tiles, chunks) * tiling.tile)


def _arguments(problem: ScanDescriptor, *totals: str) -> Arguments:
    reach = kernel.reach(problem.shape, problem.strides)
    arguments = Arguments.of(problem.operands, reach, math.prod(problem.result_shape))
    arguments.pointers(*totals)
    arguments.indices(length=problem.shape[1], initial=problem.initial, strides=problem.strides)
    return arguments


def _executable(
    driver: Driver, sku: str, problem: ScanDescriptor, tiling: _Tiling, arguments: Arguments, launches: list[Geometry],
    **constants: int,
) -> Executable:  # fmt: skip
    arguments.indices(packs=ceil_div(problem.shape[2], tiling.width), lines=tiling.lines)
    arguments.indices(lanes=tiling.lanes, depth=tiling.depth)
    constants |= {"WIDTH": tiling.width, "UNROLL": tiling.unroll, "THREADS": THREADS}
    constants |= {"OP": OPS.index(problem.op), "COLUMNS": tiling.columns, "STRIDED": _is_strided(problem, tiling.width)}
    types = {"Source": problem.source, "Result": problem.dtype}
    return kernel.build(driver, sku, "scan/scan", arguments, constants, launches, **types)


def _looking_back(driver: Driver, problem: ScanDescriptor, tiling: _Tiling) -> Plan:
    """The plan that reads a few long rows once; see kernels/scan/look_back.cuh."""
    tiling, wide = tiling._replace(unroll=LOOKING_UNROLL, depth=THREADS), dtypes.compute_dtype(problem.dtype)
    tiles = ceil_div(problem.shape[1], tiling.tile)
    pitch = tiles + tiles // WARP + tiles // WARP**2
    words = 1 + tiling.lines * pitch * ceil_div(wide.itemsize, 4)
    sku = f"scan.rows.x{tiling.width}.look_back"

    def prepare() -> Executable:
        arguments = _arguments(problem, "u64* posts")
        arguments.indices(
            chunk=tiling.tile, tiles=tiles, pitch=pitch, ahead=AHEAD_BYTES // (tiling.tile * problem.source.itemsize)
        )
        launches = [
            Geometry("clear_posts", (ceil_div(words, THREADS), 1), THREADS),
            Geometry("scan_tiles", (tiling.lines * tiles, 1), THREADS),
        ]
        return _executable(driver, sku, problem, tiling, arguments, launches, SPLIT=False, LOOKS_BACK=True)

    return Plan(sku, Precision.of_sums(wide), prepare, 8 * words)


def _scan(driver: Driver, problem: ScanDescriptor, preferences: Preferences) -> Plan:
    length, wide = problem.shape[1], dtypes.compute_dtype(problem.dtype)
    tiling = _tiling(problem, driver.multiprocessors)
    limit, few = preferences.max_workspace_bytes, tiling.lines < FEW_ROWS * driver.multiprocessors
    # Narrower packs make such small tiles that their waiting takes longer than a second pass.
    if (
        not tiling.columns
        and few
        and tiling.width == _widest(problem)
        and ceil_div(length, tiling.tile) >= FEWEST_SPLIT_TILES
    ):
        plan = _looking_back(driver, problem, tiling)
        if limit is None or plan.workspace_size <= limit:
            return plan
    chunk = _chunk(problem, tiling, driver.multiprocessors, limit)
    carries = ceil_div(length, chunk) - 1
    pitch = ceil_div(carries, tiling.width) * tiling.width
    sku = f"scan.{'columns' if tiling.columns else 'rows'}.x{tiling.width}{'.split' if carries else ''}"

    def prepare() -> Executable:
        arguments = _arguments(problem, *[f"{C_TYPES[wide]}* totals"] * bool(carries))
        carry_depth = _depth(carries, tiling.unroll * tiling.width)
        arguments.indices(chunk=chunk, carries=carries, pitch=pitch, carry_depth=carry_depth)
        launches = [
            Geometry("chunk_totals", (tiling.blocks, carries), THREADS),
            Geometry("chunk_carries", (ceil_div(tiling.values, THREADS // carry_depth), 1), THREADS),
            Geometry("scan", (tiling.blocks, carries + 1), THREADS),
        ]
        launches = launches if carries else launches[-1:]
        return _executable(driver, sku, problem, tiling, arguments, launches, SPLIT=carries > 0, LOOKS_BACK=False)

    return Plan(sku, Precision.of_sums(wide), prepare, tiling.values * pitch * wide.itemsize)


ALGORITHMS = (
    Algorithm(
        "scan", "bespoke", _scan,
        "Scans that do not fuse, along rows or columns. A few long columns or misaligned rows take two passes.",
    ),
)  # fmt: skip
