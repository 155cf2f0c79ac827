"""The triangular and tridiagonal solvers of `lax.linalg`."""

from .._array.array import Array, ArrayLike
from .._array.bind import bind
from .._array.record import arange_like, clone
from .._core.arguments import as_bool
from .._layers.catalog import listed
from .._numpy.triangular import substitute
from .._primitives.linalg.op import OPS
from .._primitives.substitution.op import SUBSTITUTION
from .._primitives.tridiagonal.op import TRIDIAGONAL
from .._standard.adjoints import call_with_vjp
from .._standard.elementwise import conjugate_if_complex
from .._standard.manipulation import roll
from .._standard.matrices import as_matrices, cast_back, to_working_dtype
from .._standard.searching import where
from .._standard.statistical import sum
from ._arguments import INEXACT, as_operands

__all__ = ["triangular_solve", "tridiagonal_solve"]


@listed("inexact", "a, b", (SUBSTITUTION, OPS["lower"]))
def triangular_solve(
    a: ArrayLike, b: ArrayLike, *, left_side: bool = False, lower: bool = False, transpose_a: bool = False,
    conjugate_a: bool = False, unit_diagonal: bool = False,
) -> Array:  # fmt: skip
    """The solution of `x @ a = b`, or of `a @ x = b`, for triangular matrices. It does not wait for the device.

    Args:
        a: a stack of square matrices. A zero on a diagonal gives infinities or NaN.
        b: matrices or vectors, with the same leading axes.
        left_side: whether `a` is the left factor.
        lower: whether the lower triangle of `a` is read, and not the upper.
        transpose_a: whether that triangle is then transposed.
        conjugate_a: whether it is conjugated.
        unit_diagonal: whether the diagonal is taken to be ones.

    Returns:
        `x`, of the shape of `b`.

    >>> a = xp.asarray([[2.0, 0.0], [1.0, 1.0]])
    >>> print(xp.lax.linalg.triangular_solve(a, xp.asarray([4.0, 5.0]), left_side=True, lower=True))
    [2. 3.]
    """
    caller = "triangular_solve"
    a, b = as_operands((a, b), INEXACT, caller)
    a = as_matrices(a, caller, square=True)
    left, lower = as_bool(left_side, "left_side", caller), as_bool(lower, "lower", caller)
    vector = b.ndim == a.ndim - 1
    sides = b[..., None] if vector else b if left or b.ndim < 2 else b.mT
    if sides.shape[:-1] != a.shape[:-1]:
        raise TypeError(
            f"{caller}: for matrices of shape {a.shape}, b must have the same leading axes and {a.shape[-1]} "
            f"{'rows' if left else 'columns'}, got {b.shape}"
        )
    a = conjugate_if_complex(a) if as_bool(conjugate_a, "conjugate_a", caller) else a
    if as_bool(transpose_a, "transpose_a", caller) == left:
        a, lower = a.mT, not lower
    unit = as_bool(unit_diagonal, "unit_diagonal", caller)
    x = cast_back(substitute(to_working_dtype(a), to_working_dtype(sides), lower=lower, unit=unit), b.dtype)
    return x[..., 0] if vector else x if left else x.mT


def _solve_tridiagonal(below: Array, diagonal: Array, above: Array, b: Array) -> Array:
    given = below, diagonal, above, b
    return call_with_vjp("tridiagonal_solve", given, lambda: bind(TRIDIAGONAL, *given), _tridiagonal_vjp, *given[:3])[0]


def _tridiagonal_vjp(below: Array, diagonal: Array, above: Array, x: Array, g: Array) -> tuple[Array, ...]:
    below, diagonal, above = map(conjugate_if_complex, (roll(above, 1, axis=-1), diagonal, roll(below, -1, axis=-1)))
    of_b = _solve_tridiagonal(below, diagonal, above, g)
    rows, x = arange_like(x.shape[-2], x), conjugate_if_complex(x)
    of_below, of_diagonal, of_above = (-sum(of_b * roll(x, shift, axis=-2), axis=-1) for shift in (1, 0, -1))
    return where(rows > 0, of_below, 0), of_diagonal, where(rows < len(rows) - 1, of_above, 0), of_b


@listed("inexact", "dl, d, du, b", (TRIDIAGONAL,))
def tridiagonal_solve(dl: ArrayLike, d: ArrayLike, du: ArrayLike, b: ArrayLike) -> Array:
    """The solution of `a @ x = b` for tridiagonal matrices. It does not wait for the device.

    It is stable without diagonal dominance. A singular matrix gives infinities, NaN or huge numbers.

    Args:
        dl: `dl[..., i]` is `a[..., i, i - 1]`. The first is not read.
        d: the diagonals, of the same shape (..., M).
        du: `du[..., i]` is `a[..., i, i + 1]`. The last is not read.
        b: the right-hand sides, of shape (..., M, K).

    Returns:
        `x`, of the shape of `b`.

    >>> ones = xp.ones(2)
    >>> print(xp.lax.linalg.tridiagonal_solve(ones, 0 * ones, ones, xp.asarray([[3.0], [4.0]])))
    [[4.]
     [3.]]
    """
    dl, d, du, b = operands = as_operands((dl, d, du, b), INEXACT, "tridiagonal_solve")
    if not (d.ndim and dl.shape == d.shape == du.shape == b.shape[:-1]):
        raise TypeError(
            "tridiagonal_solve: the diagonals must have one shape (..., M), and b (..., M, K), got "
            f"{dl.shape}, {d.shape}, {du.shape} and {b.shape}"
        )
    return cast_back(_solve_tridiagonal(*map(to_working_dtype, operands)), b.dtype) if b.size else clone(b)
