"""How rows that run across memory are laid over blocks and clusters, as the strips of kernels/rows/team.cuh."""

from ...._backends.cuda.runtime.driver import Driver
from ...._backends.cuda.runtime.kernel import VECTOR_BYTES, WARP, ceil_div, ceil_power_of_two
from ...._core.preferences import Preferences
from ...._planning.plan import Declined, is_bespoke_forced
from ..descriptor import Rows
from . import row_tiling
from .row_tiling import Tiling

#: The widths of a strip in packs, best first: from a cache line down to a sector.
STRIP_LANES = (8, 4, 2)
#: A fused reduction holds rows of up to this length in registers; on an H100 it reaches 91% of the ceiling at 21.
SHORT_ROW = 32
#: A thread's packs, of all inputs together. It merges a state for each element of a pack, so it takes more than usual.
PACKS = 16


def choose(driver: Driver, planes: Rows, inner: int, inputs: int, preferences: Preferences) -> Tiling:
    """The geometry for dense `planes`, each of which is a matrix with a row of the op in each of `inner` columns."""
    packs, leftover = divmod(inner, row_tiling.width(planes))
    if leftover or not packs:
        raise Declined("neighbouring rows do not make aligned packs of 16 bytes in a dense array")
    length = planes.shape[2] // inner
    if length <= SHORT_ROW and not is_bespoke_forced("held_columns", preferences):
        raise Declined("a fused reduction holds such short rows")
    for widest in STRIP_LANES:
        lanes = min(widest, ceil_power_of_two(packs))
        nbytes = length * lanes * inputs * VECTOR_BYTES
        if nbytes <= driver.largest_cluster * min(row_tiling.ROOMY_BYTES, driver.shared_memory // 2):
            blocks = min(driver.largest_cluster, ceil_power_of_two(ceil_div(nbytes, 2 * row_tiling.CLUSTER_BYTES)))
            warps = ceil_div(nbytes, blocks * PACKS * VECTOR_BYTES * WARP)
            threads = WARP * max(warps, ceil_div(lanes * row_tiling.width(planes), WARP))
            pieces = blocks * threads // lanes
            return Tiling(
                "cluster" if blocks > 1 else "held", lanes, ceil_div(length, pieces), pieces, threads, blocks, 1
            )
    raise Declined("a strip of rows does not fit on chip")


def table_bytes(planes: Rows, tiling: Tiling) -> int:
    """The shared memory through which a block merges the states of its strip, which are of two numbers each."""
    lines = tiling.threads // WARP + tiling.row_blocks
    return lines * tiling.lanes * row_tiling.width(planes) * row_tiling.slot_bytes(planes) // 2
