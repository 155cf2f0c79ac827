"""The descriptor of pooling over regions of interest."""

import math
from typing import Literal, NamedTuple

from ..._core import dtypes
from ..._core.dtypes import DType
from ..._core.layout import Shape, Strides
from ..._planning.operands import FLAG, Operands, in_order, read, scalar, written

#: A box with a scaled coordinate beyond this, or with NaN, covers nothing.
FARTHEST = 1 << 24


class RoiDescriptor(NamedTuple):
    """Pooling of `features` (N, C, H, W) over `count` boxes (image, x1, y1, x2, y2) into `pooled` (count, C, *bins).

    A backward pass reads `pooled`, and writes dense features.
    """

    role: Literal["roi_align", "roi_pool", "roi_align_backward"]
    dtype: DType
    shape: Shape
    strides: Strides
    #: The address of the features modulo 16. `pooled` is dense and aligned, and channels-last in a backward pass.
    alignment: int
    box_dtype: DType
    count: int  # type: ignore[assignment]
    box_strides: Strides
    bins: Shape
    pooled_strides: Strides
    #: The samples along each side of a bin; zero for as many as it has pixels.
    ratio: int = 0
    aligned: bool = False
    #: If roi_pool is to give the offset of each winner in dense features, or their size for none: the dtype of those.
    position_dtype: DType | None = None

    @property
    def operands(self) -> Operands:
        """What a plan gets."""
        boxes = in_order(boxes=read(self.box_dtype), scale=scalar(dtypes.compute_dtype(self.dtype)))
        if self.role == "roi_align_backward":
            return in_order(pooled=read(self.dtype), **boxes, features=written(self.dtype))
        results = in_order(positions=written(self.position_dtype), pooled=written(self.dtype))
        return in_order(features=read(self.dtype), **boxes, fault=FLAG, **results)

    def traffic(self) -> tuple[int, int]:
        """The bytes of `pooled` and of the boxes, and of the features if they are written."""
        pooled = self.count * self.shape[1] * math.prod(self.bins) * self.dtype.itemsize
        boxes = 5 * self.count * self.box_dtype.itemsize
        if self.role == "roi_align_backward":
            return pooled + boxes, math.prod(self.shape) * self.dtype.itemsize
        return boxes, pooled
