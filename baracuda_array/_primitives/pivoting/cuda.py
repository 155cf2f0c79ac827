"""The algorithms of the factorisations with pivots, over kernels/pivoting."""

from typing import NamedTuple

from ..._backends.cuda.runtime import grid, kernel
from ..._backends.cuda.runtime.driver import Driver, Geometry
from ..._backends.cuda.runtime.kernel import WARP, Arguments, ceil_div, ceil_power_of_two
from ..._core import dtypes
from ..._core.preferences import Preferences
from ..._planning.plan import Algorithm, Executable, Plan, Precision
from .descriptor import LdlDescriptor, LuDescriptor, PermutationDescriptor

THREADS, MAX_THREADS = 128, 1024
#: A thread takes a matrix of up to so many bytes, and a warp one of up to so many elements.
THREAD_BYTES, WARP_ELEMENTS = 640, 1024
#: The shared memory that a block of several matrices aims at, and what the kernels declare themselves.
BLOCK_BYTES, STATIC_BYTES = 32 << 10, 1 << 10
#: A thread of a block updates about so many elements in LU's first step.
LU_ELEMENTS = 16
#: The columns that one block factorises before a grid updates the rest, and the threads of that grid's blocks.
PANEL, UPDATE_THREADS = 32, 256


class _Teams(NamedTuple):
    """How the matrices are shared out; see kernels/pivoting/team.cuh."""

    team: int
    threads: int
    per_block: int
    pitch: int
    slot: int
    #: Zero if a matrix does not fit, and is worked on in the result.
    shared: int

    @classmethod
    def plan(cls, driver: Driver, rows: int, columns: int, itemsize: int, spare: int, wanted: int) -> "_Teams":
        """For matrices with `spare` further elements. One that has a block to itself would use `wanted` threads."""
        pitch = columns | 1  # Odd distances keep the lanes in different banks.
        slot = (rows * pitch + spare) | 1
        size = slot * itemsize
        team = 1 if size <= THREAD_BYTES else WARP if rows * columns <= WARP_ELEMENTS else 0
        if size + STATIC_BYTES > driver.shared_memory:
            team = size = 0
        if not team:
            return cls(0, min(MAX_THREADS, max(WARP, ceil_power_of_two(wanted))), 1, pitch, slot, size)
        threads = min(THREADS, WARP * max(1, BLOCK_BYTES // (size * WARP // team)))
        return cls(team, threads, threads // team, pitch, slot, size * threads // team)

    @property
    def name(self) -> str:
        return {1: "thread", WARP: "warp", 0: "block" if self.shared else "global"}[self.team]

    def arguments(self, problem: LuDescriptor | LdlDescriptor, rows: int, columns: int, workspace: bool) -> Arguments:
        arguments = Arguments.of(problem.operands, problem.batch * rows * columns)
        arguments.workspace(workspace)
        arguments.extents((columns, rows))
        arguments.indices(batch=problem.batch, per_block=self.per_block, pitch=self.pitch, slot=self.slot)
        return arguments

    def constants(self) -> dict[str, int]:
        return {"TEAM": self.team, "MAX_THREADS": THREADS if self.team else MAX_THREADS, "STAGED": self.shared > 0}

    def geometry(self, entry: str, batch: int) -> Geometry:
        grid.check(blocks := ceil_div(batch, self.per_block))
        return Geometry(entry, (blocks, 1), self.threads, self.shared)


def _lu(driver: Driver, problem: LuDescriptor, preferences: Preferences) -> Plan:
    dtype, batch, rows, columns = problem
    teams = _Teams.plan(driver, rows, columns, dtype.itemsize, 0, rows * columns // LU_ELEMENTS)
    sku, launch = f"pivoting.lu.{teams.name}", teams.geometry("lu", batch)

    def prepare() -> Executable:
        arguments, constants = teams.arguments(problem, rows, columns, False), teams.constants()
        arguments.indices(shift=min(WARP, ceil_power_of_two(ceil_div(columns, 2))).bit_length() - 1)
        real = dtypes.real_part(dtype)
        return kernel.build(driver, sku, "pivoting/lu", arguments, constants, [launch], T=dtype, Real=real)

    return Plan(sku, Precision.of_sums(dtype), prepare)


def _ldl(driver: Driver, problem: LdlDescriptor, preferences: Preferences) -> Plan:
    dtype, batch, n, hermitian = problem
    teams = _Teams.plan(driver, n, n, dtype.itemsize, 2 * n, n)
    sku, launches, workspace = f"pivoting.ldl.{teams.name}", [teams.geometry("ldl", batch)], 0
    if not teams.shared:
        grid.check(batch * n)
        panel, workspace = teams.geometry("next_panel", batch), 2 * batch * (n * dtype.itemsize + 4)
        launches = [Geometry("load_lower", (batch * n, 1), UPDATE_THREADS), panel]
        for tiles in range(ceil_div(n, PANEL) - 1, 0, -1):
            threads = min(panel.threads, ceil_power_of_two(tiles * PANEL))
            launches += [Geometry("update", (batch * tiles, tiles), UPDATE_THREADS), panel._replace(threads=threads)]
        launches += [launches[-1], launches[0]._replace(entry="clear_upper")]

    def prepare() -> Executable:
        arguments, real = teams.arguments(problem, n, n, workspace > 0), dtypes.real_part(dtype)
        constants = teams.constants() | {"HERMITIAN": hermitian, "PANEL": PANEL, "UPDATE_THREADS": UPDATE_THREADS}
        return kernel.build(driver, sku, "pivoting/ldl", arguments, constants, launches, T=dtype, Real=real)

    return Plan(sku, Precision.of_sums(dtype), prepare, workspace)


def _permutation(driver: Driver, problem: PermutationDescriptor, preferences: Preferences) -> Plan:
    batch, steps, size = problem
    slot = size | 1
    staged = 4 * slot <= driver.shared_memory
    per_block = max(1, min(THREADS, min(BLOCK_BYTES, driver.shared_memory) // (4 * slot)))
    grid.check(blocks := ceil_div(batch, per_block))
    sku = "pivoting.permutation"

    def prepare() -> Executable:
        arguments = Arguments.of(problem.operands, batch * slot)
        arguments.extents((size,))
        arguments.indices(batch=batch, steps=steps, per_block=per_block, slot=slot)
        launch = Geometry("permutation", (blocks, 1), THREADS, 4 * slot * per_block * staged)
        constants = {"MAX_THREADS": THREADS, "STAGED": staged}
        return kernel.build(driver, sku, "pivoting/permutation", arguments, constants, [launch])

    return Plan(sku, Precision.exact(dtypes.int32), prepare)


LU = Algorithm(
    "unpivoted", "bespoke", _lu,
    "LU without pivoting: a thread, a warp or a block for each matrix.",
)  # fmt: skip
LDL = Algorithm(
    "bunch_kaufman", "bespoke", _ldl,
    "A thread, a warp or a block for each matrix that fits on chip. Larger ones go by panels.",
)  # fmt: skip
PERMUTATION = Algorithm("exchanges", "bespoke", _permutation, "Pivots to permutations, a thread for each list.")
