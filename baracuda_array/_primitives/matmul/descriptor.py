"""The descriptor of a matrix product."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..._core.dtypes import DType
from ..._core.layout import Shape, Strides
from ..._planning.operands import Operands, Tensor, in_order, read, unrepeated_size, written


class MatmulDescriptor(NamedTuple):
    """`c = a @ b` for `a` of shape (*batch, m, k) and `b` of shape (*batch, k, n); `c` is row-major."""

    dtype: DType
    batch: Shape
    m: int
    n: int
    k: int
    a_strides: Strides
    b_strides: Strides
    #: The addresses of a and b, modulo 16.
    alignments: tuple[int, ...]
    #: Whether a contiguous and aligned vector is added to each row of c. Only where `batch` is empty.
    bias: bool = False

    @property
    def operands(self) -> Operands:
        """What a plan gets."""
        dtype = self.dtype
        return in_order(a=read(dtype), b=read(dtype), bias=read(dtype, self.bias), c=written(dtype))

    @property
    def views(self) -> list[Tensor]:
        """What lies at each address that a plan gets."""
        a = Tensor((*self.batch, self.m, self.k), self.a_strides, self.alignments[0])
        b = Tensor((*self.batch, self.k, self.n), self.b_strides, self.alignments[1])
        return [a, b, *[Tensor((self.n,), (1,))] * self.bias, Tensor((math.prod(self.batch) * self.m * self.n,), (1,))]

    @property
    def products_at_stake(self) -> int:
        """None, since the library's own first choice is seldom beaten."""
        return 0

    def bucket(self) -> object:
        """What problems have in common that share the autotuner's choice."""
        sizes = [(n.bit_length(), math.gcd(n, 8)) for n in (*self.batch, self.m, self.n, self.k)]
        layouts = [min(stride, 2) for stride in self.a_strides + self.b_strides]
        return self.bias, self.dtype.name, sizes, layouts, self.alignments

    def traffic(self) -> tuple[int, int]:
        """The bytes of the operands and of the result."""
        a, b = (unrepeated_size(self.batch, strides[:-2]) for strides in (self.a_strides, self.b_strides))
        size = self.dtype.itemsize
        return (a * self.m + b * self.n) * self.k * size, math.prod(self.batch) * self.m * self.n * size


def lies_by_rows(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """Whether a matrix has contiguous rows that follow one another, as BLAS needs of it or of its transpose."""
    (rows, columns), (down, along) = shape, strides
    return (along == 1 or columns == 1) and (down >= columns or rows == 1)


def how_it_lies(shape: Sequence[int], strides: Sequence[int]) -> int:
    """The class that kernels/linalg/staging.cuh has for a stack of matrices of `shape`, with these three strides."""
    (rows, columns), (step, down, along) = shape, strides
    if step == rows * columns and (down == columns or rows == 1) and (along == 1 or columns == 1):
        return 0
    return 2 if abs(down) < abs(along) and min(rows, columns) > 1 else 1
