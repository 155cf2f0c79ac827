"""The descriptor of a Fourier transform."""

import math
from typing import NamedTuple

from ..._core import dtypes
from ..._core.dtypes import DType
from ..._core.layout import Shape
from ..._planning.operands import Operands, in_order, read, written
from ..._planning.plan import Precision

#: The most axes that one transform takes.
MAX_RANK = 3
#: cuFFT takes every length only in a call of up to this many elements.
MOST_ELEMENTS = 2**31 - 1


class FftDescriptor(NamedTuple):
    """`batch` unscaled transforms over the axes `lengths` of row-major data.

    Where one side is real, the other holds the first `n // 2 + 1` frequencies of the last axis. A transform to real
    numbers destroys its source.
    """

    source: DType
    result: DType
    batch: int
    lengths: Shape
    inverse: bool
    #: Whether the batch is the last axis in memory, and not the first: in the source, and in the result.
    interleaved: tuple[bool, bool] = (False, False)

    @property
    def operands(self) -> Operands:
        """What a plan gets."""
        return in_order(source=read(self.source), result=written(self.result))

    def shape(self, dtype: DType) -> Shape:
        """Of the side that has `dtype`."""
        halved = self.source is not self.result and dtypes.kind(dtype) == "c"
        return (self.batch, *self.lengths[:-1], self.lengths[-1] // 2 + 1 if halved else self.lengths[-1])

    def traffic(self) -> tuple[int, int]:
        """The bytes of the two sides."""
        read, written = (math.prod(self.shape(dtype)) * dtype.itemsize for dtype in (self.source, self.result))
        return read, written

    def precision(self) -> Precision:
        """The arithmetic is that of the data."""
        dtype = dtypes.promote((self.source, self.result))
        return Precision(dtype.name, dtype, deterministic=True, bit_stable=False)
