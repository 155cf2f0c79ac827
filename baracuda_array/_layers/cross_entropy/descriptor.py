"""The descriptor of the cross entropy and of its gradient."""

from typing import NamedTuple

from ..._core import dtypes
from ..._core.dtypes import DType
from ..._planning.operands import FLAG, Operands, in_order, read, scalar, written
from ..rows.descriptor import Rows


class CrossEntropyDescriptor(NamedTuple):
    """The loss of each row of logits `x`.

    The other arrays are dense and aligned, with their rows in the order of the gradient's.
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
    def operands(self) -> Operands:
        """What a plan gets."""
        dtype, wide = self.rows.dtype, self.summaries[1]
        target = dtype if self.classes is None else self.classes
        return in_order(
            x=read(dtype), target=read(target), weight=read(wide, self.weighted),
            summaries=(read if self.backward else written)(wide, self.saves), smoothing=scalar(wide),
            ignored=scalar(dtypes.int64), cotangent=read(dtype, self.backward), fault=None if self.backward else FLAG,
            result=written(dtype),
        )  # fmt: skip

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
