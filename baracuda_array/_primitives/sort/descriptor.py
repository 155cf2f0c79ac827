"""The descriptors of sorting, and of searching what is sorted."""

from typing import NamedTuple

from ..._core import dtypes
from ..._core.dtypes import DType
from ..._planning.operands import Operands, in_order, read, written


class SortDescriptor(NamedTuple):
    """A stable sort of each row of a row-major matrix. NaN is the largest value, and both zeros are equal.

    The result is row-major too.
    """

    dtype: DType
    rows: int
    length: int
    descending: bool
    #: Whether the result is the int64 position in its row that each element came from, and not the element.
    positions: bool

    @property
    def operands(self) -> Operands:
        """What a plan gets."""
        return in_order(x=read(self.dtype), result=written(self.result_dtype))

    @property
    def result_dtype(self) -> DType:
        """The dtype of the result."""
        return dtypes.int64 if self.positions else self.dtype

    @property
    def gives_distinct(self) -> bool:
        """Whether no two elements of the result are equal."""
        return self.positions and self.rows == 1

    def traffic(self) -> tuple[int, int]:
        """The bytes of the matrix and of the result."""
        size = self.rows * self.length
        return size * self.dtype.itemsize, size * self.result_dtype.itemsize


class SearchDescriptor(NamedTuple):
    """For each of `size` contiguous values, the int64 place where it belongs in a row that is sorted."""

    dtype: DType
    length: int
    stride: int
    size: int
    #: Whether a value belongs after its equals.
    right: bool
    #: None if the row is sorted as it is.
    sorter_stride: int | None

    @property
    def operands(self) -> Operands:
        """What a plan gets."""
        sorter = read(dtypes.int64, self.sorter_stride is not None)
        return in_order(row=read(self.dtype), values=read(self.dtype), sorter=sorter, result=written(dtypes.int64))

    def traffic(self) -> tuple[int, int]:
        """The bytes of the values, without the few that each reads of the row, and of the result."""
        return self.size * self.dtype.itemsize, self.size * dtypes.int64.itemsize
