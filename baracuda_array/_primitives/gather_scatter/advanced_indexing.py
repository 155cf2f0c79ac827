"""NumPy's advanced indexing: masks and index arrays, alone or among basic indices."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._array.array import Array, view
from ..._array.assign import as_assignable, assign, check_result_fits, fit_to_shape
from ..._array.index_spec import IndexSpec
from ..._array.on_host import get_masked, set_masked
from ..._array.record import cast, context_of, new_full
from ..._array.slicing import select
from ..._array.transfer import as_array, from_number, is_plain_number, screen_host_data, stack_arrays
from ..._array.ufuncs import apply, common_dtype
from ..._core import dtypes, scalar_ops
from ..._core.device_errors import UNNAMED
from ..._core.layout import broadcast_shapes, broadcasts_to, layout_of
from . import selection
from .accumulate import accumulate, check_accumulates
from .compaction import CountedMask, compact, coordinates
from .gather import along_axis, gather, gather_by, take_slices
from .scatter import is_distinct, scatter, scatter_by

#: The types of the indices that make a key advanced.
ADVANCED = (Array, np.ndarray, list, tuple, range, bool, np.bool_)
_ARRAYS = (Array, np.ndarray)
#: Looking for a repeat among this many indices on the host costs less than a launch.
MOST_COMPARED = 128


def _as_index(item: Any, x: Array) -> Any:
    """An index array, on the host or the device, or a basic index as it is."""
    if not isinstance(item, ADVANCED):
        return item
    if isinstance(item, Array):
        item = as_array(item, "indexing", x)
    elif screen_host_data(item, "indexing") is not None and isinstance(item, list | tuple):
        item = _stack_indices([as_array(_as_index(part, x), "indexing", x) for part in item])
    else:
        converts = not isinstance(item, np.ndarray)
        item = np.asarray(item)
        item = item.astype(np.int64) if converts and not item.size else item
    if item.dtype.kind not in "biu":
        raise IndexError(f"indexing: an index array must hold integers or booleans, got {item.dtype}")
    return item


def _stack_indices(parts: Sequence[Array]) -> Array:
    first = parts[0]
    if any(part.shape != first.shape for part in parts):
        raise IndexError(f"indexing: the arrays in a list must have one shape, got {[part.shape for part in parts]}")
    return stack_arrays(parts, "indexing")


def _is_mask(item: Any) -> bool:
    return isinstance(item, _ARRAYS) and item.dtype.kind == "b"


def _is_leading_mask(item: Any, x: Array) -> bool:
    return type(item) is Array and item.dtype is dtypes.bool_ and item.shape == x.shape[: item.ndim]


def _is_row_mask(item: Any, x: Array) -> bool:
    return _is_leading_mask(item, x) and item.ndim == 1


def _check_mask(mask: Any, x: Array, axis: int) -> None:
    # As in NumPy, an empty axis of a mask matches any length.
    lengths = x.shape[axis : axis + mask.ndim]
    if len(lengths) != mask.ndim or any(m not in (n, 0) for m, n in zip(mask.shape, lengths, strict=True)):
        raise IndexError(f"indexing: a mask of shape {mask.shape} does not match shape {x.shape} from axis {axis}")


def _split(x: Array, key: Sequence[Any]) -> tuple[Array, list[tuple[int, Any]], bool]:
    """The view that the basic indices give, each index array with its axis of that view, and whether the arrays
    and integers stand next to each other."""
    used = sum(item.ndim if _is_mask(item) else item is not None and item is not Ellipsis for item in key)
    basic: list[Any] = []
    arrays: list[tuple[int, Any]] = []
    places = []
    indices: tuple[Any, ...]
    source_axis = axis = 0
    for place, item in enumerate(key):
        if _is_mask(item):
            _check_mask(item, x, source_axis)
            flags = item if item.ndim else item[None]
            indices = coordinates(flags) if isinstance(flags, Array) else np.nonzero(flags)
            basic += [slice(None)] * item.ndim or [None]
            source_axis += item.ndim
        elif isinstance(item, _ARRAYS):
            indices = (item,)
            basic.append(slice(None))
            source_axis += 1
        else:
            indices = ()
            basic.append(item)
            width = max(0, x.ndim - used) if item is Ellipsis else 1
            source_axis += 0 if item is None else width
            if item is None or item is Ellipsis or type(item) is slice:
                axis += width
                continue
        places.append(place)
        arrays += enumerate(indices, axis)
        axis += len(indices)
    adjacent = places[-1] - places[0] == len(places) - 1
    return select(x, tuple(basic)), arrays, adjacent


def check_on_host(index: Any, length: int, error_context: str) -> bool:
    """Raise now if an index array on the host is out of range; and say whether it was on the host."""
    if not isinstance(index, np.ndarray):
        return False
    bad = index[(index < -length) | (index >= length)]
    if bad.size:
        raise IndexError(f"index {bad[0]} is out of bounds in {error_context}")
    return True


def _picks(x: Array, key: Sequence[Any], clip: bool = False) -> IndexSpec:
    """The elements that `key` picks. With `clip` an index out of range picks the nearest."""
    within, arrays, adjacent = _split(x, key)
    try:
        block = broadcast_shapes([index.shape for _, index in arrays], "indexing")
    except ValueError as error:
        raise IndexError(str(error)) from None
    axes = [axis for axis, _ in arrays]
    lengths, steps = ([values[axis] for axis in axes] for values in (within.shape, within._layout.strides))
    error_context = f"indexing axes of lengths {tuple(lengths)} of an array of shape {x.shape}"
    known = [
        check_on_host(index, n, error_context)
        for (_, index), n in zip(arrays, lengths, strict=True)
        if math.prod(block)
    ]
    indices = [as_array(index, "indexing", x) for _, index in arrays]
    if clip and all(lengths):
        indices = [_clipped(index, n) for index, n in zip(indices, lengths, strict=True)]
    index, length, step, start = (
        (indices[0], lengths[0], steps[0], 0) if len(axes) == 1 else _combine_indices(indices, lengths, steps)
    )

    rest = [
        (n, stride)
        for axis, (n, stride) in enumerate(zip(within.shape, within._layout.strides, strict=True))
        if axis not in axes
    ]
    position = axes[0] if adjacent else 0
    result = [*rest[:position], *((n, 0) for n in block), *rest[position:]]
    origin = view(within, tuple(n for n, _ in result), tuple(stride for _, stride in result), start)
    index = select(index, (..., *(None,) * (len(rest) - position)))
    return IndexSpec(within, origin, index, length, step, None if all(known) else error_context)


def _clipped(index: Array, length: int) -> Array:
    inside = apply(scalar_ops.where, index < -length, 0, cast(index, dtypes.int64))
    return apply(scalar_ops.where, index >= length, length - 1, inside)


def unchecked_picks(x: Array, key: Sequence[Any], *, clip: bool) -> IndexSpec | None:
    """The picks of a key whose indices can be out of range without an error. None if none can be."""
    key = [_as_index(item, x) for item in key]
    slices = [
        [slice(None)] * (item.ndim if _is_mask(item) else 1) if isinstance(item, _ARRAYS) else [item] for item in key
    ]
    try:
        select(x, tuple([item for items in slices for item in items]))
    except IndexError:  # An integer is out of range. Any other mistake is found again.
        key = [np.asarray(item) if isinstance(item, int | np.integer) else item for item in key]
    if all(_is_mask(item) or not isinstance(item, _ARRAYS) for item in key):
        return None
    key = [
        as_array(item, "indexing", x) if isinstance(item, np.ndarray) and not _is_mask(item) else item for item in key
    ]
    return _picks(x, key, clip)._replace(error_context=None)


def _combine_indices(
    indices: Sequence[Array], lengths: Sequence[int], steps: Sequence[int]
) -> tuple[Array, int, int, int]:
    """Several index arrays as one, with its length and step, and the offset of its zero."""
    unit = math.gcd(*steps) or 1
    reaches = [step // unit * (n - 1) for n, step in zip(lengths, steps, strict=True)]
    lowest = sum(reach for reach in reaches if reach < 0)
    total: Any = -lowest
    valid: Any = True
    for index, n, step in zip(indices, lengths, steps, strict=True):
        valid = (index >= -n) & (index < n) & valid
        wide = cast(index, dtypes.int64)
        total = apply(scalar_ops.where, wide < 0, wide + n, wide) * (step // unit) + total
    length = sum(map(abs, reaches)) + 1 if all(lengths) else 0
    return apply(scalar_ops.where, valid, total, UNNAMED), length, unit, lowest * unit


def _slices(x: Array, index: Any, axis: int) -> IndexSpec:
    return _picks(x, [*[slice(None)] * axis, index])


def _only_axis(x: Array, key: Sequence[Any]) -> int | None:
    """The place of an Array of integers in a key that has only whole slices beside it."""
    others = [
        axis
        for axis, item in enumerate(key)
        if type(item) is not slice or not (item.start is item.stop is item.step is None)
    ]
    is_alone = len(others) == 1 and len(key) <= x.ndim and type(index := key[others[0]]) is Array
    return others[0] if is_alone and not _is_mask(index) else None


def get_item(x: Array, key: Sequence[Any]) -> Array:
    """`x[key]`, as a new array."""
    if len(key) == 1 and (picked := get_masked(x, key[0])) is not None:
        return picked
    if len(key) == 1 and _is_leading_mask(key[0], x) and (selected := selection.select(x, key[0])) is not None:
        return selected
    key = [_as_index(item, x) for item in key]
    if len(key) == 1 and not _is_mask(key[0]):
        return gather_by(_slices, x, key[0], 0)
    if (axis := _only_axis(x, key)) is not None:
        return gather_by(_slices, x, key[axis], axis)
    if len(key) == 1 and key[0].shape == x.shape:
        return compact(as_array(key[0], "indexing", x), x)
    if len(key) == 1 and _is_row_mask(key[0], x):
        return take_slices(x, compact(key[0]), 0)
    return gather(_picks(x, key))


def as_source(value: Any, x: Array) -> Array:
    """The right side of an assignment to `x`."""
    if is_plain_number(value):
        return from_number(value, x.dtype, x._layout.backend, context_of(x), "assignment")
    return as_assignable(value, x, "assignment")


def set_item(x: Array, key: Sequence[Any], value: Any) -> None:
    """`x[key] = value`, for a writable `x`."""
    if (axis := _only_axis(x, key)) is not None:
        scatter_by(_slices, x, _as_index(key[axis], x), axis, as_source(value, x))
        return
    is_masked = len(key) == 1 and type(value) is Array and _is_leading_mask(key[0], x)
    if is_masked and selection.assign_selection(x, key[0], value):
        return
    key = [_as_index(item, x) for item in key]
    source, mask = as_source(value, x), key[0]
    if len(key) == 1 and set_masked(x, mask, source):
        return
    if len(key) == 1 and _is_mask(mask) and mask.shape == x.shape[: mask.ndim]:
        tail = x.shape[mask.ndim :]
        if not source.shape or broadcasts_to(source.shape, tail):
            # Every chosen place gets the same value, so nothing needs counting, and the write fuses.
            selection.assign_where(x, as_array(mask, "indexing", x), source)
            return
    if len(key) == 1 and _is_row_mask(mask, x):
        counted = CountedMask.of(mask)
        source = fit_to_shape(source, (counted.total, *x.shape[1:]), "assignment")
        if counted.total == len(x):
            assign(x, source, "assignment")
        else:
            scatter(along_axis(x, counted.compact(), 0), source, repeats=False)
        return
    picks = _picks(x, key)
    scatter(picks, fit_to_shape(source, picks.origin.shape, "assignment"), repeats=_may_repeat(key, picks.index.size))


def _may_repeat(key: Sequence[Any], count: int) -> bool:
    """False if one of the index arrays is known to differ in each of the `count` picks."""
    arrays = [item for item in key if isinstance(item, _ARRAYS)]
    if len(arrays) == 1 and _is_mask(arrays[0]):
        return False
    return not any(index.size == count and not _is_mask(index) and _all_differ(index) for index in arrays)


def _all_differ(index: Any) -> bool:
    if isinstance(index, Array):
        return is_distinct(index)
    listed = index.ravel().tolist() if index.size <= MOST_COMPARED else []
    return len(set(listed)) == index.size and min(listed, default=0) >= 0


def as_accumulated(op: scalar_ops.ScalarOp, x: Array, values: Any, caller: str) -> Array:
    """Values that `op` is to combine into `x`, checked."""
    check_accumulates(op, x.dtype, caller)
    if dtypes.is_python_number(values):
        values = new_full(layout_of(x._layout.backend, common_dtype((x, values)), ()), values, caller, context_of(x))
    values = as_array(values, caller, x)
    # NumPy lets signed integers into unsigned ones here, and lists of them have no other dtype.
    whole = dtypes.kind(x.dtype) in "iu" and dtypes.kind(values.dtype) in "iu"
    check_result_fits(x, x.dtype if whole else common_dtype((x, values)), x.shape, caller)
    return values  # type: ignore[no-any-return]


def accumulate_at(op: scalar_ops.ScalarOp, x: Array, key: Any, values: Any, caller: str) -> None:
    """NumPy's `op.at(x, key, values)` for `add`, `multiply`, `minimum` or `maximum`: every repeat of an index counts.

    `key` is anything that can index `x`. The values must fit `x` as those of an in-place operator must.
    """
    values = as_accumulated(op, x, values, caller)
    key = [_as_index(item, x) for item in (key if isinstance(key, tuple) else (key,))]
    if any(isinstance(item, ADVANCED) for item in key):
        picks = _picks(x, key)
        accumulate(op, picks, fit_to_shape(values, picks.origin.shape, caller))
    else:
        part = select(x, tuple(key))
        assign(part, apply(op, part, fit_to_shape(values, part.shape, caller)), caller)
