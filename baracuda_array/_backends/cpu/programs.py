"""Maps and reductions with NumPy. A program's values are whole arrays that broadcast against its extents."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ..._core import dtypes, reduce_ops
from ..._core.dtypes import HostArray
from ..._core.host_memory import numpy_view
from ..._core.layout import memory_order
from ..._core.preferences import Preferences
from ..._planning.plan import Declined, Plan
from ..._planning.program import Instruction, Opcode, Program
from .operations import apply, cast, reduce, ufunc_of, widens_as_it_goes

#: Computes one instruction from the launch's operands and the values of its arguments.
_Step: TypeAlias = Callable[..., Any]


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


def set_fault(address: int, bad: HostArray) -> None:
    """Report the first of the `bad` indices in the flag at `address`."""
    numpy_view(address, dtypes.int64, (2,), (1,))[:] = bad[:1].astype(np.int64)[0], 1


def _bound(program: Program, check: Instruction, operands: Sequence[Any], index: HostArray) -> HostArray:
    inside = _in_box(program, check, True) != 0 if check.box else True
    index, counts = np.broadcast_arrays(index, inside)
    good = (index >= -check.length) & (index < check.length)
    if check.slot >= 0 and (bad := index[counts & ~good]).size:
        set_fault(operands[check.slot], bad)
    return np.where(counts & good, index.astype(np.int64) % max(check.length, 1), -1)


def _gather(program: Program, gather: Instruction, operands: Sequence[Any], index: HostArray) -> HostArray:
    places, exists = np.broadcast_arrays(_positions(program, gather) + index * gather.step, index >= 0)
    result = np.zeros(places.shape, gather.dtype)
    if (chosen := places[exists]).size:
        low, high = int(chosen.min()), int(chosen.max())
        source = numpy_view(operands[gather.slot] + low * result.itemsize, gather.dtype, (high - low + 1,), (1,))
        result[exists] = source[chosen - low]
    return result


def _reduce(program: Program, instruction: Instruction, x: HostArray) -> Any:
    kept, op = program.kept, instruction.op
    x = np.broadcast_to(x, program.extents)
    order = memory_order(program.code[instruction.args[1]].strides[kept:]) if op.positional else range(x.ndim - kept)
    result = reduce(op, x, tuple(kept + axis for axis in order))
    return np.reshape(result, x.shape[:kept] + (1,) * (x.ndim - kept))


def _scan(program: Program, op: Any, x: HostArray) -> Any:
    running = np.cumprod if op is reduce_ops.prod else np.cumsum
    return running(np.broadcast_to(x, program.extents), axis=-1, dtype=x.dtype)


def _fold(op: Any, elements: Sequence[HostArray]) -> Any:
    stacked = np.stack(np.broadcast_arrays(*elements), axis=-1)
    return reduce(op, stacked, (stacked.ndim - 1,))


def _step(program: Program, instruction: Instruction) -> _Step:
    do, dtype, op = instruction.do, instruction.dtype, instruction.op
    if do is Opcode.LOAD and instruction.box:
        return lambda operands: _in_box(program, instruction, _view(program, instruction, operands))
    steps: dict[Opcode, _Step] = {
        Opcode.LOAD: lambda operands: _view(program, instruction, operands),
        Opcode.BOUND: lambda operands, index: _bound(program, instruction, operands, index),
        Opcode.GATHER: lambda operands, index: _gather(program, instruction, operands, index),
        Opcode.SCALAR: lambda operands: np.frombuffer(operands[instruction.slot], dtype).reshape(()),
        Opcode.INDEX: lambda _: _positions(program, instruction),
        Opcode.INSIDE: lambda _: _in_box(program, instruction, True),
        Opcode.CAST: lambda _, x: cast(x, dtype),
        Opcode.APPLY: lambda _, *args: apply(op, args),
        Opcode.FOLD: lambda _, *args: _fold(op, args),
        Opcode.REDUCE: lambda _, x, *position: _reduce(program, instruction, x),
        Opcode.SCAN: lambda _, x: _scan(program, op, x),
        Opcode.STORE: lambda _, x: x,
    }
    return steps[do]


def _last_ufunc(program: Program) -> Any:
    """The ufunc in which the program ends, if that can write the only store's memory itself; else None."""
    *_, last, store = program.code
    if program.flags() or len(program.select(Opcode.STORE)) > 1:
        return None
    if last.do is not Opcode.APPLY or store.args != (len(program.code) - 2,):
        return None
    return ufunc_of(last.op, program.code[last.args[-1]].dtype)


def _needless_casts(program: Program) -> list[int]:
    """The casts that only reductions read, and that those do without."""
    code = program.code

    def is_needless(n: int) -> bool:
        have, want = code[code[n].args[0]].dtype, code[n].dtype
        return all(i.do is Opcode.REDUCE and widens_as_it_goes(i.op, have, want) for i in code if n in i.args)

    return list(filter(is_needless, program.numbers(Opcode.CAST)))


def plan(descriptor: Program, preferences: Preferences) -> Plan:
    """The plan for a map or a reduction."""
    if descriptor.select(Opcode.CROSS):
        raise Declined("it reduces along two axes in turn")
    code, direct = descriptor.code, _last_ufunc(descriptor)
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
                direct(*[values[arg] for arg in code[-2].args], out=_view(descriptor, code[-1], operands))
            else:
                for n, store in stores:
                    _view(descriptor, store, operands)[...] = values[n]

    sku = "reduce.numpy" if descriptor.reduces else "map.numpy"
    return Plan.of_runner(sku, descriptor.precision(), run).checking(descriptor.flags())
