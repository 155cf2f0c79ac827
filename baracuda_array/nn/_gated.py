"""Gated linear units: the first half of an axis, times an activation of the second."""

from __future__ import annotations

from collections.abc import Callable

from .._autodiff.primitives import chained
from .._autodiff.transforms import vjp
from .._core import dtypes
from .._core.arguments import as_axis
from .._extras.catalog import listed
from .._ops.array import Array, ArrayLike, stretched
from .._ops.record import converted, indices, reshaped, widened
from .._ops.slicing import along, cut
from .._ops.tape import tracked, with_derivative
from .._standard.manipulation import expand_dims
from .._standard.searching import where
from ._activations import gelu_of, sigmoid, silu
from ._arguments import floats

__all__ = ["geglu", "glu", "swiglu"]


def _gated(input: ArrayLike, dim: int, gate: Callable[[Array, dtypes.DType], Array], caller: str) -> Array:
    x = floats(input, "input", caller)
    axis = as_axis(dim, x.ndim, caller)
    half, odd = divmod(x.shape[axis], 2)
    if odd:
        raise ValueError(f"{caller}: axis {dim} must have an even length, got shape {x.shape}")

    def halves(x: Array) -> tuple[Array, Array]:
        return widened(cut(x, axis, half)), widened(cut(x, axis, half, None))

    def backward(x: Array, wanted: object, g: Array) -> list[Array]:
        # Padding the halves' gradients and adding them would compute both at every index. This computes one gate.
        first, second, g = (stretched(expand_dims(y, axis), pairs) for y in (*halves(x), widened(g)))
        gates, pullback = vjp(lambda b: gate(b, x.dtype), second)
        both = where(along(indices(2, x) == 0, axis, len(pairs)), chained(g, gates), pullback(chained(g, first))[0])
        return [reshaped(converted(both, x.dtype), x.shape)]

    if tracked(x):
        pairs = (*x.shape[:axis], 2, half, *x.shape[axis + 1 :])
        return with_derivative(caller, [x], lambda: ([_gated(x, dim, gate, caller)], x), backward)[0]
    first, second = halves(x)
    return converted(first * gate(second, x.dtype), x.dtype)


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
