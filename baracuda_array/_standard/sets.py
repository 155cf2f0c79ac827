"""Set functions, built on sorting. Unique values come in ascending order; each NaN is unique, and the zeros are equal.

The length of a result depends on the data, so the `unique` functions wait for the device.
"""

from typing import Any, NamedTuple

import numpy as np

from .._array.array import Array, ArrayLike, as_mutable
from .._array.record import cast, clone, constant, context_of, flatten, join_pieces, reshape_to
from .._array.reduce import reduce
from .._array.replay import replay
from .._array.slicing import cut
from .._array.transfer import as_array, as_arrays, from_host
from .._array.ufuncs import common_dtype, scalar_type
from .._core import dtypes, reduce_ops
from .._core.layout import layout_of
from .._primitives.gather_scatter.compaction import compact
from .creation import empty_like, full_like
from .elementwise import equal, imag, isnan, minimum, real
from .integers import have_mixed_signs
from .manipulation import concat
from .searching import nonzero, searchsorted
from .sorting import argsort, sort
from .statistical import cumulative_sum
from .utility import any

__all__ = ["isin", "unique_all", "unique_counts", "unique_inverse", "unique_values"]


class UniqueAll(NamedTuple):
    """The result of `unique_all`."""

    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCounts(NamedTuple):
    """The result of `unique_counts`."""

    values: Array
    counts: Array


class UniqueInverse(NamedTuple):
    """The result of `unique_inverse`."""

    values: Array
    inverse_indices: Array


def _sort_order(items: Array) -> Array:
    """A stable ascending order; complex numbers go by their real parts and then by their imaginary parts."""
    if dtypes.kind(items.dtype) != "c":
        return argsort(items)
    minor = argsort(imag(items))
    return minor[argsort(real(items)[minor])]


def _sort_flat(x: Array) -> Array:
    items = flatten(x)
    return items[_sort_order(items)] if dtypes.kind(x.dtype) == "c" else sort(items)


def run_starts(ascending: Array, equal_nan: bool = False) -> Array:
    """Whether each element or row starts a run of equal ones."""
    earlier = cut(ascending, 0, -1)
    differs = cut(ascending, 0, 1, None) != earlier
    if ascending.ndim > 1:
        differs = any(differs, axis=1)
    elif equal_nan:
        differs = differs & ~isnan(earlier)
    count = len(ascending)
    first = constant(True, (min(count, 1),), dtypes.bool_, ascending)
    layout = layout_of(first._layout.backend, dtypes.bool_, (count,))
    return join_pieces(layout, [(((0, 1),), first), (((1, count),), differs)])


def _run_lengths(starts: Array, size: int) -> Array:
    return concat([starts[1:], full_like(starts[:1], size)]) - starts


def _bits_seen(lowest: int, x: Array) -> Array:
    bits = 1 << minimum(cast(x, dtypes.uint64) + -lowest, 63)
    return reduce(reduce_ops.bitwise_or, bits, None, False, dtypes.uint64, dtypes.uint64, "unique_values")


def _unique_small_integers(x: Array) -> Array | None:
    """The distinct elements of an integer array if all are small, as class labels are. That takes no sort.

    Each sets a bit of one word, and all that lie out of its range set the last.
    """
    if dtypes.kind(x.dtype) not in "iu" or not x.size or x._layout.backend.host_memory:
        return None
    lowest = -1 if dtypes.kind(x.dtype) == "i" else 0
    seen = int(replay(_bits_seen, (lowest,), x))
    if seen >> 63:
        return None
    found = [lowest + bit for bit in range(seen.bit_length()) if seen >> bit & 1]
    return from_host(np.array(found, x.dtype), x._layout.backend, context_of(x))


def unique_values(x: ArrayLike, /) -> Array:
    """The distinct elements of `x`, in ascending order. Each NaN is distinct, and the two zeros are equal.

    Like the other `unique` functions, it waits for the device.

    >>> print(xp.unique_values(xp.asarray([3, 1, 3])))
    [1 3]
    """
    x = as_array(x, "unique_values")
    if (labels := _unique_small_integers(x)) is not None:
        return labels
    ascending = _sort_flat(x)
    return compact(run_starts(ascending), ascending)


def unique_counts(x: ArrayLike, /) -> UniqueCounts:
    """The distinct `values` of `x` in ascending order, and the `counts` of their occurrences."""
    ascending = _sort_flat(as_array(x, "unique_counts"))
    (starts,) = nonzero(run_starts(ascending))
    return UniqueCounts(ascending[starts], _run_lengths(starts, ascending.size))


def _unique(x: Array) -> UniqueAll:
    items = flatten(x)
    order = _sort_order(items)
    ascending = items[order]
    firsts = run_starts(ascending)
    (starts,) = nonzero(firsts)
    inverse = empty_like(order)
    inverse[order] = cumulative_sum(firsts, dtype=dtypes.int64) - 1
    return UniqueAll(
        ascending[starts], order[starts], as_mutable(reshape_to(inverse, x.shape)), _run_lengths(starts, x.size)
    )


def unique_inverse(x: ArrayLike, /) -> UniqueInverse:
    """The distinct `values` of `x` in ascending order, and `inverse_indices`, each element's place among them."""
    values, _, inverse, _ = _unique(as_array(x, "unique_inverse"))
    return UniqueInverse(values, inverse)


def unique_all(x: ArrayLike, /) -> UniqueAll:
    """`values`, `inverse_indices` and `counts` as in the other functions, and the `indices` of first occurrences."""
    return _unique(as_array(x, "unique_all"))


def isin(x1: ArrayLike, x2: ArrayLike, /, assume_unique: bool = False, invert: bool = False) -> Array:
    """Whether each element of `x1` equals some element of `x2`, or with `invert` none. Either may be a scalar.

    Integers are compared exactly, and a Python float is rounded as in `==`. `assume_unique` is a promise that NumPy
    takes; the result is the same without it.

    >>> print(xp.isin(xp.arange(4), xp.asarray([3, 1])))
    [False  True False  True]
    """
    if scalar_type(x2) is not None:
        found = _equal_to_number(as_array(x1, "isin"), x2)
    elif scalar_type(x1) is not None:
        found = any(_equal_to_number(as_array(x2, "isin"), x1))
    else:
        found = _isin(*as_arrays((x1, x2), "isin"))
    return as_mutable(~found if invert else found)


def _equal_to_number(x: Array, number: Any) -> Array:
    """`x == number`, but an integer is not rounded to the dtype of `x`."""
    widens = dtypes.kind(x.dtype) in "fc" and isinstance(number, int)
    wide = cast(x, dtypes.promote((x.dtype, dtypes.float64))) if widens else x
    return equal(wide, number)


def _isin(x: Array, pool: Array) -> Array:
    if not pool.size or not x.size:
        return full_like(x, False, dtype=dtypes.bool_)
    dtype, pool = common_dtype((x, pool)), flatten(pool)
    if dtypes.kind(dtype) == "c":
        # Complex numbers cannot be searched, but their ranks can.
        ranks = _unique(concat([x, pool], axis=None)).inverse_indices
        return _isin(reshape_to(ranks[: x.size], x.shape), ranks[x.size :])
    if have_mixed_signs(x, pool):
        # No dtype holds both uint64 and a signed integer, but all that they have in common fits uint64.
        return _isin(clone(x, dtypes.uint64), clone(pool[pool >= 0], dtypes.uint64)) & (x >= 0)
    ascending = sort(cast(pool, dtype))
    return ascending[minimum(searchsorted(ascending, x), pool.size - 1)] == x
