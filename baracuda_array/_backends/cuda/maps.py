"""Algorithms for programs without reductions."""

from __future__ import annotations

import math

from ..._core.context import Preferences
from ..._core.layout import Box
from ..._planning.plan import Algorithm, Declined, Executable, Plan
from ..._planning.program import Do, Instruction, Program
from . import kernel
from .codegen import Writer, function, struct
from .driver import Driver, Geometry
from .interior import interior_of
from .interpreter import stand_in
from .kernel import ceil_div, ceil_power_of_two, floor_power_of_two
from .packing import BODY_BUDGET, Packing, choose_packing, is_small, work

THREADS = 256
#: A thread keeps about this many bytes of loads in flight, which is what it takes to saturate memory.
BYTES_IN_FLIGHT = 32
MAX_UNROLL = 8
#: The interpreter takes maps of up to one element for each thread that a multiprocessor holds.
INTERPRETED_PER_MULTIPROCESSOR = 2048

#: A tile holds at most this many bytes of loads, and a thread at most this many of its elements (half as many if
#: they are narrower than a register).
TILE_BYTES = 32768
TILE_STEPS = 16
#: With a shorter last axis a plain map's transposed loads still use whole sectors.
SHORTEST_TILED_AXIS = 8
#: In a stack of smaller matrices, a block of a plain map takes whole ones, and its loads meet in the cache.
SMALLEST_TILED_PLANE = 1024


def _pieces(writer: Writer, staged: list[int]) -> list[str]:
    loads = [n for n in writer.program.numbers(Do.LOAD) if n not in staged]
    writer.names = {n: f"pack.v{n}.at[j]" for n in loads} | {n: f"staged.v{n}" for n in staged}
    steps = writer.program.needed(writer.program.numbers(Do.STORE), writer.names.__contains__)
    pieces = [
        writer.pack_struct("Pack", loads),
        function("load(const Args& a, const Point& at, Pack& pack)", writer.pack_loads(loads)),
    ]
    if staged:
        fills = [f"staged.v{n} = {writer.expression(n, in_pack=False)};" for n in staged]
        pieces.append(struct("Staged", [f"{writer.type(n)} v{n};" for n in staged]))
        pieces.append(function("stage(const Args& a, const Point& at, Staged& staged)", fills))
    signature = f"compute(const Args& a, const Point& at, const Pack& pack{', const Staged& staged' if staged else ''})"
    return [*pieces, function(signature, writer.pack_loop(steps))]


def _edge_pieces(writer: Writer, box: Box) -> list[str]:
    """The test for a pack inside `box`, and the whole program for one element anywhere."""
    statements = [
        writer.element_store(n) if i.do is Do.STORE else writer.definition(n, in_pack=False)
        for n, i in enumerate(writer.program.code)
        if i.do is not Do.SCALAR
    ]
    test = f"INLINE bool is_interior(const Args& a, const Point& at) {{\n  return {writer.pack_inside(box)};\n}}"
    return [test, function("compute_edge(const Args& a, const Point& at)", statements)]


def _is_large(program: Program, load: Instruction) -> bool:
    """Whether a load is broadcast so little that its bytes count."""
    return 4 * program.elements(load) > program.size


def _pack_and_unroll(program: Program) -> tuple[Packing, int]:
    packing = choose_packing(program, len(program.extents) - 1, program.select(Do.LOAD, Do.STORE))
    large = [i.dtype.itemsize for i in program.select(Do.LOAD) if _is_large(program, i)]
    # Loads beside the widest are often of the same memory at other offsets, so they count for half.
    loaded = packing.width * (sum(large) + max(large, default=8)) // 2
    affordable = BODY_BUDGET // (4 * packing.width * work(program))
    return packing, floor_power_of_two(min(BYTES_IN_FLIGHT // loaded, affordable, MAX_UNROLL))


def _plain(driver: Driver, program: Program, preferences: Preferences) -> Plan:
    small = is_small(driver, program)
    interior = None if small else interior_of(program)
    main = interior.program if interior else program
    packing, unroll = (Packing(len(program.extents) - 1, 1), 1) if small else _pack_and_unroll(main)
    sku = f"map{'.edged' if interior else ''}.w{packing.width}.u{unroll}"

    def prepare() -> Executable:
        writer, lengths = Writer(program, packing), packing.lengths(program)
        writer.arguments.index("packs", math.prod(lengths))
        writer.arguments.extents(lengths)
        pieces = _edge_pieces(writer, interior.box) if interior else []
        writer.program = main
        constants = {"THREADS": THREADS, "UNROLL": unroll, "EDGED": bool(interior)}
        source = writer.source("map", constants, _pieces(writer, []) + pieces)
        geometry = Geometry("map", (ceil_div(math.prod(lengths), THREADS * unroll), 1), THREADS)
        return kernel.executable(driver, sku, source, writer.arguments, [geometry])

    plan = Plan(sku, program.precision(), prepare)
    if preferences.interpret and program.size <= driver.multiprocessors * INTERPRETED_PER_MULTIPROCESSOR:
        plan.stand_in = stand_in(driver, program)
    return plan


def _transposed_loads(program: Program) -> tuple[int, list[int]]:
    """An axis other than the last, and the full-size loads that run along it."""
    by_axis: dict[int, list[int]] = {}
    for n in program.numbers(Do.LOAD):
        load = program.code[n]
        steps = [(abs(stride), axis) for axis, stride in enumerate(load.strides) if stride]
        if steps and min(steps)[0] < abs(load.strides[-1]) and _is_large(program, load):
            by_axis.setdefault(min(steps)[1], []).append(n)
    if not by_axis:
        raise Declined("no large operand is transposed against the result")
    return max(by_axis.items(), key=lambda item: len(item[1]))


def _tiled(driver: Driver, program: Program, preferences: Preferences) -> Plan:
    across, staged = _transposed_loads(program)
    extents, forced = program.extents, preferences.algorithm == "tiled_map"
    plane = ceil_power_of_two(extents[across]) * ceil_power_of_two(extents[-1])
    if not forced and (is_small(driver, program) or extents[-1] < SHORTEST_TILED_AXIS or plane < SMALLEST_TILED_PLANE):
        raise Declined("the operands are too small to gain from tiles")
    loaded = sum(load.dtype.itemsize for load in program.select(Do.LOAD))
    steps = min(TILE_BYTES // loaded // THREADS, BODY_BUDGET // work(program), TILE_STEPS // (1 + (loaded < 4)))
    if steps < 1:
        raise Declined("the program is too large to unroll over a tile")
    area = min(THREADS * floor_power_of_two(steps), max(plane, THREADS))
    side = ceil_power_of_two(math.isqrt(area))
    tile_across = min(ceil_power_of_two(extents[across]), max(side, area // ceil_power_of_two(extents[-1])))
    tile_along = area // tile_across
    sku = f"tiled_map.{tile_across}x{tile_along}"

    def prepare() -> Executable:
        writer, tiles = Writer(program, Packing(len(extents) - 1, 1)), list(extents)
        tiles[across], tiles[-1] = ceil_div(extents[across], tile_across), ceil_div(extents[-1], tile_along)
        writer.arguments.index("across_length", extents[across])
        writer.arguments.extents(tiles)
        constants = {"THREADS": THREADS, "ACROSS": across, "TILE_ACROSS": tile_across, "TILE_ALONG": tile_along}
        source = writer.source("tiled_map", constants, _pieces(writer, staged))
        geometry = Geometry("tiled_map", (math.prod(tiles), 1), THREADS)
        return kernel.executable(driver, sku, source, writer.arguments, [geometry])

    return Plan(sku, program.precision(), prepare)


def algorithms(driver: Driver) -> list[Algorithm]:
    """Best first."""
    return [Algorithm.of("tiled_map", "bespoke", _tiled, driver), Algorithm.of("map", "bespoke", _plain, driver)]
