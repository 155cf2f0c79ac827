"""The loss of connectionist temporal classification."""

import math
from typing import Any

import numpy as np

from .._array.arguments import as_float_array, as_integer_array, placement
from .._array.array import Array, ArrayLike
from .._array.bind import bind
from .._array.checks import require
from .._array.record import (
    arange_like,
    batcher_of,
    cast,
    constant,
    flatten,
)
from .._array.transfer import as_array, first_array, host_array, to_host
from .._core import dtypes
from .._core.arguments import as_bool, as_integer
from .._layers.catalog import listed
from .._layers.ctc.op import CTC
from .._layers.losses import reduce_losses
from .._primitives.gather_scatter.gather import take_slices
from .._standard.elementwise import clip, maximum, minimum
from .._standard.searching import where
from .._standard.statistical import cumulative_sum, sum
from ._loss_terms import reduction_of

__all__ = ["ctc_loss"]

_CALLER = "ctc_loss"


def _lengths(given: Any, name: str, most: int, x: Array) -> tuple[Array, np.ndarray[Any, Any] | None]:
    """A length for each sample of `x`, on its device, and on the host too if they are there already."""
    first = first_array([given])
    if first is None:
        host = host_array(given, None, _CALLER)
    elif first._layout.backend.host_memory and batcher_of((first,)) is None:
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
        return cast(flatten(lengths), dtypes.int32), host
    lengths = cast(flatten(lengths), dtypes.int64)
    safe = cast(clip(lengths, 0, most), dtypes.int32)
    return require(safe == lengths, f"{_CALLER}: {name} must be from 0 to {most}", safe), None


def _pad_labels(targets: Array, lengths: Array, known: np.ndarray[Any, Any] | None, frames: int) -> Array:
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


@listed("floats", "log_probs", (CTC,), "backward")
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
    frames, samples, _ = x.shape
    if labels.ndim not in (1, 2) or (labels.ndim == 2 and len(labels) != samples):
        raise ValueError(
            f"{_CALLER}: targets must be padded to shape ({samples}, S) or concatenated in a vector, "
            f"got shape {labels.shape}"
        )
    used, _ = _lengths(input_lengths, "input_lengths", frames, x)
    counts, known = _lengths(target_lengths, "target_lengths", labels.shape[-1], x)
    labels = cast(_pad_labels(labels, counts, known, frames), dtypes.int64)  # CTC checks them.
    losses = bind(CTC, x, labels, used, counts, blank=blank)[0]
    if zeroes:
        losses = where(losses == math.inf, 0, losses)
    if reduction == "mean":
        losses = losses / cast(maximum(counts, 1), losses.dtype)
    return reduce_losses(losses if batched else losses[0], reduction, x.dtype)
