"""Polynomials, as vectors of coefficients from the highest power down."""

import warnings
from typing import Any

import numpy as np

from .._array.arguments import check_same_shape, require_ndim, require_real
from .._array.array import Array, ArrayLike
from .._array.record import all_examples, arange_like, cast, constant, flatten
from .._array.tape import detach, requires_grad, straight_through
from .._array.transfer import as_array, first_array
from .._core import dtypes
from .._core.arguments import as_count
from .._core.dtypes import DType
from .._core.layout import broadcast_shapes
from .._primitives.gather_scatter.compaction import compact
from .._standard import statistical
from .._standard.adjoints import call_with_vjp
from .._standard.data_types import finfo
from .._standard.decompositions import eigvals
from .._standard.elementwise import conjugate_if_complex, imag, maximum, real, sqrt
from .._standard.manipulation import concat
from .._standard.matrices import identity_mask
from .._standard.norms import min_norm_solution
from .._standard.searching import count_nonzero, where
from .._standard.solving import inv
from .._standard.statistical import prod, sum
from .._standard.utility import any
from .diagonals import vander
from .linear_algebra import squared_column_norms

__all__ = ["polyder", "polyfit", "polyval", "roots"]

#: Two roots count as one if they are within so many units of rounding.
_COINCIDENT = 16


def polyval(p: ArrayLike, x: ArrayLike) -> Array:
    """`p[0] * x ** (n - 1) + ... + p[n - 1]`, by Horner's rule.

    As in NumPy, a Python number counts as an array of its default dtype, so it widens narrow coefficients.

    >>> print(xp.polyval([2, 0, 1], xp.arange(3)))
    [1 3 9]
    """
    coefficients = as_array(p, "polyval", first_array((p, x)))
    if not coefficients.ndim:
        raise TypeError("polyval: p must be a sequence of coefficients, got a scalar")
    at = as_array(x, "polyval", coefficients)
    if not len(coefficients):
        return constant(0, at.shape, at.dtype, at)
    dtype = dtypes.promote((coefficients.dtype, at.dtype))
    at = cast(at, dtype)
    result = constant(0, broadcast_shapes([at.shape, coefficients.shape[1:]], "polyval"), dtype, at)
    for i in range(len(coefficients)):
        result = result * at + coefficients[i, ...]
    return result


def polyder(p: ArrayLike, m: int = 1) -> Array:
    """The coefficients of the polynomial's derivative of order `m`. For 0 that is `p` itself."""
    result, order = require_ndim(as_array(p, "polyder"), 1, "p", "polyder"), as_count(m, "m", "polyder")
    for _ in range(min(order, result.size + 1)):
        result = result[:-1] * arange_like(result.size, result)[:0:-1]
    return result


def roots(p: ArrayLike) -> Array:
    """The roots, in no fixed order, of the polynomial with the coefficients `p`, the highest power's first.

    They are real if `p` is and none has an imaginary part. Waits for the device. Every coefficient has a gradient,
    those that are zero too. A repeated root has no derivative, and makes the pullback raise ValueError.

    >>> print(xp.roots([2.0, -1.0, 0.0]))
    [0.5 0. ]
    """
    p = as_array(p, "roots")
    if p.ndim > 1:
        raise ValueError(f"roots: the coefficients must have one axis, got shape {p.shape}")
    p = flatten(p)
    present = compact(p != 0)
    first, last = (int(present[0]), int(present[-1])) if present.size else (p.size - 1,) * 2
    # A root at zero of a complex polynomial can move off the real axis.
    dtype = dtypes.promote((p.dtype, dtypes.float64)) if requires_grad(p) else dtypes.float64
    return call_with_vjp("roots", [p], lambda: [_roots(p, first, last, dtype)], _roots_vjp, p)[0]


def _roots(p: Array, first: int, last: int, of_zeros: DType) -> Array:
    """From the coefficients `first` to `last`, beyond which all are zero. Roots that are all 0 have `of_zeros`."""
    at_zero, dtype = (p.size - 1 - last,), dtypes.inexact_dtype(p.dtype)
    if first == last:
        return constant(0, at_zero, of_zeros, p)
    n, wide = last - first, cast(p, dtypes.working_dtype(dtype))
    values = eigvals(concat([(-wide[first + 1 : last + 1] / wide[first])[None], identity_mask((n - 1, n), p)]))
    if dtypes.kind(dtype) != "c" and not any(imag(values)):
        values = cast(real(values), dtype)
    return concat([values, constant(0, at_zero, values.dtype, p)])


def _roots_vjp(p: Array, found: Array, g: Array) -> Array:
    """The rule of `roots`: a root `r` moves with the coefficient of `x ** k` at the rate `-r ** k / p'(r)`."""
    r, first = cast(found, dtypes.promote((found.dtype, dtypes.float64))), p.size - 1 - found.size
    gaps, itself, sizes = r[:, None] - r, identity_mask((r.size, r.size), r), abs(detach(r))[:, None]
    if any(~itself & (abs(gaps) <= _COINCIDENT * finfo(dtypes.working_dtype(p.dtype)).eps * sizes)):
        raise ValueError(
            "roots: a repeated root has no derivative; divide its factor out, which for a root at 0 means leaving out "
            "the last coefficients"
        )
    # Both sides of the quotient are divided by a power of this, or they would overflow for a large root.
    scale = maximum(sizes, 1)
    powers = vander(r / scale[:, 0], p.size) * scale ** (first + 1 - arange_like(p.size, r))
    # Horner's rule would cancel in a cluster of roots.
    derivatives = p[first, ...] * prod(where(itself, 1, gaps / scale), axis=1)
    if requires_grad(p):
        # The product has no factors for the roots that leading zeros leave at infinity, and so lacks their derivative.
        derivatives = straight_through(sum(powers[:, 1:] * polyder(p), axis=1), derivatives)
    result = -sum(conjugate_if_complex(powers / derivatives[:, None]) * g[:, None], axis=0)
    return cast(result if dtypes.kind(p.dtype) == "c" else real(result), p.dtype)


def polyfit(
    x: ArrayLike, y: ArrayLike, deg: int, rcond: float | None = None, full: bool = False, w: ArrayLike | None = None,
    cov: bool | str = False,
) -> Any:  # fmt: skip
    """The least-squares polynomial of degree `deg` through the points (`x`, `y`), or one for each column of `y`.

    `w` multiplies each point's residual. Singular values up to `rcond` times the largest are dropped, with NumPy's
    RankWarning. `full` gives (coefficients, squared residuals, rank, singular values, rcond). Otherwise `cov` adds the
    coefficients' covariance, scaled by the residuals unless it is "unscaled". It computes in double precision, and
    waits for the device.
    """
    at = as_array(x, "polyfit", first_array((x, y, w)))
    values, terms = as_array(y, "polyfit", at), as_count(deg, "deg", "polyfit") + 1
    if at.ndim != 1 or not at.size or values.ndim not in (1, 2) or len(values) != len(at):
        raise TypeError(
            f"polyfit: x must be a vector with a value or row of y for each, got {at.shape} and {values.shape}"
        )
    if cov and not full and cov != "unscaled" and at.size <= terms:
        raise ValueError(f"polyfit: scaling the covariance takes more than {terms} points, got {at.size}")
    rcond = at.size * finfo(dtypes.inexact_dtype(at.dtype)).eps if rcond is None else rcond
    at, targets = (cast(item, dtypes.promote((item.dtype, dtypes.float64))) for item in (at, values))
    matrix, targets = vander(at, terms), targets if values.ndim == 2 else targets[:, None]
    if w is not None:
        weights = require_real(w, "polyfit", at)
        check_same_shape(weights, "w", at, "x", "polyfit", TypeError)
        matrix, targets = matrix * weights[:, None], targets * weights[:, None]
    # Columns of one length are far better conditioned.
    scale = sqrt(squared_column_norms(matrix))
    matrix = matrix / scale
    solution, s, kept = min_norm_solution(matrix, targets, rcond if rcond >= 0 else finfo(at.dtype).eps, "polyfit")
    ranks = all_examples(count_nonzero(kept))
    rank = int(statistical.min(ranks) if ranks.ndim else ranks)
    residuals = squared_column_norms(matrix @ solution - targets)
    fit = solution / scale[:, None]
    fit = fit if values.ndim == 2 else flatten(fit)
    if full:
        return fit, residuals if rank == terms < at.size else residuals[:0], rank, s, rcond
    if rank < terms:
        warnings.warn(f"polyfit: the rank is {rank}, not {terms}; lower deg", np.exceptions.RankWarning, stacklevel=2)
    if not cov:
        return fit
    spread = inv(matrix.T @ matrix) / (scale[:, None] * scale)
    factor = 1 if cov == "unscaled" else residuals / (at.size - terms)
    return fit, (spread if values.ndim == 1 else spread[..., None]) * factor
