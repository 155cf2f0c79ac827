"""Argument handling that the conveniences share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._array.array import Array
from .._array.record import cast, context_of, new_full
from .._array.transfer import as_array, as_arrays, first_array, host_array
from .._array.ufuncs import arrays_or_scalars, common_dtype
from .._core import dtypes
from .._core.dtypes import DType, HostArray
from .._core.layout import layout_of
from .._standard.elementwise import isinf
from .._standard.searching import where
from .._standard.utility import any as any_of


def promote_args(
    items: Sequence[Any], caller: str, rule: Callable[[DType], DType] | None = None, like: Array | None = None
) -> list[Array]:
    """Operands as arrays of their common dtype, or of what `rule` makes of it. Python numbers count as in `+`."""
    operands = arrays_or_scalars(items, caller, like)
    dtype = common_dtype(operands)
    dtype = rule(dtype) if rule else dtype
    like = first_array((like, *operands))
    like = as_array(False, caller) if like is None else like
    layout, home = layout_of(like._layout.backend, dtype, ()), context_of(like)
    return [cast(x, dtype) if isinstance(x, Array) else new_full(layout, x, caller, home) for x in operands]


def span(start: Array, stop: Array) -> Array:
    """`stop - start`, but zero between equal infinities."""
    return where((start == stop) & isinf(start), 0, stop - start)


def integers(items: Sequence[Any], name: str, caller: str) -> list[Array]:
    """Operands that hold indices, as int64 arrays on one device."""
    arrays = as_arrays(items, caller)
    for x in arrays:
        if x.size and dtypes.kind(x.dtype) not in "biu":
            raise TypeError(f"{caller}: {name} must be integers, got {x.dtype}")
    return [cast(x, dtypes.int64) for x in arrays]


def unmoved(data: Any, caller: str) -> Array | HostArray:
    """An argument as an array where it is now, so that checking host data does not wait for the device."""
    return host_array(data, None, caller) if first_array((data,)) is None else as_array(data, caller)


def anywhere(condition: Any) -> bool:
    """Whether any element of our array or NumPy's is true."""
    return bool(any_of(condition) if isinstance(condition, Array) else np.any(condition))
