"""Algorithms for gathers, scatters and compactions. They move words of 1 to 16 bytes, whatever the dtype."""

import math
from collections.abc import Sequence
from typing import TypeAlias

from ...._backends.cuda.runtime import kernel
from ...._backends.cuda.runtime.driver import Driver, Geometry
from ...._backends.cuda.runtime.kernel import VECTOR_BYTES, Arguments, ceil_div
from ...._core.layout import merge_axes
from ...._core.preferences import Preferences
from ...._planning.operands import Operands
from ...._planning.plan import Algorithm, Executable, Plan, Precision
from ..descriptor import BEATEN_START, COMPACTION_TILE, CompactDescriptor, IndexDescriptor
from . import last_pick
from .blocking import Axis, split_into_blocks

THREADS = 256
UNROLL = 4
FAULT = '#include "bounds.cuh"'
#: (length, indexed, index and plain strides) of each axis.
Axes: TypeAlias = Sequence[tuple[int, ...]]


def arguments_for(
    operands: Operands, types: tuple[str, str], axes: Axes, lengths: Sequence[int], length: int, step: int,
    **constants: int,
) -> Arguments:  # fmt: skip
    """Of a kernel whose threads go through `lengths`. `types` are those of `indexed` and of `plain`."""
    shape, indexed, index, plain = zip(*axes, strict=True)
    reach = max(kernel.reach(shape, strides) for strides in (indexed, index, plain))
    declarations = {"indexed": f"{types[0]}* indexed", "fault": "Fault* fault", "plain": f"{types[1]}* plain"}
    arguments = Arguments.of(operands, math.prod(shape), reach + length * max(abs(step), 1), **declarations)
    arguments.indices(count=math.prod(lengths), length=length, step=step, **constants)
    arguments.indices(indexed_strides=indexed, index_strides=index, plain_strides=plain)
    arguments.extents(lengths)
    return arguments


def _in_words(problem: IndexDescriptor) -> tuple[int, int, Axes]:
    """The bytes of a word, and the step and the axes in words."""
    axes = merge_axes(problem.shape, problem.indexed_strides, problem.index_strides, problem.plain_strides)
    itemsize, factor = problem.dtype.itemsize, 1
    if axes and axes[-1][1:] == (1, 0, 1):
        outer = [stride for _, indexed, _, plain in axes[:-1] for stride in (indexed, plain)]
        factor = math.gcd(problem.alignment // itemsize, axes[-1][0], problem.step, *outer)
        axes[:-1] = [(n, indexed // factor, index, plain // factor) for n, indexed, index, plain in axes[:-1]]
        axes[-1] = (axes[-1][0] // factor, 1, 0, 1)
    return itemsize * factor, problem.step // factor, axes or [(1, 0, 0, 0)]


def goes_in_blocks(driver: Driver, problem: IndexDescriptor) -> bool:
    """Whether a walk in row-major order would use the cache badly."""
    word, step, axes = _in_words(problem)
    return split_into_blocks(driver, [Axis(*axis) for axis in axes], problem.length, step, word)[0] != axes


def _move(driver: Driver, problem: IndexDescriptor, preferences: Preferences) -> Plan:
    word, step, axes = _in_words(problem)
    visited, cuts = split_into_blocks(driver, [Axis(*axis) for axis in axes], problem.length, step, word)
    sku = f"{problem.name}.{word}{'.blocked' * (visited != axes)}{'.ordered' * problem.ordered}"

    def prepare() -> Executable:
        lengths = [axis.length for axis in visited]
        limits = {f"limit{k}": cut.length for k, cut in enumerate(cuts)}
        arguments = arguments_for(problem.operands, ("Word", "Word"), visited, lengths, problem.length, step, **limits)
        tests = [f"at.i[{o}] * a.extents[{i}].length + at.i[{i}] < a.limit{k}" for k, (o, i, _) in enumerate(cuts)]
        exists = f"INLINE bool exists(const Args& a, const Point& at) {{ return {' && '.join(tests) or 'true'}; }}"
        constants = {"RANK": len(visited), "SCATTER": problem.scatters, "THREADS": THREADS, "UNROLL": UNROLL}
        constants |= {"ORDERED": problem.ordered, "BEATEN_START": BEATEN_START}
        types = [f"typedef Words<{word}> Word;", *kernel.typedefs(Index=problem.index_dtype), FAULT]
        geometry = Geometry("move_indexed", (ceil_div(math.prod(lengths), THREADS * UNROLL), 1), THREADS)
        source = kernel.source("gather_scatter/indexed", arguments, [], constants, types, [exists])
        move = kernel.executable(driver, sku, source, arguments, [geometry])
        if not problem.ordered:
            return move
        mark = last_pick.marker(driver, problem)

        def run(stream: int, operands: Sequence[int]) -> None:
            mark.run(stream, (operands[1], operands[4]))
            move.run(stream, operands)

        return Executable(run, source)

    flags = [] if problem.scatters else [list(problem.operands).index("fault")]
    return Plan(sku, Precision.exact(problem.dtype), prepare).checking(flags)


def _compact(driver: Driver, problem: CompactDescriptor, preferences: Preferences) -> Plan:
    dtype, length, chunk, axes, counts = problem
    sku = f"compact.{'count' if counts else dtype.itemsize if axes else 'positions'}"

    def prepare() -> Executable:
        shape, strides = zip(*axes or [(1, 0)], strict=True)
        declarations = {"mask": "const u8* mask", "source": "const Word* source", "out": "Word* out"}
        reach = max(length + chunk, kernel.reach(shape, strides))
        arguments = Arguments.of(problem.operands, reach, counts="i64* counts", **declarations)
        arguments.indices(length=length, chunk=chunk, strides=strides)
        arguments.extents(shape)
        threads = COMPACTION_TILE // VECTOR_BYTES
        lines = [f"typedef Words<{dtype.itemsize}> Word;" if axes else "typedef i64 Word;"]
        constants = {"RANK": len(shape), "COUNTS": counts, "POSITIONS": not axes, "THREADS": threads}
        geometry = Geometry("compact", (ceil_div(length, chunk), 1), threads)
        return kernel.build(driver, sku, "gather_scatter/compact", arguments, constants, [geometry], lines)

    return Plan(sku, Precision.exact(problem.dtype), prepare)


GATHER = Algorithm(
    "gather", "bespoke", _move,
    "Index arrays, in words of up to 16 bytes, and block by block where the picks would overflow the cache.",
)  # fmt: skip
SCATTER = Algorithm(
    "scatter", "bespoke", _move,
    "As `gather`. Where indices may repeat, it first marks the picks that a later one beats.",
)  # fmt: skip
COMPACT = Algorithm(
    "compact", "bespoke", _compact,
    "Masks and `nonzero`, after a first launch has counted each chunk. A sliced array is read where it lies.",
)  # fmt: skip
