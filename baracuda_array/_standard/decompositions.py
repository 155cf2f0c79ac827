"""The QR, eigenvalue and singular value decompositions of the linear algebra extension."""

import contextlib
import functools
from typing import Literal, NamedTuple, overload

from numpy.linalg import LinAlgError

from .._array.array import Array, ArrayLike
from .._array.bind import bind
from .._array.record import all_examples, cast, clone
from .._array.replay import replay
from .._array.tape import requires_grad
from .._core import dtypes
from .._core.arguments import as_choice
from .._core.dtypes import working_dtype
from .._primitives.linalg.op import factorize
from .._primitives.linalg.small.descriptor import NOT_FINITE
from .._primitives.linalg.small.op import small_op
from .._primitives.matmul.op import matmul
from . import adjoints
from .creation import tril, triu
from .elementwise import imag, isfinite, sqrt
from .indexing import take_along_axis
from .manipulation import concat, roll
from .matrices import adjoint, as_matrices, cast_back, hermitian_from_lower, identity_mask, to_working_dtype
from .searching import where
from .solving import check_status
from .sorting import argsort
from .tall import has_few_columns, is_tall, suits_tree, tall_qr, without_tf32
from .utility import any, any_true

__all__ = ["eig", "eigh", "eigvals", "eigvalsh", "qr", "svd", "svdvals"]


#: A matrix of so many elements, and so many times taller than wide, is worth decomposing through its Gram matrix.
_GRAM_ELEMENTS, _TALL = 1 << 16, 8
#: Up to this condition number, its square times float64's rounding stays below one unit of float32.
_GRAM_CONDITION = 5e3
_NO_CONVERGENCE, _HAS_NONFINITE = "did not converge", "holds an infinity or a NaN"


class QRResult(NamedTuple):
    """A matrix is `Q @ R`."""

    Q: Array
    R: Array


class EigResult(NamedTuple):
    """Column `i` of the eigenvectors, which has length one, belongs to eigenvalue `i`."""

    eigenvalues: Array
    eigenvectors: Array


class SVDResult(NamedTuple):
    """A matrix is `U @ diag(S) @ Vh`."""

    U: Array
    S: Array
    Vh: Array


def upper_factor(x: Array) -> Array:
    """R of the reduced QR decomposition, in the working dtype, without the work of forming Q."""
    if suits_tree(x):
        return tall_qr(x, q=False)[0]
    return triu(factorize("qr", [x], working_dtype(x.dtype))[0][..., : min(x.shape[-2:]), :])


@overload
def qr(x: ArrayLike, /, mode: Literal["reduced", "complete"] = ...) -> QRResult: ...
@overload
def qr(x: ArrayLike, /, mode: Literal["r"]) -> Array: ...
def qr(x: ArrayLike, /, mode: Literal["reduced", "complete", "r"] = "reduced") -> QRResult | Array:
    """Q with orthonormal columns and upper triangular R. For M rows and N columns, Q has min(M, N) columns, or M
    if `mode` is "complete". The mode "r" gives the reduced R alone.

    >>> [part.shape for part in xp.linalg.qr(xp.ones((5, 3)))]
    [(5, 3), (3, 3)]
    """
    x = as_matrices(x, "qr")
    as_choice(mode, ("reduced", "complete", "r"), "mode", "qr")
    if mode == "r":
        return qr(x).R if requires_grad(x) or is_tall(x.mT) else cast_back(upper_factor(x), x.dtype)
    (*batch, m, n), dtype = x.shape, working_dtype(x.dtype)
    if m < n and (requires_grad(x) or is_tall(x.mT)):
        wide = to_working_dtype(x)
        q, r = qr(wide[..., :m])
        with without_tf32():
            r = concat([r, matmul(adjoint(q), wide[..., m:])], axis=-1)
        return QRResult(cast_back(q, x.dtype), cast_back(r, x.dtype))
    if requires_grad(x):
        wide = to_working_dtype(x)
        q, r = adjoints.call_with_vjp("qr", [wide], lambda: qr(wide, mode), adjoints.qr_vjp)
        return QRResult(cast_back(q, x.dtype), cast_back(r, x.dtype))
    if mode == "reduced" and suits_tree(x):
        r, q = tall_qr(x, q=True)
        return QRResult(cast_back(q, x.dtype), cast_back(r, x.dtype))
    k = min(m, n)
    width = m if mode == "complete" else k
    packed, scales, _ = factorize("qr", [x], dtype)
    unit = identity_mask((*batch, m, width), x)
    if not x.size:
        q = clone(unit, dtype, row_major=True)
    else:
        start = packed[..., :k] if width == k else concat([packed, unit[..., k:]], axis=-1)
        q = factorize("reflect", [start, scales], dtype, k)[0]
    return QRResult(cast_back(q, x.dtype), cast_back(triu(packed[..., :width, :]), x.dtype))


def _has_nonfinite(x: Array) -> Array:
    """The iterative routines give no one answer to such input, and some do not end."""
    return any(~isfinite(x), axis=(-2, -1))


def _iterate_by_library(routine: str, x: Array, width: int) -> list[Array]:
    """With its bad elements set aside, a matrix can be checked afterwards, and the call waits only once."""
    *results, status = factorize(routine, [where(isfinite(x), x, False)], x.dtype, width)
    return [*results, where(replay(_has_nonfinite, (), x), NOT_FINITE, status != 0)]


def _check_iterated(status: Array, caller: str) -> None:
    if any_true(status):
        check_status(status == NOT_FINITE, caller, _HAS_NONFINITE)
        check_status(status, caller, _NO_CONVERGENCE)


def _eigh_by_library(x: Array, *, width: int) -> tuple[Array, ...]:
    vectors, values, status = _iterate_by_library("eigh", tril(x), width)
    if all_examples(x).size <= x.shape[-1] ** 2:
        return values, vectors, status
    # The batched routine can leave values that repeat out of order, by a rounding.
    order = argsort(values)
    vectors = take_along_axis(vectors, order[..., None, :]) if width else vectors
    return take_along_axis(values, order), vectors, status


def _svd_by_library(x: Array, *, width: int) -> tuple[Array, ...]:
    _, s, u, vh, status = _iterate_by_library("svd", x, width)
    return u if x.size else clone(identity_mask((*x.shape[:-1], width), x), x.dtype, row_major=True), s, vh, status


_EIGH, _SVD = small_op("eigh", _eigh_by_library), small_op("svd", _svd_by_library)


def _eigh(x: ArrayLike, triangle: str, vectors: bool, caller: str) -> EigResult:
    x = as_matrices(x, caller, square=True)
    as_choice(triangle, ("L", "U", "l", "u"), "UPLO", caller)
    x = adjoint(x) if triangle in "Uu" else x
    if requires_grad(x):
        whole = hermitian_from_lower(to_working_dtype(x), caller)
        parts = adjoints.call_with_vjp(caller, [whole], lambda: _eigh(whole, "L", True, caller), adjoints.eigh_vjp)
        return EigResult(*(cast_back(part, x.dtype) for part in parts))
    values, v, status = bind(_EIGH, to_working_dtype(x), width=x.shape[-1] if vectors else 0)
    _check_iterated(status, caller)
    return EigResult(cast_back(values, x.dtype), cast_back(v, x.dtype) if vectors else values)


def eigh(x: ArrayLike, /, UPLO: Literal["L", "U"] = "L") -> EigResult:
    """The ascending eigenvalues and the eigenvectors of Hermitian matrices, of which the triangle `UPLO` is read.

    Waits for the device, and raises LinAlgError for an infinity or a NaN.
    """
    return _eigh(x, UPLO, True, "eigh")


def eigvalsh(x: ArrayLike, /, UPLO: Literal["L", "U"] = "L") -> Array:
    """The eigenvalues of `eigh` alone."""
    return _eigh(x, UPLO, False, "eigvalsh").eigenvalues


def _eig(x: ArrayLike, vectors: bool, caller: str) -> EigResult:
    x = as_matrices(x, caller, square=True)
    if requires_grad(x):
        is_real = dtypes.kind(x.dtype) != "c"
        return EigResult(
            *adjoints.call_with_vjp(
                caller, [to_working_dtype(x)], lambda: _eig(x, True, caller), adjoints.eig_vjp, is_real
            )
        )
    check_status(replay(_has_nonfinite, (), x), caller, _HAS_NONFINITE)
    _, values, v, status = factorize("eig", [x], working_dtype(x.dtype), x.shape[-1] if vectors else 0)
    check_status(status, caller, _NO_CONVERGENCE)
    if v.dtype is values.dtype or not v.size:
        return EigResult(values, cast(v, values.dtype) if vectors else v)
    side = imag(values)[..., None, :]
    real_parts = where(side < 0, roll(v, 1, axis=-1), v)
    imaginary_parts = where(side > 0, roll(v, -1, axis=-1), where(side < 0, -v, 0))
    return EigResult(values, real_parts + imaginary_parts * 1j)


def eig(x: ArrayLike, /) -> EigResult:
    """The eigenvalues, in no fixed order, and the right eigenvectors of square matrices. Both are always complex.

    Waits for the device, and raises LinAlgError for an infinity or a NaN.
    """
    return _eig(x, True, "eig")


def eigvals(x: ArrayLike, /) -> Array:
    """The eigenvalues of `eig` alone."""
    return _eig(x, False, "eigvals").eigenvalues


def _try_gram_svd(x: Array, vectors: bool) -> SVDResult | None:
    """The decomposition of tall single-precision matrices from their Gram matrices, if that loses nothing.

    Those are formed in double precision, of whose rounding the squaring costs `cond ** 2`.
    """
    (m, n), dtype = x.shape[-2:], working_dtype(x.dtype)
    if dtypes.real_part(dtype) is not dtypes.float32 or m < _TALL * n or m * n < _GRAM_ELEMENTS or not x.size:
        return None
    if is_tall(x) and has_few_columns(x):
        return None
    wide = cast(x, dtypes.promote((dtype, dtypes.float64)))
    gram = matmul(adjoint(wide), wide)
    if any_true(~isfinite(gram)):
        return None
    v, squares, status = factorize("eigh", [gram], gram.dtype, n if vectors else 0)
    if any_true((status != 0) | (squares[..., 0] * _GRAM_CONDITION**2 <= squares[..., -1])):
        return None
    s, v = sqrt(squares[..., ::-1]), v[..., ::-1]
    u = cast(matmul(wide, v / s[..., None, :]), dtype) if vectors else v
    return SVDResult(u, cast(s, dtypes.float32), cast(adjoint(v), dtype))


def _try_svd_by_qr(x: Array, vectors: bool, caller: str) -> SVDResult | None:
    """The decomposition of tall matrices from that of R. That fails for bad input, or if a length overflows."""
    if is_tall(x):
        q, r = qr(to_working_dtype(x)) if vectors else (x, upper_factor(x))
        with contextlib.suppress(LinAlgError), without_tf32():
            u, s, vh = compute_svd(r, caller, vectors=vectors)
            return SVDResult(matmul(q, u) if vectors else u, s, vh)
    return None


def compute_svd(x: Array, caller: str, *, vectors: bool = False, full: bool = False) -> SVDResult:
    """The singular value decomposition in the working dtype. Without `vectors`, only S means anything."""
    m, n = x.shape[-2:]
    if m < n:
        u, s, vh = compute_svd(x.mT, caller, vectors=vectors, full=full)
        return SVDResult(vh.mT, s, u.mT)
    if requires_grad(x):
        compute = functools.partial(compute_svd, x, caller, vectors=True, full=full)
        return SVDResult(*adjoints.call_with_vjp(caller, [to_working_dtype(x)], compute, adjoints.svd_vjp))
    if not (vectors and full) and (result := _try_gram_svd(x, vectors) or _try_svd_by_qr(x, vectors, caller)):
        return result
    u, s, vh, status = bind(_SVD, to_working_dtype(x), width=0 if not vectors else m if full else n)
    _check_iterated(status, caller)
    return SVDResult(u, s, vh) if vectors else SVDResult(x, s, x)


@overload
def svd(
    x: ArrayLike, /, full_matrices: bool = ..., compute_uv: Literal[True] = ..., hermitian: bool = ...
) -> SVDResult: ...
@overload
def svd(x: ArrayLike, /, full_matrices: bool, compute_uv: Literal[False], hermitian: bool = ...) -> Array: ...
@overload
def svd(x: ArrayLike, /, *, compute_uv: Literal[False], hermitian: bool = ...) -> Array: ...
def svd(
    x: ArrayLike, /, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> SVDResult | Array:
    """Unitary U and Vh, and the descending singular values S. Without `full_matrices`, U keeps only one column and
    Vh one row for each singular value. Without `compute_uv` the result is S alone. With `hermitian` only the lower
    triangle is read.

    Waits for the device, and raises LinAlgError for an infinity or a NaN.

    >>> [part.shape for part in xp.linalg.svd(xp.ones((5, 3)), full_matrices=False)]
    [(5, 3), (3,), (3, 3)]
    """
    x = hermitian_from_lower(x, "svd") if hermitian else as_matrices(x, "svd")
    if not compute_uv:
        return cast_back(compute_svd(x, "svd").S, x.dtype)
    return SVDResult(*(cast_back(part, x.dtype) for part in compute_svd(x, "svd", vectors=True, full=full_matrices)))


def svdvals(x: ArrayLike, /) -> Array:
    """The singular values of `svd` alone."""
    x = as_matrices(x, "svdvals")
    return cast_back(compute_svd(x, "svdvals").S, x.dtype)
