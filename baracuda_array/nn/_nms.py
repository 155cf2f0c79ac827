"""Overlaps between boxes, and non-maximum suppression."""

from .._array.arguments import as_float_array, require_real
from .._array.array import Array, ArrayLike
from .._array.bind import bind
from .._array.record import cast, constant, to_compute_dtype
from .._array.tape import no_grad
from .._array.transfer import as_arrays, first_array
from .._core import dtypes
from .._core.arguments import as_choice, as_float
from .._core.layout import broadcast_shapes
from .._layers.catalog import listed
from .._layers.nms.op import NMS, overlaps
from .._primitives.sort.op import sort_along

__all__ = ["batched_nms", "box_iou", "nms"]


@listed("real", "boxes1, boxes2")
def box_iou(boxes1: ArrayLike, boxes2: ArrayLike, fmt: str = "xyxy") -> Array:
    """The intersection over union (..., N, M) of each of the boxes (..., N, 4) with each of the boxes (..., M, 4).

    `fmt` is "xyxy" for two corners, "xywh" for a corner and a size, or "cxcywh" for the centre and a size. As in
    torchvision the result is float64 if an argument is, and else float32; two boxes without area give NaN.

    >>> print(xp.nn.box_iou(xp.asarray([[0, 0, 2, 2]]), xp.asarray([[0, 0, 2, 1], [5, 5, 6, 6]])))
    [[0.5 0. ]]
    """
    first, second = (require_real(boxes, "box_iou") for boxes in as_arrays((boxes1, boxes2), "box_iou"))
    as_choice(fmt, ("xyxy", "xywh", "cxcywh"), "fmt", "box_iou")
    if any(boxes.ndim < 2 or boxes.shape[-1] != 4 for boxes in (first, second)):
        raise ValueError(f"box_iou: boxes must have shapes (..., N, 4), got {first.shape} and {second.shape}")
    broadcast_shapes([first.shape[:-2], second.shape[:-2]], "box_iou")
    dtype = dtypes.float64 if dtypes.float64 in (first.dtype, second.dtype) else dtypes.float32
    return overlaps(cast(first, dtype), cast(second, dtype), fmt)


def _suppress(boxes: ArrayLike, scores: ArrayLike, idxs: ArrayLike | None, threshold: float, caller: str) -> Array:
    boxes = as_float_array(boxes, "boxes", caller, first_array((boxes, scores, idxs)))
    scores, threshold = require_real(scores, caller, boxes), as_float(threshold, "iou_threshold", caller)
    groups = None if idxs is None else to_compute_dtype(require_real(idxs, caller, boxes))
    if boxes.ndim != 2 or boxes.shape[1] != 4:
        raise ValueError(f"{caller}: boxes must have shape (N, 4), got {boxes.shape}")
    count = len(boxes)
    for name, vector in (("scores", scores), ("idxs", groups)):
        if vector is not None and vector.shape != (count,):
            raise ValueError(f"{caller}: {name} must have shape ({count},), one for each box, got {vector.shape}")
    if not count:
        return constant(0, (0,), dtypes.int64, boxes)
    with no_grad():
        order = sort_along(scores, 0, descending=True, positions=True)
        (kept,) = bind(NMS, boxes, order, groups, threshold=threshold)
        return kept[: int(kept[-1, ...])]


@listed("floats", "", (NMS,))
def nms(boxes: ArrayLike, scores: ArrayLike, iou_threshold: float) -> Array:
    """The int64 indices, by descending score, of the boxes (N, 4) that no better box among them overlaps too much.

    Boxes are (x1, y1, x2, y2). One is dropped if its intersection over union with a kept box is above `iou_threshold`.
    Of equal scores the earlier is better, and a NaN score is best. A box with NaN neither drops nor is dropped.
    The device decides, in memory linear in N, and the call waits for the length of the result.

    >>> boxes = xp.asarray([[0.0, 0, 4, 4], [0, 0, 4, 5], [8, 8, 9, 9]])
    >>> print(xp.nn.nms(boxes, xp.asarray([0.5, 0.9, 0.1]), 0.5))
    [1 2]
    """
    return _suppress(boxes, scores, None, iou_threshold, "nms")


@listed("floats", "", (NMS,))
def batched_nms(boxes: ArrayLike, scores: ArrayLike, idxs: ArrayLike, iou_threshold: float) -> Array:
    """`nms`, in which a box can be dropped only by one with the same label in `idxs` (N,).

    The labels are compared, and the coordinates are not shifted by them, so many labels cost no accuracy.
    """
    if idxs is None:
        raise TypeError("batched_nms: idxs must be an array of labels, got None; use nms if there are none")
    return _suppress(boxes, scores, idxs, iou_threshold, "batched_nms")
