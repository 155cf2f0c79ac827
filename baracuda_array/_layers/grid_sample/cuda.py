"""Algorithms for sampling images at a grid, and for the gradients."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from ..._backends.cuda.runtime import grid, kernel
from ..._backends.cuda.runtime.driver import Driver, Geometry
from ..._backends.cuda.runtime.kernel import VECTOR_BYTES, Arguments, ceil_div, ceil_power_of_two, floor_power_of_two
from ..._core.layout import dense_strides
from ..._core.preferences import Preferences
from ..._planning.plan import Algorithm, Declined, Executable, Plan, Precision
from ..interpolate.descriptor import CUBIC_PARAMETER
from .descriptor import GridSampleDescriptor

THREADS = 256
#: The blocks for which a multiprocessor must have registers; half as many if taps or their types are large.
RESIDENT = 4
#: A warp of two short rows meets fewer cache lines of a rotated image than one long row does.
TILE_COLUMNS = 16
#: The registers that a thread fills with taps before using any, and with sums of listed taps.
LOADED_REGISTERS, COLLECTED_REGISTERS = 32, 16
#: The packs that a thread takes, to repay working out its point.
SHARE = 16
#: The lanes of a channels-last point cover this many bytes.
LANE_BYTES = 128
#: The grid's gradient gives each point more lanes until a multiprocessor has this many threads.
BUSY_THREADS = 1024
#: Lists cost about as much as the atomics of a few channels.
FEWEST_LISTED_CHANNELS = 8
#: A list has room for twice the taps of an average pixel and a few more. Longer ones leave too few threads busy.
SPARE_SLOTS, MOST_SLOTS = 4, 256


class _Packs(NamedTuple):
    """How the channels of a point are divided among its threads."""

    width: int
    total: int
    lanes: int
    unroll: int


class _Tiling(NamedTuple):
    """What Place in kernels/grid_sample/sampling.cuh takes."""

    sizes: tuple[int, ...]
    #: The tiles across and down one image, and the shares of its channels.
    counts: tuple[int, int, int]


def _taps(problem: GridSampleDescriptor) -> int:
    return int(problem.rule.side ** (len(problem.shape) - 2))


def _packs(problem: GridSampleDescriptor, registers: int, fewest_lanes: int = 1) -> _Packs:
    """For a thread that can give `registers` to the packs of one tap."""
    channels, (batch_stride, stride, *strides) = problem.shape[1], problem.strides
    width = VECTOR_BYTES // problem.dtype.itemsize
    vectors = problem.channels_last and problem.aligned and stride == 1
    width = width if vectors and math.gcd(channels, batch_stride, *strides) % width == 0 else 1
    count, nbytes = channels // width, width * problem.dtype.itemsize
    lanes = max(fewest_lanes, LANE_BYTES // nbytes if problem.channels_last and channels > 4 else 1)
    lanes = floor_power_of_two(min(lanes, count, 32))
    unroll = min(floor_power_of_two(4 * registers // max(nbytes, 4)), ceil_power_of_two(ceil_div(count, lanes)), SHARE)
    return _Packs(width, count, lanes, unroll)


def _tiling(rows: int, columns: int, packs: _Packs, most: int) -> _Tiling:
    """Blocks share the channels of a tile, so that a thread has about `most` packs or fewer."""
    points, turn = THREADS // packs.lanes, packs.lanes * packs.unroll
    shares = ceil_div(packs.total, packs.lanes * most)
    share = ceil_div(packs.total, shares * turn) * turn
    across = max(min(TILE_COLUMNS, ceil_power_of_two(columns), points), points // ceil_power_of_two(rows))
    counts = (ceil_div(columns, across), ceil_div(rows, points // across), ceil_div(packs.total, share))
    return _Tiling((rows, columns, share, packs.lanes.bit_length() - 1, across.bit_length() - 1), counts)


def _geometry(entry: str, problem: GridSampleDescriptor, tiling: _Tiling) -> Geometry:
    blocks = problem.shape[0] * math.prod(tiling.counts)
    grid.check(blocks)
    return Geometry(entry, (blocks, 1), THREADS)


def _compile(
    driver: Driver, sku: str, problem: GridSampleDescriptor, packs: _Packs, tilings: Sequence[_Tiling],
    launches: Sequence[Geometry], sizes: dict[str, int | Sequence[int]], workspace: int = 0, **constants: int,
) -> Executable:  # fmt: skip
    """The role's kernel. `workspace` is its size, if the kernel has such an operand."""
    (batch, channels, *space), points = problem.shape, problem.rows * problem.columns
    grid_shape = (batch, problem.rows, problem.columns, len(space))
    reaches = kernel.reach(problem.shape, problem.strides), kernel.reach(grid_shape, problem.grid_strides)
    farthest = max(*reaches, *space, batch * points * max(channels, len(space)), workspace // 4)
    arguments = Arguments.of(problem.operands, farthest)
    if workspace:
        arguments.pointers("u8* workspace")
    common: dict[str, int | Sequence[int]] = {
        "channels": channels, "points": points, "lengths": space, "strides": problem.strides,
        "grid_strides": problem.grid_strides, "padding": problem.rule.padding, "aligned": problem.rule.align_corners,
        "sample_strides": (channels * points, *((1, channels) if problem.channels_last else (points, 1))),
        "tilings": [size for tiling in tilings for size in tiling.sizes],
    }  # fmt: skip
    arguments.indices(**(common | sizes))
    arguments.extents([count for tiling in tilings for count in tiling.counts])
    constants |= {"RANK": len(space), "FILTER": problem.rule.filter, "THREADS": THREADS}
    large = _taps(problem) * packs.width > 32 or _taps(problem) > 8 or problem.real.itemsize == 8
    constants |= {"WIDTH": packs.width, "UNROLL": packs.unroll, "RESIDENT": max(RESIDENT >> large, 1)}
    lines = [f"#define CUBIC_PARAMETER {CUBIC_PARAMETER}"]
    types = {"T": problem.dtype, "Coordinate": problem.grid_dtype, "Real": problem.real}
    return kernel.build(driver, sku, f"grid_sample/{problem.role}", arguments, constants, launches, lines, **types)


def _by_point(driver: Driver, problem: GridSampleDescriptor, preferences: Preferences) -> Plan:
    """The samples, or the gradient of the grid."""
    forward, points = problem.role == "grid_sample", problem.shape[0] * problem.rows * problem.columns
    lanes = 1 if forward else min(driver.multiprocessors * BUSY_THREADS // points, problem.shape[1] // SHARE)
    packs = _packs(problem, LOADED_REGISTERS // max(_taps(problem), 4), max(lanes, 1))
    sku = f"{problem.role}.{problem.rule.filter.name.lower()}.w{packs.width}.u{packs.unroll}"
    tiling = _tiling(problem.rows, problem.columns, packs, SHARE if forward else packs.total)
    launch = _geometry(problem.role, problem, tiling)
    precision = Precision.of_sums(problem.real)
    return Plan(sku, precision, lambda: _compile(driver, sku, problem, packs, [tiling], [launch], {}))


def _by_pixel(driver: Driver, lists: bool, problem: GridSampleDescriptor, preferences: Preferences) -> Plan:
    """The gradient of the images."""
    if preferences.deterministic:
        raise Declined("timing decides the order of its roundings, and deterministic is set")
    (batch, channels, *space), points, real = problem.shape, problem.rows * problem.columns, problem.real
    pixels, rounds = math.prod(space), real is not problem.dtype
    capacity = 2 * points * _taps(problem) // pixels + SPARE_SLOTS if lists else 0
    if lists and preferences.algorithm != "sample_lists":
        if channels < FEWEST_LISTED_CHANNELS:
            raise Declined(f"{channels} channels are too few to repay the lists")
        if capacity > MOST_SLOTS:
            raise Declined(f"{points} points are too many for {pixels} pixels")
    if lists and points * _taps(problem) >= 2**31:
        raise Declined("its lists hold 32-bit counts")
    capacity = min(capacity, MOST_SLOTS)
    for_each_image = (rounds * pixels * channels * real.itemsize, capacity * pixels * 2 * real.itemsize)
    parts = [ceil_div(batch * nbytes, 16) for nbytes in (*for_each_image, lists * pixels * 4, lists * points * 4)]
    *starts, end = itertools.accumulate(parts)
    # The kernel has a workspace operand even where it needs none.
    workspace, packs = 16 * max(end, 1), _packs(problem, COLLECTED_REGISTERS)
    sku = f"image_gradient.{'lists' if lists else 'atomic'}.{problem.rule.filter.name.lower()}.w{packs.width}"
    scatter = _tiling(problem.rows, problem.columns, packs, SHARE)
    collect = _tiling(pixels // space[-1], space[-1], packs, packs.unroll)
    enlist = _tiling(problem.rows, problem.columns, _Packs(1, 1, 1, 1), 1)
    cleared = batch * pixels * (4 if lists else channels * real.itemsize)
    launches = [
        Geometry("clear", (ceil_div(cleared, 16 * THREADS), 1), THREADS),
        *[_geometry("enlist", problem, enlist)] * lists,
        _geometry("scatter", problem, scatter),
        *[_geometry("collect", problem, collect)] * (lists or rounds),
    ]

    def prepare() -> Executable:
        sizes: dict[str, int | Sequence[int]] = {
            "pixels": pixels, "all_pixels": batch * pixels, "pixel_strides": dense_strides(tuple(space)),
            "step": channels if problem.channels_last else 1, "capacity": capacity,
            **dict(zip(("lists", "counts", "masks"), starts, strict=True)),
        }  # fmt: skip
        tilings = [scatter, collect, enlist]
        return _compile(driver, sku, problem, packs, tilings, launches, sizes, workspace, LISTS=lists)

    return Plan(sku, Precision.of_sums(real, deterministic=False), prepare, workspace)


BY_POINT = (
    Algorithm(
        "grid_sample", "bespoke", _by_point,
        "The samples and the gradient of the grid, with threads that follow the points.",
    ),
)  # fmt: skip
BY_PIXEL = (
    Algorithm(
        "sample_lists", "bespoke", _by_pixel,
        "The gradient of images of many channels, as a gather by a list of points for each pixel.", (True,),
    ),
    Algorithm("sample_atomic", "bespoke", _by_pixel, "That gradient with atomics.", (False,)),
)  # fmt: skip
