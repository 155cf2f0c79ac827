"""Algorithms for sorting: a bitonic network for rows that fit in a block, and two sorts for longer ones."""

from ...._backends.cuda.runtime import kernel
from ...._backends.cuda.runtime.driver import Driver, Geometry
from ...._backends.cuda.runtime.kernel import Arguments, ceil_div, ceil_power_of_two
from ...._core.preferences import Preferences
from ...._planning.plan import Algorithm, Declined, Executable, Plan, Precision
from ..descriptor import SortDescriptor
from . import radix_sort, sample_sort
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


def _bitonic(driver: Driver, problem: SortDescriptor, preferences: Preferences) -> Plan:
    dtype, rows, length, descending, positions = problem
    if length > LONGEST_NETWORK:
        raise Declined(f"a row of {length} elements is longer than the {LONGEST_NETWORK} that a block holds")
    fills_device = rows >= radix_sort.FULL_TILES * driver.multiprocessors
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


ALGORITHMS = (
    Algorithm("bitonic_sort", "bespoke", _bitonic, "Rows that fit in the registers of one block."),
    Algorithm(
        "sample_sort", "bespoke", sample_sort.build,
        "Longer rows of wide keys: a few passes cut them at sampled splitters into buckets that a block sorts.",
    ),
    Algorithm(
        "radix_sort", "bespoke", radix_sort.build,
        "Longer rows, and many rows of narrow keys, one byte of the key in each pass. No block waits for another.",
    ),
)  # fmt: skip
