"""The descriptors of the factorisations with pivots, and of their permutations. Every operand is dense."""

from typing import NamedTuple

from ..._core import dtypes
from ..._core.dtypes import DType
from ..._planning.operands import Operands, in_order, read, written


class LuDescriptor(NamedTuple):
    """Row-major matrices, and both their factors in one, with no exchange of rows."""

    dtype: DType
    batch: int
    rows: int
    columns: int

    @property
    def operands(self) -> Operands:
        """What a plan gets."""
        return in_order(a=read(self.dtype), factors=written(self.dtype))

    def traffic(self) -> tuple[int, int]:
        """The bytes of the matrices and of the factors."""
        return (self.batch * self.rows * self.columns * self.dtype.itemsize,) * 2


class LdlDescriptor(NamedTuple):
    """Row-major matrices, and what LAPACK's sytrf or hetrf makes of their lower triangles.

    The factors are column-major, with zeros above the diagonal. A status is not zero if a matrix is singular or
    not finite.
    """

    dtype: DType
    batch: int
    order: int
    hermitian: bool

    @property
    def operands(self) -> Operands:
        """What a plan gets."""
        integers = written(dtypes.int32)
        return in_order(a=read(self.dtype), factors=written(self.dtype), pivots=integers, status=integers)

    def traffic(self) -> tuple[int, int]:
        """The bytes of the matrices and of the factors."""
        return (self.batch * self.order**2 * self.dtype.itemsize,) * 2


class PermutationDescriptor(NamedTuple):
    """The numbers up to `size`, after each place `k` in turn is exchanged with `pivots[k]`, if that is in range."""

    batch: int
    steps: int
    size: int

    @property
    def operands(self) -> Operands:
        """What a plan gets."""
        return in_order(pivots=read(dtypes.int32), permutations=written(dtypes.int32))

    def traffic(self) -> tuple[int, int]:
        """The bytes of the pivots and of the permutations."""
        return 4 * self.batch * self.steps, 4 * self.batch * self.size
