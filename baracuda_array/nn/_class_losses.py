"""The negative log-likelihood of classes, from logits or from log-probabilities."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

from .._array.arguments import as_float_array, as_integer_array, placement
from .._array.array import Array, ArrayLike, alignment, view
from .._array.checks import fault_flag
from .._array.index_spec import IndexSpec
from .._array.named import has_kernel, run_kernel
from .._array.record import arange_like, cast, context_of, current_context, ensure_layout, new_empty, reshape_to
from .._array.slicing import along
from .._array.tape import grad_order, requires_grad, with_custom_vjp
from .._array.transfer import as_array
from .._core import dtypes
from .._core.arguments import as_float, as_integer
from .._core.dtypes import DType
from .._core.layout import Layout, Shape, dense_strides, layout_of, memory_order
from .._layers.catalog import listed
from .._layers.cross_entropy.descriptor import CrossEntropyDescriptor
from .._layers.rows.descriptor import rows_along
from .._primitives.gather_scatter.gather import as_unsigned, check_range, gather, take_slices
from .._standard.elementwise import exp, log
from .._standard.manipulation import expand_dims
from .._standard.searching import where
from .._standard.statistical import sum
from .._transforms.reverse_mode import vjp
from ._linear import linear
from ._loss_terms import class_weights, reduce_losses, reduction_of
from ._rows import ROW_ALGORITHMS
from ._softmax import peak_of

__all__ = ["cross_entropy", "linear_cross_entropy", "nll_loss"]


class _Options(NamedTuple):
    ignored: int
    smoothing: float
    reduction: str


def _class_axis(x: Array, caller: str) -> int:
    axis = min(x.ndim - 1, 1)
    if not x.ndim or not x.shape[axis]:
        raise ValueError(f"{caller}: input must have shape (C,), (N, C) or (N, C, ...) with C > 0, got {x.shape}")
    return axis


def _without(values: Shape, axis: int) -> Shape:
    return values[:axis] + values[axis + 1 :]


def _classes(target: Any, x: Array, axis: int, caller: str) -> Array:
    """A class for each row of `x`, as int32 or int64."""
    classes, shape = as_integer_array(target, "target", caller, x), _without(x.shape, axis)
    if x.ndim == 1 and classes.shape == (1,):
        classes = classes[0, ...]
    if classes.shape != shape:
        raise ValueError(
            f"{caller}: for an input of shape {x.shape}, whose classes lie along axis {axis}, the target's indices "
            f"must have shape {shape}, got {classes.shape}"
        )
    return classes if classes.dtype is dtypes.int32 else cast(classes, dtypes.int64)


def _ignored(ignore_index: Any, caller: str) -> int:
    ignored = as_integer(ignore_index, "ignore_index", caller)
    if not -(2**63) <= ignored < 2**63:
        raise ValueError(f"{caller}: ignore_index must fit in int64, got {ignored}")
    return ignored


def _error_context(caller: str, count: int) -> str:
    return f"{caller} with {count} classes"


def _kept(classes: Array, ignored: int) -> tuple[Array, Array]:
    """Which rows count, and the classes with zero for the others."""
    kept = cast(classes, dtypes.int64) != ignored
    return kept, where(kept, classes, 0)


def _composite(x: Array, target: Array, weight: Array | None, options: _Options, dtype: DType) -> Array:
    axis, (ignored, smoothing, reduction) = min(x.ndim - 1, 1), options
    wide, count = cast(x, dtypes.compute_dtype(dtype)), x.shape[axis]
    shifted = wide - peak_of(wide, (axis,))
    log_total = log(sum(exp(shifted), axis))
    weights = None if weight is None else along(weight, axis, x.ndim)

    def expected(masses: Array) -> Array:
        """The sum of `masses` times the negative log-probabilities. Its sums do not wait for `log_total`."""
        return sum(masses, axis) * log_total - sum(masses * shifted, axis)

    if target.dtype in dtypes.FLOATS:
        masses = cast(target, wide.dtype)
        masses = masses * (1 - smoothing) + smoothing / count if smoothing else masses
        return reduce_losses(expected(masses if weights is None else masses * weights), reduction, dtype)
    kept, classes = _kept(target, ignored)
    narrow = dtypes.int32 if count < 2**31 else dtypes.int64
    hit = along(cast(arange_like(count, x), narrow), axis, x.ndim) == expand_dims(cast(classes, narrow), axis)
    hit = check_range(classes, count, _error_context("cross_entropy", count), hit)
    losses, shares = log_total - sum(where(hit, shifted, 0), axis), cast(kept, wide.dtype)
    if weights is not None:
        shares = where(kept, sum(where(hit, weights, 0), axis), 0)
        losses = losses * shares
    if smoothing:
        spread = count * log_total - sum(shifted, axis) if weights is None else expected(weights)
        losses = losses * (1 - smoothing) + spread * (smoothing / count)
    return reduce_losses(where(kept, losses, 0), reduction, dtype, sum(shares) if reduction == "mean" else None)


class _Kernels(NamedTuple):
    """The descriptors, and the layouts of their operands."""

    inference: CrossEntropyDescriptor
    forward: CrossEntropyDescriptor
    backward: CrossEntropyDescriptor
    target: Layout
    weight: Layout
    summaries: Layout
    result: Layout
    gradient: Layout


@functools.lru_cache(maxsize=1024)
def _kernels(x: Layout, remainder: int, target: DType, weighted: bool, smoothed: bool, reduction: str) -> _Kernels:
    axis, gradient = min(len(x.shape) - 1, 1), x.compact()
    index = None if target in dtypes.FLOATS else target
    plain = CrossEntropyDescriptor(rows_along(x, remainder, (axis,)), index, weighted, smoothed, reduction)
    shape = _without(x.shape, axis)
    strides = dense_strides(shape, memory_order(_without(gradient.strides, axis)))
    summaries, wide = plain.summaries
    return _Kernels(
        plain,
        plain._replace(saves=True),
        plain._replace(saves=True, backward=True),
        gradient if index is None else layout_of(x.backend, index, shape, strides),
        layout_of(x.backend, wide, (x.shape[axis],)),
        layout_of(x.backend, wide, summaries),
        layout_of(x.backend, x.dtype, shape, strides) if reduction == "none" else layout_of(x.backend, x.dtype, ()),
        gradient,
    )


def _by_kernel(x: Array, target: Array, weight: Array | None, options: _Options) -> Array | None:
    """The loss, if the kernels can give it and every derivative that is wanted."""
    order = grad_order(x)
    if order > 1 or not x.size or requires_grad(target, weight):
        return None
    form = (target.dtype, weight is not None, options.smoothing > 0, options.reduction)
    kernels = _kernels(x._layout, alignment(x), *form)
    problem = kernels.forward if order else kernels.inference
    if not has_kernel(problem, x) or (order and not has_kernel(kernels.backward, x)):
        return None
    target = ensure_layout(target, kernels.target)
    weights = [] if weight is None else [ensure_layout(weight, kernels.weight)]
    scalars = [
        dtypes.encode(options.smoothing, kernels.summaries.dtype, "cross_entropy"),
        dtypes.encode(options.ignored, dtypes.int64, "cross_entropy"),
    ]
    error_context = None if problem.classes is None else _error_context("cross_entropy", problem.rows.shape[2])
    fault = fault_flag(current_context(x), error_context)
    if not order:
        return run_kernel(problem, [x, target, *weights, *scalars, fault], kernels.result)

    def forward() -> tuple[list[Array], Any]:
        summaries = new_empty(kernels.summaries, context_of(x))
        loss = run_kernel(problem, [x, target, *weights, summaries, *scalars, fault], kernels.result, [summaries])
        return [loss], (x, target, weights, summaries)

    return with_custom_vjp("cross_entropy", [x], forward, functools.partial(_backward, options, form, scalars))[0]


def _backward(options: _Options, form: Any, scalars: list[bytes], saved: Any, _: object, g: Array) -> list[Array]:
    x, target, weights, summaries = saved
    # What was saved may be a copy, with other strides and another alignment than the forward pass saw.
    kernels = _kernels(x._layout, alignment(x), *form)
    if requires_grad(g) or not has_kernel(kernels.backward, g):
        return list(vjp(lambda x: _composite(x, target, next(iter(weights), None), options, x.dtype), x)[1](g))
    operands = [x, target, *weights, summaries, *scalars, ensure_layout(g, kernels.result) if g.ndim else g]
    return [run_kernel(kernels.backward, operands, kernels.gradient)]


def _cross_entropy(
    caller: str, input: ArrayLike, target: ArrayLike, weight: ArrayLike | None, ignore_index: Any, reduction: str,
    label_smoothing: Any,
) -> Array:  # fmt: skip
    x = as_float_array(input, "input", caller, placement(input, target, weight))
    axis, dtype = _class_axis(x, caller), x.dtype
    smoothing = as_float(label_smoothing, "label_smoothing", caller)
    if not 0 <= smoothing <= 1:
        raise ValueError(f"{caller}: label_smoothing must be from 0 to 1, got {label_smoothing}")
    options = _Options(_ignored(ignore_index, caller), smoothing, reduction)
    given = as_array(target, caller, x)
    if given.dtype not in dtypes.FLOATS:
        given = _classes(given, x, axis, caller)
    elif given.shape != x.shape:
        raise ValueError(
            f"{caller}: a target of floats holds probabilities and must have the input's shape {x.shape}, "
            f"got {given.shape}; convert classes to integers with astype"
        )
    elif options.ignored >= 0:
        raise ValueError(f"{caller}: ignore_index needs a target of classes, got {ignore_index} with probabilities")
    else:
        dtype = dtype if isinstance(target, list | tuple) else dtypes.promote((dtype, given.dtype))
        given = cast(given, dtype)
    weights = class_weights(weight, x.shape[axis], dtype, caller, x)
    loss = _by_kernel(x, given, weights, options) if dtype is x.dtype else None
    return _composite(x, given, weights, options, dtype) if loss is None else loss


@listed("floats", "input, target, weight", ("streamed_rows", *ROW_ALGORITHMS))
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


@listed("floats", "input, linear_weight, target, linear_bias, weight", ("cublaslt", "streamed_rows", *ROW_ALGORITHMS))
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


@listed("floats", "input, weight", ("gather",), "backward")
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
    kept, classes = _kept(_classes(target, x, axis, caller), _ignored(ignore_index, caller))
    count, strides, wide = x.shape[axis], x._layout.strides, dtypes.compute_dtype(x.dtype)
    weights = class_weights(weight, count, x.dtype, caller, x)
    index, error_context = as_unsigned(classes, count), _error_context(caller, count)
    picked = gather(
        IndexSpec(x, view(x, classes.shape, _without(strides, axis)), index, count, strides[axis], error_context)
    )
    losses, shares = -cast(picked, wide), cast(kept, wide)
    if weights is not None:
        shares = where(kept, take_slices(weights, index, 0, error_context), 0)
        losses = losses * shares
    return reduce_losses(where(kept, losses, 0), reduction, x.dtype, sum(shares) if reduction == "mean" else None)
