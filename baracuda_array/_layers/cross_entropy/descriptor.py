"""The descriptors of the losses that have kernels."""

from __future__ import annotations

from typing import NamedTuple

from ..._core import dtypes
from ..._core.dtypes import DType
from ..rows.descriptor import Rows


class CrossEntropyDescriptor(NamedTuple):
    """The loss of each row of logits x. The operands are those that exist of

    forward:  x, the target, the weights, the summaries, the smoothing, the ignored class, the fault flag, the result
    backward: x, the target, the weights, the summaries, the smoothing, the ignored class, the cotangent, the gradient

    All but x are dense and aligned, with their rows in the order of the gradient's. The weights, the summaries and the
    smoothing have the dtype of the arithmetic, and the ignored class is int64.
    """

    rows: Rows
    #: Of the classes: int32 or int64. None if the target holds probabilities, which have the dtype of x.
    classes: DType | None
    weighted: bool
    smoothed: bool
    #: "none", "mean" or "sum".
    reduction: str
    #: Whether there are summaries, which the forward pass leaves for the backward one.
    saves: bool = False
    backward: bool = False

    @property
    def family(self) -> str:
        """Names the algorithms that apply."""
        return "cross_entropy" + "_backward" * self.backward

    @property
    def inputs(self) -> int:
        """How many operands have the size of x."""
        return 1 + (self.classes is None)

    @property
    def summaries(self) -> tuple[tuple[int, int], DType]:
        """Their shape and dtype. The line after those of the rows holds what the sum was divided by."""
        return (self.rows.count + 1, 4), dtypes.compute_dtype(self.rows.dtype)

    def traffic(self) -> tuple[int, int]:
        """The bytes of the large operands and of the result."""
        rows = self.rows
        losses = rows.dtype.itemsize * (rows.count if self.reduction == "none" else 1)
        return rows.nbytes * self.inputs, rows.nbytes if self.backward else losses
