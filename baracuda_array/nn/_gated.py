"""Gated linear units: the first half of an axis, times an activation of the second."""

from __future__ import annotations

from collections.abc import Callable

from .._core import dtypes
from .._core.layout import as_axis
from .._extras.catalog import listed
from .._ops.array import Array, ArrayLike
from .._ops.record import converted
from .._ops.slicing import cut
from ._activations import gelu_of, sigmoid, silu
from ._arguments import floats, widened

__all__ = ["geglu", "glu", "swiglu"]


def _gated(input: ArrayLike, dim: int, gate: Callable[[Array, dtypes.DType], Array], caller: str) -> Array:
    x = floats(input, "input", caller)
    axis = as_axis(dim, x.ndim, caller)
    half, odd = divmod(x.shape[axis], 2)
    if odd:
        raise ValueError(f"{caller}: axis {dim} must have an even length, got shape {x.shape}")
    return converted(widened(cut(x, axis, half)) * gate(widened(cut(x, axis, half, None)), x.dtype), x.dtype)


@listed("floats", "input")
def glu(input: ArrayLike, dim: int = -1) -> Array:
    """`a * sigmoid(b)`, where `a` and `b` are the first and the second half of `input` along `dim`.

    >>> print(xp.nn.glu(xp.asarray([4.0, 0.0])))
    [2.]
    """
    return _gated(input, dim, lambda b, _: sigmoid(b), "glu")


@listed("floats", "input")
def swiglu(input: ArrayLike, dim: int = -1) -> Array:
    """`a * silu(b)`, for the halves of `glu`."""
    return _gated(input, dim, lambda b, _: silu(b), "swiglu")


@listed("floats", "input")
def geglu(input: ArrayLike, dim: int = -1, approximate: str = "none") -> Array:
    """`a * gelu(b, approximate)`, for the halves of `glu`."""
    return _gated(input, dim, lambda b, dtype: gelu_of(b, approximate, dtype, "geglu"), "geglu")
