"""Operators on the bits of integers."""

import numpy as np

from .._array.array import Array
from .._array.record import cast
from .._array.ufuncs import apply
from .._core import dtypes
from .._core import scalar_ops as ops
from ._arguments import BITS, INTEGERS
from ._declare import binary, unary

__all__ = [
    "bitwise_and", "bitwise_not", "bitwise_or", "bitwise_xor", "clz", "mulhi", "population_count", "shift_left",
    "shift_right_arithmetic", "shift_right_logical",
]  # fmt: skip

_POPCOUNT = ops.ScalarOp(
    "population_count",
    "The number of bits that are set.",
    ops.add.rule,
    {"u": "__popc(u32({0})) + __popc(u32(u64({0}) >> 32))"},
    np.bitwise_count,
    4,
)


def _reinterpret(kind: str, x: Array) -> Array:
    """The same bits as signed ("i") or unsigned ("u") integers."""
    return cast(x, dtypes.as_dtype(f"{kind}{x.itemsize}", "lax"))


def _shift_right_arithmetic(x: Array, y: Array) -> Array:
    """Shift `x` right by `y` bits, repeating its highest bit. A negative count is a huge one."""
    return cast(_reinterpret("i", x) >> _reinterpret("i", y), x.dtype)


def _shift_right_logical(x: Array, y: Array) -> Array:
    """Shift `x` right by `y` bits, bringing in zeros. A negative count is a huge one."""
    return cast(_reinterpret("u", x) >> _reinterpret("u", y), x.dtype)


def _population_count(x: Array) -> Array:
    """The number of bits that are set."""
    return cast(apply(_POPCOUNT, _reinterpret("u", x)), x.dtype)


def _clz(x: Array) -> Array:
    """The number of zeros above the highest bit that is set.

    >>> print(xp.lax.clz(xp.asarray([1, 0, -1], dtype=xp.int8)))
    [7 8 0]
    """
    bits = _reinterpret("u", x)
    for doubling in range((8 * x.itemsize - 1).bit_length()):
        bits = bits | bits >> (1 << doubling)
    return cast(apply(_POPCOUNT, ~bits), x.dtype)


def _mulhi(x: Array, y: Array) -> Array:
    """The upper half of the product, which has twice as many bits as the operands."""
    if x.itemsize < 8:
        wide = dtypes.as_dtype(f"{x.dtype.kind}{2 * x.itemsize}", "mulhi")
        return cast(cast(x, wide) * cast(y, wide) >> 8 * x.itemsize, x.dtype)
    # Long multiplication in digits of 32 bits, of which the upper ones keep the sign.
    mask = 0xFFFFFFFF
    (x_high, x_low), (y_high, y_low) = ((factor >> 32, factor & mask) for factor in (x, y))
    middle = x_high * y_low + (x_low * y_low >> 32 & mask)
    return x_high * y_high + (middle >> 32) + (x_low * y_high + (middle & mask) >> 32)


bitwise_and = binary("bitwise_and", BITS, ops.bitwise_and)
bitwise_or = binary("bitwise_or", BITS, ops.bitwise_or)
bitwise_xor = binary("bitwise_xor", BITS, ops.bitwise_xor)
bitwise_not = unary("bitwise_not", BITS, ops.bitwise_invert)
shift_left = binary("shift_left", INTEGERS, ops.bitwise_left_shift)
shift_right_arithmetic = binary("shift_right_arithmetic", INTEGERS, _shift_right_arithmetic)
shift_right_logical = binary("shift_right_logical", INTEGERS, _shift_right_logical)
population_count = unary("population_count", INTEGERS, _population_count)
clz = unary("clz", INTEGERS, _clz)
mulhi = binary("mulhi", INTEGERS, _mulhi)
