"""What the plans of the row kernels share: the arguments, constants and launches of kernels/rows/rows.cuh."""

import math
from collections.abc import Callable

from ...._backends.cuda.runtime import kernel
from ...._backends.cuda.runtime.driver import Geometry
from ...._backends.cuda.runtime.kernel import WARP, Arguments, ceil_div, ceil_power_of_two
from ...._core import dtypes
from ...._planning.operands import Operands
from ...._planning.plan import Algorithm, Plan
from ..descriptor import Rows
from .row_tiling import MAX_WARPS, Scope, Tiling, is_ragged, merging_bytes, slot_bytes, width


def _is_x_aligned(rows: Rows) -> bool:
    """Whether x has its packs where the result has."""
    assert rows.strides is not None
    (samples, channels, length), (between_samples, between_channels, step) = rows.shape, rows.strides
    drifts = ((samples > 1) * (between_samples - channels * length), (channels > 1) * (between_channels - length))
    return step == 1 and not rows.alignment and not math.gcd(*drifts) % width(rows)


def sku(op: str, rows: Rows, tiling: Tiling) -> str:
    """The name of a plan."""
    access = ".ragged" * is_ragged(rows) + ".gathered" * (not _is_x_aligned(rows))
    return f"{tiling.scope}_rows.{op}{access}.{tiling.label}"


def state_bytes(rows: Rows, tiling: Tiling) -> int:
    """What a split needs at the start of the workspace."""
    return rows.count * tiling.row_blocks * slot_bytes(rows) if tiling.scope == "split" else 0


def arguments_for(rows: Rows, operands: Operands, workspace: bool, **declarations: str) -> Arguments:
    """Arguments with an op's operands, of which the rows are `x` and any `g`. The op then calls `source`."""
    assert rows.strides is not None
    # Idle threads work out the places of planes past the last, up to twice as far.
    reach = max(kernel.reach(rows.shape, rows.strides), 2 * math.prod(rows.shape))
    arguments = Arguments.of(operands, reach, **declarations)
    arguments.workspace(workspace)
    return arguments


def source(
    skeleton: str, rows: Rows, inputs: int, tiling: Tiling, arguments: Arguments, constants: dict[str, int],
    types: dict[str, dtypes.DType], more_sizes: dict[str, int],
) -> str:  # fmt: skip
    """The kernels of the header `skeleton`, after adding the geometry to `arguments`. The op's own constants and sizes
    replace the usual ones of the same names."""
    assert rows.strides is not None
    _, channels, length = rows.shape
    row_step, segment_step = (1, channels) if rows.by_channel else (rows.segments, 1)
    sizes = {"rows": rows.count, "channels": channels, "length": length, "segments": rows.segments}
    sizes |= {"row_step": row_step, "segment_step": segment_step, "lane_bits": tiling.lanes.bit_length() - 1}
    sizes |= {"warp_span": ceil_power_of_two(tiling.row_threads // WARP), "pack_step": tiling.lanes * width(rows)}
    arguments.indices(**(sizes | dict(zip(tiling._fields[1:], tiling[1:], strict=True)) | more_sizes))
    arguments.index("strides", rows.strides)
    arguments.extents([tiling.row_blocks, tiling.row_threads, tiling.pieces, channels])
    usual = {"WIDTH": width(rows), "RAGGED": is_ragged(rows), "X_ALIGNED": _is_x_aligned(rows), "INPUTS": inputs}
    usual |= {"CLUSTER": tiling.row_blocks if tiling.scope == "cluster" else 1, "SPLIT": tiling.scope == "split"}
    usual |= {"SEGMENTED": 0, "ACROSS": 0, "FIXED_DEPTH": 0, "MAX_WARPS": MAX_WARPS, "MIN_BLOCKS": 2}
    return kernel.source(skeleton, arguments, [rows.dtype], usual | constants, kernel.typedefs(T=rows.dtype, **types))


def launches(rows: Rows, inputs: int, tiling: Tiling, *, applies: bool = True) -> list[Geometry]:
    """Those of an op that may end with each row's state, or else `applies` it to the row."""
    blocks = (ceil_div(rows.count, tiling.block_rows) * tiling.row_blocks, 1)
    shape = blocks, tiling.threads, merging_bytes(rows) + tiling.held_bytes(rows, inputs)
    if tiling.scope != "split":
        return [Geometry("whole_rows", *shape)]
    threads = WARP * min(MAX_WARPS, ceil_div(tiling.row_blocks, WARP))
    merge = Geometry("merge_parts", (rows.count, 1), threads, merging_bytes(rows))
    return [Geometry("summarize_parts", *shape), merge, *[Geometry("apply_parts", *shape)] * applies]


_SUMMARIES: dict[Scope, str] = {
    "held": "Each row in the shared memory of one block.",
    "cluster": "Longer rows, in the shared memory of a cluster of blocks, on Hopper and later.",
    "split": "Rows that fit in neither, in two passes over blocks that each take a part.",
}


def algorithms(build: Callable[..., Plan]) -> list[Algorithm]:
    """One for each Scope, best first. `build` takes the driver and the scope first."""
    return [Algorithm(f"{scope}_rows", "bespoke", build, summary, (scope,)) for scope, summary in _SUMMARIES.items()]
