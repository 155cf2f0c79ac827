"""The algorithm for partitions: select each row's pivot, and then split the row about it."""

from collections.abc import Sequence
from typing import Any

from ...._backends.cuda.runtime import grid, kernel
from ...._backends.cuda.runtime.driver import Driver, Geometry
from ...._backends.cuda.runtime.kernel import WARP, Arguments, ceil_div
from ...._core.preferences import Preferences
from ...._planning.plan import Algorithm, Executable, Plan, Precision, round_to_boundary
from ...._planning.selection import first_plan
from ..descriptor import PartitionDescriptor, SelectDescriptor
from . import select
from .rows import add_rows, bounds_of, source_for

THREADS, BATCH = 256, 8
#: Rows are cut into about this many pieces for each multiprocessor, if that leaves them SHORTEST_PIECE elements.
PIECES_PER_MULTIPROCESSOR, SHORTEST_PIECE = 128, 1024
#: One block sums the counts of a row, RUN in each thread.
RUN, MOST_SUMMING = 12, 1024
#: Rows up to this length are sorted sooner.
LONGEST_SORTED = 256


def _split(driver: Driver, problem: PartitionDescriptor, preferences: Preferences) -> Plan:
    rows, width, alone, descending, positions = problem
    selection = first_plan(
        [algorithm.on(driver) for algorithm in select.ALGORITHMS], SelectDescriptor(rows), preferences
    )
    most_pieces = min(ceil_div(PIECES_PER_MULTIPROCESSOR * driver.multiprocessors, rows.number), RUN * MOST_SUMMING)
    piece_length = SHORTEST_PIECE * ceil_div(rows.length, SHORTEST_PIECE * most_pieces)
    pieces = ceil_div(rows.length, piece_length)
    grid.check(rows.number * pieces)
    # The counts take the place of the selection's workspace.
    scratch_at = round_to_boundary(rows.number * rows.dtype.itemsize)
    scratch = max(selection.workspace_size, 16 * rows.number * (pieces + 1))
    sku = "partition.split"

    def prepare() -> Executable:
        bounds = (*bounds_of(rows), rows.number * width, rows.number * pieces)
        arguments = Arguments.of(problem.operands, *bounds, x="const Bits* x", result="Result* result")
        arguments.pointers("const Bits* pivots", "void* counts")
        add_rows(arguments, rows)
        arguments.indices(pieces=pieces, piece_length=piece_length, width=width, alone=alone, descending=descending)
        constants = {"THREADS": THREADS, "BATCH": BATCH, "RUN": RUN, "POSITIONS": positions}
        source = source_for("split", rows, arguments, constants, f"typedef {'i64' if positions else 'Bits'} Result;")
        blocks = ceil_div(rows.number * pieces, THREADS // WARP)
        launches = [Geometry(entry, (blocks, 1), THREADS) for entry in ("count_sides", "scatter_sides")]
        if pieces > 1:
            launches.insert(1, Geometry("sum_sides", (rows.number, 1), WARP * ceil_div(pieces, RUN * WARP)))
        find, split = selection.compile().run, kernel.executable(driver, sku, source, arguments, launches).run

        def run(stream: int, operands: Sequence[Any]) -> None:
            x, rank, result, pivots = operands
            find(stream, (x, rank, pivots, pivots + scratch_at) if selection.workspace_size else (x, rank, pivots))
            split(stream, (x, rank, result, pivots, pivots + scratch_at))

        return Executable(run, source)

    return Plan(sku, Precision.exact(rows.dtype), prepare, scratch_at + scratch)


ALGORITHMS = (
    Algorithm(
        "pivot_split", "bespoke", _split,
        "Selects the pivot of each row, counts the elements on each side of it, and moves them there in their order.",
        drawback=lambda problem, _: "a sort is quicker" if problem.rows.length <= LONGEST_SORTED else None,
    ),
)  # fmt: skip
