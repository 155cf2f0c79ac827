"""What the algorithms for convolutions put around their own launches: copies of operands, and the epilogue."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from ..._core import dtypes, scalar_ops
from ..._core.context import DEFAULT_PREFERENCES
from ..._core.dtypes import DType
from ..._core.layout import memory_order, merge_axes
from ..._planning.conv import ACTIVATIONS, Convolution, Tensor
from ..._planning.plan import Executable, Plan, Runner, first_plan
from ..._planning.program import Do, Instruction, Program
from . import kernel, maps
from .driver import Driver, Geometry

THREADS = 256
#: Each part of a workspace starts at a multiple of this.
BOUNDARY = 256


def rounded(nbytes: int) -> int:
    """The room that a part of a workspace takes."""
    return kernel.ceil_div(nbytes, BOUNDARY) * BOUNDARY


def copier(driver: Driver, dtype: DType, source: Tensor, target: Tensor) -> Runner:
    """Compile a copy into a dense `target`, whose axes may be shorter than those of `source`, or longer by zeros.

    The runner takes the two addresses.
    """
    runs: list[tuple[int, ...]] = []
    filled: list[int] = []
    for padded, group in itertools.groupby(memory_order(target.strides), lambda a: target.shape[a] > source.shape[a]):
        axes = list(group)
        columns = [tuple(values[axis] for axis in axes) for values in (target.shape, source.strides, target.strides)]
        new = list(zip(*columns, strict=True)) if padded else merge_axes(*columns)
        runs += new
        filled += [source.shape[axis] for axis in axes] if padded else [run[0] for run in new]
    extents, reads, writes = zip(*(runs or [(1, 0, 0)]), strict=True)
    padded = math.prod(filled) < math.prod(extents)
    box = tuple((0, n) for n in filled) * padded
    code = [Instruction(Do.LOAD, dtype, slot=0, strides=reads, box=box)]
    if padded:
        code += [Instruction(Do.INSIDE, dtypes.bool_, box=box), Instruction(Do.SCALAR, dtype, slot=2)]
        code.append(Instruction(Do.APPLY, dtype, (1, 0, 2), scalar_ops.where))
    code.append(Instruction(Do.STORE, dtype, (len(code) - 1,), slot=1, strides=writes))
    program = Program(extents, len(extents), tuple(code), (source.alignment, target.alignment, *[None] * padded))
    run, zero = first_plan(maps.algorithms(driver), program, DEFAULT_PREFERENCES).compile().run, bytes(dtype.itemsize)
    return (lambda stream, addresses: run(stream, (*addresses, zero))) if padded else run


def with_channels_last(
    driver: Driver, problem: Convolution, build: Callable[[Convolution], Plan], multiples: tuple[int, int] = (1, 1)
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
    for slot, (given, wanted) in enumerate(zip(problem.operands, inner.operands, strict=True)):
        if not given.lies_as(wanted):
            moves.append((slot, size, given, wanted))
            size += rounded(math.prod(wanted.shape) * problem.dtype.itemsize)
    last = len(problem.operands) - 1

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

    return _wrapped(build(inner), ".staged", size, around) if moves else build(inner)


def with_epilogue(driver: Driver, problem: Convolution, build: Callable[[Convolution], Plan]) -> Plan:
    """The plan of `build`, which is given no bias and no activation. A further launch applies them."""
    if not problem.bias and not problem.activation:
        return build(problem)

    def around(core: Executable, own_workspace: bool) -> Runner:
        finish, end = _epilogue(driver, problem), 3 + problem.bias

        def run(stream: int, operands: Sequence[int]) -> None:
            core.run(stream, (*operands[:2], *operands[end - 1 :]))
            finish(stream, operands[2:end])

        return run

    return _wrapped(build(problem._replace(bias=False, activation=None)), "", 0, around)


def _wrapped(core: Plan, suffix: str, workspace: int, around: Callable[[Executable, bool], Runner]) -> Plan:
    def prepare() -> Executable:
        executable = core.compile()
        return Executable(around(executable, core.workspace_size > 0), executable.source)

    plan = Plan(core.sku + suffix, core.precision, prepare, workspace + core.workspace_size)
    plan.variants = lambda: (_wrapped(variant, suffix, workspace, around) for variant in core.variants())
    return plan


def _epilogue(driver: Driver, problem: Convolution) -> Runner:
    shape, strides, _ = problem.tensors[-1]
    size, channels = math.prod(shape), shape[1]
    run = strides[1] if channels > 1 else size
    width = math.gcd(16 // problem.dtype.itemsize, channels if run == 1 else run)
    arguments = kernel.Arguments(wide=size >= kernel.NARROW_INDEX_LIMIT)
    for declaration in ["const T* bias"] * problem.bias + ["T* result"]:
        arguments.pointer(declaration)
    sizes = {"packs": size // width, "run": run // width, "channels": channels // width if run == 1 else channels}
    for name, value in sizes.items():
        arguments.index(name, value)
    constants = {"THREADS": THREADS, "WIDTH": width, "ACROSS": run == 1} | epilogue_constants(problem)
    source = kernel.source("conv_epilogue", arguments, [problem.dtype], constants, kernel.typedefs(T=problem.dtype))
    geometry = Geometry("finish", (kernel.ceil_div(size // width, THREADS), 1), THREADS)
    return kernel.executable(driver, "conv.epilogue", source, arguments, [geometry]).run


def epilogue_constants(problem: Convolution) -> dict[str, int]:
    """BIAS, and ACTIVATION for kernels/activation.cuh."""
    return {"BIAS": problem.bias, "ACTIVATION": ACTIVATIONS.index(problem.activation)}
