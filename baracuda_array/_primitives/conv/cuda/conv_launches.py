"""What the convolutions that use no tensor cores share: their kernels' arguments, and a weight's gradient in shares."""

import math
from collections.abc import Sequence

from ...._backends.cuda.runtime import kernel
from ...._backends.cuda.runtime.driver import Driver, Geometry
from ...._backends.cuda.runtime.kernel import Arguments, ceil_div
from ...._core import dtypes
from ...._core.preferences import Preferences
from ...._planning.plan import BOUNDARY, Executable, Plan, Runner, round_to_boundary
from ..descriptor import ConvDescriptor
from .conv_staging import epilogue_constants, wrap_plan

THREADS = 256
#: The shares of a weight's gradient take no more than this many bytes.
MOST_SHARE_BYTES = 32 << 20


def reach(problem: ConvDescriptor) -> int:
    """A bound on the indices and offsets within the arrays, with their padding."""
    return max(problem.largest_index, *(kernel.reach(*tensor[:2]) for tensor in problem.tensors))


def arguments_for(problem: ConvDescriptor, most: int) -> Arguments:
    """The addresses, and indices that also reach `most`. `source` is the operand that the taps move over."""
    source, result = "y" if problem.role == "input_gradient" else "x", problem.order[2]
    declarations = {source: "const T* source", result: "void* result" if result == "w" else "T* result"}
    return Arguments.of(problem.operands, most, reach(problem), **declarations)


def add_taps(arguments: Arguments, problem: ConvDescriptor, others: Sequence[int]) -> None:
    """Add what kernels/conv/taps.cuh reads, with further Extents for `others`."""
    for name in "xwy":
        arguments.index(f"{name}_strides", getattr(problem, name).strides)
    arguments.indices(padding=problem.padding, dilation=problem.dilation)
    arguments.extents([*problem.x.shape[2:], *problem.y.shape[2:], *problem.w.shape[2:], *problem.stride, *others])


def build(
    driver: Driver, sku: str, skeleton: str, arguments: Arguments, problem: ConvDescriptor, constants: dict[str, int],
    launch: Geometry,
) -> Executable:  # fmt: skip
    """A kernel that knows the dtype, the role and the epilogue."""
    roles = {"BACKWARD": problem.role == "input_gradient", "WEIGHT_GRADIENT": problem.role == "weight_gradient"}
    constants = {"THREADS": THREADS, "SPACE": len(problem.stride), **roles, **epilogue_constants(problem), **constants}
    return kernel.build(driver, sku, skeleton, arguments, constants, [launch], T=problem.dtype)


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

    def around(executable: Executable, own_workspace: bool) -> Runner:
        add = _adder(driver, problem, shares)

        def run(stream: int, operands: Sequence[int]) -> None:
            x, y, w, workspace = operands
            executable.run(stream, (x, y, workspace, workspace + room)[: 4 if own_workspace else 3])
            add(stream, (workspace, w))

        return run

    return wrap_plan(core, "", room, around)


def _adder(driver: Driver, problem: ConvDescriptor, shares: int) -> Runner:
    size, members = math.prod(problem.w.shape), min(32, kernel.floor_power_of_two(shares // 4))
    arguments = Arguments.reaching(size * shares)
    arguments.pointers("const void* parts", "T* result")
    arguments.indices(size=size, shares=shares, members=members, lanes=THREADS // members)
    constants = {"THREADS": THREADS, "ACROSS": True}
    geometry = Geometry("add_shares", (ceil_div(size * members, THREADS), 1), THREADS)
    return kernel.build(driver, "conv.add_shares", "conv/shares", arguments, constants, [geometry], T=problem.dtype).run
