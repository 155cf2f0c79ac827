"""The algorithm of small triangular systems, over kernels/substitution/substitution.cuh."""

from ..._backends.cuda.runtime import grid, kernel
from ..._backends.cuda.runtime.driver import Driver, Geometry
from ..._backends.cuda.runtime.kernel import WARP, Arguments, ceil_div, ceil_power_of_two, floor_power_of_two
from ..._core import dtypes
from ..._core.preferences import Preferences
from ..._planning.plan import Algorithm, Declined, Executable, Plan, Precision
from ..linalg.small.cuda import leave_to_a_forced_library
from .descriptor import MOST_ORDER, SubstitutionDescriptor

THREADS = 128
#: By the bytes of an element, the rows that a thread holds.
ROWS = {4: 8, 8: 4, 16: 4}
#: A lane is left at least so many elements of the longest row.
LANE_ELEMENTS = 4
#: With fewer warps than this for each multiprocessor, the time is that of one warp, so each gets fewer sides.
FEW_WARPS = 4
#: With elements of 8 bytes or more, an H200's library is ahead above this order, from so many sides in each
#: system and in all.
LIBRARY_ORDER, LIBRARY_SIDES, LIBRARY_COLUMNS = 96, 64, 1 << 14


def _plan(driver: Driver, problem: SubstitutionDescriptor, preferences: Preferences) -> Plan:
    dtype, batch, n, sides, (a_step, down, along), (b_step, b_down, b_along), lower, unit = problem
    leave_to_a_forced_library(preferences)
    if n > MOST_ORDER:
        raise Declined(f"it takes matrices of up to {MOST_ORDER} rows")
    width, rows = min(WARP, ceil_power_of_two(sides)), ROWS[dtype.itemsize] if n > 4 else 4
    longest = floor_power_of_two(n // LANE_ELEMENTS) if n > rows else 1
    while width * longest > WARP and batch * ceil_div(sides, width) < FEW_WARPS * driver.multiprocessors:
        width //= 2
    split = min(WARP // width, longest)
    groups = ceil_div(sides, width)
    grid.check(blocks := ceil_div(batch * groups * width * split, THREADS))
    sku = "substitution"

    def prepare() -> Executable:
        reaches = kernel.reach((batch, n, n), problem.a_strides), kernel.reach((batch, n, sides), problem.b_strides)
        arguments = Arguments.of(problem.operands, *reaches, batch * n * sides, blocks * THREADS)
        arguments.extents((groups,))
        arguments.indices(batch=batch, order=n, sides=sides, shift=width.bit_length() - 1, split=split, unit=unit)
        sign, last = (1, 0) if lower else (-1, n - 1)
        arguments.indices(starts=[last * (down + along), last * b_down, last * sides], x_stride=sign * sides)
        arguments.indices(a_strides=(a_step, sign * down, sign * along), b_strides=(b_step, sign * b_down, b_along))
        constants, types = {"THREADS": THREADS, "ROWS": rows}, {"T": dtype, "Real": dtypes.real_part(dtype)}
        launch = Geometry("substitute", (blocks, 1), THREADS)
        return kernel.build(driver, sku, "substitution/substitution", arguments, constants, [launch], **types)

    return Plan(sku, Precision.of_sums(dtype), prepare)


def _drawback(problem: SubstitutionDescriptor, preferences: Preferences) -> str | None:
    many = problem.sides >= LIBRARY_SIDES and problem.batch * problem.sides >= LIBRARY_COLUMNS
    if many and problem.order > LIBRARY_ORDER and problem.dtype.itemsize > 4:
        return "the library's products are quicker for so many right-hand sides"
    return None


ALGORITHMS = (
    Algorithm(
        "substitution",
        "bespoke",
        _plan,
        "Triangular systems of up to 128 rows, in any layout and with no copy.",
        drawback=_drawback,
    ),
)
