"""Argument handling that the conveniences share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .._array.array import Array
from .._array.record import cast, context_of, new_full
from .._array.transfer import as_array, first_array
from .._array.ufuncs import arrays_or_scalars, common_dtype
from .._core.dtypes import DType
from .._core.layout import layout_of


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
