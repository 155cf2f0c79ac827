"""The interior of a program with joins: the largest box in which no guard changes, and the simpler program there."""

import itertools
import math
from typing import NamedTuple

from ...._core import scalar_ops
from ...._core.layout import Box
from ...._planning.program import Instruction, Opcode, Program

#: The rest runs element by element, so an interior is worth having only if it is this much of the whole.
LEAST_SHARE = 0.9


class Interior(NamedTuple):
    """Inside `box`, `program` does the same as the original, with no guards."""

    box: Box
    program: Program


def interior_of(program: Program) -> Interior | None:
    """The interior, for a program such as a stencil's or a roll's whose guards matter only near the edges."""
    boxes = [i.box for i in program.code if i.box]
    if not boxes:
        return None
    cuts = (sorted({0, n, *(bound for box in boxes for bound in box[axis])}) for axis, n in enumerate(program.extents))
    cell = tuple(max(itertools.pairwise(bounds), key=lambda pair: pair[1] - pair[0]) for bounds in cuts)
    if math.prod(high - low for low, high in cell) < LEAST_SHARE * program.size:
        return None
    numbers: dict[Instruction, int] = {}
    renumbered: dict[int, int] = {}

    def keep(n: int) -> int:
        if n not in renumbered:
            i = program.code[n]
            if i.op is scalar_ops.where and (test := program.code[i.args[0]]).do is Opcode.INSIDE:
                inside = all(low <= start < high for (low, high), (start, _) in zip(test.box, cell, strict=True))
                renumbered[n] = keep(i.args[1 if inside else 2])
            else:
                renumbered[n] = numbers.setdefault(i._replace(args=tuple(map(keep, i.args)), box=()), len(numbers))
        return renumbered[n]

    for n in program.numbers(Opcode.STORE):
        keep(n)
    return Interior(cell, program._replace(code=tuple(numbers)))
