"""The algorithms of the softmax family, over kernels/softmax.cuh."""

from __future__ import annotations

from ..._core.context import Preferences
from ..._planning.plan import Algorithm, Executable, Plan
from ..._planning.rows import Softmax
from . import kernel, row_tiling, rows
from .driver import Driver


def _build(driver: Driver, scope: row_tiling.Scope, problem: Softmax, preferences: Preferences) -> Plan:
    kind, inputs, total_only = problem.kind, 1 + problem.backward, problem.kind == "logsumexp"
    tiling = row_tiling.choose(driver, problem.rows, inputs, scope, preferences)
    sku = rows.sku(kind + "_backward" * problem.backward, problem.rows, tiling)
    workspace = rows.state_bytes(problem.rows, tiling)

    def prepare() -> Executable:
        arguments = rows.arguments_for(problem.rows, inputs)
        for declaration in ["Result* result"] + ["void* workspace"] * bool(workspace):
            arguments.pointer(declaration)
        constants = {
            "SIGN": -1 if kind == "softmin" else 1,
            "LOGARITHM": kind == "log_softmax",
            "TOTAL_ONLY": total_only,
        }
        source = rows.source("softmax", problem.rows, inputs, tiling, arguments, constants, {"Result": problem.dtype})
        launches = rows.launches(problem.rows, inputs, tiling, applies=not total_only)
        return kernel.executable(driver, sku, source, arguments, launches)

    return Plan(sku, rows.precision(problem.rows), prepare, workspace)


def algorithms(driver: Driver) -> list[Algorithm]:
    """Best first."""
    return rows.algorithms(driver, _build)
