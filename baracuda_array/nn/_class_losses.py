"""The negative log-likelihood of classes, from logits or from log-probabilities."""

import math
from typing import Any

from .._array.arguments import as_float_array, as_integer_array, placement
from .._array.array import Array, ArrayLike, view
from .._array.bind import bind
from .._array.index_spec import IndexSpec
from .._array.record import cast, reshape_to
from .._array.transfer import as_array
from .._core import dtypes
from .._core.arguments import as_float, as_integer
from .._layers.catalog import listed
from .._layers.cross_entropy.op import CROSS_ENTROPY, class_error_context, mask_ignored, without_axis
from .._layers.linear.op import LINEAR
from .._layers.losses import reduce_losses
from .._primitives.gather_scatter.gather import GATHER, as_unsigned, gather, take_slices
from .._standard.searching import where
from .._standard.statistical import sum
from ._linear import linear
from ._loss_terms import class_weights, reduction_of

__all__ = ["cross_entropy", "linear_cross_entropy", "nll_loss"]


def _class_axis(x: Array, caller: str) -> int:
    axis = min(x.ndim - 1, 1)
    if not x.ndim or not x.shape[axis]:
        raise ValueError(f"{caller}: input must have shape (C,), (N, C) or (N, C, ...) with C > 0, got {x.shape}")
    return axis


def _classes(target: Any, x: Array, axis: int, caller: str) -> Array:
    """A class for each row of `x`, as int32 or int64."""
    classes, shape = as_integer_array(target, "target", caller, x), without_axis(x.shape, axis)
    if x.ndim == 1 and classes.shape == (1,):
        classes = classes[0, ...]
    if classes.shape != shape:
        raise ValueError(
            f"{caller}: for an input of shape {x.shape}, whose classes lie along axis {axis}, the target's indices "
            f"must have shape {shape}, got {classes.shape}"
        )
    return classes if classes.dtype is dtypes.int32 else cast(classes, dtypes.int64)


def _as_ignore_index(ignore_index: Any, caller: str) -> int:
    ignored = as_integer(ignore_index, "ignore_index", caller)
    if not -(2**63) <= ignored < 2**63:
        raise ValueError(f"{caller}: ignore_index must fit in int64, got {ignored}")
    return ignored


def _cross_entropy(
    caller: str, input: ArrayLike, target: ArrayLike, weight: ArrayLike | None, ignore_index: Any, reduction: str,
    label_smoothing: Any,
) -> Array:  # fmt: skip
    x = as_float_array(input, "input", caller, placement(input, target, weight))
    axis, dtype = _class_axis(x, caller), x.dtype
    smoothing = as_float(label_smoothing, "label_smoothing", caller)
    if not 0 <= smoothing <= 1:
        raise ValueError(f"{caller}: label_smoothing must be from 0 to 1, got {label_smoothing}")
    ignored = _as_ignore_index(ignore_index, caller)
    given = as_array(target, caller, x)
    if given.dtype not in dtypes.FLOATS:
        given = _classes(given, x, axis, caller)
    elif given.shape != x.shape:
        raise ValueError(
            f"{caller}: a target of floats holds probabilities and must have the input's shape {x.shape}, "
            f"got {given.shape}; convert classes to integers with astype"
        )
    elif ignored >= 0:
        raise ValueError(f"{caller}: ignore_index needs a target of classes, got {ignore_index} with probabilities")
    else:
        dtype = dtype if isinstance(target, list | tuple) else dtypes.promote((dtype, given.dtype))
        given = cast(given, dtype)
    weights = class_weights(weight, x.shape[axis], dtype, caller, x)
    params = {"dtype": dtype, "reduction": reduction, "smoothed": smoothing > 0}
    return bind(CROSS_ENTROPY, x, given, weights, **params, smoothing=smoothing, ignored=ignored)[0]


@listed("floats", "input, target, weight", (CROSS_ENTROPY,))
def cross_entropy(
    input: ArrayLike, target: ArrayLike, weight: ArrayLike | None = None, size_average: bool | None = None,
    ignore_index: int = -100, reduce: bool | None = None, reduction: str = "mean", label_smoothing: float = 0.0,
) -> Array:  # fmt: skip
    """The cross entropy of `target` with the softmax of the logits `input`, of shape (C,), (N, C) or (N, C, ...).

    `target` holds either integer classes, in the shape of `input` without the axis C, or probabilities in the shape of
    `input`. A class equal to `ignore_index` gives no loss and no gradient; any other outside `[0, C)` raises IndexError
    as in `take`. `weight` (C,) scales each class, and `label_smoothing` mixes that share of a uniform distribution
    into the target. The log-probabilities are not stored, nor saved for the gradient.

    Here and in the other losses, `reduction` is "none", "sum" or "mean". If either of the older `size_average` and
    `reduce` is given they decide instead: `reduce=False` means "none", and else `size_average=False` means "sum".
    For classes the mean divides by the total weight of those that are not ignored, so without any it is NaN.

    >>> logits = xp.asarray([[0.0, 0.0], [5.0, -xp.inf]])
    >>> print(xp.round(xp.nn.cross_entropy(logits, xp.asarray([1, 0]), reduction="none"), 4))
    [0.6931 0.    ]
    """
    reduction = reduction_of(reduction, size_average, reduce, "cross_entropy")
    return _cross_entropy("cross_entropy", input, target, weight, ignore_index, reduction, label_smoothing)


@listed("floats", "input, linear_weight, target, linear_bias, weight", (LINEAR, CROSS_ENTROPY))
def linear_cross_entropy(
    input: ArrayLike, linear_weight: ArrayLike, target: ArrayLike, *, linear_bias: ArrayLike | None = None,
    weight: ArrayLike | None = None, reduction: str = "mean", ignore_index: int | None = None,
    label_smoothing: float = 0.0, options: None = None,
) -> Array:  # fmt: skip
    """The `cross_entropy` of the logits that `linear` gives for `input` of (features,) or (N, features).

    `linear_weight` is (C, ..., features) and `linear_bias` (C, ...). The logits are stored, so PyTorch's `options` for
    working in chunks are refused.
    """
    caller = "linear_cross_entropy"
    if options is not None:
        raise ValueError(f"{caller}: options must be None, as the logits are computed whole, got {options!r}")
    reduction = reduction_of(reduction, None, None, caller)
    x = as_float_array(input, "input", caller, placement(input, linear_weight, target, linear_bias, weight))
    w = as_float_array(linear_weight, "linear_weight", caller, x)
    b = None if linear_bias is None else as_float_array(linear_bias, "linear_bias", caller, x)
    fits = w.ndim >= 2 and x.ndim in ((1, 2) if w.ndim == 2 else (2,)) and x.shape[-1] == w.shape[-1]
    if not fits or (b is not None and b.shape != w.shape[:-1]):
        raise ValueError(
            f"{caller}: input must be (N, features), linear_weight (C, ..., features) and linear_bias (C, ...), "
            f"got {x.shape}, {w.shape} and {None if b is None else b.shape}"
        )
    outputs = math.prod(w.shape[:-1])
    logits = linear(x, reshape_to(w, (outputs, w.shape[-1])), None if b is None else reshape_to(b, (outputs,)))
    logits = reshape_to(logits, x.shape[:-1] + w.shape[:-1])
    ignored = -100 if ignore_index is None else ignore_index  # The default of `cross_entropy`.
    return _cross_entropy(caller, logits, target, weight, ignored, reduction, label_smoothing)


@listed("floats", "input, weight", (GATHER,), "backward")
def nll_loss(
    input: ArrayLike, target: ArrayLike, weight: ArrayLike | None = None, size_average: bool | None = None,
    ignore_index: int = -100, reduce: bool | None = None, reduction: str = "mean",
) -> Array:  # fmt: skip
    """Minus the log-probability in `input` of each class in `target`. The arguments are those of `cross_entropy`.

    >>> print(xp.nn.nll_loss(xp.asarray([[-1.0, -2.0], [-3.0, -4.0]]), xp.asarray([1, 0])))
    2.5
    """
    caller = "nll_loss"
    x = as_float_array(input, "input", caller, placement(input, target, weight))
    axis, reduction = _class_axis(x, caller), reduction_of(reduction, size_average, reduce, caller)
    kept, classes = mask_ignored(_classes(target, x, axis, caller), _as_ignore_index(ignore_index, caller))
    count, strides, wide = x.shape[axis], x._layout.strides, dtypes.compute_dtype(x.dtype)
    weights = class_weights(weight, count, x.dtype, caller, x)
    index, error_context = as_unsigned(classes, count), class_error_context(caller, count)
    picked = gather(
        IndexSpec(x, view(x, classes.shape, without_axis(strides, axis)), index, count, strides[axis], error_context)
    )
    losses, shares = -cast(picked, wide), cast(kept, wide)
    if weights is not None:
        shares = where(kept, take_slices(weights, index, 0, error_context), 0)
        losses = losses * shares
    return reduce_losses(where(kept, losses, 0), reduction, x.dtype, sum(shares) if reduction == "mean" else None)
