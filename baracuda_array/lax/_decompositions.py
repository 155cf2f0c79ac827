"""The factorisations of `lax.linalg`, which are those of `linalg` under JAX's arguments."""

from .._array.array import Array, ArrayLike
from .._array.checks import require
from .._array.record import cast
from .._core import dtypes
from .._core.arguments import as_bool, as_integer, as_integers
from .._layers.catalog import listed
from .._numpy import reflectors
from .._numpy.pivoted_factors import packed_lu, to_permutation
from .._primitives.linalg.op import OPS
from .._primitives.pivoting.op import PERMUTATION
from .._standard import decompositions, solving
from .._standard.matrices import adjoint, as_matrices, cast_back, to_working_dtype
from ._arguments import INEXACT, INTEGERS, as_operand, as_operands

__all__ = ["cholesky", "eigh", "householder_product", "lu", "lu_pivots_to_permutation", "ormqr", "qr", "svd"]


def _as_stack(x: ArrayLike, caller: str, *, square: bool = False) -> Array:
    return as_matrices(as_operand(x, INEXACT, "x", caller), caller, square=square)


def _as_hermitian(x: ArrayLike, symmetrize: bool, caller: str) -> Array:
    x = _as_stack(x, caller, square=True)
    return x / 2 + adjoint(x) / 2 if as_bool(symmetrize, "symmetrize_input", caller) else x


def _as_subset(subset: tuple[int, int] | None, count: int, caller: str) -> slice:
    ends = (0, count) if subset is None else as_integers(subset, "subset_by_index", caller)
    if subset is not None and not (len(ends) == 2 and 0 <= ends[0] < ends[1] <= count):
        raise ValueError(f"{caller}: subset_by_index must be (start, end) within {count} values, got {subset}")
    return slice(*ends)


@listed("inexact", "x", (OPS["cholesky"],))
def cholesky(x: ArrayLike, *, symmetrize_input: bool = True) -> Array:
    """The lower triangular L with `x = L @ conj(L).mT`.

    Args:
        x: a stack of positive definite matrices.
        symmetrize_input: whether to take the mean of `x` and its adjoint. Otherwise the lower triangle is read.

    Returns:
        L, of the shape of `x`.

    >>> print(xp.lax.linalg.cholesky(xp.asarray([[4.0, 1.0], [3.0, 10.0]])))
    [[2. 0.]
     [1. 3.]]
    """
    return solving.cholesky(_as_hermitian(x, symmetrize_input, "cholesky"))


@listed("inexact", "x", (OPS["eigh"],))
def eigh(
    x: ArrayLike, *, lower: bool = True, symmetrize_input: bool = True, sort_eigenvalues: bool = True,
    subset_by_index: tuple[int, int] | None = None,
) -> tuple[Array, Array]:  # fmt: skip
    """The eigendecomposition of Hermitian matrices.

    Args:
        x: a stack of square matrices.
        lower: whether the lower triangle is read, and not the upper.
        symmetrize_input: whether to take the mean of `x` and its adjoint first.
        sort_eigenvalues: False permits any order, and gets the ascending one too.
        subset_by_index: the start and the end of the eigenvalues to keep. All are computed.

    Returns:
        The eigenvectors as columns, and then the eigenvalues.

    >>> print(xp.lax.linalg.eigh(xp.asarray([[2.0, 1.0], [1.0, 2.0]]))[1])
    [1. 3.]
    """
    x = _as_hermitian(x, symmetrize_input, "eigh")
    as_bool(sort_eigenvalues, "sort_eigenvalues", "eigh")
    kept = _as_subset(subset_by_index, x.shape[-1], "eigh")
    values, vectors = decompositions.eigh(x, "L" if as_bool(lower, "lower", "eigh") else "U")
    return vectors[..., kept], values[..., kept]


@listed("inexact", "a, taus", (OPS["reflect"],))
def householder_product(a: ArrayLike, taus: ArrayLike) -> Array:
    """`linalg.householder_product`: the first columns of a product of reflectors.

    Args:
        a: the reflectors, below the diagonals of matrices that are not wide.
        taus: their scales.

    Returns:
        An array of the shape of `a`.

    >>> print(xp.lax.linalg.householder_product(xp.ones((1, 1)), xp.asarray([2.0])))
    [[-1.]]
    """
    return reflectors.householder_product(*as_operands((a, taus), INEXACT, "householder_product"))


@listed("inexact", "a, taus, c")
def ormqr(a: ArrayLike, taus: ArrayLike, c: ArrayLike, *, left: bool = True, transpose: bool = False) -> Array:
    """`linalg.ormqr`: the product of matrices with Q, which is given by its reflectors.

    Args:
        a: the reflectors.
        taus: their scales.
        c: the matrices.
        left: whether Q is the left factor.
        transpose: whether to take the adjoint of Q.

    Returns:
        An array of the shape of `c`.

    >>> print(xp.lax.linalg.ormqr(xp.ones((1, 1)), xp.asarray([2.0]), xp.asarray([[3.0, 4.0]])))
    [[-3. -4.]]
    """
    a, taus, c = as_operands((a, taus, c), INEXACT, "ormqr")
    return reflectors.ormqr(a, taus, c, left, transpose)


@listed("inexact", "x", (OPS["lu"], PERMUTATION))
def lu(x: ArrayLike) -> tuple[Array, Array, Array]:
    """The LU factorisation with partial pivoting. It waits for the device only where `linalg.lu` does.

    Args:
        x: a stack of matrices, which may be singular.

    Returns:
        L, without its unit diagonal, and U in one matrix; the int32 pivots, where row `i` was exchanged with
        `pivots[i]`; and the int32 permutation, for which `x[permutation]` is `L @ U`.

    >>> print(*xp.lax.linalg.lu(xp.asarray([[1.0, 2.0], [2.0, 2.0]]))[1:])
    [1 1] [1 0]
    """
    x = _as_stack(x, "lu")
    packed, pivots = packed_lu(to_working_dtype(x), "lu")
    return cast_back(packed, x.dtype), (pivots := pivots - 1), to_permutation(pivots, x.shape[-2])


@listed("integers", "", (PERMUTATION,))
def lu_pivots_to_permutation(pivots: ArrayLike, permutation_size: int) -> Array:
    """The permutation that the pivots of `lu` make.

    Args:
        pivots: a stack of lists. One that is out of range raises ValueError, as a bad index raises IndexError.
        permutation_size: the number of rows, which is at least that of the pivots.

    Returns:
        An int32 array of shape (..., permutation_size).

    >>> print(xp.lax.linalg.lu_pivots_to_permutation(xp.asarray([2, 2]), 3))
    [2 0 1]
    """
    caller = "lu_pivots_to_permutation"
    pivots, size = (
        as_operand(pivots, INTEGERS, "pivots", caller),
        as_integer(permutation_size, "permutation_size", caller),
    )
    if not pivots.ndim or not pivots.shape[-1] <= size < 2**31:
        raise ValueError(
            f"{caller}: the pivots need a last axis of at most permutation_size elements, and that must be below "
            f"2 ** 31; got shape {pivots.shape} and {size}"
        )
    wide = cast(pivots, dtypes.int64)
    message = f"{caller}: a pivot is out of range for {size} rows"
    return require((wide >= 0) & (wide < size), message, to_permutation(pivots, size), together=False)


@listed("inexact", "x", (OPS["qr"],))
def qr(x: ArrayLike, *, pivoting: bool = False, full_matrices: bool = True) -> tuple[Array, Array]:
    """The QR decomposition.

    Args:
        x: a stack of matrices.
        pivoting: only False is offered.
        full_matrices: whether Q is square. Otherwise it has no more columns than `x`.

    Returns:
        Q, with orthonormal columns, and the upper triangular R.

    >>> [part.shape for part in xp.lax.linalg.qr(xp.ones((5, 3)))]
    [(5, 5), (5, 3)]
    """
    if as_bool(pivoting, "pivoting", "qr"):
        raise NotImplementedError("qr: pivoting is not offered; svd reveals the rank")
    return decompositions.qr(
        _as_stack(x, "qr"), "complete" if as_bool(full_matrices, "full_matrices", "qr") else "reduced"
    )


@listed("inexact", "x", (OPS["svd"],))
def svd(
    x: ArrayLike, *, full_matrices: bool = True, compute_uv: bool = True, subset_by_index: tuple[int, int] | None = None
) -> Array | tuple[Array, Array, Array]:
    """The singular value decomposition.

    Args:
        x: a stack of matrices.
        full_matrices: whether U and Vh are square. Otherwise they have a vector for each singular value.
        compute_uv: whether to give the vectors.
        subset_by_index: the start and the end of the values to keep, without `full_matrices`. All are computed.

    Returns:
        U, the descending singular values and Vh; or the values alone.

    >>> print(xp.lax.linalg.svd(xp.asarray([[0.0, 2.0], [3.0, 0.0]]), compute_uv=False))
    [3. 2.]
    """
    x, full = _as_stack(x, "svd"), as_bool(full_matrices, "full_matrices", "svd")
    kept = _as_subset(subset_by_index, min(x.shape[-2:]), "svd")
    if not as_bool(compute_uv, "compute_uv", "svd"):
        return decompositions.svdvals(x)[..., kept]
    if full and kept != slice(0, min(x.shape[-2:])):
        raise ValueError("svd: subset_by_index needs full_matrices=False")
    u, s, vh = decompositions.svd(x, full)
    return (u, s, vh) if full else (u[..., kept], s[..., kept], vh[..., kept, :])
