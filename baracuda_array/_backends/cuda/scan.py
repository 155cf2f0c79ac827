"""The algorithm for running totals: how kernels/scan.cuh is laid over a problem.

The thresholds follow from the bytes that must be in flight to keep memory busy, about 16 KiB on each multiprocessor.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from ..._core import dtypes
from ..._core.context import Preferences
from ..._planning.plan import Algorithm, Executable, Plan
from ..._planning.scan import OPS, Scan
from . import kernel
from .driver import Driver, Geometry
from .kernel import C_TYPES, LINE_BYTES, VECTOR_BYTES, WARP, Arguments, ceil_div, ceil_power_of_two, floor_power_of_two

THREADS = 256
#: Wider packs of small elements would take too many registers.
WIDEST_PACK = 4
#: Strips are made wider while that leaves this many blocks for each multiprocessor.
PLENTY_OF_BLOCKS = 4
#: With this many packs of columns for each multiprocessor, each goes to one thread.
PLENTY_OF_COLUMNS = 2048
#: Splitting columns reads them twice, so it pays only with fewer blocks than this for each multiprocessor.
TOO_FEW_BLOCKS = 2 / 3
#: A block whose threads each move less than this at a time counts for less.
BUSY_THREAD_BYTES = 96
#: A line of fewer tiles is walked in about the time that two more launches take.
FEWEST_SPLIT_TILES = 8
#: The blocks for each multiprocessor after a split: so many that the last to finish leave it idle only briefly.
SPLIT_BLOCKS = 64
#: With fewer rows than this for each multiprocessor, their tiles are linked.
TOO_FEW_ROWS = 2
#: A linked block stands idle while it waits for its links, so its threads each hold up to so many bytes and packs.
LINKED_BYTES, MOST_LINKED_PACKS = 128, 8


class _Tiling(NamedTuple):
    """The terms are those of kernels/scan.cuh."""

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


def _width(problem: Scan) -> int:
    """The elements in a pack: as many as leave every pack of the result aligned."""
    outer, length, inner = problem.shape
    widest = min(WIDEST_PACK, VECTOR_BYTES // max(problem.source.itemsize, problem.dtype.itemsize))
    return math.gcd(widest, inner) if inner > 1 else math.gcd(widest, problem.initial, length if outer > 1 else 0)


def _is_strided(problem: Scan, width: int) -> bool:
    """Whether some pack of the operand is not contiguous and aligned."""
    across, along, within = problem.strides
    step, offsets = (within, (across, along)) if problem.shape[2] > 1 else (along, (across,))
    return step != 1 or problem.alignment % (width * problem.source.itemsize) > 0 or math.gcd(*offsets) % width > 0


def _depth(length: int, share: int, most: int = THREADS) -> int:
    """The threads for a line, each of which takes `share` positions of a tile."""
    return min(most, ceil_power_of_two(ceil_div(length, share)))


def _tiling(problem: Scan, multiprocessors: int) -> _Tiling:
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


class _Launch(NamedTuple):
    """How the lines are shared among blocks."""

    #: "", "split" or "linked".
    way: str
    tiling: _Tiling
    #: How much of the axis one block takes: all of it, or a whole number of tiles.
    chunk: int
    #: The room in the workspace for the totals of each running value, and the bytes of all that room.
    pitch: int = 0
    workspace: int = 0


def _linked(problem: Scan, tiling: _Tiling, multiprocessors: int, workspace_limit: float) -> _Launch | None:
    length, itemsize = problem.shape[1], dtypes.widened(problem.dtype).itemsize
    if tiling.lines >= TOO_FEW_ROWS * multiprocessors or length <= (FEWEST_SPLIT_TILES - 1) * tiling.tile:
        return None
    held = LINKED_BYTES // max(itemsize, problem.source.itemsize, 4)
    tiling = tiling._replace(unroll=min(MOST_LINKED_PACKS, held // tiling.width))
    tiles = ceil_div(length, tiling.tile)
    pitch = tiles + tiles // (WARP - 1)
    workspace = 8 * (1 + tiling.lines * pitch * ceil_div(itemsize, 4))
    return _Launch("linked", tiling, tiling.tile, pitch, workspace) if workspace <= workspace_limit else None


def _split(problem: Scan, tiling: _Tiling, multiprocessors: int, workspace_limit: float) -> _Launch | None:
    length, itemsize = problem.shape[1], dtypes.widened(problem.dtype).itemsize
    tiles = ceil_div(length, tiling.tile)
    moved = tiling.unroll * tiling.width * (problem.source.itemsize + problem.dtype.itemsize)
    busy = tiling.blocks * min(1, moved / BUSY_THREAD_BYTES)
    if busy >= TOO_FEW_BLOCKS * multiprocessors or tiles < FEWEST_SPLIT_TILES:
        return None
    room = int(min(tiles + tiling.width, workspace_limit / (tiling.values * itemsize)))
    chunks = min(SPLIT_BLOCKS * multiprocessors // tiling.blocks, 1 + room - room % tiling.width)
    chunk = ceil_div(tiles, chunks) * tiling.tile
    pitch = ceil_div(ceil_div(length, chunk) - 1, tiling.width) * tiling.width
    return _Launch("split", tiling, chunk, pitch, tiling.values * pitch * itemsize) if pitch else None


def _scan(driver: Driver, problem: Scan, preferences: Preferences) -> Plan:
    (_, length, inner), limit = problem.shape, preferences.max_workspace_bytes
    plain = _tiling(problem, driver.multiprocessors)
    share = _split if plain.columns else _linked
    shared = share(problem, plain, driver.multiprocessors, math.inf if limit is None else limit)
    way, tiling, chunk, pitch, workspace = shared or _Launch("", plain, length)
    sku = f"scan.{'columns' if tiling.columns else 'rows'}.x{tiling.width}.{way}".rstrip(".")

    def prepare() -> Executable:
        reach, carries = kernel.reach(problem.shape, problem.strides), ceil_div(length, chunk) - 1
        arguments = Arguments.reaching(reach, math.prod(problem.result_shape))
        totals = "u64* links" if way == "linked" else f"{C_TYPES[dtypes.widened(problem.dtype)]}* totals"
        arguments.pointers("const Source* x", "Result* y", *[totals] * bool(way))
        carry_depth = _depth(carries, tiling.unroll * tiling.width)
        arguments.indices(length=length, initial=problem.initial, packs=ceil_div(inner, tiling.width))
        arguments.indices(lines=tiling.lines, lanes=tiling.lanes, depth=tiling.depth, chunk=chunk)
        arguments.indices(carries=carries, pitch=pitch, carry_depth=carry_depth, strides=problem.strides)
        constants = {"WIDTH": tiling.width, "UNROLL": tiling.unroll, "THREADS": THREADS, "OP": OPS.index(problem.op)}
        constants |= {"COLUMNS": tiling.columns, "SPLIT": way == "split", "LINKED": way == "linked"}
        constants["STRIDED"] = _is_strided(problem, tiling.width)
        types = kernel.typedefs(Source=problem.source, Result=problem.dtype)
        source = kernel.source("scan", arguments, [problem.source, problem.dtype], constants, types)
        grids = {"scan": (tiling.blocks, carries + 1)}
        if way == "linked":
            grids = {"clear_links": (ceil_div(workspace // 8, THREADS), 1), "scan": (tiling.lines * (carries + 1), 1)}
        elif way == "split":
            rows_of_totals = (ceil_div(tiling.values, THREADS // carry_depth), 1)
            grids = {"chunk_totals": (tiling.blocks, carries), "chunk_carries": rows_of_totals} | grids
        launches = [Geometry(entry, grid, THREADS) for entry, grid in grids.items()]
        return kernel.executable(driver, sku, source, arguments, launches)

    return Plan(sku, problem.precision(), prepare, workspace)


def algorithms(driver: Driver) -> list[Algorithm]:
    """Best first."""
    return [Algorithm.of("scan", "bespoke", _scan, driver)]
