"""Public functions whose results differ in kind from those of the ops that composites use under the same names.

As in NumPy, `real` and `imag` give views, and `where` never gives a scalar.
"""

from typing import Any, overload

from .._array.array import Array, ArrayLike, as_mutable
from .._array.transfer import as_array
from .._array.ufuncs import apply_to
from .._core import scalar_ops
from .._core.dtypes import DTypeLike
from . import elementwise
from .searching import nonzero

__all__ = ["imag", "real", "where"]


def real(
    x: ArrayLike, /, out: Array | None = None, *, where: ArrayLike = True, dtype: DTypeLike | None = None
) -> Array:
    """A view of the real part of each element of `x`; a real array itself.

    With `out`, `where` or `dtype`, which are those of any elementwise function, the result is no view.

    >>> z = xp.asarray([1 + 2j, 3 + 4j])
    >>> xp.real(z)[0] = 9
    >>> print(z)
    [9.+2.j 3.+4.j]
    """
    if out is None and where is True and dtype is None:
        return as_array(x, "real").real
    return elementwise.real(x, out, where=where, dtype=dtype)


def imag(
    x: ArrayLike, /, out: Array | None = None, *, where: ArrayLike = True, dtype: DTypeLike | None = None
) -> Array:
    """A view of the imaginary part of each element of `x`; read-only zeros for a real array. See `real`.

    >>> print(xp.imag(xp.asarray([1 + 2j, 3 + 4j])))
    [2. 4.]
    """
    if out is None and where is True and dtype is None:
        return as_array(x, "imag").imag
    return elementwise.imag(x, out, where=where, dtype=dtype)


@overload
def where(condition: ArrayLike, /) -> tuple[Array, ...]: ...
@overload
def where(condition: ArrayLike, x1: ArrayLike, x2: ArrayLike, /) -> Array: ...
def where(condition: ArrayLike, x1: Any = None, x2: Any = None, /) -> Array | tuple[Array, ...]:
    """`x1` where `condition` is true and `x2` elsewhere. All three are broadcast, and any may be a scalar.

    With the condition alone this is `nonzero`.

    >>> x = xp.arange(4)
    >>> print(xp.where(x > 1, x, -1))
    [-1 -1  2  3]
    """
    if x1 is None and x2 is None:
        return nonzero(condition)
    return as_mutable(apply_to(scalar_ops.where, (condition, x1, x2), "where"))
