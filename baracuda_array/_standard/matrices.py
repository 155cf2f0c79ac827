"""The linear algebra extension's argument checks, and its functions that need no factorisation."""

from numpy.linalg import LinAlgError

from .._array.arguments import require_ndim
from .._array.array import Array, ArrayLike, as_read_only, broadcast_view, view
from .._array.record import arange_like, cast
from .._array.transfer import as_array, as_arrays
from .._core import dtypes
from .._core.arguments import as_axis, as_integer, check_kind
from .._core.dtypes import DType, DTypeLike
from .._core.layout import Shape, broadcast_shapes
from .creation import tril
from .elementwise import conjugate_if_complex, real
from .manipulation import moveaxis, stack
from .searching import where
from .statistical import sum

__all__ = ["cross", "diagonal", "outer", "trace"]


def as_matrices(x: ArrayLike, caller: str, *, square: bool = False) -> Array:
    """`x` as a stack of matrices."""
    x = require_ndim(as_array(x, caller), 2, "the array", caller, or_more=True, error=LinAlgError)
    if square and x.shape[-1] != x.shape[-2]:
        raise LinAlgError(f"{caller}: the last two axes must have one length, got shape {x.shape}")
    return x


def cast_back(result: Array, source: DType) -> Array:
    """A result in the working dtype, in the precision of its `source`. There are no complex halves."""
    return cast(result, source) if source in dtypes.HALVES and result.dtype is dtypes.float32 else result


def identity_mask(shape: Shape, like: Array) -> Array:
    """A stack of boolean matrices that are true on the diagonal, on the device and stream of `like`."""
    return broadcast_view(arange_like(shape[-2], like)[:, None] == arange_like(shape[-1], like), shape)


def _diagonal(x: ArrayLike, offset: int, caller: str) -> Array:
    x, k = as_matrices(x, caller), as_integer(offset, "offset", caller)
    (*batch, rows, columns), (*steps, down, along) = x.shape, x._layout.strides
    length = max(0, min(rows + min(k, 0), columns - max(k, 0)))
    return view(x, (*batch, length), (*steps, down + along), k * along if k > 0 else -k * down)


def diagonal(x: ArrayLike, /, *, offset: int = 0) -> Array:
    """A read-only view of one diagonal of each matrix, which is above the main one if `offset` is positive.

    >>> print(xp.linalg.diagonal(xp.asarray([[1, 2, 3], [4, 5, 6]]), offset=1))
    [2 6]
    """
    return as_read_only(_diagonal(x, offset, "diagonal"))


def trace(x: ArrayLike, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Array:
    """The sum of one diagonal of each matrix, with the dtypes of `sum`."""
    return sum(_diagonal(x, offset, "trace"), axis=-1, dtype=None if dtype is None else dtypes.as_dtype(dtype, "trace"))


def outer(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The matrix of the products of each element of the vector `x1` with each of the vector `x2`."""
    a, b = as_arrays((x1, x2), "outer")
    if a.ndim != 1 or b.ndim != 1:
        raise ValueError(f"outer: both operands must be vectors, got shapes {a.shape} and {b.shape}")
    return a[:, None] * b


def cross(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array:
    """The cross products of the vectors of three elements along `axis` of each operand; the other axes broadcast.

    >>> print(xp.linalg.cross(xp.asarray([1, 0, 0]), xp.asarray([0, 1, 0])))
    [0 0 1]
    """
    x1, x2 = as_arrays((x1, x2), "cross")
    a, b = (moveaxis(x, as_axis(axis, x.ndim, "cross"), -1) for x in (x1, x2))
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise ValueError(f"cross: axis {axis} must have length 3, got shapes {x1.shape} and {x2.shape}")
    broadcast_shapes([a.shape, b.shape], f"cross of {x1.shape} and {x2.shape}")
    dtype = dtypes.promote((a.dtype, b.dtype))
    check_kind(dtype, "iufc", "the operands", "cross")
    a, b = (cast(x, dtypes.compute_dtype(dtype)) for x in (a, b))
    parts = [a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return cast(stack(parts, axis=axis), dtype)


def to_working_dtype(x: Array) -> Array:
    """`x` in the dtype in which it is factorised, or any other inexact result is computed."""
    return cast(x, dtypes.working_dtype(x.dtype))


def adjoint(x: Array) -> Array:
    """The conjugate transposes."""
    return conjugate_if_complex(x.mT)


def hermitian_from_lower(x: ArrayLike, caller: str) -> Array:
    """The Hermitian matrices that have the lower triangles of `x`."""
    x = as_matrices(x, caller, square=True)
    below = tril(x, k=-1)
    return where(identity_mask(x.shape, x), real(x), below + adjoint(below))
