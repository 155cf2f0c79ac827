"""Gated linear units: the first half of an axis, times an activation of the second."""

from __future__ import annotations

from collections.abc import Callable

from .._array.arguments import as_float_array
from .._array.array import Array, ArrayLike, broadcast_view
from .._array.record import arange_like, cast, reshape_to, to_compute_dtype
from .._array.slicing import along, cut
from .._array.tape import requires_grad, with_custom_vjp
from .._array.ufuncs import mul_no_nan
from .._core import dtypes
from .._core.arguments import as_axis
from .._layers.catalog import listed
from .._standard.manipulation import expand_dims
from .._standard.searching import where
from .._transforms.reverse_mode import vjp
from ._activations import apply_gelu, sigmoid, silu

__all__ = ["geglu", "glu", "swiglu"]


def _glu(input: ArrayLike, dim: int, gate: Callable[[Array, dtypes.DType], Array], caller: str) -> Array:
    x = as_float_array(input, "input", caller)
    axis = as_axis(dim, x.ndim, caller)
    half, odd = divmod(x.shape[axis], 2)
    if odd:
        raise ValueError(f"{caller}: axis {dim} must have an even length, got shape {x.shape}")

    def split(x: Array) -> tuple[Array, Array]:
        return to_compute_dtype(cut(x, axis, half)), to_compute_dtype(cut(x, axis, half, None))

    def backward(x: Array, wanted: object, g: Array) -> list[Array]:
        # Padding the halves' gradients and adding them would compute both at every index. This computes one gate.
        first, second, g = (broadcast_view(expand_dims(y, axis), pairs) for y in (*split(x), to_compute_dtype(g)))
        gates, pullback = vjp(lambda b: gate(b, x.dtype), second)
        both = where(
            along(arange_like(2, x) == 0, axis, len(pairs)), mul_no_nan(g, gates), pullback(mul_no_nan(g, first))[0]
        )
        return [reshape_to(cast(both, x.dtype), x.shape)]

    if requires_grad(x):
        pairs = (*x.shape[:axis], 2, half, *x.shape[axis + 1 :])
        return with_custom_vjp(caller, [x], lambda: ([_glu(x, dim, gate, caller)], x), backward)[0]
    first, second = split(x)
    return cast(first * gate(second, x.dtype), x.dtype)


@listed("floats", "input")
def glu(input: ArrayLike, dim: int = -1) -> Array:
    """`a * sigmoid(b)`, where `a` and `b` are the first and the second half of `input` along `dim`.

    >>> print(xp.nn.glu(xp.asarray([4.0, 0.0])))
    [2.]
    """
    return _glu(input, dim, lambda b, _: sigmoid(b), "glu")


@listed("floats", "input")
def swiglu(input: ArrayLike, dim: int = -1) -> Array:
    """`a * silu(b)`, for the halves of `glu`."""
    return _glu(input, dim, lambda b, _: silu(b), "swiglu")


@listed("floats", "input")
def geglu(input: ArrayLike, dim: int = -1, approximate: str = "none") -> Array:
    """`a * gelu(b, approximate)`, for the halves of `glu`."""
    return _glu(input, dim, lambda b, dtype: apply_gelu(b, approximate, dtype, "geglu"), "geglu")
