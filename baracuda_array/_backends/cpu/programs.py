"""Maps and reductions with NumPy. A program's values are whole arrays that broadcast against its extents."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ..._core import dtypes, reduce_ops
from ..._core.dtypes import DType, HostArray
from ..._core.host_memory import numpy_view
from ..._core.layout import memory_order
from ..._core.preferences import Preferences
from ..._planning.plan import Declined, Plan
from ..._planning.program import Instruction, Opcode, Program

#: Computes one instruction from the launch's operands and the values of its arguments.
_Step: TypeAlias = Callable[..., Any]


def cast(x: HostArray, dtype: DType) -> HostArray:
    """`x` in `dtype`. A complex number gives its real part, and bfloat16 goes by way of float32."""
    if x.dtype.kind == "c" and dtypes.kind(dtype) not in "bc":
        x = x.real
    if dtypes.bfloat16 in (x.dtype, dtype) and x.dtype != dtype:
        x = x.astype(np.float32)
    return x.astype(dtype, copy=False)


def _view(program: Program, access: Instruction, operands: Sequence[Any]) -> HostArray:
    """What a load or store touches: its box, with length one along the axes on which it does not move."""
    box = access.box or [(0, n) for n in program.extents]
    start = access.offset + sum(low * stride for (low, _), stride in zip(box, access.strides, strict=True))
    shape = [high - low if stride else 1 for (low, high), stride in zip(box, access.strides, strict=True)]
    return numpy_view(operands[access.slot] + start * access.dtype.itemsize, access.dtype, shape, access.strides)


def _in_box(program: Program, instruction: Instruction, contents: Any) -> HostArray:
    guarded = program.guarded_axes(instruction)
    lengths = (1,) * len(program.extents) if np.ndim(contents) == 0 else contents.shape
    shape = [program.extents[axis] if axis in guarded else n for axis, n in enumerate(lengths)]
    box = tuple(slice(*bounds) if axis in guarded else slice(None) for axis, bounds in enumerate(instruction.box))
    whole = np.zeros(shape, instruction.dtype)
    whole[box] = contents
    return whole


def _positions(program: Program, index: Instruction) -> Any:
    terms = [np.arange(n) * step if step else [0] for n, step in zip(program.extents, index.strides, strict=True)]
    return sum(np.ix_(*terms), index.offset)


def _bound(program: Program, bound: Instruction, operands: Sequence[Any], index: HostArray) -> HostArray:
    good = (index >= -bound.length) & (index < bound.length)
    inside = _in_box(program, bound._replace(dtype=dtypes.bool_), True) if bound.box else np.True_
    if bound.slot >= 0 and (bad := ~good & inside).any():
        first = np.broadcast_to(index, bad.shape)[bad][0]
        numpy_view(operands[bound.slot], dtypes.int64, (2,), (1,))[:] = first.astype(dtypes.int64), 1
    return np.where(good & inside, index.astype(dtypes.int64) % bound.length, -1)


def _gather(program: Program, gather: Instruction, operands: Sequence[Any], places: HostArray) -> HostArray:
    positions, exists = np.broadcast_arrays(_positions(program, gather) + places * gather.step, places >= 0)
    result, picked = np.zeros(exists.shape, gather.dtype), positions[exists]
    if picked.size:
        low, size = int(picked.min()), gather.dtype.itemsize
        span = numpy_view(operands[gather.slot] + low * size, gather.dtype, (int(picked.max()) - low + 1,), (1,))
        result[exists] = span[picked - low]
    return result


def _reduce(program: Program, instruction: Instruction, x: HostArray) -> Any:
    kept, op = program.kept, instruction.op
    x = np.broadcast_to(x, program.extents)
    if op.positional:
        order = memory_order(program.code[instruction.args[1]].strides[kept:])
        result = op.numpy(x.transpose(*range(kept), *(kept + axis for axis in order)).reshape(*x.shape[:kept], -1))
    else:
        result = op.numpy(x, axis=tuple(range(kept, x.ndim)))
    return np.reshape(result, x.shape[:kept] + (1,) * (x.ndim - kept))


def _scan(program: Program, op: Any, x: HostArray) -> Any:
    running = np.cumprod if op is reduce_ops.prod else np.cumsum
    return running(np.broadcast_to(x, program.extents), axis=-1, dtype=x.dtype)


def _fold(op: Any, elements: Sequence[HostArray]) -> Any:
    stacked = np.stack(np.broadcast_arrays(*elements), axis=-1)
    return op.numpy(stacked) if op.positional else op.numpy(stacked, axis=(-1,))


def _step(program: Program, instruction: Instruction) -> _Step:
    do, dtype, op = instruction.do, instruction.dtype, instruction.op
    if do is Opcode.LOAD and instruction.box:
        return lambda operands: _in_box(program, instruction, _view(program, instruction, operands))
    if do is Opcode.APPLY and op.widens(program.code[instruction.args[-1]].dtype):
        return lambda _, *args: op.numpy(*(arg.astype(np.float32) for arg in args))
    steps: dict[Opcode, _Step] = {
        Opcode.LOAD: lambda operands: _view(program, instruction, operands),
        Opcode.SCALAR: lambda operands: np.frombuffer(operands[instruction.slot], dtype).reshape(()),
        Opcode.INDEX: lambda _: _positions(program, instruction),
        Opcode.INSIDE: lambda _: _in_box(program, instruction, True),
        Opcode.BOUND: lambda operands, index: _bound(program, instruction, operands, index),
        Opcode.GATHER: lambda operands, places: _gather(program, instruction, operands, places),
        Opcode.CAST: lambda _, x: cast(x, dtype),
        Opcode.APPLY: lambda _, *args: op.numpy(*args),
        Opcode.FOLD: lambda _, *args: _fold(op, args),
        Opcode.REDUCE: lambda _, x, *position: _reduce(program, instruction, x),
        Opcode.SCAN: lambda _, x: _scan(program, op, x),
        Opcode.STORE: lambda _, x: x,
    }
    return steps[do]


def _writes_directly(program: Program) -> bool:
    """Whether the program ends in a ufunc that can write the only store's memory itself."""
    *_, last, store = program.code
    if (
        program.flags()
        or len(program.select(Opcode.STORE)) > 1
        or last.do is not Opcode.APPLY
        or store.args != (len(program.code) - 2,)
    ):
        return False
    return isinstance(last.op.numpy, np.ufunc) and program.code[last.args[-1]].dtype not in dtypes.HALVES


def _needless_casts(program: Program) -> list[int]:
    """The widenings of integers that only a sum reads. NumPy widens as it adds, without a copy of the operand."""
    code = program.code
    others = {arg for i in code if i.do is not Opcode.REDUCE or i.op is not reduce_ops.sum for arg in i.args}
    casts = (
        n for n in program.numbers(Opcode.CAST) if n not in others and code[n].dtype in (dtypes.int64, dtypes.uint64)
    )
    return [n for n in casts if dtypes.kind(code[code[n].args[0]].dtype) in "biu"]


def plan(descriptor: Program, preferences: Preferences) -> Plan:
    """The plan for a map or a reduction."""
    if descriptor.select(Opcode.CROSS):
        raise Declined("it reduces along two axes in turn")
    code, direct = descriptor.code, _writes_directly(descriptor)
    steps = [(_step(descriptor, i), i.args, i.dtype) for i in (code[:-2] if direct else code)]
    for n in _needless_casts(descriptor):
        steps[n] = (lambda _, x: x, code[n].args, code[code[n].args[0]].dtype)
    # NumPy finds a position without being given an array of them.
    read = {arg for i in code for arg in i.args[: 1 if i.do is Opcode.REDUCE else None]}
    for n in set(descriptor.numbers(Opcode.INDEX)) - read:
        steps[n] = (lambda _: 0, (), code[n].dtype)
    stores = [(n, i) for n, i in enumerate(code) if i.do is Opcode.STORE]

    def run(stream: int, operands: Sequence[Any]) -> None:
        values: list[HostArray] = []
        with np.errstate(all="ignore"):
            for step, args, dtype in steps:
                values.append(cast(np.asarray(step(operands, *[values[arg] for arg in args])), dtype))
            if direct:
                code[-2].op.numpy(*[values[arg] for arg in code[-2].args], out=_view(descriptor, code[-1], operands))
            else:
                for n, store in stores:
                    _view(descriptor, store, operands)[...] = values[n]

    sku = "reduce.numpy" if descriptor.reduces else "map.numpy"
    return Plan.of_runner(sku, descriptor.precision(), run).checking(descriptor.flags())
