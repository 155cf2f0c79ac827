"""The descriptor of the softmax family."""

from typing import Literal, NamedTuple, TypeAlias

from ..._core.dtypes import DType
from ..._planning.operands import Operands, in_order, read, written
from ..rows.descriptor import Rows

SoftmaxKind: TypeAlias = Literal["softmax", "softmin", "log_softmax", "logsumexp"]


class SoftmaxDescriptor(NamedTuple):
    """A pass over the rows of `x`, which `backward` is the forward result, and `g` its cotangent."""

    kind: SoftmaxKind
    rows: Rows
    #: See `columns_of`. It serves rows that have no strides.
    columns: int
    backward: bool
    #: Of the result. That of logsumexp, which has an element for each row, may be wider than x.
    dtype: DType
    #: Whether a logarithm must keep its digits where the other terms are tiny beside the largest.
    precise: bool = False

    @property
    def operands(self) -> Operands:
        """What a plan gets."""
        return in_order(x=read(self.rows.dtype), g=read(self.rows.dtype, self.backward), result=written(self.dtype))

    def traffic(self) -> tuple[int, int]:
        """The bytes of the operands and of the result."""
        nbytes = self.rows.nbytes
        written = self.rows.count * self.dtype.itemsize if self.kind == "logsumexp" else nbytes
        return nbytes * (1 + self.backward), written
