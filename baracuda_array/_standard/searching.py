"""Searching functions."""

from __future__ import annotations

from .._core import dtypes, reduce_ops, scalar_ops
from .._core.layout import Axes, as_integer
from .._ops.apply import apply
from .._ops.array import Array, ArrayLike
from .._ops.indexed import coordinates
from .._ops.record import converted
from .._ops.reduce import reduce
from .._ops.transfer import as_array
from .statistical import ordered


def _position(op: reduce_ops.ReduceOp, x: ArrayLike, axis: int | None, keepdims: bool) -> Array:
    x = ordered(x, op.name)
    axis = None if axis is None else as_integer(axis, "axis", op.name)
    return reduce(op, x, axis, keepdims, dtypes.widened(x.dtype), dtypes.int64, op.name)


def argmax(x: ArrayLike, /, *, axis: int | None = None, keepdims: bool = False) -> Array:
    """The int64 position of the largest element along `axis`, or in the flattened array.

    The first of equal elements is chosen, and NaN counts as the largest.
    """
    return _position(reduce_ops.argmax, x, axis, keepdims)


def argmin(x: ArrayLike, /, *, axis: int | None = None, keepdims: bool = False) -> Array:
    """The int64 position of the smallest element along `axis`, or in the flattened array.

    The first of equal elements is chosen, and NaN counts as the smallest.
    """
    return _position(reduce_ops.argmin, x, axis, keepdims)


def count_nonzero(x: ArrayLike, /, *, axis: Axes | None = None, keepdims: bool = False) -> Array:
    """The number of elements that are not zero along `axis`, by default over all axes, as int64."""
    truth = converted(as_array(x, "count_nonzero"), dtypes.bool_)
    return reduce(reduce_ops.sum, truth, axis, keepdims, dtypes.int64, dtypes.int64, "count_nonzero")


def nonzero(x: ArrayLike, /) -> tuple[Array, ...]:
    """For each axis, the int64 indices of the elements that are not zero, in row-major order. Waits for the device.

    >>> print(*xp.nonzero(xp.asarray([[0, 7], [5, 0]])))
    [0 1] [1 0]
    """
    x = as_array(x, "nonzero")
    if not x.ndim:
        raise ValueError("nonzero: a 0-d array has no indices; add an axis first")
    return coordinates(converted(x, dtypes.bool_))


def where(condition: ArrayLike, x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1` where `condition` is true and `x2` elsewhere. All three are broadcast, and any may be a scalar.

    >>> x = xp.arange(4)
    >>> print(xp.where(x > 1, x, -1))
    [-1 -1  2  3]
    """
    return apply(scalar_ops.where, condition, x1, x2)
