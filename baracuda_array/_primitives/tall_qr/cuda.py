"""QR by a tree of tiles, over kernels/tall_qr/tiles.cuh.

Each level replaces every tile of rows by its triangle, until one tile is left. The first rows of the matrix, as many as
it has columns, join only at that root. A QR does not change when the rows below those are rotated, so the root finds
the signs, scales and reflectors that LAPACK would.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from ..._backends.cuda.runtime import grid, kernel
from ..._backends.cuda.runtime.driver import Driver, Geometry
from ..._backends.cuda.runtime.kernel import WARP, Arguments, ceil_div, ceil_power_of_two
from ..._core import dtypes
from ..._core.preferences import Preferences
from ..._planning.plan import Algorithm, Executable, Plan, Precision, Runner, round_to_boundary
from .descriptor import TallQrDescriptor

#: The bytes of registers in which a thread keeps its columns and a reflector.
THREAD_BYTES = 640
THREADS, RESIDENT_THREADS = 128, 256
#: The most rows of a thread, and the most bytes of them. A block's shared memory holds so much for each thread.
MOST_DEPTH, MOST_DEPTH_BYTES = 32, 256
#: The threads across a row. With few columns half as many are quicker, as long as they fill a sector of memory.
LANES, FEW_COLUMNS = 8, 16
#: The terms of a column's sum that one thread adds up, for each of those lanes. Warps add up the rest.
PARTIALS_PER_LANE = 2
#: A tile has at least so many times as many rows as columns, so that the levels shrink quickly.
LEAST_RATIO = 4
#: A stack of so many matrices is worth a kernel of its own, whose tile is no taller than they are.
MANY_MATRICES = 256


class _Tiling(NamedTuple):
    """`lanes` threads share `depth` rows, and each has `held` columns of them."""

    threads: int
    lanes: int
    held: int
    depth: int

    @property
    def rows(self) -> int:
        return self.threads // self.lanes * self.depth


def _tiling(problem: TallQrDescriptor) -> _Tiling:
    (batch, rows, columns), size = problem.shape, problem.dtype.itemsize
    most = LANES // 2 if columns <= FEW_COLUMNS and LANES // 2 * size >= kernel.SECTOR_BYTES else LANES
    lanes, step = min(most, ceil_power_of_two(columns)), kernel.VECTOR_BYTES // size
    held = ceil_div(columns, lanes)
    depth = min(MOST_DEPTH, MOST_DEPTH_BYTES // size, THREAD_BYTES // ((held + 1) * size) // step * step)
    tiling = _Tiling(THREADS, lanes, held, depth)
    if tiling.rows < LEAST_RATIO * columns:
        tiling = tiling._replace(threads=2 * THREADS)
    if batch >= MANY_MATRICES:
        tiling = tiling._replace(depth=min(depth, max(step, ceil_power_of_two(ceil_div(rows * depth, tiling.rows)))))
    return tiling


class _Level(NamedTuple):
    """Matrices of so many `rows`, which are cut into `tiles` below their `head`. The root has no head."""

    rows: int
    head: int
    tiles: int


def _levels(rows: int, columns: int, tile_rows: int) -> list[_Level]:
    levels = []
    while rows > tile_rows:
        levels.append(_Level(rows, columns, ceil_div(rows - columns, tile_rows)))
        rows = columns * (1 + levels[-1].tiles)
    return [*levels, _Level(rows, 0, 1)]


def _runner(
    driver: Driver, sku: str, problem: TallQrDescriptor, tiling: _Tiling, level: _Level, name: str
) -> Executable:
    """One kernel on one level. It takes the addresses of the level, its reflectors, their scales and the next level."""
    batch, rows, columns = problem.shape
    dense, next_rows = (level.rows * columns, columns, 1), level.head + level.tiles * columns
    arguments = Arguments.reaching(kernel.reach(problem.shape, problem.strides), batch * rows * columns)
    arguments.pointers("T* source", "T* packed", "T* scales", "T* next")
    height, taller = divmod(level.rows - level.head, level.tiles)
    arguments.indices(columns=columns, head=level.head, tiles=level.tiles, height=height, taller=taller)
    arguments.indices(source_strides=problem.strides if level.rows == rows else dense, packed_strides=dense)
    arguments.indices(next_strides=(next_rows * columns, columns, 1))
    threads, lanes, held, depth = tiling
    constants = {
        "THREADS": threads,
        "LANES": lanes,
        "HELD": held,
        "DEPTH": depth,
        "RESIDENT": RESIDENT_THREADS // threads,
    }
    constants["SPAN"] = min(WARP, lanes * max(1, PARTIALS_PER_LANE * lanes * WARP // threads))
    constants["EXPANDS"] = name == "expand"
    launch = Geometry(name, (batch * level.tiles, 1), threads)
    types = {"T": problem.dtype, "Real": dtypes.real_part(problem.dtype)}
    return kernel.build(driver, sku, "tall_qr/tiles", arguments, constants, [launch], **types)


def _run(
    problem: TallQrDescriptor, offsets: list[tuple[int, int]], factors: list[Runner], expansions: list[Runner],
    stream: int, operands: Sequence[int],
) -> None:  # fmt: skip
    x, r, *made, workspace = operands
    matrices = [x, *(workspace + offset for offset, _ in offsets[1:]), r]
    packed = [made[0], *matrices[1:-1]] if made else [0] * len(offsets)
    scales = [workspace + offset for _, offset in offsets]
    if problem.wanted == "reflectors":
        scales[-1] = made[1]
    levels = list(zip(matrices, packed, scales, matrices[1:], strict=False))
    for run, addresses in (*zip(factors, levels, strict=True), *reversed([*zip(expansions, levels, strict=False)])):
        run(stream, addresses)


def _plan(driver: Driver, problem: TallQrDescriptor, preferences: Preferences) -> Plan:
    (batch, rows, columns), tiling = problem.shape, _tiling(problem)
    levels, row = _levels(rows, columns, tiling.rows), batch * columns * problem.dtype.itemsize
    grid.check(batch * levels[0].tiles)
    # Where the workspace has each level but the first, and the scales of each.
    offsets, size = [], 0
    for level in levels:
        offsets.append((size, size + round_to_boundary(level.rows * row * (level.rows < rows))))
        size = offsets[-1][1] + round_to_boundary(level.tiles * row)
    sku = f"tall_qr.{tiling.rows}x{tiling.lanes * tiling.held}.{problem.wanted}"

    def prepare() -> Executable:
        build = functools.partial(_runner, driver, sku, problem, tiling)
        factors = [build(level, "factor") for level in levels]
        # The root's reflectors, when the levels below have rotated them, are those of the whole matrix.
        expanded = {"r": [], "q": levels, "reflectors": levels[:-1]}[problem.wanted]
        expansions = [build(level, "expand").run for level in expanded]
        run = functools.partial(_run, problem, offsets, [part.run for part in factors], expansions)
        return Executable(run, factors[0].source)

    return Plan(sku, Precision.of_sums(problem.dtype), prepare, size)


def _drawback(problem: TallQrDescriptor, preferences: Preferences) -> str | None:
    asked = {preferences.backend, preferences.algorithm} & {"cusolver", "householder"}
    return f"{asked.pop()} has been asked for" if asked else None


ALGORITHMS = (
    Algorithm(
        "tile_tree", "bespoke", _plan,
        "Householder's QR of tall matrices of up to 64 columns, by a tree of tiles that are held in registers.",
        drawback=_drawback,
    ),
)  # fmt: skip
