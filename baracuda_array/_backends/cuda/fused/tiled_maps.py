"""Maps whose loads run along other axes than their stores: the tiles of kernels/fused/tiled_map.cuh."""

import collections
import functools
import math
from collections.abc import Sequence
from typing import TypeAlias

from ...._core.layout import Shape
from ...._core.preferences import Preferences
from ...._planning.plan import Declined, Executable, Plan
from ...._planning.program import Instruction, Opcode, Program
from ..runtime import kernel
from ..runtime.driver import Driver, Geometry
from ..runtime.kernel import LINE_BYTES, WARP, ceil_div, ceil_power_of_two, floor_power_of_two
from .codegen import Writer, function, struct
from .packing import BODY_BUDGET, Packing, is_large, is_small, work
from .tile_sides import run_of, sides_for

THREADS = 256
#: A tile holds at most this many bytes of loads, and a thread at most this many of its elements (half as many if
#: they are narrower than a register).
TILE_BYTES = 32768
TILE_STEPS = 16
#: Padding may bring a tile's shared memory up to this.
PADDED_BYTES = 48 << 10
#: The most orders of axes, beside that of the stores, in which a tile is loaded.
MOST_ORDERS = 2
#: The neighbouring results that a block of a plain map takes at least. Its loads meet in the cache.
PLAIN_BLOCK = 1024
#: Memory runs at about half its rate if a block reads it in shorter runs than this.
SHORTEST_RUN_BYTES = 64
#: With a shorter last axis, a warp of a plain map reads from few enough cache lines.
SHORTEST_TILED_AXIS = 8

#: Axes, from the fastest in memory.
Order: TypeAlias = tuple[int, ...]


def _gains(program: Program, load: Instruction, order: Order, stored: Order) -> bool:
    """Whether a plain map would read this badly."""
    extents, last = program.extents, stored[0]
    run, unfinished = run_of(order, sides_for([stored], extents, PLAIN_BLOCK), extents)
    plane = ceil_power_of_two(extents[order[0]]) * ceil_power_of_two(extents[last])
    scattered = order[0] != last and load.strides[last] and extents[last] >= SHORTEST_TILED_AXIS
    short = unfinished is not None and run * load.dtype.itemsize < SHORTEST_RUN_BYTES
    return bool(scattered and plane >= PLAIN_BLOCK) or short


def _staged_loads(driver: Driver, program: Program, stored: Order, forced: bool) -> dict[Order, list[int]]:
    """The loads that go through shared memory, by their order of axes."""
    loads: dict[Order, list[int]] = {}
    transposed = False
    for n in program.numbers(Opcode.LOAD):
        load = program.code[n]
        moving = [axis for axis in stored if load.strides[axis]]
        order = tuple(sorted(moving, key=lambda axis: abs(load.strides[axis])))
        if list(order) != moving and is_large(program, load):
            transposed = True
            if forced or (not is_small(driver, program) and _gains(program, load, order, stored)):
                loads.setdefault(order, []).append(n)
    if not loads:
        small = "the operands are too small to gain from tiles"
        raise Declined(small if transposed else "no large operand is transposed against the result")
    return dict(sorted(loads.items(), key=lambda item: -len(item[1]))[:MOST_ORDERS])


def _steps(order: Order, sides: Sequence[int]) -> dict[int, int]:
    """For each axis, how far apart its neighbours are when a tile's elements are counted in `order`."""
    axes = [*order, *(axis for axis in range(len(sides)) if axis not in order)]
    return {axis: math.prod(sides[faster] for faster in axes[:place]) for place, axis in enumerate(axes)}


def _conflicts(order: Order, sides: Sequence[int], pitches: Sequence[int], nbytes: int) -> int:
    """The turns that shared memory takes over a tile's first elements in `order`, as many as could go at once."""
    steps, lanes = _steps(order, sides), range(min(WARP, LINE_BYTES // nbytes) or 1)
    places = (sum(n // steps[axis] % side * pitches[axis] for axis, side in enumerate(sides)) for n in lanes)
    return max(collections.Counter(word % WARP for word in {place * nbytes // 4 for place in places}).values())


@functools.lru_cache(maxsize=256)
def _pitches(order: Order, sides: Shape, nbytes: int, padded: bool) -> tuple[list[int], int]:
    """A tile's strides in shared memory, and its size. Padding spreads a warp's elements over the banks."""
    pitches, size, stored = [0] * len(sides), 1, tuple(reversed(range(len(sides))))
    for axis in (axis for axis in stored if sides[axis] > 1):
        pads = range(1 + padded * min(WARP - 1, size // 4))
        choices = [[*pitches[:axis], size + pad, *pitches[axis + 1 :]] for pad in pads]
        pitches = min(choices, key=lambda choice: sum(_conflicts(o, sides, choice, nbytes) for o in (order, stored)))
        size = pitches[axis] * sides[axis]
    return pitches, size


def _spot_function(number: int, order: Order, sides: Sequence[int]) -> str:
    steps = _steps(order, sides)
    spot = ", ".join(f"n / {steps[axis]} % {side}" if side > 1 else "0" for axis, side in enumerate(sides))
    return f"INLINE Spot spot(Order<{number}>, u32 n) {{ return {{{{{spot}}}}}; }}"


def _staging_pieces(writer: Writer, number: int, loads: Sequence[int], pitches: Sequence[int], size: int) -> list[str]:
    place = " + ".join(f"spot.i[{axis}] * {pitch}" for axis, pitch in enumerate(pitches) if pitch) or "0"
    members = [f"{writer.type(n)} v{n};" for n in loads]
    members += [f"static constexpr int ROOM = {size};", f"INLINE static u32 place(Spot spot) {{ return {place}; }}"]
    fills = [f"staged.v{n} = {writer.expression(n, in_pack=False)};" for n in loads]
    return [
        "template <> " + struct(f"Staged<{number}>", members),
        function(f"stage(const Args& a, const Point& at, Staged<{number}>& staged)", fills),
    ]


def _staged_bytes(program: Program, loads: Sequence[int]) -> int:
    """An upper bound on the size of a struct with a member for each load."""
    return len(loads) * max(program.code[n].dtype.itemsize for n in loads)


def build(driver: Driver, program: Program, preferences: Preferences) -> Plan:
    """The plan, if some load gains from it or it is forced."""
    extents, stored = program.extents, tuple(reversed(range(len(program.extents))))
    staged = _staged_loads(driver, program, stored, preferences.algorithm == "tiled_map")
    loaded = sum(load.dtype.itemsize for load in program.select(Opcode.LOAD))
    loaded = max(loaded, sum(_staged_bytes(program, loads) for loads in staged.values()))
    steps = min(TILE_BYTES // loaded // THREADS, BODY_BUDGET // work(program), TILE_STEPS // (1 + (loaded < 4)))
    if steps < 1:
        raise Declined("the program is too large to unroll over a tile")
    sides = sides_for([*staged, stored], extents, THREADS * floor_power_of_two(steps), exact=True)
    sides[-1] *= max(1, THREADS // math.prod(sides))
    sides = list(map(int, sides))  # They are constants of the source, and so must be no symbols.
    sku = "tiled_map." + "x".join(str(side) for side in sides if side > 1)

    def prepare() -> Executable:
        writer, tiles = Writer(program, Packing(len(extents) - 1, 1)), list(map(ceil_div, extents, sides))
        writer.arguments.indices(lengths=extents, sides=sides)
        writer.arguments.extents(tiles)
        pieces = [
            '#include "fused/tile_orders.cuh"',
            *(_spot_function(k, o, sides) for k, o in enumerate([stored, *staged])),
        ]
        given: dict[int, str] = {}
        sizes = {order: _staged_bytes(program, loads) for order, loads in staged.items()}
        padded = sum(_pitches(o, tuple(sides), n, True)[1] * n for o, n in sizes.items()) <= PADDED_BYTES
        for number, (order, loads) in enumerate(staged.items(), 1):
            pieces += _staging_pieces(writer, number, loads, *_pitches(order, tuple(sides), sizes[order], padded))
            given |= {n: f"staged{number}.v{n}" for n in loads}
        pieces += writer.map_pieces(given, "".join(f", Staged<{k + 1}> staged{k + 1}" for k in range(len(staged))))
        constants = {"THREADS": THREADS, "AREA": math.prod(sides), "ORDERS": len(staged)}
        source = writer.source("fused/tiled_map", constants, pieces)
        geometry = Geometry("tiled_map", (math.prod(tiles), 1), THREADS)
        return kernel.executable(driver, sku, source, writer.arguments, [geometry])

    return Plan(sku, program.precision(), prepare).checking(program.flags())
