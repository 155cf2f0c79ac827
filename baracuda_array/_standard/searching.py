"""Searching functions."""

from typing import Literal

import numpy as np

from .._array.arguments import as_array_of, check_same_shape, require_ndim, require_real
from .._array.array import Array, ArrayLike
from .._array.outputs import write_out
from .._array.record import all_examples, cast, constant
from .._array.reduce import reduce
from .._array.transfer import as_array, first_array
from .._array.ufuncs import apply
from .._core import dtypes, reduce_ops, scalar_ops
from .._core.arguments import as_choice, as_integer
from .._core.layout import Axes
from .._core.traced import pinned
from .._primitives.gather_scatter.compaction import coordinates
from .._primitives.sort.op import search
from .integers import have_mixed_signs, widest_dtype
from .statistical import max as largest

__all__ = ["argmax", "argmin", "count_nonzero", "nonzero", "searchsorted"]


def _arg_reduce(op: reduce_ops.ReduceOp, x: ArrayLike, axis: int | None, keepdims: bool) -> Array:
    x = require_real(x, op.name)
    axis = None if axis is None else as_integer(axis, "axis", op.name)
    return reduce(op, x, axis, keepdims, dtypes.compute_dtype(x.dtype), dtypes.int64, op.name)


def argmax(x: ArrayLike, /, axis: int | None = None, out: Array | None = None, *, keepdims: bool = False) -> Array:
    """The int64 position of the largest element along `axis`, or in the flattened array.

    The first of equal elements is chosen, and NaN counts as the largest.
    """
    return write_out(_arg_reduce(reduce_ops.argmax, x, axis, keepdims), out, "argmax")


def argmin(x: ArrayLike, /, axis: int | None = None, out: Array | None = None, *, keepdims: bool = False) -> Array:
    """The int64 position of the smallest element along `axis`, or in the flattened array.

    The first of equal elements is chosen, and NaN counts as the smallest.
    """
    return write_out(_arg_reduce(reduce_ops.argmin, x, axis, keepdims), out, "argmin")


def count_nonzero(x: ArrayLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Array:
    """The number of elements that are not zero along `axis`, by default over all axes, as int64."""
    truth = cast(as_array(x, "count_nonzero"), dtypes.bool_)
    return reduce(reduce_ops.sum, truth, axis, keepdims, dtypes.int64, dtypes.int64, "count_nonzero")


def nonzero(x: ArrayLike, /) -> tuple[Array, ...]:
    """For each axis, the int64 indices of the elements that are not zero, in row-major order. Waits for the device.

    >>> print(*xp.nonzero(xp.asarray([[0, 7], [5, 0]])))
    [0 1] [1 0]
    """
    x = as_array(x, "nonzero")
    if not x.ndim:
        raise ValueError("nonzero: a 0-d array has no indices; add an axis first")
    return coordinates(cast(x, dtypes.bool_))


def _as_sorter(sorter: ArrayLike, row: Array) -> Array:
    sorter = as_array_of(sorter, "iu", "sorter", "searchsorted", row)
    require_ndim(sorter, 1, "sorter", "searchsorted", error=TypeError)
    check_same_shape(sorter, "sorter", row, "x1", "searchsorted")
    # A negative index wraps to a huge one, so one reduction checks both ends.
    if row.size and (worst := int(largest(all_examples(cast(sorter, dtypes.uint64), 0)))) >= row.size:
        index = worst - 2**64 if worst >= 2**63 and dtypes.kind(sorter.dtype) == "i" else worst
        raise ValueError(f"searchsorted: sorter index {index} is out of range for x1 of length {row.size}")
    return sorter


def searchsorted(
    x1: ArrayLike, x2: ArrayLike, /, side: Literal["left", "right"] = "left", sorter: ArrayLike | None = None
) -> Array:
    """The int64 places at which to insert each element of `x2` so that the 1-D array `x1` stays in ascending order.

    The result has the shape of `x2`, which may be a scalar. The order is that of `sort`. Integers are compared
    exactly, and other numbers in their promoted dtype, as in arithmetic. `side` says on which side of
    its equals an element goes. `sorter` holds the indices that sort `x1`, as from `argsort`; the call waits for the
    device to check them, and raises ValueError for one that is out of range.

    >>> print(xp.searchsorted(xp.asarray([1, 2, 2, 4]), xp.asarray([2, 3]), side="right"))
    [3 3]
    """
    as_choice(side, ("left", "right"), "side", "searchsorted", ValueError if isinstance(side, str) else TypeError)
    like = first_array((x1, x2, sorter))
    row = require_real(x1, "searchsorted", like)
    require_ndim(row, 1, "x1", "searchsorted")
    indices = None if sorter is None else _as_sorter(sorter, row)
    right = side == "right"
    if isinstance(x2, int | float) and row.dtype is not dtypes.bool_:
        return _search_number(row, x2, indices, right)
    return _search_array(row, require_real(x2, "searchsorted", row), indices, right)


def _search_array(row: Array, values: Array, sorter: Array | None, right: bool) -> Array:
    mixed = have_mixed_signs(row, values)
    dtype = widest_dtype(row.dtype) if mixed else dtypes.promote((row.dtype, values.dtype))
    places = search(cast(row, dtype), cast(values, dtype), sorter, right=right)
    if not mixed:
        return places
    return where(values < 0, 0, places) if dtype is dtypes.uint64 else where(values >= 2**63, row.size, places)


def _search_number(row: Array, number: float, sorter: Array | None, right: bool) -> Array:
    """`_search_array` for a Python number, without converting the whole row where that can be avoided."""
    dtype, number = row.dtype, pinned(number)
    if dtype in dtypes.FLOATS and type(number) is not float:
        # No element lies between a number and its rounding, so the direction of that decides the side.
        held = float(np.frombuffer(dtypes.encode(number, dtype, "searchsorted"), dtype)[0])
        right = held < float(number) or (right and not held > float(number))
    elif isinstance(number, float):
        dtype = dtype if dtype in dtypes.FLOATS else dtypes.float64
    elif not np.iinfo(dtype).min <= number <= np.iinfo(dtype).max:
        return constant(row.size * (number > 0), (), dtypes.int64, row)
    return _search_array(row, constant(number, (), dtype, row), sorter, right)


def where(condition: ArrayLike, x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1` where `condition` is true and `x2` elsewhere, for composites: a 0-d result is a scalar."""
    return apply(scalar_ops.where, condition, x1, x2)
