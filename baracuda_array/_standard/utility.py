"""Utility functions."""

from __future__ import annotations

from .._core import dtypes, reduce_ops
from .._core.layout import Axes
from .._ops.array import Array, ArrayLike
from .._ops.reduce import reduce
from .._ops.transfer import as_array


def all(x: ArrayLike, /, *, axis: Axes | None = None, keepdims: bool = False) -> Array:
    """Whether no element along `axis` is zero, by default over all axes; true for an empty axis."""
    return reduce(reduce_ops.all, as_array(x, "all"), axis, keepdims, dtypes.bool_, dtypes.bool_, "all")


def any(x: ArrayLike, /, *, axis: Axes | None = None, keepdims: bool = False) -> Array:
    """Whether some element along `axis` is not zero, by default over all axes; false for an empty axis."""
    return reduce(reduce_ops.any, as_array(x, "any"), axis, keepdims, dtypes.bool_, dtypes.bool_, "any")
