"""The descriptor of tridiagonal systems."""

from typing import NamedTuple

from ..._core.dtypes import DType
from ..._planning.operands import Operands, in_order, read, written


class TridiagonalDescriptor(NamedTuple):
    """Three diagonals of shape (batch, order), and `b` and `x` of shape (batch, order, sides), all row-major.

    The first element of `below` and the last of `above` are not part of a matrix.
    """

    dtype: DType
    batch: int
    order: int
    sides: int

    @property
    def operands(self) -> Operands:
        """What a plan gets."""
        given = read(self.dtype)
        return in_order(below=given, diagonal=given, above=given, b=given, x=written(self.dtype))

    def traffic(self) -> tuple[int, int]:
        """The bytes of the systems and of the solutions."""
        column = self.batch * self.order * self.dtype.itemsize
        return column * (3 + self.sides), column * self.sides
