"""Products that sum over pairs of axes."""

import contextlib
import enum
import functools
import string
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from .. import plans
from .._array.array import Array, ArrayLike
from .._array.record import cast
from .._array.tape import requires_grad
from .._array.transfer import as_arrays
from .._core import dtypes
from .._core.dtypes import DType, DTypeLike
from .._layers.catalog import listed
from .._numpy.products import einsum
from ._arguments import as_dimensions, as_enum, other_axes, rank_of_kind
from ._conversion import convert_element_type

__all__ = ["Precision", "batch_matmul", "dot", "dot_general"]


class Precision(enum.Enum):
    """The least precision that a product of float32 operands must have.

    Products keep all their bits unless `plans.prefer(tf32=True)` is in force, and with `HIGHEST` even then. The
    strings "default", "bfloat16" and "fastest", "high", "tensorfloat32" and "bfloat16_3x", and "highest" and
    "float32" stand for the three members.
    """

    DEFAULT = 0
    HIGH = 1
    HIGHEST = 2


PrecisionLike: TypeAlias = Precision | str | Sequence[Precision | str] | None
DimensionNumbers: TypeAlias = Sequence[Sequence[Sequence[int]]]

_SPELLINGS = (
    dict.fromkeys(("default", "bfloat16", "fastest"), Precision.DEFAULT)
    | dict.fromkeys(("high", "tensorfloat32", "bfloat16_3x"), Precision.HIGH)
    | dict.fromkeys(("highest", "float32"), Precision.HIGHEST)
)


def _is_highest(precision: Any, caller: str) -> bool:
    each = precision if isinstance(precision, tuple | list) and len(precision) == 2 else [precision]
    return Precision.HIGHEST in [as_enum(p, Precision, _SPELLINGS, "precision", caller) for p in each if p is not None]


def _result_dtype(a: DType, b: DType, caller: str) -> DType:
    """The one of the higher kind, or else the wider one, or else the signed one."""
    if a is not b and {a, b} == dtypes.HALVES:
        raise TypeError(f"{caller}: neither {a} nor {b} holds the other; convert one, or give preferred_element_type")
    return max(a, b, key=lambda dtype: (rank_of_kind(dtype), dtype.itemsize, dtype.kind == "i"))


def _subscripts(a: Array, b: Array, numbers: Any, caller: str) -> str:
    try:
        (a_summed, b_summed), (a_batch, b_batch) = numbers
        a_axes, b_axes, batch = (*a_batch, *a_summed), (*b_batch, *b_summed), len(a_batch)
    except (TypeError, ValueError):
        raise TypeError(
            f"{caller}: dimension_numbers must be ((lhs_contracting, rhs_contracting), (lhs_batch, rhs_batch)), each a "
            f"sequence of axes, got {numbers!r}"
        ) from None
    left, right = (as_dimensions(x.ndim, axes, "dimension_numbers", caller) for x, axes in ((a, a_axes), (b, b_axes)))
    if batch != len(b_batch) or [a.shape[axis] for axis in left] != [b.shape[axis] for axis in right]:
        raise TypeError(
            f"{caller}: the axes that {numbers} pairs must have equal lengths, got shapes {a.shape} and {b.shape}"
        )
    if (count := a.ndim + b.ndim - len(left)) > len(string.ascii_letters):
        raise ValueError(
            f"{caller}: the operands can have at most {len(string.ascii_letters)} axes between them, counting a pair "
            f"once, got {count}; squeeze some or merge them with reshape"
        )
    first = string.ascii_letters[: a.ndim]
    fresh = iter(string.ascii_letters[a.ndim :])
    second = "".join([first[left[right.index(axis)]] if axis in right else next(fresh) for axis in range(b.ndim)])
    result = [first[axis] for axis in left[:batch] + other_axes(a.ndim, *left)]
    return f"{first},{second}->{''.join(result + [second[axis] for axis in other_axes(b.ndim, *right)])}"


def _product(a: Array, b: Array, numbers: Any, precision: Any, preferred: DTypeLike | None, caller: str) -> Array:
    product = functools.partial(einsum, _subscripts(a, b, numbers, caller))
    return apply_with_precision(product, a, b, precision, preferred, caller)


def apply_with_precision(
    product: Callable[[Array, Array], Array], a: Array, b: Array, precision: Any, preferred: DTypeLike | None,
    caller: str,
) -> Array:  # fmt: skip
    """`product` of two arrays of one dtype, as the arguments `precision` and `preferred_element_type` ask."""
    tf32 = False if _is_highest(precision, caller) else None
    if preferred is None:
        dtype = work = _result_dtype(a.dtype, b.dtype, caller)
    else:
        dtype = dtypes.as_dtype(preferred, caller)
        work = dtypes.promote((a.dtype, b.dtype, dtype))
        # TF32 holds every half-precision number, but not the float32 cotangent of the result.
        if tf32 is None and work is dtypes.float32 and {a.dtype, b.dtype} <= dtypes.HALVES and not requires_grad(a, b):
            tf32 = True
    with contextlib.nullcontext() if tf32 is None else plans.prefer(tf32=tf32):
        result = product(cast(a, work), cast(b, work))
    return result if dtype is work else convert_element_type(result, dtype)


@listed("all", "lhs, rhs")
def dot_general(
    lhs: ArrayLike, rhs: ArrayLike, dimension_numbers: DimensionNumbers, precision: PrecisionLike = None,
    preferred_element_type: DTypeLike | None = None,
) -> Array:  # fmt: skip
    """The sums of products over pairs of axes, for each position along other pairs.

    `dimension_numbers` is `((lhs_contracting, rhs_contracting), (lhs_batch, rhs_batch))`. The result has the batch
    axes, the other axes of `lhs`, and then those of `rhs`. Its dtype is `preferred_element_type`, in which or more
    precisely it is also summed, or else the wider of the operands'. `precision` is a `Precision` or a pair of them.

    >>> xp.lax.dot_general(xp.ones((5, 2, 3)), xp.ones((3, 5, 4)), (((2,), (0,)), ((0,), (1,)))).shape
    (5, 2, 4)
    """
    a, b = as_arrays((lhs, rhs), "dot_general")
    return _product(a, b, dimension_numbers, precision, preferred_element_type, "dot_general")


@listed("all", "lhs, rhs")
def dot(
    lhs: ArrayLike, rhs: ArrayLike, *, dimension_numbers: DimensionNumbers | None = None,
    precision: PrecisionLike = None, preferred_element_type: DTypeLike | None = None,
) -> Array:  # fmt: skip
    """The product of two vectors or matrices, or with `dimension_numbers` `dot_general`."""
    a, b = as_arrays((lhs, rhs), "dot")
    if dimension_numbers is None:
        if not {a.ndim, b.ndim} <= {1, 2}:
            raise ValueError(f"dot: shapes {a.shape} and {b.shape} are not vectors or matrices; give dimension_numbers")
        dimension_numbers = (((a.ndim - 1,), (0,)), ((), ()))
    return _product(a, b, dimension_numbers, precision, preferred_element_type, "dot")


@listed("all", "lhs, rhs")
def batch_matmul(lhs: ArrayLike, rhs: ArrayLike, precision: PrecisionLike = None) -> Array:
    """The products of two stacks of matrices, whose leading axes are the same."""
    a, b = as_arrays((lhs, rhs), "batch_matmul")
    if not 2 <= a.ndim == b.ndim:
        raise ValueError(f"batch_matmul: both need equally many axes, at least 2, got shapes {a.shape} and {b.shape}")
    batch = tuple(range(a.ndim - 2))
    return _product(a, b, (((a.ndim - 1,), (a.ndim - 2,)), (batch, batch)), precision, None, "batch_matmul")
