"""Norms, ranks and pseudo-inverses."""

import builtins
import math
import numbers
from typing import Literal

from .._array.arguments import as_array_of
from .._array.array import Array, ArrayLike, broadcast_view
from .._array.record import cast
from .._array.replay import replay
from .._array.tape import detach, requires_grad
from .._array.transfer import as_array
from .._core import dtypes
from .._core.arguments import as_axes
from .._core.dtypes import working_dtype
from .._core.layout import Axes, broadcast_shapes
from .._primitives.matmul.op import matmul
from . import adjoints
from .data_types import finfo
from .decompositions import compute_svd
from .elementwise import imag, real, sqrt
from .matrices import adjoint, as_matrices, cast_back, hermitian_from_lower, to_working_dtype
from .searching import where
from .statistical import max, min, sum
from .utility import any, any_true

__all__ = ["matrix_norm", "matrix_rank", "pinv", "vector_norm"]


_MATRIX_ORDERS = ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf)


def _norm(x: Array, axes: Axes, keepdims: bool, order: float, caller: str) -> Array:
    """The vector norm of an array in the working dtype."""
    if order == 2:
        squares = real(x) * real(x) + imag(x) * imag(x) if dtypes.kind(x.dtype) == "c" else x * x
        return sqrt(sum(squares, axis=axes, keepdims=keepdims))
    if order == 0:
        return cast(sum(x != 0, axis=axes, keepdims=keepdims), dtypes.real_part(x.dtype))
    empty = not all(x.shape[axis] for axis in as_axes(axes, x.ndim, caller))
    if order == -math.inf and empty:
        raise ValueError(f"{caller}: this order takes the smallest of some numbers, and there are none")
    if math.isinf(order) and not empty:
        return (max if order > 0 else min)(abs(x), axis=axes, keepdims=keepdims)
    if order in (1, math.inf):
        return sum(abs(x), axis=axes, keepdims=keepdims)
    return sum(abs(x) ** order, axis=axes, keepdims=keepdims) ** (1 / order)


def vector_norm(x: ArrayLike, /, *, axis: Axes | None = None, keepdims: bool = False, ord: float = 2) -> Array:
    """`sum(abs(x) ** ord) ** (1 / ord)` along `axis`, by default over all elements.

    The order 0 counts the non-zero elements; inf and -inf give the largest and the smallest absolute value.

    >>> print(xp.linalg.vector_norm(xp.asarray([3.0, 4.0])))
    5.0
    """
    x = as_array(x, "vector_norm")
    if not isinstance(ord, (int, float, numbers.Real)) or math.isnan(ord):
        raise ValueError(f"vector_norm: ord must be a real number, got {ord!r}")
    axes = as_axes(axis, x.ndim, "vector_norm")
    return replay(_vector_norm, (axes, bool(keepdims), float(ord)), x)


def _vector_norm(axes: tuple[int, ...], keepdims: bool, order: float, x: Array) -> Array:
    return cast_back(_norm(to_working_dtype(x), axes, keepdims, order, "vector_norm"), x.dtype)


def matrix_norm(x: ArrayLike, /, *, keepdims: bool = False, ord: float | Literal["fro", "nuc"] | None = "fro") -> Array:
    """A norm of each matrix: Frobenius's ("fro" or None), the sum of the singular values ("nuc"), the largest
    singular value (2), or the largest sum of absolute values in a column (1) or a row (inf).

    The orders -2, -1 and -inf take the smallest in place of the largest.
    """
    x, order = as_matrices(x, "matrix_norm"), "fro" if ord is None else ord
    if not isinstance(order, str | numbers.Real) or order not in _MATRIX_ORDERS:
        raise ValueError(f"matrix_norm: ord must be one of {_MATRIX_ORDERS}, got {ord!r}")
    wide = to_working_dtype(x)
    if order == "fro":
        result = _norm(wide, (-2, -1), False, 2, "matrix_norm")
    elif order == "nuc":
        result = sum(compute_svd(x, "matrix_norm").S, axis=-1)
    else:
        size = abs(float(order))
        terms = compute_svd(x, "matrix_norm").S if size == 2 else sum(abs(wide), axis=-2 if size == 1 else -1)
        result = _norm(terms, -1, False, math.copysign(math.inf, float(order)), "matrix_norm")
    result = cast_back(result, x.dtype)
    return result[..., None, None] if keepdims else result


def _tolerance(x: Array, rtol: ArrayLike | None, caller: str, name: str = "rtol") -> Array | float:
    """A tolerance, checked, in a form that broadcasts against the singular values."""
    dtype = dtypes.real_part(working_dtype(x.dtype))
    if rtol is None:
        # Half precision is factorised in single, but its own rounding is no sign of rank either.
        return builtins.max(finfo(dtype).eps * builtins.max(x.shape[-2:]), finfo(dtypes.inexact_dtype(x.dtype)).eps)
    if isinstance(rtol, int | float):
        return float(rtol)
    tolerance = as_array_of(rtol, "biuf", name, caller, x)
    broadcast_shapes([tolerance.shape, x.shape[:-2]], f"{caller} with {name} of shape {tolerance.shape}")
    return cast(tolerance, dtype)[..., None]


def matrix_rank(
    x: ArrayLike, /, tol: ArrayLike | None = None, hermitian: bool = False, *, rtol: ArrayLike | None = None
) -> Array:
    """How many singular values of each matrix exceed `rtol` times the largest, or else exceed `tol` itself.

    Either broadcasts against the stack. By default `rtol` is the longer side times the working dtype's epsilon, and at
    least the epsilon of `x`. With `hermitian` only the lower triangle is read. A vector has rank 1 unless it is zero.
    """
    if tol is not None and rtol is not None:
        raise ValueError("matrix_rank: tol and rtol were both given; give one of them")
    x = as_array(x, "matrix_rank")
    if x.ndim < 2:
        if tol is None and rtol is None:
            return cast(any(x), dtypes.int64)
        x, hermitian = x[None] if x.ndim else x[None, None], False
    x = hermitian_from_lower(x, "matrix_rank") if hermitian else x
    if tol is not None:
        return sum(_tolerance(x, tol, "matrix_rank", "tol") < compute_svd(x, "matrix_rank").S, axis=-1)
    tolerance, s = _tolerance(x, rtol, "matrix_rank"), compute_svd(x, "matrix_rank").S
    return sum(s > s[..., :1] * tolerance, axis=-1)


def pinv(
    x: ArrayLike, /, rcond: ArrayLike | None = None, hermitian: bool = False, *, rtol: ArrayLike | None = None
) -> Array:
    """The pseudo-inverse of each matrix, from the singular values that `matrix_rank` counts.

    `rcond` is NumPy's other name for `rtol`.
    """
    if rcond is not None and rtol is not None:
        raise ValueError("pinv: rcond and rtol were both given; give one of them")
    x = hermitian_from_lower(x, "pinv") if hermitian else as_matrices(x, "pinv")
    tolerance = _tolerance(x, rtol, "pinv") if rcond is None else _tolerance(x, rcond, "pinv", "rcond")
    return cast_back(_pseudo_inverse(x, tolerance, "pinv")[0], x.dtype)


def _pseudo_inverse(x: Array, tolerance: Array | float, caller: str) -> tuple[Array, Array, Array]:
    """The pseudo-inverses in the working dtype, the singular values, and which of those count."""
    u, s, vh = compute_svd(x, caller, vectors=True)
    kept = s > s[..., :1] * tolerance
    result = matmul(adjoint(vh) * where(kept, 1 / s, 0)[..., None, :], adjoint(u))
    # The vectors have no derivative where values repeat, so go round them unless more than rounding was cut off.
    if requires_grad(x) and not any_true(~kept & (s > s[..., :1] * (finfo(s.dtype).eps * builtins.max(x.shape[-2:])))):
        wide, constant = broadcast_view(to_working_dtype(x), result.mT.shape), detach(result)
        result = adjoints.call_with_vjp(caller, [wide], lambda: [constant], adjoints.pinv_vjp, wide)[0]
    return result, s, kept


def min_norm_solution(a: Array, b: Array, tolerance: float, caller: str) -> tuple[Array, Array, Array]:
    """The least-squares solution for the columns of `b`, the singular values of `a`, and which of those count."""
    if requires_grad(a):
        inverse, s, kept = _pseudo_inverse(a, tolerance, caller)
        return matmul(inverse, b), s, kept
    u, s, vh = compute_svd(a, caller, vectors=True)
    kept = s > s[:1] * tolerance
    return matmul(adjoint(vh), where(kept, 1 / s, 0)[:, None] * matmul(adjoint(u), b)), s, kept
