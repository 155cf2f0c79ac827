"""Copies that a plan makes of its operands, in the layout that its kernels want, and clearing memory."""

import itertools
import math

from ...._core import dtypes, scalar_ops
from ...._core.dtypes import DType
from ...._core.layout import memory_order, merge_axes
from ...._core.preferences import DEFAULT_PREFERENCES
from ...._planning.operands import Tensor
from ...._planning.plan import Plan, Runner
from ...._planning.program import Instruction, Opcode, Program
from ...._planning.selection import first_plan
from ..runtime.driver import Driver
from . import maps


def _map_plan(driver: Driver, program: Program) -> Plan:
    return first_plan([algorithm.on(driver) for algorithm in maps.ALGORITHMS], program, DEFAULT_PREFERENCES)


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
    code = [Instruction(Opcode.LOAD, dtype, slot=0, strides=reads, box=box)]
    if padded:
        code += [Instruction(Opcode.INSIDE, dtypes.bool_, box=box), Instruction(Opcode.SCALAR, dtype, slot=2)]
        code.append(Instruction(Opcode.APPLY, dtype, (1, 0, 2), scalar_ops.where))
    code.append(Instruction(Opcode.STORE, dtype, (len(code) - 1,), slot=1, strides=writes))
    program = Program(extents, len(extents), tuple(code), (source.alignment, target.alignment, *[None] * padded))
    run, zero = _map_plan(driver, program).compile().run, bytes(dtype.itemsize)
    return (lambda stream, addresses: run(stream, (*addresses, zero))) if padded else run


def clear(driver: Driver, stream: int, address: int, nbytes: int) -> None:
    """Store zeros in so many aligned bytes, a multiple of 8."""
    word = dtypes.uint64
    code = (Instruction(Opcode.SCALAR, word, slot=1), Instruction(Opcode.STORE, word, (0,), slot=0, strides=(1,)))
    plan = _map_plan(driver, Program((nbytes // 8,), 1, code, (0, None)))
    plan.compile().run(stream, (address, bytes(8)))
