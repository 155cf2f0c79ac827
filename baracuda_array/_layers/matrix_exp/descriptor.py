"""The descriptor of the matrix exponential, and the constants that its kernel and its composite share."""

import math
from typing import NamedTuple

from ..._core import dtypes
from ..._core.dtypes import DType
from ..._planning.operands import Operands, in_order, read, written

#: For each precision the degree of Taylor's polynomial, and the logarithm to base 2 of the norm up to which its
#: backward error is below one rounding (Al-Mohy and Higham, 2011).
SERIES = {dtypes.float32: (12, math.log2(1.46)), dtypes.float64: (16, math.log2(0.78))}
#: The norms of the powers spare at most so many squarings. With more, what underflowed in the powers would matter.
MOST_SPARED = 24


class MatrixExpDescriptor(NamedTuple):
    """The exponentials of dense row-major matrices."""

    dtype: DType
    batch: int
    order: int

    @property
    def operands(self) -> Operands:
        """What a plan gets."""
        return in_order(a=read(self.dtype), result=written(self.dtype))

    def traffic(self) -> tuple[int, int]:
        """The bytes of the matrices and of the results."""
        return (self.batch * self.order**2 * self.dtype.itemsize,) * 2
