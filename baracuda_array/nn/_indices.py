"""Index arguments as PyTorch takes them: a negative one is out of range."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core import dtypes
from .._core.arguments import as_axis
from .._core.layout import layout_of
from .._ops.array import Array, array_of
from .._ops.indexed import check_indices
from .._ops.record import converted, depends_on
from .._ops.transfer import as_array


def integers(index: Any, name: str, caller: str, like: Array | None = None) -> Array:
    """An argument as an array of integers, on the device of `like`."""
    if isinstance(index, list | tuple) and not index:
        index = np.zeros(0, np.int64)
    result = as_array(index, caller, like)
    if dtypes.kind(result.dtype) not in "iu":
        raise TypeError(f"{caller}: {name} must hold integers, got {result.dtype}; convert with astype")
    return result


def unwrapped(index: Array, length: int) -> Array:
    """Indices seen as unsigned, so that negative ones lie beyond `length` and no kernel counts them from the end."""
    if dtypes.kind(index.dtype) == "u":
        return index
    if index.dtype is not dtypes.int32 or length >= 1 << 31:
        index = converted(index, dtypes.int64)
    layout, dtype = index._layout, dtypes.uint32 if index.dtype is dtypes.int32 else dtypes.uint64
    return array_of(index._storage, layout_of(layout.backend, dtype, layout.shape, layout.strides), index._offset)


def check_range(index: Array, length: int, suspect: str, result: Array) -> Array:
    """`result`, a new array, which now raises IndexError unless every index is from zero up to `length`."""
    if not index.size:
        return result
    return depends_on(result, check_indices(unwrapped(index, length), length, suspect))


def along_dim(x: Array, dim: int, caller: str) -> tuple[Array, int]:
    """`x`, as a vector if it has no axes, and a checked axis of that."""
    x = x if x.ndim else x[None]
    return x, as_axis(dim, x.ndim, caller)
