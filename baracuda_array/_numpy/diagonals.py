"""Diagonals and triangles of matrices, and their indices."""

from .._array.arguments import require_ndim
from .._array.array import Array, ArrayLike, broadcast_view, view
from .._array.assign import as_assignable, assign
from .._array.outputs import cast_for_out, write_out
from .._array.record import arange_like, cast, flatten
from .._array.transfer import as_array
from .._backends.devices import DeviceLike
from .._core import dtypes
from .._core.arguments import as_axes, as_integer, as_shape
from .._core.dtypes import DTypeLike
from .._core.layout import check_size
from .._primitives.gather_scatter.gather import take_slices
from .._primitives.sort.op import search
from .._standard import matrices, statistical
from .._standard.creation import eye, ones, tril
from .._standard.elementwise import clip
from .._standard.manipulation import moveaxis
from .._standard.ranges import arange
from .._standard.searching import where
from .._standard.statistical import cumulative_prod, cumulative_sum
from .indexing import as_destination, cycle_to_length, put
from .padding import pad

__all__ = [
    "diag", "diag_indices", "diag_indices_from", "diagflat", "diagonal", "fill_diagonal", "identity", "trace", "tri",
    "tril_indices", "tril_indices_from", "triu_indices", "triu_indices_from", "vander",
]  # fmt: skip


def _move_matrix_axes(a: ArrayLike, axis1: int, axis2: int, caller: str) -> Array:
    a = require_ndim(as_array(a, caller), 2, "the array", caller, or_more=True)
    return moveaxis(a, as_axes((axis1, axis2), a.ndim, caller), (-2, -1))


def diagonal(a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """A read-only view of one diagonal of the matrices over `axis1` and `axis2`, as the last axis."""
    return matrices.diagonal(_move_matrix_axes(a, axis1, axis2, "diagonal"), offset=offset)


def trace(
    a: ArrayLike,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """The sum of `diagonal`, with the dtypes of `sum`."""
    line = matrices.diagonal(_move_matrix_axes(a, axis1, axis2, "trace"), offset=offset)
    dtype = None if dtype is None else dtypes.as_dtype(dtype, "trace")
    return write_out(statistical.sum(cast_for_out(line, out, dtype, "trace"), -1, dtype), out, "trace")


def _diagonal_matrix(v: Array, k: int) -> Array:
    check_size((v.size + abs(k),) * 2, v.dtype)
    line = pad(v, (0, abs(k))) if k else v
    index = arange_like(line.size, v)
    return where(index[:, None] + k == index, line[:, None] if k > 0 else line, False)


def diag(v: ArrayLike, k: int = 0) -> Array:
    """For a vector, the matrix that has it on diagonal `k`; for a matrix, a read-only view of that diagonal.

    >>> print(xp.diag(xp.asarray([1, 2])))
    [[1 0]
     [0 2]]
    """
    v, k = as_array(v, "diag"), as_integer(k, "k", "diag")
    if v.ndim not in (1, 2):
        raise ValueError(f"diag: the array must have one axis or two, got shape {v.shape}")
    return _diagonal_matrix(v, k) if v.ndim == 1 else matrices.diagonal(v, offset=k)


def diagflat(v: ArrayLike, k: int = 0) -> Array:
    """The matrix that has the flattened `v` on diagonal `k`."""
    return _diagonal_matrix(flatten(as_array(v, "diagflat")), as_integer(k, "k", "diagflat"))


def fill_diagonal(a: Array, val: ArrayLike, wrap: bool = False) -> None:
    """Store `val`, repeated as needed, on the main diagonal of a matrix or of an array whose axes have one length.

    With `wrap` the diagonal of a tall matrix starts again, after a gap of one row.
    """
    a = as_destination(a, "fill_diagonal")
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ValueError(f"fill_diagonal: the array must have two axes, or more of one length, got shape {a.shape}")
    values = as_assignable(val, a, "fill_diagonal")
    if wrap and a.size and a.shape[0] > a.shape[1]:
        step = a.shape[1] + 1
        put(a, arange_like(-(-a.size // step), a) * step, values)
    elif values.size:
        line = view(a, (min(a.shape),), (sum(a._layout.strides),))
        assign(line, cycle_to_length(values, line.size), "fill_diagonal")


def identity(n: int, dtype: DTypeLike | None = None, *, device: DeviceLike | None = None) -> Array:
    """The identity matrix of `n` rows; float64 by default."""
    return eye(as_shape((n,), "identity")[0], dtype=dtype, device=device)


def _matrix_shape(rows: int, columns: int | None, caller: str) -> tuple[int, ...]:
    return as_shape((rows, rows if columns is None else columns), caller)


def tri(
    N: int, M: int | None = None, k: int = 0, dtype: DTypeLike | None = float, *, device: DeviceLike | None = None
) -> Array:
    """A matrix of `N` rows and `M` columns, with ones on and below diagonal `k` and zeros above."""
    return tril(ones(_matrix_shape(N, M, "tri"), dtype=dtype, device=device), k=as_integer(k, "k", "tri"))


def vander(x: ArrayLike, N: int | None = None, increasing: bool = False) -> Array:
    """The matrix whose columns are the first `N` powers of the vector `x`, the highest first unless `increasing`."""
    x = require_ndim(as_array(x, "vander"), 1, "x", "vander")
    _, count = _matrix_shape(x.size, N, "vander")
    factors = broadcast_view(cast(x, dtypes.promote((x.dtype, dtypes.int64)))[:, None], (x.size, max(count - 1, 0)))
    powers = cumulative_prod(factors, axis=1, include_initial=True)[:, :count]
    return powers if increasing else powers[:, ::-1]


def diag_indices(n: int, ndim: int = 2, *, device: DeviceLike | None = None) -> tuple[Array, ...]:
    """The indices of the main diagonal of an array with `ndim` axes of length `n`."""
    n, ndim = as_shape((n, ndim), "diag_indices")
    return (arange(n, device=device),) * ndim


def _clipped_sum(stop: int, most: int) -> int:
    """The sum of `min(i, most)` for i in `range(stop)`."""
    rising = max(min(stop, most), 0)
    return rising * (rising - 1) // 2 + max(stop - most, 0) * most


def _triangle_indices(
    n: int, k: int, m: int | None, device: DeviceLike | None, caller: str, *, upper: bool
) -> tuple[Array, Array]:
    n, m = _matrix_shape(n, m, caller)
    # Row i changes from the lower to the upper side at column i + shift.
    shift = max(-n, min(m, as_integer(k, "k", caller) + (not upper)))
    below = _clipped_sum(n + shift, m) - _clipped_sum(shift, m)
    places = arange(n * m - below if upper else below, device=device)
    border = clip(arange(n, device=device) + shift, 0, m)
    ends = cumulative_sum(m - border if upper else border)
    rows = search(ends, places, None, right=True)
    return rows, places + take_slices((m if upper else border) - ends, rows, 0)


def tril_indices(n: int, k: int = 0, m: int | None = None, *, device: DeviceLike | None = None) -> tuple[Array, Array]:
    """The rows and columns, in row-major order, of the elements on and below diagonal `k` of an (n, m) matrix."""
    return _triangle_indices(n, k, m, device, "tril_indices", upper=False)


def triu_indices(n: int, k: int = 0, m: int | None = None, *, device: DeviceLike | None = None) -> tuple[Array, Array]:
    """The rows and columns, in row-major order, of the elements on and above diagonal `k` of an (n, m) matrix."""
    return _triangle_indices(n, k, m, device, "triu_indices", upper=True)


def diag_indices_from(arr: ArrayLike) -> tuple[Array, ...]:
    """`diag_indices` for an array whose axes have one length, on its device."""
    x = as_array(arr, "diag_indices_from")
    if x.ndim < 2 or len(set(x.shape)) > 1:
        raise ValueError(f"diag_indices_from: the array needs 2 or more axes of one length, got shape {x.shape}")
    return diag_indices(len(x), x.ndim, device=x.device)


def _triangle_indices_from(arr: ArrayLike, k: int, caller: str, *, upper: bool) -> tuple[Array, Array]:
    x = require_ndim(as_array(arr, caller), 2, "the array", caller)
    return _triangle_indices(x.shape[0], k, x.shape[1], x.device, caller, upper=upper)


def tril_indices_from(arr: ArrayLike, k: int = 0) -> tuple[Array, Array]:
    """`tril_indices` for a matrix, on its device."""
    return _triangle_indices_from(arr, k, "tril_indices_from", upper=False)


def triu_indices_from(arr: ArrayLike, k: int = 0) -> tuple[Array, Array]:
    """`triu_indices` for a matrix, on its device."""
    return _triangle_indices_from(arr, k, "triu_indices_from", upper=True)
