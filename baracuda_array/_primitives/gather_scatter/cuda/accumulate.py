"""Algorithms for accumulating scatters."""

import math
from collections.abc import Sequence
from typing import Any

from ...._backends.cuda.runtime import kernel
from ...._backends.cuda.runtime.driver import Driver, Geometry
from ...._backends.cuda.runtime.kernel import VECTOR_BYTES, Arguments, ceil_div, floor_power_of_two
from ...._core import dtypes, scalar_ops
from ...._core.layout import merge_axes
from ...._core.preferences import Preferences
from ...._planning.plan import Algorithm, Declined, Executable, Plan
from ..descriptor import AccumulateDescriptor, order_matters
from .indexed import FAULT, arguments_for

THREADS = 256
ATOMIC_BLOCKS_PER_MULTIPROCESSOR = 64
#: Few large blocks keep a multiprocessor's loads in flight, and have few sets of bins to add up at the end.
PRIVATE_THREADS, PRIVATE_BLOCKS_PER_MULTIPROCESSOR = 512, 2
#: The most static shared memory that a block can have.
SHARED_BYTES = 48 << 10
#: Private bins must be cleared and merged, which takes this many values to repay, in all and for each bin.
PRIVATE_VALUES, PRIVATE_VALUES_PER_BIN = 4096, 8
#: Counters need only a bank for each lane. Other slots are updated by swapping, so warps should rarely meet either.
MOST_COUNTER_COPIES, MOST_COPIES = 32, 128
#: Sorted rows are combined in a tree with `2**LEVEL_BITS` branches at each node, a launch for each level.
LEVEL_BITS = 4


def _source(
    skeleton: str, problem: AccumulateDescriptor, arguments: Arguments, constants: dict[str, int], **types: dtypes.DType
) -> str:
    types |= {"T": problem.places.dtype, "Value": problem.value_dtype, "Index": problem.places.index_dtype}
    lines = kernel.typedefs(**types)
    lines += [FAULT, f"#define OP {problem.op.name.upper()}"]
    return kernel.source(skeleton, arguments, [problem.places.dtype], constants, lines)


def _with_atomics(driver: Driver, private: bool, problem: AccumulateDescriptor, preferences: Preferences) -> Plan:
    op, places, value_dtype, drop, _ = problem
    dtype, size, (lowest, bins) = places.dtype, math.prod(places.shape), problem.reach
    if preferences.deterministic and order_matters(op, dtype):
        raise Declined("timing decides the order of its roundings, and deterministic is set")
    if op is scalar_ops.multiply and dtypes.kind(dtype) == "c":
        raise Declined("it has no atomic product of complex numbers")
    axes = merge_axes(places.shape, places.indexed_strides, places.index_strides, places.plain_strides)
    axes, uniform = axes or [(1, 0, 0, 0)], not any(places.plain_strides)
    counts = private and uniform and op is scalar_ops.add and dtypes.kind(dtype) in "iu"
    slot = dtypes.uint32 if counts else dtype
    slots = SHARED_BYTES // slot.itemsize
    if private and bins > slots:
        raise Declined(f"{bins} elements can be picked, and shared memory holds {slots}")
    if private and size < max(PRIVATE_VALUES, PRIVATE_VALUES_PER_BIN * bins):
        raise Declined(f"{size} values are too few for {bins} bins")
    sku = f"accumulate.{'counters' if counts else 'private' if private else 'atomic'}.{op.name}"

    def prepare() -> Executable:
        width = 1
        if private and axes == [(size, 0, 1, not uniform)] and places.alignment == VECTOR_BYTES:
            width = VECTOR_BYTES // max(places.index_dtype.itemsize, 1 if uniform else value_dtype.itemsize)
        threads, unroll = PRIVATE_THREADS if private else THREADS, 4 if width <= 4 else 2
        lengths = [ceil_div(n, width) for n, *_ in axes]
        most = driver.multiprocessors * ATOMIC_BLOCKS_PER_MULTIPROCESSOR
        sizes = {"packed_length": axes[0][0]}
        if private:
            most = min(driver.multiprocessors * PRIVATE_BLOCKS_PER_MULTIPROCESSOR, size // (2 * bins))
            most = max(most, ceil_div(size, 2**31))  # No counter can overflow.
            copies = min(floor_power_of_two(slots // bins), MOST_COUNTER_COPIES if counts else MOST_COPIES)
            sizes |= {"lowest": lowest, "bins": bins, "copies": copies}
        arguments = arguments_for(problem.operands, ("T", "Value"), axes, lengths, places.length, places.step, **sizes)
        constants = {"RANK": len(axes), "WIDTH": width, "RAGGED": width > 1, "THREADS": threads, "UNROLL": unroll}
        constants |= {"PRIVATE": private, "COUNTS": counts, "UNIFORM": uniform, "DROP": drop, "SLOTS": slots}
        geometry = Geometry("accumulate", (min(most, ceil_div(math.prod(lengths), threads * unroll)), 1), threads)
        source = _source("gather_scatter/accumulate", problem, arguments, constants, Slot=slot)
        return kernel.executable(driver, sku, source, arguments, [geometry])

    return Plan(sku, problem.precision(ordered=False), prepare)


def _in_runs(driver: Driver, problem: AccumulateDescriptor, preferences: Preferences) -> Plan:
    if not problem.in_runs:
        raise Declined("the indices have not been sorted, which prefer(deterministic=True) does for floats")
    places, sku = problem.places, f"accumulate.runs.{problem.op.name}"
    columns = (places.shape, places.indexed_strides, places.index_strides, places.plain_strides)
    axes = [tuple(column[0] for column in columns), *merge_axes(*(column[1:] for column in columns))]
    rows = places.shape[0]

    def level(gap: int) -> Executable:
        lengths = [ceil_div(rows, gap), *(n for n, *_ in axes[1:])]
        arguments = arguments_for(
            problem.operands, ("T", "Value"), axes, lengths, places.length, places.step, rows=rows, gap=gap
        )
        constants = {"RANK": len(axes), "THREADS": THREADS, "LEVEL_BITS": LEVEL_BITS}
        total = dtypes.promote((places.dtype, dtypes.float64)) if problem.op is scalar_ops.add else places.dtype
        source = _source("gather_scatter/accumulate_runs", problem, arguments, constants, Total=total)
        geometry = Geometry("accumulate_runs", (ceil_div(math.prod(lengths), THREADS), 1), THREADS)
        return kernel.executable(driver, sku, source, arguments, [geometry])

    def prepare() -> Executable:
        levels = [level(1 << bits) for bits in (*range(LEVEL_BITS, (rows - 1).bit_length(), LEVEL_BITS), 0)]

        def run(stream: int, operands: Sequence[Any]) -> None:
            for one in levels:
                one.run(stream, operands)

        return Executable(run, levels[0].source)

    return Plan(sku, problem.precision(ordered=True), prepare)


ALGORITHMS = (
    Algorithm(
        "sorted_runs", "bespoke", _in_runs,
        "Accumulation in a fixed order, after a sort: under `deterministic=True`, and for complex products.",
    ),
    Algorithm(
        "private_bins", "bespoke", _with_atomics, "Accumulation in shared memory, where the places fit.", (True,),
    ),
    Algorithm("atomic", "bespoke", _with_atomics, "Accumulation with global atomics.", (False,)),
)  # fmt: skip
