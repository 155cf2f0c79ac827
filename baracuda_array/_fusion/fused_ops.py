"""The records of the two kinds of fused program. They have algorithms, and are never bound."""

from .._backends.cpu import programs
from .._backends.cuda.fused import maps, reductions
from .._planning.op import Op
from .._planning.plan import Algorithm
from .._planning.program import Program

MAP = Op("map", (*maps.ALGORITHMS, Algorithm.on_cpu(programs.plan)))
REDUCE = Op("reduce", (*reductions.ALGORITHMS, Algorithm.on_cpu(programs.plan)))


def op_for(program: Program) -> Op:
    """The record whose algorithms run `program`."""
    return REDUCE if program.reduces else MAP
