"""Determinants, and their derivatives, which hold at singular matrices too."""

import math
from typing import NamedTuple

import numpy as np

from .._array.array import Array, ArrayLike
from .._array.bind import bind
from .._array.record import arange_like, cast
from .._array.tape import requires_grad
from .._array.ufuncs import apply
from .._core import dtypes, scalar_ops
from .._primitives.linalg.op import factorize
from .._primitives.linalg.small.op import small_op
from .adjoints import call_with_vjp, solve_with
from .data_types import finfo
from .decompositions import compute_svd
from .elementwise import conjugate_if_complex, exp, imag, isfinite, log, sign
from .matrices import adjoint, as_matrices, cast_back, diagonal, identity_mask, to_working_dtype
from .searching import where
from .solving import inverse_with_status
from .statistical import prod, product_of_others, sum
from .utility import all, any_true

__all__ = ["det", "slogdet"]


#: Units of rounding, for each pivot, within which the two ways to a determinant count as equal.
_AGREEMENT = 16


class SlogdetResult(NamedTuple):
    """A determinant is `sign * exp(logabsdet)`."""

    sign: Array
    logabsdet: Array


def _pivots(factors: Array, rows: Array, status: Array) -> tuple[Array, Array]:
    """Numbers whose product is the determinant, and whether the matrix is singular, when they mean nothing."""
    pivots = diagonal(factors)
    return where(rows == arange_like(factors.shape[-1], factors) + 1, pivots, -pivots), status != 0


def _sign_and_log(pivots: Array) -> tuple[Array, Array]:
    return prod(sign(pivots), axis=-1), sum(log(abs(pivots)), axis=-1)


def slogdet(x: ArrayLike, /) -> SlogdetResult:
    """The sign of each determinant and the logarithm of its size: 0 and -inf for a singular matrix."""
    x = as_matrices(x, "slogdet", square=True)
    if requires_grad(x):
        wide = to_working_dtype(x)
        parts = call_with_vjp("slogdet", [wide], lambda: slogdet(wide), _slogdet_vjp, wide)
        return SlogdetResult(*(cast_back(part, x.dtype) for part in parts))
    return SlogdetResult(*(cast_back(part, x.dtype) for part in bind(_SLOGDET, to_working_dtype(x))))


def _slogdet_from_lu(x: Array) -> tuple[Array, Array]:
    pivots, is_singular = _pivots(*factorize("lu", [x], x.dtype))
    phase, size = _sign_and_log(pivots)
    return where(is_singular, 0, phase), where(is_singular, -math.inf, size)


_SLOGDET = small_op("slogdet", _slogdet_from_lu)


def _slogdet_vjp(x: Array, phase: Array, size: Array, of_phase: Array | None, g: Array | None) -> Array | None:
    if of_phase is not None and dtypes.kind(x.dtype) == "c":
        g = 1j * imag(of_phase * conjugate_if_complex(phase)) + (0 if g is None else g)
    if g is None:
        return None
    inverse, status = inverse_with_status(x)
    return apply(
        scalar_ops.mul_no_nan, g[..., None, None], where(status[..., None, None] != 0, math.nan, adjoint(inverse))
    )


def _determinant(factors: Array, rows: Array, status: Array) -> Array:
    pivots, is_singular = _pivots(factors, rows, status)
    product, (phase, size) = prod(pivots, axis=-1), _sign_and_log(pivots)
    # The product is the more accurate, unless it left the dtype's range on the way, and so disagrees.
    allowed = _AGREEMENT * np.finfo(size.dtype).eps.item() * (abs(size) + factors.shape[-1])
    return where(is_singular, 0, where(abs(log(abs(product)) - size) < allowed, product, phase * exp(size)))


_DET = small_op("det", lambda x: _determinant(*factorize("lu", [x], x.dtype)))


def det(x: ArrayLike, /) -> Array:
    """The determinant of each matrix. Its derivative waits for the device.

    >>> print(xp.linalg.det(xp.asarray([[0.0, 2.0], [4.0, 1.0]])))
    -8.0
    """
    x = as_matrices(x, "det", square=True)
    if requires_grad(x):
        wide = to_working_dtype(x)
        return cast_back(call_with_vjp("det", [wide], lambda: [det(wide)], _det_vjp, wide)[0], x.dtype)
    return cast_back(bind(_DET, to_working_dtype(x))[0], x.dtype)


def _det_vjp(x: Array, _: Array, g: Array) -> Array:
    adjugate = call_with_vjp("det", [x], lambda: [_adjugate(x)], _adjugate_vjp, x)[0]
    return apply(scalar_ops.mul_no_nan, g[..., None, None], adjoint(adjugate))


def _svd_with_phase(x: Array) -> tuple[Array, Array, Array, Array]:
    """The singular value decomposition, and the determinant of its two bases, which is NaN unless `x` is finite."""
    finite = all(isfinite(x), axis=(-2, -1), keepdims=True)
    u, s, vh = compute_svd(where(finite, x, 0), "det", vectors=True)
    return u, s, vh, where(finite, slogdet(u @ vh).sign[..., None, None], math.nan)


def _adjugate(x: Array) -> Array:
    # The errors of a tiny pivot cancel in the product, provided that both come from the same factors.
    factors, rows, status = factorize("lu", [x], x.dtype)
    determinant = _determinant(factors, rows, status)[..., None, None]
    result = determinant * solve_with("substitute", factors, cast(identity_mask(x.shape, x), x.dtype), rows)
    good = all(isfinite(result) & (abs(determinant) >= finfo(x.dtype).smallest_normal), axis=(-2, -1), keepdims=True)
    if not any_true(~good):
        return result
    u, s, vh, phase = _svd_with_phase(x)
    return where(good, result, phase * ((adjoint(vh) * product_of_others(s, (s.ndim - 1,))[..., None, :]) @ adjoint(u)))


def _adjugate_vjp(x: Array, _: Array, g: Array) -> Array:
    """In the bases of the singular vectors this takes only products of all the values but two, and no division."""
    u, s, vh, phase = _svd_with_phase(x)
    on_diagonal, g = identity_mask(x.shape, x), vh @ g @ u
    products = where(on_diagonal, 0, product_of_others(where(on_diagonal, 1, s[..., None, :]), (x.ndim - 1,)))
    inner = where(on_diagonal, sum(products * diagonal(g)[..., None, :], axis=-1, keepdims=True), -products * g)
    return conjugate_if_complex(phase) * (u @ inner @ vh)
