"""The radix sort, which makes a pass for each byte of the keys; see kernels/sort/radix_sort.cuh."""

import itertools
import struct
from collections.abc import Sequence

from ...._backends.cuda.runtime import kernel
from ...._backends.cuda.runtime.driver import Driver, Geometry
from ...._backends.cuda.runtime.kernel import WARP, Arguments, ceil_div, ceil_power_of_two
from ...._core import dtypes
from ...._core.preferences import Preferences
from ...._planning.plan import Executable, Plan, Precision
from ..descriptor import SortDescriptor
from .keys import keyed_source

#: The values of one digit, which is a byte, and the threads of a radix sort's block.
DIGITS = 256
#: The most elements that a thread ranks at once, and the most shared memory that a tile of them may take.
RADIX_ITEMS, TILE_BYTES = 32, 32 << 10
#: With fewer full tiles than this for each multiprocessor, smaller ones keep it busier and compile far sooner.
FULL_TILES, FEW_ITEMS = 4, 4
#: The counts that a thread adds up at a time.
COUNTS_RUN = 8
#: Rows are cut into at most about this many segments for each multiprocessor. A segment of one tile is best: blocks
#: that run together then write side by side, and their partial sectors meet in the L2 cache. On an H100, segments of
#: four tiles make a scatter of random digits 60% slower.
SEGMENTS_PER_MULTIPROCESSOR = 1024
#: The blocks for each multiprocessor that look for the bytes in which keys differ.
SURVEYORS = 4


def build(driver: Driver, problem: SortDescriptor, preferences: Preferences, most_passes: int | None = None) -> Plan:
    """The plan for any rows. With `most_passes` it sorts nothing if integers differ in more bytes than that; the first
    word of its workspace then has a bit for more than so many."""
    dtype, rows, length, descending, positions = problem
    size, itemsize, passes = rows * length, dtype.itemsize, most_passes or dtype.itemsize
    wide = max(size, rows * DIGITS) >= kernel.NARROW_INDEX_LIMIT
    index_bytes = 8 if wide else 4
    items = min(RADIX_ITEMS, kernel.floor_power_of_two(TILE_BYTES // DIGITS // max(itemsize, positions * index_bytes)))
    if size < FULL_TILES * driver.multiprocessors * DIGITS * items:
        items = min(items, FEW_ITEMS)
    items = min(items, max(FEW_ITEMS, ceil_power_of_two(ceil_div(length, DIGITS))))
    most_segments = max(1, SEGMENTS_PER_MULTIPROCESSOR * driver.multiprocessors // rows)
    segment_length = DIGITS * items * ceil_div(length, DIGITS * items * most_segments)
    segments = ceil_div(length, segment_length)

    # Integers of 64 bits seldom need them all. Any other sort would only wait for the word that says which.
    large = size >= FULL_TILES * driver.multiprocessors * DIGITS * FEW_ITEMS
    skips = most_passes is not None or (dtype in (dtypes.int64, dtypes.uint64) and large)
    # The workspace: that word, the counts, and the spare and the two copies of the kernel's Turn.
    parts = [4 * skips, rows * DIGITS * segments * index_bytes]
    parts += [size * (index_bytes if positions else dtype.itemsize) * (passes > 1)]
    parts += [size * dtype.itemsize * (positions and passes > turn) for turn in (1, 2)]
    *starts, workspace_size = itertools.accumulate((part + -part % 16 for part in parts), initial=0)
    sku = "sort.radix"

    def prepare() -> Executable:
        arguments = Arguments(wide=wide)
        arguments.pointers("const Bits* x", "void* result", "u32* varying", "index_t* counts", "void* spare")
        arguments.pointers("Bits* first_copy", "Bits* second_copy")
        arguments.scalar("pass", dtypes.int32)
        arguments.indices(length=length, segments=segments, segment_length=segment_length, descending=descending)
        arguments.indices(rows=rows, most_passes=passes)
        constants = {"THREADS": DIGITS, "ITEMS": items, "POSITIONS": positions, "RUN": COUNTS_RUN, "SKIPS": skips}
        source = keyed_source("radix_sort", dtype, arguments, constants)
        launches = [Geometry(entry, (rows * segments, 1), DIGITS) for entry in ("count_digits", "scatter")]
        if segments > 1:
            summing_threads = DIGITS if segments > WARP * COUNTS_RUN else WARP
            launches.insert(1, Geometry("sum_counts", (rows * summing_threads, 1), DIGITS))
        surveyors = rows * min(segments, ceil_div(SURVEYORS * driver.multiprocessors, rows))
        survey = [Geometry("clear_survey", (1, 1), WARP), Geometry("survey", (surveyors, 1), DIGITS)]
        first_launches = survey * skips + launches
        first, later = (
            kernel.executable(driver, sku, source, arguments, some).run for some in (first_launches, launches)
        )

        def run(stream: int, operands: Sequence[int]) -> None:
            x, result, workspace = operands
            addresses = (x, result, *[workspace + start for start in starts])
            for number in range(passes):
                (later if number else first)(stream, (*addresses, struct.pack("=i", number)))

        return Executable(run, source)

    return Plan(sku, Precision.exact(problem.dtype), prepare, workspace_size)
