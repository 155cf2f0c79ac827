"""The descriptor of triangular systems."""

from typing import NamedTuple

from ..._core.dtypes import DType
from ..._core.layout import Strides
from ..._planning.operands import Operands, in_order, read, written

#: Beyond this order the library's products are quicker.
MOST_ORDER = 128


class SubstitutionDescriptor(NamedTuple):
    """Matrices `a` of which one triangle is read, right-hand sides `b`, and the row-major solutions `x`."""

    dtype: DType
    batch: int
    order: int
    sides: int
    #: Between matrices, rows and columns.
    a_strides: Strides
    b_strides: Strides
    lower: bool
    #: Whether the diagonal is taken to be ones.
    unit: bool

    @property
    def operands(self) -> Operands:
        """What a plan gets."""
        return in_order(a=read(self.dtype), b=read(self.dtype), x=written(self.dtype))

    def traffic(self) -> tuple[int, int]:
        """The bytes of the systems and of the solutions."""
        column = self.batch * self.order * self.dtype.itemsize
        return column * (self.order + 1) // 2 + column * self.sides, column * self.sides
