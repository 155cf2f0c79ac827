"""How the rows of a program with reductions lie over threads and blocks; see kernels/fused/reduce.cuh."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ...._planning.plan import Declined
from ...._planning.program import Instruction, Program
from ..runtime import grid
from ..runtime.driver import Driver
from ..runtime.kernel import LINE_BYTES, SECTOR_BYTES, WARP, ceil_div, ceil_power_of_two, floor_power_of_two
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
#: Merging through shared memory takes as long as a sweep or two. Such lanes sweep this often, while the device is
#: filled many times over.
SWEEPS_BEFORE_MERGING, PLENTY_OF_WAVES = 4, 16
#: A lane that sweeps its row this many times has a long one.
LONG_TURNS = 8
#: The most bytes of accumulators in one thread, and so a limit on shared memory.
MAX_STATE_BYTES = 192
#: Across rows, fewer neighbouring teams than this would leave part of each 32-byte sector unused.
FEWEST_TEAMS = 8
#: A scan's elements can be far wider than those that are loaded, and wider packs of them take too many registers.
WIDEST_SCANNED = 4
#: Across at least this many rows of bytes, a thread takes that many, however they lie.
SHORTEST_BYTE_ROWS, BYTE_PACK = 16, 4


class Slices(NamedTuple):
    """How the table of one gather is held in shared memory."""

    #: The number of its instruction.
    gather: int
    number: int
    length: int
    #: The blocks of each split, which take the rows in turn.
    blocks: int


class Shape(NamedTuple):
    """A geometry, in the terms of kernels/fused/reduce.cuh."""

    packing: Packing
    across: bool
    units: int
    packs: int
    unroll: int
    lanes: int
    splits: int = 1
    #: Across rows, the packs after which memory goes on with the same rows again, if they are few; else 0.
    period: int = 0
    slices: Slices | None = None

    @property
    def threads(self) -> int:
        """Of a block."""
        return MAX_THREADS if self.slices else max(THREADS, self.lanes)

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
    packing = choose_packing(program, program.kept - 1, accesses, floor_power_of_two(rows))
    # Bytes that must be loaded one by one still go in packs, or a thread would do little but find its place.
    in_bytes = structure.passes == 1 and not structure.stores and all(i.dtype.itemsize == 1 for i in accesses)
    if in_bytes and packing.width < BYTE_PACK <= rows and program.extents[packing.axis] >= SHORTEST_BYTE_ROWS:
        return packing._replace(width=BYTE_PACK)
    return packing


def _period(program: Program, packing: Packing, accesses: Sequence[Instruction]) -> tuple[int, int]:
    """`Shape.period`, and the lanes that then read a cache line together."""
    heaviest = max(accesses, key=lambda i: program.elements(i) * i.dtype.itemsize)
    steps, packs = [abs(stride) for stride in heaviest.strides], packing.lengths(program)[packing.axis]
    run = steps[packing.axis] * program.extents[packing.axis] * heaviest.dtype.itemsize
    if program.kept > 1 and 0 < steps[-1] < steps[packing.axis - 1] and 0 < run < LINE_BYTES and packs <= WARP:
        return packs, ceil_div(LINE_BYTES, run)
    return 0, 1


def choose(driver: Driver, program: Program, structure: Structure, workspace_limit: int | None) -> Shape:
    """The geometry for a program, unless it has none."""
    accesses = [program.code[n] for n in structure.loads + structure.stores]
    gathers = [i for i in program.gathers() if any(i.strides[program.kept :])]
    across, small = _runs_across(program, accesses + gathers), is_small(driver, program)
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
    period, line_lanes = _period(program, packing, accesses + gathers) if across and not small else (0, 1)
    if across:
        # Lanes are added while the device would stand idle, but a warp's loads stay in one piece of memory.
        for_lines = min(line_lanes, sweeps // (SWEEPS_BEFORE_MERGING if pack_bytes < REGISTER_BYTES else 1))
        wanted = max(1, for_lines, min(ceil_div(4 * capacity, units), sweeps // SWEEPS_PER_LANE))
        lanes = min(wanted, THREADS // (period or (units if units <= THREADS // 2 else WARP)))
    else:
        crowded = units * sweeps >= SWEEPS_PER_LANE * capacity and sweeps > 8
        lanes = min(THREADS, ceil_power_of_two(sweeps) // (SWEEPS_PER_LANE if crowded else 1))
        while lanes > WARP and sweeps < SWEEPS_BEFORE_MERGING * lanes and units * lanes >= PLENTY_OF_WAVES * capacity:
            lanes //= 2
        lanes = max(lanes, 2 if packs > 1 and packs * pack_bytes > SECTOR_BYTES else 1)
        # Broadcasting can make more long rows than the grid has blocks.
        lanes = min(lanes, floor_power_of_two(THREADS * grid.MOST_BLOCKS // units))
    shape = Shape(packing, across, units, packs, unroll, lanes, period=period)
    if structure.passes > 1:
        longest = min(HELD_BYTES // pack_bytes, 2 * BODY_BUDGET // (packing.width * work(program)))
        shape = _hold_rows(shape, longest, max(HELD_LANES, line_lanes) if across else THREADS)
        if across and not small and any(_frays(program.code[n], shape) for n in structure.stores):
            raise Declined("blocks that held these rows would each write a part of the same sectors")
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


def _split(driver: Driver, program: Program, structure: Structure, shape: Shape, workspace_limit: int | None) -> Shape:
    """The geometry in which long rows are shared among enough blocks."""
    turns = ceil_div(shape.packs, shape.unroll * shape.lanes)
    blocks = driver.multiprocessors * BLOCKS_PER_MULTIPROCESSOR * (4 if work(program) > HEAVY_WORK else 1)
    chain = turns * shape.unroll * shape.packing.width // shape.rows
    splits = min(max(blocks // ceil_div(shape.units, shape.teams), chain // LONGEST_CHAIN), grid.MOST_LAYERS)
    if workspace_limit is not None:
        splits = min(splits, workspace_limit // (shape.units * shape.rows * structure.state_bytes))
    return shape._replace(splits=ceil_div(turns, max(SWEEPS_PER_LANE, ceil_div(turns, max(splits, 1)))))


def _frays(store: Instruction, shape: Shape) -> bool:
    """Whether a block stores across rows in strips that are narrower than a cache line, and start inside sectors."""
    itemsize = store.dtype.itemsize
    narrow = not shape.period and shape.teams < shape.units and shape.teams * shape.rows * itemsize < LINE_BYTES
    return narrow and store.strides[-1] * itemsize % SECTOR_BYTES > 0


def _hold_rows(shape: Shape, longest_unroll: int, comfortable: int) -> Shape:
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
