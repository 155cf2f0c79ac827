"""The checks of array arguments that the public functions share."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core import dtypes
from .array import Array, ArrayLike
from .transfer import as_array, first_array


def placement(main: Any, *others: Any) -> Array | None:
    """The `like` of the main argument: host data goes to the device of any array among the others."""
    return None if isinstance(main, Array) else first_array(others)


def as_float_array(x: ArrayLike, name: str, caller: str, like: Array | None = None) -> Array:
    """An argument as an array of real floats, on the device of `like`."""
    x = as_array(x, caller, like)
    if x._layout.dtype not in dtypes.FLOATS:
        raise TypeError(f"{caller}: {name} must hold real floats, got {x.dtype}; convert with astype")
    return x


def as_real_array(x: ArrayLike, name: str, caller: str, like: Array | None = None) -> Array:
    """An argument as an array of integers or real floats, on the device of `like`."""
    x = as_array(x, caller, like)
    if dtypes.kind(x._layout.dtype) not in "iuf":
        raise TypeError(f"{caller}: {name} must hold integers or real floats, got {x.dtype}; convert with astype")
    return x


def as_integer_array(index: Any, name: str, caller: str, like: Array | None = None) -> Array:
    """An argument as an array of integers, on the device of `like`."""
    if isinstance(index, list | tuple) and not index:
        index = np.zeros(0, np.int64)
    result = as_array(index, caller, like)
    if dtypes.kind(result.dtype) not in "iu":
        raise TypeError(f"{caller}: {name} must hold integers, got {result.dtype}; convert with astype")
    return result
