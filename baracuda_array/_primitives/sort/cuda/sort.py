"""Algorithms for sorting: a bitonic network for rows that fit in a block, and a radix sort for any others."""

import itertools
import struct
from collections.abc import Sequence

from ...._backends.cuda.runtime import kernel
from ...._backends.cuda.runtime.driver import Driver, Geometry
from ...._backends.cuda.runtime.kernel import WARP, Arguments, ceil_div, ceil_power_of_two
from ...._core import dtypes
from ...._core.preferences import Preferences
from ...._planning.plan import Algorithm, Declined, Executable, Plan, Precision
from ..descriptor import SortDescriptor
from . import sample_sort
from .keys import keyed_source

#: The elements that each thread of a network holds in registers.
NETWORK_ITEMS = 8
#: The block sizes of a network; a row gets the smallest that holds it.
NETWORK_THREADS = (128, 512)
LONGEST_NETWORK = NETWORK_ITEMS * NETWORK_THREADS[-1]
#: For each size of element, the length above which many rows are sorted sooner by the radix sort's few passes.
QUICKER_BY_DIGITS = {1: 512, 2: 1024}
#: Until a sort recurs, counting ranks stands in for the network if it takes no more comparisons than this.
MOST_COMPARISONS = 1 << 26
RANK_THREADS = 128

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


def _bitonic(driver: Driver, problem: SortDescriptor, preferences: Preferences) -> Plan:
    dtype, rows, length, descending, positions = problem
    if length > LONGEST_NETWORK:
        raise Declined(f"a row of {length} elements is longer than the {LONGEST_NETWORK} that a block holds")
    fills_device = rows >= FULL_TILES * driver.multiprocessors
    may_decline = preferences.algorithm != "bitonic_sort" and preferences.max_workspace_bytes is None
    if length > QUICKER_BY_DIGITS.get(dtype.itemsize, length) and fills_device and may_decline:
        raise Declined("such narrow keys take fewer steps by their digits")
    team = ceil_power_of_two(ceil_div(length, NETWORK_ITEMS))
    threads = next(threads for threads in NETWORK_THREADS if threads >= team)
    sku = f"sort.bitonic.{threads}"

    def kernel_of(entry: str, blocks: int, threads: int) -> Executable:
        arguments = Arguments.of(problem.operands, rows * length, x="const Bits* x", result="Result* result")
        arguments.indices(rows=rows, length=length, team_bits=team.bit_length() - 1, descending=descending)
        constants = {"THREADS": threads, "ITEMS": NETWORK_ITEMS, "POSITIONS": positions}
        source = keyed_source(entry, dtype, arguments, constants, f"typedef {'i64' if positions else 'Bits'} Result;")
        return kernel.executable(driver, sku, source, arguments, [Geometry(entry, (blocks, 1), threads)])

    blocks = ceil_div(rows, threads // team)
    plan = Plan(sku, Precision.exact(dtype), lambda: kernel_of("bitonic_sort", blocks, threads))
    if preferences.interpret and rows * length**2 <= MOST_COMPARISONS:
        plan.fallback_runner = lambda: kernel_of("rank_sort", ceil_div(rows * length, RANK_THREADS), RANK_THREADS).run
    return plan


def _radix(driver: Driver, problem: SortDescriptor, preferences: Preferences) -> Plan:
    dtype, rows, length, descending, positions = problem
    size, passes = rows * length, dtype.itemsize
    wide = max(size, rows * DIGITS) >= kernel.NARROW_INDEX_LIMIT
    index_bytes = 8 if wide else 4
    items = min(RADIX_ITEMS, kernel.floor_power_of_two(TILE_BYTES // DIGITS // max(passes, positions * index_bytes)))
    if size < FULL_TILES * driver.multiprocessors * DIGITS * items:
        items = min(items, FEW_ITEMS)
    items = min(items, max(FEW_ITEMS, ceil_power_of_two(ceil_div(length, DIGITS))))
    most_segments = max(1, SEGMENTS_PER_MULTIPROCESSOR * driver.multiprocessors // rows)
    segment_length = DIGITS * items * ceil_div(length, DIGITS * items * most_segments)
    segments = ceil_div(length, segment_length)

    # Integers of 64 bits seldom need them all. Any other sort would only wait for the word that says which.
    skips = dtype in (dtypes.int64, dtypes.uint64) and size >= FULL_TILES * driver.multiprocessors * DIGITS * FEW_ITEMS
    # The workspace: the counts, that word, and the spare and the two copies of the kernel's Turn.
    parts = [rows * DIGITS * segments * index_bytes, 4 * skips]
    parts += [size * (index_bytes if positions else dtype.itemsize) * (passes > 1)]
    parts += [size * dtype.itemsize * (positions and passes > turn) for turn in (1, 2)]
    *starts, workspace_size = itertools.accumulate((part + -part % 16 for part in parts), initial=0)
    sku = "sort.radix"

    def prepare() -> Executable:
        arguments = Arguments(wide=wide)
        arguments.pointers("const Bits* x", "void* result", "index_t* counts", "u32* passes", "void* spare")
        arguments.pointers("Bits* first_copy", "Bits* second_copy")
        arguments.scalar("pass", dtypes.int32)
        arguments.indices(length=length, segments=segments, segment_length=segment_length, descending=descending)
        constants = {"THREADS": DIGITS, "ITEMS": items, "POSITIONS": positions, "RUN": COUNTS_RUN, "SKIPS": skips}
        source = keyed_source("radix_sort", dtype, arguments, constants)
        launches = [Geometry(entry, (rows * segments, 1), DIGITS) for entry in ("count_digits", "scatter")]
        if segments > 1:
            summing_threads = DIGITS if segments > WARP * COUNTS_RUN else WARP
            launches.insert(1, Geometry("sum_counts", (rows * summing_threads, 1), DIGITS))
        first_launches = [Geometry("clear_passes", (1, 1), WARP)] * skips + launches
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


ALGORITHMS = (
    Algorithm("bitonic_sort", "bespoke", _bitonic, "Rows that fit in the registers of one block."),
    Algorithm(
        "sample_sort", "bespoke", sample_sort.build,
        "Longer rows of wide keys: one to three passes cut them at sampled splitters into buckets that a block sorts.",
    ),
    Algorithm(
        "radix_sort", "bespoke", _radix,
        "Longer rows, and many rows of narrow keys, one byte of the key in each pass. No block waits for another.",
    ),
)  # fmt: skip
