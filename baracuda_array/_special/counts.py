"""Distribution functions of counts, as composites in float64.

SciPy's own hold a count in 32 bits, so they cannot serve as the CPU's form.
"""

import math

from .._array.array import Array, ArrayLike
from .._array.record import cast
from .._array.transfer import first_array
from .._core import dtypes
from .._core.dtypes import DType
from .._core.layout import broadcast_shapes
from .._core.scalar_ops import DTypeRule, to_inexact
from .._standard.elementwise import floor, trunc
from .._standard.searching import where
from .declare import as_real_operand, promoted_dtype, to_smallest_float
from .incomplete import betainc, betaincc, betainccinv, betaincinv, gammainccinv

__all__ = ["bdtr", "bdtrc", "bdtri", "nbdtr", "nbdtrc", "nbdtri", "pdtri"]


def _float64_operands(caller: str, rule: DTypeRule, *operands: ArrayLike) -> tuple[list[Array], DType]:
    """The operands in float64, and the result's dtype."""
    like = first_array(operands)
    arrays = [as_real_operand(item, caller, like) for item in operands]
    broadcast_shapes([x.shape for x in arrays], caller)
    return [cast(x, dtypes.float64) for x in arrays], rule(promoted_dtype(operands, arrays))[1]


def _binomial_tail(caller: str, k: ArrayLike, n: ArrayLike, p: ArrayLike, *, upper: bool) -> Array:
    (k, n, p), dtype = _float64_operands(caller, to_smallest_float, k, n, p)
    k, n = floor(k), trunc(n)
    inner = (betainc if upper else betaincc)(k + 1, n - k, p)
    tail = where(k < 0, 1.0 if upper else math.nan, where(k == n, float(not upper), inner))
    return cast(where((p >= 0) & (p <= 1) & (k <= n) & (n < math.inf), tail, math.nan), dtype)


def bdtr(k: ArrayLike, n: ArrayLike, p: ArrayLike, /) -> Array:
    """The probability of at most `k` successes in `n` trials that each succeed with probability `p`.

    `k` is rounded down and `n` truncated. The result is NaN unless `0 <= k <= n`.

    >>> round(float(xp.special.bdtr(1, 3, 0.5)), 6)
    0.5
    """
    return _binomial_tail("bdtr", k, n, p, upper=False)


def bdtrc(k: ArrayLike, n: ArrayLike, p: ArrayLike, /) -> Array:
    """`1 - bdtr(k, n, p)`, accurate where it is small, and 1 for a negative `k`."""
    return _binomial_tail("bdtrc", k, n, p, upper=True)


def bdtri(k: ArrayLike, n: ArrayLike, y: ArrayLike, /) -> Array:
    """The `p` at which `bdtr(k, n, p)` is `y`."""
    (k, n, y), dtype = _float64_operands("bdtri", to_smallest_float, k, n, y)
    k = floor(k)
    return cast(betainccinv(k + 1, _positive_or_nan(trunc(n) - k), y), dtype)


def _positive_or_nan(count: Array) -> Array:
    """A whole number if it is positive and finite, and else NaN."""
    return where((count > 0) & (count < math.inf), count, math.nan)


def _negative_binomial_args(caller: str, k: ArrayLike, n: ArrayLike, p: ArrayLike) -> tuple[Array, Array, Array, DType]:
    (k, n, p), dtype = _float64_operands(caller, to_inexact, k, n, p)
    return _positive_or_nan(trunc(n)), _positive_or_nan(trunc(k) + 1), p, dtype


def nbdtr(k: ArrayLike, n: ArrayLike, p: ArrayLike, /) -> Array:
    """The probability of at most `k` failures before the `n`th success, if a trial succeeds with probability `p`.

    `k` and `n` are truncated to integers.
    """
    a, b, p, dtype = _negative_binomial_args("nbdtr", k, n, p)
    return cast(betainc(a, b, p), dtype)


def nbdtrc(k: ArrayLike, n: ArrayLike, p: ArrayLike, /) -> Array:
    """`1 - nbdtr(k, n, p)`, accurate where it is small."""
    a, b, p, dtype = _negative_binomial_args("nbdtrc", k, n, p)
    return cast(betaincc(a, b, p), dtype)


def nbdtri(k: ArrayLike, n: ArrayLike, y: ArrayLike, /) -> Array:
    """The `p` at which `nbdtr(k, n, p)` is `y`."""
    a, b, y, dtype = _negative_binomial_args("nbdtri", k, n, y)
    return cast(betaincinv(a, b, y), dtype)


def pdtri(k: ArrayLike, y: ArrayLike, /) -> Array:
    """The mean `m` at which `pdtr(k, m)` is `y`, for `0 <= y < 1`; `k` is truncated to an integer."""
    (k, y), dtype = _float64_operands("pdtri", to_inexact, k, y)
    return cast(gammainccinv(_positive_or_nan(trunc(k) + 1), where(y < 1, y, math.nan)), dtype)
