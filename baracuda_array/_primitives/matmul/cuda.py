"""Algorithms for matrix products: kernels for a few rows and for small matrices, cuBLASLt, and a tiled kernel."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from ..._backends.cuda.runtime import grid, kernel
from ..._backends.cuda.runtime.driver import Driver, Geometry
from ..._backends.cuda.runtime.kernel import (
    VECTOR_BYTES,
    WARP,
    Arguments,
    ceil_div,
    ceil_power_of_two,
    floor_power_of_two,
)
from ..._backends.cuda.vendor import cublas
from ..._backends.cuda.vendor.cublas import LONGEST_BATCH, Candidate, Gemm, Matrix, first_candidate
from ..._core import dtypes
from ..._core.layout import Strides, merge_axes
from ..._core.preferences import Preferences
from ..._planning.plan import Algorithm, Declined, Executable, Plan, Precision, Runner, is_bespoke_forced, is_tf32
from .descriptor import MatmulDescriptor, how_it_lies, lies_by_rows

#: What NVIDIA recommends for Hopper.
DEFAULT_WORKSPACE = 32 << 20
#: Batch axes that one stride cannot describe take a call each; past this many, our kernel's one launch is quicker.
MOST_CALLS = 1024
TUNED_CANDIDATES = 8
THREADS = 256
#: The rows, and a block's columns, of `few_rows`. On an H100 the library draws level between 16 rows and 32.
FEW_ROWS, COLUMNS = 8, 16
#: It takes matrices with columns this long, and with so many elements for each multiprocessor.
SHORTEST_COLUMN, FEWEST_ELEMENTS = 256, 2048
#: Longer columns need enough blocks to fill the GPU, where the library would split them.
LONE_COLUMN_BYTES = 8 << 10
#: The loads of a column that a lane has in flight, and the most warps of a block.
UNROLL, MOST_WARPS = 4, 16
#: For float32 and for half precision: the fewest warps of a block, and the largest blocks on a multiprocessor.
FEWEST_WARPS, RESIDENT = (8, 4), (1, 2)
#: The longest side of the matrices of `small_stacks`, and the fewest that repay a kernel for their shape. On an H100
#: the library draws level at half that side in half precision and for complex numbers.
SMALL_SIDE, LONG_STACK = 32, 4096
#: Its block, the side of a thread's patch, and the shared memory that a block aims at and can have.
STACK_THREADS, PATCH, STAGED_BYTES, MOST_STAGED_BYTES = 128, 4, 16 << 10, 48 << 10


def _column_major(rows: int, columns: int, strides: Sequence[int], batch_stride: int) -> Matrix:
    """The transpose of a matrix as the library describes it, since row-major `a @ b` is column-major `b.T @ a.T`."""
    down, along = strides
    if batch_stride >= 0:
        if lies_by_rows((rows, columns), (down, along)):
            return Matrix(columns, rows, max(down, columns), batch_stride)
        if lies_by_rows((columns, rows), (along, down)):
            return Matrix(rows, columns, max(along, rows), batch_stride, transposed=True)
    raise Declined(f"an operand has strides {tuple(strides)}, and neither its rows nor its columns are contiguous")


class _Calls(NamedTuple):
    """A batch of products as calls of the library, each of which steps through its matrices with one stride."""

    #: The rows of each matrix of `a`, and its strides.
    m: int
    a_strides: Strides
    #: The matrices of a call, and the steps between those of a, b and c.
    matrices: int
    steps: Strides
    #: For each call, the byte offsets of a, b and c.
    offsets: list[list[int]]


def _calls(problem: MatmulDescriptor) -> _Calls:
    m, a_strides, itemsize = problem.m, problem.a_strides[-2:], problem.dtype.itemsize
    c_strides = tuple(math.prod(problem.batch[axis + 1 :]) * m * problem.n for axis in range(len(problem.batch)))
    runs = merge_axes(problem.batch, problem.a_strides[:-2], problem.b_strides[:-2], c_strides)
    if runs:
        count, a_step, b_step, _ = runs[-1]
        if not b_step and m * count <= cublas.LONGEST and (m == 1 or a_step == m * a_strides[0]):
            # Matrices that follow each other in memory and share `b` are one tall matrix.
            m, a_strides = m * count, (a_step // m, a_strides[1])
            runs.pop()
    longest = runs.pop(runs.index(max(runs))) if runs else (1, 0, 0, 0)
    count, steps = longest[0], longest[1:]
    parts = ceil_div(count, LONGEST_BATCH)
    if parts * math.prod(run[0] for run in runs) > MOST_CALLS:
        raise Declined(f"broadcasting the batch axes {problem.batch} would take too many calls")
    # Equal parts of a long batch; the last may redo a few matrices of the one before.
    part = ceil_div(count, parts)
    starts = [[tuple(min(i * part, count - part) * step for step in steps) for i in range(parts)]]
    starts += [[tuple(i * stride for stride in strides) for i in range(length)] for length, *strides in runs]
    offsets = [[sum(column) * itemsize for column in zip(*one, strict=True)] for one in itertools.product(*starts)]
    return _Calls(m, a_strides, part, steps, offsets)


def _cublaslt(driver: Driver, problem: MatmulDescriptor, preferences: Preferences) -> Plan:
    if dtypes.kind(problem.dtype) not in "fc":
        raise Declined(f"it has no {problem.dtype} products")
    n, k = problem.n, problem.k
    m, a_strides, matrices, (a_step, b_step, c_step), calls = _calls(problem)
    shifts = zip((*problem.alignments, 0), *calls, strict=True)
    a_alignment, b_alignment, c_alignment = (math.gcd(16, *offsets) for offsets in shifts)

    tf32 = is_tf32(problem.dtype, preferences)
    a, b = _column_major(m, k, a_strides, a_step), _column_major(k, n, problem.b_strides[-2:], b_step)
    alignments = b_alignment, a_alignment, c_alignment
    gemm = Gemm(problem.dtype, matrices, b, a, Matrix(n, m, n, c_step), alignments, tf32, problem.bias)
    limit = DEFAULT_WORKSPACE if preferences.max_workspace_bytes is None else preferences.max_workspace_bytes
    sku = f"{'linear' if problem.bias else 'matmul'}.cublaslt.{'nt'[a.transposed]}{'nt'[b.transposed]}"
    precision = Precision.of_products(problem.dtype, tf32=tf32)

    def plan_of(candidate: Candidate, sku: str) -> Plan:
        multiply, workspace_size, queued = candidate

        def run(stream: int, operands: Sequence[int]) -> None:
            a, b, c, workspace = operands if workspace_size else (*operands, 0)
            for a_shift, b_shift, c_shift in calls:
                multiply(stream, b + b_shift, a + a_shift, c + c_shift, workspace)

        def run_with_bias(stream: int, operands: Sequence[int]) -> None:
            a, b, bias, c, workspace = operands if workspace_size else (*operands, 0)
            multiply(stream, b, a, c, workspace, bias)

        runner: Runner = run_with_bias if problem.bias else run
        if len(calls) == 1:
            runner = queued(runner, ["b", "a", *["bias"] * problem.bias, "c", *["workspace"] * bool(workspace_size)])
        return Plan.of_runner(sku, precision, runner, workspace_size)

    plan = plan_of(first_candidate(driver, gemm, limit), sku)
    plan.variants = lambda: (
        plan_of(candidate, f"{sku}.{rank}")
        for rank, candidate in enumerate(cublas.library(driver).candidates(gemm, limit, TUNED_CANDIDATES)[1:], 2)
    )
    return plan


def _few_rows(driver: Driver, problem: MatmulDescriptor, preferences: Preferences) -> Plan:
    dtype, m, n, k = problem.dtype, math.prod(problem.batch) * problem.m, problem.n, problem.k
    if m > FEW_ROWS:
        raise Declined(f"there are more than {FEW_ROWS} rows")
    if dtype not in (*dtypes.HALVES, dtypes.float32):
        raise Declined(f"it has no {dtype} products")
    rows, (a_stride, a_along), *_ = _calls(problem)
    if rows != m:
        raise Declined("the rows are not one matrix, or have several matrices to multiply")
    width, (b_along, b_stride) = VECTOR_BYTES // dtype.itemsize, problem.b_strides[-2:]
    steps = k, a_stride * (m > 1), b_stride * (n > 1)
    if (a_along, b_along) != (1, 1) or any(problem.alignments) or any(step % width for step in steps):
        raise Declined("the operands do not lie along the inner axis in aligned runs of 16 bytes")
    blocks, is_half = ceil_div(n, COLUMNS), dtype in dtypes.HALVES
    fills = k * dtype.itemsize <= LONE_COLUMN_BYTES or 4 * blocks >= 3 * driver.multiprocessors
    is_large = k >= SHORTEST_COLUMN and n * k >= FEWEST_ELEMENTS * driver.multiprocessors
    if not ((fills and is_large) or is_bespoke_forced("few_rows", preferences)):
        raise Declined("the matrix is too small or too narrow")
    grid.check(blocks)
    wanted = floor_power_of_two(driver.multiprocessors * MOST_WARPS * 3 // 2 // blocks)
    warps = min(max(wanted, FEWEST_WARPS[is_half]), ceil_div(k, 4 * width * UNROLL), MOST_WARPS)
    sku = f"{'linear' if problem.bias else 'matmul'}.few_rows"

    def prepare() -> Executable:
        arguments = Arguments.of(problem.operands, m * n, FEW_ROWS * abs(a_stride) + k, n * abs(b_stride) + k)
        arguments.indices(m=m, n=n, k=k, a_stride=a_stride, b_stride=b_stride)
        constants = {"WIDTH": width, "ROWS": FEW_ROWS if is_half else ceil_power_of_two(m), "UNROLL": UNROLL}
        constants |= {"THREADS": MOST_WARPS * WARP, "RESIDENT": RESIDENT[is_half], "BIAS": problem.bias}
        geometry = Geometry("few_rows", (blocks, 1), warps * WARP)
        return kernel.build(driver, sku, "matmul/few_rows", arguments, constants, [geometry], T=dtype)

    return Plan(sku, Precision.of_products(dtype), prepare)


def _small_stacks(driver: Driver, problem: MatmulDescriptor, preferences: Preferences) -> Plan:
    dtype, batch, m, n, k, a_strides, b_strides, _, bias = problem
    if m > SMALL_SIDE:
        # Each row of a tall matrix is a matrix of its own.
        batch, m = (*batch, m), 1
        a_strides, b_strides = (*a_strides[:-1], 0, a_strides[-1]), (*b_strides[:-2], 0, *b_strides[-2:])
    runs = merge_axes(batch, a_strides[:-2], b_strides[:-2]) or [(1, 0, 0)]
    if bias or max(n, k) > (SMALL_SIDE if m == problem.m else 2 * PATCH) or len(runs) > 1:
        raise Declined("it takes small matrices at even steps, and no bias")
    ((matrices, a_step, b_step),) = runs
    if matrices < LONG_STACK * (1 if m == problem.m else 16) and not is_bespoke_forced("small_stacks", preferences):
        raise Declined("the matrices are too few")
    is_costly = dtype in dtypes.HALVES or dtypes.kind(dtype) == "c"
    if is_costly and 8 * m * n * k > SMALL_SIDE**3 and not is_bespoke_forced("small_stacks", preferences):
        raise Declined(f"the library is as quick for these {dtype} matrices")
    down, along = ceil_div(m, PATCH), ceil_div(n, PATCH)
    a_bytes, b_bytes, c_bytes = (
        (size | 1) * dtype.itemsize for size in (m * (k | (down > 1)), k * n, m * (n | (down > 1)))
    )
    each = a_bytes * bool(a_step) + b_bytes * bool(b_step) + c_bytes
    room = (MOST_STAGED_BYTES - a_bytes * (not a_step) - b_bytes * (not b_step) - 32) // each
    if room < 1:
        raise Declined("the matrices do not fit in shared memory")
    # A block takes whole turns of a patch for each thread, if one fits. On its way in, each element takes a register.
    turn = max(1, STACK_THREADS // (down * along))
    count = min(room, turn * max(1, STAGED_BYTES * min(dtype.itemsize, 4) // 4 // (turn * each)))
    blocks, sku = ceil_div(matrices, count), "matmul.small_stacks"
    grid.check(blocks)

    def prepare() -> Executable:
        left, right = (a_step, *a_strides[-2:]), (b_step, *b_strides[-2:])
        reaches = kernel.reach((matrices + count, m, k), left), kernel.reach((matrices + count, k, n), right)
        arguments = Arguments.of(problem.operands, matrices * m * n, *reaches)
        arguments.indices(batch=matrices, a_strides=left, b_strides=right)
        constants = {"ROWS": m, "COLUMNS": n, "INNER": k, "MATRICES": count, "THREADS": STACK_THREADS}
        constants |= {"PATCH_ROWS": ceil_div(m, down), "PATCH_COLUMNS": ceil_div(n, along)}
        constants |= {"A_LIES": how_it_lies((m, k), left), "B_LIES": how_it_lies((k, n), right)}
        constants |= {"ONE_A": not a_step, "ONE_B": not b_step}
        geometry = Geometry("small_stacks", (blocks, 1), STACK_THREADS)
        return kernel.build(driver, sku, "matmul/small_stacks", arguments, constants, [geometry], T=dtype)

    return Plan(sku, Precision.of_products(dtype), prepare)


def _tiled_matmul(driver: Driver, problem: MatmulDescriptor, preferences: Preferences) -> Plan:
    if problem.bias:
        raise Declined("it adds no bias")
    tile = 64 if min(problem.m, problem.n) > 32 else 16
    sku = f"matmul.tiled.{tile}"

    def prepare() -> Executable:
        dtype, batch, m, n, k, a_strides, b_strides, *_ = problem
        reaches = kernel.reach((*batch, m, k), a_strides), kernel.reach((*batch, k, n), b_strides)
        arguments = Arguments.of(problem.operands, math.prod(batch) * m * n, k, *reaches)
        blocks = math.prod(batch) * ceil_div(m, tile) * ceil_div(n, tile)
        arguments.indices(m=m, n=n, k=k, blocks=blocks)
        arguments.indices(batch=batch or (1,), a_strides=a_strides, b_strides=b_strides)
        constants = {"BATCH_RANK": len(batch), "TILE": tile, "THREADS": THREADS}
        geometry = Geometry("matmul", grid.fold_blocks(blocks), THREADS)
        return kernel.build(driver, sku, "matmul/matmul", arguments, constants, [geometry], T=dtype)

    return Plan(sku, Precision.of_products(problem.dtype), prepare)


ALGORITHMS = (
    Algorithm(
        "few_rows", "bespoke", _few_rows,
        "Up to 8 rows times a large matrix that lies as the weight of `linear` does, in float32 or half precision.",
    ),
    Algorithm(
        "small_stacks", "bespoke", _small_stacks,
        "Thousands of matrices of up to 32 rows and columns, or a very tall matrix times a tiny one.",
    ),
    Algorithm(
        "cublaslt", "cublas", _cublaslt,
        "Floating-point products, with any bias in the epilogue. A large matrix times a vector fuses as a sum instead.",
    ),
    Algorithm("tiled_matmul", "bespoke", _tiled_matmul, "Other dtypes, and whatever cuBLASLt declines."),
)  # fmt: skip
