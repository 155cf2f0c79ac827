"""Algorithms for matrix factorisations."""

import functools
from collections.abc import Sequence

from ...._backends.cuda.runtime import grid, kernel
from ...._backends.cuda.runtime.driver import Driver, Geometry
from ...._backends.cuda.runtime.kernel import WARP
from ...._backends.cuda.vendor import libraries
from ...._core import dtypes
from ...._core.dtypes import DType
from ...._core.preferences import Preferences
from ...._planning.plan import Algorithm, Declined, Executable, Plan, Precision, Runner
from ..descriptor import LinalgDescriptor
from .cusolver import CuSolver

#: The libraries count a matrix's elements in 32 bits.
MOST_ELEMENTS = 2**31 - 1
THREADS = 256
#: Our QR takes stacks of matrices up to this size. cuBLAS's batched one squares elements without scaling them, which
#: gives NaN for huge, tiny and some singular matrices, and no library forms Q for a whole stack.
HOUSEHOLDER_ELEMENTS = 1 << 16
COLUMNS_PER_WARP = 8
#: Our eigensolver gives a thread to each two pairs of indices, so a block holds this many pairs.
JACOBI_PAIRS = 32


def _table_writer(driver: Driver, count: int, step: int) -> Runner:
    """Given the addresses of a table and of a stack, writes those of the stack's matrices, `step` bytes apart."""
    arguments = kernel.Arguments(wide=True)
    arguments.pointers("u64* table", "u64 first")
    arguments.indices(step=step, count=count)
    launch = Geometry("address_table", (kernel.ceil_div(count, THREADS), 1), THREADS)
    return kernel.build(driver, "address_table", "linalg/address_table", arguments, {"THREADS": THREADS}, [launch]).run


def _types(dtype: DType) -> dict[str, DType]:
    return {"T": dtype, "Real": dtypes.real_part(dtype)}


def _with_a_block_each(
    driver: Driver, problem: LinalgDescriptor, sku: str, skeleton: str, arguments: kernel.Arguments,
    constants: dict[str, int], geometry: Geometry,
) -> Executable:  # fmt: skip
    """Runs `geometry` over the stack, in as many launches as the grid's limit makes it take."""
    batch, most, sizes = problem.batch, grid.MOST_BLOCKS, problem.sizes()
    firsts = range(0, batch, most)
    launches = [geometry._replace(blocks=(min(most, batch - first), 1)) for first in firsts]
    types = _types(problem.dtype)
    parts = [kernel.build(driver, sku, skeleton, arguments, constants, [launch], **types) for launch in launches]

    def run(stream: int, operands: Sequence[int]) -> None:
        for first, part in zip(firsts, parts, strict=True):
            part.run(stream, [address + first * size for address, size in zip(operands, sizes, strict=True)])

    return Executable(run, parts[0].source) if len(parts) > 1 else parts[0]


def _householder(driver: Driver, problem: LinalgDescriptor, preferences: Preferences) -> Plan:
    routine, dtype, batch, rows, columns, width = problem
    longest = max(rows, columns)
    if routine not in ("qr", "reflect"):
        raise Declined("it computes QR factorisations only")
    if rows * columns > HOUSEHOLDER_ELEMENTS or (longest > WARP and WARP * batch < longest + WARP):
        raise Declined("the matrices are too large or too few for a block each")
    sku = f"linalg.householder.{routine}"

    def prepare() -> Executable:
        arguments = kernel.Arguments.of(problem.operands, a="T* matrices")
        reflectors = width if routine == "reflect" else min(rows, columns)
        arguments.indices(rows=rows, columns=columns, reflectors=reflectors)
        threads = min(THREADS, WARP * kernel.ceil_div(columns, COLUMNS_PER_WARP))
        constants, geometry = {"MAX_THREADS": THREADS}, Geometry(routine, (batch, 1), threads)
        return _with_a_block_each(driver, problem, sku, "linalg/householder", arguments, constants, geometry)

    return Plan(sku, Precision.of_sums(dtype), prepare)


def _gauss_jordan(driver: Driver, problem: LinalgDescriptor, preferences: Preferences) -> Plan:
    routine, dtype, batch, n, _, _ = problem
    if routine != "inv" or n > WARP:
        raise Declined(f"it inverts stacks of matrices of up to {WARP} rows only")
    order = max(4, kernel.ceil_power_of_two(n))
    sku = f"linalg.gauss_jordan.{order}"

    def prepare() -> Executable:
        arguments = kernel.Arguments.of(problem.operands, batch, a="const T* matrices", b="T* inverses")
        arguments.indices(order=n, batch=batch)
        geometry = Geometry("inverse", (kernel.ceil_div(batch * order, THREADS), 1), THREADS)
        constants = {"THREADS": THREADS, "ORDER": order}
        return kernel.build(driver, sku, "linalg/inverse", arguments, constants, [geometry], **_types(dtype))

    return Plan(sku, Precision.of_sums(dtype), prepare)


def _jacobi(driver: Driver, problem: LinalgDescriptor, preferences: Preferences) -> Plan:
    routine, dtype, batch, n, _, width = problem
    pairs = kernel.ceil_div(n, 2)
    if routine != "eigh" or dtypes.kind(dtype) == "c" or pairs > JACOBI_PAIRS:
        raise Declined(f"it computes eigh of real matrices of up to {2 * JACOBI_PAIRS} rows only")
    sku = "linalg.jacobi.eigh"

    def prepare() -> Executable:
        arguments = kernel.Arguments.of(problem.operands, a="T* matrices")
        arguments.indices(order=n, wants_vectors=width)
        constants = {"MAX_THREADS": JACOBI_PAIRS**2, "MOST_PAIRS": JACOBI_PAIRS}
        threads, shared = WARP * kernel.ceil_div(pairs**2, WARP), 4 * pairs * (2 * pairs + 1) * dtype.itemsize
        geometry = Geometry("jacobi", (batch, 1), threads, shared)
        return _with_a_block_each(driver, problem, sku, "linalg/jacobi", arguments, constants, geometry)

    return Plan(sku, Precision.of_sums(dtype), prepare)


def _cusolver(driver: Driver, problem: LinalgDescriptor, preferences: Preferences) -> Plan:
    library = libraries.require(driver, CuSolver, "cuSOLVER")
    if max(problem.sizes()) // problem.dtype.itemsize > MOST_ELEMENTS:
        raise Declined(f"a matrix would have more than {MOST_ELEMENTS} elements")
    try:
        run, size = library.prepare(problem, functools.partial(_table_writer, driver))
    except library.errors as error:
        raise Declined(f"the library refuses these sizes ({error})") from None
    run = functools.partial(libraries.load(driver, libraries.Turns).run, run)
    return Plan.of_runner(f"linalg.cusolver.{problem.routine}", Precision.of_sums(problem.dtype), run, size)


ALGORITHMS = (
    Algorithm("householder", "bespoke", _householder, "QR of small matrices and stacks of them, a block for each."),
    Algorithm("gauss_jordan", "bespoke", _gauss_jordan, "Inverses of stacks of small matrices, in registers."),
    Algorithm("jacobi", "bespoke", _jacobi, "`eigh` of small real matrices, a block for each."),
    Algorithm(
        "cusolver", "cusolver", _cusolver,
        "The other factorisations, batched for stacks. They share a handle, so different streams take turns.",
    ),
)  # fmt: skip
