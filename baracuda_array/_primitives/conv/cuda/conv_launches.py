"""What the convolutions that use no tensor cores share: their kernels' arguments, and a weight's gradient in shares."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ...._backends.cuda.runtime import kernel
from ...._backends.cuda.runtime.driver import Driver, Geometry
from ...._backends.cuda.runtime.kernel import Arguments, ceil_div
from ...._core import dtypes
from ...._core.preferences import Preferences
from ...._planning.plan import BOUNDARY, Executable, Plan, round_to_boundary
from ..descriptor import ConvDescriptor
from .conv_staging import epilogue_constants

THREADS = 256
#: The shares of a weight's gradient take no more than this many bytes.
MOST_SHARE_BYTES = 32 << 20


def arguments_for(problem: ConvDescriptor, most: int) -> Arguments:
    """No fields yet, and indices that reach over the arrays with their padding, and up to `most`."""
    reaches = (kernel.reach(*tensor[:2]) for tensor in problem.tensors)
    return Arguments.reaching(most, problem.largest_index, *reaches)


def add_operands(arguments: Arguments, problem: ConvDescriptor) -> None:
    """Add the addresses. `source` is the operand that the taps move over."""
    source, result = "y" if problem.role == "input_gradient" else "x", problem.order[2]
    declarations = {source: "const T* source", result: "void* result" if result == "w" else "T* result"}
    arguments.operands(problem.operands, **declarations)


def add_taps(arguments: Arguments, problem: ConvDescriptor, others: Sequence[int]) -> None:
    """Add what kernels/conv/taps.cuh reads, with further Extents for `others`."""
    for name in "xwy":
        arguments.index(f"{name}_strides", getattr(problem, name).strides)
    arguments.indices(padding=problem.padding, dilation=problem.dilation)
    arguments.extents([*problem.x.shape[2:], *problem.y.shape[2:], *problem.w.shape[2:], *problem.stride, *others])


def source(skeleton: str, arguments: Arguments, problem: ConvDescriptor, constants: dict[str, int]) -> str:
    """A kernel that knows the dtype, the role and the epilogue."""
    roles = {"BACKWARD": problem.role == "input_gradient", "WEIGHT_GRADIENT": problem.role == "weight_gradient"}
    constants = {"THREADS": THREADS, "SPACE": len(problem.stride), **roles, **epilogue_constants(problem), **constants}
    return kernel.source(skeleton, arguments, [problem.dtype], constants, kernel.typedefs(T=problem.dtype))


def share_bytes(problem: ConvDescriptor) -> int:
    """Of one share of a weight's gradient, which is laid out like the weight."""
    return math.prod(problem.w.shape) * dtypes.compute_dtype(problem.dtype).itemsize


def affordable_shares(problem: ConvDescriptor, preferences: Preferences, wanted: int) -> int:
    """As many of the `wanted` shares as the workspace has room for. One needs none."""
    limit = MOST_SHARE_BYTES if preferences.max_workspace_bytes is None else preferences.max_workspace_bytes
    return max(1, min(wanted, (min(limit, MOST_SHARE_BYTES) // BOUNDARY * BOUNDARY) // share_bytes(problem)))


def with_shares(driver: Driver, problem: ConvDescriptor, shares: int, core: Plan) -> Plan:
    """`core` gives this many `shares` as its result, and a further launch adds them. One share is the result itself."""
    if shares == 1:
        return core
    room = round_to_boundary(shares * share_bytes(problem))

    def prepare() -> Executable:
        executable, add = core.compile(), _adder(driver, problem, shares)

        def run(stream: int, operands: Sequence[int]) -> None:
            x, y, w, workspace = operands
            executable.run(stream, (x, y, workspace, workspace + room)[: 4 if core.workspace_size else 3])
            add(stream, (workspace, w))

        return Executable(run, executable.source)

    return Plan(core.sku, core.precision, prepare, room + core.workspace_size)


def _adder(driver: Driver, problem: ConvDescriptor, shares: int) -> Callable[[int, Sequence[int]], None]:
    size, members = math.prod(problem.w.shape), min(32, kernel.floor_power_of_two(shares // 4))
    arguments = Arguments.reaching(size * shares)
    arguments.pointers("const void* parts", "T* result")
    arguments.indices(size=size, shares=shares, members=members, lanes=THREADS // members)
    constants = {"THREADS": THREADS, "ACROSS": True}
    text = kernel.source("conv/shares", arguments, [problem.dtype], constants, kernel.typedefs(T=problem.dtype))
    geometry = Geometry("add_shares", (ceil_div(size * members, THREADS), 1), THREADS)
    return kernel.executable(driver, "conv.add_shares", text, arguments, [geometry]).run
