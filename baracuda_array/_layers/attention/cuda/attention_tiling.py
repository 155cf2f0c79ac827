"""The sizes of the tiles and the grid for each pass of kernels/attention/attention.cuh."""

import math
from typing import Literal, NamedTuple, TypeAlias

from ...._backends.cuda.gemm.gemm_tiling import SLACK
from ...._backends.cuda.runtime import grid
from ...._backends.cuda.runtime.driver import Driver
from ...._backends.cuda.runtime.kernel import WARP, ceil_div
from ...._core import dtypes
from ...._planning.plan import Declined
from ..descriptor import AttentionDescriptor

#: What a pass computes: the result, or the gradients of these operands.
Role: TypeAlias = Literal["out", "q", "kv", "k", "v"]


class Tiles(NamedTuple):
    """A team's warps, the rows that each owns, and the rows of the other side in a step."""

    warps: int
    rows: int
    step: int
    #: The tiles for each streamed array. Only the forward pass can use two.
    stages: int = 1
    #: Whether groups of four warps multiply, by wgmma.
    warp_groups: bool = False
    fused: bool = False

    @property
    def own(self) -> int:
        """The rows that a team owns."""
        return self.warps * self.rows


#: The candidates, with and without tensor cores. More rows for a warp mean fewer reads of shared memory.
TENSOR_TILES = [Tiles(4, 32, 64), Tiles(4, 32, 32), Tiles(4, 16, 64), Tiles(4, 16, 32), Tiles(1, 16, 64)]
TENSOR_TILES += [Tiles(1, 16, 32), Tiles(8, 16, 128, 2, True), Tiles(8, 16, 64, 2, True), Tiles(4, 16, 64, 2, True)]
SCALAR_TILES = [Tiles(4, 32, 64), Tiles(4, 16, 64), Tiles(8, 16, 64), Tiles(4, 16, 32), Tiles(8, 8, 32)]
SCALAR_TILES += [Tiles(4, 8, 32), Tiles(4, 4, 32), Tiles(4, 4, 16), Tiles(1, 4, 32), Tiles(1, 4, 16)]
#: The registers of a thread that its sums and scores may take, and the sums alone. More would spill.
MOST_REGISTERS, SUM_REGISTERS = 192, 128
#: A multiprocessor needs this many warps to hide the barriers and the latency of shared memory.
BUSY_WARPS = 8
#: A group of warps waits for each of its products, so it takes more. Their time is then this share of single warps'.
BUSY_GROUP_WARPS, GROUP_SHARE = 16, 0.55
#: Blocks that share a tile's work each take at least this many steps, and there are at most MOST_SPLITS of them.
FEWEST_STEPS, MOST_SPLITS = 4, 64
#: Starting a block and storing its sums take about as long as streaming this many rows.
ROWS_TO_START = 64
#: Another launch takes about as long as this many of a multiprocessor's scalar products.
LAUNCH_PRODUCTS = 1 << 20
#: The blocks that run together stream about this many bytes, which should stay in the L2 cache.
BAND_BYTES = 16 << 20


class Pass(NamedTuple):
    """One launch."""

    role: Role
    tiles: Tiles
    shared: int
    #: The blocks that fit in a multiprocessor.
    resident: int
    #: The heads of all samples on the side that blocks own, and the tiles of each.
    owners: int
    per_head: int
    band: int
    splits: int
    #: If each warp is a team, how many a block has; `shared` is then for one of them. Otherwise zero.
    teams: int = 0
    #: The blocks that join their sums within the launch.
    cluster: int = 1


def by_key(role: Role) -> bool:
    """Whether blocks own keys, and not queries."""
    return role not in ("out", "q")


def on_tensor_cores(problem: AttentionDescriptor) -> bool:
    """Whether the products run there."""
    return problem.dtype.itemsize == 2


def padded_widths(problem: AttentionDescriptor) -> list[int]:
    """Of the tiles of keys and of values."""
    widths = problem.k.shape[3], problem.v.shape[3]
    units = [16 if problem.dtype is not dtypes.float32 and n <= 80 else 32 for n in widths]
    return [ceil_div(n, unit) * unit for n, unit in zip(widths, units, strict=True)]


def suits_warp_groups(driver: Driver, problem: AttentionDescriptor) -> bool:
    """Whether the products can run by wgmma."""
    whole_lines = not any(n % 64 for n in padded_widths(problem))
    return driver.architecture == "sm_90a" and on_tensor_cores(problem) and whole_lines


def has_one_mask_row(problem: AttentionDescriptor) -> bool:
    """Whether all the queries of a head have the same mask."""
    return problem.mask is not None and not problem.mask.strides[2]


def has_loose_mask(problem: AttentionDescriptor, tiles: Tiles) -> bool:
    """Whether threads read the mask's elements one by one, where they lie, and not through a tile."""
    return problem.mask is not None and not problem.backward and tiles.warps == 1


def _tile_bytes(height: int, length: int, itemsize: int, swizzled: bool = False) -> int:
    return height * (length * itemsize // 16 | (not swizzled)) * 16


def shared_bytes(problem: AttentionDescriptor, role: Role, tiles: Tiles) -> int:
    """The size of the kernel's `Shared`."""
    (depth, breadth), size, (own, step) = padded_widths(problem), problem.dtype.itemsize, (tiles.own, tiles.step)
    total = _tile_bytes(own + step * tiles.stages, depth, size, tiles.warp_groups)
    total += _tile_bytes(step * tiles.stages + own * (role not in ("out", "v")), breadth, size, tiles.warp_groups)
    total += 16 if on_tensor_cores(problem) else own * (min(step, 32) + 8) * size
    total += _tile_bytes(step, 4, max(size, 4)) * by_key(role)
    if problem.mask_dtype is None or has_loose_mask(problem, tiles):
        return total + 16
    queries, keys = (step, own) if by_key(role) else (own, step)
    height = 1 if has_one_mask_row(problem) else queries
    return total + tiles.stages * _tile_bytes(height, keys, problem.mask_dtype.itemsize)


def registers_for(problem: AttentionDescriptor, role: Role, tiles: Tiles) -> int | None:
    """Those that a thread needs for its sums and scores, or None if they would spill."""
    depth, breadth = padded_widths(problem)
    columns = {"out": breadth, "q": depth, "kv": depth + breadth, "k": depth, "v": breadth}[role]
    words = tiles.rows * dtypes.compute_dtype(problem.dtype).itemsize // 4
    sums, scores = words * columns // WARP, words * tiles.step * (1 if role in ("out", "v") else 2) // WARP
    return sums + scores if sums <= SUM_REGISTERS and sums + scores <= MOST_REGISTERS else None


def _candidates(driver: Driver, problem: AttentionDescriptor) -> list[Tiles]:
    if on_tensor_cores(problem):
        groups = suits_warp_groups(driver, problem)
        found = [tiles for tiles in TENSOR_TILES if groups or not tiles.warp_groups]
        # The backward passes have too many barriers for more warps than one group.
        return [tiles._replace(stages=1) for tiles in found if tiles.warps <= 4] if problem.backward else found
    if problem.dtype is dtypes.float32 and padded_widths(problem) == [64, 64]:
        # `cost` would take 128 rows. With 64 more blocks are resident, which on an H100 is about a tenth faster.
        return [tiles for tiles in SCALAR_TILES if tiles.own <= 64]
    return SCALAR_TILES


def _most_warps(problem: AttentionDescriptor, tiles: Tiles, registers: int) -> int:
    """Those that a multiprocessor has registers for, if their sums and scores take `registers`."""
    if not tiles.warp_groups:
        return 16 if registers <= 48 else 12 if registers <= 96 else 8
    registers += 32 * (problem.dropout > 0 or problem.slopes)
    return 16 if registers <= 96 and not problem.backward else 12 if registers <= 128 else 8


def _pass(driver: Driver, problem: AttentionDescriptor, role: Role, room: int | None) -> Pass | None:
    """`room` limits the bytes of partial sums."""
    own, other = (problem.k, problem.q) if by_key(role) else (problem.q, problem.k)
    owners, length, widths = own.shape[0] * own.shape[1], own.shape[2], padded_widths(problem)
    streamed = other.shape[2] * (problem.group if by_key(role) else 1)
    band = min(owners, max(1, BAND_BYTES // (streamed * sum(widths) * problem.dtype.itemsize)))
    fitting = []
    for tiles in _candidates(driver, problem):
        shared, registers = shared_bytes(problem, role, tiles), registers_for(problem, role, tiles)
        shared += SLACK * tiles.warp_groups
        # A row of the mask's tile is made of whole packs.
        if registers is not None and shared <= driver.shared_memory and (tiles.own >= 16 or not by_key(role)):
            resident = min(
                _most_warps(problem, tiles, registers) // tiles.warps,
                grid.blocks_that_fit(shared, driver.shared_memory),
            )
            fitting.append(Pass(role, tiles, shared, resident, owners, ceil_div(length, tiles.own), band, 1))
    if not fitting:
        return None

    def split(launch: Pass) -> Pass:
        most = min(MOST_SPLITS, streamed // (FEWEST_STEPS * launch.tiles.step)) * (role != "q")
        if room is not None:
            most = min(
                most, room // (owners * length * (sum(widths) + 2) * dtypes.compute_dtype(problem.dtype).itemsize)
            )
        wanted = driver.multiprocessors * launch.resident // (owners * launch.per_head)
        return launch._replace(splits=max(1, min(most, wanted)))

    def cost(launch: Pass) -> float:
        """The products of the busiest multiprocessor, weighted by their reads of shared memory and by idle warps."""
        tiles = launch.tiles
        blocks = ceil_div(owners * launch.per_head * launch.splits, driver.multiprocessors)
        rows = ceil_div(streamed, tiles.step * launch.splits) * tiles.step + ROWS_TO_START
        reads = 1 + 16 / tiles.rows + 16 / tiles.step + 16 / tiles.own
        reads *= GROUP_SHARE if tiles.warp_groups else 1
        enough = BUSY_GROUP_WARPS if tiles.warp_groups and not problem.backward else BUSY_WARPS
        busy = min(1, min(blocks, launch.resident) * tiles.warps / enough)
        joining = (launch.splits > 1) * LAUNCH_PRODUCTS * (8 if on_tensor_cores(problem) else 1)
        return blocks * tiles.own * rows * sum(widths) * reads / math.sqrt(busy) + joining

    return min([*fitting, *map(split, fitting)], key=cost)


def passes(driver: Driver, problem: AttentionDescriptor, room: int | None) -> list[Pass]:
    """The launches, in order. Where the sums of both do not fit in registers, keys and values have a pass each."""
    choices: list[list[Role]] = [["q", "kv"], ["q", "k", "v"]] if problem.backward else [["out"]]
    for roles in choices:
        found = [launch for role in roles if (launch := _pass(driver, problem, role, room))]
        if len(found) == len(roles):
            return found
    raise Declined(f"heads of width {problem.k.shape[3]} and {problem.v.shape[3]} do not fit on a multiprocessor")
