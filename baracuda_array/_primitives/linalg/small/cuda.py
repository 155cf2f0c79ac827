"""Algorithms that give each small matrix to a thread, to part of a warp or to a block."""

import math

from ...._backends.cuda.runtime import grid, kernel
from ...._backends.cuda.runtime.driver import Driver, Geometry
from ...._backends.cuda.runtime.kernel import WARP, ceil_div
from ...._core import dtypes
from ...._core.preferences import Preferences
from ...._planning.plan import Algorithm, Declined, Executable, Plan, Precision
from ...matmul.descriptor import how_it_lies
from . import teams
from .descriptor import SmallDescriptor

#: The limits of a matrix's shorter side, for Householder's QR and for the other routines.
MOST_REFLECTORS, MOST_ORDER = 256, 128
#: The most elements that a team holds. Beyond those of two squares of the largest order, a block takes longer than the
#: library, so the stack must have a matrix for each ELEMENTS_PER_MATRIX of them.
MOST_ELEMENTS, ELEMENTS_PER_MATRIX = 1 << 22, 1 << 13
#: A bound on the shared memory of a team's notes for each unit of its order, and on that of a block's reduction.
NOTE_BYTES, REDUCTION_BYTES = 32, 512
#: With its matrices in the workspace, a launch has so many blocks for each multiprocessor.
WORKSPACE_BLOCKS = 2
INVERSE_THREADS = 64
_HEADERS = {"cholesky": "cholesky", "qr": "householder", "reflect": "householder", "eigh": "eigh", "svd": "svd"}


def _leave_to_a_forced_library(preferences: Preferences) -> None:
    if "cusolver" in (preferences.backend, preferences.algorithm):
        raise Declined("the library has been asked for")


def _arguments(problem: SmallDescriptor, *bounds: int) -> kernel.Arguments:
    batch = problem.batch
    inputs = [((problem.rows, problem.columns), problem.a_strides), (problem.b_shape, problem.b_strides)]
    reaches = [kernel.reach((batch, *shape), strides) for shape, strides in inputs if strides]
    sizes = [batch * math.prod(shape) for _, shape in problem.shapes().values()]
    return kernel.Arguments.of(problem.operands, *reaches, *sizes, *bounds)


def _constants(problem: SmallDescriptor, team: teams.Teams) -> dict[str, int]:
    routine, _, _, m, n, width, a_strides, b_strides = problem
    constants = {"LANES": team.lanes, "GROUP": team.group, "THREADS": team.threads, "ORDER": team.order}
    sizes = {"ROWS": m, "COLUMNS": n, "BREADTH": width, "FIRST_AREA": team.areas[0], "SECOND_AREA": team.areas[1]}
    sizes |= {"A_LIES": how_it_lies((m, n), a_strides), "B_LIES": how_it_lies(problem.b_shape, b_strides or a_strides)}
    constants |= {name: value if team.lanes == 1 else 0 for name, value in sizes.items()}
    if routine in teams.ROTATING:
        return constants | {"VECTORS": width > 0}
    return constants | {name.upper(): routine == name for name in ("lu", "solve", "inv", "det", "slogdet", "reflect")}


def _by_teams(driver: Driver, algorithm: str, problem: SmallDescriptor, preferences: Preferences) -> Plan:
    _leave_to_a_forced_library(preferences)
    routine, dtype, batch, m, n, width, *_ = problem
    most = MOST_REFLECTORS if algorithm == "householder" else MOST_ORDER
    if min(m, n) > most or sum(map(math.prod, teams.held_shapes(problem))) > MOST_ELEMENTS:
        raise Declined(f"it takes matrices of up to {most} rows or columns, and {MOST_ELEMENTS} elements")
    team = teams.choose(problem)
    per_block = team.threads // team.lanes
    blocks, in_shared = min(ceil_div(batch, per_block), grid.MOST_BLOCKS), 2
    if team.lanes == 1:
        largest = max(m * n, *(math.prod(shape) for _, shape in problem.shapes().values()))
        shared = per_block * (largest | 1) * dtype.itemsize
    else:
        room = driver.shared_memory - per_block * team.order * NOTE_BYTES - REDUCTION_BYTES
        while (shared := per_block * sum(team.areas[:in_shared]) * dtype.itemsize) > room:
            in_shared -= 1
    if in_shared < 2:
        if per_block > 1:
            raise Declined("the matrices of a warp do not fit in shared memory")
        blocks = min(blocks, WORKSPACE_BLOCKS * driver.multiprocessors)
    workspace = blocks * sum(team.areas[in_shared:]) * dtype.itemsize
    sku = f"linalg.{algorithm}.{routine}.{team.lanes}"

    def prepare() -> Executable:
        arguments = _arguments(problem)
        arguments.workspace(workspace > 0)
        arguments.indices(batch=batch, rows=m, columns=n, width=width, pitches=team.pitches, areas=team.areas)
        arguments.indices(a_strides=problem.a_strides, b_strides=problem.b_strides or (0, 0, 0))
        constants = _constants(problem, team) | {"SHARED_AREAS": in_shared, "ONE_TURN": blocks * per_block >= batch}
        header, geometry = (
            _HEADERS.get(routine, "elimination"),
            Geometry("each_matrix", (blocks, 1), team.threads, shared),
        )
        types = {"T": dtype, "Real": dtypes.real_part(dtype)}
        return kernel.build(driver, sku, f"linalg/{header}", arguments, constants, [geometry], **types)

    return Plan(sku, Precision.of_sums(dtype), prepare, workspace)


def _too_few(problem: SmallDescriptor, preferences: Preferences) -> str | None:
    elements = sum(map(math.prod, teams.held_shapes(problem)))
    if problem.routine == "solve" and problem.width > MOST_ORDER:
        return "the library solves for many right-hand sides at once"
    if elements > max(2 * MOST_ORDER**2, ELEMENTS_PER_MATRIX * problem.batch):
        return "the matrices are too few for a block each"
    return None


def _gauss_jordan(driver: Driver, problem: SmallDescriptor, preferences: Preferences) -> Plan:
    _leave_to_a_forced_library(preferences)
    _, dtype, batch, n, *_ = problem
    if n > WARP:
        raise Declined(f"it inverts matrices of up to {WARP} rows only")
    order = max(8, kernel.ceil_power_of_two(n))
    blocks, sku = ceil_div(batch * order, INVERSE_THREADS), f"linalg.gauss_jordan.{order}"
    grid.check(blocks)

    def prepare() -> Executable:
        arguments = _arguments(problem)
        arguments.indices(order=n, batch=batch, a_strides=problem.a_strides)
        constants, types = {"THREADS": INVERSE_THREADS, "ORDER": order}, {"T": dtype, "Real": dtypes.real_part(dtype)}
        geometry = Geometry("inverse", (blocks, 1), INVERSE_THREADS)
        return kernel.build(driver, sku, "linalg/inverse", arguments, constants, [geometry], **types)

    return Plan(sku, Precision.of_sums(dtype), prepare)


def _for_elimination(problem: SmallDescriptor, preferences: Preferences) -> str | None:
    if problem.batch < teams.LONG_STACK or teams.choose(problem).lanes == 1:
        return "elimination is quicker for a short stack, and for matrices that fit in a thread"
    return None


def _of_teams(name: str, summary: str) -> Algorithm:
    return Algorithm(name, "bespoke", _by_teams, summary, (name,), _too_few)


_ELIMINATION = _of_teams("elimination", "LU and Cholesky factors of up to 128 rows, and what is made from them.")
_HOUSEHOLDER = _of_teams("householder", "QR of small matrices and stacks of them.")
_JACOBI = _of_teams("jacobi", "`eigh` and `svd` of up to 128 rows or columns, which it checks and scales itself.")
_GAUSS_JORDAN = Algorithm(
    "gauss_jordan", "bespoke", _gauss_jordan, "Inverses of long stacks of up to 32 rows, a row in each lane's registers.",
    drawback=_for_elimination,
)  # fmt: skip
#: By routine.
ALGORITHMS: dict[str, tuple[Algorithm, ...]] = {
    **dict.fromkeys(("lu", "solve", "det", "slogdet", "cholesky"), (_ELIMINATION,)),
    "inv": (_GAUSS_JORDAN, _ELIMINATION),
    **dict.fromkeys(("qr", "reflect"), (_HOUSEHOLDER,)),
    **dict.fromkeys(teams.ROTATING, (_JACOBI,)),
}
