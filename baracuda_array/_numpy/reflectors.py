"""Products of Householder's reflectors, as LAPACK's geqrf stores them."""

from .._array.array import Array, ArrayLike
from .._array.record import cast, clone
from .._array.tape import requires_grad
from .._array.transfer import as_arrays
from .._core import dtypes
from .._core.arguments import as_bool
from .._primitives.linalg.op import factorize
from .._standard.creation import tril
from .._standard.elementwise import conjugate_if_complex
from .._standard.manipulation import concat
from .._standard.matrices import adjoint, as_matrices, cast_back, identity_mask
from .triangular import substitute, with_unit_diagonal

__all__ = ["householder_product", "ormqr"]


#: So many reflectors are applied at once. More would spend too much on their products with each other.
BLOCK = 512


def _prepare(caller: str, *operands: ArrayLike) -> tuple[dtypes.DType, list[Array]]:
    """The result's dtype; and the reflectors, their scales and any other matrices in the working dtype."""
    a, tau, *others = as_arrays(operands, caller)
    a, *others = (as_matrices(x, caller) for x in (a, *others))
    if tau.ndim != a.ndim - 1 or tau.shape[:-1] != a.shape[:-2] or tau.shape[-1] > min(a.shape[-2:]):
        raise ValueError(
            f"{caller}: for reflectors of shape {a.shape} the scales must have shape {a.shape[:-2]} and one more axis, "
            f"of at most {min(a.shape[-2:])} elements, got {tau.shape}"
        )
    dtype = dtypes.promote(tuple(dtypes.inexact_dtype(x.dtype) for x in (a, tau, *others)))
    return dtype, [cast(x, dtypes.working_dtype(dtype)) for x in (a, tau, *others)]


def _reflect(a: Array, tau: Array, c: Array, inverse: bool) -> Array:
    """Q times `c`, or if `inverse` the adjoint of Q times it."""
    starts = range(0, tau.shape[-1] if c.size else 0, BLOCK)
    for start in starts if inverse else reversed(starts):
        scales = tau[..., start : start + BLOCK, None]
        v = a[..., start:, start : start + scales.shape[-2]]
        v, rest = with_unit_diagonal(tril(v)), c[..., start:, :]
        # Each reflector subtracts its vector times a weight, which depends on the weights of those before it.
        scales, rows = conjugate_if_complex(scales) if inverse else scales, adjoint(v)
        rest = rest - v @ substitute(scales * (rows @ v), scales * (rows @ rest), lower=inverse, unit=True)
        c = concat([c[..., :start, :], rest], axis=-2) if start else rest
    return c if starts else clone(c)


def householder_product(A: ArrayLike, tau: ArrayLike) -> Array:
    """The first columns of Q, the product of the reflectors `1 - tau[i] * outer(v[i], conj(v[i]))` in order.

    Args:
        A: a stack of matrices that are not wide. `v[i]` is zero above row `i`, one there, and column `i` of `A` below.
        tau: the scales, at most one for each column.

    Returns:
        An array of the shape of `A`.

    >>> print(xp.linalg.householder_product(xp.asarray([[7.0], [1.0]]), xp.asarray([1.0])))
    [[ 0.]
     [-1.]]
    """
    dtype, (a, scales) = _prepare("householder_product", A, tau)
    if a.shape[-2] < a.shape[-1]:
        raise ValueError(f"householder_product: a matrix must have at least as many rows as columns, got {a.shape}")
    if requires_grad(a, scales) or not scales.size:
        return cast_back(_reflect(a, scales, cast(identity_mask(a.shape, a), a.dtype), False), dtype)
    return cast_back(factorize("reflect", [a, scales], a.dtype, scales.shape[-1])[0], dtype)


def ormqr(input: ArrayLike, tau: ArrayLike, other: ArrayLike, left: bool = True, transpose: bool = False) -> Array:
    """The product of the whole square Q of `householder_product` with matrices. Q is never formed.

    Args:
        input: the reflectors, of shape (..., M, N).
        tau: their scales, at most the lesser of M and N.
        other: matrices with the same leading axes, and M rows if `left`, else M columns.
        left: whether Q is the left factor.
        transpose: whether to take the adjoint of Q.

    Returns:
        An array of the shape of `other`.

    >>> print(xp.linalg.ormqr(xp.asarray([[7.0], [1.0]]), xp.asarray([1.0]), xp.asarray([[2.0], [3.0]])))
    [[-3.]
     [-2.]]
    """
    dtype, (a, scales, c) = _prepare("ormqr", input, tau, other)
    left, transpose = as_bool(left, "left", "ormqr"), as_bool(transpose, "transpose", "ormqr")
    if c.shape[:-2] != a.shape[:-2] or c.shape[-2 if left else -1] != a.shape[-2]:
        raise ValueError(
            f"ormqr: for reflectors of shape {a.shape} the matrices must have the same leading axes and "
            f"{a.shape[-2]} {'rows' if left else 'columns'}, got {c.shape}"
        )
    result = _reflect(a, scales, c, transpose) if left else adjoint(_reflect(a, scales, adjoint(c), not transpose))
    return cast_back(result, dtype)
