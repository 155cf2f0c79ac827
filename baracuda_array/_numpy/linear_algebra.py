"""NumPy's linear algebra beyond the standard: norms, least squares and chains of products."""

import functools
import math
import numbers
from collections.abc import Sequence
from typing import Literal, TypeAlias

from numpy.linalg import LinAlgError

from .._array.array import Array, ArrayLike
from .._array.outputs import write_out
from .._array.record import cast, reshape_to
from .._array.tape import requires_grad
from .._array.transfer import as_array, as_arrays
from .._core import dtypes
from .._core.arguments import as_axes
from .._core.layout import Axes
from .._primitives.matmul.op import matmul
from .._standard.adjoints import solve_with
from .._standard.data_types import finfo
from .._standard.decompositions import compute_svd, qr, upper_factor
from .._standard.elementwise import conjugate_if_complex, isfinite, isnan, real
from .._standard.manipulation import as_array_list, concat, moveaxis
from .._standard.matrices import adjoint, as_matrices, cast_back, to_working_dtype
from .._standard.norms import matrix_norm, min_norm_solution, vector_norm
from .._standard.searching import count_nonzero, where
from .._standard.solving import inverse_with_status
from .._standard.statistical import sum
from .._standard.utility import any, any_true
from .reduction_rows import reduced_shape

__all__ = ["cond", "lstsq", "multi_dot", "norm"]


Order: TypeAlias = float | Literal["fro", "nuc"] | None

#: Up to so many right-hand sides, or as many as there are unknowns, are factorised with the matrix, which saves Q.
SIDES_IN_QR = 16


def norm(x: ArrayLike, ord: Order = None, axis: Axes | None = None, keepdims: bool = False) -> Array:
    """`vector_norm` along one axis, or `matrix_norm` over two.

    Without `axis`, the norm of a vector or a matrix; without `ord` either, the 2-norm of all the elements.

    >>> print(xp.linalg.norm(xp.asarray([[3.0, 4.0], [0.0, 2.0]]), axis=1))
    [5. 2.]
    """
    x = as_array(x, "norm")
    if ord is None and axis is None:
        return vector_norm(x, keepdims=keepdims)
    axes = as_axes(axis, x.ndim, "norm")
    if len(axes) == 1:
        if isinstance(ord, str):
            raise ValueError(f"norm: the order of a vector's norm must be a number, got {ord!r}")
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2:
        raise ValueError(f"norm: a norm is over one axis or two, got axis={axis} for shape {x.shape}")
    result = matrix_norm(moveaxis(x, axes, (-2, -1)), ord=ord)
    return reshape_to(result, reduced_shape(x.shape, axes, True)) if keepdims else result


def cond(x: ArrayLike, p: Order = None) -> Array:
    """The condition number of each matrix in the norm of order `p`, by default 2; inf if the matrix is singular.

    Orders other than 2 and -2 need square matrices.
    """
    x = as_matrices(x, "cond", square=p not in (None, 2, -2))
    if not all(x.shape[-2:]):
        raise LinAlgError(f"cond: an empty matrix has no condition number, got shape {x.shape}")
    if p in (None, 2, -2):
        s = compute_svd(x, "cond").S
        result = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
    else:
        size = matrix_norm(to_working_dtype(x), ord=p)
        inverse, status = inverse_with_status(x)
        failed = status != 0
        result = where(failed, math.nan, size * matrix_norm(where(failed[..., None, None], 1, inverse), ord=p))
    return cast_back(where(isnan(result) & ~any(isnan(x), axis=(-2, -1)), math.inf, result), x.dtype)


def squared_column_norms(x: Array) -> Array:
    """The squared length of each column of a matrix."""
    return sum(real(conjugate_if_complex(x) * x), axis=0)


def _reduce_by_qr(a: Array, b: Array) -> tuple[Array, Array, Array]:
    """For a tall `a`: R, the right-hand sides that go with it, and the squared lengths of what no `x` can reach."""
    n = a.shape[1]
    if b.shape[1] <= max(n, SIDES_IN_QR):
        r = upper_factor(concat([a, b], axis=1))
        return r[:n, :n], r[:n, n:], squared_column_norms(r[n:, n:])
    q, r = qr(a)
    sides = matmul(adjoint(q), b)
    return r, sides, squared_column_norms(b - matmul(q, sides))


def _try_full_rank(r: Array, b: Array, cutoff: float) -> tuple[Array, Array, Array] | None:
    """`min_norm_solution` for a triangle that is safely regular. It then needs no singular vectors."""
    if not b.size:
        return None
    s = compute_svd(r, "lstsq").S
    kept = s > s[:1] * max(cutoff, len(r) * finfo(s.dtype).eps)
    return None if any_true(~kept) else (solve_with("upper", r, b), s, kept)


def lstsq(a: ArrayLike, b: ArrayLike, rcond: float | None = None) -> tuple[Array, Array, Array, Array]:
    """The shortest `x` that minimises the length of `b - a @ x`, the residuals, and `a`'s rank and singular values.

    `b` is a vector or a matrix. The residuals are the squared lengths for its columns, or empty unless `a` is tall and
    of full rank. Singular values up to `rcond` times the largest count as zero; the default is the longer side times
    float64's epsilon. As in NumPy, the work is in double precision. Waits for the device.

    >>> x, residuals, rank, s = xp.linalg.lstsq(xp.ones((4, 1)), xp.asarray([1.0, 2.0, 3.0, 6.0]))
    >>> print(x, residuals, rank)
    [3.] [14.] 1
    """
    a, b = as_arrays((a, b), "lstsq")
    if a.ndim != 2 or b.ndim not in (1, 2) or b.shape[0] != a.shape[0]:
        raise LinAlgError(f"lstsq: the shapes must be (M, N) and (M,) or (M, K), got {a.shape} and {b.shape}")
    if not isinstance(rcond, numbers.Real | None) and getattr(rcond, "shape", None) != ():
        raise TypeError(f"lstsq: rcond must be a real number or None, got {rcond!r}")
    (m, n), vector = a.shape, b.ndim == 1
    dtype = dtypes.promote((dtypes.inexact_dtype(a.dtype), dtypes.inexact_dtype(b.dtype)))
    double, epsilon = dtypes.promote((dtype, dtypes.float64)), finfo(dtypes.float64).eps
    cutoff = epsilon * max(m, n) if rcond is None else float(rcond)
    cutoff = epsilon / 2 if cutoff < 0 else cutoff
    a, b = cast(a, double), cast(b[:, None] if vector else b, double)
    # The QR would carry a NaN from one right-hand side to the others.
    nonfinite = any(~isfinite(b), axis=0)
    b, leftover, regular = where(nonfinite, 0, b), None, None
    # A QR decomposition has no derivative below full rank, which an exact fit gives it too.
    if m > n and not requires_grad(a, b):
        a, b, leftover = _reduce_by_qr(a, b)
        regular = _try_full_rank(a, b, cutoff)
    x, s, kept = regular or min_norm_solution(a, b, cutoff, "lstsq")
    leftover = squared_column_norms(b - matmul(a, x)) if len(a) > n else leftover
    x, rank = cast(where(nonfinite, math.nan, x), dtype), cast(count_nonzero(kept), dtypes.int32)
    if leftover is None or (regular is None and any_true(rank < n)):
        residuals = s[:0]
    else:
        residuals = where(nonfinite, math.nan, leftover)
    part = dtypes.real_part(dtype)
    return x[:, 0] if vector else x, cast(residuals, part), rank, cast(s, part)


@functools.lru_cache(maxsize=1024)
def _matrix_chain_order(lengths: tuple[int, ...]) -> dict[tuple[int, int], tuple[int, int]]:
    """For each run of a chain of matrices with these sides, the fewest products and the place of the last cut."""
    count = len(lengths) - 1
    best = {(i, i + 1): (0, i) for i in range(count)}
    for span in range(2, count + 1):
        for i, j in enumerate(range(span, count + 1)):
            best[i, j] = min(
                (best[i, k][0] + best[k, j][0] + lengths[i] * lengths[k] * lengths[j], k) for k in range(i + 1, j)
            )
    return best


def multi_dot(arrays: Sequence[ArrayLike], *, out: Array | None = None) -> Array:
    """The product of a chain of matrices, in the order that takes least work. The two at the ends may be vectors."""
    given = as_array_list(arrays, "multi_dot")
    if len(given) < 2:
        raise ValueError(f"multi_dot: at least two arrays are needed, got {len(given)}")
    first, *middle, last = given
    chain = [first[None] if first.ndim == 1 else first, *middle, last[:, None] if last.ndim == 1 else last]
    shapes = [x.shape for x in given]
    if {x.ndim for x in chain} != {2}:
        raise LinAlgError(f"multi_dot: the arrays must be matrices, or vectors at the ends, got shapes {shapes}")
    if [x.shape[1] for x in chain[:-1]] != [x.shape[0] for x in chain[1:]]:
        raise ValueError(f"multi_dot: each array must have a column for each row of the next, got shapes {shapes}")
    best = _matrix_chain_order((chain[0].shape[0], *(x.shape[1] for x in chain)))
    dtype = dtypes.promote(tuple(x.dtype for x in chain))

    def product(i: int, j: int) -> Array:
        k = best[i, j][1]
        return matmul(product(i, k), product(k, j)) if j - i > 1 else cast(chain[i], dtypes.compute_dtype(dtype))

    result = reshape_to(product(0, len(chain)), first.shape[:-1] + last.shape[1:])
    return write_out(cast(result, dtype), out, "multi_dot")
