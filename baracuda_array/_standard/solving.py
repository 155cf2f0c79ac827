"""Linear systems and inverses: what the linear algebra extension gets from LU and Cholesky factors."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from .._array.array import Array, ArrayLike, broadcast_view
from .._array.bind import bind
from .._array.checks import require
from .._array.record import all_examples, cast, clone, constant, reshape_to, to_compute_dtype
from .._array.replay import replay
from .._array.tape import requires_grad
from .._array.transfer import as_arrays
from .._core import dtypes
from .._core.arguments import as_integer
from .._core.dtypes import DType, working_dtype
from .._core.layout import broadcast_shapes
from .._core.scope import jitted_call, open_capture, without_jit
from .._primitives.linalg.op import factorize
from .._primitives.linalg.small.op import small_op
from .._primitives.matmul.op import matmul
from . import adjoints
from .creation import tril
from .elementwise import isnan
from .manipulation import moveaxis
from .matrices import as_matrices, cast_back, diagonal, hermitian_from_lower, identity_mask, to_working_dtype
from .utility import any, any_true

__all__ = ["cholesky", "inv", "matrix_power", "solve"]


def check_status(failed: Array, caller: str, complaint: str) -> None:
    """Wait for a flag for each matrix, and raise about the first that is not zero."""
    if any_true(failed):
        index = tuple(np.argwhere(np.asarray(all_examples(failed, False).to_device("cpu")))[0].tolist())
        raise LinAlgError(f"{caller}: the matrix{f' at index {index}' if index else ''} {complaint}")


def _check_solved(failed: Array, caller: str, complaint: str) -> None:
    """`check_status`. Under `jit` it does not wait, and the call's results raise."""
    if jitted_call() is None:
        check_status(failed, caller, complaint)
    elif open_capture() is None:
        without_jit(check_status, failed, caller, complaint)
    else:
        require(solved := failed == 0, f"{caller}: a matrix {complaint}", solved, together=False, error=LinAlgError)


def cholesky(x: ArrayLike, /, *, upper: bool = False) -> Array:
    """The lower triangular L with `x = L @ conj(L).mT`, or its adjoint if `upper`. Only that triangle of `x` is read.

    Waits for the device, and raises LinAlgError if a matrix is not positive definite.

    >>> print(xp.linalg.cholesky(xp.asarray([[4.0, 2.0], [2.0, 10.0]])))
    [[2. 0.]
     [1. 3.]]
    """
    return cholesky_factor(as_matrices(x, "cholesky", square=True), "cholesky", upper=upper)


def cholesky_factor(x: Array, caller: str, *, upper: bool) -> Array:
    """`cholesky` of a checked stack."""
    # The transpose is the conjugate matrix, so its lower factor is the transpose of the upper factor.
    factor = cast_back(_lower_factor(x.mT if upper else x, caller), x.dtype)
    return factor.mT if upper else factor


def _lower_factor(x: Array, caller: str) -> Array:
    if requires_grad(x):
        whole = hermitian_from_lower(to_working_dtype(x), caller)
        return adjoints.call_with_vjp(caller, [whole], lambda: [_lower_factor(x, caller)], adjoints.cholesky_vjp)[0]
    factor, failed = bind(_CHOLESKY, to_working_dtype(x))
    _check_solved(failed, caller, "is not positive definite")
    return factor


def _cholesky_by_library(x: Array) -> tuple[Array, Array]:
    factor, status = factorize("cholesky", [x], x.dtype)
    return tril(factor), replay(_has_no_factor, (), factor, status)


def _has_no_factor(factor: Array, status: Array) -> Array:
    return (status != 0) | any(isnan(diagonal(factor)), axis=-1)


_CHOLESKY = small_op("cholesky", _cholesky_by_library)


def inverse_with_status(x: Array) -> tuple[Array, Array]:
    """The inverses in the working dtype, and for each a status that is not zero where it means nothing."""
    if requires_grad(x):
        result, status = adjoints.call_with_vjp(
            "inv", [to_working_dtype(x)], lambda: inverse_with_status(x), adjoints.inv_vjp
        )
        return result, status
    _, result, _, status = factorize("inv", [x], working_dtype(x.dtype), x.shape[-1])
    return result, status


def _inverse(x: Array, caller: str) -> Array:
    result, status = inverse_with_status(x)
    _check_solved(status, caller, "is singular")
    return result


def inv(x: ArrayLike, /) -> Array:
    """The inverse of each matrix. Waits for the device, and raises LinAlgError if one is singular."""
    x = as_matrices(x, "inv", square=True)
    return cast_back(_inverse(x, "inv"), x.dtype)


def solve(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The solution of `x1 @ result = x2`, where `x2` is one vector or a stack of matrices; the stacks broadcast.

    Waits for the device, and raises LinAlgError if a matrix is singular.

    >>> print(xp.linalg.solve(xp.asarray([[2.0, 0.0], [1.0, 1.0]]), xp.asarray([4.0, 5.0])))
    [2. 3.]
    """
    system = LinearSystem.from_operands(x1, x2, "solve")
    a, b = system.a, system.b
    result, status = solve_with_status("solve", a, b) if b.size else (clone(b), factorize("lu", [a], a.dtype)[-1])
    _check_solved(status, "solve", "is singular")
    return system.to_result(result)


class LinearSystem(NamedTuple):
    """Square matrices, and right-hand sides as matrices over the whole stack, both in the working dtype."""

    a: Array
    b: Array
    #: The caller's promoted dtype, and whether the right-hand side was one vector.
    dtype: DType
    vector: bool

    @classmethod
    def from_operands(cls, matrices: ArrayLike, sides: ArrayLike, caller: str) -> LinearSystem:
        """Check a user's operands."""
        matrices, sides = as_arrays((matrices, sides), caller)
        a, b = as_matrices(matrices, caller, square=True), sides[:, None] if sides.ndim == 1 else sides
        n = a.shape[-1]
        if b.shape[-2:-1] != (n,):
            raise ValueError(
                f"{caller}: for matrices of shape {a.shape} the right-hand side must have shape ({n},) or "
                f"(..., {n}, K), got {sides.shape}"
            )
        batch = broadcast_shapes([a.shape[:-2], b.shape[:-2]], f"{caller} of {a.shape} and {sides.shape}")
        dtype = dtypes.promote((dtypes.inexact_dtype(a.dtype), dtypes.inexact_dtype(b.dtype)))
        a, b = (cast(x, working_dtype(dtype)) for x in (a, b))
        return cls(a, broadcast_view(b, (*batch, *b.shape[-2:])), dtype, sides.ndim == 1)

    def to_result(self, result: Array) -> Array:
        """Solutions of the shape of `b`, as the caller expects them."""
        return cast_back(result[..., 0] if self.vector else result, self.dtype)


def solve_with_status(routine: str, a: Array, b: Array, *others: Array) -> tuple[Array, Array]:
    """The solutions and statuses from a routine that takes a LinearSystem, whose `b` is not empty, and then `others`.

    Each matrix is used once, with all the right-hand sides that share it next to each other.
    """
    last, stack = b.ndim - 1, (1,) * (b.ndim - a.ndim) + a.shape[:-2]
    shared = [axis for axis, n in enumerate(stack) if n == 1]
    beside = range(last - len(shared), last)
    sides = moveaxis(b, shared, beside) if shared else b
    width = b.size * a.shape[-1] // a.size
    columns = reshape_to(sides, (*a.shape[:-1], width))
    if not requires_grad(a, b):
        _, result, *_, status = factorize(routine, [a, columns, *others], a.dtype, width)
    elif routine == "solve":
        result, status = adjoints.solve_by_lu(a, columns)
    else:
        result, status = adjoints.solve_with(routine, a, columns, *others), constant(0, a.shape[:-2], dtypes.int32, a)
    return moveaxis(reshape_to(result, sides.shape), beside, shared) if shared else result, status


def matrix_power(x: ArrayLike, n: int, /) -> Array:
    """Each matrix multiplied by itself `n` times. Integers stay integers unless `n` is negative.

    A negative power is that of the inverse, and raises LinAlgError if a matrix is singular. The first power is
    `x` itself.
    """
    x, n = as_matrices(x, "matrix_power", square=True), as_integer(n, "n", "matrix_power")
    if n in (0, 1):
        return x if n else clone(identity_mask(x.shape, x), x.dtype, row_major=True)
    base = result = _inverse(x, "matrix_power") if n < 0 else to_compute_dtype(x)
    for bit in f"{abs(n):b}"[1:]:
        result = matmul(result, result)
        if bit == "1":
            result = matmul(result, base)
    return cast_back(result, x.dtype)
