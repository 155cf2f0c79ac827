"""Algorithms for programs without reductions."""

import math

from ...._core.layout import Box
from ...._core.preferences import Preferences
from ...._planning.plan import Algorithm, Executable, Plan
from ...._planning.program import Opcode, Program
from ..runtime import kernel
from ..runtime.driver import Driver, Geometry
from ..runtime.kernel import ceil_div, floor_power_of_two
from . import interpreter, tables, tiled_maps
from .codegen import Writer, function
from .interior import LEAST_SHARE, Interior, interior_of
from .packing import BODY_BUDGET, Packing, choose_packing, is_large, is_small, work

THREADS = 256
#: A thread keeps about this many bytes of loads in flight, which is what it takes to saturate memory.
BYTES_IN_FLIGHT = 32
MAX_UNROLL = 8
#: The interpreter takes maps of up to one element for each thread that a multiprocessor holds.
INTERPRETED_PER_MULTIPROCESSOR = 2048


def _edge_pieces(writer: Writer, box: Box) -> list[str]:
    """The test for a pack inside `box`, and the whole program for one element anywhere."""
    statements = [
        writer.element_store(n) if i.do is Opcode.STORE else writer.definition(n, in_pack=False)
        for n, i in enumerate(writer.program.code)
        if i.do is not Opcode.SCALAR
    ]
    test = f"INLINE bool is_interior(const Args& a, const Point& at) {{\n  return {writer.pack_inside(box)};\n}}"
    return [test, function("compute_edge(const Args& a, const Point& at)", statements)]


def _pack_and_unroll(program: Program) -> tuple[Packing, int]:
    packing = choose_packing(program, len(program.extents) - 1, program.select(Opcode.LOAD, Opcode.STORE))
    large = [i.dtype.itemsize for i in program.select(Opcode.LOAD) if is_large(program, i)]
    # Loads beside the widest are often of the same memory at other offsets, so they count for half.
    loaded = packing.width * (sum(large) + max(large, default=8)) // 2
    affordable = BODY_BUDGET // (4 * packing.width * work(program))
    return packing, floor_power_of_two(min(BYTES_IN_FLIGHT // loaded, affordable, MAX_UNROLL))


def _usable_interior(program: Program) -> Interior | None:
    """The interior, unless so many packs cross its edges that most warps would wait for one."""
    interior = interior_of(program)
    if interior is None:
        return None
    (low, high), width = interior.box[-1], _pack_and_unroll(interior.program)[0].width
    inside = high // width - ceil_div(low, width) + (high == program.extents[-1] and high % width > 0)
    return interior if inside >= LEAST_SHARE * ceil_div(program.extents[-1], width) else None


def _plain_map(driver: Driver, program: Program, preferences: Preferences) -> Plan:
    small = is_small(driver, program)
    interior = None if small else _usable_interior(program)
    main = interior.program if interior else program
    packing, unroll = (Packing(len(program.extents) - 1, 1), 1) if small else _pack_and_unroll(main)
    sku = f"map{'.edged' if interior else ''}.w{packing.width}.u{unroll}"

    def prepare() -> Executable:
        writer, lengths = Writer(program, packing), packing.lengths(program)
        writer.arguments.index("packs", math.prod(lengths))
        writer.arguments.extents(lengths)
        pieces = _edge_pieces(writer, interior.box) if interior else []
        if interior:
            writer.interior, writer.program = interior
        constants = {"THREADS": THREADS, "UNROLL": unroll, "EDGED": bool(interior)}
        source = writer.source("fused/map", constants, writer.map_pieces() + pieces)
        geometry = Geometry("map", (ceil_div(math.prod(lengths), THREADS * unroll), 1), THREADS)
        return kernel.executable(driver, sku, source, writer.arguments, [geometry])

    plan = Plan(sku, program.precision(), prepare)
    if preferences.interpret and program.size <= driver.multiprocessors * INTERPRETED_PER_MULTIPROCESSOR:
        interpreter.offer(plan, driver, program)
    tables.offer(plan, driver, program, packing, unroll)
    return plan.checking(program.flags())


ALGORITHMS = (
    Algorithm(
        "tiled_map", "bespoke", tiled_maps.build,
        "Maps whose large operands lie in other orders of axes than the result, through shared memory.",
    ),
    Algorithm(
        "map", "bespoke", _plain_map,
        "Other maps, with 16-byte accesses where alignment allows, and no guards in a stencil's interior.",
    ),
)  # fmt: skip
