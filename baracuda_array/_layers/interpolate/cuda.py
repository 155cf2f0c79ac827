"""The algorithm for resizing, and for its gradient."""

import itertools
import math
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..._backends.cuda.runtime import kernel
from ..._backends.cuda.runtime.driver import Driver, Geometry
from ..._backends.cuda.runtime.kernel import VECTOR_BYTES, Arguments, ceil_div, ceil_power_of_two
from ..._core import dtypes
from ..._core.layout import Shape, Strides
from ..._core.preferences import Preferences
from ..._planning.plan import Algorithm, Declined, Executable, Plan, Precision
from .descriptor import ANTIALIASED_CUBIC_PARAMETER, CUBIC_PARAMETER, InterpolateDescriptor

THREADS, UNROLL = 256, 2
#: The blocks for which a multiprocessor must have registers.
RESIDENT = 3
#: The lines over which a thread uses one column's weights; the larger if that leaves work for all threads.
ROWS, MORE_ROWS = 8, 16
#: The taps of a line that are loaded together, and the columns of a thread that cannot load vectors.
LARGEST_GROUP, SCALARS = 4, 4
#: The bytes of sums or of taps that a tile should have. Several blocks must share a multiprocessor, since each only
#: loads at first and only stores at last.
TILE_BYTES = 16 << 10
#: The most columns of the result in a tile, and the most elements.
TILE_COLUMNS, TILE_ELEMENTS = 1024, 8192
#: Tiles are made lower until there are this many for each multiprocessor.
TILES_PER_MULTIPROCESSOR = 4
#: Up to this many channels of a channels-last image are too few for a line, which then holds a row of pixels.
FEW_CHANNELS = 16
#: Enough for a Tap of the kernel with any types.
TAP_BYTES = 16


class _Tables(NamedTuple):
    """For each axis, its taps and where its two tables start in the workspace, in their own elements."""

    taps: list[int]
    weights: list[int]
    firsts: list[int]
    nbytes: int


class _Lines(NamedTuple):
    """The source and the result as lists of lines."""

    #: Whether a line runs along the last spatial axis, and not through the channels of one pixel.
    along: bool
    #: The channels in a line.
    inner: int
    #: The lines of the result, and the source's strides for those axes.
    shape: Shape
    strides: Strides
    columns: int
    source_columns: int
    #: The source's stride along a line.
    step: int


class _Tile(NamedTuple):
    """One block's share."""

    lines: int
    pixels: int
    #: Of the source, in each line.
    packs: int
    #: How many tiles make the width of the result.
    across: int


def _tables(problem: InterpolateDescriptor) -> _Tables:
    itemsize, lengths = dtypes.compute_dtype(problem.dtype).itemsize, problem.lengths
    taps = [axis.taps(problem.transposed) for axis in problem.axes]
    *weights, end = itertools.accumulate(map(int.__mul__, taps, lengths), initial=0)
    *firsts, end = itertools.accumulate(lengths, initial=end * itemsize // 4)
    return _Tables(taps, weights, firsts, 4 * end)


def _lines(problem: InterpolateDescriptor) -> _Lines:
    (batch, channels, *_, length), strides, (*outer, pixels) = problem.shape, problem.strides, problem.lengths
    if not problem.channels_last:
        return _Lines(True, 1, (batch, channels, *outer), strides[:-1], pixels, length, strides[-1])
    step, strides = strides[1], (strides[0], 0, *strides[2:])
    if channels <= FEW_CHANNELS and strides[-1] == channels * step:
        return _Lines(True, channels, (batch, 1, *outer), strides[:-1], pixels * channels, length * channels, step)
    return _Lines(False, channels, (batch, 1, *outer, pixels), strides, channels, channels, step)


def _tile(driver: Driver, problem: InterpolateDescriptor, lines: _Lines, width: int, taps: int) -> _Tile:
    itemsize, unit = dtypes.compute_dtype(problem.dtype).itemsize, ROWS if lines.along else 1
    if lines.along:
        axis, length, transposed = problem.axes[-1], problem.lengths[-1], problem.transposed

        def span(pixels: int) -> int:
            """A tile starts at a whole pack, and one more pixel allows for the rounding of positions."""
            reach = (axis.spread(pixels - 1, transposed) + axis.taps(transposed) + 1) * lines.inner + width - 1
            return min(reach, lines.source_columns)

        pixels = min(length, TILE_COLUMNS // lines.inner)
        while pixels > 1 and span(pixels) * ROWS * itemsize > TILE_BYTES:
            pixels = pixels * 7 // 8
        if 32 < pixels < length:
            # Equal tiles, each of whole warps.
            pixels = 32 * ceil_div(length, 32 * ceil_div(length, pixels // 32 * 32))
        packs, across, columns = ceil_div(span(pixels), width), ceil_div(length, pixels), pixels * lines.inner
        line_bytes = max(packs * width * itemsize, taps * TAP_BYTES // 2)
    else:
        across = ceil_div(lines.columns, TILE_COLUMNS)
        pixels, packs = 1, ceil_div(lines.columns, across * width)
        columns, line_bytes = packs * width, taps * TAP_BYTES // 2
    filling = math.prod(lines.shape) * across // (driver.multiprocessors * TILES_PER_MULTIPROCESSOR)
    height = min(TILE_BYTES // line_bytes, TILE_ELEMENTS // columns, filling)
    return _Tile(max(height // unit, 1) * unit, pixels, packs, across)


def _weights(driver: Driver, problem: InterpolateDescriptor, tables: _Tables) -> Executable:
    """Every mode and rank shares this kernel, so its arguments always have three axes."""
    arguments, real = Arguments(wide=True), dtypes.compute_dtype(problem.dtype)
    arguments.pointers("Real* tables")
    arguments.index("transposed", int(problem.transposed))
    fields: dict[str, list[Any]] = {name: getattr(tables, name) for name in ("taps", "weights", "firsts")}
    for name in ("inputs", "outputs", "filter", "antialias", "single", "scale", "lead", "lag", "support"):
        fields[name] = [getattr(axis, name) for axis in problem.axes]
    fields["parameter"] = [ANTIALIASED_CUBIC_PARAMETER if a.antialias else CUBIC_PARAMETER for a in problem.axes]
    for name, values in fields.items():
        words = [struct.unpack("q", struct.pack("d", v))[0] if isinstance(v, float) else int(v) for v in values]
        arguments.index(name, [*words, 0, 0][:3])
    entries = max(map(int.__mul__, tables.taps, problem.lengths))
    geometry = Geometry("resample_weights", (ceil_div(entries, THREADS), len(problem.axes)), THREADS)
    constants = {"THREADS": THREADS}
    return kernel.build(driver, "resample.weights", "interpolate/weights", arguments, constants, [geometry], Real=real)


def _resample(driver: Driver, problem: InterpolateDescriptor, preferences: Preferences) -> Plan:
    if max(*problem.shape[2:], *problem.lengths) >= 2**31:
        raise Declined("its tables hold 32-bit indices")
    dtype, real, tables, lines = problem.dtype, dtypes.compute_dtype(problem.dtype), _tables(problem), _lines(problem)
    width, rank, count = VECTOR_BYTES // dtype.itemsize, len(lines.shape), math.prod(lines.shape)
    vectors = lines.step == 1 and not problem.alignment and math.gcd(lines.source_columns, *lines.strides) % width == 0
    width = width if vectors else SCALARS
    listed = tables.taps[: rank - 2]
    group = min(ceil_power_of_two(math.prod(listed)), LARGEST_GROUP)
    taps = ceil_div(math.prod(listed), group) * group
    tile = _tile(driver, problem, lines, width, taps)
    reach = max(kernel.reach(problem.shape, problem.strides), count * lines.columns, tables.nbytes)
    wide = reach >= kernel.NARROW_INDEX_LIMIT
    shared = taps * (TAP_BYTES if wide or real.itemsize == 8 else TAP_BYTES // 2)
    shared = tile.lines * (shared + lines.along * tile.packs * width * real.itemsize)
    if shared > driver.shared_memory:
        raise Declined(f"a tile with {tables.taps} taps along its axes does not fit in shared memory")
    sku = f"resample.{'rows' if lines.along else 'channels'}.{f'w{width}' if vectors else 'scalar'}.g{group}"

    def prepare() -> Executable:
        arguments = Arguments.of(problem.operands, reach)
        arguments.pointers("const Real* tables")
        arguments.indices(lines=count, strides=lines.strides, step=lines.step, columns=lines.columns)
        arguments.indices(source_columns=lines.source_columns, pixels=problem.lengths[-1], taps_along=tables.taps[-1])
        arguments.indices(tile_lines=tile.lines, tile_pixels=tile.pixels, weights=tables.weights, firsts=tables.firsts)
        divisors = (taps, tile.packs, tile.across, tile.pixels * lines.inner, lines.inner)
        arguments.extents([*lines.shape, 1, 1, *listed, *divisors])
        tall = tile.lines % MORE_ROWS == 0 and tile.lines * tile.pixels * lines.inner >= MORE_ROWS * THREADS
        constants = {"RANK": rank, "WIDTH": width, "VECTORS": vectors, "ALONG": lines.along, "GROUP": group}
        constants |= {"THREADS": THREADS, "RESIDENT": RESIDENT, "UNROLL": UNROLL, "ROWS": MORE_ROWS if tall else ROWS}
        geometry = Geometry("resample", (ceil_div(count, tile.lines) * tile.across, 1), THREADS, shared)
        tabulate = _weights(driver, problem, tables).run
        resize = kernel.build(driver, sku, "interpolate/resample", arguments, constants, [geometry], T=dtype, Real=real)

        def run(stream: int, operands: Sequence[Any]) -> None:
            tabulate(stream, operands[2:])
            resize.run(stream, operands)

        return Executable(run, resize.source)

    return Plan(sku, Precision.of_sums(dtype), prepare, tables.nbytes)


ALGORITHMS = (
    Algorithm(
        "resample", "bespoke", _resample,
        "Resizing and its gradient, both as gathers, from a table of weights for each axis.",
    ),
)  # fmt: skip
