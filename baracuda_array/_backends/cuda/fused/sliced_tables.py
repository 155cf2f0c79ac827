"""Reductions of what is gathered from a table that the L1 cache cannot hold; see kernels/fused/sliced_table.cuh.

Each such element costs the L2 cache a whole sector. That takes about three times as long as reading an int64 index.
"""

from ...._core.preferences import Preferences
from ...._core.symbols import value_of
from ...._planning.program import Opcode, Program
from ..runtime.driver import Driver
from ..runtime.kernel import ceil_div
from .packing import work
from .reduction_body import Structure
from .reduction_shapes import HEAVY_WORK, LONGEST_CHAIN, MAX_THREADS, Shape, Slices

#: More slices gain little on random indices, and lose much on those that the cache serves well.
MOST_SLICES = 3
#: The elements for each multiprocessor that repay loading a slice, and those of a row that repay merging its parts.
LEAST_PER_MULTIPROCESSOR, SHORTEST_ROW = 1 << 15, 64
#: Each slice loads and computes everything, so there must be little beside the index.
MOST_LOADED_BYTES = 12


def sliced(driver: Driver, program: Program, structure: Structure, shape: Shape, preferences: Preferences) -> Shape:
    """The geometry with slices of the program's table if that is quicker, and otherwise `shape`."""
    gathers = [n for n in program.numbers(Opcode.GATHER) if structure.per_element[n]]
    if len(gathers) != 1 or shape.across or structure.passes > 1 or structure.stores or structure.scans:
        return shape
    # The order of a sum would depend on whether the gather has been stored.
    if preferences.deterministic or preferences.max_workspace_bytes is not None:
        return shape
    code, gather = program.code, program.code[gathers[0]]
    index = code[code[gather.args[0]].args[0]]
    is_plain = not any(gather.strides) and (code[index.args[0]] if index.do is Opcode.CAST else index).do is Opcode.LOAD
    is_light = work(program) <= HEAVY_WORK and sum(code[n].dtype.itemsize for n in structure.loads) <= MOST_LOADED_BYTES
    if not is_plain or not is_light or program.size < LEAST_PER_MULTIPROCESSOR * driver.multiprocessors:
        return shape
    length, room = int(code[gather.args[0]].length), driver.shared_memory - 32 * structure.state_bytes - 32
    count = ceil_div(length, room // gather.dtype.itemsize)
    if not 1 < count <= MOST_SLICES or shape.packs * shape.packing.width < SHORTEST_ROW:
        return shape

    # A slice has its share of the multiprocessors, and their blocks divide the rows and the length of each.
    lanes = MAX_THREADS if shape.units * shape.lanes < MAX_THREADS else shape.lanes
    share, groups = max(1, driver.multiprocessors // count), ceil_div(value_of(shape.units), MAX_THREADS // lanes)
    turns = ceil_div(value_of(shape.packs), shape.unroll * lanes)
    blocks = min(range(share, 0, -1), key=lambda n: ceil_div(groups, n) * (1 + ceil_div(turns, share // n)))
    splits = min(turns, share // blocks)
    if turns * shape.unroll * shape.packing.width > 2 * LONGEST_CHAIN * splits:
        return shape  # Bounding the rounding error would take more blocks than run at once.
    slices = Slices(gathers[0], count, ceil_div(length, count), blocks)
    return shape._replace(lanes=lanes, splits=splits * count, slices=slices)
