"""The algorithm for copies that interleave, on which a map would move one element at a time."""

import itertools
import math
from typing import NamedTuple

from ..._backends.cuda.fused.packing import SMALL_PER_MULTIPROCESSOR
from ..._backends.cuda.runtime import kernel
from ..._backends.cuda.runtime.driver import Driver, Geometry
from ..._backends.cuda.runtime.kernel import VECTOR_BYTES, Arguments, ceil_div, floor_power_of_two
from ..._core.layout import merge_axes
from ..._core.preferences import Preferences
from ..._planning.plan import Algorithm, Declined, Executable, Plan, Precision, is_bespoke_forced
from .descriptor import InterleaveDescriptor

THREADS = 256
BYTES_IN_FLIGHT, MAX_UNROLL = 32, 4
#: The most runs to weave; with more, a tiled map does well.
MOST_MEMBERS = 16
#: The fewest bytes that a thread should take from each run.
NARROWEST_RUN = 4
_WORDS = {1: "u8", 2: "u16", 4: "u32", 8: "u64", 16: "c128"}


class _Weave(NamedTuple):
    """A copy, seen as separate runs on one side that take turns on the other."""

    #: Whether the source is the separate side.
    weaves: bool
    #: Where each run starts on the separate side, in the order of their turns.
    members: list[int]
    #: (length, separate stride, woven stride) of the other axes, with that of the runs last.
    axes: list[tuple[int, ...]]


def _weave(problem: InterleaveDescriptor) -> _Weave:
    found = []
    for weaves in (True, False):
        sides = (problem.source_strides, problem.result_strides)[:: 1 if weaves else -1]
        axes = sorted((a for a in zip(problem.shape, *sides, strict=True) if a[0] > 1), key=lambda a: -abs(a[2]))
        run = next((number for number, axis in enumerate(axes) if axis[1] == 1), None)
        if run is None or not 1 < math.prod(n for n, _, _ in axes[run + 1 :]) == axes[run][2] <= MOST_MEMBERS:
            continue
        steps = [[(i * separate, i * woven) for i in range(n)] for n, separate, woven in axes[run + 1 :]]
        members, turns = zip(*(map(sum, zip(*one, strict=True)) for one in itertools.product(*steps)), strict=True)
        if turns == tuple(range(len(turns))):
            found.append(_Weave(weaves, list(members), merge_axes(*zip(*axes[: run + 1], strict=True))))
    if not found:
        raise Declined(f"neither side interleaves 2 to {MOST_MEMBERS} contiguous runs of the other")
    return min(found, key=lambda weave: len(weave.members))


def _interleave(driver: Driver, problem: InterleaveDescriptor, preferences: Preferences) -> Plan:
    size, itemsize = math.prod(problem.shape), problem.dtype.itemsize
    forced = is_bespoke_forced("interleave", preferences)
    if size <= driver.multiprocessors * SMALL_PER_MULTIPROCESSOR and not forced:
        raise Declined("the array is too small to gain from a kernel of its own")
    weaves, members, (*outer, (length, _, count)) = _weave(problem)
    separate_address, woven_address = (problem.alignment, 0) if weaves else (0, problem.alignment)
    # Packs are just wide enough to fill whole vectors of the woven side, whose lanes then leave the fewest gaps.
    wanted = max(VECTOR_BYTES // math.gcd(count, VECTOR_BYTES), NARROWEST_RUN, itemsize)
    run_bytes = math.gcd(wanted, separate_address, itemsize * math.gcd(length, *members, *(a[1] for a in outer)))
    woven_bytes = math.gcd(VECTOR_BYTES, woven_address, run_bytes * count, *(itemsize * a[2] for a in outer))
    if min(run_bytes, woven_bytes) < itemsize:
        raise Declined("the source is not aligned to its elements")
    width = run_bytes // itemsize
    unroll = floor_power_of_two(min(BYTES_IN_FLIGHT // (run_bytes * count), MAX_UNROLL))
    sku = f"interleave.{'weave' if weaves else 'part'}{count}.w{width}.u{unroll}"

    def prepare() -> Executable:
        lengths, separate, woven = zip(*outer, (length // width, width, width * count), strict=True)
        reach = kernel.reach(problem.shape, problem.source_strides)
        arguments = Arguments.of(problem.operands, size, reach, source="const T* source", result="T* result")
        arguments.index("packs", math.prod(lengths))
        arguments.index("members", members)
        arguments.index("source_strides", separate if weaves else woven)
        arguments.index("result_strides", woven if weaves else separate)
        arguments.extents(lengths)
        constants = {"RANK": len(lengths), "WIDTH": width, "MEMBERS": count, "WEAVES": weaves}
        constants |= {"WOVEN_BYTES": woven_bytes, "THREADS": THREADS, "UNROLL": unroll}
        geometry = Geometry("interleave", (ceil_div(math.prod(lengths), THREADS * unroll), 1), THREADS)
        lines = [f"typedef {_WORDS[itemsize]} T;"]
        return kernel.build(driver, sku, "pixel_shuffle/interleave", arguments, constants, [geometry], lines)

    return Plan(sku, Precision.exact(problem.dtype), prepare)


ALGORITHMS = (
    Algorithm(
        "interleave", "bespoke", _interleave,
        "Stored arrays, in wide words on both sides. A pending one fuses with a copy instead.",
    ),
)  # fmt: skip
