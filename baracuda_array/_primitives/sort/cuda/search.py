"""The algorithm for searching a sorted row."""

from ...._backends.cuda.runtime import kernel
from ...._backends.cuda.runtime.driver import Driver, Geometry
from ...._backends.cuda.runtime.kernel import Arguments, ceil_div
from ...._core.preferences import Preferences
from ...._planning.plan import Algorithm, Executable, Plan, Precision
from ..descriptor import SearchDescriptor
from .keys import keyed_source

THREADS = 256


def _binary(driver: Driver, problem: SearchDescriptor, preferences: Preferences) -> Plan:
    sku = "searchsorted.binary"

    def prepare() -> Executable:
        dtype, length, stride, size, right, sorter_stride = problem
        reach = length * max(1, abs(stride), abs(sorter_stride or 0))
        arguments = Arguments.of(problem.operands, reach, size, row="const Bits* row", values="const Bits* values")
        arguments.indices(length=length, stride=stride, count=size, right=right)
        if sorter_stride is not None:
            arguments.index("sorter_stride", sorter_stride)
        constants = {"THREADS": THREADS, "SORTER": sorter_stride is not None}
        source = keyed_source("binary_search", dtype, arguments, constants)
        geometry = Geometry("binary_search", (ceil_div(size, THREADS), 1), THREADS)
        return kernel.executable(driver, sku, source, arguments, [geometry])

    return Plan(sku, Precision.exact(problem.dtype), prepare)


ALGORITHMS = (Algorithm("binary_search", "bespoke", _binary, "A thread for each value."),)
