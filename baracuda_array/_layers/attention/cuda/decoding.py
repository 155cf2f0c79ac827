"""The launch for a few queries against many keys, in which each warp takes its own keys (BY_WARP in forward.cuh)."""

from ...._backends.cuda.runtime import grid
from ...._backends.cuda.runtime.driver import Driver
from ...._backends.cuda.runtime.kernel import WARP, ceil_div, floor_power_of_two
from ...._core import dtypes
from ..descriptor import AttentionDescriptor
from .attention_tiling import MOST_SPLITS, Pass, Tiles, on_tensor_cores, padded_widths, registers_for, shared_bytes

#: The most queries of a head.
FEW_QUERIES = 16
#: The most warps in a block.
MOST_TEAMS = 8
#: A step takes 32 keys if they and their values are no larger than this, and otherwise 16.
STEP_BYTES = 8 << 10
#: A second launch, which lets more blocks share the keys than a cluster has, repays itself if a warp has more steps.
MOST_CLUSTER_STEPS = 8


def fold(problem: AttentionDescriptor) -> AttentionDescriptor:
    """The problem in which heads that share keys are the queries of one, so that the keys are read once for them all.

    Only q's shape changes, and `query_row` of scores.cuh undoes that.
    """
    if problem.causal or problem.slopes or problem.dropout:
        return problem
    batch, heads, queries, width = problem.q.shape
    shape = (batch, heads // problem.group, queries * problem.group, width)
    return problem._replace(q=problem.q._replace(shape=shape))


def inbox_bytes(problem: AttentionDescriptor, tiles: Tiles, cluster: int) -> int:
    """The shared memory in which a block of a cluster gets the others' sums."""
    elements, turn = min(problem.q.shape[2], tiles.own) * padded_widths(problem)[1], WARP * cluster
    return (cluster > 1) * ceil_div(elements, turn) * turn * 3 * dtypes.compute_dtype(problem.dtype).itemsize


def launch(driver: Driver, problem: AttentionDescriptor, room: int | None) -> Pass | None:
    """The pass for a problem that has been folded, or None if it does not fit. `room` limits the partial sums."""
    (batch, heads, queries, _), widths = problem.q.shape, padded_widths(problem)
    real = dtypes.compute_dtype(problem.dtype).itemsize
    step = 32 if 32 * sum(widths) * problem.dtype.itemsize <= STEP_BYTES else 16
    heights = (16, 32) if on_tensor_cores(problem) else (4, 8, 16)
    choices = [Tiles(1, rows, step, 2) for rows in heights if rows < 2 * queries or rows == heights[0]]
    if not (choices := [tiles for tiles in choices if registers_for(problem, "out", tiles)]):
        return None
    tiles = choices[-1]
    shared = max(shared_bytes(problem, "out", tiles), tiles.own * (widths[1] + 10) * real)
    owners, per_head = batch * heads, ceil_div(queries, tiles.own)
    blocks, steps = owners * per_head, ceil_div(queries if problem.causal else problem.k.shape[2], step)

    def most_teams(resident: int, cluster: int = 1) -> int:
        """The warps that each of `resident` blocks on a multiprocessor can have."""
        each = (driver.shared_memory + grid.RESERVED_BYTES) // resident - grid.RESERVED_BYTES
        return min(MOST_TEAMS, (each - inbox_bytes(problem, tiles, cluster)) // shared)

    if most_teams(1) < 1:
        return None
    # Half the multiprocessors can keep the memory busy, and clusters cannot be spread over them all.
    spare = driver.multiprocessors // blocks
    cluster = min(driver.largest_cluster, floor_power_of_two(spare // 2)) if steps > 2 * MOST_TEAMS else 1
    cluster = cluster if most_teams(1, cluster) > 0 else 1
    teams = max(1, most_teams(ceil_div(blocks, driver.multiprocessors), cluster))
    splits = min(MOST_SPLITS, spare, steps // teams)
    if room is not None:
        splits = min(splits, room // (owners * queries * (widths[1] + 2) * real))
    if splits > 2 * cluster and steps > MOST_CLUSTER_STEPS * cluster * teams:
        return Pass("out", tiles, shared, 1, owners, per_head, owners, splits, most_teams(1))
    return Pass("out", tiles, shared, 1, owners, per_head, owners, 1, min(teams, ceil_div(steps, cluster)), cluster)
