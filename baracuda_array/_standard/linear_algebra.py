"""Linear algebra in the main namespace."""

from .._ops.array import Array, ArrayLike
from .._ops.matmul import matmul
from .._ops.transfer import as_array

__all__ = ["matmul", "matrix_transpose"]


def matrix_transpose(x: ArrayLike, /) -> Array:
    """A view of `x` with its last two axes exchanged."""
    return as_array(x, "matrix_transpose").mT
