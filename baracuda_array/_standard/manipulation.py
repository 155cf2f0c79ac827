"""Manipulation functions. Most give views; `concat`, `stack`, `roll` and `tile` give new arrays and fuse."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._array.array import Array, ArrayLike, as_mutable, broadcast_view, match_scalarness, view
from .._array.outputs import as_order, write_out
from .._array.rearrange import add_axes, drop_axes, move_axes, permute_axes, reshape_view, resolve_shape, stretch
from .._array.record import as_viewable, cast, clone, context_of, flatten, join_pieces, new_full, reshape_to
from .._array.replay import replay
from .._array.transfer import as_array, as_arrays, first_array
from .._array.ufuncs import common_dtype
from .._core import dtypes
from .._core import layout as layouts
from .._core.arguments import as_axes, as_axis, as_integer, as_integers, as_shape
from .._core.casting import check_cast
from .._core.dtypes import DTypeLike
from .._core.layout import Axes, Box, Shape, layout_of

__all__ = [
    "broadcast_arrays", "broadcast_shapes", "broadcast_to", "concat", "expand_dims", "flip", "moveaxis", "permute_dims",
    "reshape", "roll", "squeeze", "stack", "tile", "unstack",
]  # fmt: skip


def axis_or_flat(x: Array, axis: int | None, caller: str) -> tuple[Array, int]:
    """`x` and a checked axis; for None, the flattened array and its only axis."""
    return (flatten(x), 0) if axis is None else (x, as_axis(axis, x.ndim, caller))


def atleast_nd(x: Array, ndim: int) -> Array:
    """`x`, or a view with axes of length one in front if it has fewer than `ndim`."""
    return x if x.ndim >= ndim else reshape_to(as_viewable(x), (1,) * (ndim - x.ndim) + x.shape)


def broadcast_shapes(*shapes: Axes) -> Shape:
    """The shape to which all of `shapes` broadcast."""
    return layouts.broadcast_shapes([as_shape(shape, "broadcast_shapes") for shape in shapes], "broadcast_shapes")


def broadcast_arrays(*arrays: ArrayLike) -> tuple[Array, ...]:
    """Views of the arrays, broadcast against each other. Those that repeat elements are read-only."""
    operands = as_arrays(arrays, "broadcast_arrays")
    shape = layouts.broadcast_shapes([x.shape for x in operands], "broadcast_arrays")
    return tuple(broadcast_view(as_viewable(x), shape) for x in operands)


def broadcast_to(x: ArrayLike, /, shape: Axes) -> Array:
    """A read-only view of `x`, broadcast to `shape`."""
    return stretch(as_array(x, "broadcast_to"), shape)


def expand_dims(x: ArrayLike, /, axis: Axes = 0) -> Array:
    """A view with new axes of length one, at the positions `axis` of the result."""
    return add_axes(as_array(x, "expand_dims"), axis)


def squeeze(x: ArrayLike, /, axis: Axes | None = None) -> Array:
    """A view without the axes `axis`, which must have length one; with None, without all such axes."""
    return drop_axes(as_array(x, "squeeze"), axis)


def flip(x: ArrayLike, /, axis: Axes | None = None) -> Array:
    """A view with the order of elements reversed along `axis`, by default along all axes."""
    x = as_array(x, "flip")
    axes = as_axes(axis, x.ndim, "flip")
    return x[tuple([slice(None, None, -1 if position in axes else 1) for position in range(x.ndim)])]


def permute_dims(x: ArrayLike, /, axes: Sequence[int]) -> Array:
    """A view whose axis i is axis `axes[i]` of `x`."""
    return permute_axes(as_array(x, "permute_dims"), axes)


def moveaxis(x: ArrayLike, /, source: Axes, destination: Axes) -> Array:
    """A view with the axes `source` moved to the positions `destination`, and the others in their order."""
    return move_axes(as_array(x, "moveaxis"), source, destination)


def reshape(x: ArrayLike, /, shape: Axes, order: str | None = "C", *, copy: bool | None = None) -> Array:
    """The elements of `x`, in row-major order, in a new shape; one length can be -1, to be worked out.

    The result is a view where the strides allow. `copy=True` always copies, and `False` raises where it would.
    With `order="F"` the elements are read and placed in column-major order.
    """
    x = as_array(x, "reshape")
    target = resolve_shape(x, shape)
    if order != "C":
        letter = as_order(order, "C", x._layout if order in ("A", "a") else None, "reshape")
        return reshape(x.T, target[::-1], copy=copy).T if letter == "F" else reshape(x, target, copy=copy)
    if copy is not None and not copy and layouts.reshaped_strides(x._layout, target) is None:
        raise ValueError(
            f"reshape: this view of shape {x.shape} needs a copy to take the shape {target}, but copy=False"
        )
    return match_scalarness(reshape_to(clone(x, row_major=True), target), x) if copy else reshape_view(x, target)


def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[Array, ...]:
    """The views of `x` at each position along `axis`; for a vector, its elements as scalars."""
    x = as_array(x, "unstack")
    before = (slice(None),) * as_axis(axis, x.ndim, "unstack")
    return tuple(x[*before, i] for i in range(x.shape[axis]))


def as_arrays_with_scalars(items: Sequence[Any], caller: str) -> list[Array]:
    """Operands as arrays on one device. Python numbers take the common dtype, as in `+`."""
    like = first_array(items)
    parts = [item if dtypes.is_python_number(item) else as_array(item, caller, like) for item in items]
    if (like := first_array(parts)) is None:
        return as_arrays(items, caller)
    layout = layout_of(like._layout.backend, common_dtype(parts), ())
    return [x if isinstance(x, Array) else new_full(layout, x, caller, context_of(like)) for x in parts]


def as_array_list(
    arrays: Sequence[ArrayLike], caller: str, dtype: DTypeLike | None = None, casting: str = "same_kind"
) -> list[Array]:
    """A sequence that is not empty as arrays on one device, converted to any `dtype` as far as `casting` allows."""
    if not isinstance(arrays, list | tuple | Array | np.ndarray):
        raise TypeError(f"{caller}: expected a list or tuple of arrays, got {type(arrays).__name__}")
    if not len(arrays):
        raise ValueError(f"{caller}: at least one array is needed")
    parts = as_arrays(list(arrays), caller)
    if dtype is None and casting == "same_kind":
        return parts
    wanted = dtypes.promote(tuple({x.dtype for x in parts})) if dtype is None else dtypes.as_dtype(dtype, caller)
    for part in parts:
        check_cast(part.dtype, wanted, casting, caller)
    return [cast(part, wanted) for part in parts]


def _cast_for_out(parts: list[Array], out: Any, caller: str, casting: str) -> list[Array]:
    """Each part in the dtype of `out`, since their promoted dtype may round what that holds."""
    return as_array_list(parts, caller, out.dtype, casting) if isinstance(out, Array | np.ndarray) else parts


def _join_along(axis: int, *parts: Array) -> Array:
    first = parts[0]._layout
    ends = list(itertools.accumulate(part.shape[axis] for part in parts))
    shape = layouts.with_length(first.shape, axis, ends[-1])
    # The parts' order of axes in memory is kept where they agree on one that places every axis.
    orders = {
        tuple(layouts.memory_order(part._layout.strides)) if all(part._layout.strides) else None for part in parts
    }
    strides = layouts.dense_strides(shape, orders.pop() if len(orders) == 1 else None)
    layout = layout_of(first.backend, dtypes.promote(tuple({part.dtype for part in parts})), shape, strides)
    whole = tuple((0, n) for n in shape)
    boxes = [(*whole[:axis], bounds, *whole[axis + 1 :]) for bounds in itertools.pairwise([0, *ends])]
    return join_pieces(layout, list(zip(boxes, parts, strict=True)))


def concat(
    arrays: Sequence[ArrayLike], /, axis: int | None = 0, out: Array | None = None, *, dtype: DTypeLike | None = None,
    casting: str = "same_kind",
) -> Array:  # fmt: skip
    """The arrays one after another along an existing axis; with `axis=None` they are flattened first.

    They are converted to `dtype`, by default their promoted one, as far as NumPy's rule `casting` allows.

    >>> print(xp.concat([xp.arange(2), xp.arange(3)]))
    [0 1 0 1 2]
    """
    if axis is None and isinstance(arrays, list | tuple):
        arrays = as_arrays_with_scalars(arrays, "concat")
    parts = as_array_list(arrays, "concat", dtype, casting)
    if axis is None:
        parts, axis = [flatten(part) for part in parts], 0
    parts = parts if out is None else _cast_for_out(parts, out, "concat", casting)
    return write_out(replay(_concat, (as_integer(axis, "axis", "concat"),), *parts), out, "concat", casting=casting)


def _concat(axis: int, *parts: Array) -> Array:
    if not all(part.ndim for part in parts):
        raise ValueError("concat: 0-d arrays have no axis to join along; use stack")
    axis = as_axis(axis, parts[0].ndim, "concat")
    for part in parts:
        if len({(x.ndim, x.shape[:axis], x.shape[axis + 1 :]) for x in (part, parts[0])}) > 1:
            raise ValueError(
                f"concat: shapes must agree except along axis {axis}, got {parts[0].shape} and {part.shape}"
            )
    return _join_along(axis, *parts)


def stack(
    arrays: Sequence[ArrayLike], /, axis: int = 0, out: Array | None = None, *, dtype: DTypeLike | None = None,
    casting: str = "same_kind",
) -> Array:  # fmt: skip
    """Arrays of one shape, joined along a new axis at the position `axis` of the result. See `concat`."""
    parts = as_array_list(arrays, "stack", dtype, casting)
    parts = parts if out is None else _cast_for_out(parts, out, "stack", casting)
    return write_out(replay(_stack, (as_integer(axis, "axis", "stack"),), *parts), out, "stack", casting=casting)


def _stack(axis: int, *parts: Array) -> Array:
    shape = parts[0].shape
    for part in parts:
        if part.shape != shape:
            raise ValueError(f"stack: all arrays must have one shape, got {shape} and {part.shape}")
    axis = as_axis(axis, len(shape) + 1, "stack")
    return _join_along(axis, *(reshape_to(part, (*shape[:axis], 1, *shape[axis:])) for part in parts))


def roll(x: ArrayLike, /, shift: Axes, axis: Axes | None = None) -> Array:
    """`x` moved `shift` places along `axis`; what passes the end comes in at the start.

    With `axis=None` the flattened array is rolled. One shift serves several axes.

    >>> print(xp.roll(xp.arange(5), 2))
    [3 4 0 1 2]
    """
    x, shifts = as_array(x, "roll"), as_integers(shift, "shift", "roll")
    return as_mutable(replay(_roll, (shifts, None if axis is None else as_integers(axis, "axis", "roll")), x))


def _roll(shifts: tuple[int, ...], given: tuple[int, ...] | None, x: Array) -> Array:
    if given is None:
        return reshape_to(_roll((sum(shifts),), (0,), flatten(x)), x.shape)
    axes = [as_axis(one, x.ndim, "roll") for one in given]
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise ValueError(f"roll: shift and axis must have the same length, got {shifts} and {given}")
    totals = [0] * x.ndim
    for i in range(max(len(axes), len(shifts)) if axes and shifts else 0):
        totals[axes[i % len(axes)]] += shifts[i % len(shifts)]
    pieces: list[tuple[Box, tuple[slice, ...]]] = [((), ())]
    for n, total in zip(x.shape, totals, strict=True):
        cut = total % n if x.size else 0
        ways = [((cut, n), slice(0, n - cut))]
        if cut:
            ways.append(((0, cut), slice(n - cut, n)))
        pieces = [((*box, bounds), (*key, part)) for box, key in pieces for bounds, part in ways]
    return clone(x) if len(pieces) == 1 else join_pieces(x._layout.compact(), [(box, x[key]) for box, key in pieces])


def squeezed_view(x: Array, shape: Sequence[int], strides: Sequence[int]) -> Array:
    """`view` without the axes of length one, for a step on the way that could otherwise have too many axes."""
    kept = [axis for axis, n in enumerate(shape) if n != 1]
    return view(x, tuple(shape[axis] for axis in kept), tuple(strides[axis] for axis in kept))


def insert_repeat_axes(x: Array, repeats: Shape, *, after: bool) -> Array:
    """A `squeezed_view` with a new axis before or `after` each of those of `x`, along which it `repeats` so often."""
    lengths: list[int] = []
    strides: list[int] = []
    for n, stride, count in zip(x.shape, x._layout.strides, repeats, strict=True):
        lengths += (n, count) if after else (count, n)
        strides += (stride, 0) if after else (0, stride)
    return squeezed_view(x, lengths, strides)


def tile(x: ArrayLike, /, reps: Axes) -> Array:
    """`x` repeated `reps[i]` times along axis i. The shorter of the two is padded with ones in front."""
    x, counts = as_array(x, "tile"), as_shape(reps, "tile")
    x, counts = atleast_nd(x, len(counts)), (1,) * (x.ndim - len(counts)) + counts
    repeated = clone(insert_repeat_axes(x, counts, after=False), row_major=True)
    return as_mutable(reshape_to(repeated, tuple(count * n for count, n in zip(counts, x.shape, strict=True))))
