"""What the algorithms for convolutions put around their own launches: copies of operands, and the epilogue."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from ...._backends.cuda.fused.copier import copier
from ...._backends.cuda.runtime import kernel
from ...._backends.cuda.runtime.driver import Driver, Geometry
from ...._backends.cuda.runtime.kernel import VECTOR_BYTES
from ...._planning.operands import Tensor
from ...._planning.plan import Executable, Plan, Runner, round_to_boundary
from ..descriptor import ACTIVATIONS, ConvDescriptor

THREADS = 256


def with_channels_last(
    driver: Driver,
    problem: ConvDescriptor,
    build: Callable[[ConvDescriptor], Plan],
    multiples: tuple[int, int] = (1, 1),
) -> Plan:
    """The plan of `build`, which is given only dense, aligned, channels-last arrays. Others go through the workspace.

    Without groups, the channels of x and of y are padded with zeros to these `multiples`.
    """
    inputs, outputs = problem.x.shape[1], problem.y.shape[1]
    if problem.groups == 1:
        inputs, outputs = inputs + -inputs % multiples[0], outputs + -outputs % multiples[1]
    x, w, y = problem.x.shape, problem.w.shape, problem.y.shape
    shapes = {"x": (x[0], inputs, *x[2:]), "w": (outputs, inputs // problem.groups, *w[2:])}
    shapes["y"] = (y[0], outputs, *y[2:])
    tensors: dict[str, Any] = {name: Tensor.with_channels_last(shape) for name, shape in shapes.items()}
    inner = problem._replace(**tensors)
    size, moves = 0, []
    for slot, (given, wanted) in enumerate(zip(problem.views, inner.views, strict=True)):
        if not given.lies_as(wanted):
            moves.append((slot, size, given, wanted))
            size += round_to_boundary(math.prod(wanted.shape) * problem.dtype.itemsize)
    last = len(problem.views) - 1

    def around(core: Executable, own_workspace: bool) -> Runner:
        before = [(slot, at, copier(driver, problem.dtype, *pair)) for slot, at, *pair in moves if slot != last]
        after = [(at, copier(driver, problem.dtype, *pair[::-1])) for slot, at, *pair in moves if slot == last]

        def run(stream: int, operands: Sequence[int]) -> None:
            *addresses, workspace = operands
            for slot, at, copy in before:
                copy(stream, (addresses[slot], workspace + at))
                addresses[slot] = workspace + at
            for at, _ in after:
                addresses[last] = workspace + at
            core.run(stream, [*addresses, workspace + size] if own_workspace else addresses)
            for at, copy in after:
                copy(stream, (workspace + at, operands[last]))

        return run

    return wrap_plan(build(inner), ".staged", size, around) if moves else build(inner)


def with_epilogue(driver: Driver, problem: ConvDescriptor, build: Callable[[ConvDescriptor], Plan]) -> Plan:
    """The plan of `build`, which is given no bias and no activation. A further launch applies them."""
    if not problem.bias and not problem.activation:
        return build(problem)

    def around(core: Executable, own_workspace: bool) -> Runner:
        finish, end = _epilogue(driver, problem), 3 + problem.bias

        def run(stream: int, operands: Sequence[int]) -> None:
            core.run(stream, (*operands[:2], *operands[end - 1 :]))
            finish(stream, operands[2:end])

        return run

    return wrap_plan(build(problem._replace(bias=False, activation=None)), "", 0, around)


def wrap_plan(core: Plan, suffix: str, workspace: int, around: Callable[[Executable, bool], Runner]) -> Plan:
    """`core` and its variants, run by what `around` makes of an executable and of whether that takes a workspace."""

    def prepare() -> Executable:
        executable = core.compile()
        return Executable(around(executable, core.workspace_size > 0), executable.source)

    plan = Plan(core.sku + suffix, core.precision, prepare, workspace + core.workspace_size)
    plan.variants = lambda: (wrap_plan(variant, suffix, workspace, around) for variant in core.variants())
    return plan


def _epilogue(driver: Driver, problem: ConvDescriptor) -> Runner:
    shape, strides, _ = problem.tensors[-1]
    size, channels = math.prod(shape), shape[1]
    run = strides[1] if channels > 1 else size
    width = math.gcd(VECTOR_BYTES // problem.dtype.itemsize, channels if run == 1 else run)
    arguments = kernel.Arguments.reaching(size)
    arguments.pointers(*["const T* bias"] * problem.bias, "T* result")
    arguments.indices(packs=size // width, run=run // width, channels=channels // width if run == 1 else channels)
    constants = {"THREADS": THREADS, "WIDTH": width, "ACROSS": run == 1} | epilogue_constants(problem)
    geometry = Geometry("finish", (kernel.ceil_div(size // width, THREADS), 1), THREADS)
    return kernel.build(driver, "conv.epilogue", "conv/epilogue", arguments, constants, [geometry], T=problem.dtype).run


def epilogue_constants(problem: ConvDescriptor) -> dict[str, int]:
    """BIAS, and ACTIVATION for kernels/gemm/activation.cuh."""
    return {"BIAS": problem.bias, "ACTIVATION": ACTIVATIONS.index(problem.activation)}
