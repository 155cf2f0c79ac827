"""Activations that work on each element. At a kink the derivative is the one that PyTorch takes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from .._array.arguments import as_float_array, as_real_array, placement
from .._array.array import Array, ArrayLike
from .._array.outputs import write_inplace
from .._array.record import cast, constant, to_compute_dtype
from .._array.replay import replay
from .._array.slicing import along
from .._array.tape import requires_grad, with_custom_vjp
from .._array.ufuncs import mul_no_nan
from .._core import dtypes
from .._core.arguments import as_choice, as_float, as_positive
from .._layers.catalog import listed
from .._layers.norm import rectified
from .._special.elementary import expit, log_expit
from .._special.error import erf, ndtr
from .._standard import elementwise
from .._standard.data_types import iinfo
from .._standard.elementwise import exp, expm1, maximum, minimum
from .._standard.searching import where

__all__ = [
    "celu", "celu_", "elu", "elu_", "gelu", "hardshrink", "hardsigmoid", "hardswish", "hardtanh", "hardtanh_",
    "leaky_relu", "leaky_relu_", "logsigmoid", "mish", "prelu", "relu", "relu6", "relu_", "selu", "selu_", "sigmoid",
    "silu", "softplus", "softshrink", "softsign", "tanh", "tanhshrink", "threshold", "threshold_",
]  # fmt: skip

#: The constants with which SELU keeps a mean of 0 and a variance of 1.
SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805
#: The "tanh" form of GELU is `x * sigmoid(_GELU_SCALE * (x + _CUBIC * x**3))`.
_CUBIC, _GELU_SCALE = 0.044715, 2 * math.sqrt(2 / math.pi)

_Formula = Callable[[Array], Array]


def _activate(
    name: str, x: Array, value: _Formula, derivative: _Formula, *, of_result: bool = False, rectifies: bool = False
) -> Array:
    """`value(x)`. `derivative` is a function of `x`, or of the result, and that one array is all that is saved."""
    if not requires_grad(x):
        return cast(value(to_compute_dtype(x)), x.dtype)
    handover = rectified.find(x) if rectifies else None

    def forward() -> tuple[list[Array], Array]:
        y = _activate(name, x, value, derivative, of_result=of_result)
        return [y], y if of_result else x

    def backward(kept: Array, wanted: object, g: Array) -> list[Array]:
        found = mul_no_nan(to_compute_dtype(g), derivative(to_compute_dtype(kept)))
        return [found if handover is None else handover.leave(g, found)]

    return with_custom_vjp(name, [x], forward, backward)[0]


def _where_scalars(condition: Array, first: float, second: float, like: Array) -> Array:
    return where(condition, first, constant(second, (), like.dtype, like))


@listed("real", "input")
def relu(input: ArrayLike, inplace: bool = False) -> Array:
    """`max(input, 0)`, which keeps NaN. With `inplace`, here and in the other activations, `input` takes the result.

    >>> print(xp.nn.relu(xp.asarray([-1.0, 2.0])))
    [0. 2.]
    """
    x = as_real_array(input, "input", "relu")
    y = _activate("relu", x, lambda x: maximum(x, 0), lambda y: ~(y <= 0), of_result=True, rectifies=True)
    return write_inplace(y, input, inplace, "relu")


@listed("real", "input")
def threshold(input: ArrayLike, threshold: float, value: float, inplace: bool = False) -> Array:
    """`value` where `input` is at most `threshold`, and `input` elsewhere."""
    x = as_real_array(input, "input", "threshold")
    edge = _as_scalar_like(x, threshold, "threshold", "threshold")
    fill = _as_scalar_like(x, value, "value", "threshold")
    y = _activate("threshold", x, lambda x: where(x <= edge, fill, x), lambda x: ~(x <= edge))
    return write_inplace(y, input, inplace, "threshold")


def _as_scalar_like(x: Array, value: Any, name: str, caller: str) -> float:
    """A parameter that leaves the dtype of `x` as it is."""
    result = as_float(value, name, caller)
    if x.dtype in dtypes.FLOATS:
        return result
    if not result.is_integer() or not iinfo(x.dtype).min <= int(value) <= iinfo(x.dtype).max:
        raise ValueError(f"{caller}: {name} must be a whole number that {x.dtype} can hold, got {value}")
    return int(value)


def _hardtanh(input: ArrayLike, min_val: float, max_val: float, inplace: bool, caller: str) -> Array:
    x = as_real_array(input, "input", caller)
    low, high = _as_scalar_like(x, min_val, "min_val", caller), _as_scalar_like(x, max_val, "max_val", caller)
    if low > high:
        raise ValueError(f"{caller}: min_val cannot be above max_val, got {min_val} and {max_val}")
    y = _activate(caller, x, lambda x: minimum(maximum(x, low), high), lambda x: (x > low) & (x < high))
    return write_inplace(y, input, inplace, caller)


@listed("real", "input")
def hardtanh(input: ArrayLike, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Array:
    """`input`, clipped to lie from `min_val` to `max_val`."""
    return _hardtanh(input, min_val, max_val, inplace, "hardtanh")


@listed("real", "input")
def relu6(input: ArrayLike, inplace: bool = False) -> Array:
    """`input`, clipped to lie from 0 to 6."""
    return _hardtanh(input, 0, 6, inplace, "relu6")


@listed("floats", "input")
def leaky_relu(input: ArrayLike, negative_slope: float = 0.01, inplace: bool = False) -> Array:
    """`input` where it is positive, and `negative_slope * input` elsewhere."""
    x, slope = as_float_array(input, "input", "leaky_relu"), as_float(negative_slope, "negative_slope", "leaky_relu")
    y = _activate("leaky_relu", x, lambda x: where(x > 0, x, x * slope), lambda x: _where_scalars(x > 0, 1, slope, x))
    return write_inplace(y, input, inplace, "leaky_relu")


@listed("floats", "input, weight")
def prelu(input: ArrayLike, weight: ArrayLike) -> Array:
    """`leaky_relu` with slopes in an array: one for all, or one for each channel, which is axis 1."""
    x = as_float_array(input, "input", "prelu", placement(input, weight))
    slopes, channels = as_float_array(weight, "weight", "prelu", x), x.shape[1] if x.ndim > 1 else 1
    if slopes.shape not in ((), (1,), (channels,)):
        raise ValueError(f"prelu: weight must have 1 or {channels} elements on one axis, got shape {slopes.shape}")
    if slopes.ndim:
        slopes = along(slopes, 1, x.ndim) if x.ndim > 1 else slopes[0, ...]
    wide = to_compute_dtype(x)
    return cast(where(wide > 0, wide, wide * cast(slopes, wide.dtype)), x.dtype)


def _elu(input: ArrayLike, alpha: float, rate: float, scale: float, inplace: bool, caller: str) -> Array:
    def value(x: Array) -> Array:
        return where(x > 0, x * scale, expm1(x * rate) * (alpha * scale))

    def derivative(x: Array) -> Array:
        return where(x > 0, scale, exp(x * rate) * (alpha * scale * rate))

    return write_inplace(
        _activate(caller, as_float_array(input, "input", caller), value, derivative), input, inplace, caller
    )


@listed("floats", "input")
def elu(input: ArrayLike, alpha: float = 1.0, inplace: bool = False) -> Array:
    """`input` where it is positive, and `alpha * expm1(input)` elsewhere."""
    return _elu(input, as_float(alpha, "alpha", "elu"), 1, 1, inplace, "elu")


@listed("floats", "input")
def selu(input: ArrayLike, inplace: bool = False) -> Array:
    """The self-normalising form of `elu`, with an `alpha` of 1.6733 and times 1.0507."""
    return _elu(input, SELU_ALPHA, 1, SELU_SCALE, inplace, "selu")


@listed("floats", "input")
def celu(input: ArrayLike, alpha: float = 1.0, inplace: bool = False) -> Array:
    """`input` where it is positive, and `alpha * expm1(input / alpha)` elsewhere."""
    if not (alpha := as_float(alpha, "alpha", "celu")):
        raise ValueError("celu: alpha cannot be 0")
    return _elu(input, alpha, 1 / alpha, 1, inplace, "celu")


def _tanh_gate(x: Array) -> Array:
    return expit(x * (x * x * (_CUBIC * _GELU_SCALE) + _GELU_SCALE))


def _tanh_gelu(x: Array) -> Array:
    return x * _tanh_gate(x)


def _tanh_gelu_grad(x: Array) -> Array:
    gate = _tanh_gate(x)
    return gate + mul_no_nan(gate * (1 - gate), x * (x * x * (3 * _CUBIC * _GELU_SCALE) + _GELU_SCALE))


def apply_gelu(x: Array, approximate: str, rounding: dtypes.DType, caller: str) -> Array:
    """`gelu` of checked floats, good enough for a result that is rounded to the dtype `rounding`."""
    if as_choice(approximate, ("none", "tanh"), "approximate", caller) == "tanh":
        return _activate("gelu", x, lambda x: replay(_tanh_gelu, (), x), lambda x: replay(_tanh_gelu_grad, (), x))

    def gate(x: Array) -> Array:
        # erf takes half the instructions, and what it loses in the lower tail is below 1e-7.
        return erf(x * math.sqrt(0.5)) * 0.5 + 0.5 if rounding in dtypes.HALVES else ndtr(x)

    density = 1 / math.sqrt(2 * math.pi)
    return _activate("gelu", x, lambda x: x * gate(x), lambda x: gate(x) + x * density * exp(x * x * -0.5))


@listed("floats", "input")
def gelu(input: ArrayLike, approximate: str = "none") -> Array:
    """`input` times the normal distribution function of it, or with `approximate="tanh"` a formula that is close."""
    x = as_float_array(input, "input", "gelu")
    return apply_gelu(x, approximate, x.dtype, "gelu")


@listed("floats", "input")
def sigmoid(input: ArrayLike) -> Array:
    """`1 / (1 + exp(-input))`."""
    return _activate("sigmoid", as_float_array(input, "input", "sigmoid"), expit, lambda y: y * (1 - y), of_result=True)


@listed("inexact", "input")
def tanh(input: ArrayLike) -> Array:
    """The hyperbolic tangent."""
    return elementwise.tanh(input)


@listed("floats", "input")
def logsigmoid(input: ArrayLike) -> Array:
    """`log(sigmoid(input))`, accurate in both tails."""
    return _activate("logsigmoid", as_float_array(input, "input", "logsigmoid"), log_expit, lambda x: expit(-x))


@listed("floats", "input")
def silu(input: ArrayLike, inplace: bool = False) -> Array:
    """`input * sigmoid(input)`, also called swish."""

    def derivative(x: Array) -> Array:
        gate = expit(x)
        return gate * (x * (1 - gate) + 1)

    y = _activate("silu", as_float_array(input, "input", "silu"), lambda x: x * expit(x), derivative)
    return write_inplace(y, input, inplace, "silu")


@listed("floats", "input")
def softplus(input: ArrayLike, beta: float = 1, threshold: float = 20) -> Array:
    """`log(1 + exp(beta * input)) / beta`, and `input` itself where `beta * input` is above `threshold`."""
    x = as_float_array(input, "input", "softplus")
    rate, edge = as_float(beta, "beta", "softplus"), as_float(threshold, "threshold", "softplus")

    def value(x: Array) -> Array:
        return where(x * rate > edge, x, log_expit(x * -rate) / -rate)

    return _activate("softplus", x, value, lambda x: where(x * rate > edge, 1, expit(x * rate)))


@listed("floats", "input")
def mish(input: ArrayLike, inplace: bool = False) -> Array:
    """`input * tanh(softplus(input))`."""

    def gate(x: Array) -> Array:
        # With e = exp(x), the tangent is n / (n + 2) for n = e * (e + 2). From x = 20 it rounds to one.
        power = exp(minimum(x, 20))
        n = power * (power + 2)
        return n / (n + 2)

    def derivative(x: Array) -> Array:
        tangent = gate(x)
        return tangent + x * expit(x) * ((1 - tangent) * (1 + tangent))

    y = _activate("mish", as_float_array(input, "input", "mish"), lambda x: x * gate(x), derivative)
    return write_inplace(y, input, inplace, "mish")


def _hard_gate(x: Array) -> Array:
    return minimum(maximum(x + 3, 0), 6) / 6


@listed("floats", "input")
def hardsigmoid(input: ArrayLike, inplace: bool = False) -> Array:
    """`input / 6 + 1 / 2`, clipped to lie from 0 to 1."""
    x = as_float_array(input, "input", "hardsigmoid")
    y = _activate("hardsigmoid", x, _hard_gate, lambda x: _where_scalars(abs(x) < 3, 1 / 6, 0, x))
    return write_inplace(y, input, inplace, "hardsigmoid")


@listed("floats", "input")
def hardswish(input: ArrayLike, inplace: bool = False) -> Array:
    """`input * hardsigmoid(input)`."""
    x = as_float_array(input, "input", "hardswish")
    y = _activate("hardswish", x, lambda x: x * _hard_gate(x), lambda x: where(abs(x) < 3, x / 3 + 0.5, x > 0))
    return write_inplace(y, input, inplace, "hardswish")


@listed("floats", "input")
def hardshrink(input: ArrayLike, lambd: float = 0.5) -> Array:
    """`input`, and 0 where its size is at most `lambd`."""
    x, edge = as_float_array(input, "input", "hardshrink"), as_float(lambd, "lambd", "hardshrink")
    return _activate("hardshrink", x, lambda x: where(abs(x) <= edge, 0, x), lambda x: ~(abs(x) <= edge))


@listed("floats", "input")
def softshrink(input: ArrayLike, lambd: float = 0.5) -> Array:
    """`input`, moved towards 0 by `lambd` and no further than to 0."""
    x, edge = as_float_array(input, "input", "softshrink"), as_positive(lambd, "lambd", "softshrink", or_zero=True)
    return _activate("softshrink", x, lambda x: x - minimum(maximum(x, -edge), edge), lambda x: ~(abs(x) <= edge))


@listed("floats", "input")
def tanhshrink(input: ArrayLike) -> Array:
    """`input - tanh(input)`."""
    return _activate(
        "tanhshrink", as_float_array(input, "input", "tanhshrink"), lambda x: x - tanh(x), lambda x: tanh(x) ** 2
    )


@listed("floats", "input")
def softsign(input: ArrayLike) -> Array:
    """`input / (1 + abs(input))`."""
    x = as_float_array(input, "input", "softsign")
    return _activate("softsign", x, lambda x: x / (abs(x) + 1), lambda x: (abs(x) + 1) ** -2)


@listed("real", "input")
def relu_(input: Array) -> Array:
    """`relu` in place."""
    return relu(input, True)


@listed("real", "input")
def threshold_(input: Array, threshold: float, value: float) -> Array:
    """`threshold` in place."""
    return _threshold(input, threshold, value, True)


_threshold = threshold  # In `threshold_` an argument hides the function.


@listed("real", "input")
def hardtanh_(input: Array, min_val: float = -1.0, max_val: float = 1.0) -> Array:
    """`hardtanh` in place."""
    return hardtanh(input, min_val, max_val, True)


@listed("floats", "input")
def leaky_relu_(input: Array, negative_slope: float = 0.01) -> Array:
    """`leaky_relu` in place."""
    return leaky_relu(input, negative_slope, True)


@listed("floats", "input")
def elu_(input: Array, alpha: float = 1.0) -> Array:
    """`elu` in place."""
    return elu(input, alpha, True)


@listed("floats", "input")
def selu_(input: Array) -> Array:
    """`selu` in place."""
    return selu(input, True)


@listed("floats", "input")
def celu_(input: Array, alpha: float = 1.0) -> Array:
    """`celu` in place."""
    return celu(input, alpha, True)
