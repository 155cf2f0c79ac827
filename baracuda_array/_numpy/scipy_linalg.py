"""SciPy's functions that keep a matrix's factors, and solve with factors and triangles."""

import warnings

from .._array.arguments import as_index_array
from .._array.array import Array, ArrayLike
from .._array.record import arange_like, cast, clone
from .._array.transfer import as_arrays
from .._core import dtypes
from .._primitives.gather_scatter.gather import take_slices
from .._standard.adjoints import call_with_vjp, lu_vjp
from .._standard.elementwise import clip, conjugate_if_complex, isfinite
from .._standard.matrices import adjoint, as_matrices, cast_back, diagonal, to_working_dtype
from .._standard.searching import where
from .._standard.solving import LinearSystem, check_status, cholesky_factor, solve_with_status
from .._standard.utility import any, any_true
from .pivoted_factors import lu_with_status
from .triangular import substitute

__all__ = ["cho_factor", "cho_solve", "lu_factor", "lu_solve", "solve_triangular"]


_OPERATIONS: dict[int | str, str] = {0: "N", 1: "T", 2: "C", "N": "N", "T": "T", "C": "C"}


def _as_trans(trans: int | str, caller: str) -> str:
    if trans not in list(_OPERATIONS):
        raise ValueError(f"{caller}: trans must be 0, 1 or 2, or 'N', 'T' or 'C', got {trans!r}")
    return _OPERATIONS[trans]


def _check_finite(wanted: bool, a: Array, b: Array | None, caller: str) -> None:
    if wanted and any_true(any(~isfinite(a)) if b is None else any(~isfinite(a)) | any(~isfinite(b))):
        raise ValueError(f"{caller}: an array holds an infinity or a NaN; remove it, or pass check_finite=False")


def _check_pair(factors: object, caller: str, maker: str) -> None:
    if not isinstance(factors, tuple | list) or len(factors) != 2:
        raise TypeError(
            f"{caller}: the first argument must be the pair that {maker} gives, got {type(factors).__name__}"
        )


def _solve(routine: str, a: Array, b: Array, *others: Array) -> Array:
    return solve_with_status(routine, a, b, *others)[0] if b.size else clone(b)


def lu_factor(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Array, Array]:
    """L, without its unit diagonal, and U in one matrix, and the int32 pivots: row `i` was exchanged with `piv[i]`.

    Waits for the device, and gives SciPy's LinAlgWarning if a matrix is singular.

    >>> factors = xp.linalg.lu_factor(xp.asarray([[0.0, 2.0], [4.0, 1.0]]))
    >>> print(xp.linalg.lu_solve(factors, xp.asarray([2.0, 9.0])))
    [2. 1.]
    """
    a = as_matrices(a, "lu_factor")
    _check_finite(check_finite, a, None, "lu_factor")
    wide = to_working_dtype(a)
    factors, pivots, status = call_with_vjp("lu_factor", [wide], lambda: lu_with_status(wide), lu_vjp)
    if any_true(status):
        from scipy.linalg import LinAlgWarning

        warnings.warn("lu_factor: a matrix is singular, and its U has a zero on the diagonal", LinAlgWarning, 2)
    return cast_back(factors, a.dtype), pivots - 1


def lu_solve(
    lu_and_piv: tuple[ArrayLike, ArrayLike], b: ArrayLike, trans: int | str = 0, overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:  # fmt: skip
    """The solution of `a @ x = b` from `lu_factor(a)`; for `trans` 1 with the transpose of `a`, for 2 its adjoint.

    Waits for the device only to `check_finite`, which looks at `b`. A bad pivot raises as a bad index does.
    """
    _check_pair(lu_and_piv, "lu_solve", "lu_factor")
    factors, pivots, b = as_arrays((*lu_and_piv, b), "lu_solve")
    system, operation = LinearSystem.from_operands(factors, b, "lu_solve"), _as_trans(trans, "lu_solve")
    pivots, n = as_index_array(pivots, "the pivots", "lu_solve"), factors.shape[-1]
    if pivots.shape != factors.shape[:-1]:
        raise ValueError(f"lu_solve: the pivots must have shape {factors.shape[:-1]}, got {pivots.shape}")
    _check_finite(check_finite, b, None, "lu_solve")
    # The gather reports a bad pivot, and the clip keeps the library, which trusts them, inside its matrices.
    rows = take_slices(arange_like(n, factors), where(pivots < 0, n, pivots), 0, f"lu_solve's pivots for {n} rows")
    rows = cast(clip(rows + 1, 1, n), dtypes.int32)
    routine = "substitute" if operation == "N" else "substitute_transposed"
    if operation == "C":
        return system.to_result(conjugate_if_complex(_solve(routine, system.a, conjugate_if_complex(system.b), rows)))
    return system.to_result(_solve(routine, system.a, system.b, rows))


def solve_triangular(
    a: ArrayLike, b: ArrayLike, trans: int | str = 0, lower: bool = False, unit_diagonal: bool = False,
    overwrite_b: bool = False, check_finite: bool = True,
) -> Array:  # fmt: skip
    """The solution of `a @ x = b` for the upper or `lower` triangle of `a`; with `trans` 1 or "T" for its transpose,
    with 2 or "C" for its adjoint. With `unit_diagonal` the diagonal is taken to be ones.

    Waits for the device, and raises LinAlgError for a zero on the diagonal.

    >>> print(xp.linalg.solve_triangular(xp.asarray([[2.0, 0.0], [1.0, 1.0]]), xp.asarray([4.0, 5.0]), lower=True))
    [2. 3.]
    """
    system, operation = LinearSystem.from_operands(a, b, "solve_triangular"), _as_trans(trans, "solve_triangular")
    a = system.a
    _check_finite(check_finite, a, system.b, "solve_triangular")
    if not unit_diagonal:
        check_status(any(diagonal(a) == 0, axis=-1), "solve_triangular", "is singular")
    if operation != "N":
        a, lower = adjoint(a) if operation == "C" else a.mT, not lower
    return system.to_result(substitute(a, system.b, lower=bool(lower), unit=bool(unit_diagonal)))


def cho_factor(
    a: ArrayLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, bool]:
    """The upper or `lower` Cholesky factor, from that triangle of `a`, and `lower`: the pair that `cho_solve` takes.

    Waits for the device, and raises LinAlgError if a matrix is not positive definite.
    """
    a = as_matrices(a, "cho_factor", square=True)
    _check_finite(check_finite, a, None, "cho_factor")
    return cholesky_factor(a, "cho_factor", upper=not lower), lower


def cho_solve(
    c_and_lower: tuple[ArrayLike, bool], b: ArrayLike, overwrite_b: bool = False, check_finite: bool = True
) -> Array:
    """The solution of `a @ x = b` from `cho_factor(a)`. Waits for the device only to `check_finite`."""
    _check_pair(c_and_lower, "cho_solve", "cho_factor")
    system = LinearSystem.from_operands(c_and_lower[0], b, "cho_solve")
    _check_finite(check_finite, system.a, system.b, "cho_solve")
    lower = system.a if c_and_lower[1] else adjoint(system.a)
    return system.to_result(substitute(adjoint(lower), substitute(lower, system.b, lower=True), lower=False))
