"""Gated linear units: the first half of an axis, times an activation of the second."""

from __future__ import annotations

import functools
from collections.abc import Callable

from .._array.arguments import as_float_array
from .._array.array import Array, ArrayLike, broadcast_view
from .._array.record import arange_like, cast, reshape_to, to_compute_dtype
from .._array.replay import replay
from .._array.slicing import along, cut
from .._array.tape import requires_grad, with_custom_vjp
from .._array.ufuncs import mul_no_nan
from .._core import dtypes
from .._core.arguments import as_axis, as_choice
from .._layers.catalog import listed
from .._standard.manipulation import expand_dims
from .._standard.searching import where
from .._transforms.reverse_mode import vjp
from ._activations import apply_gelu, sigmoid, silu

__all__ = ["geglu", "glu", "swiglu"]


#: Takes the second half, and the dtype to which the result is rounded. `replay` knows it by its identity.
_Gate = Callable[[Array, dtypes.DType], Array]


def _sigmoid(b: Array, dtype: dtypes.DType) -> Array:
    return sigmoid(b)


def _silu(b: Array, dtype: dtypes.DType) -> Array:
    return silu(b)


@functools.lru_cache(maxsize=2)
def _gelu(approximate: str) -> _Gate:
    return lambda b, dtype: apply_gelu(b, approximate, dtype, "geglu")


def _halves(x: Array, axis: int) -> tuple[Array, Array]:
    half = x.shape[axis] // 2
    return to_compute_dtype(cut(x, axis, half)), to_compute_dtype(cut(x, axis, half, None))


def _gated(axis: int, gate: _Gate, x: Array) -> Array:
    first, second = _halves(x, axis)
    return cast(first * gate(second, x.dtype), x.dtype)


def _glu(input: ArrayLike, dim: int, gate: _Gate, caller: str) -> Array:
    x = as_float_array(input, "input", caller)
    axis = as_axis(dim, x.ndim, caller)
    if x.shape[axis] % 2:
        raise ValueError(f"{caller}: axis {dim} must have an even length, got shape {x.shape}")

    def backward(x: Array, wanted: object, g: Array) -> list[Array]:
        # Padding the halves' gradients and adding them would compute both at every index. This computes one gate.
        parts = *_halves(x, axis), to_compute_dtype(g)
        first, second, g = (broadcast_view(expand_dims(y, axis), pairs) for y in parts)
        gates, pullback = vjp(lambda b: gate(b, x.dtype), second)
        both = where(
            along(arange_like(2, x) == 0, axis, len(pairs)), mul_no_nan(g, gates), pullback(mul_no_nan(g, first))[0]
        )
        return [reshape_to(cast(both, x.dtype), x.shape)]

    if requires_grad(x):
        pairs = (*x.shape[:axis], 2, x.shape[axis] // 2, *x.shape[axis + 1 :])
        return with_custom_vjp(caller, [x], lambda: ([_glu(x, dim, gate, caller)], x), backward)[0]
    return replay(_gated, (axis, gate), x)


@listed("floats", "input")
def glu(input: ArrayLike, dim: int = -1) -> Array:
    """`a * sigmoid(b)`, where `a` and `b` are the first and the second half of `input` along `dim`.

    >>> print(xp.nn.glu(xp.asarray([4.0, 0.0])))
    [2.]
    """
    return _glu(input, dim, _sigmoid, "glu")


@listed("floats", "input")
def swiglu(input: ArrayLike, dim: int = -1) -> Array:
    """`a * silu(b)`, for the halves of `glu`."""
    return _glu(input, dim, _silu, "swiglu")


@listed("floats", "input")
def geglu(input: ArrayLike, dim: int = -1, approximate: str = "none") -> Array:
    """`a * gelu(b, approximate)`, for the halves of `glu`."""
    return _glu(input, dim, _gelu(as_choice(approximate, ("none", "tanh"), "approximate", "geglu")), "geglu")
