"""Overlaps between boxes, and non-maximum suppression."""

from __future__ import annotations

from .._array.arguments import as_float_array
from .._array.array import Array, ArrayLike
from .._array.named import has_kernel, run_kernel
from .._array.record import arange_like, cast, constant, to_compute_dtype
from .._array.tape import no_grad
from .._array.transfer import as_array, first_array
from .._core import dtypes
from .._core.arguments import as_choice, as_float
from .._core.layout import broadcast_shapes, layout_of
from .._layers.catalog import listed
from .._layers.nms.descriptor import NmsDescriptor
from .._primitives.gather_scatter.gather import take_slices
from .._primitives.sort.op import sort_along
from .._standard import utility
from .._standard.elementwise import maximum, minimum
from .._standard.manipulation import concat
from .._standard.searching import where
from .._standard.statistical import require_real

__all__ = ["batched_nms", "box_iou", "nms"]

#: The composite of `nms` decides this many boxes at a time, and compares at most this many pairs at once.
PANEL, MOST_PAIRS = 256, 1 << 20


def _corners(boxes: Array, fmt: str) -> list[Array]:
    x, y, third, fourth = (boxes[..., i] for i in range(4))
    if fmt == "cxcywh":
        return [x - third / 2, y - fourth / 2, x + third / 2, y + fourth / 2]
    return [x, y, third, fourth] if fmt == "xyxy" else [x, y, x + third, y + fourth]


def _overlap(boxes: Array, others: Array, fmt: str = "xyxy") -> Array:
    both = (boxes[..., :, None, :], others[..., None, :, :])
    (left, top, right, bottom), (x1, y1, x2, y2) = (_corners(part, fmt) for part in both)
    width, height = minimum(right, x2) - maximum(left, x1), minimum(bottom, y2) - maximum(top, y1)
    shared = where(width < 0, 0, width) * where(height < 0, 0, height)
    return shared / ((right - left) * (bottom - top) + (x2 - x1) * (y2 - y1) - shared)


@listed("real", "boxes1, boxes2")
def box_iou(boxes1: ArrayLike, boxes2: ArrayLike, fmt: str = "xyxy") -> Array:
    """The intersection over union (..., N, M) of each of the boxes (..., N, 4) with each of the boxes (..., M, 4).

    `fmt` is "xyxy" for two corners, "xywh" for a corner and a size, or "cxcywh" for the centre and a size. As in
    torchvision the result is float64 if an argument is, and else float32; two boxes without area give NaN.

    >>> print(xp.nn.box_iou(xp.asarray([[0, 0, 2, 2]]), xp.asarray([[0, 0, 2, 1], [5, 5, 6, 6]])))
    [[0.5 0. ]]
    """
    like = first_array((boxes1, boxes2))
    first, second = (require_real(as_array(boxes, "box_iou", like), "box_iou") for boxes in (boxes1, boxes2))
    as_choice(fmt, ("xyxy", "xywh", "cxcywh"), "fmt", "box_iou")
    if any(boxes.ndim < 2 or boxes.shape[-1] != 4 for boxes in (first, second)):
        raise ValueError(f"box_iou: boxes must have shapes (..., N, 4), got {first.shape} and {second.shape}")
    broadcast_shapes([first.shape[:-2], second.shape[:-2]], "box_iou")
    dtype = dtypes.float64 if dtypes.float64 in (first.dtype, second.dtype) else dtypes.float32
    return _overlap(cast(first, dtype), cast(second, dtype), fmt)


def _greedy(boxes: Array, order: Array, groups: Array | None, threshold: float) -> Array:
    """The composite. How much is left after each panel decides the next, so it waits for the device many times."""

    def beats(rivals: Array, candidates: Array) -> Array:
        result = _overlap(take_slices(boxes, rivals, 0), take_slices(boxes, candidates, 0)) > threshold
        if groups is None:
            return result
        return result & (take_slices(groups, rivals, 0)[:, None] == take_slices(groups, candidates, 0))

    chosen = []
    while order.size:
        panel, order = order[:PANEL], order[PANEL:]
        ranks = arange_like(panel.size, boxes)
        earlier = beats(panel, panel) & (ranks[:, None] < ranks)
        # Each round settles at least one more box, and the rule has only one fixed point.
        kept, before = ~utility.any(earlier, axis=0), ranks >= 0
        while utility.any(kept != before):
            kept, before = ~utility.any(earlier & kept[:, None], axis=0), kept
        chosen.append(panel[kept])
        step = MOST_PAIRS // chosen[-1].size
        parts = (order[start : start + step] for start in range(0, order.size, step))
        order = concat([order[:0], *(part[~utility.any(beats(chosen[-1], part), axis=0)] for part in parts)])
    return concat(chosen)


def _suppressed(boxes: ArrayLike, scores: ArrayLike, idxs: ArrayLike | None, threshold: float, caller: str) -> Array:
    boxes = as_float_array(boxes, "boxes", caller, first_array((boxes, scores, idxs)))
    scores, threshold = (
        require_real(as_array(scores, caller, boxes), caller),
        as_float(threshold, "iou_threshold", caller),
    )
    groups = None if idxs is None else to_compute_dtype(require_real(as_array(idxs, caller, boxes), caller))
    if boxes.ndim != 2 or boxes.shape[1] != 4:
        raise ValueError(f"{caller}: boxes must have shape (N, 4), got {boxes.shape}")
    count = len(boxes)
    for name, vector in (("scores", scores), ("idxs", groups)):
        if vector is not None and vector.shape != (count,):
            raise ValueError(f"{caller}: {name} must have shape ({count},), one for each box, got {vector.shape}")
    if not count:
        return constant(0, (0,), dtypes.int64, boxes)
    labels = (None, 0) if groups is None else (groups.dtype, groups._layout.strides[0])
    problem = NmsDescriptor(boxes.dtype, count, boxes._layout.strides, *labels)
    with no_grad():
        order = sort_along(scores, 0, descending=True, positions=True)
        if not has_kernel(problem, boxes):
            return _greedy(to_compute_dtype(boxes), order, groups, threshold)
        limit = dtypes.encode(threshold, dtypes.compute_dtype(boxes.dtype), caller)
        layout = layout_of(boxes._layout.backend, dtypes.int64, (count + 1,))
        kept = run_kernel(problem, [boxes, order, order if groups is None else groups, limit], layout)
        return kept[: int(kept[count, ...])]


@listed("floats", "", ("nms_panels",))
def nms(boxes: ArrayLike, scores: ArrayLike, iou_threshold: float) -> Array:
    """The int64 indices, by descending score, of the boxes (N, 4) that no better box among them overlaps too much.

    Boxes are (x1, y1, x2, y2). One is dropped if its intersection over union with a kept box is above `iou_threshold`.
    Of equal scores the earlier is better, and a NaN score is best. A box with NaN neither drops nor is dropped.
    The device decides, in memory linear in N, and the call waits for the length of the result.

    >>> boxes = xp.asarray([[0.0, 0, 4, 4], [0, 0, 4, 5], [8, 8, 9, 9]])
    >>> print(xp.nn.nms(boxes, xp.asarray([0.5, 0.9, 0.1]), 0.5))
    [1 2]
    """
    return _suppressed(boxes, scores, None, iou_threshold, "nms")


@listed("floats", "", ("nms_panels",))
def batched_nms(boxes: ArrayLike, scores: ArrayLike, idxs: ArrayLike, iou_threshold: float) -> Array:
    """`nms`, in which a box can be dropped only by one with the same label in `idxs` (N,).

    The labels are compared, and the coordinates are not shifted by them, so many labels cost no accuracy.
    """
    if idxs is None:
        raise TypeError("batched_nms: idxs must be an array of labels, got None; use nms if there are none")
    return _suppressed(boxes, scores, idxs, iou_threshold, "batched_nms")
