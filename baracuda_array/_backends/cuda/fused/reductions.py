"""The algorithm for programs with reductions, over kernels/fused/reduce.cuh."""

from ...._core import scalar_ops
from ...._core.layout import dense_strides
from ...._core.preferences import Preferences
from ...._core.symbols import value_of
from ...._planning.plan import Algorithm, Declined, Executable, Plan
from ...._planning.program import Opcode, Program
from ..runtime import grid, kernel
from ..runtime.driver import Driver, Geometry
from ..runtime.kernel import SECTOR_BYTES, ceil_div, ceil_power_of_two
from . import crossed_reductions, interpreter, matvec, reduction_body, sliced_tables, tables
from .codegen import Writer
from .packing import is_small
from .reduction_body import Structure
from .reduction_shapes import MAX_STATE_BYTES, THREADS, Shape, choose

#: Each scan takes registers for the whole row, and a part of a second to compile.
MOST_SCANS = 4
#: The most shared memory through which short rows are stored.
STAGED_BYTES = 32 << 10
#: With this many threads on a multiprocessor, each has 128 registers.
ROOMY_THREADS = 512


def _staged_stores(program: Program, structure: Structure, shape: Shape) -> list[int]:
    """The stores that go through shared memory, because a team would write a part of a sector at a time."""
    if shape.across or structure.passes == 1:
        return []
    width, whole_rows = shape.packing.width, (0, dense_strides(program.extents), 0)
    stores = {n: program.code[n] for n in structure.stores}
    short = [n for n, i in stores.items() if shape.lanes * width * i.dtype.itemsize < SECTOR_BYTES]
    staged = [
        n for n in short if (stores[n].offset, stores[n].strides, program.alignments[stores[n].slot]) == whole_rows
    ]
    fits = THREADS * shape.unroll * width * sum(stores[n].dtype.itemsize for n in staged) <= STAGED_BYTES
    return staged if fits and shape.packs > shape.lanes else []


def _needs_room(program: Program, structure: Structure) -> bool:
    """Whether the compiler, left to choose, would spill registers around each call of a function of doubles."""
    repeated = (i for i, each in zip(program.code, structure.per_element, strict=True) if each and i.do is Opcode.APPLY)
    return any(i.dtype.itemsize >= 8 and i.op.cost >= scalar_ops.exp.cost for i in repeated)


def _build(driver: Driver, program: Program, preferences: Preferences) -> Plan:
    if program.select(Opcode.CROSS):
        return crossed_reductions.build(driver, program, lambda part: _build(driver, part, preferences))
    if (product := matvec.recognize(driver, program)) and product.is_worthwhile:
        return matvec.build(driver, product)
    structure = Structure(program)
    if structure.state_bytes > MAX_STATE_BYTES:
        raise Declined("there are too many reductions for one kernel")
    if len(structure.scans) > MOST_SCANS:
        raise Declined("there are too many scans for one kernel")
    shape = choose(driver, program, structure, preferences.max_workspace_bytes)
    shape = sliced_tables.sliced(driver, program, structure, shape, preferences)
    grid.check(ceil_div(shape.units, shape.teams))
    split, threads, rows = shape.splits > 1, shape.threads, shape.units * shape.rows
    slices = shape.slices
    variant = "sliced" if slices else "held" if structure.passes > 1 else "split" if split else "whole"
    direction = "columns" if shape.across else "rows"
    sku = f"reduce.{direction}.{variant}.w{shape.packing.width}.u{shape.unroll}.l{value_of(shape.lanes)}"

    def prepare() -> Executable:
        writer = Writer(program, shape.packing, workspace=split)
        merge_lanes = min(THREADS, ceil_power_of_two(ceil_div(shape.splits, 4)))
        abreast = shape.period or shape.teams
        writer.arguments.indices(units=shape.units, packs=shape.packs, splits=shape.splits)
        writer.arguments.indices(lanes=shape.lanes, teams=shape.teams, abreast=abreast)
        writer.arguments.indices(lane_bits=shape.lanes.bit_length() - 1, merge_bits=merge_lanes.bit_length() - 1)
        writer.arguments.extents([*shape.packing.lengths(program), abreast, shape.lanes])
        blocks, shared = ceil_div(shape.units, shape.teams), 0
        if slices:
            writer.sliced, blocks = slices.gather, slices.blocks
            writer.arguments.index("slice_length", slices.length)
            shared = (slices.length + 1) * program.code[slices.gather].dtype.itemsize
        constants = {
            "KEPT": program.kept,
            "ACROSS": shape.across,
            "SPLIT": split,
            "SLICES": slices.number if slices else 1,
            "PASSES": structure.passes,
            "UNROLL": shape.unroll,
            "MAX_THREADS": threads,
            "MIN_BLOCKS": ROOMY_THREADS // threads if _needs_room(program, structure) else 0,
            "STATE_BYTES": structure.state_bytes,
            "SCAN_BYTES": max((program.code[n].dtype.itemsize for n in structure.scans), default=0),
        }
        staged = [] if is_small(driver, program) else _staged_stores(program, structure, shape)
        pieces = reduction_body.staging_pieces(writer, staged, shape.teams) + reduction_body.pieces(writer, structure)
        source = writer.source("fused/reduce", constants, pieces)
        launches = [Geometry("reduce", (blocks, shape.splits), threads, shared)]
        if split:
            launches.append(Geometry("merge_splits", (ceil_div(rows * merge_lanes, THREADS), 1), THREADS))
        return kernel.executable(driver, sku, source, writer.arguments, launches)

    plan = Plan(sku, program.precision(), prepare, rows * shape.splits * structure.state_bytes if split else 0)
    if is_small(driver, program) and preferences.interpret and not structure.scans:
        interpreter.offer(plan, driver, program, shape.lanes, shape.across)
    # A table adds in another order, and always has a workspace.
    if not preferences.deterministic and preferences.max_workspace_bytes is None:
        tables.offer(plan, driver, program, shape.packing, shape.unroll)
    return plan.checking(program.flags())


ALGORITHMS = (
    Algorithm(
        "reduce",
        "bespoke",
        _build,
        "Reductions along rows, across them or both at once, with the maps and short scans around them.",
    ),
)
