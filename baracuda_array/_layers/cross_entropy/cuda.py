"""The CUDA algorithms of the cross entropy."""

from ..._backends.cuda.runtime import grid, kernel
from ..._backends.cuda.runtime.driver import Driver, Geometry
from ..._backends.cuda.runtime.kernel import WARP, ceil_div, ceil_power_of_two, floor_power_of_two
from ..._core.preferences import Preferences
from ..._planning.plan import Algorithm, Declined, Executable, Plan, Precision
from ..rows.cuda import row_tiling, rows
from ..rows.cuda.row_tiling import MAX_WARPS, Tiling
from .descriptor import CrossEntropyDescriptor

#: The kernel that turns summaries into losses has a thread for each row, up to this many blocks on a multiprocessor.
ADDING_THREADS = 256
ADDING_BLOCKS = 8
#: A thread that streams loads BATCH packs at once, and aims at STREAMED_PACKS of a row, so that merging is a small
#: part of its work. It has the registers of one of RESIDENT_THREADS on a multiprocessor.
BATCH = 4
STREAMED_PACKS = 16
RESIDENT_THREADS = 1024
#: Shorter rows share blocks, and with fewer rows for each multiprocessor blocks share rows.
FEWEST_PACKS = 256
FEWEST_ROWS = 2


def _plan(
    driver: Driver,
    problem: CrossEntropyDescriptor,
    sku: str,
    tiling: Tiling,
    launches: list[Geometry],
    own: dict[str, int],
) -> Plan:
    """The plan that makes `launches`, with constants of its `own`. A forward pass then adds up the losses."""
    data = problem.rows
    adding = min(ceil_div(data.count, ADDING_THREADS), ADDING_BLOCKS * driver.multiprocessors)
    slot, scratch = row_tiling.slot_bytes(data), rows.state_bytes(data, tiling)
    if not problem.backward:
        launches = [*launches, Geometry("add_losses", (adding, 1), ADDING_THREADS, row_tiling.merging_bytes(data))]

    def prepare() -> Executable:
        constants = {"SIGN": 1, "LOGARITHM": 0, "PRECISE": 0, "STREAMED": 0, "SAVES": problem.saves}
        constants |= {"WEIGHTED": problem.weighted, "SMOOTHED": problem.smoothed}
        constants |= {"REDUCES": problem.reduction != "none", "AVERAGES": problem.reduction == "mean"}
        types = {} if problem.classes is None else {"Index": problem.classes}
        target = "const T* g" if problem.classes is None else "const Index* classes"
        declarations = {"target": target, "summaries": "void* summaries"}
        arguments = rows.arguments_for(data, problem.operands, not problem.backward, **declarations)
        sizes = {"scratch": scratch // slot, "adding_blocks": adding}
        skeleton = "cross_entropy/backward" if problem.backward else "cross_entropy/cross_entropy"
        source = rows.source(skeleton, data, problem.inputs, tiling, arguments, constants | own, types, sizes)
        return kernel.executable(driver, sku, source, arguments, launches)

    workspace = scratch + slot * (1 + adding + (0 if problem.saves else data.count))
    return Plan(sku, Precision.of_sums(data.dtype), prepare, 0 if problem.backward else workspace)


def _stream_rows(driver: Driver, problem: CrossEntropyDescriptor, preferences: Preferences) -> Plan:
    data, packs = problem.rows, row_tiling.packs_of(problem.rows)
    if problem.classes is None or data.strides is None or data.strides[2] != 1:
        raise Declined("it needs contiguous rows and a target of classes")
    few = packs < FEWEST_PACKS or data.count < FEWEST_ROWS * driver.multiprocessors
    if few and preferences.algorithm != "streamed_rows":
        raise Declined("the rows are too short or too few for a block each")
    grid.check(data.count)
    busy = ceil_power_of_two(ceil_div(RESIDENT_THREADS * driver.multiprocessors, data.count))
    threads = max(floor_power_of_two(packs // STREAMED_PACKS), min(busy, floor_power_of_two(packs // BATCH)))
    threads = min(max(threads, WARP), WARP * MAX_WARPS)
    ragged = data.alignment > 0 or any(n % row_tiling.width(data) for n in (*data.strides[:2], data.shape[2]))
    constants = {"STREAMED": 1, "RAGGED": ragged, "BATCH": BATCH, "THREADS": threads}
    constants["RESIDENT"] = RESIDENT_THREADS // threads
    launch = Geometry("stream_rows", (data.count, 1), threads, row_tiling.merging_bytes(data))
    sku = f"streamed_rows.cross_entropy{'.ragged' * ragged}.t{threads}"
    return _plan(driver, problem, sku, Tiling("held", WARP, BATCH, threads // WARP, threads, 1, 1), [launch], constants)


def _in_shared_memory(
    driver: Driver, scope: row_tiling.Scope, problem: CrossEntropyDescriptor, preferences: Preferences
) -> Plan:
    tiling = row_tiling.choose(driver, problem.rows, problem.inputs, scope, preferences)
    if problem.backward and scope == "cluster":
        # The blocks of a row exchange nothing, so they need not run together.
        tiling = tiling._replace(scope="split")
    launches = rows.launches(problem.rows, problem.inputs, tiling, applies=False)
    launches = [launches[0]._replace(entry="row_gradients")] if problem.backward else launches
    sku = rows.sku("cross_entropy" + "_backward" * problem.backward, problem.rows, tiling)
    return _plan(driver, problem, sku, tiling, launches, {})


BACKWARD_ALGORITHMS = rows.algorithms(_in_shared_memory)
ALGORITHMS = (
    Algorithm(
        "streamed_rows", "bespoke", _stream_rows, "Many long rows, each of which a block reads through its registers."
    ),
    *BACKWARD_ALGORITHMS,
)
