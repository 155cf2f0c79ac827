"""The vendor's algorithm for matrix factorisations."""

import functools

from ...._backends.cuda.runtime import kernel
from ...._backends.cuda.runtime.driver import Driver, Geometry
from ...._backends.cuda.vendor import libraries
from ...._core.preferences import Preferences
from ...._planning.plan import Algorithm, Declined, Plan, Precision, Runner
from ..descriptor import LinalgDescriptor
from .cusolver import CuSolver

#: The libraries count a matrix's elements in 32 bits.
MOST_ELEMENTS = 2**31 - 1
THREADS = 256


def _table_writer(driver: Driver, count: int, step: int) -> Runner:
    """Given the addresses of a table and of a stack, writes those of the stack's matrices, `step` bytes apart."""
    arguments = kernel.Arguments(wide=True)
    arguments.pointers("u64* table", "u64 first")
    arguments.indices(step=step, count=count)
    launch = Geometry("address_table", (kernel.ceil_div(count, THREADS), 1), THREADS)
    return kernel.build(driver, "address_table", "linalg/address_table", arguments, {"THREADS": THREADS}, [launch]).run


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
    Algorithm(
        "cusolver", "cusolver", _cusolver,
        "The other factorisations, batched for stacks. They share a handle, so different streams take turns.",
    ),
)  # fmt: skip
