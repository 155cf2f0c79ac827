"""The algorithm for matrix factorisations."""

from __future__ import annotations

import functools

from ..._core.context import Preferences
from ..._planning.linalg import Factorization
from ..._planning.plan import Algorithm, Declined, Executable, Plan, Runner
from . import kernel
from .driver import Driver, Geometry

#: The libraries count a matrix's elements in 32 bits.
MOST_ELEMENTS = 2**31 - 1
THREADS = 256


def _table_writer(driver: Driver, count: int, step: int) -> Runner:
    """Given the addresses of a table and of a stack, writes those of the stack's matrices, `step` bytes apart."""
    arguments = kernel.Arguments(wide=True)
    arguments.pointer("u64* table")
    arguments.pointer("u64 first")
    arguments.index("step", step)
    arguments.index("count", count)
    lines = [*kernel.preamble(arguments, [], {"THREADS": THREADS}), arguments.declaration()]
    source = "\n".join([*lines, '#include "address_table.cuh"\n'])
    geometry = Geometry("address_table", (kernel.ceil_div(count, THREADS), 1), THREADS)
    return kernel.executable(driver, "address_table", source, arguments, [geometry]).run


def _build(driver: Driver, problem: Factorization, preferences: Preferences) -> Plan:
    try:
        library = driver.solver
    except Exception as error:  # The bindings' errors have no narrower base.
        raise Declined(f"the library cannot be loaded ({error}); install the extra `cuda13`") from None
    if max(problem.sizes()) // problem.dtype.itemsize > MOST_ELEMENTS:
        raise Declined(f"a matrix would have more than {MOST_ELEMENTS} elements")
    (run, size), limit = (
        library.prepare(problem, functools.partial(_table_writer, driver)),
        preferences.max_workspace_bytes,
    )
    if limit is not None and size > limit:
        raise Declined(f"it needs a workspace of {size} bytes")
    return Plan(f"linalg.cusolver.{problem.routine}", problem.precision(), lambda: Executable(run), size)


def algorithms(driver: Driver) -> dict[str, list[Algorithm]]:
    """By family."""
    return {"linalg": [Algorithm.of("cusolver", "cusolver", _build, driver)]}
