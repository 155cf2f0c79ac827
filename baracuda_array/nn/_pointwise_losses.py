"""The losses that compare each element of the input with one of the target. `cross_entropy` explains `reduction`."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any

from .._array.arguments import check_same_shape
from .._array.array import Array, ArrayLike, broadcast_view
from .._array.checks import require
from .._array.tape import requires_grad, with_custom_vjp
from .._array.ufuncs import mul_no_nan
from .._core.arguments import as_bool, as_float, as_positive
from .._layers.catalog import listed
from .._layers.losses import reduce_losses
from .._special.elementary import expit, log_expit, xlogy
from .._standard.elementwise import exp, log, log1p, maximum
from .._standard.searching import where
from .._standard.statistical import sum
from ._loss_terms import REDUCTIONS, clamp_min, common_shape, factors, logistic_loss, operands, reduction_of

__all__ = [
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "gaussian_nll_loss", "huber_loss", "kl_div", "l1_loss",
    "mse_loss", "poisson_nll_loss", "sigmoid_focal_loss", "smooth_l1_loss", "soft_margin_loss",
]  # fmt: skip

#: As in PyTorch, these keep `binary_cross_entropy` and its derivative finite at probabilities of 0 and 1.
_LEAST_LOG, _LEAST_VARIANCE = -100, 1e-12


def _error_loss(
    caller: str, penalty: Callable[[Array], Array], input: ArrayLike, target: ArrayLike, weight: ArrayLike | None,
    reduction: str, *, by_weight: bool = True,
) -> Array:  # fmt: skip
    """A loss that depends on `input - target`. A weighted mean divides `by_weight`, or by the number of elements."""
    (x, y), dtype = operands(caller, input=input, target=target)
    if x.shape != y.shape:
        shape = common_shape(caller, x, y)
        message = f"{caller}: input {x.shape} and target {y.shape} broadcast to {shape}; give them one shape"
        warnings.warn(message, stacklevel=3)
    losses = penalty(x - y)
    if weight is None:
        return reduce_losses(losses, reduction, dtype)
    weights = factors(weight, "weight", caller, losses)
    divisor = sum(broadcast_view(weights, losses.shape)) if by_weight and reduction == "mean" else None
    return reduce_losses(losses * weights, reduction, dtype, divisor)


@listed("floats", "input, target, weight")
def mse_loss(
    input: ArrayLike, target: ArrayLike, size_average: bool | None = None, reduce: bool | None = None,
    reduction: str = "mean", weight: ArrayLike | None = None,
) -> Array:  # fmt: skip
    """`(input - target) ** 2`, times any `weight`, by whose sum the mean then divides.

    Shapes that differ broadcast, with a warning. See `cross_entropy` for `reduction`, `size_average` and `reduce`.

    >>> print(xp.nn.mse_loss(xp.asarray([1.0, 4.0]), xp.asarray([0.0, 2.0])))
    2.5
    """
    reduction = reduction_of(reduction, size_average, reduce, "mse_loss")
    return _error_loss("mse_loss", lambda error: error**2, input, target, weight, reduction)


@listed("floats", "input, target, weight")
def l1_loss(
    input: ArrayLike, target: ArrayLike, size_average: bool | None = None, reduce: bool | None = None,
    reduction: str = "mean", weight: ArrayLike | None = None,
) -> Array:  # fmt: skip
    """`abs(input - target)`, with the arguments of `mse_loss`."""
    return _error_loss("l1_loss", abs, input, target, weight, reduction_of(reduction, size_average, reduce, "l1_loss"))


@listed("floats", "input, target, weight")
def huber_loss(
    input: ArrayLike, target: ArrayLike, reduction: str = "mean", delta: float = 1.0, weight: ArrayLike | None = None
) -> Array:
    """Half the squared error up to an error of `delta`, and its tangent from there on, times any `weight`.

    As in PyTorch, and unlike in `mse_loss`, the mean divides by the number of elements even with weights.

    >>> print(xp.nn.huber_loss(xp.asarray([1.0, 5.0]), xp.zeros(2), reduction="none", delta=2.0))
    [0.5 8. ]
    """
    caller = "huber_loss"
    delta = as_positive(delta, "delta", caller)
    reduction = reduction_of(reduction, None, None, caller)

    def penalty(error: Array) -> Array:
        size = abs(error)
        return where(size < delta, error**2 * 0.5, (size - 0.5 * delta) * delta)

    return _error_loss(caller, penalty, input, target, weight, reduction, by_weight=False)


@listed("floats", "input, target")
def smooth_l1_loss(
    input: ArrayLike, target: ArrayLike, size_average: bool | None = None, reduce: bool | None = None,
    reduction: str = "mean", beta: float = 1.0,
) -> Array:  # fmt: skip
    """`huber_loss` with a `delta` of `beta`, divided by `beta`. For a `beta` of zero it is `l1_loss`."""
    caller = "smooth_l1_loss"
    beta = as_positive(beta, "beta", caller, or_zero=True)

    def penalty(error: Array) -> Array:
        size = abs(error)
        return where(size < beta, error**2 * (0.5 / beta), size - 0.5 * beta) if beta else size

    return _error_loss(caller, penalty, input, target, None, reduction_of(reduction, size_average, reduce, caller))


def _clamped_logs(p: Array) -> tuple[Array, Array]:
    return maximum(log(p), _LEAST_LOG), maximum(log1p(-p), _LEAST_LOG)


def _binary_cross_entropy(p: Array, y: Array) -> Array:
    if not requires_grad(p, y):
        yes, no = _clamped_logs(p)
        return (y - 1) * no - y * yes

    def backward(saved: tuple[Array, Array], wanted: Any, g: Array) -> list[Array | None]:
        p, y = saved
        yes, no = _clamped_logs(p)
        return [
            mul_no_nan(g, (p - y) / maximum(p * (1 - p), _LEAST_VARIANCE)),
            mul_no_nan(g, no - yes) if wanted[1] else None,
        ]

    return with_custom_vjp("binary_cross_entropy", [p, y], lambda: ([_binary_cross_entropy(p, y)], (p, y)), backward)[0]


@listed("floats", "input, target, weight")
def binary_cross_entropy(
    input: ArrayLike, target: ArrayLike, weight: ArrayLike | None = None, size_average: bool | None = None,
    reduce: bool | None = None, reduction: str = "mean",
) -> Array:  # fmt: skip
    """`-target * log(input) - (1 - target) * log(1 - input)`, times any `weight`, for probabilities of one shape.

    The logarithms are at least -100. An element outside `[0, 1]`, or NaN, raises ValueError, on a GPU at a read.
    `binary_cross_entropy_with_logits` is more accurate, and needs no such check.

    >>> print(xp.nn.binary_cross_entropy(xp.asarray([1.0, 0.0]), xp.ones(2)))
    50.0
    """
    caller = "binary_cross_entropy"
    reduction = reduction_of(reduction, size_average, reduce, caller)
    (p, y), dtype = operands(caller, input=input, target=target)
    check_same_shape(y, "the target", p, "the input", caller)
    losses = _binary_cross_entropy(p, y)
    result = reduce_losses(
        losses if weight is None else losses * factors(weight, "weight", caller, p), reduction, dtype
    )
    valid = (p >= 0) & (p <= 1) & (y >= 0) & (y <= 1)
    return require(valid, f"{caller}: input and target must be from 0 to 1", result)


@listed("floats", "input, target, weight, pos_weight")
def binary_cross_entropy_with_logits(
    input: ArrayLike, target: ArrayLike, weight: ArrayLike | None = None, size_average: bool | None = None,
    reduce: bool | None = None, reduction: str = "mean", pos_weight: ArrayLike | None = None,
) -> Array:  # fmt: skip
    """`binary_cross_entropy` of `sigmoid(input)`, accurate in both tails. `pos_weight` scales the term of `target`.

    >>> print(xp.nn.binary_cross_entropy_with_logits(xp.asarray([-1000.0, 1000.0]), xp.ones(2)))
    500.0
    """
    caller = "binary_cross_entropy_with_logits"
    reduction = reduction_of(reduction, size_average, reduce, caller)
    (x, y), dtype = operands(caller, input=input, target=target)
    check_same_shape(y, "the target", x, "the input", caller)
    losses = logistic_loss(x, y, None if pos_weight is None else factors(pos_weight, "pos_weight", caller, x))
    return reduce_losses(losses if weight is None else losses * factors(weight, "weight", caller, x), reduction, dtype)


@listed("floats", "inputs, targets")
def sigmoid_focal_loss(
    inputs: ArrayLike, targets: ArrayLike, alpha: float = 0.25, gamma: float = 2, reduction: str = "none"
) -> Array:
    """`binary_cross_entropy_with_logits`, times the probability of the wrong answer to the power `gamma`.

    Positive targets have the weight `alpha` and negative ones `1 - alpha`; an `alpha` of -1 weights neither.
    """
    caller = "sigmoid_focal_loss"
    reduction, alpha = reduction_of(reduction, None, None, caller), as_float(alpha, "alpha", caller)
    if not (0 <= alpha <= 1 or alpha == -1):
        raise ValueError(f"{caller}: alpha must be from 0 to 1, or -1, got {alpha}")
    (x, y), dtype = operands(caller, inputs=inputs, targets=targets)
    check_same_shape(y, "the target", x, "the input", caller)
    other = 1 - y
    losses = logistic_loss(x, y) * (y * expit(-x) + other * expit(x)) ** as_float(gamma, "gamma", caller)
    return reduce_losses(losses if alpha < 0 else losses * (y * alpha + other * (1 - alpha)), reduction, dtype)


@listed("floats", "input, target")
def soft_margin_loss(
    input: ArrayLike, target: ArrayLike, size_average: bool | None = None, reduce: bool | None = None,
    reduction: str = "mean",
) -> Array:  # fmt: skip
    """`log(1 + exp(-target * input))` without overflow, for targets of 1 and -1 that broadcast to `input`."""
    caller = "soft_margin_loss"
    reduction = reduction_of(reduction, size_average, reduce, caller)
    (x, y), dtype = operands(caller, input=input, target=target)
    return reduce_losses(-log_expit(x * factors(y, "target", caller, x)), reduction, dtype)


@listed("floats", "input, target")
def kl_div(
    input: ArrayLike, target: ArrayLike, size_average: bool | None = None, reduce: bool | None = None,
    reduction: str = "mean", log_target: bool = False,
) -> Array:  # fmt: skip
    """`target * (log(target) - input)`, for log-probabilities `input`. With `log_target`, `target` has logarithms too.

    The reduction "batchmean" divides the sum by the length of the first axis, which gives the Kullback-Leibler
    divergence. "mean" divides by the number of all elements, and as in PyTorch warns of that.

    >>> print(xp.nn.kl_div(xp.asarray([[-2.0, -1.0]]), xp.asarray([[1.0, 0.0]]), reduction="batchmean"))
    2.0
    """
    caller = "kl_div"
    reduction = reduction_of(reduction, size_average, reduce, caller, (*REDUCTIONS, "batchmean"))
    (x, y), dtype = operands(caller, input=input, target=target)
    common_shape(caller, x, y)
    losses = exp(y) * (y - x) if as_bool(log_target, "log_target", caller) else xlogy(y, y) - y * x
    if reduction == "batchmean":
        return reduce_losses(sum(losses) / (len(x) if x.ndim else 1), "none", dtype)
    if reduction == "mean" and size_average is None and reduce is None:
        warnings.warn(f"{caller}: 'mean' also divides by the number of classes; 'batchmean' does not", stacklevel=2)
    return reduce_losses(losses, reduction, dtype)


@listed("floats", "input, target")
def poisson_nll_loss(
    input: ArrayLike, target: ArrayLike, log_input: bool = True, full: bool = False, size_average: bool | None = None,
    eps: float = 1e-8, reduce: bool | None = None, reduction: str = "mean",
) -> Array:  # fmt: skip
    """The negative log-likelihood of the counts `target` at the rates `exp(input)`: `exp(input) - target * input`.

    Without `log_input` it is `input - target * log(input + eps)`. `full` adds Stirling's approximation of
    `log(target!)` where `target` is above 1.
    """
    caller = "poisson_nll_loss"
    reduction, eps = reduction_of(reduction, size_average, reduce, caller), as_float(eps, "eps", caller)
    (x, y), dtype = operands(caller, input=input, target=target)
    common_shape(caller, x, y)
    losses = exp(x) - y * x if as_bool(log_input, "log_input", caller) else x - y * log(x + eps)
    if as_bool(full, "full", caller):
        losses = losses + where(y <= 1, 0, (y + 0.5) * log(y) - y + 0.5 * math.log(math.tau))
    return reduce_losses(losses, reduction, dtype)


@listed("floats", "input, target, var")
def gaussian_nll_loss(
    input: ArrayLike, target: ArrayLike, var: ArrayLike, full: bool = False, eps: float = 1e-6, reduction: str = "mean"
) -> Array:
    """`(log(var) + (input - target) ** 2 / var) / 2`, to which `full` adds the constant `log(2 * pi) / 2`.

    `var` is one number, has the shape of `input` without the last axis, or has as many axes and broadcasts to it.
    Below `eps` it counts as `eps`, and keeps its gradient. A negative one raises ValueError, at a read of the result
    if it is in a GPU array.

    >>> print(xp.nn.gaussian_nll_loss(xp.asarray([3.0]), xp.asarray([1.0]), 1.0))
    2.0
    """
    caller = "gaussian_nll_loss"
    reduction, eps = reduction_of(reduction, None, None, caller), as_float(eps, "eps", caller)
    if (plain := isinstance(var, int | float)) and as_float(var, "var", caller) < 0:
        raise ValueError(f"{caller}: var cannot be negative, got {var}")
    (x, y, variance), dtype = operands(caller, input=input, target=target, var=var)
    common_shape(caller, x, y)
    if x.ndim and variance.shape == x.shape[:-1]:
        variance = variance[..., None]
    if variance.ndim not in (0, x.ndim):
        raise ValueError(
            f"{caller}: var must have the input's shape {x.shape}, perhaps without the last axis or with axes of "
            f"length one, got {variance.shape}"
        )
    safe = clamp_min(factors(variance, "var", caller, x), eps)
    losses = (log(safe) + (x - y) ** 2 / safe) * 0.5
    result = reduce_losses(
        losses + 0.5 * math.log(math.tau) if as_bool(full, "full", caller) else losses, reduction, dtype
    )
    return result if plain else require(~(variance < 0), f"{caller}: var cannot be negative", result)
