"""The descriptors of selection. In all of them NaN is the largest value."""

import math
from typing import NamedTuple

from ..._core import dtypes
from ..._core.dtypes import DType
from ..._core.layout import Shape, Strides
from ..._planning.operands import Operands, in_order, read, scalar, written


class Rows(NamedTuple):
    """Where some rows lie: the first `outer` axes number them, and the others their elements. There is one of each."""

    dtype: DType
    shape: Shape
    strides: Strides
    outer: int
    #: The offset of the first element from the operand's address.
    start: int = 0

    @property
    def number(self) -> int:
        """How many there are."""
        return math.prod(self.shape[: self.outer])

    @property
    def length(self) -> int:
        """The elements of each."""
        return math.prod(self.shape[self.outer :])

    @property
    def is_dense(self) -> bool:
        """Whether each is contiguous."""
        return self.strides[self.outer :] == (1,)

    @property
    def reach(self) -> int:
        """How many elements lie from the lowest of all to the highest."""
        return 1 + sum(abs(stride) * (n - 1) for n, stride in zip(self.shape, self.strides, strict=True))

    @property
    def overlap(self) -> bool:
        """Whether there are more elements than places for them."""
        return self.number * self.length > self.reach

    @property
    def nbytes(self) -> int:
        """The bytes that must be read, which are fewer where rows overlap."""
        return min(self.number * self.length, self.reach) * self.dtype.itemsize


class SelectDescriptor(NamedTuple):
    """The elements that sorting each row would put at some ranks, with -0.0 before 0.0.

    A result has a contiguous run for each of the `queries`, with an element for each row.
    """

    rows: Rows
    queries: int = 1
    #: The strides of the operand `ranks`, for the queries and then for the rows. Those ranks are clamped to the row.
    #: Without them, all rows have the scalar `rank`.
    rank_strides: Strides = ()
    #: Whether that is known to be the lower middle.
    middle: bool = False
    #: Whether `high` gets the element of the next rank, or of the last rank again.
    paired: bool = False
    #: Whether a row that holds a NaN gives NaN.
    propagates: bool = False

    @property
    def operands(self) -> Operands:
        """What a plan gets."""
        dtype, ranked = self.rows.dtype, bool(self.rank_strides)
        given = in_order(x=read(dtype), ranks=read(dtypes.int64, ranked), rank=scalar(dtypes.int64, not ranked))
        return given | in_order(low=written(dtype), high=written(dtype, self.paired))

    def traffic(self) -> tuple[int, int]:
        """The bytes of the rows and of the results."""
        return self.rows.nbytes, (1 + self.paired) * self.queries * self.rows.number * self.rows.dtype.itemsize


class PartitionDescriptor(NamedTuple):
    """Each contiguous row, partitioned about the scalar `rank`.

    Elements that equal the pivot get the places that a stable sort gives them. The result is row-major.
    """

    rows: Rows
    #: The result has the first so many places of each row, or if `alone` the one place of the pivot.
    width: int
    alone: bool
    #: Whether the largest elements come first. `rank` still counts from the smallest.
    descending: bool
    #: Whether the result is the int64 position in its row that each element came from, and not the element.
    positions: bool

    @property
    def result_dtype(self) -> DType:
        """The dtype of the result."""
        return dtypes.int64 if self.positions else self.rows.dtype

    @property
    def operands(self) -> Operands:
        """What a plan gets."""
        return in_order(x=read(self.rows.dtype), rank=scalar(dtypes.int64), result=written(self.result_dtype))

    def traffic(self) -> tuple[int, int]:
        """The bytes of the rows and of the result."""
        return self.rows.nbytes, self.rows.number * self.width * self.result_dtype.itemsize


class TopDescriptor(NamedTuple):
    """The int64 positions of the first `k` elements of a stable sort of each row, as a row-major matrix."""

    rows: Rows
    k: int
    descending: bool
    #: The address of the rows, modulo 16.
    alignment: int

    @property
    def operands(self) -> Operands:
        """What a plan gets."""
        return in_order(x=read(self.rows.dtype), result=written(dtypes.int64))

    def traffic(self) -> tuple[int, int]:
        """The bytes of the rows and of the result."""
        return self.rows.nbytes, self.rows.number * self.k * dtypes.int64.itemsize
