"""The algorithm of the matrix exponential, over kernels/matrix_exp/matrix_exp.cuh."""

from ..._backends.cuda.runtime import grid, kernel
from ..._backends.cuda.runtime.driver import Driver, Geometry
from ..._backends.cuda.runtime.kernel import WARP, Arguments, ceil_div
from ..._core import dtypes
from ..._core.preferences import Preferences
from ..._planning.plan import Algorithm, Declined, Executable, Plan, Precision
from .descriptor import MOST_SPARED, SERIES, MatrixExpDescriptor

THREADS, MAX_THREADS = 128, 256
#: By the bytes of an element, the side of the largest tile of which a thread's registers hold five.
TILES = {4: 4, 8: 4, 16: 3}


def _plan(driver: Driver, problem: MatrixExpDescriptor, preferences: Preferences) -> Plan:
    dtype, batch, n = problem
    side = ceil_div(n, TILES[dtype.itemsize])
    tile, per_block = ceil_div(n, side), max(1, THREADS // side**2)
    pitch = side * tile | 1
    slot = side * tile * (2 * pitch + 1) | 1
    shared = per_block * slot * dtype.itemsize
    if side**2 > MAX_THREADS or shared > driver.shared_memory:
        raise Declined("the matrices do not fit on chip")
    grid.check(blocks := ceil_div(batch, per_block))
    sku, real = f"matrix_exp.t{tile}", dtypes.real_part(dtype)

    def prepare() -> Executable:
        arguments, (degree, reach) = Arguments.of(problem.operands, (batch + THREADS) * n * n), SERIES[real]
        arguments.indices(batch=batch, order=n, side=side, per_block=per_block, pitch=pitch, slot=slot)
        launch = Geometry("matrix_exp", (blocks, 1), WARP * ceil_div(per_block * side**2, WARP), shared)
        constants = {"MAX_THREADS": MAX_THREADS, "TILE": tile, "DEGREE": degree, "MOST_SPARED": MOST_SPARED}
        lines = [f"constexpr Real REACH = {reach};"]
        return kernel.build(
            driver, sku, "matrix_exp/matrix_exp", arguments, constants, [launch], lines, T=dtype, Real=real
        )

    return Plan(sku, Precision.of_sums(dtype), prepare)


ALGORITHMS = (
    Algorithm(
        "scale_and_square", "bespoke", _plan,
        "Matrices of up to 64 rows, or 48 in complex128, each with all its powers on chip.",
    ),
)  # fmt: skip
