"""The descriptor of a running total."""

import math
from typing import NamedTuple

from ..._core import reduce_ops
from ..._core.dtypes import DType
from ..._core.layout import Strides
from ..._core.reduce_ops import ReduceOp
from ..._planning.operands import Operands, in_order, read, unrepeated_size, written

#: In the order in which kernels/scan/scan.cuh numbers them.
OPS = (reduce_ops.sum, reduce_ops.prod, reduce_ops.max, reduce_ops.min, reduce_ops.logaddexp)


class ScanDescriptor(NamedTuple):
    """The running `op` along the middle axis of `x`, of shape (outer, length, inner), into a row-major `y`."""

    #: One of OPS.
    op: ReduceOp
    #: The dtype of x, whose elements are converted to `dtype`, that of y, before they are combined.
    source: DType
    dtype: DType
    shape: tuple[int, int, int]
    strides: Strides
    #: Whether y is longer by one, and starts with the identity. Only for sums and products.
    initial: bool
    #: The address of x, modulo 16.
    alignment: int

    @property
    def operands(self) -> Operands:
        """What a plan gets."""
        return in_order(x=read(self.source), y=written(self.dtype))

    @property
    def result_shape(self) -> tuple[int, int, int]:
        """The shape of y."""
        outer, length, inner = self.shape
        return outer, length + self.initial, inner

    def traffic(self) -> tuple[int, int]:
        """The bytes of the operand and of the result."""
        distinct = unrepeated_size(self.shape, self.strides)
        return distinct * self.source.itemsize, math.prod(self.result_shape) * self.dtype.itemsize
