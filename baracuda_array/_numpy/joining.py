"""Joining arrays, and adding and removing slices."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._array.array import Array, ArrayLike, as_mutable, broadcast_view
from .._array.assign import as_assignable, fit_to_shape
from .._array.record import arange_like, cast, clone, constant, context_of, flatten, new_empty
from .._array.slicing import cut
from .._array.transfer import as_array, first_array, host_array
from .._core import dtypes
from .._core.arguments import check_kind
from .._core.dtypes import DTypeLike
from .._core.layout import MAX_AXES, layout_of, with_length
from .._primitives.gather_scatter.advanced_indexing import check_on_host
from .._primitives.gather_scatter.compaction import compact
from .._primitives.gather_scatter.gather import take_slices
from .._primitives.sort.op import search
from .._standard.manipulation import as_array_list, atleast_nd, axis_or_flat, concat, moveaxis
from .._standard.searching import where
from .._standard.sorting import argsort
from .._standard.utility import any_true
from .axes import ensure_3d

__all__ = ["append", "block", "column_stack", "delete", "dstack", "hstack", "insert", "vstack"]


def concat_for(parts: list[Array], axis: int | None, caller: str) -> Array:
    """`concat`, whose errors name `caller`."""
    try:
        return concat(parts, axis=axis)
    except ValueError as error:
        raise type(error)(f"{caller}: {str(error).partition(': ')[2]}") from None


def hstack(tup: Sequence[ArrayLike], *, dtype: DTypeLike | None = None, casting: str = "same_kind") -> Array:
    """The arrays joined along axis 1; vectors and numbers are joined end to end."""
    parts = [atleast_nd(x, 1) for x in as_array_list(tup, "hstack", dtype, casting)]
    return concat_for(parts, min(1, parts[0].ndim - 1), "hstack")


def vstack(tup: Sequence[ArrayLike], *, dtype: DTypeLike | None = None, casting: str = "same_kind") -> Array:
    """The arrays joined along axis 0, with vectors as rows."""
    return concat_for([atleast_nd(x, 2) for x in as_array_list(tup, "vstack", dtype, casting)], 0, "vstack")


def dstack(tup: Sequence[ArrayLike]) -> Array:
    """The arrays, as `atleast_3d` gives them, joined along axis 2."""
    return concat_for([ensure_3d(x) for x in as_array_list(tup, "dstack")], 2, "dstack")


def as_column(x: Array) -> Array:
    """A vector or a number as a matrix of one column; any other array as it is."""
    return flatten(x)[:, None] if x.ndim < 2 else x


def column_stack(tup: Sequence[ArrayLike]) -> Array:
    """The arrays joined along axis 1, with vectors as columns."""
    return concat_for([as_column(x) for x in as_array_list(tup, "column_stack")], 1, "column_stack")


def _flatten_blocks(blocks: Any, depth: int) -> list[tuple[Any, int]]:
    if isinstance(blocks, tuple):
        raise TypeError("block: blocks are arranged by lists, got a tuple")
    if not isinstance(blocks, list):
        return [(blocks, depth)]
    if not blocks or depth == MAX_AXES:
        raise ValueError(f"block: a list cannot be empty, or nested more than {MAX_AXES} deep")
    return [leaf for item in blocks for leaf in _flatten_blocks(item, depth + 1)]


def block(arrays: Any) -> Array:
    """The array made of nested lists of blocks: the innermost lists run along the last axis, and so on outwards.

    >>> print(xp.block([[xp.arange(2), 7], [8, xp.arange(2)]]))
    [[0 1 7]
     [8 0 1]]
    """
    leaves, depths = zip(*_flatten_blocks(arrays, 0), strict=True)
    if len(set(depths)) > 1:
        raise ValueError(f"block: every block must be inside as many lists, got depths {sorted(set(depths))}")
    parts = as_array_list(leaves, "block")
    ndim, remaining = max(depths[0], *(x.ndim for x in parts)), iter(parts)

    def build(blocks: Any, depth: int) -> Array:
        if not depth:
            return atleast_nd(next(remaining), ndim)
        return concat_for([build(item, depth - 1) for item in blocks], -depth, "block")

    return build(arrays, depths[0]) if depths[0] else as_mutable(clone(parts[0]))


def append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> Array:
    """A new array with `values` after `arr` along `axis`; by default both are flattened."""
    return concat_for(as_array_list((arr, values), "append"), axis, "append")


def _as_index_or_mask(obj: Any, x: Array, axis: int, caller: str) -> Any:
    """The argument that says where, as integers or booleans on the host or the device."""
    if isinstance(obj, slice):
        return np.arange(*obj.indices(x.shape[axis]))
    if first_array((obj,)) is not None:
        places: Any = as_array(obj, caller, x)
    else:
        places = host_array(obj, None, caller)
        places = places if places.size or places.dtype == bool else places.astype(np.int64)
    check_kind(places.dtype, "biu", "obj", caller, error=IndexError)
    return places


def delete(arr: ArrayLike, obj: ArrayLike | slice, axis: int | None = None) -> Array:
    """A new array without the slices along `axis`, or the flat elements, that an index, a slice or a mask picks.

    Waits for the device if `obj` is on it.
    """
    x, axis = axis_or_flat(as_array(arr, "delete", first_array((arr, obj))), axis, "delete")
    n = x.shape[axis]
    if isinstance(obj, slice) and (run := range(n)[obj]).step == 1:
        return concat([cut(x, axis, run.start), cut(x, axis, run.start + len(run), None)], axis=axis)
    places = _as_index_or_mask(obj, x, axis, "delete")
    if places.dtype == bool:
        if places.shape != (n,):
            raise ValueError(f"delete: a mask must have shape ({n},), got {places.shape}")
        if isinstance(places, Array):
            return take_slices(x, compact(~places), axis)
        places = np.flatnonzero(places)
    if not check_on_host(places, n, f"delete along axis {axis} of shape {x.shape}"):
        kept = constant(True, (n,), dtypes.bool_, x)
        kept[places] = False
        return take_slices(x, compact(kept), axis)
    gone = np.unique(places.astype(np.int64) % max(n, 1))
    if gone.size == 1:
        return delete(x, slice(gone[0], gone[0] + 1), axis)
    # A slice of the result is as far from its source as there are gaps at or before it.
    gaps, index = as_array(gone - np.arange(gone.size), "delete", x), arange_like(n - gone.size, x)
    return take_slices(x, index + search(gaps, index, None, right=True), axis)


def insert(arr: ArrayLike, obj: ArrayLike | slice, values: ArrayLike, axis: int | None = None) -> Array:
    """A new array with `values`, in the dtype of `arr`, before the positions `obj` along `axis` or in the flat array.

    Waits for the device if `obj` is on it.

    >>> print(xp.insert(xp.arange(4), [1, 4], [10, 20]))
    [ 0 10  1  2  3 20]
    """
    x, axis = axis_or_flat(as_array(arr, "insert", first_array((arr, obj, values))), axis, "insert")
    n, places = x.shape[axis], _as_index_or_mask(obj, x, axis, "insert")
    new = cast(as_assignable(values, x, "insert"), x.dtype)
    if places.ndim > 1 or (places.dtype == bool and not places.ndim):
        raise ValueError(f"insert: obj must be an integer or have one axis, got {places.dtype} of shape {places.shape}")
    if places.dtype == bool:
        places = compact(places) if isinstance(places, Array) else np.flatnonzero(places)
    if any_true((places < -n) | (places > n)):
        raise IndexError(f"insert: an index is out of bounds for axis {axis} of shape {x.shape}")
    if places.size == 1:
        place, new = int(places[0] if places.ndim else places), atleast_nd(new, x.ndim)
        new = new if places.ndim else moveaxis(new, 0, axis)
        shape = with_length(x.shape, axis, new.shape[axis])
        new = broadcast_view(fit_to_shape(new, shape, "insert"), shape)
        return concat([cut(x, axis, place), new, cut(x, axis, place, None)], axis=axis)
    count, places = places.size, cast(as_array(places, "insert", x), dtypes.int64)
    new = fit_to_shape(new, with_length(x.shape, axis, count), "insert")
    places = where(places < 0, places + n, places)
    order = argsort(places)
    places, old, before = take_slices(places, order, 0), arange_like(n, x), (slice(None),) * axis
    result = new_empty(layout_of(x._layout.backend, x.dtype, with_length(x.shape, axis, n + count)), context_of(x))
    result[*before, old + search(places, old, None, right=True)] = x
    ordered = take_slices(broadcast_view(new, with_length(x.shape, axis, count)), order, axis)
    result[*before, places + arange_like(count, x)] = ordered
    return result
