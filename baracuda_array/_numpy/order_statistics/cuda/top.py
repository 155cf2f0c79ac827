"""The algorithm for the first few elements in sorted order."""

from collections.abc import Sequence

from ...._backends.cuda.runtime import grid, kernel
from ...._backends.cuda.runtime.driver import Driver, Geometry
from ...._backends.cuda.runtime.kernel import VECTOR_BYTES, WARP, Arguments, ceil_div, ceil_power_of_two
from ...._core import dtypes
from ...._core.preferences import Preferences
from ...._planning.plan import Algorithm, Declined, Executable, Plan, Precision, round_to_boundary
from ..descriptor import Rows, TopDescriptor
from .rows import add_rows, bounds_of, source_for

MOST_THREADS = 1024
#: A block ranks its candidates by comparing all pairs. It has this many groups of threads for each that it chooses.
MOST_CHOSEN, GROUPS_PER_CHOICE = 128, 2
#: A thread reads about this many elements, and fewer if the device would not be full.
ITEMS, FEWEST_ITEMS = 128, 16
#: The kernel numbers the elements of a segment with 32 bits.
LONGEST_SEGMENT = 1 << 28
#: Rows up to this length are sorted sooner.
LONGEST_SORTED = 128


def _stage(driver: Driver, rows: Rows, problem: TopDescriptor, segments: int, segment_length: int) -> Executable:
    """One launch. Its operands are the elements, their origins or 0, the positions, and the values or 0."""
    itemsize, k = rows.dtype.itemsize, problem.k
    width = VECTOR_BYTES // itemsize
    steps = (rows.length, problem.alignment // itemsize, *rows.strides[: rows.outer])
    width = width if rows.is_dense and not any(step % width for step in steps) else 1
    blocks = rows.number * segments
    filling = min(MOST_THREADS * driver.multiprocessors // blocks, segment_length // FEWEST_ITEMS)
    groups = ceil_power_of_two(max(WARP, GROUPS_PER_CHOICE * k))
    threads = min(MOST_THREADS, ceil_power_of_two(max(groups, segment_length // ITEMS, filling)))
    arguments = Arguments.reaching(*bounds_of(rows), blocks * k)
    arguments.pointers("const Bits* x", "const i64* origins", "i64* positions", "Bits* values")
    add_rows(arguments, rows)
    arguments.indices(
        k=k, groups=groups, segments=segments, segment_length=segment_length, descending=problem.descending
    )
    source = source_for("top", rows, arguments, {"WIDTH": width, "BATCH": 8 if width == 1 else min(4, itemsize)})
    launch = Geometry("top_of_segments", (blocks, 1), threads, (2 * threads + k) * 2 * max(itemsize, 4) + 4 * threads)
    return kernel.executable(driver, "top.leaders", source, arguments, [launch])


def _leaders(driver: Driver, problem: TopDescriptor, preferences: Preferences) -> Plan:
    rows, k = problem.rows, problem.k
    if k > MOST_CHOSEN:
        raise Declined(f"a block chooses at most {MOST_CHOSEN} elements")
    unit = MOST_THREADS * FEWEST_ITEMS
    # Segments are so long that the last, which rounding makes shorter, still has k elements.
    segments = max(1, min(driver.multiprocessors // rows.number, rows.length // unit), rows.length // LONGEST_SEGMENT)
    segment_length = VECTOR_BYTES * ceil_div(rows.length, VECTOR_BYTES * segments)
    grid.check(rows.number * segments)
    chosen = rows.number * segments * k * (segments > 1)
    values_at = round_to_boundary(8 * chosen)

    def prepare() -> Executable:
        first, source = _stage(driver, rows, problem, segments, segment_length)
        if segments == 1:
            return Executable(lambda stream, operands: first(stream, (operands[0], 0, operands[1], 0)), source)
        leaders = Rows(rows.dtype, (rows.number, segments * k), (segments * k, 1), 1)
        second = _stage(driver, leaders, problem._replace(alignment=0), 1, leaders.length).run

        def run(stream: int, operands: Sequence[int]) -> None:
            x, result, workspace = operands
            first(stream, (x, 0, workspace, workspace + values_at))
            second(stream, (workspace + values_at, workspace, result, 0))

        return Executable(run, source)

    return Plan("top.leaders", Precision.exact(rows.dtype), prepare, values_at + chosen * rows.dtype.itemsize)


def _drawback(problem: TopDescriptor, preferences: Preferences) -> str | None:
    rows, k, descending, _ = problem
    if k == 1 and (descending or rows.dtype not in dtypes.FLOATS):
        return "argmax or argmin finds one element, and fuses"
    if abs(rows.strides[-1]) > 1:
        return "the composite reads strided rows side by side"
    return "a sort is quicker" if rows.length <= max(LONGEST_SORTED, 8 * k) else None


ALGORITHMS = (
    Algorithm(
        "block_top", "bespoke", _leaders,
        "Up to 128 elements of each row, in one pass in which each thread notes its best two.",
        drawback=_drawback,
    ),
)  # fmt: skip
