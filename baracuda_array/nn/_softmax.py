"""The softmax and its relatives."""

from __future__ import annotations

import warnings

from .._core import dtypes, reduce_ops
from .._core.dtypes import DTypeLike
from .._core.layout import as_axis
from .._extras.catalog import listed
from .._ops.array import Array, ArrayLike
from .._ops.record import converted, copied
from .._ops.reduce import reduce
from .._ops.tape import detached
from .._ops.transfer import as_array
from .._standard.elementwise import exp, log
from .._standard.statistical import sum
from ._arguments import floats, widened

__all__ = ["log_softmax", "softmax"]


def _checked(input: ArrayLike, dim: int | None, dtype: DTypeLike | None, caller: str) -> tuple[Array, int]:
    x = input if dtype is None else converted(as_array(input, caller), dtypes.as_dtype(dtype, caller))
    x = floats(x, "input", caller)
    if dim is None:
        dim = 0 if x.ndim in (0, 1, 3) else 1
        warnings.warn(f"{caller}: without dim it runs along axis {dim}, as in PyTorch; pass dim", stacklevel=3)
    return x, as_axis(dim, x.ndim or 1, caller)


def _composite(x: Array, axis: int, logarithm: bool) -> Array:
    if not x.size:
        return copied(x)
    wide, axes = widened(x), (axis,) if x.ndim else ()
    shifted = wide - detached(reduce(reduce_ops.max, wide, axes, True, wide.dtype, wide.dtype, "softmax"))
    terms = exp(shifted)
    total = sum(terms, axes, keepdims=True)
    return converted(shifted - log(total) if logarithm else terms / total, x.dtype)


@listed("floats", "input")
def softmax(input: ArrayLike, dim: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """`exp(input)` over its sum along `dim`, after converting to any `dtype`. A row of -inf gives NaN."""
    return _composite(*_checked(input, dim, dtype, "softmax"), False)


@listed("floats", "input")
def log_softmax(input: ArrayLike, dim: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """The logarithm of `softmax`, which stays finite where that underflows."""
    return _composite(*_checked(input, dim, dtype, "log_softmax"), True)
