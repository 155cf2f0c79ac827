"""Algorithms that give each small matrix to a thread, to part of a warp or to a block."""

import functools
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
#: Up to this order, Jacobi's method finds the values alone as quickly as bisection does.
MOST_ROTATED_ALONE = 8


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
    if routine in ("eigh", "svd"):
        return constants | {"VECTORS": width > 0, "HERMITIAN": routine == "eigh"}
    return constants | {name.upper(): routine == name for name in ("lu", "solve", "inv", "det", "slogdet", "reflect")}


def _by_teams(driver: Driver, header: str, problem: SmallDescriptor, preferences: Preferences) -> Plan:
    _leave_to_a_forced_library(preferences)
    routine, dtype, batch, m, n, width, *_ = problem
    most = MOST_REFLECTORS if header == "householder" else MOST_ORDER
    if min(m, n) > most or teams.held_elements(header, problem) > MOST_ELEMENTS:
        raise Declined(f"it takes matrices of up to {most} rows or columns, and {MOST_ELEMENTS} elements")
    if header == "bisection" and width:
        raise Declined("it computes no vectors")
    team = teams.choose(header, problem)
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
    sku = f"linalg.{header}.{routine}.{team.lanes}"

    def prepare() -> Executable:
        arguments = _arguments(problem)
        arguments.workspace(workspace > 0)
        arguments.indices(batch=batch, rows=m, columns=n, width=width, pitches=team.pitches, areas=team.areas)
        arguments.indices(a_strides=problem.a_strides, b_strides=problem.b_strides or (0, 0, 0))
        constants = _constants(problem, team) | {"SHARED_AREAS": in_shared, "ONE_TURN": blocks * per_block >= batch}
        geometry = Geometry("each_matrix", (blocks, 1), team.threads, shared)
        types = {"T": dtype, "Real": dtypes.real_part(dtype)}
        return kernel.build(driver, sku, f"linalg/{header}", arguments, constants, [geometry], **types)

    return Plan(sku, Precision.of_sums(dtype), prepare, workspace)


def _drawback(header: str, problem: SmallDescriptor, preferences: Preferences) -> str | None:
    if problem.routine == "solve" and problem.width > MOST_ORDER:
        return "the library solves for many right-hand sides at once"
    if teams.held_elements(header, problem) > max(2 * MOST_ORDER**2, ELEMENTS_PER_MATRIX * problem.batch):
        return "the matrices are too few for a block each"
    if header == "bisection" and problem.columns <= MOST_ROTATED_ALONE:
        return "Jacobi's method is quicker for so few columns"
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
    if problem.batch < teams.LONG_STACK or teams.fits_a_thread("elimination", problem):
        return "elimination is quicker for a short stack, and for matrices that fit in a thread"
    return None


_SUMMARIES = {
    "elimination": "LU and Cholesky factors of up to 128 rows, and the solutions, inverses and determinants from them.",
    "householder": "QR of small matrices and stacks of them.",
    "bisection": "Eigenvalues or singular values alone, for up to 128 rows or columns.",
    "jacobi": "`eigh` and `svd` for up to 128 rows or columns.",
}


def _of_teams(name: str, header: str) -> Algorithm:
    return Algorithm(name, "bespoke", _by_teams, _SUMMARIES[name], (header,), functools.partial(_drawback, header))


_ELIMINATION, _BISECTION = _of_teams("elimination", "elimination"), _of_teams("bisection", "bisection")
_GAUSS_JORDAN = Algorithm(
    "gauss_jordan", "bespoke", _gauss_jordan, "Inverses of long stacks of up to 32 rows, with a row in each lane.",
    drawback=_for_elimination,
)  # fmt: skip
#: By routine.
ALGORITHMS: dict[str, tuple[Algorithm, ...]] = {
    **dict.fromkeys(("lu", "solve", "det", "slogdet"), (_ELIMINATION,)),
    "inv": (_GAUSS_JORDAN, _ELIMINATION),
    "cholesky": (_of_teams("elimination", "cholesky"),),
    **dict.fromkeys(("qr", "reflect"), (_of_teams("householder", "householder"),)),
    **{routine: (_BISECTION, _of_teams("jacobi", routine)) for routine in ("eigh", "svd")},
}
