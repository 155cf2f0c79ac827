"""`repeat`, the one manipulation function that needs scans and searches."""

from .._array.arguments import as_index_array
from .._array.array import Array, ArrayLike
from .._array.record import arange_like, clone, reshape_to
from .._array.transfer import as_array
from .._core.arguments import as_count
from .._primitives.gather_scatter.gather import take_slices
from .._primitives.sort.op import search
from .manipulation import axis_or_flat, squeezed_view
from .statistical import cumulative_sum, min

__all__ = ["repeat"]


def repeat(x: ArrayLike, /, repeats: ArrayLike, axis: int | None = None) -> Array:
    """Each slice of `x` along `axis`, or each element of the flattened array, `repeats` times in a row.

    `repeats` is one count, or a vector with one for each slice. An array of counts makes the call wait for the device.

    >>> print(xp.repeat(xp.arange(3), xp.asarray([2, 0, 1])))
    [0 0 2]
    """
    x = as_array(x, "repeat")
    x, axis = axis_or_flat(x, axis, "repeat")
    if type(repeats) is int:
        return _repeat_uniformly(x, repeats, axis)
    counts, length = as_index_array(repeats, "repeats", "repeat", x), x.shape[axis]
    if counts.shape not in ((), (1,), (length,)):
        raise ValueError(f"repeat: repeats must be one count or {length}, got shape {counts.shape}")
    if counts.size <= 1:
        return _repeat_uniformly(x, int(reshape_to(counts, ())) if counts.size else 0, axis)
    as_count(int(min(counts)), "repeats", "repeat")
    ends = cumulative_sum(counts)
    if int(min(ends)) < 0:
        raise ValueError("repeat: the counts add up to more than an array can hold")
    places = arange_like(int(ends[-1]), x)
    return take_slices(x, search(ends, places, None, right=True) if places.size else places, axis)


def _repeat_uniformly(x: Array, count: int, axis: int) -> Array:
    as_count(count, "repeats", "repeat")
    shape, strides, cut = x.shape, x._layout.strides, axis + 1
    repeated = squeezed_view(x, (*shape[:cut], count, *shape[cut:]), (*strides[:cut], 0, *strides[cut:]))
    return reshape_to(clone(repeated, row_major=True), (*shape[:axis], shape[axis] * count, *shape[cut:]))
