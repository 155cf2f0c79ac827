"""How a descriptor names its operands. `bind` supplies them, and a kernel declares them, from this one list."""

from __future__ import annotations

from typing import Literal, NamedTuple, TypeAlias

from .._core import dtypes
from .._core.dtypes import DType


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
