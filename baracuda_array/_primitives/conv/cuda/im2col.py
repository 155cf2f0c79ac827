"""Convolutions as cuBLASLt's products of the weight with a matrix of windows, a chunk of its rows at a time."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...._backends.cuda.runtime import kernel
from ...._backends.cuda.runtime.driver import Driver, Geometry
from ...._backends.cuda.runtime.kernel import VECTOR_BYTES, ceil_div
from ...._backends.cuda.vendor.cublas import LONGEST_BATCH, Gemm, Matrix, first_candidate
from ...._core import dtypes
from ...._core.preferences import Preferences
from ...._planning.operands import Tensor
from ...._planning.plan import Declined, Executable, Plan, Precision, is_tf32, round_to_boundary
from ...matmul import cuda as matmul
from ..descriptor import ConvDescriptor
from . import conv_launches
from .conv_launches import THREADS, share_bytes, with_shares
from .conv_staging import with_channels_last, with_epilogue

#: The bytes of a chunk. A variant has chunks that stay in the L2 cache.
CHUNK, SMALL_CHUNK = 128 << 20, 24 << 20
#: Groups with fewer channels than this on both sides make products that are too thin.
FEWEST_CHANNELS = 16
#: To stay within max_workspace_bytes a problem is cut into no more chunks than this.
MOST_CHUNKS = 1024


class _Operand(NamedTuple):
    """A batch of row-major matrices, which a product may take transposed."""

    rows: int
    columns: int
    leading: int
    batch_stride: int
    transposed: bool = False

    @property
    def T(self) -> _Operand:
        return self._replace(transposed=True)

    def column_major(self) -> Matrix:
        return Matrix(self.columns, self.rows, *self[2:])


class _Planner(NamedTuple):
    """Plans for arrays that are dense and aligned."""

    driver: Driver
    preferences: Preferences
    #: The bytes that a chunk may take, and that the library may.
    chunk: int
    scratch: int

    def product(
        self, problem: ConvDescriptor, count: int, operands: Sequence[_Operand], *, wide: bool = False,
        chunked: bool = False
    ) -> tuple[Callable[..., None], int]:  # fmt: skip
        """What takes a stream and the addresses of a, b, `a @ b` and a workspace; and the size of that.

        The result is `wide` if it has the dtype of the sums. If `chunked`, the matrices start at any row or batch.
        """
        dtype = problem.dtype
        a, b, c = (x.column_major() for x in operands)
        sizes = (dtype.itemsize, dtype.itemsize, (dtypes.compute_dtype(dtype) if wide else dtype).itemsize)
        steps = (math.gcd(x.leading * chunked, x.batch_stride * (chunked or count > 1)) for x in (b, a, c))
        alignments = tuple(math.gcd(16, step * size) for step, size in zip(steps, sizes, strict=True))
        gemm = Gemm(dtype, count, b, a, c, alignments, is_tf32(dtype, self.preferences), wide=wide)
        multiply, workspace, _ = first_candidate(self.driver, gemm, self.scratch)
        # Row-major `a @ b` is column-major `b.T @ a.T`.
        return lambda stream, a, b, c, scratch: multiply(stream, b, a, c, scratch), workspace

    def plan(self, problem: ConvDescriptor, kind: str, prepare: Callable[[], Executable], workspace: int) -> Plan:
        precision = Precision.of_products(problem.dtype, tf32=is_tf32(problem.dtype, self.preferences))
        return Plan(f"conv.im2col.{problem.role}.{kind}", precision, prepare, workspace)

    def pointwise(self, problem: ConvDescriptor) -> Plan:
        """One product of the arrays as they lie: for each group if channels are last, and else for each sample."""
        samples, inputs = problem.x.shape[:2]
        outputs, positions, shares = problem.y.shape[1], math.prod(problem.y.shape[2:]), 1
        if _has_channels_last(problem):
            count, (x, w, y) = problem.groups, _matrices(problem, samples * positions)
            operands = {"forward": (x, w.T, y), "input_gradient": (y, w, x), "weight_gradient": (y.T, x, w)}
        else:
            count, shares = samples, samples if problem.role == "weight_gradient" else 1
            x, y = (_Operand(n, positions, positions, n * positions) for n in (inputs, outputs))
            w = _Operand(outputs, inputs, inputs, outputs * inputs * (shares > 1))
            operands = {"forward": (w, x, y), "input_gradient": (w.T, y, x), "weight_gradient": (y, x.T, w)}
        multiply, scratch = self.product(problem, count, operands[problem.role], wide=shares > 1)
        in_order = problem.role == ("forward" if _has_channels_last(problem) else "input_gradient")

        def run(stream: int, addresses: Sequence[int]) -> None:
            a, b, c, workspace = addresses if scratch else (*addresses, 0)
            multiply(stream, *((a, b) if in_order else (b, a)), c, workspace)

        return with_shares(self.driver, problem, shares, self.plan(problem, "1x1", lambda: Executable(run), scratch))

    def gathering(self, problem: ConvDescriptor) -> Plan:
        """The forward role, or the weight's gradient, of which each chunk gives a share."""
        size, rows = problem.dtype.itemsize, math.prod(problem.y.shape) // problem.y.shape[1]
        row_bytes, forward = _columns(problem) * size, problem.role == "forward"
        step = ceil_div(rows, self._chunks(rows * row_bytes, rows))
        chunks = [(first, min(step, rows - first)) for first in range(0, rows, step)]
        products = {}
        for count in {count for _, count in chunks}:
            x, w, y = _matrices(problem, count)
            operands, wide = (x, w.T, y) if forward else (y.T, x, w), not forward and len(chunks) > 1
            products[count] = self.product(problem, problem.groups, operands, wide=wide, chunked=len(chunks) > 1)
        room = round_to_boundary(step * row_bytes)
        y_step, w_step = problem.y.shape[1] * size, share_bytes(problem)

        def prepare() -> Executable:
            bare = problem._replace(role="forward")
            movers = {count: _mover(self.driver, bare, count, count) for count in products}
            work = [(first, _encode_index(first), movers[count].run, products[count][0]) for first, count in chunks]

            def run(stream: int, addresses: Sequence[int]) -> None:
                x, other, result, windows = addresses
                for share, (first, encoded, gather, multiply) in enumerate(work):
                    gather(stream, (x, windows, encoded))
                    if forward:
                        multiply(stream, windows, other, result + first * y_step, windows + room)
                    else:
                        multiply(stream, other + first * y_step, windows, result + share * w_step, windows + room)

            return Executable(run, movers[step].source)

        plan = self.plan(problem, self._name, prepare, room + max(scratch for _, scratch in products.values()))
        return with_shares(self.driver, problem, 1 if forward else len(chunks), plan)

    def scattering(self, problem: ConvDescriptor) -> Plan:
        """The input's gradient. A chunk is a run of lines of x, which are its samples and first spatial axis, and
        takes the windows of every line of y that reaches it."""
        (samples, _, x_lines, *x_rest), (_, outputs, y_lines, *y_rest) = problem.x.shape, problem.y.shape
        stride, padding, reach = problem.stride[0], problem.padding[0], (problem.w.shape[2] - 1) * problem.dilation[0]
        lines, x_line, y_line = samples * x_lines, math.prod(x_rest), math.prod(y_rest)
        row_bytes = _columns(problem) * dtypes.compute_dtype(problem.dtype).itemsize

        def first_line(line: int, shift: int) -> int:
            """Of y, whose window starts no more than `shift` before a line of x."""
            sample, i = divmod(line, x_lines)
            return sample * y_lines + min(y_lines, max(0, ceil_div(i + padding - shift, stride)))

        step = ceil_div(lines, self._chunks(samples * y_lines * y_line * row_bytes, lines))
        # All chunks have one size, so the last ones may redo some of the work before them.
        starts = [min(start, lines - step) for start in range(0, lines, step)]
        needed = max(1, *(first_line(start + step - 1, -1) - first_line(start, reach) for start in starts))
        rows = [min(first_line(start, reach), samples * y_lines - needed) * y_line for start in starts]
        x, w, y = _matrices(problem, needed * y_line)
        multiply, scratch = self.product(problem, problem.groups, (y, w, x), wide=True, chunked=any(rows))
        room = round_to_boundary(x.rows * row_bytes)

        def prepare() -> Executable:
            mover, y_step = _mover(self.driver, problem, x.rows, step * x_line), outputs * problem.dtype.itemsize
            firsts = zip(rows, starts, strict=True)
            work = [(row * y_step, _encode_index(row), _encode_index(start * x_line)) for row, start in firsts]

            def run(stream: int, addresses: Sequence[int]) -> None:
                w, y, *others = addresses
                for shift, row, first in work:
                    multiply(stream, y + shift, w, others[-1], others[-1] + room)
                    mover.run(stream, (*others, row, first))

            return Executable(run, mover.source)

        return self.plan(problem, self._name, prepare, room + scratch)

    @property
    def _name(self) -> str:
        return "small_chunks" if self.chunk <= SMALL_CHUNK else "chunks"

    def _chunks(self, nbytes: int, most: int) -> int:
        return min(most, ceil_div(nbytes, self.chunk))


_encode_index = functools.partial(dtypes.encode, dtype=dtypes.int64, caller="conv")


def _columns(problem: ConvDescriptor) -> int:
    return problem.groups * math.prod(problem.w.shape[1:])


def _matrices(problem: ConvDescriptor, rows: int) -> tuple[_Operand, _Operand, _Operand]:
    """For each group, `rows` windows of x, then w, and then `rows` positions of y."""
    window, outputs = math.prod(problem.w.shape[1:]), problem.y.shape[1] // problem.groups
    x, y = (_Operand(rows, n, n * problem.groups, n) for n in (window, outputs))
    return x, _Operand(outputs, window, window, outputs * window), y


def _mover(driver: Driver, problem: ConvDescriptor, rows: int, positions: int) -> Executable:
    """Gathers `rows` windows, or for an input's gradient sums them into `positions` of x."""
    backward, (_, channels, *taps), columns = problem.role == "input_gradient", problem.w.shape, _columns(problem)
    width = math.gcd(
        channels, VECTOR_BYTES // (dtypes.compute_dtype(problem.dtype) if backward else problem.dtype).itemsize
    )
    items = positions * (problem.x.shape[1] if backward else columns) // width
    arguments = kernel.Arguments.reaching(conv_launches.reach(problem), rows * columns)
    arguments.pointers(*["const T* bias"] * problem.bias, "T* x", "void* windows")
    for name in ("first_row", "first")[: 1 + backward]:
        arguments.scalar(name, dtypes.int64)
    arguments.indices(items=items, columns=columns)
    w = Tensor.with_channels_last((problem.groups, channels, *taps))
    y = Tensor.with_channels_last((problem.y.shape[0], 1, *problem.y.shape[2:]))
    conv_launches.add_taps(arguments, problem._replace(w=w, y=y), (channels // width, problem.groups))
    geometry = Geometry("move", (ceil_div(items, THREADS), 1), THREADS)
    return conv_launches.build(driver, "conv.im2col", "conv/im2col", arguments, problem, {"WIDTH": width}, geometry)


def _has_channels_last(problem: ConvDescriptor) -> bool:
    return all(tensor.lies_as(Tensor.with_channels_last(tensor.shape)) for tensor in problem.tensors)


def _has_planes(problem: ConvDescriptor) -> bool:
    """Whether a product for each sample suits arrays that are row-major."""
    if problem.groups > 1 or problem.x.shape[0] > LONGEST_BATCH:
        return False
    # Each sample gives a share of a weight's gradient, and those can outweigh copies of the operands.
    if problem.role == "weight_gradient" and problem.x.shape[0] * share_bytes(problem) > problem.traffic()[0]:
        return False
    return all(tensor.is_row_major for tensor in problem.tensors)


def _is_pointwise(problem: ConvDescriptor) -> bool:
    """Whether x is its own matrix of windows."""
    one_tap = max(problem.w.shape[2:] + problem.stride) == 1 and not any(problem.padding)
    return one_tap and problem.x.shape[2:] == problem.y.shape[2:]


def _build_plan(planner: _Planner, problem: ConvDescriptor) -> Plan:
    driver = planner.driver
    if _is_pointwise(problem):
        if _has_planes(problem):
            return with_epilogue(driver, problem, planner.pointwise)
        core = planner.pointwise
    elif problem.role == "input_gradient":
        return with_channels_last(driver, problem, planner.scattering)
    else:
        core = planner.gathering
    return with_epilogue(driver, problem, lambda bare: with_channels_last(driver, bare, core))


def drawback(problem: ConvDescriptor, preferences: Preferences) -> str | None:
    """See Algorithm."""
    thin = problem.groups > 1 and max(problem.x.shape[1], problem.y.shape[1]) < FEWEST_CHANNELS * problem.groups
    return f"its groups have fewer than {FEWEST_CHANNELS} channels" if thin else None


def build(driver: Driver, problem: ConvDescriptor, preferences: Preferences) -> Plan:
    """The plan with the largest chunks that the workspace has room for."""
    if dtypes.kind(problem.dtype) not in "fc":
        raise Declined(f"it has no {problem.dtype} products")
    limit, planner = preferences.max_workspace_bytes, _Planner(driver, preferences, CHUNK, matmul.DEFAULT_WORKSPACE)
    whole = problem.products // problem.y.shape[1] * problem.groups * problem.dtype.itemsize
    if limit is not None:
        planner = planner._replace(
            chunk=max(1, min(CHUNK, limit), whole // MOST_CHUNKS), scratch=min(planner.scratch, limit // 8)
        )
    plan = _build_plan(planner, problem)
    while limit is not None and plan.workspace_size > limit and planner.chunk > max(1, 2 * whole // MOST_CHUNKS):
        planner = planner._replace(chunk=planner.chunk // 2)
        plan = _build_plan(planner, problem)
    if not _is_pointwise(problem) and min(whole, planner.chunk) > SMALL_CHUNK:
        plan.variants = functools.partial(_with_small_chunks, planner, problem)
    return plan


def _with_small_chunks(planner: _Planner, problem: ConvDescriptor) -> list[Plan]:
    try:
        return [_build_plan(planner._replace(chunk=SMALL_CHUNK), problem)]
    except Declined:
        return []
