"""The algorithms of the softmax family, over kernels/softmax/softmax.cuh and kernels/softmax/columns.cuh."""

from ..._backends.cuda.runtime import kernel
from ..._backends.cuda.runtime.driver import Driver, Geometry
from ..._backends.cuda.runtime.kernel import ceil_div
from ..._core.preferences import Preferences
from ..._planning.plan import Algorithm, Declined, Executable, Plan, Precision
from ..rows.cuda import row_tiling, rows, strips
from ..rows.descriptor import Rows
from .descriptor import SoftmaxDescriptor


def _name(problem: SoftmaxDescriptor) -> str:
    return problem.kind + "_backward" * problem.backward


def _source(
    problem: SoftmaxDescriptor, data: Rows, tiling: row_tiling.Tiling, strip_sizes: dict[str, int]
) -> tuple[str, kernel.Arguments]:
    kind, inputs = problem.kind, 1 + problem.backward
    arguments = rows.arguments_for(data, problem.operands, tiling.scope == "split")
    constants = {"SIGN": -1 if kind == "softmin" else 1, "ACROSS": bool(strip_sizes)}
    constants |= {"LOGARITHM": kind == "log_softmax", "TOTAL_ONLY": kind == "logsumexp", "PRECISE": problem.precise}
    skeleton, types = "softmax/columns" if strip_sizes else "softmax/softmax", {"Result": problem.dtype}
    return rows.source(skeleton, data, inputs, tiling, arguments, constants, types, strip_sizes), arguments


def _along_memory(
    driver: Driver, scope: row_tiling.Scope, problem: SoftmaxDescriptor, preferences: Preferences
) -> Plan:
    data, inputs = problem.rows, 1 + problem.backward
    tiling = row_tiling.choose(driver, data, inputs, scope, preferences)
    sku = rows.sku(_name(problem), data, tiling)

    def prepare() -> Executable:
        launches = rows.launches(data, inputs, tiling, applies=problem.kind != "logsumexp")
        return kernel.executable(driver, sku, *_source(problem, data, tiling, {}), launches)

    return Plan(sku, Precision.of_sums(data.dtype), prepare, rows.state_bytes(data, tiling))


def _across_memory(driver: Driver, problem: SoftmaxDescriptor, preferences: Preferences) -> Plan:
    inner, lines, inputs = problem.columns, problem.rows.shape[2], 1 + problem.backward
    if problem.precise:
        raise Declined("it does not keep the largest terms apart")
    if inner < 2:
        raise Declined("the rows do not run across a dense, aligned array")
    count = problem.rows.count // inner
    planes = Rows(problem.rows.dtype, (1, count, lines * inner), (0, lines * inner, 1), 0)
    tiling = strips.choose(driver, planes, inner, inputs, preferences)
    sku = f"held_columns.{_name(problem)}.{tiling.label}"

    def prepare() -> Executable:
        each = ceil_div(inner, tiling.lanes * row_tiling.width(planes))
        sizes = {"rows": count * each, "strips": each, "inner": inner, "lines": lines}
        sizes["pack_step"] = min(tiling.pieces, lines) * inner
        shared = (
            row_tiling.merging_bytes(planes) + tiling.held_bytes(planes, inputs) + strips.table_bytes(planes, tiling)
        )
        launch = Geometry("whole_rows", (count * each * tiling.row_blocks, 1), tiling.threads, shared)
        return kernel.executable(driver, sku, *_source(problem, planes, tiling, sizes), [launch])

    return Plan(sku, Precision.of_sums(planes.dtype), prepare)


ALGORITHMS = (
    *rows.algorithms(_along_memory),
    Algorithm(
        "held_columns", "bespoke", _across_memory,
        "Rows that run along a middle axis, with a strip of neighbours in a block or a cluster.",
    ),
)  # fmt: skip
