"""Sorting, and choosing the largest elements."""

from collections.abc import Sequence
from typing import Any

from .._array.array import Array, ArrayLike
from .._array.record import clone
from .._array.transfer import as_arrays
from .._core import dtypes
from .._core.arguments import as_axis, as_bool, as_integer
from .._layers.catalog import listed
from .._numpy.order_statistics.op import PARTITION, TOP, topk_indices
from .._numpy.reduction_rows import take_along_rows
from .._numpy.sorting import lexical_order
from .._primitives.sort.op import SORT, sort_along
from .._standard.elementwise import imag, real
from .._standard.manipulation import moveaxis
from ._arguments import REAL, as_operand, require_same_shape

__all__ = ["sort", "sort_key_val", "top_k"]


def _sort(operands: Sequence[Any], dimension: int, is_stable: bool, num_keys: int, caller: str) -> tuple[Array, ...]:
    arrays, count = as_arrays(operands, caller), as_integer(num_keys, "num_keys", caller)
    if not 1 <= count <= len(arrays):
        raise ValueError(f"{caller}: num_keys must be from 1 to the number of operands, {len(arrays)}, got {count}")
    axis = as_axis(dimension, len(require_same_shape(arrays, caller)), caller)
    as_bool(is_stable, "is_stable", caller)
    keys = [part for x in arrays[:count] for part in ((real(x), imag(x)) if dtypes.kind(x.dtype) == "c" else (x,))]
    if len(keys) == len(arrays) == 1:
        return (sort_along(arrays[0], axis, descending=False, positions=False),)
    order = lexical_order([moveaxis(key, axis, -1) for key in reversed(keys)])
    return tuple(moveaxis(take_along_rows(moveaxis(x, axis, -1), order), -1, axis) for x in arrays)


@listed("all", "operand")
def sort(operand: Any, dimension: int = -1, is_stable: bool = True, num_keys: int = 1) -> Any:
    """An array in ascending order along `dimension`; or, for a list or tuple of arrays of one shape, a tuple.

    Those are all ordered by the first, with ties broken by the next ones up to `num_keys`. NaN comes last, the two
    zeros are equal, and complex numbers go by their real and then their imaginary parts. Equal elements keep their
    order; `is_stable=False` permits any, and gets this one too.

    >>> print(*xp.lax.sort((xp.asarray([2, 1, 1]), xp.asarray([7, 9, 8])), num_keys=2))
    [1 1 2] [8 9 7]
    """
    if isinstance(operand, list | tuple):
        return _sort(operand, dimension, is_stable, num_keys, "sort")
    return _sort([operand], dimension, is_stable, num_keys, "sort")[0]


@listed("all", "keys, values")
def sort_key_val(
    keys: ArrayLike, values: ArrayLike, dimension: int = -1, is_stable: bool = True
) -> tuple[Array, Array]:
    """`keys` sorted along `dimension`, and `values` in the same order. See `sort`."""
    first, second = _sort([keys, values], dimension, is_stable, 1, "sort_key_val")
    return first, second


@listed("real", "operand", (TOP, PARTITION, SORT))
def top_k(operand: ArrayLike, k: int, *, axis: int = -1) -> tuple[Array, Array]:
    """The `k` largest elements along `axis`, largest first, and their int32 positions.

    Of equal elements the earlier come first. As in `sort`, every NaN is the largest and the two zeros are equal.

    >>> print(*xp.lax.top_k(xp.asarray([1, 5, 3, 5]), 3))
    [5 5 3] [1 3 2]
    """
    x, k = as_operand(operand, REAL, "operand", "top_k"), as_integer(k, "k", "top_k")
    axis = as_axis(axis, x.ndim, "top_k")
    if not 0 <= k <= x.shape[axis]:
        raise ValueError(f"top_k: k must be from 0 to the length of axis {axis}, {x.shape[axis]}, got {k}")
    if x.shape[axis] > 2**31:
        raise ValueError(f"top_k: int32 cannot number the {x.shape[axis]} elements of axis {axis}; use argsort")
    rows = moveaxis(x, axis, -1)
    positions = clone(topk_indices(rows, k, x.ndim - 1, True), dtypes.int32)
    return moveaxis(take_along_rows(rows, positions), -1, axis), moveaxis(positions, -1, axis)
