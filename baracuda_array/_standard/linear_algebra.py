"""Linear algebra in the main namespace."""

import math
from collections.abc import Sequence

from .._array.array import Array, ArrayLike, as_mutable, permute
from .._array.record import cast, reshape_to
from .._array.reduce import reduce
from .._array.transfer import as_array, as_arrays
from .._core import dtypes, reduce_ops
from .._core.arguments import as_axes, as_axis, as_integer, as_integers
from .._core.layout import Axes, broadcast_shapes
from .._primitives.matmul.op import matmul
from .elementwise import conjugate_if_complex
from .manipulation import moveaxis

__all__ = ["matmul", "matrix_transpose", "tensordot", "vecdot"]


def matrix_transpose(x: ArrayLike, /) -> Array:
    """A view of `x` with its last two axes exchanged."""
    return as_array(x, "matrix_transpose").mT


def _contracted_axes(a: Array, b: Array, axes: int | Sequence[Axes]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    if not isinstance(axes, tuple | list):
        count = as_integer(axes, "axes", "tensordot")
        if not 0 <= count <= min(a.ndim, b.ndim):
            raise ValueError(f"tensordot: cannot contract {count} axes of shapes {a.shape} and {b.shape}")
        return tuple(range(a.ndim - count, a.ndim)), tuple(range(count))
    if len(axes) != 2:
        raise ValueError(f"tensordot: axes must be an integer or a pair of sequences, got {axes}")
    left, right = (as_integers(side, "axes", "tensordot") for side in axes)
    return as_axes(left, a.ndim, "tensordot"), as_axes(right, b.ndim, "tensordot")


def tensordot(x1: ArrayLike, x2: ArrayLike, /, axes: int | Sequence[Axes] = 2) -> Array:
    """The sum of products over pairs of axes; the result has the other axes of `x1`, then those of `x2`.

    An integer `axes` pairs that many last axes of `x1` with the first of `x2`. Two sequences name the axes of each.

    >>> xp.tensordot(xp.ones((2, 3, 4)), xp.ones((5, 3)), axes=([1], [1])).shape
    (2, 4, 5)
    """
    a, b = as_arrays((x1, x2), "tensordot")
    left, right = _contracted_axes(a, b, axes)
    lengths = [a.shape[axis] for axis in left]
    if lengths != [b.shape[axis] for axis in right]:
        raise ValueError(f"tensordot: axes {left} of shape {a.shape} do not match axes {right} of shape {b.shape}")
    rows, columns = [i for i in range(a.ndim) if i not in left], [i for i in range(b.ndim) if i not in right]
    front, back, k = [a.shape[i] for i in rows], [b.shape[i] for i in columns], math.prod(lengths)
    a = reshape_to(permute(a, (*rows, *left)), (math.prod(front), k))
    b = reshape_to(permute(b, (*right, *columns)), (k, math.prod(back)))
    return as_mutable(reshape_to(matmul(a, b), (*front, *back)))


def vecdot(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array:
    """The sum of `conj(x1) * x2` along `axis` of each, which must have one length; the other axes broadcast.

    Half-precision products are formed and summed in float32.

    >>> print(xp.vecdot(xp.asarray([[1, 2], [3, 4]]), xp.asarray([1, 1])))
    [3 7]
    """
    x1, x2 = as_arrays((x1, x2), "vecdot")
    if not (x1.ndim and x2.ndim):
        raise ValueError(f"vecdot: both operands need at least one axis, got shapes {x1.shape} and {x2.shape}")
    a, b = [moveaxis(x, as_axis(axis, x.ndim, "vecdot"), -1) for x in (x1, x2)]
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"vecdot: shapes {x1.shape} and {x2.shape} must have one length along axis {axis}")
    if a.shape != b.shape:
        broadcast_shapes([a.shape[:-1], b.shape[:-1]], f"vecdot of {x1.shape} and {x2.shape}")
    return sum_products(conjugate_if_complex(a), b, "vecdot")


def sum_products(a: Array, b: Array, caller: str) -> Array:
    """The sum of `a * b` along the last axis, rounded once. Unlike a `matmul`, it fuses with the ops around it."""
    dtype = dtypes.promote((a.dtype, b.dtype))
    wide = dtypes.compute_dtype(dtype)
    op = reduce_ops.any if dtype is dtypes.bool_ else reduce_ops.sum
    return reduce(op, cast(a, wide) * cast(b, wide), -1, False, wide, dtype, caller)
