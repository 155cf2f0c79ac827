"""Triangular systems, for the functions that solve with a triangle or with factors."""

from .._array.array import Array
from .._array.bind import bind
from .._array.record import clone
from .._array.tape import requires_grad
from .._primitives.substitution.op import SUBSTITUTION
from .._standard.matrices import identity_mask
from .._standard.searching import where
from .._standard.solving import solve_with_status


def with_unit_diagonal(a: Array) -> Array:
    """The matrices with ones on their diagonals."""
    return where(identity_mask(a.shape, a), 1, a)


def substitute(a: Array, b: Array, *, lower: bool, unit: bool = False) -> Array:
    """The solution of `a @ x = b` for one triangle of `a`. Both are as in a LinearSystem."""
    if not b.size:
        return clone(b)
    if a.shape[:-2] == b.shape[:-2] and not requires_grad(a, b):
        return bind(SUBSTITUTION, a, b, lower=lower, unit=unit)[0]
    return solve_with_status("lower" if lower else "upper", with_unit_diagonal(a) if unit else a, b)[0]
