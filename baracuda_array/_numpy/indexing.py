"""Choosing and storing elements by index or by condition, and converting between kinds of index."""

import math
from collections.abc import Sequence
from typing import Any

from .._array.arguments import as_array_of, as_index_array, promote_args, require_ndim
from .._array.array import Array, ArrayLike, as_mutable, broadcast_view
from .._array.assign import as_assignable, assign, check_writable, fit_to_shape
from .._array.outputs import as_mask, write_out
from .._array.record import arange_like, cast, clone, constant, flatten, reshape_to
from .._array.slicing import along
from .._array.transfer import as_array, as_arrays, first_array, host_array
from .._core import dtypes
from .._core.arguments import as_axis, as_choice, as_shape, check_kind
from .._core.casting import check_cast
from .._core.layout import Axes, Shape, broadcast_shapes
from .._primitives.gather_scatter.advanced_indexing import check_on_host
from .._primitives.gather_scatter.compaction import compact, coordinates
from .._primitives.gather_scatter.gather import take_slices
from .._standard.indexing import apply_index_mode, at_flat_indices, flattens_in_place, take_along_axis, unravel
from .._standard.manipulation import axis_or_flat, stack, tile
from .._standard.searching import where as either
from .._standard.utility import any, any_true

__all__ = [
    "argwhere", "choose", "compress", "copyto", "extract", "flatnonzero", "put", "put_along_axis", "putmask",
    "ravel_multi_index", "resize", "select", "unravel_index",
]  # fmt: skip

#: `choose` fuses up to this many choices, all of which it reads; more are stacked and gathered.
MOST_FUSED_CHOICES = 8


def as_destination(x: Any, caller: str) -> Array:
    """An array that is to be written in place."""
    if not isinstance(x, Array):
        raise TypeError(f"{caller}: the destination must be an array of this library, got {type(x).__name__}")
    check_writable(x, caller)
    return x


def cycle_to_length(values: Array, length: int) -> Array:
    """A vector of `length` elements, which repeats the flattened `values`. They are not empty."""
    values = flatten(values)
    if values.size == 1:
        return broadcast_view(values, (length,))
    return (values if values.size >= length else tile(values, -(-length // values.size)))[:length]


def resize(a: ArrayLike, new_shape: Axes) -> Array:
    """A new array of `new_shape`, filled by repeating the flattened `a`, or with zeros if that is empty."""
    x, shape = as_array(a, "resize"), as_shape(new_shape, "resize")
    flat = clone(cycle_to_length(x, math.prod(shape))) if x.size else None
    return as_mutable(constant(0, shape, x.dtype, x) if flat is None else reshape_to(flat, shape))


def _any_out_of_bounds(index: Array, length: int) -> Array:
    return any((index < 0) | (index >= length))


def put(a: Array, ind: ArrayLike, v: ArrayLike, mode: str = "raise") -> None:
    """Store `v`, repeated as needed, at the flat indices `ind` of `a`.

    An index out of range raises as in an assignment, or with `mode` "wrap" or "clip" is brought into range.
    """
    a = as_destination(a, "put")
    index, values = as_index_array(ind, "ind", "put", a), as_assignable(v, a, "put")
    if index.size and not a.size:
        raise IndexError(f"put: every index is out of bounds in an array of shape {a.shape}")
    index = apply_index_mode(flatten(index), a.size, mode, "put")
    if mode == "raise" and first_array((ind,)) is None:
        check_on_host(host_array(ind, None, "put"), a.size, f"put into an array of {a.size} elements")
    if not index.size or not values.size:
        return
    target, key = (flatten(a), index) if flattens_in_place(a) else at_flat_indices(a, index, "put")
    target[key] = cycle_to_length(values, index.size)


def put_along_axis(arr: Array, indices: ArrayLike, values: ArrayLike, axis: int | None) -> None:
    """Store `values` in the elements of `arr` that `take_along_axis` would read. With `axis=None`, in the flat array.

    >>> x = xp.zeros((2, 2))
    >>> xp.put_along_axis(x, xp.asarray([[1], [0]]), 5, axis=1)
    >>> print(x[0])
    [0. 5.]
    """
    arr, caller = as_destination(arr, "put_along_axis"), "put_along_axis"
    index = indices if isinstance(indices, Array) else host_array(indices, None, caller)
    check_kind(index.dtype, "iu", "indices", caller, error=IndexError)
    if index.ndim != (1 if axis is None else arr.ndim):
        raise ValueError(f"{caller}: indices must have an axis for each of arr's, got {index.shape} and {arr.shape}")
    if axis is None:
        source = fit_to_shape(as_assignable(values, arr, caller), index.shape, caller)
        return put(arr, index, broadcast_view(source, index.shape))
    axis = as_axis(axis, arr.ndim, caller)
    arr[*(index if i == axis else along(arange_like(n, arr), i, arr.ndim) for i, n in enumerate(arr.shape))] = values


def putmask(a: Array, /, mask: ArrayLike, values: ArrayLike) -> None:
    """Where `mask` is true, store the element at the same flat position of `values`, repeated as needed."""
    a = as_destination(a, "putmask")
    mask, source = as_array(mask, "putmask", a), as_assignable(values, a, "putmask")
    if mask.size != a.size:
        raise ValueError(f"putmask: the mask must have the size of the array, got shapes {mask.shape} and {a.shape}")
    if hasattr(values, "shape") and source.ndim:
        check_cast(source.dtype, a.dtype, "safe", "putmask")
    if source.size:
        source = reshape_to(cycle_to_length(cast(source, a.dtype), a.size), a.shape)
        assign(a, either(reshape_to(mask, a.shape), source, a), "putmask")


def copyto(dst: Array, src: ArrayLike, casting: str = "same_kind", where: ArrayLike = True) -> None:
    """`dst[...] = src` in the places `where`, if NumPy's rule `casting` allows the conversion."""
    dst = as_destination(dst, "copyto")
    source = promote_args([src, dst], "copyto")[0] if dtypes.is_python_number(src) else as_array(src, "copyto", dst)
    check_cast(source.dtype, dst.dtype, casting, "copyto")
    source = cast(fit_to_shape(source, dst.shape, "copyto"), dst.dtype)
    if where is not True:
        source = either(as_mask(where, dst, dst.shape, "copyto"), source, dst)
    assign(dst, source, "copyto")


def _compress(condition: Array, x: Array, axis: int, caller: str) -> Array:
    n, mask = x.shape[axis], cast(condition, dtypes.bool_)
    if mask.size > n and any_true(mask[n:]):
        raise IndexError(f"{caller}: the condition is true beyond the {n} places along axis {axis}")
    return compact(mask[:n], x[: mask.size]) if x.ndim == 1 else take_slices(x, compact(mask[:n]), axis)


def compress(condition: ArrayLike, a: ArrayLike, axis: int | None = None, out: Array | None = None) -> Array:
    """The slices along `axis`, or the flat elements, at which the vector `condition` is true. Waits for the device."""
    a, condition = as_arrays((a, condition), "compress")
    require_ndim(condition, 1, "the condition", "compress")
    a, axis = axis_or_flat(a, axis, "compress")
    return write_out(_compress(condition, a, axis, "compress"), out, "compress")


def extract(condition: ArrayLike, arr: ArrayLike) -> Array:
    """The elements of the flattened `arr` at which the flattened `condition` is true. Waits for the device."""
    arr, condition = as_arrays((arr, condition), "extract")
    return _compress(flatten(condition), flatten(arr), 0, "extract")


def select(condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0) -> Array:
    """At each place, the choice that goes with the first true condition, or else `default`. All are broadcast.

    >>> x = xp.arange(5)
    >>> print(xp.select([x < 1, x < 3], [10, -x], 7))
    [10 -1 -2  7  7]
    """
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError(
            f"select: as many choices as conditions are needed, and at least one, got {len(choicelist)} and "
            f"{len(condlist)}"
        )
    like = first_array((*choicelist, *condlist, default))
    conditions = [as_array_of(condition, "b", "the conditions", "select", like) for condition in condlist]
    *choices, result = promote_args([*choicelist, default], "select", like=like)
    broadcast_shapes([x.shape for x in (*conditions, *choices, result)], "select")
    for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
        result = either(condition, choice, result)
    return as_mutable(result)


def choose(a: ArrayLike, choices: Sequence[ArrayLike] | Array, out: Array | None = None, mode: str = "raise") -> Array:
    """At each place, the element of `choices[a]`. `a` and the choices are broadcast.

    `mode` "raise" waits for the device, and raises ValueError for an index out of range; "wrap" and "clip" mend it.
    """
    count = len(choices)
    if not count:
        raise ValueError("choose: at least one choice is needed")
    like = first_array((a, choices) if isinstance(choices, Array) else (a, *choices))
    index = apply_index_mode(as_index_array(a, "a", "choose", like), count, mode, "choose")
    options = promote_args([choices] if isinstance(choices, Array) else list(choices), "choose", like=index)
    table = options[0] if isinstance(choices, Array) else None
    shapes = [x.shape for x in options] if table is None else [table.shape[1:]]
    shape = broadcast_shapes([index.shape, *shapes], "choose")
    if mode == "raise" and any_true(_any_out_of_bounds(index, count)):
        raise ValueError(f"choose: an index is outside the {count} choices; use mode='wrap' or 'clip'")
    if count > MOST_FUSED_CHOICES:
        if table is None:
            common = broadcast_shapes(shapes, "choose")
            table = stack([broadcast_view(x, common) for x in options])
        table = table[:, *(None,) * (len(shape) + 1 - table.ndim)]
        return write_out(take_along_axis(table, broadcast_view(index, (1, *shape)), axis=0)[0], out, "choose")
    options = options if table is None else [table[i, ...] for i in range(count)]
    result = options[0] if count > 1 else clone(broadcast_view(options[0], shape))
    for i, option in enumerate(options[1:], 1):
        result = either(index == i, option, result)
    return write_out(result, out, "choose")


def flatnonzero(a: ArrayLike) -> Array:
    """The flat indices of the elements that are not zero. Waits for the device."""
    return compact(cast(as_array(a, "flatnonzero"), dtypes.bool_))


def argwhere(a: ArrayLike) -> Array:
    """A row with the indices of each element that is not zero. Waits for the device."""
    mask = cast(as_array(a, "argwhere"), dtypes.bool_)
    return stack(coordinates(mask), axis=1) if mask.ndim else compact(mask)[:, None][:, :0]


def _as_shape_and_order(shape: Axes, order: str, caller: str) -> tuple[Shape, int]:
    """A checked shape, and the step that lists its axes from the slowest to the quickest."""
    lengths = as_shape(shape, caller)
    as_choice(order, ("C", "F"), "order", caller)
    if math.prod(lengths) >= 1 << 63:
        raise ValueError(f"{caller}: the shape {lengths} has more elements than int64 can count")
    return lengths, 1 if order == "C" else -1


def unravel_index(indices: ArrayLike, shape: Axes, order: str = "C") -> tuple[Array, ...]:
    """For each axis of `shape`, the index along it of these flat indices.

    Waits for the device, and raises ValueError for an index out of range.

    >>> print(*xp.unravel_index(xp.asarray([1, 5]), (2, 3)))
    [0 1] [1 2]
    """
    index = as_index_array(indices, "indices", "unravel_index")
    lengths, step = _as_shape_and_order(shape, order, "unravel_index")
    if any_true(_any_out_of_bounds(index, math.prod(lengths))):
        raise ValueError(f"unravel_index: an index is out of bounds for the shape {lengths}")
    return tuple(unravel(clone(index), lengths[::step])[::step]) if lengths else ()


def ravel_multi_index(
    multi_index: Sequence[ArrayLike] | Array, dims: Axes, mode: str | Sequence[str] = "raise", order: str = "C"
) -> Array:
    """The flat indices, in an array of shape `dims`, of one array of indices for each axis.

    `mode`, for all axes or for each, is as in `choose`.
    """
    caller = "ravel_multi_index"
    parts = [as_index_array(x, "multi_index", caller) for x in as_arrays(list(multi_index), caller)]
    lengths, step = _as_shape_and_order(dims, order, caller)
    modes = [mode] * len(lengths) if isinstance(mode, str) else mode
    if not len(parts) == len(modes) == len(lengths) > 0:
        raise ValueError(
            f"{caller}: each axis of {lengths} needs an index and a mode, got {len(parts)} and {len(modes)}"
        )
    if math.prod(broadcast_shapes([x.shape for x in parts], caller)) and not all(lengths):
        raise ValueError(f"{caller}: every index is out of bounds for the shape {lengths}")
    total: Any = 0
    bad: Any = False
    for index, n, way in list(zip(parts, lengths, modes, strict=True))[::step]:
        total = total * n + apply_index_mode(index, n, way, caller)
        bad = bad | _any_out_of_bounds(index, n) if way == "raise" else bad
    if any_true(bad):
        raise ValueError(f"{caller}: an index is out of bounds for the shape {lengths}; use mode='wrap' or 'clip'")
    return total  # type: ignore[no-any-return]
