"""The descriptor of a copy that interleaves a few arrays, or takes them apart."""

import math
from typing import NamedTuple

from ..._core.dtypes import DType
from ..._core.layout import Shape, Strides
from ..._planning.operands import Operands, in_order, read, written


class InterleaveDescriptor(NamedTuple):
    """A copy between two views of one shape. The result is dense."""

    dtype: DType
    shape: Shape
    source_strides: Strides
    result_strides: Strides
    #: Of the source's address, modulo 16.
    alignment: int

    @property
    def operands(self) -> Operands:
        """What a plan gets."""
        return in_order(source=read(self.dtype), result=written(self.dtype))

    def traffic(self) -> tuple[int, int]:
        """The bytes of the source and of the result."""
        nbytes = math.prod(self.shape) * self.dtype.itemsize
        return nbytes, nbytes
