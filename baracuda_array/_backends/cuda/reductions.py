"""The algorithm for programs with reductions: choosing a geometry for kernels/reduce.cuh."""

from __future__ import annotations

import math
from typing import NamedTuple

from ..._core.context import Preferences
from ..._planning.plan import Algorithm, Declined, Executable, Plan
from ..._planning.program import Program
from . import grid, kernel, reduction_body
from .codegen import Writer
from .driver import Driver, Geometry
from .interpreter import stand_in
from .kernel import SECTOR_BYTES, WARP, ceil_div, ceil_power_of_two, floor_power_of_two
from .packing import BODY_BUDGET, Packing, choose_packing, is_small, work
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


class _Shape(NamedTuple):
    """A geometry, in the terms of kernels/reduce.cuh."""

    packing: Packing
    across: bool
    units: int
    packs: int
    unroll: int
    lanes: int
    splits: int = 1

    @property
    def threads(self) -> int:
        """Of a block."""
        return max(THREADS, self.lanes)

    @property
    def teams(self) -> int:
        """Of a block. Across rows they need not fill it, and a round number keeps their loads aligned."""
        teams = self.threads // self.lanes
        return teams - teams % FEWEST_TEAMS if self.across and FEWEST_TEAMS < teams < self.units else teams

    @property
    def rows(self) -> int:
        """The rows of one thread."""
        return self.packing.width if self.across else 1


def _runs_across(program: Program, structure: Structure) -> bool:
    """Whether most bytes are contiguous along the last kept axis and not along the last reduced one."""
    votes = 0
    for access in (program.code[n] for n in structure.loads + structure.stores):
        across, along = (abs(access.strides[axis]) or math.inf for axis in (program.kept - 1, -1))
        if program.kept and across != along:
            votes += program.elements(access) * access.dtype.itemsize * (1 if across < along else -1)
    return votes > 0


def _choose(driver: Driver, program: Program, structure: Structure, workspace_limit: int | None) -> _Shape:
    across, small = _runs_across(program, structure), is_small(driver, program)
    accesses = [program.code[n] for n in structure.loads + structure.stores]
    if structure.scans and (across or any(0 < abs(step) < abs(i.strides[-1]) for i in accesses for step in i.strides)):
        raise Declined("a scan's rows do not lie along memory")
    packing = Packing(program.kept - 1 if across else len(program.extents) - 1, 1)
    if not small:
        # Across rows, a thread repeats the whole program for each row of its pack.
        rows = min(8, MAX_STATE_BYTES // 2 // structure.state_bytes, BODY_BUDGET // sum(i.cost for i in program.code))
        widest = floor_power_of_two(rows) if across else WIDEST_SCANNED if structure.scans else 16
        packing = choose_packing(program, packing.axis, accesses, widest)
    lengths = packing.lengths(program)
    units, packs = math.prod(lengths[: program.kept]), math.prod(lengths[program.kept :])
    pack_bytes = packing.width * (sum(program.code[n].dtype.itemsize for n in structure.loads + structure.scans) or 4)
    affordable = BODY_BUDGET // (2 * packing.width * work(program))
    in_flight = max(2, ELEMENTS_IN_FLIGHT // (packing.width * max(1, len(structure.loads))))
    unroll = floor_power_of_two(min(in_flight, affordable, 4 if small else MAX_UNROLL))
    sweeps, capacity = ceil_div(packs, unroll), driver.multiprocessors * THREADS_PER_MULTIPROCESSOR
    if across:
        # Lanes are added while the device would stand idle, but a warp's loads stay in one piece of memory.
        wanted = max(1, min(ceil_div(4 * capacity, units), sweeps // SWEEPS_PER_LANE))
        lanes = min(wanted, THREADS // (units if units <= THREADS // 2 else WARP))
    else:
        crowded = units * sweeps >= SWEEPS_PER_LANE * capacity and sweeps > 8
        lanes = min(THREADS, ceil_power_of_two(sweeps) // (SWEEPS_PER_LANE if crowded else 1))
        lanes = max(lanes, 2 if packs > 1 and packs * pack_bytes > SECTOR_BYTES else 1)
        # Broadcasting can make more long rows than the grid has blocks.
        lanes = min(lanes, floor_power_of_two(THREADS * grid.MOST_BLOCKS // units))
    shape = _Shape(packing, across, units, packs, unroll, lanes)
    if structure.passes > 1:
        longest = min(HELD_BYTES // pack_bytes, 2 * BODY_BUDGET // (packing.width * work(program)))
        shape = _held(shape, longest)
    elif not small:
        turns = ceil_div(sweeps, lanes)
        blocks = driver.multiprocessors * BLOCKS_PER_MULTIPROCESSOR * (4 if work(program) > HEAVY_WORK else 1)
        splits = blocks // ceil_div(units, shape.teams)
        splits = min(max(splits, turns * unroll * packing.width // shape.rows // LONGEST_CHAIN), grid.MOST_LAYERS)
        if workspace_limit is not None:
            splits = min(splits, workspace_limit // (units * shape.rows * structure.state_bytes))
        shape = shape._replace(splits=ceil_div(turns, max(SWEEPS_PER_LANE, ceil_div(turns, max(splits, 1)))))
        # Narrow elements share their registers, so that a long row can have twice as many in flight.
        narrow = all(packing.is_narrow(program.code[n]) for n in structure.loads)
        if (
            structure.loads
            and narrow
            and turns >= LONG_TURNS * shape.splits
            and 2 * unroll <= min(affordable, MAX_UNROLL)
        ):
            shape = shape._replace(unroll=2 * unroll)
    return shape if small else shape._replace(unroll=min(shape.unroll, ceil_power_of_two(ceil_div(packs, shape.lanes))))


def _held(shape: _Shape, longest_unroll: int) -> _Shape:
    """The geometry in which each team covers its row in one sweep."""
    most = THREADS // min(FEWEST_TEAMS, shape.units) if shape.across else MAX_THREADS
    # A large team spends longer merging, and its block idles at the barriers, so registers are filled first.
    unroll, comfortable = min(shape.unroll, floor_power_of_two(longest_unroll)), 4 if shape.across else THREADS
    while 2 * unroll <= longest_unroll and unroll * comfortable < shape.packs:
        unroll *= 2
    lanes = ceil_div(shape.packs, unroll)
    if not shape.across:
        lanes = max(ceil_power_of_two(lanes), shape.lanes)
    if lanes > most:
        raise Declined("a row does not fit on chip")
    return shape._replace(unroll=unroll, lanes=lanes)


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
        writer.arguments.indices(units=shape.units, packs=shape.packs, splits=shape.splits)
        writer.arguments.indices(lanes=shape.lanes, teams=shape.teams)
        writer.arguments.indices(lane_bits=shape.lanes.bit_length() - 1, merge_bits=merge_lanes.bit_length() - 1)
        writer.arguments.extents(shape.packing.lengths(program))
        constants = {
            "KEPT": program.kept,
            "ACROSS": shape.across,
            "SPLIT": split,
            "PASSES": structure.passes,
            "UNROLL": shape.unroll,
            "MAX_THREADS": threads,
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
