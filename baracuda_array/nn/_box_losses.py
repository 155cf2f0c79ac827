"""The losses of boxes that rest on the intersection over union."""

from __future__ import annotations

import math
from typing import NamedTuple

from .._array.arguments import require_real
from .._array.array import Array, ArrayLike
from .._array.record import cast
from .._array.tape import detach
from .._array.transfer import as_arrays
from .._core import dtypes
from .._core.arguments import as_float
from .._layers.catalog import listed
from .._layers.losses import reduce_losses
from .._standard.elementwise import atan, maximum, minimum
from .._standard.searching import where
from ._loss_terms import common_shape, reduction_of

__all__ = ["complete_box_iou_loss", "distance_box_iou_loss", "generalized_box_iou_loss"]


class _Side(NamedTuple):
    """Lengths along one axis of the image."""

    first: Array
    second: Array
    shared: Array
    #: Of the smallest box around both.
    hull: Array
    between_centres: Array

    @classmethod
    def from_boxes(cls, boxes1: Array, boxes2: Array, axis: int) -> _Side:
        low1, high1, low2, high2 = (boxes[..., axis + corner] for boxes in (boxes1, boxes2) for corner in (0, 2))
        shared, hull = minimum(high1, high2) - maximum(low1, low2), maximum(high1, high2) - minimum(low1, low2)
        return cls(high1 - low1, high2 - low2, shared, hull, (low1 - low2 + (high1 - high2)) * 0.5)


def _box_loss(kind: str, boxes1: ArrayLike, boxes2: ArrayLike, reduction: str, eps: float) -> Array:
    caller = f"{kind}_box_iou_loss"
    reduction, eps = reduction_of(reduction, None, None, caller), as_float(eps, "eps", caller)
    first, second = (require_real(boxes, caller) for boxes in as_arrays((boxes1, boxes2), caller))
    if first.shape[-1:] != (4,) or second.shape[-1:] != (4,):
        raise ValueError(f"{caller}: boxes must have shapes (..., 4), got {first.shape} and {second.shape}")
    common_shape(caller, first, second)
    dtype = dtypes.float64 if dtypes.float64 in (first.dtype, second.dtype) else dtypes.float32
    x, y = (_Side.from_boxes(cast(first, dtype), cast(second, dtype), axis) for axis in (0, 1))
    shared = where((x.shared > 0) & (y.shared > 0), x.shared * y.shared, 0)
    union = x.first * y.first + x.second * y.second - shared
    missed = 1 - shared / (union + eps)
    if kind == "generalized":
        hull = x.hull * y.hull
        losses = missed + (hull - union) / (hull + eps)
    else:
        losses = missed + (x.between_centres**2 + y.between_centres**2) / (x.hull**2 + y.hull**2 + eps)
    if kind == "complete":
        mismatch = (atan(x.second / y.second) - atan(x.first / y.first)) ** 2 * (4 / math.pi**2)
        losses = losses + detach(mismatch / (missed + mismatch + eps)) * mismatch
    return reduce_losses(losses, "sum" if reduction == "mean" and not losses.size else reduction, dtype)


@listed("real", "boxes1, boxes2")
def generalized_box_iou_loss(boxes1: ArrayLike, boxes2: ArrayLike, reduction: str = "none", eps: float = 1e-7) -> Array:
    """One minus the intersection over union of boxes (..., 4), taken in pairs, plus the share of the smallest box
    around both that neither covers.

    Boxes are (x1, y1, x2, y2), and `eps` is added to each divisor. As in `box_iou` the result is float64 if an argument
    is, and else float32. The mean of no boxes is zero.

    >>> print(xp.nn.generalized_box_iou_loss(xp.asarray([0, 0, 1, 1]), xp.asarray([3, 0, 4, 1]), eps=0))
    1.5
    """
    return _box_loss("generalized", boxes1, boxes2, reduction, eps)


@listed("real", "boxes1, boxes2")
def distance_box_iou_loss(boxes1: ArrayLike, boxes2: ArrayLike, reduction: str = "none", eps: float = 1e-7) -> Array:
    """Like `generalized_box_iou_loss`, but what it adds is the squared distance of the centres over the squared
    diagonal of the box around both."""
    return _box_loss("distance", boxes1, boxes2, reduction, eps)


@listed("real", "boxes1, boxes2")
def complete_box_iou_loss(boxes1: ArrayLike, boxes2: ArrayLike, reduction: str = "none", eps: float = 1e-7) -> Array:
    """`distance_box_iou_loss`, plus a term for unlike aspect ratios, whose weight is a constant to the gradient."""
    return _box_loss("complete", boxes1, boxes2, reduction, eps)
