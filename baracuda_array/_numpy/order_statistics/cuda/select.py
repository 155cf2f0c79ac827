"""Algorithms for order statistics: a thread, a block or several blocks for each row."""

import itertools
import math
from collections.abc import Iterator

from ...._backends.cuda.runtime import grid, kernel
from ...._backends.cuda.runtime.driver import Driver, Geometry
from ...._backends.cuda.runtime.kernel import VECTOR_BYTES, Arguments, ceil_div, ceil_power_of_two
from ...._core.preferences import Preferences
from ...._planning.plan import Algorithm, Declined, Executable, Plan, Precision
from ..descriptor import SelectDescriptor
from .rows import add_rows, bounds_of, source_for

#: The longest rows that a thread holds in its registers, by the size of a key.
LONGEST_NETWORK = {4: 128, 8: 112}
NETWORK_THREADS = 64
#: A long network compiles slowly, and is no quicker than a warp until there are this many rows for each multiprocessor.
SMALL_NETWORK, MANY_ROWS = 32, 32

#: The block sizes for rows in shared memory. A row gets the smallest in which no thread has over BLOCK_ITEMS elements.
BLOCK_THREADS, BLOCK_ITEMS = (32, 64, 128, 256, 512), 40
#: Longer rows are sampled. A block needs up to BOARD_BYTES beside its row.
BLOCK_BYTES, BOARD_BYTES = 100 << 10, 9 << 10
MOST_BINS, BINS_PER_THREAD = 2048, 8

SAMPLED_THREADS, RESIDENT = 512, 2
#: A thread loads this many elements at once, or bytes if that is fewer.
QUEUE_ITEMS, QUEUE_BYTES = 16, 64
#: One element in SAMPLE_RATIO is sampled, within these limits.
FEWEST_SAMPLES, MOST_SAMPLES, SAMPLE_RATIO = 1024, 8192, 128
#: The range about a rank reaches this many standard deviations of the sample, and so misses once in about 16,000 rows.
DEVIATIONS = 4
#: A row of over UNCUT_BYTES, which repays a launch for each round, is cut into segments until the device is full.
UNCUT_BYTES, SEGMENT_BYTES = 512 << 10, 32 << 10
#: The room of the kernel's Job, and of the counts that follow its bins.
JOB_BYTES, SPARE_TALLIES = 80, 8

#: A sort takes as long as about this many searches for each byte of an element, and twice as many from LONG_ROW on.
SEARCHES_PER_BYTE, LONG_ROW = 2, 1 << 18
#: Rows up to this length are sorted in one pass, which takes fewer.
SORTED_IN_A_BLOCK = 4096


def _merge_exchange(size: int) -> Iterator[tuple[int, int]]:
    """The comparisons of Batcher's odd-even merge sort."""
    for run in (1 << bit for bit in range((size - 1).bit_length())):
        for gap in (run >> bit for bit in range(run.bit_length())):
            for start in range(gap % run, size - gap, 2 * gap):
                lows = range(start, min(start + gap, size - gap))
                yield from ((i, i + gap) for i in lows if i // (2 * run) == (i + gap) // (2 * run))


def _arguments(problem: SelectDescriptor, *, workspace: bool = False, bound: int = 0) -> Arguments:
    rows, queries, rank_strides, _, _, propagates = problem
    ranks_reach = kernel.reach((queries, *rows.shape[: rows.outer]), rank_strides) if rank_strides else 0
    bounds = (*bounds_of(rows), queries * rows.number, ranks_reach, bound)
    arguments = Arguments.of(problem.operands, *bounds, x="const Bits* x", low="Bits* low", high="Bits* high")
    arguments.workspace(workspace)
    add_rows(arguments, rows)
    arguments.indices(queries=queries, propagates=propagates)
    if rank_strides:
        arguments.indices(query_stride=rank_strides[0], rank_strides=rank_strides[1:])
    return arguments


def _source(header: str, problem: SelectDescriptor, arguments: Arguments, *lines: str, **constants: int) -> str:
    count = f"typedef {'u32' if problem.rows.length < 1 << 32 else 'u64'} Count;"
    constants |= {"RANKED": bool(problem.rank_strides), "PAIRED": problem.paired}
    return source_for(header, problem.rows, arguments, constants, count, *lines)


def _too_many_queries(problem: SelectDescriptor, preferences: Preferences) -> str | None:
    """Rows that overlap, as windows do, are not left to a sort, which would store them."""
    rows = problem.rows
    most = SEARCHES_PER_BYTE * rows.dtype.itemsize * (2 if rows.length >= LONG_ROW else 1)
    if rows.length <= SORTED_IN_A_BLOCK:
        most = min(most, max(rows.length.bit_length() - 6, 1))
    return "one sort is quicker than so many searches" if problem.queries > most and not rows.overlap else None


def _bins(threads: int) -> int:
    return min(MOST_BINS, BINS_PER_THREAD * threads)


def _network(driver: Driver, problem: SelectDescriptor, preferences: Preferences) -> Plan:
    rows, length, itemsize = problem.rows, problem.rows.length, problem.rows.dtype.itemsize
    if length > (longest := LONGEST_NETWORK[max(itemsize, 4)]):
        raise Declined(f"a row of {length} elements is longer than the {longest} that a thread holds")
    few = rows.number < MANY_ROWS * driver.multiprocessors
    if length > SMALL_NETWORK and few and preferences.algorithm != "network_select":
        raise Declined("so few rows would leave most threads idle")
    step = max(2, ceil_power_of_two(length) // 8)
    size, blocks = step * ceil_div(length, step), ceil_div(rows.number, NETWORK_THREADS)
    grid.check(blocks)
    staged = rows.outer == 1 and rows.is_dense and rows.strides[0] == length > VECTOR_BYTES // itemsize
    shared = (NETWORK_THREADS * size * itemsize + VECTOR_BYTES) * (staged or not problem.middle)
    sku = f"select.network.{size}"

    def prepare() -> Executable:
        arguments = _arguments(problem)
        axes = [*zip(rows.shape, rows.strides, strict=True)][rows.outer :]
        steps = [[i * stride for i in range(n)] for n, stride in axes]
        arguments.index("offsets", [*map(sum, itertools.product(*steps)), *[0] * (size - length)])
        network = "#define NETWORK " + " ".join(f"ORDER({i}, {j})" for i, j in _merge_exchange(size))
        source = _source(
            "network", problem, arguments, network, THREADS=NETWORK_THREADS, SIZE=size, FILLED=size - step + 1,
            MIDDLE=problem.middle, STAGED=staged,
        )  # fmt: skip
        launch = Geometry("select_in_registers", (blocks, 1), NETWORK_THREADS, shared)
        return kernel.executable(driver, sku, source, arguments, [launch])

    return Plan(sku, Precision.exact(rows.dtype), prepare)


def _block(driver: Driver, problem: SelectDescriptor, preferences: Preferences) -> Plan:
    rows = problem.rows
    shared = rows.length * rows.dtype.itemsize
    room = min(BLOCK_BYTES, driver.shared_memory - BOARD_BYTES)
    if rows.length < 2 or shared > room:
        raise Declined(f"it takes rows of 2 elements up to {room} bytes")
    threads = next((n for n in BLOCK_THREADS if n * BLOCK_ITEMS >= rows.length), BLOCK_THREADS[-1])
    sku = f"select.block.{threads}"

    def prepare() -> Executable:
        arguments = _arguments(problem)
        source = _source("block", problem, arguments, THREADS=threads, BINS=_bins(threads))
        launch = Geometry("select_in_block", grid.fold_blocks(rows.number), threads, shared)
        return kernel.executable(driver, sku, source, arguments, [launch])

    return Plan(sku, Precision.exact(rows.dtype), prepare)


def _sampled(driver: Driver, problem: SelectDescriptor, preferences: Preferences) -> Plan:
    rows, length, itemsize = problem.rows, problem.rows.length, problem.rows.dtype.itemsize
    if length < FEWEST_SAMPLES:
        raise Declined(f"a row of {length} elements is shorter than a sample")
    threads, bins, jobs = SAMPLED_THREADS, _bins(SAMPLED_THREADS), rows.number * problem.queries
    samples = min(max(kernel.floor_power_of_two(length // SAMPLE_RATIO), FEWEST_SAMPLES), MOST_SAMPLES)
    segments = min(RESIDENT * driver.multiprocessors // jobs, length * itemsize // SEGMENT_BYTES)
    segments = segments if segments > 1 and length * itemsize > UNCUT_BYTES else 1
    grid.check(jobs)
    blocks = min(jobs * segments, RESIDENT * driver.multiprocessors)
    # Half as many again as the median's range should hold, and room for the uneven shares of sorted rows.
    pack = VECTOR_BYTES // itemsize
    expected = DEVIATIONS * (math.isqrt(samples) + 2) * length // (samples * segments)
    capacity = pack * (ceil_div(3 * expected, 2 * pack) + threads * (segments > 1))
    count_bytes = 4 if length < 1 << 32 else 8
    tallies = jobs * (bins + SPARE_TALLIES) * (segments > 1)
    sizes = [jobs * JOB_BYTES, tallies * count_bytes, blocks * count_bytes, blocks * capacity * itemsize]
    *parts, end = itertools.accumulate((ceil_div(size, VECTOR_BYTES) for size in sizes), initial=0)
    # After a range that misses, each round settles as many bits as number the bins. One more closes the search.
    rounds = 1 if segments == 1 else 2 + ceil_div(8 * itemsize, bins.bit_length() - 1)
    queue, sku = min(QUEUE_ITEMS, QUEUE_BYTES // itemsize), "select.sampled"

    def prepare() -> Executable:
        arguments = _arguments(problem, workspace=True, bound=end)
        arguments.indices(samples=samples, segments=segments, capacity=capacity, parts=parts)
        source = _source(
            "sampled", problem, arguments, THREADS=threads, RESIDENT=RESIDENT, BINS=bins, DENSE=rows.is_dense,
            QUEUE=queue, DEVIATIONS=DEVIATIONS, JOB_BYTES=JOB_BYTES, SPARE_TALLIES=SPARE_TALLIES,
        )  # fmt: skip
        launches = [Geometry("bracket_rank", (jobs, 1), threads, samples * itemsize)]
        launches += [Geometry("search_round", (blocks, 1), threads, threads * queue * itemsize)] * rounds
        return kernel.executable(driver, sku, source, arguments, launches)

    return Plan(sku, Precision.exact(rows.dtype), prepare, end * VECTOR_BYTES)


ALGORITHMS = (
    Algorithm("network_select", "bespoke", _network, "Short rows and windows, each in the registers of one thread."),
    Algorithm(
        "block_select", "bespoke", _block,
        "Rows that fit in shared memory, where histograms narrow the range of each rank.",
        drawback=_too_many_queries,
    ),
    Algorithm(
        "sampled_select", "bespoke", _sampled,
        "Longer rows. A sample brackets the rank, and one pass keeps the few elements in between. If the bracket "
        "misses, a few more passes give the same result.",
        drawback=_too_many_queries,
    ),
)  # fmt: skip
