"""The algorithm for norms whose channels lie together in memory, over kernels/norm/columns.cuh."""

import math

from ...._backends.cuda.runtime import kernel
from ...._backends.cuda.runtime.driver import Driver, Geometry
from ...._backends.cuda.runtime.kernel import SECTOR_BYTES, VECTOR_BYTES, WARP, ceil_div
from ...._core import dtypes
from ...._core.preferences import Preferences
from ...._planning.plan import Declined, Executable, Plan, Precision
from ...rows.cuda import row_tiling
from ..descriptor import NormDescriptor

THREADS, UNROLL = 256, 4
#: A block takes at most this many neighbouring packs of channels.
MOST_ACROSS = 32
BLOCKS_PER_MULTIPROCESSOR = 4
#: A thread takes at most this many positions, which bounds the rounding error of its sums.
LONGEST_CHAIN = 512
#: With fewer positions than this in a sample, the partial sums would outweigh the data.
FEWEST_POSITIONS = 8
#: One warp merges the parts of a row. That takes longer than the passes if the row is shorter, or has more parts.
SHORTEST_ROW_BYTES, MOST_PARTS = 4096, 8192


def build(driver: Driver, problem: NormDescriptor, preferences: Preferences) -> Plan:
    """The plan for either pass."""
    data, wide = problem.rows, dtypes.compute_dtype(problem.rows.dtype)
    samples, channels, positions = data.shape
    if data.by_channel:
        samples, positions = 1, samples * positions
    if not data.channels_last or positions < FEWEST_POSITIONS:
        raise Declined(f"it needs channels last, in aligned and dense memory, at {FEWEST_POSITIONS} positions or more")
    width = math.gcd(VECTOR_BYTES // data.dtype.itemsize, channels)
    tiles = ceil_div(channels // width, MOST_ACROSS)
    across = ceil_div(channels // width, tiles)
    teams = min(THREADS // across, positions)
    wanted = max(1, driver.multiprocessors * BLOCKS_PER_MULTIPROCESSOR // (samples * tiles))
    span = teams * min(max(2 * UNROLL, ceil_div(positions, wanted * teams)), LONGEST_CHAIN)
    chunks, groups = ceil_div(positions, span), data.count // samples
    # The composite of a gradient takes several times the memory.
    alone = not (problem.backward or problem.extras)
    if alone and row_tiling.may_leave_to_composite(driver, data, "split_columns", preferences):
        if data.nbytes < SHORTEST_ROW_BYTES * data.count or chunks * (channels // groups) > MOST_PARTS:
            raise Declined("merging the parts of its rows would take longer than the composite")
        if tiles > 1 and channels * data.dtype.itemsize % SECTOR_BYTES:
            raise Declined("blocks would each write a part of the same sectors")
    sizes = {"rows": data.count, "channels": channels, "positions": positions, "tiles": tiles, "across": across}
    sizes |= {"teams": teams, "span": span, "chunks": chunks, "groups": groups, "group_size": channels // groups}
    workspace = (2 * data.count + (3 - problem.backward) * samples * chunks * channels) * wide.itemsize
    sku = f"split_columns.{problem.name}.w{width}"

    def prepare() -> Executable:
        arguments = kernel.Arguments.of(problem.operands, math.prod(data.shape))
        arguments.workspace()
        types = {"T": data.dtype, "Real": wide} | problem.types
        arguments.indices(**sizes)
        constants = {"WIDTH": width, "THREADS": THREADS, "UNROLL": UNROLL, "BACKWARD": problem.backward}
        constants |= {"WEIGHT": problem.weight, "BIAS": problem.bias, "EXTRAS": problem.extras}
        constants |= {"RUNNING": problem.running is not None, "APPLIES": problem.applies}
        constants |= {"RECTIFIED": problem.rectified}
        warps, blocks = data.count + channels * (problem.backward and problem.extras), samples * chunks * tiles
        # The loads of `conclude` are scattered, and a multiprocessor serves them one by one, so its warps are spread.
        together = min(THREADS // WARP, ceil_div(warps, driver.multiprocessors))
        launches = [Geometry("summarize", (blocks, 1), THREADS)]
        launches += [Geometry("conclude", (ceil_div(warps, together), 1), together * WARP)]
        launches += [Geometry("apply", (blocks, 1), THREADS)] * problem.applies
        return kernel.build(driver, sku, "norm/columns", arguments, constants, launches, **types)

    return Plan(sku, Precision.of_sums(data.dtype), prepare, workspace)
