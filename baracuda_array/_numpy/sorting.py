"""Partitions, and sorting by several keys."""

from collections.abc import Sequence

from .._array.arguments import require_real
from .._array.array import Array, ArrayLike
from .._array.record import constant, reshape_to
from .._array.transfer import as_array, as_arrays, to_host
from .._core import dtypes
from .._core.arguments import as_axis, as_choice, as_integers
from .._core.layout import Axes
from .._standard.elementwise import imag, isnan, real
from .._standard.manipulation import axis_or_flat, concat, moveaxis, stack
from .._standard.sorting import argsort
from .._standard.statistical import cumulative_sum
from .order_statistics.op import partition_along
from .reduction_rows import take_along_rows

__all__ = ["argpartition", "lexsort", "partition"]

#: More keys than this are merged in pairs, all at once, so that the launches grow with the logarithm of their number.
MOST_SORTS_IN_TURN = 16


def _prepare_partition(
    a: ArrayLike, kth: Axes | Array, axis: int | None, kind: str, order: None, caller: str
) -> tuple[Array, int, list[int]]:
    x = require_real(a, caller)
    x, axis = axis_or_flat(x, axis, caller)
    as_choice(kind, ("introselect",), "kind", caller)
    if order is not None:
        raise ValueError(f"{caller}: order names fields, which these arrays do not have, got {order!r}")
    length, places = x.shape[axis], as_integers(to_host(kth) if isinstance(kth, Array) else kth, "kth", caller)
    for place in places:
        if x.size and not -length <= place < length:
            raise ValueError(f"{caller}: kth {place} is out of bounds for an axis of length {length}")
    return x, axis, [place + length * (place < 0) for place in places]


def partition(
    a: ArrayLike, kth: Axes | Array, axis: int | None = -1, kind: str = "introselect", order: None = None
) -> Array:
    """A copy in which the elements at `kth` along `axis` are those that sorting would put there.

    None before them is larger and none after them smaller; nothing else is promised. Several `kth` cost a `sort`.

    >>> print(xp.partition(xp.asarray([7, 1, 9, 4]), 1)[1])
    4
    """
    return partition_along(*_prepare_partition(a, kth, axis, kind, order, "partition"), positions=False)


def argpartition(
    a: ArrayLike, kth: Axes | Array, axis: int | None = -1, kind: str = "introselect", order: None = None
) -> Array:
    """The int64 positions along `axis` that give a `partition`."""
    return partition_along(*_prepare_partition(a, kth, axis, kind, order, "argpartition"), positions=True)


def _dense_ranks(keys: Array) -> Array:
    """For each element, how many distinct ones of its row are smaller."""
    order = argsort(keys)
    ascending = take_along_rows(keys, order)
    rises = (ascending[..., 1:] != ascending[..., :-1]) & ~isnan(ascending[..., :-1])
    return take_along_rows(cumulative_sum(rises, axis=-1, include_initial=True), argsort(order))


def lexical_order(keys: Array | Sequence[Array]) -> Array:
    """The stable order along the last axis by the last key, then the one before it, and so on.

    Complex keys go by real and then imaginary parts, with every NaN last.
    """
    if isinstance(keys, Array) and len(keys) > MOST_SORTS_IN_TURN and 1 < keys.shape[-1] < 2**31:
        if dtypes.kind(keys.dtype) == "c":
            keys = reshape_to(stack(_real_keys(keys), axis=1), (3 * len(keys), *keys.shape[1:]))
        while len(keys) > 1:
            ranks = _dense_ranks(keys)
            ranks = concat([ranks, ranks[-1:]]) if len(ranks) % 2 else ranks
            keys = ranks[1::2] * keys.shape[-1] + ranks[::2]
    first, *rest = (part for key in keys for part in _real_keys(key))
    order = argsort(first)
    for key in rest:
        order = take_along_rows(order, argsort(take_along_rows(key, order)))
    return order


def _real_keys(key: Array) -> list[Array]:
    return [imag(key), real(key), isnan(key)] if dtypes.kind(key.dtype) == "c" else [key]


def lexsort(keys: ArrayLike, axis: int = -1) -> Array:
    """The int64 positions along `axis` that sort by the last of `keys`, then by the one before it, and so on.

    >>> print(xp.lexsort((xp.asarray([3, 2, 1]), xp.asarray([0, 1, 0]))))
    [2 0 1]
    """
    given = as_arrays(keys, "lexsort") if isinstance(keys, list | tuple) else as_array(keys, "lexsort")
    if (isinstance(given, Array) and not given.ndim) or not len(given):
        raise TypeError("lexsort: keys must be a sequence of at least one array")
    first = given[0]
    if isinstance(given, list) and any(key.shape != first.shape for key in given):
        raise ValueError(f"lexsort: all keys must have one shape, got {[key.shape for key in given]}")
    axis = as_axis(axis, first.ndim or 1, "lexsort")
    if first.size <= 1:
        return constant(0, first.shape, dtypes.int64, first)
    rows = moveaxis(given, axis + 1, -1) if isinstance(given, Array) else [moveaxis(key, axis, -1) for key in given]
    return moveaxis(lexical_order(rows), -1, axis)
