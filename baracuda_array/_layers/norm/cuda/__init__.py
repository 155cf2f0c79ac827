"""The algorithms of the norms, over kernels/norm/norm.cuh and kernels/norm/backward.cuh."""

import math
from typing import NamedTuple

from ...._backends.cuda.runtime import grid, kernel
from ...._backends.cuda.runtime.driver import Driver, Geometry
from ...._backends.cuda.runtime.kernel import WARP, ceil_div, ceil_power_of_two
from ...._core import dtypes
from ...._core.preferences import Preferences
from ...._planning.plan import Algorithm, Declined, Executable, Plan, Precision
from ...rows.cuda import row_tiling, rows
from ...rows.cuda.row_tiling import MAX_WARPS, Scope, Tiling
from ..descriptor import NormDescriptor
from . import columns

#: For each number of packs whose columns a thread sums, the threads that a multiprocessor has registers for.
RESIDENT_THREADS = {2: 640, 4: 512}
#: Short rows share a block of about this many threads, which adds up their sums before it stores them.
SUMMING_THREADS = 256
#: Rows in shared memory at once: one in use, and two on their way.
STAGES = 3
#: A thread's sums take as many bytes as a row or two, so it is given at least this many rows.
FEWEST_ROWS = 4
#: Clusters cannot straddle the GPU's partitions, so larger ones than pairs find only this share of its multiprocessors.
CLUSTERED_SHARE = 0.85
#: The columns for each block of the last kernel: one sector of float32. Each thread has SUM_LOADS in flight.
SUM_COLUMNS = 8
SUM_LOADS = 8


class _Walk(NamedTuple):
    """The launch of `column_sums`, in which blocks stay and walk down the rows."""

    tiling: Tiling
    stages: int
    shared: int
    #: The blocks, or the clusters.
    units: int


def _walk(driver: Driver, problem: NormDescriptor, scope: Scope, preferences: Preferences) -> _Walk:
    data, most = problem.rows, WARP * MAX_WARPS
    row_tiling.check(driver, data, scope, preferences)
    if scope == "split":
        raise Declined("it does not sum the gradients of parameters down columns")
    sum_bytes = (problem.weight + problem.bias) * data.shape[2] * dtypes.compute_dtype(data.dtype).itemsize
    for depth, resident in RESIDENT_THREADS.items():
        wanted = ceil_power_of_two(ceil_div(row_tiling.packs_of(data), depth * most))
        blocks = min(driver.largest_cluster, max(2, wanted)) if scope == "cluster" else 1
        tiling = row_tiling.spread(data, scope, depth, blocks, SUMMING_THREADS)._replace(depth=depth)
        stage_bytes, merging = tiling.held_bytes(data, 2), row_tiling.merging_bytes(data)
        weights = problem.weight * tiling.held_bytes(data, problem.parameters.itemsize // data.dtype.itemsize)
        stages = min(STAGES, (driver.shared_memory - merging - weights) // stage_bytes)
        if tiling.row_threads > most or stages < 2:
            continue
        shared = merging + max(stages * stage_bytes + weights, tiling.block_rows * sum_bytes * (tiling.block_rows > 1))
        together = min(resident // tiling.threads, grid.blocks_that_fit(shared, driver.shared_memory))
        units = int(driver.multiprocessors * (CLUSTERED_SHARE if blocks > 2 else 1)) * together // blocks
        units = min(units, ceil_div(data.count, FEWEST_ROWS * tiling.block_rows))
        if preferences.max_workspace_bytes is not None:
            units = min(units, preferences.max_workspace_bytes // sum_bytes)
        # Rows that are this many units apart have the same alignment.
        period = row_tiling.width(data) // math.gcd(row_tiling.width(data), data.shape[2] * tiling.block_rows)
        return _Walk(tiling, stages, shared, max(period, units - units % period))
    raise Declined("a row and the sums of its columns do not fit on chip")


def _plan(
    driver: Driver, problem: NormDescriptor, tiling: Tiling, launches: list[Geometry], workspace: int,
    constants: dict[str, int], sizes: dict[str, int],
) -> Plan:  # fmt: skip
    """The plan that makes `launches`, with the `constants` and `sizes` of its pass."""
    data, sku = problem.rows, rows.sku(problem.name, problem.rows, tiling)

    def prepare() -> Executable:
        arguments = rows.arguments_for(data, problem.operands, workspace > 0)
        common = {"SEGMENTED": problem.per_channel, "CENTRED": problem.centred}
        common |= {"WEIGHT": problem.weight, "BIAS": problem.bias}
        skeleton, inputs = ("norm/backward", 2) if problem.backward else ("norm/norm", 1)
        source = rows.source(skeleton, data, inputs, tiling, arguments, common | constants, problem.types, sizes)
        return kernel.executable(driver, sku, source, arguments, launches)

    return Plan(sku, Precision.of_sums(data.dtype), prepare, workspace)


def _forward(driver: Driver, scope: Scope, problem: NormDescriptor, preferences: Preferences) -> Plan:
    data = problem.rows
    tiling = row_tiling.choose(driver, data, 1, scope, preferences)
    constants: dict[str, int] = {"SAVES": problem.extras, "RUNNING": problem.running is not None}
    return _plan(driver, problem, tiling, rows.launches(data, 1, tiling), rows.state_bytes(data, tiling), constants, {})


def _backward(driver: Driver, scope: Scope, problem: NormDescriptor, preferences: Preferences) -> Plan:
    data, wide, sums = problem.rows, dtypes.compute_dtype(problem.rows.dtype), problem.extras
    constants = {"SUMS": sums, "SUM_COLUMNS": SUM_COLUMNS, "SUM_LOADS": SUM_LOADS, "STAGES": 1}
    if sums and not problem.per_channel:
        tiling, stages, shared, parts = _walk(driver, problem, scope, preferences)
        columns = data.shape[2]
        constants |= {"FIXED_DEPTH": tiling.depth, "STAGES": stages, "MAX_THREADS": RESIDENT_THREADS[tiling.depth]}
        launches = [Geometry("column_sums", (parts * tiling.row_blocks, 1), tiling.threads, shared)]
    else:
        tiling = row_tiling.choose(driver, data, 2, scope, preferences)
        parts, columns = data.shape[0] * tiling.pieces, data.shape[1]
        launches = rows.launches(data, 2, tiling)
    parameters = (problem.weight + problem.bias) * sums
    if sums:
        threads = WARP * min(MAX_WARPS, ceil_div(parts * SUM_COLUMNS, SUM_LOADS * WARP))
        launches.append(Geometry("add_parts", (ceil_div(columns, SUM_COLUMNS), parameters), threads))
    states = rows.state_bytes(data, tiling)
    workspace = states + parts * parameters * columns * wide.itemsize
    sizes = {"sum_parts": parts, "sum_columns": columns, "sums_start": states // wide.itemsize}
    return _plan(driver, problem, tiling, launches, workspace, constants, sizes)


def _build(driver: Driver, scope: Scope, problem: NormDescriptor, preferences: Preferences) -> Plan:
    if problem.rectified:
        raise Declined("it does not apply the derivative of a ReLU")
    return (_backward if problem.backward else _forward)(driver, scope, problem, preferences)


SPLIT_COLUMNS = Algorithm(
    "split_columns", "bespoke", columns.build, "Group, instance and batch norm with channels last, in two passes."
)
ALGORITHMS = (SPLIT_COLUMNS, *rows.algorithms(_build))
