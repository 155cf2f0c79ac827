"""The descriptors of gathers, scatters and compactions."""

import math
from typing import NamedTuple

from .._core.dtypes import DType
from .._core.layout import Shape, Strides
from .plan import Precision


class Indexed(NamedTuple):
    """At each point of `shape`, moves an element between `plain` and `indexed`, `index * step` further on in that.

    A negative index counts from `length`. An index out of range moves nothing and sets `fault`, two int64, to
    (that index, 1). The operands are the addresses of indexed, index, fault and plain.
    """

    #: "gather" writes `plain`, and "scatter" writes `indexed`.
    family: str
    dtype: DType
    index_dtype: DType
    shape: Shape
    indexed_strides: Strides
    index_strides: Strides
    plain_strides: Strides
    length: int
    step: int
    #: A power of two, at most 16, that divides the addresses of `indexed` and `plain`.
    alignment: int

    def traffic(self) -> tuple[int, int]:
        """The bytes of the elements and of the indices."""
        moved = math.prod(self.shape) * self.dtype.itemsize
        indices = math.prod(n for n, stride in zip(self.shape, self.index_strides, strict=True) if stride)
        return moved + indices * self.index_dtype.itemsize, moved

    def precision(self, *, ordered: bool) -> Precision:
        """Unless a scatter is `ordered`, timing decides between different values for a repeated index."""
        repeats = ordered or self.family == "gather" or not any(self.plain_strides)
        return Precision(self.dtype.name, None, repeats, repeats)


class Compaction(NamedTuple):
    """The elements of a vector at which a contiguous, aligned mask is true.

    The operands are the addresses of the mask, of the int64 numbers of true elements in its whole chunks, of the
    vector if there is one, and of the result.
    """

    dtype: DType
    length: int
    chunk: int
    #: Of the vector; None gives the positions themselves.
    stride: int | None

    @property
    def family(self) -> str:
        """Names the algorithms that apply."""
        return "compact"

    def traffic(self) -> tuple[int, int]:
        """The bytes of the mask. The rest depends on how much of it is true."""
        return self.length, 0

    def precision(self) -> Precision:
        """Nothing is computed."""
        return Precision(self.dtype.name, None, True, True)


#: A chunk is a multiple of this many elements.
COMPACTION_TILE = 4096
