"""PyTorch's factorisations with pivots: P L U, and L D L' of a symmetric or Hermitian matrix."""

from collections.abc import Sequence
from typing import NamedTuple

from .._array.arguments import as_index_array
from .._array.array import Array, ArrayLike, broadcast_view
from .._array.bind import bind
from .._array.checks import require
from .._array.record import all_examples, arange_like, cast, clone, constant, context_of
from .._array.replay import replay
from .._array.transfer import as_arrays
from .._core import dtypes
from .._core.arguments import as_bool
from .._core.scope import open_capture, without_jit
from .._primitives.linalg.op import factorize
from .._primitives.linalg.small.op import small_op
from .._primitives.pivoting.op import LDL, LU, PERMUTATION
from .._standard.adjoints import call_with_vjp, lu_vjp
from .._standard.creation import tril, triu
from .._standard.elementwise import clip, conjugate_if_complex
from .._standard.indexing import take_along_axis
from .._standard.manipulation import concat, roll
from .._standard.matrices import as_matrices, cast_back, diagonal, identity_mask, to_working_dtype
from .._standard.searching import where
from .._standard.solving import LinearSystem, _check_solved
from .._standard.statistical import cumulative_sum
from .._standard.utility import any_true
from .triangular import substitute, with_unit_diagonal

__all__ = ["ldl_factor", "ldl_solve", "lu"]


#: Without pivots, a matrix that has more rows or columns than this is split, so that products do most of the work.
SPLIT_ORDER = 128


class LUResult(NamedTuple):
    """A matrix is `P @ L @ U`."""

    P: Array
    L: Array
    U: Array


class LDLResult(NamedTuple):
    """The factors and pivots of LAPACK's sytrf or hetrf, for the lower triangle."""

    LD: Array
    pivots: Array


def to_permutation(pivots: Array, size: int) -> Array:
    """The int32 numbers up to `size`, after each place `k` in turn is exchanged with `pivots[..., k]`."""
    if not pivots.size:
        return clone(broadcast_view(arange_like(size, pivots), (*pivots.shape[:-1], size)), dtypes.int32)
    return bind(PERMUTATION, cast(pivots, dtypes.int32), size=size)[0]


def _eliminate_in_order(a: Array) -> Array:
    """Both factors in one matrix, with no exchange of rows."""
    if max(a.shape[-2:]) <= SPLIT_ORDER:
        return bind(LU, a)[0]
    k = min(*a.shape[-2:], max(a.shape[-2:]) // 2)
    corner = _eliminate_in_order(a[..., :k, :k])
    beside = substitute(corner, a[..., :k, k:], lower=True, unit=True)
    below = substitute(corner.mT, a[..., k:, :k].mT, lower=True).mT
    rest = a[..., k:, k:] - below @ beside
    rest = _eliminate_in_order(rest) if rest.size else rest
    return concat([concat([corner, beside], axis=-1), concat([below, rest], axis=-1)], axis=-2)


def _lu_by_library(a: Array) -> Sequence[Array]:
    """A stack of square matrices can go to cuBLAS, whose factors of a singular one are wrong."""
    m, n = a.shape[-2:]
    if m != n or context_of(a).on_host or all_examples(a).size <= n * n:
        return factorize("lu", [a], a.dtype)
    if open_capture() is None and not without_jit(any_true, (found := factorize("lu", [a], a.dtype))[2]):
        return found
    # With a further column they are not square, and do not go there.
    packed, pivots, status = factorize("lu", [concat([a, a[..., :1]], axis=-1)], a.dtype)
    return clone(packed[..., :n]), pivots, status


_TRUE_LU = small_op("lu", _lu_by_library)


def lu_with_status(a: Array) -> Sequence[Array]:
    """What `factorize` gives for "lu", with factors that hold for singular matrices too."""
    return bind(_TRUE_LU, a)


def packed_lu(a: Array, caller: str, exchanges: bool = True) -> Sequence[Array]:
    """Both LU factors of a stack in the working dtype as one matrix, and the pivots, which count from one."""
    *batch, m, n = a.shape

    def compute() -> Sequence[Array]:
        if a.size and not exchanges:
            pivots = broadcast_view(arange_like(min(m, n), a) + 1, (*batch, min(m, n)))
            return _eliminate_in_order(a), clone(pivots, dtypes.int32)
        return lu_with_status(a)[:2]

    return call_with_vjp(caller, [a], compute, lambda packed, pivots, g, _: lu_vjp(packed, pivots, pivots, g))


def _permutation_matrix(dtype: dtypes.DType, order: Array) -> Array:
    return cast(order[..., None, :] == arange_like(order.shape[-1], order)[:, None], dtype)


def _lower_factor(packed: Array) -> Array:
    return with_unit_diagonal(tril(packed[..., : packed.shape[-2]]))


def _upper_factor(packed: Array) -> Array:
    return triu(packed[..., : packed.shape[-1], :])


def lu(A: ArrayLike, *, pivot: bool = True) -> LUResult:
    """The factors of each matrix: a permutation `P`, `L` with ones on its diagonal and zeros above, and upper `U`.

    Args:
        A: a stack of matrices of M rows and N columns. They may be singular.
        pivot: whether to exchange rows. Without that `P` is empty, and a zero pivot can give infinities or NaN.

    Returns:
        `P`, `L` and `U`, of shapes (..., M, M), (..., M, K) and (..., K, N), where K is the lesser of M and N.

    A stack of large square matrices waits for the device. Under `jit` it can go one matrix at a time instead.

    >>> print(*xp.linalg.lu(xp.asarray([[1.0, 2.0], [2.0, 2.0]])), sep="\\n")
    [[0. 1.]
     [1. 0.]]
    [[1.  0. ]
     [0.5 1. ]]
    [[2. 2.]
     [0. 1.]]
    """
    a, pivot = as_matrices(A, "lu"), as_bool(pivot, "pivot", "lu")
    packed, pivots = packed_lu(to_working_dtype(a), "lu", pivot)
    packed = cast_back(packed, a.dtype)
    if pivot:
        p = replay(_permutation_matrix, (packed.dtype,), to_permutation(pivots - 1, a.shape[-2]))
    else:
        p = constant(0, (0,), packed.dtype, a)
    return LUResult(p, replay(_lower_factor, (), packed), replay(_upper_factor, (), packed))


def ldl_factor(A: ArrayLike, *, hermitian: bool = False) -> LDLResult:
    """Bunch and Kaufman's factorisation of symmetric or Hermitian matrices, which need not be definite.

    Args:
        A: a stack of square matrices, of which the lower triangles are read.
        hermitian: whether complex matrices are Hermitian, and not symmetric.

    Returns:
        `LD` and the int32 `pivots`, as PyTorch and LAPACK's sytrf give them. `LD` is lower triangular, and holds the
        blocks of D, of one or two rows, with the multipliers below them. The pivots count from one, and are negative
        for both rows of a block of two.

    Waits for the device, and raises LinAlgError if a matrix is singular or not finite. It has no derivative.

    >>> print(xp.linalg.ldl_factor(xp.asarray([[0.0, 2.0], [2.0, 0.0]])).pivots)
    [-2 -2]
    """
    a, hermitian = as_matrices(A, "ldl_factor", square=True), as_bool(hermitian, "hermitian", "ldl_factor")
    wide = to_working_dtype(a)
    if not a.size:
        return LDLResult(cast_back(clone(wide), a.dtype), constant(0, a.shape[:-1], dtypes.int32, a))
    factors, pivots, status = bind(LDL, wide, hermitian=hermitian and dtypes.kind(a.dtype) == "c")
    _check_solved(status, "ldl_factor", "is singular, or holds an infinity or a NaN")
    return LDLResult(cast_back(factors, a.dtype), pivots)


def _take_rows(x: Array, rows: Array) -> Array:
    return take_along_axis(x, broadcast_view(rows[..., None], x.shape), axis=-2)


def _divide_by_blocks(y: Array, factors: Array, first: Array, second: Array, hermitian: bool) -> Array:
    """The solutions for D. `first` and `second` mark the rows of its blocks of two, as columns."""

    def of_partner(x: Array) -> Array:
        return where(first, roll(x, -1, axis=-2), roll(x, 1, axis=-2))

    d, paired = diagonal(factors)[..., None], first | second
    below = concat([diagonal(factors, offset=-1)[..., None], d[..., :1, :]], axis=-2)
    below = where(first, below, where(second, roll(below, 1, axis=-2), 1))
    above = conjugate_if_complex(below) if hermitian else below
    own, other = where(first, above, below), where(first, below, above)
    # Each row is divided by its element off the diagonal, which is the largest.
    ratio = where(paired, of_partner(d) / other, 1)
    return (ratio * (y / own) - where(paired, of_partner(y) / other, 0)) / (ratio * (d / own) - cast(paired, d.dtype))


def ldl_solve(LD: ArrayLike, pivots: ArrayLike, B: ArrayLike, *, hermitian: bool = False) -> Array:
    """The solution of `A @ X = B` from `ldl_factor(A)`.

    Args:
        LD: the factors.
        pivots: their pivots. Bad ones raise ValueError, as a bad index raises IndexError.
        B: one vector or a stack of matrices; the stacks broadcast.
        hermitian: as it was for `ldl_factor`.

    Returns:
        `X`, of the shape of `B` over the whole stack.

    >>> factors = xp.linalg.ldl_factor(xp.asarray([[0.0, 2.0], [2.0, 0.0]]))
    >>> print(xp.linalg.ldl_solve(*factors, xp.asarray([2.0, 6.0])))
    [3. 1.]
    """
    factors, given, b = as_arrays((LD, pivots, B), "ldl_solve")
    system, hermitian = (
        LinearSystem.from_operands(factors, b, "ldl_solve"),
        as_bool(hermitian, "hermitian", "ldl_solve"),
    )
    signed = dtypes.kind(given.dtype) != "u"
    given, n = cast(as_index_array(given, "the pivots", "ldl_solve"), dtypes.int64), factors.shape[-1]
    given = given if signed else clip(given, 0, None)  # The largest wrap around, and must not pass for a pair's.
    if given.shape != factors.shape[:-1]:
        raise ValueError(f"ldl_solve: the pivots must have shape {factors.shape[:-1]}, got {given.shape}")
    if not system.b.size:
        return system.to_result(clone(system.b))
    rows, negative = arange_like(n, factors), given < 0
    first = negative & (cumulative_sum(negative, axis=-1) % 2 == 1)
    second, others = negative & ~first, abs(given) - 1
    valid = (others >= rows + first) & (others < n) & (~first | (roll(given, -1, axis=-1) == given))
    # Column j of L has yet to follow the exchanges from `starts[j]` on. The right-hand sides follow them all.
    exchanges, starts = cast(where(first, rows, clip(others, 0, n - 1)), dtypes.int32), rows + 1 + first
    later = rows >= starts[..., None]
    orders = to_permutation(where(later, exchanges[..., None, :], cast(rows, dtypes.int32)), n)
    lower = where(later, take_along_axis(system.a.mT, orders, axis=-1), identity_mask(factors.shape, factors)).mT
    y = substitute(lower, _take_rows(system.b, to_permutation(exchanges, n)), lower=True)
    y = _divide_by_blocks(y, system.a, first[..., None], second[..., None], hermitian)
    y = substitute((conjugate_if_complex(lower) if hermitian else lower).mT, y, lower=False)
    # With the places counted from the end, the exchanges in reverse order give the inverse permutation.
    x = _take_rows(y, n - 1 - to_permutation(n - 1 - exchanges[..., ::-1], n)[..., ::-1])
    message = f"ldl_solve: the pivots are not such as ldl_factor gives for {n} rows"
    return system.to_result(require(valid, message, x, together=False))
