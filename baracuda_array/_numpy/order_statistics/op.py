"""The records of selection, and the functions that bind them. Their arguments have been checked."""

import math
from collections.abc import Sequence
from typing import Any

from ..._array.array import Array, broadcast_view
from ..._array.bind import bind
from ..._array.record import clone, context_of, ensure_layout
from ..._array.tape import no_grad, requires_grad
from ..._backends.cuda.runtime.kernel import SECTOR_BYTES
from ..._core import dtypes
from ..._core.layout import Layout, dense_strides, layout_of, memory_order, merge_axes
from ..._planning.op import ArraySpec, KernelCall, Op
from ..._primitives.sort.op import sort_along
from ..._standard.manipulation import moveaxis
from ..reduction_rows import take_along_rows
from . import composite
from .cuda import partition, select, top
from .descriptor import PartitionDescriptor, Rows, SelectDescriptor, TopDescriptor

#: The element at a rank this close to either end is found in one pass, as the last of the first few.
NEAR_AN_END = 16
#: Long columns are copied into rows from this many bytes, up to this many cost units: 1/32 of the device's memory.
#: On an H100 the medians of 64 columns of a million float32 then take 0.35 ms, and in place 0.64.
LEAST_TRANSPOSED, MOST_TRANSPOSED = 4 << 20, 128


def _describe_select(
    x: ArraySpec, ranks: ArraySpec | None, *, axes: tuple[int, ...], middle: bool, paired: bool, propagates: bool
) -> KernelCall:
    """The order of a row's elements does not matter, so they are read in the order of memory. So are the rows."""
    layout, order = x.layout, memory_order(x.layout.strides)
    kept = [axis for axis in range(len(order)) if axis not in axes]
    shape, strides = ([sizes[axis] for axis in kept] for sizes in (layout.shape, layout.strides))
    walk = memory_order(strides)
    query_stride, *rank_strides = ranks.layout.strides if ranks else (0,) * (1 + len(kept))
    outer = merge_axes(*[tuple([sizes[i] for i in walk]) for sizes in (shape, strides, rank_strides)]) or [(1, 0, 0)]
    along = [(layout.shape[axis], layout.strides[axis]) for axis in order if axis in axes]
    inner = merge_axes(tuple([n for n, _ in along]), tuple([abs(stride) for _, stride in along])) or [(1, 1)]
    lengths, steps = (tuple([run[part] for run in outer + inner]) for part in (0, 1))
    rows = Rows(layout.dtype, lengths, steps, len(outer), sum(min(stride, 0) * (n - 1) for n, stride in along))
    if ranks is None:
        problem = SelectDescriptor(rows, middle=middle, paired=paired, propagates=propagates)
    else:
        queries, all_strides = ranks.layout.shape[0], (query_stride, *[run[2] for run in outer])
        problem = SelectDescriptor(rows, queries, all_strides, False, paired, propagates)
        shape, walk = [queries, *shape], [0, *[axis + 1 for axis in walk]]
    result = layout_of(layout.backend, layout.dtype, tuple(shape), dense_strides(shape, walk))
    if _repays_transposing(rows, layout):
        ordered = sorted(order, key=axes.__contains__)
        dense = layout_of(layout.backend, layout.dtype, layout.shape, dense_strides(layout.shape, ordered))
        again = _describe_select(
            ArraySpec(dense, 0), ranks, axes=axes, middle=middle, paired=paired, propagates=propagates
        )
        return again._replace(layouts={"x": dense})
    return KernelCall(problem, (result, result if paired else None))


def _repays_transposing(rows: Rows, layout: Layout) -> bool:
    """A block that reads a column uses one element of each sector, which for narrow ones is slower than a copy."""
    step, itemsize = rows.strides[-1], rows.dtype.itemsize
    interleaved = itemsize <= 4 and step * itemsize >= SECTOR_BYTES and abs(rows.strides[rows.outer - 1]) == 1
    affordable = LEAST_TRANSPOSED <= rows.nbytes <= MOST_TRANSPOSED * layout.backend.cost_unit and not rows.overlap
    return interleaved and affordable and rows.length > select.LONGEST_NETWORK[4]


def _last_axis(layout: Layout) -> Rows:
    outer = merge_axes(layout.shape[:-1], layout.strides[:-1]) or [(1, 0)]
    shape, strides = zip(*outer, (layout.shape[-1], layout.strides[-1]), strict=True)
    return Rows(layout.dtype, shape, strides, len(outer))


def _describe_partition(x: ArraySpec, *, width: int, alone: bool, descending: bool, positions: bool) -> KernelCall:
    backend, dtype, shape = x.layout.backend, x.layout.dtype, x.layout.shape
    read = x.layout if x.layout.strides[-1] == 1 else layout_of(backend, dtype, shape)
    problem = PartitionDescriptor(_last_axis(read), width, alone, descending, positions)
    result = layout_of(backend, problem.result_dtype, (*shape[:-1], width))
    return KernelCall(problem, (result,), {} if read is x.layout else {"x": read})


def _describe_top(x: ArraySpec, *, k: int, largest: bool) -> KernelCall:
    result = layout_of(x.layout.backend, dtypes.int64, (*x.layout.shape[:-1], k))
    return KernelCall(TopDescriptor(_last_axis(x.layout), k, largest, x.alignment), (result,))


def _select_vmap(x: Array, ranks: Array | None, *, axes: tuple[int, ...], **params: Any) -> Sequence[Array]:
    axes = tuple([axis + 1 for axis in axes])
    found = bind(SELECT, x, None if ranks is None else moveaxis(ranks, 0, 1), axes=axes, **params)
    return [y if ranks is None else clone(moveaxis(y, 1, 0), row_major=True) for y in found[: 1 + params["paired"]]]


#: See `order_statistics`. `ranks`, if there are any, have the shape of the results.
SELECT = Op(
    "select", select.ALGORITHMS, _describe_select, ("x", "ranks"), ("low", "high"), ("rank",),
    composite=composite.select, composite_shares_provider=True, vmap=_select_vmap,
)  # fmt: skip
#: Along the last axis. Its descriptor says what the parameters mean.
PARTITION: Op = Op(
    "partition", partition.ALGORITHMS, _describe_partition, ("x",), scalars=("rank",), composite=composite.partition,
    composite_shares_provider=True, vmap=lambda x, **params: bind(PARTITION, x, **params),
)  # fmt: skip
#: Along the last axis.
TOP: Op = Op(
    "top", top.ALGORITHMS, _describe_top, ("x",), composite=composite.top, composite_shares_provider=True,
    vmap=lambda x, **params: bind(TOP, x, **params),
)  # fmt: skip


def order_statistics(
    x: Array, axes: tuple[int, ...], ranks: Array | int, *, paired: bool, propagates: bool
) -> tuple[Array, Array]:
    """The elements that sorting along `axes` would put at `ranks`, and if `paired` at the next ranks; else the same.

    `x` is not empty. The int64 `ranks`, where a negative one is zero, have a first axis of their own and broadcast
    against the other axes of `x`. Where NaN `propagates`, a row that holds one gives NaN.
    """
    if isinstance(ranks, Array):
        shape = (len(ranks), *[n for axis, n in enumerate(x.shape) if axis not in axes])
        given, rank, middle = broadcast_view(ranks, shape), 0, False
    else:
        given, rank, middle = None, ranks, ranks == (math.prod([x.shape[axis] for axis in axes]) - 1) // 2
    propagates = propagates and x.dtype in dtypes.FLOATS
    found = bind(SELECT, x, given, rank=rank, axes=axes, middle=middle, paired=paired, propagates=propagates)
    return found[0], found[paired]


def _partition_rows(
    rows: Array, rank: int, width: int, *, alone: bool = False, descending: bool = False, positions: bool = True
) -> Array:
    return bind(PARTITION, rows, rank=rank, width=width, alone=alone, descending=descending, positions=positions)[0]


def partition_along(x: Array, axis: int, ranks: Sequence[int], *, positions: bool) -> Array:
    """A partition about each of `ranks`, or the positions that its elements came from."""
    if len(set(ranks)) != 1 or not x.size:
        return sort_along(x, axis, descending=False, positions=positions)
    rows = moveaxis(x, axis, -1)
    if positions or requires_grad(x):
        # The arrangement is the kernel's own, so a derivative follows its positions and not those of the composite.
        with no_grad():
            result = _partition_rows(rows, ranks[0], x.shape[axis])
        result = result if positions else take_along_rows(rows, result)
    else:
        result = _partition_rows(rows, ranks[0], x.shape[axis], positions=False)
    return ensure_layout(moveaxis(result, -1, axis), x._layout.compact(result.dtype))


def kth_index(x: Array, rank: int, axis: int) -> Array:
    """The int64 position along `axis`, which is kept, of the element that a stable sort would put at `rank`."""
    with no_grad():
        rows = moveaxis(x, axis, -1)
        if min(rank, x.shape[axis] - 1 - rank) < NEAR_AN_END:
            return moveaxis(composite.kth_from_nearer_end(rows, rank, _top_of_rows), -1, axis)
        return moveaxis(_partition_rows(rows, rank, 1, alone=True), -1, axis)


def _top_of_rows(rows: Array, *, k: int, largest: bool) -> Array:
    length = rows.shape[-1]
    if not top.MOST_CHOSEN < k <= length // 2 or context_of(rows).on_host:
        return bind(TOP, rows, k=k, largest=largest)[0]
    # Equal elements keep their order in a partition, so sorting its front is stable.
    front = _partition_rows(rows, length - k if largest else k - 1, k, descending=largest)
    order = sort_along(take_along_rows(rows, front), rows.ndim - 1, descending=largest, positions=True)
    return take_along_rows(front, order)


def topk_indices(x: Array, k: int, axis: int, largest: bool) -> Array:
    """The int64 positions of the `k` largest or smallest elements along `axis`, best first.

    They are the first `k`, from zero up to the length of the axis, of a stable sort, in which NaN is the largest value.
    """
    with no_grad():
        return moveaxis(_top_of_rows(moveaxis(x, axis, -1), k=k, largest=largest), -1, axis)
