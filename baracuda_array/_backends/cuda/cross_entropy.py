"""The algorithms of the cross entropy, over kernels/cross_entropy.cuh and kernels/cross_entropy_backward.cuh."""

from __future__ import annotations

from ..._core import dtypes
from ..._core.context import Preferences
from ..._planning.losses import CrossEntropy
from ..._planning.plan import Algorithm, Executable, Plan
from . import kernel, row_tiling, rows
from .driver import Driver, Geometry
from .kernel import Arguments, ceil_div

#: The kernel that turns summaries into losses has a thread for each row, up to this many blocks on a multiprocessor.
ADDING_THREADS = 256
ADDING_BLOCKS = 8


def _arguments(problem: CrossEntropy, inputs: int) -> Arguments:
    arguments, wide = rows.arguments_for(problem.rows, inputs), problem.summaries[1]
    optional = {
        "const Index* classes": problem.classes is not None,
        f"const {kernel.C_TYPES[wide]}* weight": problem.weighted,
        "void* summaries": problem.saves,
    }
    for declaration in filter(optional.get, optional):
        arguments.pointer(declaration)
    arguments.scalar("smoothing", wide)
    arguments.scalar("ignored", dtypes.int64)
    forward = ("i64* fault", "T* result", "void* workspace")
    for declaration in ("const T* cotangent", "T* result") if problem.backward else forward:
        arguments.pointer(declaration)
    return arguments


def _plan(driver: Driver, scope: row_tiling.Scope, problem: CrossEntropy, preferences: Preferences) -> Plan:
    data, inputs, backward = problem.rows, 1 + (problem.classes is None), problem.backward
    tiling = row_tiling.choose(driver, data, inputs, scope, preferences)
    if backward and scope == "cluster":
        # The blocks of a row exchange nothing, so they need not run together.
        tiling = tiling._replace(scope="split")
    name = "cross_entropy" + "_backward" * backward
    sku, launches = rows.sku(name, data, tiling), rows.launches(data, inputs, tiling, applies=False)
    adding = min(ceil_div(data.count, ADDING_THREADS), ADDING_BLOCKS * driver.multiprocessors)
    slot, scratch = row_tiling.slot_bytes(data), rows.state_bytes(data, tiling)
    if backward:
        launches = [launches[0]._replace(entry="row_gradients")]
    else:
        launches.append(Geometry("add_losses", (adding, 1), ADDING_THREADS, row_tiling.merging_bytes(data)))

    def prepare() -> Executable:
        constants: dict[str, int] = {"SIGN": 1, "LOGARITHM": 0, "SAVES": problem.saves}
        constants |= {"WEIGHTED": problem.weighted, "SMOOTHED": problem.smoothed}
        constants |= {"REDUCES": problem.reduction != "none", "AVERAGES": problem.reduction == "mean"}
        types = {} if problem.classes is None else {"Index": problem.classes}
        arguments, sizes = _arguments(problem, inputs), {"scratch": scratch // slot, "adding_blocks": adding}
        source = rows.source(name, data, inputs, tiling, arguments, constants, types, sizes)
        return kernel.executable(driver, sku, source, arguments, launches)

    workspace = scratch + slot * (1 + adding + (0 if problem.saves else data.count))
    return Plan(sku, rows.precision(data), prepare, 0 if backward else workspace)


def algorithms(driver: Driver) -> list[Algorithm]:
    """Best first."""
    return rows.algorithms(driver, _plan)
