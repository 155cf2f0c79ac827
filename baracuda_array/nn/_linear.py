"""Fully connected layers."""

import functools
from collections.abc import Sequence

from .._array.arguments import placement
from .._array.array import Array, ArrayLike
from .._array.bind import bind
from .._array.record import cast, reshape_to, to_compute_dtype
from .._array.transfer import as_array
from .._core import dtypes
from .._core.layout import Layout, broadcasts_to
from .._layers.catalog import listed
from .._layers.linear.op import LINEAR
from .._standard.statistical import sum

__all__ = ["bilinear", "linear"]


def _operands(caller: str, *given: ArrayLike | None) -> list[Array]:
    """Those of the arguments that are not None, as arrays of one dtype on one device."""
    first = as_array(given[0], caller, placement(*given))
    arrays = [first, *[as_array(x, caller, first) for x in given[1:] if x is not None]]
    _check_dtypes([x._layout for x in arrays], caller)
    return arrays


def _check_dtypes(layouts: Sequence[Layout], caller: str) -> None:
    if any(x.dtype is not layouts[0].dtype or x.dtype is dtypes.bool_ for x in layouts):
        names = ", ".join(x.dtype.name for x in layouts)
        raise TypeError(f"{caller}: the arrays must have one numeric dtype, got {names}; convert with astype")


@functools.lru_cache(maxsize=1024)
def _check_linear(x: Layout, w: Layout, b: Layout | None) -> None:
    _check_dtypes([x, w] if b is None else [x, w, b], "linear")
    if not x.shape or len(w.shape) not in (1, 2) or x.shape[-1] != w.shape[-1]:
        raise ValueError(
            f"linear: input must be (..., features) and weight (outputs, features), got {x.shape} and {w.shape}"
        )
    if b is not None and b.shape != w.shape[:-1] and not broadcasts_to(b.shape, x.shape[:-1] + w.shape[:-1]):
        raise ValueError(f"linear: bias must have shape {w.shape[:-1]} or broadcast to the result, got {b.shape}")


@listed("numbers", "input, weight, bias", (LINEAR,))
def linear(input: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None) -> Array:
    """`input @ weight.T + bias`, for `input` of (..., features) and `weight` of (outputs, features) or (features,).

    All have one dtype. On a GPU a real `bias` of (outputs,) is added in the product's own kernel, before its one
    rounding, if the arrays are contiguous and the bias starts at a multiple of 16 bytes. Otherwise it is added after.

    >>> print(xp.nn.linear(xp.ones((1, 3)), xp.ones((2, 3)), xp.asarray([0.0, 0.5])))
    [[3.  3.5]]
    """
    if weight is None:
        raise TypeError("linear: weight must be an array, got None")
    x = input if type(input) is Array else as_array(input, "linear", placement(input, weight, bias))
    w, b = as_array(weight, "linear", x), None if bias is None else as_array(bias, "linear", x)
    _check_linear(x._layout, w._layout, None if b is None else b._layout)
    return bind(LINEAR, x, w, b)[0]


@listed("numbers", "input1, input2, weight, bias")
def bilinear(input1: ArrayLike, input2: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None) -> Array:
    """`input1 @ weight[o] @ input2 + bias[o]` for each output `o`, along the last axes of inputs whose others agree.

    >>> print(xp.nn.bilinear(xp.ones(2), xp.ones(3), xp.ones((1, 2, 3))))
    [6.]
    """
    if input2 is None or weight is None:
        raise TypeError("bilinear: input2 and weight must be arrays, got None")
    a, b, w, *rest = _operands("bilinear", input1, input2, weight, bias)
    if not (a.ndim and b.ndim) or a.shape[:-1] != b.shape[:-1] or w.shape[1:] != (a.shape[-1], b.shape[-1]):
        raise ValueError(
            "bilinear: the inputs must be (..., m) and (..., n), and weight (outputs, m, n), "
            f"got {a.shape}, {b.shape} and {w.shape}"
        )
    outputs, m, n = w.shape
    if rest and rest[0].shape != (outputs,):
        raise ValueError(f"bilinear: bias must have shape {(outputs,)}, got {rest[0].shape}")
    halfway = reshape_to(
        linear(to_compute_dtype(b), reshape_to(to_compute_dtype(w), (outputs * m, n))), (*b.shape[:-1], outputs, m)
    )
    total = sum(halfway * to_compute_dtype(a)[..., None, :], -1, dtype=halfway.dtype)
    return cast(total + rest[0] if rest else total, a.dtype)
