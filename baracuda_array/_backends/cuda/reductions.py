"""The algorithm for programs with reductions: choosing a geometry for kernels/reduce.cuh, and writing its body."""

from __future__ import annotations

import math
from typing import NamedTuple

from ..._core.context import Preferences
from ..._planning.plan import Algorithm, Declined, Executable, Plan
from ..._planning.program import Do, Program
from . import grid, kernel
from .codegen import Writer, function, struct
from .driver import Driver, Geometry
from .interpreter import stand_in
from .kernel import SECTOR_BYTES, WARP, ceil_div, ceil_power_of_two, floor_power_of_two
from .packing import BODY_BUDGET, Packing, choose_packing, is_small, work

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
#: The most bytes of accumulators in one thread, and so a limit on shared memory.
MAX_STATE_BYTES = 192
#: Across rows, fewer neighbouring teams than this would leave part of each 32-byte sector unused.
FEWEST_TEAMS = 8


class _Structure:
    """Which instructions run once for each row and which for each element, and in which pass."""

    def __init__(self, program: Program) -> None:
        code, self.rounds = program.code, program.rounds()
        self.per_element = program.per_element()
        self.reductions = program.numbers(Do.REDUCE)
        self.loads = [n for n, i in enumerate(code) if i.do is Do.LOAD and self.per_element[n]]
        self.stores = [n for n, i in enumerate(code) if i.do is Do.STORE and self.per_element[n]]
        self.round_count = max(self.rounds[n] for n in self.reductions)
        self.passes = max([self.round_count, *(self.rounds[n] + 1 for n in self.stores)])
        #: An upper bound on the size of any pass's Totals.
        self.state_bytes = max(self._state_bytes(program, number) for number in range(self.round_count))

    def reduced_in(self, number: int) -> list[int]:
        return [n for n in self.reductions if self.rounds[n] == number + 1]

    def _state_bytes(self, program: Program, number: int) -> int:
        reductions = [program.code[n] for n in self.reduced_in(number)]
        sizes = [8 if i.op.positional else program.code[i.args[0]].dtype.itemsize for i in reductions]
        alignment = max(sizes)
        fields = [i.op.fields * size for i, size in zip(reductions, sizes, strict=True)]
        return sum(ceil_div(size, alignment) * alignment for size in fields)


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


def _runs_across(program: Program, structure: _Structure) -> bool:
    """Whether most bytes are contiguous along the last kept axis and not along the last reduced one."""
    votes = 0
    for access in (program.code[n] for n in structure.loads + structure.stores):
        across, along = (abs(access.strides[axis]) or math.inf for axis in (program.kept - 1, -1))
        if program.kept and across != along:
            votes += program.elements(access) * access.dtype.itemsize * (1 if across < along else -1)
    return votes > 0


def _choose(driver: Driver, program: Program, structure: _Structure, workspace_limit: int | None) -> _Shape:
    across, small = _runs_across(program, structure), is_small(driver, program)
    packing = Packing(program.kept - 1 if across else len(program.extents) - 1, 1)
    if not small:
        widest = floor_power_of_two(min(8, MAX_STATE_BYTES // 2 // structure.state_bytes)) if across else 16
        accesses = [program.code[n] for n in structure.loads + structure.stores]
        packing = choose_packing(program, packing.axis, accesses, widest)
    lengths = packing.lengths(program)
    units, packs = math.prod(lengths[: program.kept]), math.prod(lengths[program.kept :])
    pack_bytes = packing.width * (sum(program.code[n].dtype.itemsize for n in structure.loads) or 4)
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


def _pieces(writer: Writer, structure: _Structure) -> list[str]:
    code, rounds = writer.program.code, structure.rounds
    per_row = [n for n, i in enumerate(code) if not structure.per_element[n] and i.do is not Do.SCALAR]
    row_values = [n for n in per_row if code[n].do is not Do.STORE]
    writer.names = {n: f"pack.v{n}.at[j]" for n in structure.loads} | {n: f"row.v{n}" for n in row_values}

    def after_round(number: int) -> list[str]:
        return [
            f"row.v{n} = {f'totals.v{n}.result()' if code[n].do is Do.REDUCE else writer.expression(n, in_pack=False)};"
            for n in row_values
            if rounds[n] == number
        ]

    row_stores = [writer.element_store(n) for n in per_row if code[n].do is Do.STORE]
    pieces = [
        writer.pack_struct("Pack", structure.loads),
        struct("Row", [f"{writer.type(n)} v{n};" for n in row_values]),
        "template <int P> struct Totals;",
        function("begin(const Args& a, const Point& at, Row& row)", after_round(0)),
        function("store_row(const Args& a, const Point& at, const Row& row)", row_stores),
    ]
    loaded: set[int] = set()
    for number in range(structure.passes):
        reductions = structure.reduced_in(number)
        inputs = [arg for n in reductions for arg in code[n].args]
        results = inputs + [n for n in structure.stores if rounds[n] == number]
        steps = writer.program.needed(results, writer.names.__contains__)
        loads = sorted({*inputs, *(arg for n in steps for arg in code[n].args)}.intersection(structure.loads) - loaded)
        loaded.update(loads)
        adds = [
            "if (j < at.count) totals[ACROSS ? j : 0].v{}.add({}, {});".format(n, *map(writer.name, code[n].args), 0)
            for n in reductions
        ]
        members = [
            *(f"{writer.accumulator(n)} v{n};" for n in reductions),
            f"INLINE void clear() {{ {' '.join(f'v{n}.clear();' for n in reductions)} }}",
            f"INLINE void merge(const Totals& other) {{ {' '.join(f'v{n}.merge(other.v{n});' for n in reductions)} }}",
        ]
        start, totals = f"Pass<{number}>, const Args& a, const Point& at", f"Totals<{number}>"
        loop = writer.pack_loop(steps, ["const Row& row = rows[ACROSS ? j : 0];"], adds)
        pieces += [
            "template <> " + struct(totals, members),
            function(f"load({start}, Pack& pack)", writer.pack_loads(loads)),
            function(f"compute({start}, const Pack& pack, const Row* rows, {totals}* totals)", loop),
            function(f"finish({start}, const {totals}& totals, Row& row)", after_round(number + 1)),
        ]
    return pieces


def _build(driver: Driver, program: Program, preferences: Preferences) -> Plan:
    structure = _Structure(program)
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
            "ROUNDS": structure.round_count,
            "UNROLL": shape.unroll,
            "MAX_THREADS": threads,
            "STATE_BYTES": structure.state_bytes,
        }
        source = writer.source("reduce", constants, _pieces(writer, structure))
        launches = [Geometry("reduce", (ceil_div(shape.units, shape.teams), shape.splits), threads)]
        if split:
            launches.append(Geometry("merge_splits", (ceil_div(rows * merge_lanes, THREADS), 1), THREADS))
        return kernel.executable(driver, sku, source, writer.arguments, launches)

    plan = Plan(sku, program.precision(), prepare, rows * shape.splits * structure.state_bytes if split else 0)
    if is_small(driver, program) and preferences.interpret:
        plan.stand_in = stand_in(driver, program, shape.lanes, shape.across)
    return plan


def algorithms(driver: Driver) -> list[Algorithm]:
    """Best first."""
    return [Algorithm.of("reduce", "bespoke", _build, driver)]
