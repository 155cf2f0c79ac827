"""The descriptor of a fused group: straight-line code over a box of indices."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from .._core import dtypes
from .._core.dtypes import DType
from .._core.layout import Box, Shape, Strides
from .operands import unrepeated_size
from .plan import Precision

#: Roughly the instructions that a scan takes for each element.
SCAN_COST = 16
#: And those of a gather's element, most of which is the wait for an address that cannot be foreseen.
GATHER_COST = 16


class Opcode(enum.Enum):
    """What an instruction does. "The position" is `offset + sum(strides * index)`."""

    #: The element at the position in operand `slot`; outside `box` nothing is read, and the value is arbitrary.
    LOAD = enum.auto()
    #: Its argument, an index among `length` places, counted from the front; -1 if out of range, and outside `box`.
    #: With a `slot`, the program goes over all the indices of an op, and reports a bad one in that flag.
    BOUND = enum.auto()
    #: The element of operand `slot` that lies its argument, a BOUND, times `step` beyond the position; zero for -1.
    GATHER = enum.auto()
    #: Writes its argument at the position in operand `slot`.
    STORE = enum.auto()
    #: The scalar operand `slot`.
    SCALAR = enum.auto()
    #: The position itself.
    INDEX = enum.auto()
    #: Whether the index is inside `box`.
    INSIDE = enum.auto()
    #: Its argument, converted to `dtype`.
    CAST = enum.auto()
    #: The ScalarOp `op` of its arguments.
    APPLY = enum.auto()
    #: The ReduceOp `op` of its arguments.
    FOLD = enum.auto()
    #: The ReduceOp `op` of its argument over the reduced axes. A positional op also gets an INDEX.
    REDUCE = enum.auto()
    #: In a program of one kept and one reduced axis, the ReduceOp `op` of its argument over the kept one.
    CROSS = enum.auto()
    #: The running ReduceOp `op`, a sum or a product, of its argument along the only reduced axis.
    SCAN = enum.auto()


_COLLECTIVE = (Opcode.REDUCE, Opcode.CROSS, Opcode.SCAN)


class Instruction(NamedTuple):
    """One step of a program. Its arguments are the numbers of earlier instructions."""

    do: Opcode
    dtype: DType
    args: tuple[int, ...] = ()
    op: Any = None
    slot: int = -1
    offset: int = 0
    strides: Strides = ()
    #: Empty where it would be the whole space.
    box: Box = ()
    #: The number of places that an index chooses from, and the elements from one to the next.
    length: int = 0
    step: int = 0

    @property
    def cost(self) -> int:
        """Roughly the GPU instructions that this takes."""
        if self.do is Opcode.APPLY:
            return int(self.op.cost) * (4 if dtypes.kind(self.dtype) == "c" else 1)
        if self.do in (Opcode.BOUND, Opcode.GATHER):
            return GATHER_COST // 4
        return len(self.args) if self.do is Opcode.FOLD else SCAN_COST if self.do is Opcode.SCAN else 1


class Program(NamedTuple):
    """Runs `code` at every index of `extents`. A *row* is all indices that differ only in the reduced axes."""

    extents: Shape
    #: The axes from this one on are reduced.
    kept: int
    code: tuple[Instruction, ...]
    #: For each operand, its address modulo 16; None for a scalar.
    alignments: tuple[int | None, ...]

    @property
    def reduces(self) -> bool:
        """Whether there are reduced axes."""
        return self.kept < len(self.extents)

    @property
    def size(self) -> int:
        """The number of indices."""
        return math.prod(self.extents)

    def select(self, *kinds: Opcode) -> list[Instruction]:
        """The instructions of these kinds."""
        return [instruction for instruction in self.code if instruction.do in kinds]

    def numbers(self, kind: Opcode) -> list[int]:
        """The numbers of the instructions of one kind."""
        return [n for n, instruction in enumerate(self.code) if instruction.do is kind]

    def elements(self, access: Instruction) -> int:
        """How many different elements a load or store touches."""
        lengths = tuple(high - low for low, high in access.box) or self.extents
        return unrepeated_size(lengths, access.strides)

    def gathers(self) -> list[Instruction]:
        """For each gather, the load that it would be if neighbouring indices picked neighbouring places."""
        gathers = self.select(Opcode.GATHER)
        varying = self.varying_axes() if gathers else []
        return [
            i._replace(strides=tuple(abs(s) + abs(i.step) * (a in varying[i.args[0]]) for a, s in enumerate(i.strides)))
            for i in gathers
        ]

    def flags(self) -> list[int]:
        """The slots of the flags whose checks this makes."""
        return [i.slot for i in self.select(Opcode.BOUND) if i.slot >= 0]

    def traffic(self) -> tuple[int, int]:
        """The bytes read and the bytes written. Several loads of one operand count as the largest of them."""
        largest: dict[int, int] = {}
        for load in self.select(Opcode.LOAD) + self.gathers():
            largest[load.slot] = max(largest.get(load.slot, 0), self.elements(load) * load.dtype.itemsize)
        return sum(largest.values()), sum(self.elements(i) * i.dtype.itemsize for i in self.select(Opcode.STORE))

    def guarded_axes(self, instruction: Instruction) -> list[int]:
        """The axes on which an instruction's box leaves something out."""
        return [axis for axis, bounds in enumerate(instruction.box) if bounds != (0, self.extents[axis])]

    def varying_axes(self) -> list[frozenset[int]]:
        """For each instruction, the axes along which its value can change."""
        result: list[frozenset[int]] = []
        for instruction in self.code:
            axes = {axis for axis, stride in enumerate(instruction.strides) if stride}
            axes.update(self.guarded_axes(instruction), *(result[arg] for arg in instruction.args))
            if instruction.do is Opcode.SCAN:
                axes.add(self.kept)
            if instruction.do is Opcode.CROSS:
                axes = {self.kept}
            result.append(frozenset(axis for axis in axes if axis < self.kept or instruction.do is not Opcode.REDUCE))
        return result

    def per_element(self) -> list[bool]:
        """For each instruction, whether its value can change within a row."""
        return [max(axes, default=-1) >= self.kept for axes in self.varying_axes()]

    def needed(self, results: Iterable[int], known: Callable[[int], bool]) -> list[int]:
        """The instructions to run for `results`, in order, given that some values are `known`."""
        wanted = {n for n in results if not known(n)}
        for n in range(max(wanted, default=0), -1, -1):
            if n in wanted:
                wanted.update(arg for arg in self.code[n].args if not known(arg))
        return sorted(wanted)

    def subset(self, steps: Sequence[int]) -> tuple[Program, list[int]]:
        """The program of these instructions, which include their arguments; and the slots that it has kept."""
        slots = sorted({self.code[n].slot for n in steps} - {-1})
        moved, renumbered = ({old: new for new, old in enumerate(kept)} for kept in (slots, steps))
        code = tuple(
            i._replace(args=tuple(renumbered[arg] for arg in i.args), slot=moved.get(i.slot, -1))
            for i in (self.code[n] for n in steps)
        )
        return self._replace(code=code, alignments=tuple(self.alignments[slot] for slot in slots)), slots

    def transposed(self) -> Program:
        """The same work with the kept axis and the reduced one exchanged. There is one of each, and no scan."""
        opposite = {Opcode.REDUCE: Opcode.CROSS, Opcode.CROSS: Opcode.REDUCE}
        code = (i._replace(do=opposite.get(i.do, i.do), strides=i.strides[::-1], box=i.box[::-1]) for i in self.code)
        return self._replace(extents=self.extents[::-1], code=tuple(code))

    def rounds(self) -> list[int]:
        """For each instruction, how many reductions and scans must finish in turn before its value is known."""
        result: list[int] = []
        for i in self.code:
            result.append(max((result[arg] for arg in i.args), default=0) + (i.do in _COLLECTIVE))
        return result

    def precision(self) -> Precision:
        """Of any plan that runs the instructions as they are written."""
        reductions = self.select(Opcode.FOLD, *_COLLECTIVE)
        operands = [i.args[-1] for i in self.select(Opcode.APPLY)] + [i.args[0] for i in reductions]
        computed = [self.code[n].dtype for n in operands]
        math_type = dtypes.compute_dtype(dtypes.promote(tuple(computed or [self.code[-1].dtype])))
        accumulator = self.code[reductions[0].args[0]].dtype if reductions else None
        rounding = any(i.op.rounds and dtypes.kind(i.dtype) in "fc" for i in reductions)
        return Precision(math_type.name, accumulator, deterministic=True, bit_stable=not rounding)
