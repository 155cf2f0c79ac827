"""The descriptor of the QR factorisation of tall matrices."""

from typing import Literal, NamedTuple, TypeAlias

from ..._core.dtypes import DType
from ..._planning.operands import Operands, in_order, read, written

#: What is made beside R: nothing, Q, or Householder's reflectors and their scales.
Wanted: TypeAlias = Literal["r", "q", "reflectors"]


def most_columns(dtype: DType) -> int:
    """The widest matrix of which a block's registers hold four times as many rows."""
    return 64 if dtype.itemsize < 16 else 32


class TallQrDescriptor(NamedTuple):
    """The reduced QR factorisation of each matrix of `x`, with LAPACK's signs.

    The results are dense and row-major. The reflectors take the place of `q`, below its diagonal, and what lies on and
    above that means nothing.
    """

    dtype: DType
    #: (matrices, rows, columns), with at least twice as many rows as columns.
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    wanted: Wanted

    @property
    def operands(self) -> Operands:
        """What a plan gets."""
        dtype, wanted = self.dtype, self.wanted
        return in_order(
            x=read(dtype),
            r=written(dtype),
            q=written(dtype, wanted != "r"),
            scales=written(dtype, wanted == "reflectors"),
        )

    def traffic(self) -> tuple[int, int]:
        """The bytes of the matrices, and of the results."""
        batch, rows, columns = self.shape
        row = batch * columns * self.dtype.itemsize
        return rows * row, (columns + rows * (self.wanted != "r")) * row
