"""The rows of an array, as the descriptors of softmax, cross entropy and the norms give them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..._core.dtypes import DType
from ..._core.layout import Layout, dense_strides, memory_order, merge_axes

#: The longest row that a fused reduction holds in registers with several blocks on each multiprocessor.
FUSED_ROW_BYTES = 32 << 10


class Rows(NamedTuple):
    """The rows of an operand x, whose planes of `length` elements form a grid of samples by channels.

    A result or a cotangent of the same shape is row-major and aligned.
    """

    dtype: DType
    #: (samples, channels, length).
    shape: tuple[int, int, int]
    #: Of x; None if the array has no such form, as when its rows run across memory.
    strides: tuple[int, int, int] | None
    #: The address of x, modulo 16.
    alignment: int
    #: A row is this many neighbouring planes.
    segments: int = 1
    #: Whether a row is instead one channel of all `segments` samples.
    by_channel: bool = False
    #: Whether x is aligned and dense, with samples slowest and channels fastest. So, then, are results and cotangents.
    channels_last: bool = False

    @property
    def count(self) -> int:  # type: ignore[override]
        """The number of rows."""
        return self.shape[0] * self.shape[1] // self.segments

    @property
    def nbytes(self) -> int:
        """Of all the rows."""
        return math.prod(self.shape) * self.dtype.itemsize


def _runs(x: Layout, axes: Sequence[int]) -> list[tuple[int, ...]]:
    return merge_axes(tuple(x.shape[axis] for axis in axes), tuple(x.strides[axis] for axis in axes))


def rows_along(x: Layout, alignment: int, axes: Sequence[int]) -> Rows:
    """The rows that run over ascending `axes`, in the order in which a copy of `x` has them in memory."""
    order = [axis for axis in memory_order(x.compact().strides) if x.shape[axis] > 1]
    kept, along = [axis for axis in order if axis not in axes], [axis for axis in axes if x.shape[axis] > 1]
    outer, inner = _runs(x, kept), _runs(x, along) or [(1, 1)]
    if order != kept + along or len(outer) > 2 or len(inner) > 1:
        length = math.prod(x.shape[axis] for axis in axes)
        return Rows(x.dtype, (1, x.size // length, length), None, alignment)
    shape, strides = zip(*[(1, 0)] * (2 - len(outer)), *outer, *inner, strict=True)
    return Rows(x.dtype, shape, strides, alignment)


def columns_of(x: Layout, alignment: int, axes: Sequence[int]) -> int:
    """The distance between a row's elements if `x` is dense and aligned and `axes` are neighbours in it, else 0."""
    runs = _runs(x, sorted(axes, key=lambda axis: -x.strides[axis]))
    return runs[0][1] if x.dense and not alignment and len(runs) == 1 else 0


def rows_of_channels(x: Layout, alignment: int, segments: int, by_channel: bool) -> Rows:
    """The rows of an array of shape (samples, channels, ...)."""
    inner = _runs(x, range(2, len(x.shape))) or [(1, 1)]
    fits = len(inner) == 1 and x.compact().strides == dense_strides(x.shape)
    shape = (x.shape[0], x.shape[1], math.prod(x.shape[2:]))
    strides = (x.strides[0], x.strides[1], inner[0][1])
    last = x.dense and not alignment and x.strides[1] == 1 and x.strides[0] in (0, x.size // x.shape[0])
    return Rows(x.dtype, shape, strides if fits else None, alignment, segments, by_channel, last)


def fuses_if_short(name: str, row_bytes: int) -> str | None:
    """`KernelCall.fuses_with` for an input with such rows."""
    return name if row_bytes <= FUSED_ROW_BYTES else None
