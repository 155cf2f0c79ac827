"""The descriptor of a pooling: the maximum or the average of each window of an image."""

from __future__ import annotations

import math
from typing import NamedTuple

from ..._core import dtypes
from ..._core.dtypes import DType
from ..._planning.operands import Operands, in_order, read, scalar, written


class Window(NamedTuple):
    """Along one axis, output `o` takes the `size` taps `o * stride - padding + t * dilation` that lie on the input.

    There is at least one such tap. A stride of zero stands for adaptive windows, which run from
    `floor(o * inputs / outputs)` up to `ceil((o + 1) * inputs / outputs)` and have at most `size` taps.
    """

    inputs: int
    outputs: int
    size: int
    stride: int
    padding: int = 0
    dilation: int = 1

    @classmethod
    def adaptive(cls, inputs: int, outputs: int) -> Window:
        """Adaptive windows, as regular ones where they are that."""
        if not outputs or not inputs % outputs:
            size = inputs // (outputs or inputs)
            return cls(inputs, outputs, size, size)
        return cls(inputs, outputs, min(-(-inputs // outputs) + bool(outputs % inputs), inputs), 0)

    @property
    def span(self) -> int:
        """The length from the first tap to the last."""
        return (self.size - 1) * self.dilation + 1

    @property
    def overhang(self) -> int:
        """How far the last regular window reaches past the input."""
        return max((self.outputs - 1) * self.stride + self.span - self.padding - self.inputs, 0)

    @property
    def apart(self) -> bool:
        """Whether the windows are regular and do not overlap."""
        return bool(self.stride) and (self.outputs == 1 or self.span <= self.stride)


class PoolDescriptor(NamedTuple):
    """A pooling of (batch, channels, *space) or its gradient, between dense and aligned arrays.

    With a `divisor` of zero an average counts its taps. A position is the row-major number of the tap that a maximum
    took: its last NaN, or else its first largest. Positions are laid out like the outputs.
    """

    dtype: DType
    batch: int
    channels: int
    channels_last: bool
    windows: tuple[Window, ...]
    averages: bool
    #: Whether an average counts the taps that are at most `padding` off the input.
    counts_padding: bool
    #: Their dtype, if a maximum writes them or its gradient reads them.
    positions: DType | None
    backward: bool = False

    @property
    def operands(self) -> Operands:
        """What a plan gets."""
        divisor = scalar(dtypes.compute_dtype(self.dtype), self.averages)
        return in_order(
            source=read(self.dtype), divisor=divisor, positions=written(self.positions), result=written(self.dtype)
        )

    @property
    def taps(self) -> int:
        """Of one window."""
        return math.prod(window.size for window in self.windows)

    def sizes(self) -> tuple[int, int]:
        """The elements of the input and of the output."""
        planes = self.batch * self.channels
        return planes * math.prod(w.inputs for w in self.windows), planes * math.prod(w.outputs for w in self.windows)

    def traffic(self) -> tuple[int, int]:
        """The bytes read and written."""
        inputs, outputs = self.sizes()
        each = self.dtype.itemsize + (0 if self.positions is None else self.positions.itemsize)
        moved = inputs * self.dtype.itemsize, outputs * each
        return moved[::-1] if self.backward else moved
