"""How many threads work on one matrix, and where they keep it. kernels/linalg/team.cuh has the other side.

A *kernel* here is the name of a header in that folder.
"""

import math
from typing import NamedTuple

from ...._backends.cuda.runtime.kernel import WARP, ceil_div, ceil_power_of_two, floor_power_of_two
from .descriptor import SmallDescriptor

#: A thread for each matrix takes a kernel for each shape, which only a stack of so many repays.
LONG_STACK = 512
#: The most registers that such a thread's matrices take. Its Jacobi sweeps are unrolled, so it takes few columns.
MOST_WORDS, MOST_ROTATED = 100, 4
#: The block of single threads, and that of teams within a warp.
SINGLE_THREADS, WARP_THREADS = 128, 64
MOST_THREADS = 1024
#: The elements of a column that a lane takes. A short stack is quicker with more lanes, up to SHORT_STACK_GROUP for the
#: rows of a square.
DEPTH, SHORT_STACK_DEPTH, SHORT_STACK_GROUP = 16, 4, 8
#: From about so many matrices, blocks share a multiprocessor, and smaller ones are quicker.
CROWDED = 128
#: In a long stack, the columns that a group reflects.
COLUMNS_PER_GROUP = 4
#: The elements of a matrix for each thread of a block that eliminates.
ELIMINATED, SHORT_STACK_ELIMINATED = 32, 8
#: A thread of a warp has no more elements than this, which bounds its shared memory.
MOST_PER_LANE = 64


class Teams(NamedTuple):
    """The constants of these names in the kernels."""

    lanes: int
    group: int
    #: Bounds on the shorter side and on the rows.
    order: int
    rows: int
    #: For both areas, the elements from one column to the next, and in all.
    pitches: tuple[int, ...]
    areas: tuple[int, ...]

    @property
    def threads(self) -> int:
        """Those of a block."""
        return SINGLE_THREADS if self.lanes == 1 else WARP_THREADS if self.lanes <= WARP else self.lanes


def held_shapes(kernel: str, problem: SmallDescriptor) -> list[tuple[int, int]]:
    """The matrices in a team's two areas."""
    routine, _, _, m, n, width, *_ = problem
    if kernel == "svd":
        return [(n, n), (m, max(n, width))]
    if kernel == "eigh":
        return [(n, n), (n, width)]
    if kernel == "implicit_qr":
        return [(n, n + 1), (0, 0)]
    return [(m, n if routine == "reflect" else n + width), (0, 0)]


def held_elements(kernel: str, problem: SmallDescriptor) -> int:
    """The elements of those matrices."""
    return sum(map(math.prod, held_shapes(kernel, problem)))


def fits_a_thread(kernel: str, problem: SmallDescriptor) -> bool:
    """Whether each matrix gets a single thread."""
    if kernel in ("bisection", "implicit_qr") or (kernel in ("eigh", "svd") and problem.columns > MOST_ROTATED):
        return False
    return held_elements(kernel, problem) * problem.dtype.itemsize <= 4 * MOST_WORDS and problem.batch >= LONG_STACK


def _size_class(n: int, least: int) -> int:
    return max(least, ceil_power_of_two(n) if n <= WARP else 16 * ceil_div(n, 16))


def _groups(kernel: str, rows: int, columns: int, order: int, batch: int) -> tuple[int, int]:
    """The lanes of a group, and the groups that a team would like."""
    is_short = batch < LONG_STACK
    if kernel == "eigh":
        return min(WARP, ceil_power_of_two(order // 2)), order // (2 if is_short else 8)
    if kernel in ("elimination", "cholesky"):
        group, each = min(WARP, ceil_power_of_two(rows)), SHORT_STACK_ELIMINATED if is_short else ELIMINATED
        return group, floor_power_of_two(rows * columns // (group * each))
    groups = order // 2 if kernel == "svd" else min(columns, 128) // (1 if is_short else COLUMNS_PER_GROUP)
    depth = max(SHORT_STACK_DEPTH, order // SHORT_STACK_GROUP) if is_short else min(DEPTH, order)
    if is_short and batch > CROWDED and kernel != "svd":
        depth = min(DEPTH, 2 * depth)
    return min(WARP, ceil_power_of_two(ceil_div(rows, depth)), floor_power_of_two(MOST_THREADS // groups)), groups


def choose(kernel: str, problem: SmallDescriptor) -> Teams:
    """The teams for a problem. Nearby sizes get the same constants, and so share a kernel."""
    shapes, shorter = held_shapes(kernel, problem), min(problem.rows, problem.columns)
    if fits_a_thread(kernel, problem):
        return Teams(1, 1, shorter, problem.rows, (0, 0), tuple([max(1, m * n) for m, n in shapes]))
    is_short = problem.batch < LONG_STACK
    least = 16 if is_short else 8
    rows, columns = (_size_class(max(side), least) for side in zip(*shapes, strict=True))
    order = _size_class(shorter, least)
    columns = order if kernel == "implicit_qr" else columns
    group, groups = _groups(kernel, rows, columns, order, problem.batch)
    lanes = max(group * groups, min(2 * WARP, ceil_power_of_two(rows * columns // MOST_PER_LANE)), WARP * is_short)
    # Double-precision complex columns need more registers than the largest block has.
    most = MOST_THREADS // (2 if problem.dtype.itemsize == 16 else 1)
    lanes = ceil_power_of_two(lanes) if lanes <= WARP else min(most, WARP * ceil_div(lanes, WARP))
    if kernel == "svd":
        shapes[0] = group * ceil_div(order, group), problem.columns
    # These keep the lanes of a warp in different banks: groups on different columns, or lanes along a row or diagonal.
    if kernel in ("svd", "householder") and group < WARP:
        pitches = [group * (ceil_div(m, group) | 1) for m, _ in shapes]
    elif kernel in ("bisection", "implicit_qr"):
        pitches = [group * (ceil_div(m, group) | 1) + (group > 4) for m, _ in shapes]
    else:
        pitches = [m + m % 2 if kernel == "eigh" else m | 1 for m, _ in shapes]
    first, second = (pitch * n for pitch, (_, n) in zip(pitches, shapes, strict=True))
    padding = (lanes - first - second) % WARP if lanes < WARP else 0
    return Teams(lanes, group, order, rows, tuple(pitches), (first, second + padding))
