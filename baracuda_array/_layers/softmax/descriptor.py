"""The descriptor of the softmax family."""

from __future__ import annotations

from typing import Literal, NamedTuple, TypeAlias

from ..._core.dtypes import DType
from ..rows.descriptor import Rows

SoftmaxKind: TypeAlias = Literal["softmax", "softmin", "log_softmax", "logsumexp"]


class SoftmaxDescriptor(NamedTuple):
    """The operands are x and the result; `backward` they are the forward result, its cotangent and the gradient."""

    kind: SoftmaxKind
    rows: Rows
    #: See `columns_of`. It serves rows that have no strides.
    columns: int
    backward: bool
    #: Of the result. That of logsumexp, which has an element for each row, may be wider than x.
    dtype: DType

    @property
    def family(self) -> str:
        """Names the algorithms that apply."""
        return "softmax"

    def traffic(self) -> tuple[int, int]:
        """The bytes of the operands and of the result."""
        nbytes = self.rows.nbytes
        written = self.rows.count * self.dtype.itemsize if self.kind == "logsumexp" else nbytes
        return nbytes * (1 + self.backward), written
