"""Interned array metadata, and arithmetic on shapes and strides."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from . import native
from .cache import Cache
from .dtypes import DType
from .native import Int

if TYPE_CHECKING:
    from .backend import Backend

Shape: TypeAlias = tuple[int, ...]
Strides: TypeAlias = tuple[int, ...]
Axes: TypeAlias = int | Sequence[int]
#: A half-open range of indices for each axis.
Box: TypeAlias = tuple[tuple[int, int], ...]

MAX_AXES = 64


def check_size(shape: Shape, dtype: DType) -> None:
    """Raise unless an array can have this shape. A function that builds its result in steps asks before the first."""
    if len(shape) > MAX_AXES:
        raise ValueError(f"an array can have at most {MAX_AXES} axes, got {len(shape)}")
    if math.prod(n or 1 for n in shape) * dtype.itemsize >= 1 << 63:
        raise ValueError(f"an array of shape {shape} and dtype {dtype} is too big to address")


class Layout:
    """Device, dtype, shape and strides (in elements) of a view. Make one with `layout_of`.

    Layouts are interned so that caches can hash them by identity. The table is bounded, so equal layouts
    are only usually the same object: where the answer matters, use `matches`.
    """

    __slots__ = (
        "_compact", "_element", "backend", "dense", "distinct", "dtype", "high", "itemsize", "low",
        "nbytes", "shape", "size", "strides",
    )  # fmt: skip

    shape: Shape
    strides: Strides
    size: Int
    itemsize: Int
    nbytes: Int
    #: Whether the elements fill one block of memory, upwards from the first, in some order of axes.
    dense: bool
    #: The number of elements, not counting the repeats that broadcasting and sliding windows make.
    distinct: Int
    #: The range of bytes touched, relative to the first element.
    low: Int
    high: Int
    _compact: Layout | None
    _element: Layout | None

    def __init__(self, backend: Backend, dtype: DType, shape: Shape, strides: Strides) -> None:
        self.backend, self.dtype, self.shape, self.strides = backend, dtype, shape, strides
        self._compact = self._element = None
        self._measure()
        native.untrack(self)

    def _measure(self) -> None:
        size: Any = 1
        for n in self.shape:
            size *= n
        if not size or size >> 58 or len(self.shape) > MAX_AXES:
            check_size(self.shape, self.dtype)
        self.size, self.itemsize = size, self.dtype.itemsize
        self.nbytes, self.low, self.high = self.size * self.itemsize, 0, self.itemsize
        self.dense, self.distinct = True, 1
        span: Int = 1
        order = memory_order(self.strides)
        position: Int
        for position in range(len(order) - 1, -1, -1):
            axis: Int = native.integer_at(order, position)
            length: Int = native.integer_at(self.shape, axis)
            stride: Int = native.integer_at(self.strides, axis)
            if length > 1:
                self.dense = self.dense and stride == span
                reach: Int = abs(stride) * (length - 1)
                self.low -= reach * self.itemsize * (stride < 0)
                self.high += reach * self.itemsize * (stride > 0)
                # An axis whose step falls inside the span of the quicker axes repeats some of their elements.
                if abs(stride) >= span:
                    self.distinct *= length
                elif stride:
                    self.distinct = min(self.distinct * length - 1, span + reach)
                span += reach
        if not self.size:
            self.dense, self.distinct = True, 0

    @property
    def reach(self) -> tuple[int, int]:
        """`low` and `high`."""
        return self.low, self.high

    def matches(self, other: Layout) -> bool:
        """Whether both place the same elements at the same offsets."""
        if self is other:
            return True
        return self.dtype is other.dtype and self.shape == other.shape and self.strides == other.strides

    def as_strided(self, shape: Shape, strides: Strides) -> Layout:
        """Another arrangement of elements of this dtype on this device."""
        return layout_of(self.backend, self.dtype, shape, strides)

    def element(self) -> Layout:
        """That of one of its elements."""
        if self._element is None:
            self._element = layout_of(self.backend, self.dtype, ())
        return self._element

    def broadcast(self, shape: Shape) -> Layout:
        """This view stretched to `shape`, which the caller has checked."""
        if shape is self.shape or shape == self.shape:
            return self
        return self.as_strided(shape, (0,) * (len(shape) - len(self.shape)) + self.strides)

    def compact(self, dtype: DType | None = None) -> Layout:
        """The layout of a fresh copy, which keeps this view's order of axes in memory."""
        if dtype is not None and dtype is not self.dtype:
            return result_layout(self.backend, dtype, self.shape, [self])
        if self.dense:
            return self
        if self._compact is None:
            self._compact = result_layout(self.backend, self.dtype, self.shape, [self])
        return self._compact


_layouts: Cache = Cache(1 << 14)


def layout_of(backend: Backend, dtype: DType, shape: Shape, strides: Strides | None = None) -> Layout:
    """The interned layout, row-major by default. An axis of length one always gets stride zero."""
    key = (backend, dtype, shape, strides)
    layout: Layout | None = _layouts.get(key)
    if layout is None:
        normal = strides
        if normal is None or 0 in shape:
            normal = dense_strides(shape)
        elif 1 in shape:
            normal = tuple([stride if n > 1 else 0 for n, stride in zip(shape, normal, strict=True)])
        made = Layout(backend, dtype, shape, normal) if normal == strides else layout_of(backend, dtype, shape, normal)
        layout = _layouts.put(key, made)
    return layout


def result_layout(backend: Backend, dtype: DType, shape: Shape, operands: Iterable[Layout]) -> Layout:
    """A dense layout in the order of axes that the full-size operands agree on, else row-major."""
    strides: Strides | None = None
    operand: Layout
    for operand in operands:
        view = operand.broadcast(shape)
        if operand.distinct == view.size:
            vote = view.strides if view.dense else dense_strides(shape, memory_order(view.strides))
            if strides is not None and vote != strides:
                return layout_of(backend, dtype, shape)
            strides = vote
    return layout_of(backend, dtype, shape, strides)


def memory_order(strides: Sequence[int]) -> list[int]:
    """The axes from the slowest-moving to the fastest."""
    order: list[int] = []
    axis: Int
    for axis in range(len(strides)):
        place: Int = axis
        while place and abs(strides[order[place - 1]]) < abs(strides[axis]):
            place -= 1
        order.insert(place, axis)
    return order


def dense_strides(shape: Sequence[int], order: Sequence[int] | None = None) -> Strides:
    """Strides that pack `shape` with its axes in `order`, row-major by default."""
    strides = [0] * len(shape)
    step: Any = 1
    position: Int
    for position in range(len(shape if order is None else order) - 1, -1, -1):
        axis: Int = position if order is None else order[position]
        if shape[axis] > 1:
            strides[axis] = step
            step *= shape[axis]
    return tuple(strides)


def reshaped_strides(layout: Layout, shape: Shape) -> Strides | None:
    """Strides that view `layout` as `shape` in row-major order, or None where that needs a copy."""
    if not layout.size:
        return dense_strides(shape)
    runs = merge_axes(layout.shape, layout.strides)
    strides, left, step = [], 1, 0
    for n in reversed(shape):
        if left == 1 and n > 1:
            left, step = runs.pop()
        if left % n:
            return None
        strides.append(step)
        left, step = left // n, step * n
    return tuple(reversed(strides))


def enclosing_box(layout: Layout, offset: int, nbytes: int) -> tuple[Layout, Box] | None:
    """A dense layout of all `nbytes` of a storage, and the box of it that a view is, if there is one.

    Both have one more axis than the view, the last, which runs over the gap between its nearest elements.
    """
    if len(layout.shape) == MAX_AXES:
        return None
    shape, box = [1] * len(layout.shape), [(0, 1)] * len(layout.shape)
    span, start = nbytes // layout.dtype.itemsize, offset // layout.dtype.itemsize
    order = memory_order(layout.strides)
    for axis in order:
        if stride := layout.strides[axis]:
            if stride < 0 or span % stride or start // stride + layout.shape[axis] > span // stride:
                return None
            shape[axis], box[axis] = span // stride, (start // stride, start // stride + layout.shape[axis])
            span, start = stride, start % stride
    lengths = (*shape, span)
    return layout.as_strided(lengths, dense_strides(lengths, [*order, len(shape)])), (*box, (start, start + 1))


def merge_axes(shape: Shape, *strides: Strides) -> list[tuple[int, ...]]:
    """(length, *strides) of each run of neighbouring axes that every set of strides walks as one axis."""
    runs: list[tuple[int, ...]] = []
    for n, *steps in zip(shape, *strides, strict=True):
        if n == 1:
            continue
        if runs and all(outer == step * n for outer, step in zip(runs[-1][1:], steps, strict=True)):
            n *= runs.pop()[0]
        runs.append((n, *steps))
    return runs


def broadcast_shapes(shapes: Sequence[Shape], caller: str) -> Shape:
    """The shape to which all of `shapes` broadcast."""
    result: list[int] = []
    shape: Shape
    axis: Int
    for given in shapes:
        shape = tuple(given)
        result[:0] = [1] * (len(shape) - len(result))
        for axis in range(-len(shape), 0):
            if result[axis] == 1:
                result[axis] = shape[axis]
            elif shape[axis] != 1 and shape[axis] != result[axis]:
                raise ValueError(
                    f"{caller}: shapes {' and '.join(map(str, shapes))} could not be broadcast together; "
                    "counted from the last axis, lengths must be equal or 1"
                )
    return tuple(result)


def with_length(shape: Shape, axis: int, length: int) -> Shape:
    """`shape` with another length along `axis`."""
    return (*shape[:axis], length, *shape[axis + 1 :])


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    """Whether `shape` stretches to `target` without changing it."""
    return len(shape) <= len(target) and all(n in (1, m) for n, m in zip(shape[::-1], target[::-1], strict=False))


def is_channels_last(layout: Layout, axis: int = 1) -> bool:
    """Whether the channels, along `axis`, are nearer to each other in memory than any pixels are."""
    steps = [abs(stride) for stride in layout.strides[axis + 1 :] if stride]
    return 0 < abs(layout.strides[axis]) < min(steps, default=0)


def image_layout(like: Layout, shape: Shape, channels_last: bool, axis: int = 1) -> Layout:
    """A dense layout with the dtype and device of `like`."""
    order = (*range(axis), *range(axis + 1, len(shape)), axis) if channels_last else None
    return layout_of(like.backend, like.dtype, shape, dense_strides(shape, order))
