"""Algorithms for pooling over regions of interest."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..._backends.cuda.runtime import grid, kernel
from ..._backends.cuda.runtime.driver import Driver, Geometry
from ..._backends.cuda.runtime.kernel import VECTOR_BYTES, Arguments, ceil_div, ceil_power_of_two, floor_power_of_two
from ..._core import dtypes
from ..._core.device_errors import UNNAMED
from ..._core.preferences import Preferences
from ..._planning.plan import Algorithm, Declined, Executable, Plan, Precision
from ..._primitives.gather_scatter.cuda.indexed import FAULT
from .descriptor import FARTHEST, RoiDescriptor

THREADS = 128
#: Where channels lie apart: those of one thread, the threads that share a bin, and the channels of a block.
PLANES, LANES, BLOCK_PLANES = 16, 4, 16
#: Where they are contiguous: the vectors of a block. Fewer channels than FEW_CHANNELS are treated as planes.
BLOCK_VECTORS, FEW_CHANNELS = 16, 8
#: The vectors that a thread has in flight. Of planes it has PLANES, from one pixel or several.
VECTOR_UNROLL = 4
#: Leaves each thread 64 registers.
RESIDENT_BLOCKS = 8
#: A box's bins are shared among blocks until there are this many for each multiprocessor.
BLOCKS_PER_MULTIPROCESSOR = 16
#: A row or column of bins can touch this many pixels more than lie between its edges.
SPARE_TAPS = 3

#: The tile of a backward pass, the channels of one thread, and the bins that it has in flight.
TILE_ROWS, TILE_COLUMNS, TILE_CHANNELS, TILE_AHEAD = 4, 8, 2, 4
#: Leaves each thread 128 registers.
TILE_THREADS_PER_MULTIPROCESSOR = 512
#: The most boxes whose weights a tile holds at once, and the bytes for those.
TILE_BATCH, TILE_WEIGHT_BYTES = 32, 16 << 10
#: Tiles need this many channels to fill their warps, and this many warps for each multiprocessor to fill the GPU.
TILE_LEAST_CHANNELS, TILE_LEAST_WARPS = 16, 2
#: More than any of these kernels declares.
STATIC_SHARED_BYTES = 24 << 10
#: A block counts its items, and those past the last, in 32 bits whatever the type of its offsets.
MOST_ITEMS = 2**30


def _reach(problem: RoiDescriptor) -> int:
    """A bound on all offsets. Threads past the last channel work out offsets too."""
    count, channels = problem.count, problem.shape[1] + THREADS * TILE_CHANNELS
    return max(
        kernel.reach((problem.shape[0], channels, *problem.shape[2:]), problem.strides),
        kernel.reach((count, channels, *problem.bins), problem.pooled_strides),
        kernel.reach((count, 5), problem.box_strides),
        math.prod(problem.shape),
    )


def _compile(
    driver: Driver, problem: RoiDescriptor, skeleton: str, sku: str, scratch: Sequence[str], sizes: dict[str, int],
    extents: Sequence[int], constants: dict[str, int], launches: Sequence[Geometry],
) -> Executable:  # fmt: skip
    real = dtypes.compute_dtype(problem.dtype)
    arguments = Arguments.of(problem.operands, _reach(problem), fault="Fault* fault")
    arguments.pointers(*scratch)
    names = ("images", "channels", "height", "width", "bin_rows", "bin_columns")
    sizes = sizes | dict(zip(names, (*problem.shape, *problem.bins), strict=True)) | {"size": math.prod(problem.shape)}
    arguments.indices(**sizes)
    for name in ("count", "ratio", "aligned", "strides", "box_strides", "pooled_strides"):
        arguments.index(name, getattr(problem, name))
    arguments.extents(extents)
    types = {"T": problem.dtype, "Real": real, "Coordinate": problem.box_dtype, "Offset": problem.position_dtype}
    constants = constants | {"RANK": 3, "FARTHEST": FARTHEST, "UNNAMED": UNNAMED, "SPARE_TAPS": SPARE_TAPS}
    return kernel.build(driver, sku, f"roi/{skeleton}", arguments, constants, launches, [FAULT], **types)


class _Walk(NamedTuple):
    """How blocks go through the bins, as kernels/roi/bins.cuh takes it."""

    variant: str
    sizes: dict[str, int]
    extents: tuple[int, ...]
    constants: dict[str, int]
    blocks: tuple[int, int]


def _walk(driver: Driver, problem: RoiDescriptor, *, lanes: int, vectors: bool) -> _Walk:
    channels, (rows, columns), (images, step, *pixels) = problem.shape[1], problem.bins, problem.strides
    planar = not (step == problem.pooled_strides[1] == 1 and channels >= FEW_CHANNELS)
    if planar:
        # Doubles, and the positions of maxima, take twice the registers.
        most = PLANES // 2 if problem.dtype is dtypes.float64 or problem.role == "roi_pool" else PLANES
        width = min(most, floor_power_of_two(channels))
        packs, lanes = ceil_div(min(channels, BLOCK_PLANES), width), min(lanes, width)
        # A warp that stays within one row of bins touches fewer cache lines, which is worth a few idle lanes.
        padded = columns + -columns % (32 // lanes)
        extents = (packs, rows, padded if 4 * padded <= 5 * columns else columns)
    else:
        aligned = math.gcd(VECTOR_BYTES, problem.alignment) // problem.dtype.itemsize
        width, lanes = math.gcd(aligned if vectors else 1, channels, images, *pixels), 1
        packs = min(channels // width, BLOCK_VECTORS if width > 1 else 32)
        extents = (rows, columns, packs)
    items, blocks = math.prod(extents) * lanes, problem.count * ceil_div(channels, packs * width)
    if items > MOST_ITEMS or blocks > grid.MOST_BLOCKS or max(problem.shape[2:]) > FARTHEST:
        raise Declined("the boxes, their bins or the pixels along a side are too many to count")
    shares = min(ceil_div(items, THREADS), ceil_div(driver.multiprocessors * BLOCKS_PER_MULTIPROCESSOR, blocks))
    constants = {"PLANAR": planar, "PACKED_AXIS": 0 if planar else 2, "WIDTH": width, "LANES": lanes}
    constants |= {"THREADS": THREADS, "RESIDENT": RESIDENT_BLOCKS}
    constants["UNROLL"] = max(1, min(PLANES // width, VECTOR_UNROLL)) if planar else VECTOR_UNROLL
    sizes = {"items": items, "block_channels": packs * width}
    return _Walk("planes" if planar else f"vectors.{width}", sizes, extents, constants, (blocks, shares))


def _check_shared(driver: Driver, nbytes: int) -> int:
    if nbytes > driver.shared_memory - STATIC_SHARED_BYTES:
        raise Declined(f"the weights of one box need {nbytes} bytes of shared memory")
    return nbytes


def _tap_bytes(driver: Driver, problem: RoiDescriptor) -> int:
    wide = _reach(problem) >= kernel.NARROW_INDEX_LIMIT or problem.dtype is dtypes.float64
    tap, lines = 16 if wide else 8, sum(problem.bins)
    return _check_shared(driver, tap * (sum(problem.shape[2:]) + SPARE_TAPS * lines) + 8 * lines)


def _forward(driver: Driver, problem: RoiDescriptor, preferences: Preferences) -> Plan:
    role, aligns, positions = problem.role, problem.role == "roi_align", problem.position_dtype is not None
    variant, sizes, extents, constants, blocks = _walk(driver, problem, lanes=LANES if aligns else 1, vectors=True)
    launches = [Geometry(role, blocks, THREADS, _tap_bytes(driver, problem) if aligns else 0)]
    sku, real = f"{role}.{variant}", dtypes.compute_dtype(problem.dtype)
    constants["POSITIONS"] = positions
    skeleton, precision = ("align", Precision.of_sums(real)) if aligns else ("pool", Precision.exact(real))
    prepare = functools.partial(_compile, driver, problem, skeleton, sku, (), sizes, extents, constants, launches)
    return Plan(sku, precision, prepare)


def _tiling(problem: RoiDescriptor) -> tuple[int, tuple[int, int, int]]:
    """The channels of one thread, and the tiles along the batch, the rows and the columns."""
    images, channels, height, width = problem.shape
    narrow = channels <= 32 or problem.dtype is dtypes.float64
    tiles = (images, ceil_div(height, TILE_ROWS), ceil_div(width, TILE_COLUMNS))
    return 1 if narrow else math.gcd(channels, TILE_CHANNELS), tiles


def _by_tiles(driver: Driver, problem: RoiDescriptor, preferences: Preferences) -> Plan:
    (images, channels, height, _), (width, tiles) = problem.shape, _tiling(problem)
    threads = min(THREADS, max(32, ceil_power_of_two(channels // width)))
    blocks = (math.prod(tiles), ceil_div(channels, threads * width))
    if (
        max(blocks[0], images * height) > grid.MOST_BLOCKS
        or blocks[1] > grid.MOST_LAYERS
        or max(problem.shape[2:]) > FARTHEST
    ):
        raise Declined("the tiles are too many to count")
    each = _check_shared(driver, sum(problem.bins) * TILE_COLUMNS * dtypes.compute_dtype(problem.dtype).itemsize)
    batch = max(1, min(TILE_BATCH, TILE_WEIGHT_BYTES * threads // THREADS // each))
    constants = {"PLANAR": problem.strides[1] != 1, "PACKED_AXIS": -1, "WIDTH": width, "THREADS": threads}
    constants |= {"ROWS": TILE_ROWS, "AHEAD": TILE_AHEAD, "BATCH": TILE_BATCH}
    constants["RESIDENT"] = TILE_THREADS_PER_MULTIPROCESSOR // threads
    launches = [
        Geometry("find_footprints", (ceil_div(problem.count, threads), 1), threads),
        Geometry("gather_tiles", blocks, threads, batch * each),
    ]
    sku, skeleton, scratch, sizes = "roi_align_backward.tiles", "align_tiles", ("void* workspace",), {"batch": batch}
    prepare = functools.partial(_compile, driver, problem, skeleton, sku, scratch, sizes, tiles, constants, launches)
    return Plan(sku, Precision.of_sums(problem.dtype), prepare, 16 * problem.count)


def _with_atomics(driver: Driver, problem: RoiDescriptor, preferences: Preferences) -> Plan:
    if preferences.deterministic:
        raise Declined("timing decides the order of its roundings, and deterministic is set")
    channels, (width, tiles) = problem.shape[1], _tiling(problem)
    warps = math.prod(tiles) * ceil_div(channels, 32 * width)
    suits_tiles = channels >= TILE_LEAST_CHANNELS and warps >= TILE_LEAST_WARPS * driver.multiprocessors
    if suits_tiles and preferences.algorithm != "roi_atomic":
        raise Declined("there are channels and pixels enough for tiles, which are faster")
    _, sizes, extents, constants, blocks = _walk(driver, problem, lanes=LANES, vectors=False)
    size, real = math.prod(problem.shape), dtypes.compute_dtype(problem.dtype)
    rounds = real is not problem.dtype
    everywhere = (min(ceil_div(size, THREADS), driver.multiprocessors * BLOCKS_PER_MULTIPROCESSOR), 1)
    launches = [
        Geometry("clear_totals", everywhere, THREADS),
        Geometry("spread_bins", blocks, THREADS, _tap_bytes(driver, problem)),
        *[Geometry("round_totals", everywhere, THREADS)] * rounds,
    ]
    sku, scratch = "roi_align_backward.atomic", ("Real* totals",)

    def prepare() -> Executable:
        whole = _compile(driver, problem, "align_atomic", sku, scratch, sizes, extents, constants, launches)

        def in_place(stream: int, given: Sequence[Any]) -> None:
            whole.run(stream, (*given, given[-1]))

        return whole if rounds else Executable(in_place, whole.source)

    return Plan(sku, Precision.of_sums(real, deterministic=False), prepare, rounds * size * real.itemsize)


ALIGN = (
    Algorithm(
        "roi_align", "bespoke", _forward,
        "A block for a box and some channels, which lists the weights of each bin's rows and columns once.",
    ),
)  # fmt: skip
POOL = (
    Algorithm("roi_pool", "bespoke", _forward, "The maxima of the bins, and where they lie if a gradient is wanted."),
)
ALIGN_BACKWARD = (
    Algorithm(
        "roi_atomic", "bespoke", _with_atomics,
        "With atomics, for few channels or too few tiles to fill the GPU, unless `deterministic=True`.",
    ),
    Algorithm(
        "roi_tiles", "bespoke", _by_tiles,
        "A block holds a tile of pixels in registers, and adds the boxes that reach it in order.",
    ),
)  # fmt: skip
