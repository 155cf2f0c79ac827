"""The loss of connectionist temporal classification."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from .._array.arguments import as_float_array, as_integer_array, placement
from .._array.array import Array, ArrayLike
from .._array.checks import fault_flag, require
from .._array.named import has_kernel, run_kernel
from .._array.record import (
    arange_like,
    cast,
    constant,
    context_of,
    current_context,
    ensure_layout,
    flatten,
    new_empty,
    to_compute_dtype,
)
from .._array.tape import grad_order, requires_grad, with_custom_vjp
from .._array.transfer import as_array, first_array, host_array, to_host
from .._core import dtypes
from .._core.arguments import as_bool, as_integer
from .._core.dtypes import DType
from .._core.layout import layout_of
from .._layers.catalog import listed
from .._layers.ctc.descriptor import CtcDescriptor
from .._primitives.gather_scatter.gather import check_range, take_slices
from .._standard.elementwise import clip, logaddexp, maximum, minimum
from .._standard.indexing import take_along_axis
from .._standard.manipulation import concat
from .._standard.searching import where
from .._standard.statistical import cumulative_sum, sum
from .._transforms.reverse_mode import vjp
from ._loss_terms import reduce_losses, reduction_of

__all__ = ["ctc_loss"]

_CALLER = "ctc_loss"


class _Targets(NamedTuple):
    """The dense operands of Alignments. The labels are not checked yet."""

    labels: Array
    input_lengths: Array
    target_lengths: Array


def _dense(x: Array, dtype: DType) -> Array:
    return ensure_layout(x, layout_of(x._layout.backend, dtype, x.shape))


def _error_context(x: Array) -> str:
    return f"{_CALLER} with {x.shape[2]} classes"


def _lengths(given: Any, name: str, most: int, x: Array) -> tuple[Array, np.ndarray[Any, Any] | None]:
    """A length for each sample of `x`, on its device, and on the host too if they are there already."""
    first = first_array([given])
    if first is None:
        host = host_array(given, None, _CALLER)
    elif first._layout.backend.host_memory:
        host = to_host(as_array(given, _CALLER))
    else:
        host = None
    if host is not None and (not host.size or host.dtype.kind in "iu"):
        if host.size and not 0 <= host.min() <= host.max() <= most:
            raise ValueError(f"{_CALLER}: {name} must be from 0 to {most}, got {host.min()} to {host.max()}")
        host = host.astype(np.int32)
    lengths = as_integer_array(given if host is None else host, name, _CALLER, x)
    if lengths.ndim > 1 or lengths.size != x.shape[1]:
        raise ValueError(f"{_CALLER}: {name} must have shape ({x.shape[1]},), one for each sample, got {lengths.shape}")
    if host is not None:
        return _dense(flatten(lengths), dtypes.int32), host
    lengths = cast(flatten(lengths), dtypes.int64)
    safe = _dense(clip(lengths, 0, most), dtypes.int32)
    return require(safe == lengths, f"{_CALLER}: {name} must be from 0 to {most}", safe), None


def _padded(targets: Array, lengths: Array, known: np.ndarray[Any, Any] | None, frames: int) -> Array:
    """A line of labels for each sample. None is longer than the input, as no alignment could hold more."""
    longest = targets.shape[-1] if known is None else int(known.max(initial=0))
    width = max(1, min(longest, frames))
    if targets.ndim == 1 and known is None:
        require(sum(lengths) == targets.size, f"{_CALLER}: target_lengths must add up to {targets.size}", lengths)
    elif targets.ndim == 1 and known is not None and known.sum() != targets.size:
        raise ValueError(
            f"{_CALLER}: target_lengths must add up to the {targets.size} labels of concatenated targets, "
            f"got {known.sum()}"
        )
    if not targets.size:
        return constant(0, (lengths.size, width), dtypes.int64, lengths)
    if targets.ndim == 2:
        return targets[:, :width]
    places = (cumulative_sum(lengths) - lengths)[:, None] + arange_like(width, lengths)
    return take_slices(targets, minimum(places, targets.size - 1), 0)


def _targets(x: Array, targets: Array, input_lengths: Any, target_lengths: Any) -> _Targets:
    frames, samples, _ = x.shape
    if targets.ndim not in (1, 2) or (targets.ndim == 2 and len(targets) != samples):
        raise ValueError(
            f"{_CALLER}: targets must be padded to shape ({samples}, S) or concatenated in a vector, "
            f"got shape {targets.shape}"
        )
    used, _ = _lengths(input_lengths, "input_lengths", frames, x)
    counts, known = _lengths(target_lengths, "target_lengths", targets.shape[-1], x)
    return _Targets(_dense(_padded(targets, counts, known, frames), dtypes.int64), used, counts)


def _alignments(x: Array, targets: _Targets, blank: int) -> Array:
    """Minus the logarithm of the sum over all alignments. kernels/ctc/ctc.cuh explains the states."""
    (labels, used, counts), wide = targets, to_compute_dtype(x)
    labels = where(arange_like(labels.shape[1], x) < counts[:, None], labels, blank)
    labels = check_range(labels, x.shape[2], _error_context(x), clip(labels, 0, x.shape[2] - 1))
    states, ends = arange_like(2 * labels.shape[1] + 1, x), 2 * cast(counts, dtypes.int64)[:, None]
    classes = where(states % 2 == 1, take_slices(labels, maximum(states - 1, 0) // 2, 1), blank)
    skips = classes != take_slices(classes, maximum(states - 2, 0), 1)
    emissions = take_along_axis(wide, classes[None], axis=2)
    never = constant(-math.inf, (len(labels), 2), wide.dtype, x)
    alpha = where(states == 0, 0, never[:, :1])
    for frame in range(len(x)):
        earlier = concat([never, alpha], axis=1)
        arriving = logaddexp(logaddexp(alpha, earlier[:, 1:-1]), where(skips, earlier[:, :-2], -math.inf))
        alpha = where(used[:, None] > frame, arriving + emissions[frame], alpha)
    last, before = (sum(where(states == end, alpha, 0), 1) for end in (ends, ends - 1))
    total = logaddexp(last, where(counts > 0, before, -math.inf))
    return where(counts > labels.shape[1], math.inf, -total)


def _composite(x: Array, targets: _Targets, blank: int) -> Array:
    """`_alignments`, with a gradient of NaN in every frame of a sample whose loss is not finite."""
    losses = _alignments(x, targets, blank)
    if not requires_grad(x):
        return losses
    finite = abs(losses) < math.inf

    def backward(saved: tuple[Array, Array], _: object, g: Array) -> list[Array]:
        finite, used = saved
        spoiled = ~finite & (g != 0) & (arange_like(len(x), g)[:, None] < used)
        return [where(finite, g, 0), where(spoiled[..., None], math.nan, constant(0, x.shape, x.dtype, g))]

    return with_custom_vjp(_CALLER, [losses, x], lambda: ([losses], (finite, targets.input_lengths)), backward)[0]


def _described(x: Array, targets: _Targets, *, saves: bool, backward: bool = False) -> CtcDescriptor:
    layout = x._layout
    strides = layout.strides, layout.compact().strides
    return CtcDescriptor(layout.dtype, layout.shape, *strides, targets.labels.shape[1], saves, backward)


def _losses(x: Array, targets: _Targets, blank: int) -> Array:
    """Those of the samples, in the dtype of the arithmetic."""
    order = grad_order(x)
    problem = _described(x, targets, saves=order > 0)
    passes = [problem, problem._replace(backward=True)] if order else [problem]
    if order > 1 or not x.size or not all(has_kernel(one, x) for one in passes):
        return _composite(x, targets, blank)
    (frames, samples, _), wide, backend = x.shape, dtypes.compute_dtype(x.dtype), x._layout.backend
    result, encoded = layout_of(backend, wide, (samples,)), dtypes.encode(blank, dtypes.int32, _CALLER)
    fault = fault_flag(current_context(x), _error_context(x))
    if not order:
        return run_kernel(problem, [x, *targets, encoded, fault], result)

    def forward() -> tuple[list[Array], Any]:
        alphas = new_empty(layout_of(backend, wide, (samples, frames, problem.states)), context_of(x))
        losses = run_kernel(problem, [x, *targets, encoded, alphas, fault], result, [alphas])
        return [losses], (x, targets, alphas, losses)

    def backward(saved: Any, _: object, g: Array) -> list[Array]:
        x, targets, alphas, losses = saved
        problem = _described(x, targets, saves=True, backward=True)
        if requires_grad(g) or not has_kernel(problem, g):
            return list(vjp(lambda x: _composite(x, targets, blank), x)[1](g))
        operands = [x, *targets, encoded, alphas, losses, ensure_layout(g, result)]
        return [run_kernel(problem, operands, x._layout.compact())]

    return with_custom_vjp(_CALLER, [x], forward, backward)[0]


@listed("floats", "log_probs", ("ctc",), "backward")
def ctc_loss(
    log_probs: ArrayLike, targets: ArrayLike, input_lengths: ArrayLike, target_lengths: ArrayLike, blank: int = 0,
    reduction: str = "mean", zero_infinity: bool = False,
) -> Array:  # fmt: skip
    """Minus the log-probability that the frames `log_probs` (T, N, C) spell the labels `targets`, summed over all the
    ways to repeat labels and put the class `blank` among them. Without the axis N there is one sample.

    `targets` is padded, of shape (N, S), or holds the samples' labels one after another. Each sample uses its first
    `input_lengths` frames and `target_lengths` labels. Lengths can be tuples or arrays, also on the CPU. Bad lengths on
    a GPU raise ValueError at a later read, and bad labels IndexError. For concatenated targets, `target_lengths` on
    the host save memory, which is otherwise sized for a label in every frame.

    The "mean" divides each loss by its target's length first. A target that its frames cannot hold has an infinite
    loss and a gradient of NaN; `zero_infinity` makes both zero.

    The gradient is the true one for `log_probs`. PyTorch's is larger by `exp(log_probs)` times the sample's cotangent,
    which makes it that of the logits behind a `log_softmax`. Through a `log_softmax` the two agree.

    >>> halves = xp.log(xp.full((2, 2), 0.5))
    >>> print(xp.exp(-xp.nn.ctc_loss(halves, xp.asarray([1]), 2, 1)))
    0.75
    """
    x = as_float_array(log_probs, "log_probs", _CALLER, placement(log_probs, targets, input_lengths, target_lengths))
    if x.ndim not in (2, 3):
        raise ValueError(f"{_CALLER}: log_probs must have shape (T, N, C) or (T, C), got {x.shape}")
    blank, reduction = as_integer(blank, "blank", _CALLER), reduction_of(reduction, None, None, _CALLER)
    if not 0 <= blank < x.shape[-1]:
        raise ValueError(f"{_CALLER}: blank must be one of the {x.shape[-1]} classes, got {blank}")
    zeroes, batched = as_bool(zero_infinity, "zero_infinity", _CALLER), x.ndim == 3
    if isinstance(targets, Array) and targets._layout.backend.host_memory and not x._layout.backend.host_memory:
        targets = to_host(targets)
    labels = as_integer_array(targets, "targets", _CALLER, x)
    if not batched:
        x = x[:, None]
        labels = labels[None] if labels.ndim == 1 else labels
    checked = _targets(x, labels, input_lengths, target_lengths)
    losses = _losses(x, checked, blank)
    if zeroes:
        losses = where(losses == math.inf, 0, losses)
    if reduction == "mean":
        losses = losses / cast(maximum(checked.target_lengths, 1), losses.dtype)
    return reduce_losses(losses if batched else losses[0], reduction, x.dtype)
