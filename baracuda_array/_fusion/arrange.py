"""Ordering, merging and unrolling a kernel's axes, so that equal work has an equal Program."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from .._planning.program import Do, Instruction, Program
from .roots import FOLDED_LENGTH, LARGE, TRIVIAL_WORK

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
        program.select(Do.LOAD, Do.STORE),
        key=lambda i: (i.do is Do.LOAD and not reduces, -program.elements(i) * i.dtype.itemsize),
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
    return _unroll_short_axis(program) if reduces and program.size >= LARGE else program


def _with_axes(program: Program, runs: Sequence[Sequence[int]], kept: int) -> Program:
    """The program over one axis for each run of its present axes. With no runs it gets one axis of length one."""
    extents = tuple(math.prod(program.extents[axis] for axis in run) for run in runs)

    def moved(i: Instruction) -> Instruction:
        if i.do in (Do.LOAD, Do.STORE, Do.INDEX):
            i = i._replace(strides=tuple(i.strides[run[-1]] for run in runs) or (0,))
        if i.box:
            i = i._replace(
                box=tuple(i.box[run[0]] if len(run) == 1 else (0, n) for run, n in zip(runs, extents, strict=True))
            )
        return i

    return Program(extents or (1,), kept if runs else 1, tuple(map(moved, program.code)), program.alignments)


def _unroll_short_axis(program: Program) -> Program:
    """Give one thread all of a short kept axis, if much of the work is the same along it."""
    varying = program.varying_axes()
    per_element = [
        (i, axes) for i, axes in zip(program.code, varying, strict=True) if max(axes, default=-1) >= program.kept
    ]
    for axis, length in enumerate(program.extents[: program.kept]):
        if (
            length <= FOLDED_LENGTH
            and length * len(program.select(Do.REDUCE)) <= MAX_UNROLLED_REDUCTIONS
            and sum(i.cost for i, axes in per_element if axis not in axes) > TRIVIAL_WORK
            and not any(axis in program.guarded_axes(i) for i in program.code)
        ):
            break
    else:
        return program
    numbers: dict[Instruction, int] = {}
    for k in range(length):
        renumbered: list[int] = []
        for i in program.code:
            offset = i.offset + k * i.strides[axis] if i.strides else 0
            strides = tuple(0 if other == axis else stride for other, stride in enumerate(i.strides))
            fixed = i._replace(args=tuple(renumbered[arg] for arg in i.args), offset=offset, strides=strides)
            renumbered.append(numbers.setdefault(fixed, len(numbers)))
    others = [[other] for other in range(len(program.extents)) if other != axis]
    return _with_axes(program._replace(code=tuple(numbers)), others, program.kept - 1)
