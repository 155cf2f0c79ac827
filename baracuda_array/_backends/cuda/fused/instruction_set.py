"""The operations of kernels/fused/interpreter.cuh, numbered, and its source. Both follow from the tables of ops."""

import enum
import functools
import itertools
from typing import NamedTuple

from ...._core import dtypes, reduce_ops, scalar_ops
from ...._core.dtypes import DType
from ...._core.reduce_ops import ReduceOp
from ...._core.scalar_ops import ScalarOp
from ..runtime.kernel import C_TYPES

#: For each dtype that the interpreter has, the one in which it holds it. Integers wrap alike in any wider type.
HELD_AS: dict[DType, DType] = {
    dtypes.bool_: dtypes.bool_,
    **dict.fromkeys(dtypes.INTEGERS, dtypes.int64),
    **{dtype: dtype for dtype in (dtypes.uint64, dtypes.float32, dtypes.float64)},
}

#: Ops of more instructions than this would double the time that the interpreter takes to compile.
_COSTLIEST = 15
#: These are common enough to be worth their cost, on these kinds of dtype.
_ALSO = {scalar_ops.log: "f", scalar_ops.floor_divide: "iu", scalar_ops.remainder: "iu"}
#: The reductions that do not take every kind of dtype.
_KINDS = {reduce_ops.deviations: "f", reduce_ops.bitwise_or: "u"}


class Section(enum.IntEnum):
    """What a section runs over."""

    ROW = 0
    FIRST_LANE = 1
    ELEMENTS = 2
    REDUCTION = 3


class Fixed(enum.IntEnum):
    """The operations that the kernel spells out. Loads and stores follow INDEX."""

    SCALAR = 0
    WHERE = 1
    INSIDE = 2
    FOLD = 3
    BOUND = 4
    INDEX = 5


class InstructionSet(NamedTuple):
    """The number of each operation, and the definitions that the kernel needs."""

    loads: dict[DType, int]
    stores: dict[DType, int]
    #: By the dtype in which the operand is held, and that of the result.
    casts: dict[tuple[DType, DType], int]
    #: By op, and the dtype in which the operands are held.
    scalar_ops: dict[tuple[ScalarOp, DType], int]
    accumulators: dict[tuple[ReduceOp, DType], int]
    definitions: list[str]


class _Cases:
    """Numbers statements, equal ones alike."""

    def __init__(self, first: int) -> None:
        self.next = first
        self._numbers: dict[str, int] = {}

    def add(self, statement: str) -> int:
        if statement not in self._numbers:
            self._numbers[statement], self.next = self.next, self.next + 1
        return self._numbers[statement]

    def macro(self, name: str) -> str:
        return " \\\n".join([f"#define {name}", *(f"  case {n}: {line}; break;" for line, n in self._numbers.items())])


def _result(op: ScalarOp, dtype: DType) -> str | None:
    form = op.cuda_expression(dtypes.kind(dtype))
    wanted = op.cost <= _COSTLIEST or dtypes.kind(dtype) in _ALSO.get(op, "")
    if form is None or not wanted or op in (scalar_ops.where, scalar_ops.copy):
        return None
    value = form.format(*(f"as<{C_TYPES[dtype]}>({name})" for name in "xy"))
    return f"result = bits_of({C_TYPES[op.rule(dtype)[1]]}({value}))"


@functools.cache
def instruction_set() -> InstructionSet:
    """The one instruction set."""
    held = list(dict.fromkeys(HELD_AS.values()))
    load = _Cases(Fixed.INDEX + 1)
    loads = {d: load.add(f"result = bits_of(static_cast<{C_TYPES[d]}*>(base)[position])") for d in HELD_AS}
    store = _Cases(load.next)
    stores = {d: store.add(f"static_cast<u{8 * d.itemsize}*>(base)[position] = x") for d in HELD_AS}
    scalar = _Cases(store.next)
    casts = {
        (source, target): scalar.add(f"result = bits_of(cast<{C_TYPES[target]}>(as<{C_TYPES[source]}>(x)))")
        for source, target in itertools.product(held, HELD_AS)
    }
    table = [op for op in (*vars(scalar_ops).values(), *scalar_ops.FIXED_POWERS.values()) if isinstance(op, ScalarOp)]
    applied = {pair: scalar.add(line) for pair in itertools.product(table, held) if (line := _result(*pair))}
    accumulator = _Cases(0)
    accumulators = {
        (op, d): accumulator.add(f"return advanced<{op.cuda}<{C_TYPES[d]}>, {C_TYPES[d]}>(phase, state, other)")
        for op in vars(reduce_ops).values()
        for d in held
        if isinstance(op, ReduceOp) and op.cuda and dtypes.kind(d) in _KINDS.get(op, "biuf")
    }
    enumerators = [f"{item.name} = {item.value}" for item in (*Section, *Fixed)] + [f"FIRST_SCALAR_OP = {store.next}"]
    macros = {"LOADS": load, "STORES": store, "SCALAR_OPS": scalar, "ACCUMULATORS": accumulator}
    definitions = [f"enum {{ {', '.join(enumerators)} }};", *(cases.macro(name) for name, cases in macros.items())]
    return InstructionSet(loads, stores, casts, applied, accumulators, definitions)
