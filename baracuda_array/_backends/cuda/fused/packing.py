"""How a program's accesses are grouped into packs: the part of planning that maps and reductions share."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ...._core.layout import dense_strides, memory_order
from ...._planning.program import Instruction, Opcode, Program
from ..runtime.driver import Driver
from ..runtime.kernel import VECTOR_BYTES

#: Up to this many elements for each multiprocessor, time goes on launching, not on memory. Such problems use one
#: plain variant of each kernel, which is the quickest to compile and serves every size and alignment.
SMALL_PER_MULTIPROCESSOR = 256
#: The most instructions to spend on the unrolled body of a thread; compile time grows with it.
BODY_BUDGET = 1600
#: In a row of more packs than this, those at its ends are few enough to go element by element.
FEWEST_PACKS = 8
#: The most accesses whose alternating elements move as one run.
MOST_INTERLEAVED = 8
REGISTER_BYTES = 4
#: Packs that are stored misaligned take 1.4 to 5 times as long, unless they are words in rows this long.
LONG_ROW_BYTES = 1024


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
        return access.strides[self.axis] == 1 and self._is_aligned(program, access, self.width)

    def is_narrow(self, access: Instruction) -> bool:
        """Whether this is a contiguous load whose pack fills registers with several elements each."""
        fills = access.dtype.itemsize < REGISTER_BYTES <= self.width * access.dtype.itemsize <= VECTOR_BYTES
        return access.do is Opcode.LOAD and fills and access.strides[self.axis] == 1

    def is_shifted(self, program: Program, access: Instruction) -> bool:
        """Whether this is such a load that is not aligned, and is cut out of the words that are."""
        if not self.is_narrow(access) or self.is_vector(program, access):
            return False
        # Across the rows of a reduction, a thread at an end would go element by element all the way.
        across = self.axis < program.kept < len(program.extents)
        return is_dense(program, access) or (program.extents[self.axis] > FEWEST_PACKS * self.width and not across)

    def runs(self, program: Program, accesses: Sequence[Instruction]) -> list[list[Instruction]]:
        """The sets of accesses whose packs together are contiguous and aligned, each in the order of memory."""
        found = _interleaved(accesses, self.axis)
        return [run for run in found if self._is_aligned(program, run[0], self.width * len(run))]

    def _is_aligned(self, program: Program, access: Instruction, count: int) -> bool:
        itemsize = access.dtype.itemsize
        alignment = math.gcd(VECTOR_BYTES, count * itemsize)
        steps = [access.offset, access.step, *(step for axis, step in enumerate(access.strides) if axis != self.axis)]
        steps[0] += (program.alignments[access.slot] or 0) // itemsize
        return all(step * itemsize % alignment == 0 for step in steps)


def is_dense(program: Program, access: Instruction) -> bool:
    """Whether an access touches all of one stretch of memory, from its offset upwards."""
    lengths = tuple(n if stride else 1 for n, stride in zip(program.extents, access.strides, strict=True))
    return not access.box and access.strides == dense_strides(lengths, memory_order(access.strides))


def _interleaved(accesses: Sequence[Instruction], axis: int) -> list[list[Instruction]]:
    """The sets of accesses that take turns along `axis`, and so leave no gap."""
    alike: dict[Instruction, list[Instruction]] = {}
    for access in accesses:
        if not access.box and 1 < access.strides[axis] <= MOST_INTERLEAVED:
            alike.setdefault(access._replace(args=(), offset=0), []).append(access)
    runs = (sorted(run, key=lambda access: access.offset) for run in alike.values())
    return [run for run in runs if [i.offset - run[0].offset for i in run] == list(range(run[0].strides[axis]))]


def is_small(driver: Driver, program: Program) -> bool:
    """Whether the program is bound by its launch."""
    return program.size <= driver.multiprocessors * SMALL_PER_MULTIPROCESSOR


def is_large(program: Program, load: Instruction) -> bool:
    """Whether a load is broadcast so little that its bytes count."""
    return 4 * program.elements(load) > program.size


def work(program: Program) -> int:
    """Roughly the instructions for one index. What a reduction does once for each row is left out."""
    repeated = program.per_element() if program.reduces else [i.do is not Opcode.SCALAR for i in program.code]
    return sum(i.cost for i, each in zip(program.code, repeated, strict=True) if each or i.do is Opcode.REDUCE)


def _frays(program: Program, access: Instruction, axis: int) -> bool:
    """Whether this is a contiguous store that packs would slow, if they went element by element."""
    itemsize = access.dtype.itemsize
    suffers = itemsize < REGISTER_BYTES or program.extents[axis] * itemsize < LONG_ROW_BYTES
    return access.do is Opcode.STORE and access.strides[axis] == 1 and suffers


def choose_packing(program: Program, axis: int, accesses: Sequence[Instruction], widest: int = 16) -> Packing:
    """The widest packs along `axis` for which vector accesses move a good part of the bytes."""
    moved = {i: program.elements(i) * i.dtype.itemsize for i in accesses if i.strides[axis]}
    heavy = [access for access, nbytes in moved.items() if 4 * nbytes >= max(moved.values())]
    together = {access: math.gcd(len(run), VECTOR_BYTES) for run in _interleaved(heavy, axis) for access in run}
    width = min(widest, VECTOR_BYTES // max((i.dtype.itemsize * together.get(i, 1) for i in heavy), default=4))
    length = program.extents[axis]
    while width > 1:
        packing = Packing(axis, width)
        wide = {access for access in moved if packing.is_vector(program, access)}
        wide.update(*packing.runs(program, accesses))
        # Narrow stores that stride over a pack's width would each fill a small part of many sectors.
        if all(access in wide for access in heavy if access.do is Opcode.STORE):
            wide.update(access for access in moved if packing.is_shifted(program, access))
        # Across the rows of a reduction, a short pack is loaded as words like the rest.
        across = axis < program.kept < len(program.extents)
        wastes_little = length > FEWEST_PACKS * (-length % width if across or length % width == 0 else width)
        mostly_wide = 2 * sum(moved[access] for access in wide) >= sum(moved.values())
        frays = not program.reduces and any(_frays(program, access, axis) for access in heavy if access not in wide)
        if mostly_wide and wastes_little and not frays and width * work(program) <= BODY_BUDGET:
            return packing
        width //= 2
    return Packing(axis, 1)
