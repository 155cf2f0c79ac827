"""Selection by sorting: the definitions of the ops."""

import math
from collections.abc import Callable

from ..._array.array import Array, broadcast_view
from ..._array.record import arange_like, clone, reshape_to
from ..._array.slicing import cut
from ..._array.tape import unbroadcast
from ..._core import dtypes
from ..._primitives.sort.op import sort_along
from ..._standard import statistical, utility
from ..._standard.elementwise import isnan, maximum, minimum
from ..._standard.manipulation import concat
from ..._standard.searching import argmax, argmin, where
from ..reduction_rows import as_rows, pick_from_rows, propagate_nan, take_along_rows

#: Rows up to this length are sorted whole, as are those up to one block's worth while they are too few to repay the
#: launches of a selection.
SHORT_ROW, ONE_BLOCK, FEW_ELEMENTS = 512, 4096, 1 << 22
#: Groups smaller than this would leave most of the row to be sorted anyway.
SMALLEST_GROUP = 4


def select(
    x: Array, ranks: Array | None, *, rank: int, axes: tuple[int, ...], middle: bool, paired: bool, propagates: bool
) -> list[Array]:
    """Order statistics."""
    rows = as_rows(x, axes)
    ascending, last = sort_along(rows, rows.ndim - 1, descending=False, positions=False), rows.shape[-1] - 1
    if ranks is None:
        found = [ascending[..., min(rank + step, last)] for step in range(1 + paired)]
        return [propagate_nan(y, ascending) if propagates else clone(y) for y in found]
    ranks = maximum(unbroadcast(ranks), 0)
    found = [pick_from_rows(ascending, minimum(ranks + 1, last) if step else ranks) for step in range(1 + paired)]
    return [propagate_nan(y, ascending) for y in found] if propagates else found


def partition(rows: Array, *, rank: int, width: int, alone: bool, descending: bool, positions: bool) -> Array:
    """A sort is a partition."""
    if alone:
        return kth_from_nearer_end(rows, rank, top)
    if width < rows.shape[-1]:
        return top(rows, k=width, largest=descending)
    return sort_along(rows, rows.ndim - 1, descending=descending, positions=positions)


def kth_from_nearer_end(rows: Array, rank: int, first_few: Callable[..., Array]) -> Array:
    """The position of the element that a stable sort would put at `rank`, by a function like `top`."""
    length = rows.shape[-1]
    if 2 * rank < length:
        return clone(first_few(rows, k=rank + 1, largest=False)[..., -1:])
    return length - 1 - first_few(rows[..., ::-1], k=length - rank, largest=True)[..., -1:]


def top(rows: Array, *, k: int, largest: bool) -> Array:
    """The positions of the first few elements in sorted order."""
    return clone(_topk_rows(rows, k, largest))


def _topk_rows(rows: Array, k: int, largest: bool) -> Array:
    """The best `k` elements of a row lie in the `k` groups of neighbours whose own best elements are best."""
    *outer, length = rows.shape
    if not k or not rows.size:
        return broadcast_view(arange_like(k, rows), (*outer, k))
    if k == 1 and (largest or rows.dtype not in dtypes.FLOATS):
        return (argmax if largest else argmin)(rows, axis=-1, keepdims=True)
    # This size makes the groups about as many as the candidates.
    group = 1 << (length // k).bit_length() // 2
    if group < SMALLEST_GROUP or length <= (SHORT_ROW if rows.size > FEW_ELEMENTS else ONE_BLOCK):
        return cut(sort_along(rows, len(outer), descending=largest, positions=True), len(outer), k)
    whole = length - length % group
    leaders = _group_extrema(reshape_to(rows[..., :whole], (*outer, whole // group, group)), largest)
    # Candidates keep the order of the row, so that ties do.
    best_groups = sort_along(_topk_rows(leaders, k, largest), len(outer), descending=False, positions=False)
    counting = arange_like(length, rows)
    candidates = reshape_to(best_groups[..., None] * group + counting[:group], (*outer, k * group))
    if whole < length:
        candidates = concat([candidates, broadcast_view(counting[whole:], (*outer, length - whole))], axis=-1)
    return take_along_rows(candidates, _topk_rows(take_along_rows(rows, candidates), k, largest))


def _group_extrema(groups: Array, largest: bool) -> Array:
    if largest or groups.dtype not in dtypes.FLOATS:
        return (statistical.max if largest else statistical.min)(groups, axis=-1)
    missing = isnan(groups)
    return where(utility.all(missing, axis=-1), math.nan, statistical.min(where(missing, math.inf, groups), axis=-1))
