"""The algorithm of tridiagonal systems, over kernels/tridiagonal/tridiagonal.cuh."""

import itertools
from collections.abc import Sequence

from ..._backends.cuda.runtime import grid, kernel
from ..._backends.cuda.runtime.driver import Driver, Geometry
from ..._backends.cuda.runtime.kernel import Arguments, ceil_div
from ..._core import dtypes
from ..._core.preferences import Preferences
from ..._planning.plan import Algorithm, Executable, Plan, Precision
from .descriptor import TridiagonalDescriptor

THREADS = 128
#: The links that a thread merges. It keeps the pivot rows of all in registers.
FAN_IN = 4
LINK_NUMBERS = 10


def _plan(driver: Driver, problem: TridiagonalDescriptor, preferences: Preferences) -> Plan:
    dtype, batch, order, sides = problem
    systems, links = batch * sides, [ceil_div(order, 2)]
    while links[-1] > FAN_IN:
        links.append(ceil_div(links[-1], FAN_IN))
    planes = [0, *(systems * count for count in links[1:])]
    starts = [0, *itertools.accumulate(LINK_NUMBERS * plane for plane in planes)]
    grid.check(ceil_div(systems * ceil_div(links[0], FAN_IN), THREADS))
    sku = "tridiagonal.cyclic_qr"

    def build(entry: str, level: int) -> Executable:
        groups = ceil_div(links[level], FAN_IN)
        arguments = Arguments.of(problem.operands, systems * (order + 2 * FAN_IN), starts[-1])
        arguments.pointers("void* workspace")
        arguments.extents((sides, groups))
        arguments.indices(order=order, links=links[level], threads=systems * groups)
        arguments.indices(plane=planes[level], level=starts[level], next_level=starts[level + 1])
        launch = Geometry(entry, (ceil_div(systems * groups, THREADS), 1), THREADS)
        constants, real = {"THREADS": THREADS, "FAN_IN": FAN_IN}, dtypes.real_part(dtype)
        return kernel.build(driver, sku, "tridiagonal/tridiagonal", arguments, constants, [launch], T=dtype, Real=real)

    def prepare() -> Executable:
        levels = range(len(links))
        parts = [build("reduce", level) for level in levels[:-1]] + [build("solve", level) for level in levels[::-1]]

        def run(stream: int, operands: Sequence[int]) -> None:
            for part in parts:
                part.run(stream, operands if starts[-1] else [*operands, 0])

        return Executable(run, parts[0].source)

    return Plan(sku, Precision.of_sums(dtype), prepare, starts[-1] * dtype.itemsize)


ALGORITHMS = (
    Algorithm(
        "cyclic_qr", "bespoke", _plan,
        "Cyclic reduction by plane rotations, which is stable for any matrix, and parallel within a system.",
    ),
)  # fmt: skip
