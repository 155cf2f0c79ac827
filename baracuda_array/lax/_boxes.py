"""Reading and writing boxes of an array whose corners are known only on the device."""

from __future__ import annotations

import enum
import math
from typing import Any, NamedTuple, TypeAlias

from .._array.array import Array, view
from .._array.index_spec import IndexSpec
from .._array.record import arange_like, cast, constant
from .._array.slicing import along
from .._array.tape import alias, requires_grad
from .._core import dtypes
from .._core.layout import Shape
from .._core.scalar_ops import ScalarOp
from .._primitives.gather_scatter.accumulate import accumulate
from .._primitives.gather_scatter.gather import gather
from .._primitives.gather_scatter.scatter import scatter
from .._standard.elementwise import clip, minimum
from .._standard.searching import where
from ._arguments import as_enum


class GatherScatterMode(enum.Enum):
    """What becomes of a window that is not wholly inside the array. A negative index is out of range.

    `CLIP`, or "clip", moves it inside. `FILL_OR_DROP`, or "fill" or "drop", makes a gather give a fill value and a
    scatter pass it over. With `PROMISE_IN_BOUNDS`, or "promise_in_bounds", the outcome is unspecified, but no memory
    outside the array is touched.
    """

    CLIP = 1
    FILL_OR_DROP = 2
    PROMISE_IN_BOUNDS = 3


Mode: TypeAlias = GatherScatterMode | str | None
_SPELLINGS = {
    "clip": GatherScatterMode.CLIP,
    "fill": GatherScatterMode.FILL_OR_DROP,
    "drop": GatherScatterMode.FILL_OR_DROP,
    "promise_in_bounds": GatherScatterMode.PROMISE_IN_BOUNDS,
}


def as_mode(mode: Any, caller: str) -> GatherScatterMode:
    """A `mode` argument. A scatter drops what is out of range unless it clips, so one default serves both ways."""
    if mode is None:
        return GatherScatterMode.PROMISE_IN_BOUNDS
    return as_enum(mode, GatherScatterMode, _SPELLINGS, "mode", caller)


def as_positions(index: Array) -> Array:
    """Integers as int64. One too large for that stays too large for any array."""
    return cast(minimum(index, 2**63 - 1) if index.dtype is dtypes.uint64 else index, dtypes.int64)


class Boxes(NamedTuple):
    """A stack of equal boxes in an operand, seen as one array: a gather's result, or a scatter's updates."""

    shape: Shape
    #: For each axis of the stack that runs along one of the operand, that axis.
    runs: dict[int, int]
    #: Where the boxes start along axes of the operand, as int64 arrays that broadcast to `shape`; 0 along the others.
    starts: dict[int, Array]

    def size(self, axis: int) -> int:
        """The length of a box along an axis of the operand."""
        return next((self.shape[own] for own, theirs in self.runs.items() if theirs == axis), 1)

    def is_inside(self, x: Array) -> Any:
        """Whether each box lies within `x`."""
        result: Any = True
        for axis, start in self.starts.items():
            result = (start >= 0) & (start <= x.shape[axis] - self.size(axis)) & result
        return result

    def clip_to(self, x: Array) -> Boxes:
        """The nearest boxes within `x`."""
        starts = {axis: clip(start, 0, x.shape[axis] - self.size(axis)) for axis, start in self.starts.items()}
        return self._replace(starts=starts)

    def index_spec(self, x: Array, *, accumulates: bool, mask: Any = True) -> IndexSpec:
        """The elements of `x` in the boxes, which lie within it. Those outside `mask` get an index out of range.

        `accumulates` says whether the picks will serve for an accumulation, as in a backward pass, or a scatter that
        must keep the last of several values.
        """
        strides = x._layout.strides
        steps = [strides[self.runs[own]] if own in self.runs else 0 for own in range(len(self.shape))]
        moves = []
        for axis, start in self.starts.items():
            last = x.shape[axis] - self.size(axis)
            own = next((own for own, theirs in self.runs.items() if theirs == axis), None)
            # Keeping an order needs rows with different indices to be apart, and these boxes could overlap.
            if accumulates and last and own is not None and self.shape[own] > 1 and start.size > 1:
                start = start + along(arange_like(self.shape[own], x), own, len(steps))
                last, steps[own] = x.shape[axis] - 1, 0
            if last:
                moves.append((start, last, strides[axis]))
        unit = math.gcd(*(stride for _, _, stride in moves)) or 1
        reaches = [last * stride // unit for _, last, stride in moves]
        lowest, length = sum(reach for reach in reaches if reach < 0), sum(map(abs, reaches)) + 1
        # Boxes that cannot move still need an index each, by which a scatter knows that they overlap.
        each = tuple(1 if own in self.runs else n for own, n in enumerate(self.shape))
        index = constant(-lowest, each, dtypes.int64, x)
        for start, _, stride in moves:
            index = index + start * (stride // unit)
        index = index if mask is True else where(mask, index, length)
        index = cast(index, dtypes.int32 if length < 2**31 else dtypes.int64)
        return IndexSpec(x, view(x, self.shape, tuple(steps), lowest * unit), index, length, unit, None)


def read_boxes(x: Array, boxes: Boxes) -> Array:
    """The contents of the boxes, each of which is moved inside `x` first."""
    if not math.prod(boxes.shape):
        return constant(0, boxes.shape, x.dtype, x)
    return gather(boxes.clip_to(x).index_spec(x, accumulates=requires_grad(x)))


def accumulate_boxes(op: ScalarOp, target: Array, boxes: Boxes, updates: Array, mode: GatherScatterMode) -> Array:
    """Accumulate into the boxes of `target`, and return it."""
    if target.size and math.prod(boxes.shape):
        if mode is GatherScatterMode.CLIP:
            spec = boxes.clip_to(target).index_spec(target, accumulates=True)
        else:
            spec = boxes.index_spec(target, accumulates=True, mask=boxes.is_inside(target))
        accumulate(op, spec, updates, drop=True)
    return target


def overwrite_boxes(x: Array, boxes: Boxes, updates: Array, mode: GatherScatterMode, *, unique: bool) -> Array:
    """A copy of `x` with `updates` in the boxes."""
    result = alias(x)
    if x.size and updates.size:
        apart, clips = not unique or requires_grad(x, updates), mode is GatherScatterMode.CLIP
        mask = True if clips else boxes.is_inside(result)
        spec = (boxes.clip_to(result) if clips else boxes).index_spec(result, accumulates=apart, mask=mask)
        scatter(spec, updates, repeats=not unique)
    return result
