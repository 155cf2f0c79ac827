"""How a program's accesses are grouped into packs: the part of planning that maps and reductions share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..._planning.program import Do, Instruction, Program
from .driver import Driver
from .kernel import VECTOR_BYTES

#: Up to this many elements for each multiprocessor, time goes on launching, not on memory. Such problems use one
#: plain variant of each kernel, which is the quickest to compile and serves every size and alignment.
SMALL_PER_MULTIPROCESSOR = 256
#: The most instructions to spend on the unrolled body of a thread; compile time grows with it.
BODY_BUDGET = 1600


class Packing(NamedTuple):
    """A thread handles `width` neighbouring indices along `axis`."""

    axis: int
    width: int

    def lengths(self, program: Program) -> list[int]:
        """The program's extents, counted in packs."""
        return [-(-n // self.width) if axis == self.axis else n for axis, n in enumerate(program.extents)]

    def starts_aligned(self, index: Instruction) -> bool:
        """Whether the positions of every pack are consecutive, from a multiple of a width above 1."""
        steps = [index.offset, *(stride for axis, stride in enumerate(index.strides) if axis != self.axis)]
        return self.width > 1 and index.strides[self.axis] == 1 and all(step % self.width == 0 for step in steps)

    def is_vector(self, program: Program, access: Instruction) -> bool:
        """Whether every pack of a load or store is contiguous and aligned."""
        itemsize = access.dtype.itemsize
        alignment = min(VECTOR_BYTES, self.width * itemsize)
        steps = [access.offset, *(stride for axis, stride in enumerate(access.strides) if axis != self.axis)]
        steps[0] += (program.alignments[access.slot] or 0) // itemsize
        return access.strides[self.axis] == 1 and all(step * itemsize % alignment == 0 for step in steps)


def is_small(driver: Driver, program: Program) -> bool:
    """Whether the program is bound by its launch."""
    return program.size <= driver.multiprocessors * SMALL_PER_MULTIPROCESSOR


def work(program: Program) -> int:
    """Roughly the instructions for one index. What a reduction does once for each row is left out."""
    repeated = program.per_element() if program.family == "reduce" else [i.do is not Do.SCALAR for i in program.code]
    return sum(i.cost for i, each in zip(program.code, repeated, strict=True) if each or i.do is Do.REDUCE)


def choose_packing(program: Program, axis: int, accesses: Sequence[Instruction], widest: int = 16) -> Packing:
    """The widest packs along `axis` for which vector accesses move a good part of the bytes."""
    moving = [access for access in accesses if access.strides[axis]]
    weights = [program.elements(access) * access.dtype.itemsize for access in moving]
    heavy = [access for access, weight in zip(moving, weights, strict=True) if 4 * weight >= max(weights)]
    width = min(widest, VECTOR_BYTES // max((access.dtype.itemsize for access in heavy), default=4))
    length = program.extents[axis]
    while width > 1:
        packing = Packing(axis, width)
        vector = sum(
            weight for access, weight in zip(moving, weights, strict=True) if packing.is_vector(program, access)
        )
        wastes_little = length % width == 0 or length > 8 * width
        if 2 * vector >= sum(weights) and wastes_little and width * work(program) <= BODY_BUDGET:
            return packing
        width //= 2
    return Packing(axis, 1)
