"""How a descriptor names its operands. `bind` supplies them, and a kernel declares them, from this one list."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple, TypeAlias

from .._core import dtypes
from .._core.dtypes import DType
from .._core.layout import Shape, Strides, dense_strides


class KernelOperand(NamedTuple):
    """An address to read or to write, or an encoded scalar."""

    role: Literal["read", "write", "scalar"]
    dtype: DType


#: By name, in the order in which a plan gets them.
Operands: TypeAlias = dict[str, KernelOperand]
#: The operand `fault`, in which a kernel reports a bad index: two int64, which it sets to (that index, 1).
FLAG = KernelOperand("write", dtypes.int64)


def read(dtype: DType | None, present: bool = True) -> KernelOperand | None:
    """An array that is read, if it has a dtype and is `present`."""
    return KernelOperand("read", dtype) if present and dtype is not None else None


def written(dtype: DType | None, present: bool = True) -> KernelOperand | None:
    """Likewise, a result or an array that is updated."""
    return KernelOperand("write", dtype) if present and dtype is not None else None


def scalar(dtype: DType, present: bool = True) -> KernelOperand | None:
    """Likewise, a number."""
    return KernelOperand("scalar", dtype) if present else None


def in_order(**operands: KernelOperand | None) -> Operands:
    """Those that are present."""
    return {name: operand for name, operand in operands.items() if operand is not None}


def unrepeated_size(shape: Shape, strides: Strides) -> int:
    """The elements of a view, without the repeats along the axes that it broadcasts."""
    return math.prod(n for n, stride in zip(shape, strides, strict=True) if stride)


class Tensor(NamedTuple):
    """Where the elements of an array lie."""

    shape: Shape
    strides: Strides
    #: Its address, modulo 16.
    alignment: int = 0

    @classmethod
    def with_channels_last(cls, shape: Shape) -> Tensor:
        """A dense and aligned one whose channels, which are axis 1, lie together."""
        return cls(shape, dense_strides(shape, (0, *range(2, len(shape)), 1)))

    @property
    def is_row_major(self) -> bool:
        """Whether it is dense in the order of its axes, and aligned."""
        return self.lies_as(Tensor(self.shape, dense_strides(self.shape)))

    def lies_as(self, other: Tensor) -> bool:
        """Whether the two have their elements at the same offsets, and the same alignment."""
        steps = zip(self.shape, self.strides, other.strides, strict=True)
        same_steps = all(n == 1 or a == b for n, a, b in steps)
        return same_steps and (self.shape, self.alignment) == (other.shape, other.alignment)
