"""Ordering, merging and unrolling a kernel's axes, so that equal work has an equal Program."""

import functools
import math
from collections.abc import Sequence

from .._planning.program import Instruction, Opcode, Program
from .materialize import FOLDED_LENGTH, LARGE, MAX_STEPS, MAX_STORES, TRIVIAL_WORK

#: Unrolling an axis may multiply a kernel's reductions up to this many.
MAX_UNROLLED_REDUCTIONS = 8


def arrange(
    space: Sequence[tuple[int, bool]], code: Sequence[Instruction], alignments: tuple[int | None, ...]
) -> Program:
    """The program for `code` over (length, reduced) axes, with the kept axes first and the contiguous ones last."""
    program = Program(tuple(n for n, _ in space), len(space), tuple(code), alignments)
    reduces = any(reduced for _, reduced in space)
    # A map follows its stores, and tiles the loads that disagree. A reduction follows its heaviest accesses.
    accesses = sorted(
        program.select(Opcode.LOAD, Opcode.STORE) + program.gathers(),
        key=lambda i: (i.do is not Opcode.STORE and not reduces, -program.elements(i) * i.dtype.itemsize),
    )

    def compare(a: int, b: int) -> int:
        votes = (abs(i.strides[b]) - abs(i.strides[a]) for i in accesses if i.strides[a] and i.strides[b])
        return space[a][1] - space[b][1] or next(filter(None, votes), 0)

    positioned = [i.strides for i in code if i.strides]
    guarded = {axis for i in code if i.box for axis in program.guarded_axes(i)}
    runs: list[list[int]] = []
    for axis in sorted(range(len(space)), key=functools.cmp_to_key(compare)):
        outer = runs[-1][-1] if runs else axis
        if (
            runs
            and space[outer][1] == space[axis][1]
            and guarded.isdisjoint((outer, axis))
            and all(strides[outer] == strides[axis] * space[axis][0] for strides in positioned)
        ):
            runs[-1].append(axis)
        else:
            runs.append([axis])
    program = _with_axes(program, runs, sum(not space[run[0]][1] for run in runs))
    short = _axis_to_unroll(program) if program.size >= LARGE else None
    if short is None:
        return program
    rest = [(n, axis >= program.kept) for axis, n in enumerate(program.extents) if axis != short]
    return arrange(rest, _unroll(program, short), alignments)


def _with_axes(program: Program, runs: Sequence[Sequence[int]], kept: int) -> Program:
    """The program over one axis for each run of its present axes. With no runs it gets one axis of length one."""
    extents = tuple(math.prod(program.extents[axis] for axis in run) for run in runs)

    def remap(i: Instruction) -> Instruction:
        if i.do in (Opcode.LOAD, Opcode.GATHER, Opcode.STORE, Opcode.INDEX):
            i = i._replace(strides=tuple(i.strides[run[-1]] for run in runs) or (0,))
        if i.box:
            i = i._replace(
                box=tuple(i.box[run[0]] if len(run) == 1 else (0, n) for run, n in zip(runs, extents, strict=True))
            )
        return i

    return Program(extents or (1,), kept if runs else 1, tuple(map(remap, program.code)), program.alignments)


def _axis_to_unroll(program: Program) -> int | None:
    """A short kept axis along which much of the work is the same, so that one thread should take all of it."""
    steps = list(zip(program.code, program.varying_axes(), strict=True))
    for axis, length in enumerate(program.extents[: program.kept]):
        if length > FOLDED_LENGTH or any(axis in program.guarded_axes(i) for i in program.code):
            continue
        shared = [(i, axes) for i, axes in steps if axes and axis not in axes]
        if not program.reduces:
            room = min(MAX_STEPS // (len(steps) - len(shared)), MAX_STORES // len(program.select(Opcode.STORE)))
            if length <= room and any(i.do is Opcode.FOLD for i, _ in shared):
                return axis
        elif (
            length * len(program.select(Opcode.REDUCE)) <= MAX_UNROLLED_REDUCTIONS
            and sum(i.cost for i, axes in shared if max(axes) >= program.kept) > TRIVIAL_WORK
        ):
            return axis
    return None


def _unroll(program: Program, axis: int) -> list[Instruction]:
    """The code for all of `axis`, over the other axes. What is the same along it is done once."""
    numbers: dict[Instruction, int] = {}
    for k in range(program.extents[axis]):
        renumbered: list[int] = []
        for i in program.code:
            fixed = i._replace(
                args=tuple(renumbered[arg] for arg in i.args),
                offset=i.offset + k * i.strides[axis] if i.strides else 0,
                strides=i.strides[:axis] + i.strides[axis + 1 :],
                box=i.box[:axis] + i.box[axis + 1 :],
            )
            renumbered.append(numbers.setdefault(fixed, len(numbers)))
    return list(numbers)
