"""NumPy's linear systems whose rows and columns each have several axes."""

import math
from collections.abc import Sequence

from numpy.linalg import LinAlgError

from .._array.array import Array, ArrayLike
from .._array.record import flatten, reshape_to
from .._array.transfer import as_array, as_arrays
from .._core.arguments import as_axes, as_integer
from .._standard.manipulation import moveaxis
from .._standard.solving import inv, solve

__all__ = ["tensorinv", "tensorsolve"]


def _as_square(a: Array, split: int, caller: str) -> Array:
    rows, columns = math.prod(a.shape[:split]), math.prod(a.shape[split:])
    if rows != columns:
        raise LinAlgError(
            f"{caller}: the first {split} axes must have as many elements as the others, got shape {a.shape}"
        )
    return reshape_to(a, (rows, columns))


def tensorinv(a: ArrayLike, ind: int = 2) -> Array:
    """The inverse under `tensordot(tensorinv(a), a, ind)`.

    Args:
        a: an array whose first `ind` axes have as many elements as the others.
        ind: a positive number of axes.

    Returns:
        An array that has the other axes of `a`, and then its first `ind`.

    Waits for the device, and raises LinAlgError if `a` is singular.

    >>> xp.linalg.tensorinv(xp.reshape(xp.eye(6), (2, 3, 6))).shape
    (6, 2, 3)
    """
    a, ind = as_array(a, "tensorinv"), as_integer(ind, "ind", "tensorinv")
    if ind <= 0:
        raise ValueError(f"tensorinv: ind must be positive, got {ind}")
    return reshape_to(inv(_as_square(a, ind, "tensorinv")), a.shape[ind:] + a.shape[:ind])


def tensorsolve(a: ArrayLike, b: ArrayLike, axes: Sequence[int] | None = None) -> Array:
    """The solution of `tensordot(a, x, x.ndim) = b`.

    Args:
        a: an array of shape `b.shape + x.shape`, where `x` has as many elements as `b`.
        b: the right-hand side.
        axes: axes of `a` that are first moved to its end.

    Returns:
        `x`.

    Waits for the device, and raises LinAlgError if `a` is singular.

    >>> print(xp.linalg.tensorsolve(xp.reshape(2 * xp.eye(4), (4, 2, 2)), xp.arange(4.0)))
    [[0.  0.5]
     [1.  1.5]]
    """
    a, b = as_arrays((a, b), "tensorsolve")
    if axes is not None:
        moved = as_axes(axes, a.ndim, "tensorsolve")
        a = moveaxis(a, moved, range(a.ndim - len(moved), a.ndim))
    matrix = _as_square(a, b.ndim, "tensorsolve")
    if len(matrix) != b.size:
        raise ValueError(f"tensorsolve: for an array of shape {a.shape}, b needs {len(matrix)} elements, got {b.shape}")
    return reshape_to(solve(matrix, flatten(b)), a.shape[b.ndim :])
