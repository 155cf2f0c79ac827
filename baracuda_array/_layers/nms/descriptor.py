"""The descriptor of non-maximum suppression."""

from typing import NamedTuple

from ..._core import dtypes
from ..._core.dtypes import DType
from ..._core.layout import Strides
from ..._planning.operands import Operands, in_order, read, scalar, written


class NmsDescriptor(NamedTuple):
    """Greedy suppression of `count` boxes (x1, y1, x2, y2), each by earlier ones of its group.

    `order` is contiguous. `kept` has `count + 1` elements: the indices of the boxes that are kept go to its front, and
    their number to its end.
    """

    dtype: DType
    count: int  # type: ignore[assignment]
    strides: Strides
    group_dtype: DType | None
    group_stride: int

    @property
    def operands(self) -> Operands:
        """What a plan gets."""
        return in_order(
            boxes=read(self.dtype), order=read(dtypes.int64), groups=read(self.group_dtype),
            threshold=scalar(dtypes.compute_dtype(self.dtype)), kept=written(dtypes.int64),
        )  # fmt: skip

    def traffic(self) -> tuple[int, int]:
        """The bytes of the boxes and their order. The rest depends on how many are kept."""
        return self.count * (4 * self.dtype.itemsize + 8), 8
