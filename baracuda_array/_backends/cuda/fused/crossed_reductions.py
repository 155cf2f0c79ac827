"""Reductions along both axes of a matrix in one pass over it; see kernels/fused/crossed.cuh.

That kernel leaves partial results for every row and every column. An ordinary reduction then finishes each kind.
"""

from collections.abc import Callable, Sequence
from typing import Any

from ...._core import symbols
from ...._planning.plan import Declined, Executable, Plan, round_to_boundary
from ...._planning.program import Instruction, Opcode, Program
from ..runtime import grid, kernel
from ..runtime.driver import Driver, Geometry
from ..runtime.kernel import WARP, ceil_div, floor_power_of_two
from .codegen import Writer, function, struct
from .packing import BODY_BUDGET, Packing, choose_packing, work
from .reduction_body import totals_members

THREADS = 256
MAX_UNROLL, WIDEST_PACK = 4, 8
#: The most bytes of a thread's running results for its columns.
COLUMN_BYTES = 128
#: The rows of a warp's tile. With fewer, the columns' partial results are a large part of the traffic; more would add
#: to the rounding error.
FEWEST_ROWS, MOST_ROWS = 16, 256
#: Tiles are made low enough to give each multiprocessor the second number of them. The first keeps memory busy.
FEWEST_TILES, ENOUGH_TILES = 16, 64
#: The least share of the tiles' columns that must exist.
FILLED = 0.75


def _check(program: Program) -> None:
    reductions = program.select(Opcode.REDUCE, Opcode.CROSS)
    if any(i.op.fields > 1 for i in reductions):
        raise Declined("a reduction's partial results cannot be reduced in their turn")
    if max(program.rounds()) > 1 or any(all(i.strides) for i in program.select(Opcode.STORE)):
        raise Declined("it does more with the elements than reduce them")
    if program.select(Opcode.BOUND) or any(i.box for i in program.code):
        raise Declined("it has gathers or joins")


def _finishing(program: Program, parts: int, first_slot: int) -> tuple[Program, list[int]]:
    """What the program does for its rows, given `parts` partial results of each reduction, in slots from the first."""
    rows, reductions = program.extents[0], program.numbers(Opcode.REDUCE)
    code = [
        Instruction(Opcode.LOAD, program.code[n].dtype, slot=slot, strides=(1, rows))
        for slot, n in enumerate(reductions, first_slot)
    ]
    for n, i in enumerate(program.code):
        args = (reductions.index(n),) if n in reductions else tuple(arg + len(reductions) for arg in i.args)
        code.append(i._replace(args=args))
    whole = program._replace(extents=(rows, parts), code=tuple(code))
    stores = [n for n in whole.numbers(Opcode.STORE) if code[n].strides[0]]
    return whole.subset(whole.needed(stores, lambda n: False))


def _tiles(driver: Driver, sku: str, program: Program, packing: Packing, unroll: int, height: int) -> Executable:
    """The first kernel. The program ends at its reductions, and its last operands take their partial results."""
    writer, (rows, columns), code = Writer(program, packing), program.extents, program.code
    kinds = {"Row": program.numbers(Opcode.REDUCE), "Column": program.numbers(Opcode.CROSS)}
    reductions, loads = kinds["Row"] + kinds["Column"], program.numbers(Opcode.LOAD)
    slots = {n: slot for slot, n in enumerate(reductions, len(program.alignments) - len(reductions))}
    strips = ceil_div(columns, WARP * unroll * packing.width)
    tiles = strips * ceil_div(rows, height)
    writer.arguments.indices(rows=rows, packs=packing.lengths(program)[1], height=height, strips=strips, tiles=tiles)
    writer.names = {n: f"pack.v{n}[j]" for n in loads}
    pieces, adds = [writer.pack_struct("Pack", loads)], []
    for (name, numbers), state in zip(kinds.items(), ("row", "columns[j]"), strict=True):
        stores = [f"(({writer.type(n)}*)a.p{slots[n]})[place] = totals.v{n}.result();" for n in numbers]
        pieces += [
            struct(f"{name}Totals", totals_members(writer, numbers, f"{name}Totals")),
            function(f"store(const Args& a, const {name}Totals& totals, index_t place)", stores),
        ]
        adds += [f"if (j < at.count) {state}.v{n}.add({writer.name(code[n].args[0])}, 0);" for n in numbers]
    steps = program.needed([code[n].args[0] for n in reductions], writer.names.__contains__)
    parameters = "const Args& a, const Point& at, const Pack& pack, RowTotals& row, ColumnTotals* columns"
    pieces += [
        function("load(const Args& a, const Point& at, Pack& pack)", writer.pack_loads(loads)),
        function(f"compute({parameters})", writer.pack_loop(steps, last=adds)),
    ]
    source = writer.source("fused/crossed", {"THREADS": THREADS, "UNROLL": unroll}, pieces)
    geometry = Geometry("reduce_tiles", (ceil_div(tiles, THREADS // WARP), 1), THREADS)
    return kernel.executable(driver, sku, source, writer.arguments, [geometry])


def build(driver: Driver, program: Program, plan_reduction: Callable[[Program], Plan]) -> Plan:
    """The plan for a program with a CROSS, if the matrix is large enough to fill the device with tiles."""
    _check(program)
    (rows, columns), given = program.extents, len(program.alignments)
    along, across = program.numbers(Opcode.REDUCE), program.numbers(Opcode.CROSS)
    first, first_slots = program.subset(program.needed(along + across, lambda n: False))
    packing = choose_packing(first, 1, first.select(Opcode.LOAD), WIDEST_PACK)
    state = sum(max(4, program.code[n].dtype.itemsize) for n in across)
    room = min(MAX_UNROLL, COLUMN_BYTES // (state * packing.width), BODY_BUDGET // (packing.width * work(first)))
    if room < 2:
        raise Declined("a thread could not take enough columns")
    unroll = floor_power_of_two(room)
    breadth = WARP * unroll * packing.width
    strips = ceil_div(columns, breadth)
    if columns < FILLED * strips * breadth or rows // FEWEST_ROWS * strips < driver.multiprocessors * FEWEST_TILES:
        raise Declined("the matrix has too few tiles")
    height = max(FEWEST_ROWS, min(MOST_ROWS, rows * strips // (driver.multiprocessors * ENOUGH_TILES)))
    bands = ceil_div(rows, height)
    grid.check(ceil_div(bands * strips, THREADS // WARP))

    # The parts of the workspace become further operands: the partial results, then what the later plans need.
    partials = (0,) * len(along + across)
    counts = dict.fromkeys(along, strips * rows) | dict.fromkeys(across, bands * columns)
    sizes = [count * program.code[n].dtype.itemsize for n, count in counts.items()]
    first = first._replace(alignments=first.alignments + partials)
    first_slots += range(given, given + len(partials))
    extended, later = program._replace(alignments=program.alignments + partials), []
    for side, parts, slot in ((extended, strips, given), (extended.transposed(), bands, given + len(along))):
        finishing, slots = _finishing(side, parts, slot)
        plan = plan_reduction(finishing)
        if plan.workspace_size:
            slots.append(given + len(sizes))
            sizes.append(plan.workspace_size)
        later.append((plan, slots))
    starts = [sum(map(round_to_boundary, sizes[:count])) for count in range(len(sizes) + 1)]
    sku = f"reduce.crossed.w{packing.width}.u{unroll}"

    def prepare() -> Executable:
        offsets = symbols.stored_list(*starts)
        tiles = _tiles(driver, sku, first, packing, unroll, height)
        launches = [(tiles.run, first_slots), *((plan.compile().run, slots) for plan, slots in later)]

        def run(stream: int, operands: Sequence[Any]) -> None:
            data = [*operands[:given], *(operands[given] + offset for offset in offsets)]
            for launch, slots in launches:
                launch(stream, [data[slot] for slot in slots])

        return Executable(run, tiles.source)

    return Plan(sku, program.precision(), prepare, starts[-1])
