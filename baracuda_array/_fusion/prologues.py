"""Moving the kernel that makes a vector, such as a norm, into that of the product which needs it."""

from typing import cast

from .._backends.cuda.fused import matvec
from .._backends.cuda.runtime.driver import Driver
from .._core.spec import Kind
from .._planning.program import Instruction, Opcode, Program
from .graph import Leaf, Node
from .lowering import Lowered, alignment


def absorb_vectors(groups: list[Lowered | Node]) -> list[Lowered | Node]:
    """The launches, of which the products of large matrices with vectors now make those vectors, and store them."""
    result: list[Lowered | Node] = []
    for later in groups:
        # The latest first, so that one which it has taken in can bring another.
        for position in reversed(range(len(result))) if _is_matvec(later) else ():
            earlier = result[position]
            assert isinstance(later, Lowered)
            if not isinstance(earlier, Lowered) or set(earlier.members).isdisjoint(later.sources):
                continue
            if any(_must_follow(other, earlier) for other in result[position + 1 :]):
                continue
            if (both := _with_prologue(earlier, later)) and _is_matvec(both):
                later = both
                del result[position]
        result.append(later)
    return result


def _writes(launch: Lowered) -> bool:
    return any(member.spec.kind is Kind.WRITE for member in launch.members)


def _is_matvec(launch: Lowered | Node) -> bool:
    """One that writes an array in place could do so before another block has read that for its vector."""
    if not isinstance(launch, Lowered) or (backend := launch.members[0].spec.layout.backend).runs_numpy:
        return False
    driver = cast(Driver, backend.resources[0])
    return matvec.recognize(driver, launch.program) is not None and not _writes(launch)


def _must_follow(launch: Lowered | Node, earlier: Lowered) -> bool:
    if isinstance(launch, Node):
        return any(edge.source in earlier.members for edge in launch.edges)
    return _writes(launch) or not set(earlier.members).isdisjoint(launch.sources)


def _in_every_row(i: Instruction, height: int) -> Instruction:
    return i._replace(strides=i.strides and (0, *i.strides), box=i.box and ((0, height), *i.box))


def _with_prologue(first: Lowered, second: Lowered) -> Lowered | None:
    """One program in which each row of `second` starts with all of `first`, if it loads those results as they lie."""
    height, length = second.program.extents
    if first.program.extents != (length,):
        return None
    slots: dict[tuple[Node | Leaf, int], int] = {}
    numbers: dict[Instruction, int] = {}
    #: The value that is stored, by the node, the place in it and the dtype.
    stored: dict[tuple[object, ...], int] = {}
    for g, code in ((first, [_in_every_row(i, height) for i in first.program.code]), (second, second.program.code)):
        renumbered: list[int] = []
        for i in code:
            operand = None if i.slot < 0 else (g.sources[i.slot], g.shifts[i.slot])
            place, args = (operand, i.offset, i.strides, i.dtype), tuple(renumbered[arg] for arg in i.args)
            if g is second and operand and operand[0] in first.members:
                if i.do is not Opcode.LOAD or place not in stored:
                    return None
                renumbered.append(stored[place])
                continue
            if i.do is Opcode.STORE:
                stored[place] = args[0]
            moved = i._replace(args=args, slot=-1 if operand is None else slots.setdefault(operand, len(slots)))
            renumbered.append(numbers.setdefault(moved, len(numbers)))
    sources, shifts = [source for source, _ in slots], [shift for _, shift in slots]
    both = Program((height, length), 1, tuple(numbers), tuple(map(alignment, sources, shifts)))
    return Lowered(
        first.members + second.members, second.space, both, sources, shifts, first.computed | second.computed
    )
