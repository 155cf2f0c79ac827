"""The algorithm for sliding dot products."""

from ..._backends.cuda.runtime import kernel
from ..._backends.cuda.runtime.driver import Driver, Geometry
from ..._backends.cuda.runtime.kernel import Arguments, ceil_div
from ..._core.preferences import Preferences
from ..._planning.plan import Algorithm, Executable, Plan, Precision
from .descriptor import CorrelateDescriptor

THREADS = 128
#: The outputs of a thread. An odd number avoids bank conflicts.
RESULTS = 7
#: The taps that a thread takes at a time, and those that a block holds.
GROUP, TILE = 8, 256


def _direct(driver: Driver, problem: CorrelateDescriptor, preferences: Preferences) -> Plan:
    sku = "correlate.direct"

    def prepare() -> Executable:
        reach = problem.signal_length * max(abs(problem.signal_stride), 1)
        reach += problem.tap_count * (abs(problem.tap_stride) + 2)
        arguments = Arguments.of(problem.operands, reach, problem.shares * problem.length)
        for name in problem._fields[1:]:
            arguments.index(name, getattr(problem, name))
        constants = {"THREADS": THREADS, "RESULTS": RESULTS, "GROUP": GROUP, "TILE": TILE}
        geometry = Geometry("correlate", (ceil_div(problem.length, THREADS * RESULTS), problem.shares), THREADS)
        return kernel.build(driver, sku, "correlate/correlate", arguments, constants, [geometry], T=problem.dtype)

    return Plan(sku, Precision.of_sums(problem.dtype), prepare)


ALGORITHMS = (
    Algorithm(
        "direct_correlation", "bespoke", _direct, "`convolve` and `correlate` with many taps. Few fuse as a map."
    ),
)
