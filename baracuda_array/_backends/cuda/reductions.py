"""The algorithm for programs with reductions: choosing a geometry for kernels/reduce.cuh."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..._core import scalar_ops
from ..._core.context import Preferences
from ..._planning.plan import Algorithm, Declined, Executable, Plan
from ..._planning.program import Do, Instruction, Program
from . import grid, kernel, reduction_body
from .codegen import Writer
from .driver import Driver, Geometry
from .interpreter import stand_in
from .kernel import LINE_BYTES, SECTOR_BYTES, WARP, ceil_div, ceil_power_of_two, floor_power_of_two
from .packing import BODY_BUDGET, REGISTER_BYTES, Packing, choose_packing, is_small, work
from .reduction_body import Structure

THREADS = 256
MAX_THREADS = 1024
THREADS_PER_MULTIPROCESSOR = 2048
#: The elements that a thread aims to have in flight. Each takes a register, whatever its size; on an H100 half
#: as many slow short rows by up to 40%, and twice as many by 10%.
ELEMENTS_IN_FLIGHT = 16
MAX_UNROLL = 8
#: The most bytes of a row that one thread holds in registers between passes.
HELD_BYTES = 128
#: Across rows, a held row gets more lanes than this only when their registers are full.
HELD_LANES = 4
#: Long rows are split until there are this many blocks for each multiprocessor, which saturates memory with the least
#: merging. A program of more than HEAVY_WORK instructions is bound by arithmetic, and gets four times as many.
BLOCKS_PER_MULTIPROCESSOR = 4
HEAVY_WORK = 32
#: They are also split until one accumulator takes about this many elements, which bounds its rounding error.
LONGEST_CHAIN = 512
#: While the device has enough threads without, a lane sweeps its row this many times before lanes are added.
SWEEPS_PER_LANE = 2
#: A lane that sweeps its row this many times has a long one.
LONG_TURNS = 8
#: The most bytes of accumulators in one thread, and so a limit on shared memory.
MAX_STATE_BYTES = 192
#: Across rows, fewer neighbouring teams than this would leave part of each 32-byte sector unused.
FEWEST_TEAMS = 8
#: A scan's elements can be far wider than those that are loaded, and wider packs of them take too many registers.
WIDEST_SCANNED = 4
#: With this many threads on a multiprocessor, each has 128 registers.
ROOMY_THREADS = 512


class _Shape(NamedTuple):
    """A geometry, in the terms of kernels/reduce.cuh."""

    packing: Packing
    across: bool
    units: int
    packs: int
    unroll: int
    lanes: int
    splits: int = 1
    #: Across rows, the packs after which memory goes on with the same rows again, if they are few; else 0.
    period: int = 0

    @property
    def threads(self) -> int:
        """Of a block."""
        return max(THREADS, self.lanes)

    @property
    def teams(self) -> int:
        """Of a block. Across rows they need not fill it, and a round number keeps their loads aligned."""
        teams = self.threads // self.lanes
        if self.period:
            return teams - teams % self.period
        return teams - teams % FEWEST_TEAMS if self.across and FEWEST_TEAMS < teams < self.units else teams

    @property
    def rows(self) -> int:
        """The rows of one thread."""
        return self.packing.width if self.across else 1


def _prefers_across(program: Program, access: Instruction) -> bool | None:
    """Whether threads should take neighbouring rows for this access; None if it makes no difference."""
    across, along = (abs(access.strides[axis]) or math.inf for axis in (program.kept - 1, -1))
    itemsize = access.dtype.itemsize
    run = along * program.extents[-1] * itemsize
    # Rows that take turns in short pieces would each read a part of every sector. Narrow ones still gain from packs.
    if program.kept < len(program.extents) - 1 and run < SECTOR_BYTES * (2 if itemsize >= REGISTER_BYTES else 1):
        along = max(along, abs(access.strides[-2]))
    return None if across == along else across < along


def _runs_across(program: Program, accesses: Sequence[Instruction]) -> bool:
    """Whether most bytes are contiguous along the last kept axis and not along the last reduced one."""
    votes = 0
    for access in accesses if program.kept else ():
        if (across := _prefers_across(program, access)) is not None:
            votes += program.elements(access) * access.dtype.itemsize * (1 if across else -1)
    return votes > 0


def _packing(program: Program, structure: Structure, accesses: Sequence[Instruction], across: bool) -> Packing:
    if not across:
        return choose_packing(program, len(program.extents) - 1, accesses, WIDEST_SCANNED if structure.scans else 16)
    # A thread repeats the whole program for each row of its pack.
    rows = min(8, MAX_STATE_BYTES // 2 // structure.state_bytes, BODY_BUDGET // sum(i.cost for i in program.code))
    return choose_packing(program, program.kept - 1, accesses, floor_power_of_two(rows))


def _period(program: Program, packing: Packing, accesses: Sequence[Instruction]) -> tuple[int, int]:
    """`_Shape.period`, and the lanes that then read a cache line together."""
    heaviest = max(accesses, key=lambda i: program.elements(i) * i.dtype.itemsize)
    steps, packs = [abs(stride) for stride in heaviest.strides], packing.lengths(program)[packing.axis]
    run = steps[packing.axis] * program.extents[packing.axis] * heaviest.dtype.itemsize
    if program.kept > 1 and 0 < steps[-1] < steps[packing.axis - 1] and 0 < run < LINE_BYTES and packs <= WARP:
        return packs, ceil_div(LINE_BYTES, run)
    return 0, 1


def _choose(driver: Driver, program: Program, structure: Structure, workspace_limit: int | None) -> _Shape:
    accesses = [program.code[n] for n in structure.loads + structure.stores]
    across, small = _runs_across(program, accesses), is_small(driver, program)
    if structure.scans and (across or any(0 < abs(step) < abs(i.strides[-1]) for i in accesses for step in i.strides)):
        raise Declined("a scan's rows do not lie along memory")
    packing = Packing(program.kept - 1 if across else len(program.extents) - 1, 1)
    packing = packing if small else _packing(program, structure, accesses, across)
    lengths = packing.lengths(program)
    units, packs = math.prod(lengths[: program.kept]), math.prod(lengths[program.kept :])
    pack_bytes = packing.width * (sum(program.code[n].dtype.itemsize for n in structure.loads + structure.scans) or 4)
    affordable = BODY_BUDGET // (2 * packing.width * work(program))
    in_flight = max(2, ELEMENTS_IN_FLIGHT // (packing.width * max(1, len(structure.loads))))
    unroll = floor_power_of_two(min(in_flight, affordable, 4 if small else MAX_UNROLL))
    sweeps, capacity = ceil_div(packs, unroll), driver.multiprocessors * THREADS_PER_MULTIPROCESSOR
    period, line_lanes = _period(program, packing, accesses) if across and not small else (0, 1)
    if across:
        # Lanes are added while the device would stand idle, but a warp's loads stay in one piece of memory.
        wanted = max(min(line_lanes, sweeps), min(ceil_div(4 * capacity, units), sweeps // SWEEPS_PER_LANE))
        lanes = min(wanted, THREADS // (period or (units if units <= THREADS // 2 else WARP)))
    else:
        crowded = units * sweeps >= SWEEPS_PER_LANE * capacity and sweeps > 8
        lanes = min(THREADS, ceil_power_of_two(sweeps) // (SWEEPS_PER_LANE if crowded else 1))
        lanes = max(lanes, 2 if packs > 1 and packs * pack_bytes > SECTOR_BYTES else 1)
        # Broadcasting can make more long rows than the grid has blocks.
        lanes = min(lanes, floor_power_of_two(THREADS * grid.MOST_BLOCKS // units))
    shape = _Shape(packing, across, units, packs, unroll, lanes, period=period)
    if structure.passes > 1:
        longest = min(HELD_BYTES // pack_bytes, 2 * BODY_BUDGET // (packing.width * work(program)))
        shape = _held(shape, longest, max(HELD_LANES, line_lanes) if across else THREADS)
    elif not small:
        shape = _split(driver, program, structure, shape, workspace_limit)
        # Narrow elements share their registers, so that a long row can have twice as many in flight.
        narrow = structure.loads and all(packing.is_narrow(program.code[n]) for n in structure.loads)
        is_long = ceil_div(sweeps, lanes) >= LONG_TURNS * shape.splits
        if narrow and is_long and 2 * unroll <= min(affordable, MAX_UNROLL):
            shape = shape._replace(unroll=2 * unroll)
    if small:
        return shape
    needed = ceil_div(packs, shape.lanes)
    enough = ceil_power_of_two(needed)
    # A held row keeps registers for all its packs, so it also has the sizes between powers of two.
    enough = enough * 3 // 4 if structure.passes > 1 and needed <= enough * 3 // 4 else enough
    return shape._replace(unroll=min(shape.unroll, enough))


def _split(
    driver: Driver, program: Program, structure: Structure, shape: _Shape, workspace_limit: int | None
) -> _Shape:
    """The geometry in which long rows are shared among enough blocks."""
    turns = ceil_div(shape.packs, shape.unroll * shape.lanes)
    blocks = driver.multiprocessors * BLOCKS_PER_MULTIPROCESSOR * (4 if work(program) > HEAVY_WORK else 1)
    chain = turns * shape.unroll * shape.packing.width // shape.rows
    splits = min(max(blocks // ceil_div(shape.units, shape.teams), chain // LONGEST_CHAIN), grid.MOST_LAYERS)
    if workspace_limit is not None:
        splits = min(splits, workspace_limit // (shape.units * shape.rows * structure.state_bytes))
    return shape._replace(splits=ceil_div(turns, max(SWEEPS_PER_LANE, ceil_div(turns, max(splits, 1)))))


def _held(shape: _Shape, longest_unroll: int, comfortable: int) -> _Shape:
    """The geometry in which each team covers its row in one sweep, if it can with `comfortable` lanes or fewer."""
    most = THREADS // (shape.period or min(FEWEST_TEAMS, shape.units)) if shape.across else MAX_THREADS
    # A large team spends longer merging, and its block idles at the barriers, so registers are filled first.
    unroll = min(shape.unroll, floor_power_of_two(longest_unroll))
    while 2 * unroll <= longest_unroll and unroll * comfortable < shape.packs:
        unroll *= 2
    lanes = ceil_div(shape.packs, unroll)
    if not shape.across:
        lanes = max(ceil_power_of_two(lanes), shape.lanes)
    if lanes > most:
        raise Declined("a row does not fit on chip")
    return shape._replace(unroll=unroll, lanes=lanes)


def _needs_room(program: Program, structure: Structure) -> bool:
    """Whether the compiler, left to choose, would spill registers around each call of a function of doubles."""
    repeated = (i for i, each in zip(program.code, structure.per_element, strict=True) if each and i.do is Do.APPLY)
    return any(i.dtype.itemsize >= 8 and i.op.cost >= scalar_ops.exp.cost for i in repeated)


def _build(driver: Driver, program: Program, preferences: Preferences) -> Plan:
    structure = Structure(program)
    if structure.state_bytes > MAX_STATE_BYTES:
        raise Declined("there are too many reductions for one kernel")
    shape = _choose(driver, program, structure, preferences.max_workspace_bytes)
    grid.check(ceil_div(shape.units, shape.teams))
    split, threads, rows = shape.splits > 1, shape.threads, shape.units * shape.rows
    variant = "held" if structure.passes > 1 else "split" if split else "whole"
    direction = "columns" if shape.across else "rows"
    sku = f"reduce.{direction}.{variant}.w{shape.packing.width}.u{shape.unroll}.l{shape.lanes}"

    def prepare() -> Executable:
        writer = Writer(program, shape.packing, workspace=split)
        merge_lanes = min(THREADS, ceil_power_of_two(ceil_div(shape.splits, 4)))
        abreast = shape.period or shape.teams
        writer.arguments.indices(units=shape.units, packs=shape.packs, splits=shape.splits)
        writer.arguments.indices(lanes=shape.lanes, teams=shape.teams, abreast=abreast)
        writer.arguments.indices(lane_bits=shape.lanes.bit_length() - 1, merge_bits=merge_lanes.bit_length() - 1)
        writer.arguments.extents([*shape.packing.lengths(program), abreast, shape.lanes])
        constants = {
            "KEPT": program.kept,
            "ACROSS": shape.across,
            "SPLIT": split,
            "PASSES": structure.passes,
            "UNROLL": shape.unroll,
            "MAX_THREADS": threads,
            "MIN_BLOCKS": ROOMY_THREADS // threads if _needs_room(program, structure) else 0,
            "STATE_BYTES": structure.state_bytes,
            "SCAN_BYTES": max((program.code[n].dtype.itemsize for n in structure.scans), default=0),
        }
        source = writer.source("reduce", constants, reduction_body.pieces(writer, structure))
        launches = [Geometry("reduce", (ceil_div(shape.units, shape.teams), shape.splits), threads)]
        if split:
            launches.append(Geometry("merge_splits", (ceil_div(rows * merge_lanes, THREADS), 1), THREADS))
        return kernel.executable(driver, sku, source, writer.arguments, launches)

    plan = Plan(sku, program.precision(), prepare, rows * shape.splits * structure.state_bytes if split else 0)
    if is_small(driver, program) and preferences.interpret and not structure.scans:
        plan.stand_in = stand_in(driver, program, shape.lanes, shape.across)
    return plan


def algorithms(driver: Driver) -> list[Algorithm]:
    """Best first."""
    return [Algorithm.of("reduce", "bespoke", _build, driver)]
