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
from .descriptor import RESULTS, SmallDescriptor

#: The limits of a matrix's shorter side, for Householder's QR and for the other routines.
MOST_REFLECTORS, MOST_ORDER = 256, 128
#: The most elements that a team holds. A block is quicker than calls of the library for so many elements for each
#: matrix of the stack, where a narrow matrix counts as WARP columns.
MOST_ELEMENTS, ELEMENTS_PER_MATRIX = 1 << 22, 1 << 15
#: A bound on the shared memory of a team's notes for each unit of its order, and on that of a block's reduction.
NOTE_BYTES, REDUCTION_BYTES = 56, 512
#: What a lane keeps of a column while it reflects it.
KEPT_BYTES = 64
#: With its matrices in the workspace, a launch has so many blocks for each multiprocessor.
WORKSPACE_BLOCKS = 2
#: The block of the kernel that has a row in each lane, and the most right-hand sides that a lane holds beside it.
LANE_THREADS, MOST_LANE_SIDES = 64, 4
#: Up to this order, Jacobi's method is as quick as a reduction to three diagonals or two, but for the eigenvectors of a
#: long stack.
MOST_UNREDUCED = 8
#: Beyond these orders the library's eigenvectors are quicker on an H100, for a short stack and for a long one.
MOST_CHASED = 64, 96
#: So are its routines for squares that leave room for one block on a multiprocessor, or for none.
CROWDED_BYTES, LONE_BYTES = 96 << 10, 192 << 10


def leave_to_a_forced_library(preferences: Preferences) -> None:
    """Decline if the user has asked for cuSOLVER, which the composite calls."""
    if "cusolver" in (preferences.backend, preferences.algorithm):
        raise Declined("the library has been asked for")


def _arguments(problem: SmallDescriptor, workspace: int = 0) -> kernel.Arguments:
    _, _, batch, m, n, width, a_strides, b_strides = problem
    inputs = [((m, n), a_strides), (problem.b_shape, b_strides)]
    reaches = [kernel.reach((batch, *shape), strides) for shape, strides in inputs if strides]
    sizes = [batch * math.prod(shape) for _, shape in problem.shapes().values()]
    arguments = kernel.Arguments.of(problem.operands, *reaches, *sizes)
    arguments.workspace(workspace > 0)
    arguments.indices(
        batch=batch, rows=m, columns=n, width=width, a_strides=a_strides, b_strides=b_strides or a_strides
    )
    return arguments


def _build(
    driver: Driver, sku: str, header: str, problem: SmallDescriptor, arguments: kernel.Arguments,
    constants: dict[str, int], geometry: Geometry,
) -> Executable:  # fmt: skip
    constants = constants | {routine.upper(): routine == problem.routine for routine in RESULTS}
    types = {"T": problem.dtype, "Real": dtypes.real_part(problem.dtype)}
    return kernel.build(driver, sku, f"linalg/{header}", arguments, constants, [geometry], **types)


def _constants(problem: SmallDescriptor, team: teams.Teams) -> dict[str, int]:
    routine, _, _, m, n, width, a_strides, b_strides = problem
    constants = {"LANES": team.lanes, "GROUP": team.group, "THREADS": team.threads, "ORDER": team.order}
    sizes = {"ROWS": m, "COLUMNS": n, "BREADTH": width, "FIRST_AREA": team.areas[0], "SECOND_AREA": team.areas[1]}
    sizes |= {"A_LIES": how_it_lies((m, n), a_strides), "B_LIES": how_it_lies(problem.b_shape, b_strides or a_strides)}
    constants |= {name: value if team.lanes == 1 else 0 for name, value in sizes.items()}
    depth = ceil_div(team.rows, team.group)
    kept = depth if team.lanes == 1 else min(depth, KEPT_BYTES // problem.dtype.itemsize)
    constants |= {"KEPT": kept, "TALL": kept < depth}
    return constants | {"VECTORS": routine in ("eigh", "svd") and width > 0}


def _by_teams(driver: Driver, header: str, problem: SmallDescriptor, preferences: Preferences) -> Plan:
    leave_to_a_forced_library(preferences)
    routine, dtype, batch, m, n, width, *_ = problem
    most = MOST_REFLECTORS if header == "householder" else MOST_ORDER
    if min(m, n) > most or teams.held_elements(header, problem) > MOST_ELEMENTS:
        raise Declined(f"it takes matrices of up to {most} rows or columns, and {MOST_ELEMENTS} elements")
    if header == ("bisection" if width else "implicit_qr"):
        raise Declined("it computes no vectors" if width else "no vectors are wanted")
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
        arguments = _arguments(problem, workspace)
        arguments.indices(pitches=team.pitches, areas=team.areas)
        constants = _constants(problem, team) | {"SHARED_AREAS": in_shared, "ONE_TURN": blocks * per_block >= batch}
        geometry = Geometry("each_matrix", (blocks, 1), team.threads, shared)
        return _build(driver, sku, header, problem, arguments, constants, geometry)

    return Plan(sku, Precision.of_sums(dtype), prepare, workspace)


def _drawback(header: str, problem: SmallDescriptor, preferences: Preferences) -> str | None:
    routine, dtype, batch, m, n, width, *_ = problem
    held, is_long = teams.held_elements(header, problem), batch >= teams.LONG_STACK
    if routine == "solve" and width > MOST_ORDER:
        return "the library solves for many right-hand sides at once"
    if max(held, WARP * max(m, n)) > ELEMENTS_PER_MATRIX * batch:
        return "the matrices are too few for a block each"
    if header in ("bisection", "implicit_qr") and n <= (teams.MOST_ROTATED if width and is_long else MOST_UNREDUCED):
        return "Jacobi's method is quicker for so few columns"
    if header in ("elimination", "cholesky"):
        is_large = m == n and held * dtype.itemsize > (
            CROWDED_BYTES if batch > teams.CROWDED or width >= n else LONE_BYTES
        )
    elif header == "svd":
        is_large = batch == 1 and n * n * dtype.itemsize > LONE_BYTES
    else:
        is_large = header in ("eigh", "implicit_qr") and n > MOST_CHASED[is_long]
    return "the library is quicker for so many rows" if is_large else None


def _lane_rows(driver: Driver, problem: SmallDescriptor, preferences: Preferences) -> Plan:
    leave_to_a_forced_library(preferences)
    routine, dtype, batch, n, _, width, *_ = problem
    sides = width if routine == "solve" else 0
    if n > WARP or sides > MOST_LANE_SIDES:
        raise Declined(f"it takes up to {WARP} rows and {MOST_LANE_SIDES} right-hand sides")
    order = max(8, kernel.ceil_power_of_two(n))
    blocks, sku = ceil_div(batch * order, LANE_THREADS), f"linalg.lane_rows.{routine}.{order}"
    grid.check(blocks)

    def prepare() -> Executable:
        constants = {"THREADS": LANE_THREADS, "ORDER": order, "BREADTH": sides}
        geometry = Geometry("lane_rows", (blocks, 1), LANE_THREADS)
        return _build(driver, sku, "lane_rows", problem, _arguments(problem), constants, geometry)

    return Plan(sku, Precision.of_sums(dtype), prepare)


def _for_a_thread(problem: SmallDescriptor, preferences: Preferences) -> str | None:
    return "each matrix fits in a thread" if teams.fits_a_thread("elimination", problem) else None


_SUMMARIES = {
    "gauss_jordan": "Inverses of up to 32 rows, with a row in each lane's registers.",
    "lane_rows": "Solutions, determinants and Cholesky factors of up to 32 rows, with a row in each lane's registers.",
    "elimination": "LU and Cholesky factors and what is made from them: in a thread if tiny, and up to 128 rows.",
    "householder": "QR of small matrices and stacks of them.",
    "bisection": "Eigenvalues or singular values alone, for up to 128 rows or columns.",
    "implicit_qr": "Eigenvectors for up to 64 rows, or 96 in a long stack, from the tridiagonal form.",
    "jacobi": "Singular vectors for up to 128 rows or columns, and `eigh` and `svd` of the tiniest matrices.",
}


def _of_teams(name: str, header: str) -> Algorithm:
    return Algorithm(name, "bespoke", _by_teams, _SUMMARIES[name], (header,), functools.partial(_drawback, header))


_ELIMINATION, _BISECTION = _of_teams("elimination", "elimination"), _of_teams("bisection", "bisection")
_GAUSS_JORDAN, _LANE_ROWS = (
    Algorithm(name, "bespoke", _lane_rows, _SUMMARIES[name], drawback=_for_a_thread)
    for name in ("gauss_jordan", "lane_rows")
)
#: By routine.
ALGORITHMS: dict[str, tuple[Algorithm, ...]] = {
    "lu": (_ELIMINATION,),
    **dict.fromkeys(("solve", "det", "slogdet"), (_LANE_ROWS, _ELIMINATION)),
    "inv": (_GAUSS_JORDAN, _ELIMINATION),
    "cholesky": (_LANE_ROWS, _of_teams("elimination", "cholesky")),
    **dict.fromkeys(("qr", "reflect"), (_of_teams("householder", "householder"),)),
    "eigh": (_BISECTION, _of_teams("implicit_qr", "implicit_qr"), _of_teams("jacobi", "eigh")),
    "svd": (_BISECTION, _of_teams("jacobi", "svd")),
}
