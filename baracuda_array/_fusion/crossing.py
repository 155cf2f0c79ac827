"""Reductions that go through one operand in different directions, as `A @ x` and `x @ A` do."""

from .._core.layout import memory_order
from .._planning.program import Instruction, Opcode, Program
from .graph import Leaf, Node
from .lowering import Lowered, alignment


def clashes(program: Program) -> int:
    """How many operands a program reads all over, in more than one order of its axes."""
    orders: dict[int, set[tuple[int, ...]]] = {}
    for load in program.select(Opcode.LOAD):
        if all(load.strides):
            orders.setdefault(load.slot, set()).add(tuple(memory_order(load.strides)))
    return sum(len(found) > 1 for found in orders.values())


def crossed(first: Lowered, second: Lowered) -> Lowered | None:
    """One program for two independent groups, of which one reduces the rows of a matrix and the other its columns."""
    if any((len(p.extents), p.kept) != (2, 1) or p.select(Opcode.SCAN) for p in (first.program, second.program)):
        return None
    programs = first.program, second.program.transposed()
    if programs[0].extents != programs[1].extents:
        return None
    slots: dict[tuple[Node | Leaf, int], int] = {}
    numbers: dict[Instruction, int] = {}
    matrices = []
    for g, program in zip((first, second), programs, strict=True):
        places = [slots.setdefault(operand, len(slots)) for operand in zip(g.sources, g.shifts, strict=True)]
        renumbered: list[int] = []
        for i in program.code:
            slot = -1 if i.slot < 0 else places[i.slot]
            moved = i._replace(args=tuple(renumbered[arg] for arg in i.args), slot=slot)
            renumbered.append(numbers.setdefault(moved, len(numbers)))
        matrices.append({renumbered[n] for n in program.numbers(Opcode.LOAD) if all(program.code[n].strides)})
    if not (shared := matrices[0] & matrices[1]):
        return None
    sources, shifts = [source for source, _ in slots], [shift for _, shift in slots]
    both = Program(programs[0].extents, 1, tuple(numbers), tuple(map(alignment, sources, shifts)))
    if memory_order(both.code[min(shared)].strides)[-1] == 0:
        both = both.transposed()
    return Lowered(first.members + second.members, first.space, both, sources, shifts, first.computed | second.computed)
