"""Slices whose starts are Python integers, and dynamic ones whose starts can be on the device."""

import builtins
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._array.array import Array, ArrayLike, as_scalar
from .._array.assign import assign
from .._array.record import clone
from .._array.slicing import cut, select
from .._array.tape import alias
from .._array.transfer import as_array, first_array
from .._core.arguments import as_axis, as_bool, as_count, as_integer
from .._core.layout import Shape, with_length
from .._core.traced import is_traced
from .._layers.catalog import listed
from .._primitives.gather_scatter.scatter import scatter
from .._standard.manipulation import expand_dims, squeeze
from .._standard.searching import where
from ._arguments import ALL, INTEGERS, as_axis_ints, as_operand, as_operands, require_scalar
from ._boxes import Boxes, as_positions, read_boxes

__all__ = [
    "dynamic_index_in_dim", "dynamic_slice", "dynamic_slice_in_dim", "dynamic_update_index_in_dim",
    "dynamic_update_slice", "dynamic_update_slice_in_dim", "index_in_dim", "slice", "slice_in_dim",
]  # fmt: skip


@listed("all", "operand")
def slice(
    operand: ArrayLike,
    start_indices: Sequence[int],
    limit_indices: Sequence[int],
    strides: Sequence[int] | None = None,
) -> Array:
    """Along each axis, the elements from a start up to a limit, in positive steps. The bounds must be in range."""
    x = as_array(operand, "slice")
    starts = as_axis_ints(x, start_indices, "start_indices", "slice")
    limits = as_axis_ints(x, limit_indices, "limit_indices", "slice")
    steps = (1,) * x.ndim if strides is None else as_axis_ints(x, strides, "strides", "slice")
    if not all(0 <= a <= b <= n and step > 0 for a, b, step, n in zip(starts, limits, steps, x.shape, strict=True)):
        raise TypeError(
            f"slice: each axis needs 0 <= start <= limit <= length and a positive stride, got starts {starts}, "
            f"limits {limits} and strides {steps} for shape {x.shape}"
        )
    return clone(select(x, tuple(map(builtins.slice, starts, limits, steps))))


def _wrap_negative(index: Any, length: int, name: str, caller: str) -> int:
    number = as_integer(index, name, caller)
    return number + length if number < 0 else number


@listed("all", "operand")
def slice_in_dim(
    operand: ArrayLike, start_index: int | None, limit_index: int | None, stride: int = 1, axis: int = 0
) -> Array:
    """`slice` along one axis. A negative bound counts from the end, and None stands for that end of the axis."""
    caller = "slice_in_dim"
    x = as_array(operand, caller)
    axis = as_axis(axis, x.ndim, caller)
    n = x.shape[axis]
    start = 0 if start_index is None else _wrap_negative(start_index, n, "start_index", caller)
    limit = n if limit_index is None else _wrap_negative(limit_index, n, "limit_index", caller)
    if not 0 <= start <= limit <= n:
        raise TypeError(f"{caller}: {start_index} to {limit_index} is not a range within an axis of length {n}")
    return clone(cut(x, axis, start, limit, as_count(stride, "stride", caller, 1)))


@listed("all", "operand")
def index_in_dim(operand: ArrayLike, index: int, axis: int = 0, keepdims: bool = True) -> Array:
    """The slice at one position of `axis`, which it keeps with `keepdims`. A negative one counts from the end."""
    caller = "index_in_dim"
    x = as_array(operand, caller)
    axis = as_axis(axis, x.ndim, caller)
    position = _wrap_negative(index, x.shape[axis], "index", caller)
    if not 0 <= position < x.shape[axis]:
        raise IndexError(f"{caller}: index {index} is out of bounds for axis {axis} of shape {x.shape}")
    part = cut(x, axis, position, position + 1)
    return clone(part if as_bool(keepdims, "keepdims", caller) else squeeze(part, axis))


def _resolve_starts(x: Array, starts: Any, sizes: Shape, wraps: Any, caller: str) -> tuple[tuple[Any, ...], Boxes]:
    """The key of the view that the starts on the host give, and the box within it that those on the device give."""
    if not isinstance(starts, list | tuple | range) and getattr(starts, "ndim", 0) != 1:
        raise TypeError(f"{caller}: start_indices must be a sequence of scalars or a vector, got {starts!r}")
    wraps = wraps if isinstance(wraps, list | tuple) else [wraps] * x.ndim
    if len(starts) != x.ndim or len(wraps) != x.ndim:
        raise ValueError(
            f"{caller}: start_indices, and allow_negative_indices if it is a sequence, must have an entry for each "
            f"axis of shape {x.shape}, got {len(starts)} and {len(wraps)}"
        )
    if len(sizes) != x.ndim or not all(0 <= size <= n for size, n in zip(sizes, x.shape, strict=True)):
        raise TypeError(f"{caller}: a slice of shape {sizes} does not fit in shape {x.shape}")
    if len(types := {str(start.dtype) for start in starts if isinstance(start, Array | np.generic)}) > 1:
        raise TypeError(f"{caller}: start_indices must have one dtype, got {' and '.join(sorted(types))}")
    key, moving = [], {}
    for axis, (start, size, n) in enumerate(zip(starts, sizes, x.shape, strict=True)):
        wrap = as_bool(wraps[axis], "allow_negative_indices", caller)
        if is_traced(start) and isinstance(start, int | np.integer) and (wrap or start >= 0):
            start = as_array(start, caller, x)
        if isinstance(start, Array):
            start = as_operand(start, INTEGERS, "start_indices", caller, x)
            start = as_positions(require_scalar(start, "each start", caller))
            moving[axis] = where(start < 0, start + n, start) if wrap else start
            key.append(builtins.slice(None))
            continue
        if not wrap and start.__class__ is int and start < 0:
            raise ValueError(f"{caller}: the start {start} is negative, but allow_negative_indices is False")
        first = min(max(_wrap_negative(start, n * wrap, "each start", caller), 0), n - size)
        key.append(builtins.slice(first, first + size))
    return tuple(key), Boxes(sizes, {axis: axis for axis in range(x.ndim)}, moving)


def _dynamic_slice(x: Array, starts: Any, sizes: Shape, wraps: Any, caller: str) -> Array:
    key, box = _resolve_starts(x, starts, sizes, wraps, caller)
    return read_boxes(select(x, key), box) if box.starts else clone(select(x, key))


def _dynamic_update(x: Array, update: Array, starts: Any, wraps: Any, caller: str) -> Array:
    key, box = _resolve_starts(x, starts, update.shape, wraps, caller)
    result = alias(x)
    if not box.starts:
        assign(select(result, key), update, caller)
    elif update.size:
        part = select(result, key)
        scatter(box.clip_to(part).index_spec(part, accumulates=False), update, repeats=False)
    return result


def _starts_along(x: Array, axis: int, start: Any) -> list[Any]:
    return [start if other == axis else 0 for other in range(x.ndim)]


@listed("all", "operand")
def dynamic_slice(
    operand: ArrayLike, start_indices: ArrayLike, slice_sizes: Sequence[int], *,
    allow_negative_indices: bool | Sequence[bool] = True,
) -> Array:  # fmt: skip
    """The box of shape `slice_sizes` at `start_indices`: integers or 0-d arrays, or a vector. The call does not wait.

    A negative start counts from the end where `allow_negative_indices` holds. The box is then moved to lie inside.

    >>> print(xp.lax.dynamic_slice(xp.arange(5), [xp.asarray(4)], (2,)))
    [3 4]
    """
    x = as_array(operand, "dynamic_slice", first_array((operand, start_indices)))
    sizes = as_axis_ints(x, slice_sizes, "slice_sizes", "dynamic_slice")
    return _dynamic_slice(x, start_indices, sizes, allow_negative_indices, "dynamic_slice")


def _dynamic_slice_along(operand: ArrayLike, start: Any, size: int, axis: int, wrap: bool, caller: str) -> Array:
    x = as_array(operand, caller, first_array((operand, start)))
    axis = as_axis(axis, x.ndim, caller)
    sizes = with_length(x.shape, axis, as_integer(size, "slice_size", caller))
    wrap = as_bool(wrap, "allow_negative_indices", caller)
    return _dynamic_slice(x, _starts_along(x, axis, start), sizes, wrap, caller)


@listed("all", "operand")
def dynamic_slice_in_dim(
    operand: ArrayLike, start_index: ArrayLike, slice_size: int, axis: int = 0, *, allow_negative_indices: bool = True
) -> Array:
    """`dynamic_slice` along one axis."""
    return _dynamic_slice_along(operand, start_index, slice_size, axis, allow_negative_indices, "dynamic_slice_in_dim")


@listed("all", "operand")
def dynamic_index_in_dim(
    operand: ArrayLike, index: ArrayLike, axis: int = 0, keepdims: bool = True, *, allow_negative_indices: bool = True
) -> Array:
    """`dynamic_slice` of one position along `axis`, which it keeps with `keepdims`."""
    part = _dynamic_slice_along(operand, index, 1, axis, allow_negative_indices, "dynamic_index_in_dim")
    return part if as_bool(keepdims, "keepdims", "dynamic_index_in_dim") else as_scalar(squeeze(part, axis))


@listed("all", "operand, update")
def dynamic_update_slice(
    operand: ArrayLike, update: ArrayLike, start_indices: ArrayLike, *,
    allow_negative_indices: bool | Sequence[bool] = True,
) -> Array:  # fmt: skip
    """A copy of `operand` with `update` in the box that `dynamic_slice` would read.

    >>> print(xp.lax.dynamic_update_slice(xp.zeros(4), xp.ones(2), [xp.asarray(1)]))
    [0. 1. 1. 0.]
    """
    x, update = as_operands((operand, update), ALL, "dynamic_update_slice", first_array((operand, start_indices)))
    return _dynamic_update(x, update, start_indices, allow_negative_indices, "dynamic_update_slice")


def _dynamic_update_along(
    operand: ArrayLike, update: ArrayLike, start: Any, axis: int, wrap: bool, caller: str, *, adds_axis: bool
) -> Array:
    x, update = as_operands((operand, update), ALL, caller, first_array((operand, start)))
    axis = as_axis(axis, x.ndim, caller)
    update = expand_dims(update, axis) if adds_axis and update.ndim == x.ndim - 1 else update
    wrap = as_bool(wrap, "allow_negative_indices", caller)
    return _dynamic_update(x, update, _starts_along(x, axis, start), wrap, caller)


@listed("all", "operand, update")
def dynamic_update_slice_in_dim(
    operand: ArrayLike, update: ArrayLike, start_index: ArrayLike, axis: int, *, allow_negative_indices: bool = True
) -> Array:
    """`dynamic_update_slice` along one axis."""
    caller = "dynamic_update_slice_in_dim"
    return _dynamic_update_along(operand, update, start_index, axis, allow_negative_indices, caller, adds_axis=False)


@listed("all", "operand, update")
def dynamic_update_index_in_dim(
    operand: ArrayLike, update: ArrayLike, index: ArrayLike, axis: int, *, allow_negative_indices: bool = True
) -> Array:
    """`dynamic_update_slice` at one position along `axis`, which `update` need not have."""
    caller = "dynamic_update_index_in_dim"
    return _dynamic_update_along(operand, update, index, axis, allow_negative_indices, caller, adds_axis=True)
