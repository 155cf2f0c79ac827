"""The descriptor of non-maximum suppression."""

from __future__ import annotations

from typing import NamedTuple

from ..._core import dtypes
from ..._core.dtypes import DType
from ..._core.layout import Strides
from ..._planning.plan import Precision


class NmsDescriptor(NamedTuple):
    """Greedy suppression of `count` boxes (x1, y1, x2, y2), each by earlier ones of its group.

    The operands are the addresses of the boxes, of their contiguous int64 order and of their groups (anything if there
    are none), the threshold in the dtype of the arithmetic, and the address of `count + 1` int64. The indices of the
    boxes that are kept go to the front of those, and their number to the last.
    """

    dtype: DType
    count: int  # type: ignore[assignment]
    strides: Strides
    group_dtype: DType | None
    group_stride: int

    @property
    def family(self) -> str:
        """Names the algorithms that apply."""
        return "nms"

    def traffic(self) -> tuple[int, int]:
        """The bytes of the boxes and their order. The rest depends on how many are kept."""
        return self.count * (4 * self.dtype.itemsize + 8), 8

    def precision(self) -> Precision:
        """Each pair of boxes is judged alone."""
        return Precision(dtypes.compute_dtype(self.dtype).name, None, True, True)
