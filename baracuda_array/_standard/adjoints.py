"""The derivatives of the factorisations and of the solvers, as functions of their results.

The rules are differentiable, and take and give the conjugates of the tape's cotangents, as the textbooks do. They work
in the working dtype. A cotangent of None is zero.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from .._array.array import Array, broadcast_view
from .._array.record import arange_like, cast, clone
from .._array.tape import detach, requires_grad, transposing, with_custom_vjp
from .._core import dtypes
from .._primitives.linalg.op import factorize
from .creation import tril, triu, zeros_like
from .data_types import finfo
from .elementwise import conjugate_if_complex, imag, real, sqrt
from .manipulation import concat
from .matrices import adjoint, diagonal, hermitian_from_lower, identity_mask
from .searching import where
from .statistical import max, sum
from .utility import any, any_true

#: A function counts as depending on an arbitrary basis if this share of a cotangent turns that basis.
_TURNING_SHARE = 1e-3
#: So many epsilons are allowed on top, for a cotangent that is itself only rounding error.
_TURNING_FLOOR = 16
#: A difference of fewer epsilons than this is rounding error.
_NOISE = 8
_TRANSPOSES = {
    "lower": "upper",
    "upper": "lower",
    "substitute": "substitute_transposed",
    "substitute_transposed": "substitute",
}


def call_with_vjp(
    name: str, inputs: Sequence[Array], compute: Callable[[], Sequence[Array]], rule: Callable[..., Any], *kept: Any
) -> Sequence[Array]:
    """The results of `compute`, which no tape sees, with a derivative of every order.

    `rule` takes `kept`, the results and their cotangents, and gives the input's cotangent, or a tuple for several.
    """
    if not requires_grad(*inputs):
        return compute()

    def forward() -> tuple[Sequence[Array], Any]:
        results = call_with_vjp(name, inputs, compute, rule, *kept)
        return results, (*kept, *results)

    def backward(residuals: Any, _: Any, *given: Array | None) -> list[Array | None]:
        found = rule(*residuals, *(g if g is None else conjugate_if_complex(g) for g in given))
        return [g if g is None else conjugate_if_complex(g) for g in (found if len(inputs) > 1 else [found])]

    return with_custom_vjp(name, inputs, forward, backward)


def _sum_present(*terms: Array | None) -> Array:
    return functools.reduce(operator.add, [term for term in terms if term is not None])


# Linear systems


def solve_with(routine: str, a: Array, b: Array, *others: Array, matrix: Array | None = None) -> Array:
    """The solutions from a routine that cannot fail, for operands with the same leading axes.

    If `a` holds constant LU factors of `matrix`, the derivative is with respect to that.
    """
    if others and requires_grad(a):
        lower, unit = _unit_lower(a), _identity_like(a)
        if routine == "substitute":
            return solve_with("upper", a, solve_with("lower", lower, solve_with(routine, unit, b, *others)))
        return solve_with(routine, unit, solve_with("upper", lower.mT, solve_with("lower", a.mT, b)), *others)
    varied = a if matrix is None else matrix
    wanted = requires_grad(varied)

    def rule(a: Array, matrix: Array | None, others: Sequence[Array], x: Array, g: Array) -> tuple[Array | None, Array]:
        of_b = conjugate_if_complex(
            solve_with(_TRANSPOSES[routine], a if others else a.mT, conjugate_if_complex(g), *others, matrix=matrix)
        )
        if not wanted:
            return None, of_b
        of_a = -of_b @ adjoint(x)
        if others:
            return of_a if routine == "substitute" else of_a.mT, of_b
        return (tril if routine == "lower" else triu)(of_a), of_b

    def compute() -> list[Array]:
        return [factorize(routine, [a, b, *others], a.dtype, b.shape[-1])[1] if b.size else clone(b)]

    return call_with_vjp("solve", [varied, b], compute, rule, a, matrix, others)[0]


def _identity_like(like: Array) -> Array:
    return cast(identity_mask((*like.shape[:-1], like.shape[-2]), like), like.dtype)


def _unit_lower(a: Array) -> Array:
    return where(identity_mask(a.shape, a), 1, tril(a))


def _solve_right(g: Array, upper: Array) -> Array:
    """`g` times the inverse of the adjoint of an upper triangle."""
    return adjoint(solve_with("upper", upper, adjoint(g)))


def inv_vjp(inverse: Array, status: Array, g: Array, _: None) -> Array:
    """The rule of `inv`."""
    return -adjoint(inverse) @ g @ adjoint(inverse)


def pinv_vjp(x: Array, inverse: Array, g: Array) -> Array:
    """The rule of `pinv` at a constant rank. It forms no square of the longer side."""
    if x.shape[-2] < x.shape[-1]:
        return pinv_vjp(x.mT, inverse.mT, g.mT).mT
    inverse_h, mixed = adjoint(inverse), inverse @ adjoint(g)
    left = adjoint(g) @ (inverse @ inverse_h)
    return left - x @ (inverse @ left) + inverse_h @ (mixed - mixed @ (inverse @ x) - adjoint(mixed))


# Triangular factors


def cholesky_vjp(factor: Array, g: Array) -> Array:
    """The rule of the lower factor of a Hermitian matrix."""
    upper = adjoint(factor)
    return _solve_right(solve_with("upper", upper, hermitian_from_lower(upper @ tril(g), "cholesky") / 2), upper)


def lu_vjp(packed: Array, pivots: Array, status: Array, g: Array, *_: None) -> Array:
    """The rule of both LU factors in one matrix."""
    (m, n), k = packed.shape[-2:], pivots.shape[-1]
    lower, upper = adjoint(_unit_lower(packed[..., :k, :k])), triu(packed[..., :k, :k])
    beside, below = solve_with("upper", lower, g[..., :k, k:]), _solve_right(g[..., k:, :k], upper)
    of_lower = tril(g[..., :k, :k] - beside @ adjoint(packed[..., :k, k:]), k=-1)
    of_upper = triu(g[..., :k, :k] - adjoint(packed[..., k:, :k]) @ below)
    inner = tril(lower @ of_lower, k=-1) + triu(of_upper @ adjoint(upper))
    square = _solve_right(solve_with("upper", lower, inner), upper)
    whole = concat([square, below], axis=-2) if m > n else concat([square, beside], axis=-1)
    # With unit factors, a substitution only exchanges rows.
    unmoved = broadcast_view(cast(arange_like(m, g)[k:] + 1, pivots.dtype), (*pivots.shape[:-1], m - k))
    return solve_with("substitute_transposed", _identity_like(g), whole, concat([pivots, unmoved], axis=-1))


def qr_vjp(q: Array, r: Array, of_q: Array | None, of_r: Array | None) -> Array:
    """The rule of the reduced or complete QR decomposition of a matrix that is not wide."""
    n = r.shape[-1]
    (q, of_q), r = _leading_columns(q, of_q, n, "qr"), r[..., :n, :]
    inner = _sum_present(
        None if of_r is None else r @ adjoint(triu(of_r[..., :n, :])), None if of_q is None else -adjoint(of_q) @ q
    )
    return _solve_right(_sum_present(of_q, q @ hermitian_from_lower(inner, "qr")), r)


# Spectral decompositions


def _check_basis_invariance(turning: Array, cotangent: Array, caller: str, choice: str) -> None:
    """Wait, and raise unless the part of a cotangent that would turn an arbitrary basis is rounding error."""
    if (
        transposing.get()
    ):  # Forward mode cannot know what will use the basis, and gives the tangent that turns it least.
        return
    turning, size = abs(detach(turning)), sqrt(sum(abs(detach(cotangent)) ** 2, axis=(-2, -1), keepdims=True))
    if any_true(turning > _TURNING_SHARE * size + _TURNING_FLOOR * finfo(size.dtype).eps):
        raise ValueError(
            f"{caller}: the function depends on {choice}, which is arbitrary and has no derivative; "
            "use only what does not change with it, such as projections and absolute values"
        )


def _leading_columns(basis: Array, g: Array | None, n: int, caller: str) -> tuple[Array, Array | None]:
    """The first `n` columns of a unitary matrix, and their cotangent. The others follow them as their complement."""
    first, rest = basis[..., :n], basis[..., n:]
    if g is None or not rest.size:
        return first, g if g is None else g[..., :n]
    turning = adjoint(rest) @ g[..., n:]
    _check_basis_invariance(turning - adjoint(turning), g, caller, "the basis that completes the leading vectors")
    return first, g[..., :n] - rest @ (adjoint(g[..., n:]) @ first)


def _unused_mask(of_values: Array | None, *of_vectors: Array) -> Array:
    """For each value, whether neither it nor its vectors matter."""
    used = [any(g != 0, axis=-2) for g in of_vectors] + ([] if of_values is None else [of_values != 0])
    return ~functools.reduce(operator.or_, used)


def _divide_by_gaps(top: Array, gaps: Array, unused: Array) -> Array:
    """The vectors of equal values have no derivative, and give NaN, unless nothing depends on them."""
    return top / where((gaps == 0) & unused[..., None] & unused[..., None, :], math.inf, gaps)


def _is_noise(turning: Array, values: Array, of_vectors: Sequence[Array]) -> Array:
    """For each pair of values that are equal but for rounding, whether what their gap divides is rounding error too."""
    rounding = _NOISE * finfo(values.dtype).eps
    lengths = sqrt(_sum_present(*(sum(abs(g) ** 2, -2) for g in of_vectors)))
    equal = abs(values[..., None, :] - values[..., None]) < rounding * max(abs(values), -1)[..., None, None]
    return equal & (abs(turning) < rounding * (lengths[..., None, :] + lengths[..., None]))


def _spectral_cotangent(turning: Array, values: Array, of_values: Array | None, *of_vectors: Array) -> Array:
    """A cotangent in the basis of the vectors: that of the values on the diagonal, and elsewhere over their gaps."""
    gaps, on_diagonal = (
        conjugate_if_complex(values[..., None, :] - values[..., None]),
        identity_mask(turning.shape, turning),
    )
    gaps = where(_is_noise(turning, values, of_vectors), math.nan, gaps)
    quotients = _divide_by_gaps(turning, gaps, _unused_mask(of_values, *of_vectors))
    return where(on_diagonal, 0 if of_values is None else of_values[..., None], quotients)


def _phases(turning: Array) -> Array:
    return imag(diagonal(turning))[..., None, :]


def _is_complex(x: Array) -> bool:
    return dtypes.kind(x.dtype) == "c"


def eigh_vjp(values: Array, v: Array, of_values: Array | None, of_v: Array | None) -> Array:
    """The rule of the eigendecomposition of a Hermitian matrix."""
    if of_v is None:
        assert of_values is not None
        return (v * of_values[..., None, :]) @ adjoint(v)
    turning = adjoint(v) @ of_v
    if _is_complex(v):
        _check_basis_invariance(_phases(turning), of_v, "eigh", "the phase of a complex eigenvector")
    return v @ _spectral_cotangent((turning - adjoint(turning)) / 2, values, of_values, of_v) @ adjoint(v)


def eig_vjp(is_real: bool, values: Array, v: Array, of_values: Array | None, of_v: Array | None) -> Array:
    """The rule of the general eigendecomposition."""
    if of_v is None:
        assert of_values is not None
        right = of_values[..., None] * adjoint(v)
    else:
        turning = adjoint(v) @ of_v
        phases = where(imag(values)[..., None, :] == 0, 0, _phases(turning)) if is_real else _phases(turning)
        _check_basis_invariance(phases, of_v, "eig", "the phase of a complex eigenvector")
        # The vectors keep their length.
        turning = turning - (adjoint(v) @ v) * real(diagonal(turning))[..., None, :]
        right = _spectral_cotangent(turning, values, of_values, of_v) @ adjoint(v)
    return solve_by_lu(adjoint(v), right)[0]


def solve_by_lu(a: Array, b: Array) -> tuple[Array, Array]:
    """The solutions and statuses of general systems, whose LU factors serve every derivative."""
    factors, pivots, status = factorize("lu", [detach(a)], a.dtype)
    return solve_with("substitute", factors, b, pivots, matrix=a), status


def svd_vjp(u: Array, s: Array, vh: Array, of_u: Array | None, of_s: Array | None, of_vh: Array | None) -> Array:
    """The rule of the singular value decomposition of a matrix that is not wide."""
    n = s.shape[-1]
    u, of_u = _leading_columns(u, of_u, n, "svd")
    if of_u is None and of_vh is None:
        assert of_s is not None
        return (u * of_s[..., None, :]) @ vh
    of_u, of_v = zeros_like(u) if of_u is None else of_u, zeros_like(vh) if of_vh is None else adjoint(of_vh)
    left, right, unused = adjoint(u) @ of_u, vh @ of_v, _unused_mask(of_s, of_u, of_v)
    together, against = ((part - adjoint(part)) / 2 for part in (left + right, left - right))
    if _is_complex(u):
        both = concat([of_u, of_v], axis=-2)
        _check_basis_invariance(_phases(together), both, "svd", "the phase of a pair of complex singular vectors")
    sums = s[..., None] + s[..., None, :]
    sums = sums if _is_complex(u) else where(identity_mask(sums.shape, s), 1, sums)
    result = u @ (_spectral_cotangent(together, s, of_s, of_u, of_v) + _divide_by_gaps(against, sums, unused))
    if u.shape[-2] > n:
        result = result + (of_u - u @ left) / where((s == 0) & unused, math.inf, s)[..., None, :]
    return result @ vh
