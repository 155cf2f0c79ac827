"""Greedy suppression of boxes (N, 4), taken in `order`, each by earlier ones of its group."""

from ..._array.array import Array
from ..._array.record import arange_like, constant, to_compute_dtype
from ..._core import dtypes
from ..._core.layout import layout_of
from ..._planning.op import ArraySpec, KernelCall, Op
from ..._primitives.gather_scatter.gather import take_slices
from ..._standard import utility
from ..._standard.elementwise import maximum, minimum
from ..._standard.manipulation import concat
from ..._standard.searching import where
from . import cuda
from .descriptor import NmsDescriptor

#: The composite of `nms` decides this many boxes at a time, and compares at most this many pairs at once.
PANEL, MOST_PAIRS = 256, 1 << 20


def _corners(boxes: Array, fmt: str) -> list[Array]:
    x, y, third, fourth = (boxes[..., i] for i in range(4))
    if fmt == "cxcywh":
        return [x - third / 2, y - fourth / 2, x + third / 2, y + fourth / 2]
    return [x, y, third, fourth] if fmt == "xyxy" else [x, y, x + third, y + fourth]


def overlaps(boxes: Array, others: Array, fmt: str = "xyxy") -> Array:
    """The intersection over union of each pair."""
    both = (boxes[..., :, None, :], others[..., None, :, :])
    (left, top, right, bottom), (x1, y1, x2, y2) = (_corners(part, fmt) for part in both)
    width, height = minimum(right, x2) - maximum(left, x1), minimum(bottom, y2) - maximum(top, y1)
    shared = where(width < 0, 0, width) * where(height < 0, 0, height)
    return shared / ((right - left) * (bottom - top) + (x2 - x1) * (y2 - y1) - shared)


def _greedy(boxes: Array, order: Array, groups: Array | None, *, threshold: float) -> Array:
    """The composite. How much is left after each panel decides the next, so it waits for the device many times."""
    boxes = to_compute_dtype(boxes)

    def beats(rivals: Array, candidates: Array) -> Array:
        result = overlaps(take_slices(boxes, rivals, 0), take_slices(boxes, candidates, 0)) > threshold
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
    return concat([*chosen, constant(sum(part.size for part in chosen), (1,), dtypes.int64, boxes)])


def _describe(boxes: ArraySpec, order: ArraySpec, groups: ArraySpec | None) -> KernelCall:
    x, labels = boxes.layout, (groups.layout.dtype, groups.layout.strides[0]) if groups else (None, 0)
    problem = NmsDescriptor(x.dtype, x.shape[0], x.strides, *labels)
    return KernelCall(problem, (layout_of(x.backend, dtypes.int64, (x.shape[0] + 1,)),))


#: The result starts with the indices of the boxes that are kept, and ends with their number.
NMS = Op("nms", cuda.ALGORITHMS, _describe, ("boxes", "order", "groups"), ("kept",), ("threshold",), composite=_greedy)
