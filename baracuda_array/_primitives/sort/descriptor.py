"""The descriptors of sorting, and of searching what is sorted."""

from typing import NamedTuple

from ..._core import dtypes
from ..._core.dtypes import DType
from ..._planning.plan import Precision


class SortDescriptor(NamedTuple):
    """A stable sort of each row of a row-major matrix. NaN is the largest value, and both zeros are equal.

    The operands are the addresses of the matrix and of the result, which is row-major too.
    """

    dtype: DType
    rows: int
    length: int
    descending: bool
    #: Whether the result is the int64 position in its row that each element came from, and not the element.
    positions: bool

    @property
    def family(self) -> str:
        """Names the algorithms that apply."""
        return "sort"

    @property
    def result_dtype(self) -> DType:
        """The dtype of the result."""
        return dtypes.int64 if self.positions else self.dtype

    def traffic(self) -> tuple[int, int]:
        """The bytes of the matrix and of the result."""
        size = self.rows * self.length
        return size * self.dtype.itemsize, size * self.result_dtype.itemsize

    def precision(self) -> Precision:
        """A stable sort has only one right answer."""
        return Precision(self.dtype.name, None, True, bit_stable=True)


class SearchDescriptor(NamedTuple):
    """For each of `size` contiguous values, the int64 place where it belongs in a row that is in Sort's order.

    The operands are the addresses of the row, the values, the int64 sorter if there is one, and the result.
    """

    dtype: DType
    length: int
    stride: int
    size: int
    #: Whether a value belongs after its equals.
    right: bool
    #: None if the row is sorted as it is.
    sorter_stride: int | None

    @property
    def family(self) -> str:
        """Names the algorithms that apply."""
        return "searchsorted"

    def traffic(self) -> tuple[int, int]:
        """The bytes of the values, without the few that each reads of the row, and of the result."""
        return self.size * self.dtype.itemsize, self.size * dtypes.int64.itemsize

    def precision(self) -> Precision:
        """Nothing is rounded."""
        return Precision(self.dtype.name, None, True, bit_stable=True)
