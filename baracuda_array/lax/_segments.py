"""The reductions of `jax.ops` over the rows that share a number."""

from __future__ import annotations

from collections.abc import Callable

from .._array.array import Array, ArrayLike
from .._array.record import arange_like, cast, constant, reshape_to
from .._array.transfer import first_array
from .._core import dtypes, scalar_ops
from .._core.arguments import as_bool, as_count
from .._core.layout import broadcasts_to
from .._core.scalar_ops import ScalarOp
from .._standard import statistical
from .._standard.elementwise import maximum
from ._arguments import ALL, INTEGERS, NUMBERS, REAL, as_operand
from ._boxes import Boxes, GatherScatterMode, Mode, accumulate_boxes, as_mode, as_positions
from ._declare import publish
from ._indexed import ATOMICS
from ._reduction import identity_element, reduce_with_op

__all__ = ["segment_max", "segment_mean", "segment_min", "segment_prod", "segment_sum"]


def _reduce_by_id(op: ScalarOp, x: Array, ids: Array, count: int, bucket: int | None, mode: GatherScatterMode) -> Array:
    """The result for each segment, in single precision or more."""
    row, starts = x.shape[1:], [ids]
    buckets = (-(-ids.size // bucket),) if bucket else ()
    if bucket:
        starts = [reshape_to(arange_like(ids.size, x) // bucket, ids.shape), ids]
    runs = {ids.ndim + axis: len(starts) + axis for axis in range(len(row))}
    boxes = Boxes(ids.shape + row, runs, dict(enumerate(start[..., *[None] * len(row)] for start in starts)))
    dtype = dtypes.compute_dtype(x.dtype)
    totals = accumulate_boxes(
        op, constant(identity_element(op, dtype), (*buckets, count, *row), dtype, x), boxes, x, mode
    )
    return reduce_with_op(op, totals, (0,)) if bucket else totals


def _make_operator(name: str, kinds: str, op: ScalarOp | None, summary: str) -> Callable[..., Array]:
    """The function that combines with `op`, or with None takes the mean."""

    def function(
        data: ArrayLike, segment_ids: ArrayLike, num_segments: int | None = None, indices_are_sorted: bool = False,
        unique_indices: bool = False, bucket_size: int | None = None, mode: Mode = None,
    ) -> Array:  # fmt: skip
        x = as_operand(data, kinds, "data", name, first_array((data, segment_ids)))
        ids, mode = as_positions(as_operand(segment_ids, INTEGERS, "segment_ids", name, x)), as_mode(mode, name)
        as_bool(indices_are_sorted, "indices_are_sorted", name)
        as_bool(unique_indices, "unique_indices", name)
        if not broadcasts_to(x.shape, ids.shape + x.shape[1:]):
            raise ValueError(f"{name}: segment_ids must have one id for each row of shape {x.shape}, got {ids.shape}")
        bucket = None if bucket_size is None else as_count(bucket_size, "bucket_size", name, 1)
        if num_segments is None:
            num_segments = int(statistical.max(ids, initial=-1)) + 1
        count = as_count(num_segments, "num_segments", name)
        if op is not None:
            return cast(_reduce_by_id(op, x, ids, count, bucket, mode), x.dtype)
        dtype = dtypes.inexact_dtype(x.dtype)
        sums = _reduce_by_id(scalar_ops.add, cast(x, dtype), ids, count, bucket, mode)
        sizes = _reduce_by_id(scalar_ops.add, constant(1, (), dtypes.int64, x), ids, count, None, mode)
        divisors = cast(maximum(sizes, 1), dtypes.real_part(sums.dtype))
        return cast(sums / divisors[..., *[None] * (sums.ndim - 1)], dtype)

    return publish(function, name, summary, kinds, "data", ATOMICS[op or scalar_ops.add])


segment_sum = _make_operator(
    "segment_sum",
    NUMBERS,
    scalar_ops.add,
    """For each number below `num_segments`, the sum of the rows of `data` that have it as their id.

    Without `num_segments` the call waits for the device, to find the largest id. `mode` is a `GatherScatterMode`; by
    default the rows whose ids are negative or too large are dropped. With `bucket_size` that many rows at a time are
    summed apart, which rounds less and takes a copy of the result for each. `indices_are_sorted` and `unique_indices`
    are promises on which the result does not rely.

    >>> print(xp.lax.segment_sum(xp.asarray([1, 2, 3, 4]), xp.asarray([0, 2, 0, -1]), 3))
    [4 0 2]
    """,
)
segment_prod = _make_operator("segment_prod", NUMBERS, scalar_ops.multiply, "`segment_sum` for products.")
segment_max = _make_operator(
    "segment_max", REAL, scalar_ops.maximum, "`segment_sum` for maxima. An empty segment has the lowest value."
)
segment_min = _make_operator(
    "segment_min", REAL, scalar_ops.minimum, "`segment_sum` for minima. An empty segment has the highest value."
)
segment_mean = _make_operator(
    "segment_mean", ALL, None, "`segment_sum` for means: float64 for integers, and 0 for an empty segment."
)
