"""The sample sort, which moves each key two or three times whatever its width; see kernels/sort/buckets.cuh."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from ...._backends.cuda.runtime import kernel
from ...._backends.cuda.runtime.driver import Driver, Geometry
from ...._backends.cuda.runtime.kernel import WARP, Arguments, ceil_div, ceil_power_of_two
from ...._core import dtypes
from ...._core.preferences import Preferences
from ...._planning.plan import Declined, Executable, Plan, Precision
from ..descriptor import SortDescriptor
from . import radix_sort
from .keys import keyed_source

#: The most buckets of a segment, which is also the threads of a block that moves a tile.
FAN, TILE = 256, 4096
#: The last level aims at no more buckets than this, which leaves room for the segments that came out large.
LAST_FAN = 150
#: The samples that a bucket should have, and the least that it gets in a segment of the usual size.
OVERSAMPLING, LEAST_SAMPLES = 32, 26
#: The block that holds the largest sample.
SAMPLE_THREADS, SAMPLE_ITEMS = 1024, 8
#: The threads that sort a bucket, and the keys of each.
SORTING_THREADS, SORTING_ITEMS = 256, 16
#: The share of a block's capacity that a bucket fills on average. About one in a million then overflows.
FILL = 0.44
#: The tiles, and the buckets, that a block takes on average.
TILES_PER_BLOCK, BUCKETS_PER_BLOCK = 2, 2
#: The blocks for each multiprocessor that take the buckets whose bins are crowded.
FINISHERS = 4
#: The warps for each multiprocessor that put -0.0 and NaN back.
RESTORING_WARPS = 32
#: For each size of key: with fewer for each multiprocessor, the radix sort is as quick and compiles sooner.
LEAST_PER_MULTIPROCESSOR = {4: 16384, 8: 4096}
#: From this many, two levels gain a tenth on distinct keys of four bytes, and lose far more on keys that repeat.
MOST_WORDS_PER_MULTIPROCESSOR = 32768
#: Integers that differ in no more bytes than this are left to a radix sort, which is launched first.
FEW_BYTES = 2


class _Level(NamedTuple):
    #: Of one row.
    segments: int
    #: A segment gets a bucket for each `bucket_size` elements, but at most `fan`.
    fan: int
    bucket_size: int


def _levels(length: int, bucket_size: int) -> list[_Level]:
    buckets = length // bucket_size + 1
    if buckets <= FAN:
        return [_Level(1, buckets, bucket_size)]
    count = next(count for count in itertools.count(1) if FAN**count * LAST_FAN >= buckets)
    even = kernel.floor_power_of_two(int(buckets ** (1 / (count + 1))))
    fan = min(FAN, max(even, ceil_power_of_two(math.ceil((buckets / LAST_FAN) ** (1 / count)))))
    last_fan = min(FAN, 2 * ceil_div(buckets, fan**count))
    return [*[_Level(fan**level, fan, 1) for level in range(count)], _Level(fan**count, last_fan, bucket_size)]


def build(driver: Driver, problem: SortDescriptor, preferences: Preferences) -> Plan:
    """The plan for rows of wide keys."""
    dtype, rows, length, descending, positions = problem
    size, itemsize = rows * length, dtype.itemsize
    if itemsize < 4:
        raise Declined("such narrow keys take fewer steps by their digits")
    if length >= 2**31 - 2**26:
        raise Declined(f"a row of {length} elements has positions of more than 31 bits")
    threads, items = SORTING_THREADS, SORTING_ITEMS
    levels = _levels(length, int(FILL * threads * items))
    if preferences.algorithm != "sample_sort":
        if size < LEAST_PER_MULTIPROCESSOR[itemsize] * driver.multiprocessors:
            raise Declined("so few keys are sorted as quickly by their digits")
        if itemsize == 4 and len(levels) > 1 and size >= MOST_WORDS_PER_MULTIPROCESSOR * driver.multiprocessors:
            raise Declined("so many keys of four bytes are sorted as quickly by their digits")
    cut_bytes, chip_bytes = FAN * (itemsize + 16) + 16, threads * items * (itemsize + 4 * positions + 2) + 2 * threads
    stretch_length = TILE * ceil_div(length, TILE * ceil_div(RESTORING_WARPS * driver.multiprocessors, rows))
    stretches = ceil_div(length, stretch_length)

    by_digits = None if dtypes.kind(dtype) == "f" else radix_sort.build(driver, problem, preferences, FEW_BYTES)
    # The workspace: the radix sort's word, each element's bucket, spare keys, two sets of positions, and the cuts.
    parts = [4, size + rows * levels[-1].segments * TILE, size * itemsize * (positions or len(levels) > 1)]
    parts += [size * 4 * (positions and len(levels) > turn) for turn in (0, 1)]
    parts += [rows * level.segments * cut_bytes for level in levels]
    *starts, workspace_size = itertools.accumulate((part + -part % 16 for part in parts), initial=0)
    sku = f"sort.sample.{len(levels)}"

    def level_of(number: int) -> Executable:
        level = levels[number]
        segments, typical = rows * level.segments, ceil_div(length, level.segments)
        blocks, sorters = (
            ceil_div(typical, TILE * TILES_PER_BLOCK),
            ceil_div(typical, level.bucket_size * BUCKETS_PER_BLOCK),
        )
        arguments = Arguments.reaching(size + segments * TILE)
        arguments.pointers(
            "const Bits* x", "Result* result", "const u32* varying", "void* choices", "const Key* from", "Key* to"
        )
        arguments.pointers(
            "const u32* from_positions", "u32* to_positions", "void* row_cuts", "void* parents", "void* cuts"
        )
        arguments.indices(rows=rows, length=length, descending=descending, level=number, **level._asdict())
        arguments.indices(parent_fan=levels[number - 1].fan, parts=blocks, sorters=sorters)
        arguments.indices(stretches=stretches, stretch_length=stretch_length)
        constants = {"POSITIONS": positions, "CUT_BYTES": cut_bytes, "CHIP_BYTES": chip_bytes}
        constants |= {"TILE": TILE, "FEW_BYTES": FEW_BYTES}
        constants |= {"SAMPLE_THREADS": SAMPLE_THREADS, "SAMPLE_ITEMS": SAMPLE_ITEMS, "OVERSAMPLING": OVERSAMPLING}
        constants |= {"THREADS": threads, "ITEMS": items}
        source = keyed_source(
            "sample_sort", dtype, arguments, constants, f"typedef {'i64' if positions else 'Bits'} Result;"
        )
        buckets = min(level.fan, typical // level.bucket_size + 1)
        samplers = min(SAMPLE_THREADS, max(WARP, ceil_power_of_two(buckets * LEAST_SAMPLES // SAMPLE_ITEMS)))
        launches = [Geometry("choose_splitters", (segments, 1), samplers, 4 * samplers * SAMPLE_ITEMS)]
        launches += [Geometry(entry, (segments * blocks, 1), FAN) for entry in ("find_buckets", "distribute")]
        if number == len(levels) - 1:
            launches.append(Geometry("sort_buckets", (segments * sorters, 1), threads, chip_bytes))
            finishers = min(segments * sorters, FINISHERS * driver.multiprocessors)
            launches.append(Geometry("sort_leftovers", (finishers, 1), threads * items // SAMPLE_ITEMS, chip_bytes))
            if dtypes.kind(dtype) == "f" and not positions:
                restorers = ceil_div(rows * stretches * WARP, FAN)
                launches += [Geometry(entry, (restorers, 1), FAN) for entry in ("count_ties", "restore_ties")]
        return kernel.executable(driver, sku, source, arguments, launches)

    def prepare() -> Executable:
        steps = [level_of(number) for number in range(len(levels))]
        first = by_digits and by_digits.prepare()

        def run(stream: int, operands: Sequence[int]) -> None:
            x, result, workspace = operands
            if first:
                first.run(stream, operands)
            varying, choices, spare, even, odd, *cuts = [workspace + start for start in starts]
            # The result takes turns with the spare. Elements can be sorted in place, so the last level writes it.
            keys, source, earlier = (spare, result) if positions else (result, spare), x, even
            for number, step in enumerate(steps):
                turn = (len(steps) - 1 - number) % 2
                moved = (source, keys[turn], earlier, (even, odd)[turn])
                step.run(stream, (x, result, varying, choices, *moved, cuts[0], cuts[number - 1], cuts[number]))
                source, earlier = moved[1], moved[3]

        return Executable(run, steps[0].source)

    return Plan(sku, Precision.exact(dtype), prepare, max(workspace_size, by_digits.workspace_size if by_digits else 0))
