"""Sorting functions."""

from .._array.arguments import require_real
from .._array.array import Array, ArrayLike
from .._core.arguments import as_bool, as_choice
from .._primitives.sort.op import sort_along
from .manipulation import axis_or_flat

__all__ = ["argsort", "sort"]


_KINDS = (None, "stable", "quicksort", "mergesort", "heapsort")


def _sort(
    x: ArrayLike, axis: int | None, kind: str | None, descending: bool, stable: bool | None, caller: str, *,
    positions: bool,
) -> Array:  # fmt: skip
    x, axis = axis_or_flat(require_real(x, caller), axis, caller)
    as_choice(kind, _KINDS, "kind", caller)
    descending = as_bool(descending, "descending", caller)
    as_bool(stable is None or stable, "stable", caller)
    return sort_along(x, axis, descending=descending, positions=positions)


def argsort(
    x: ArrayLike, /, axis: int | None = -1, kind: str | None = None, *, descending: bool = False,
    stable: bool | None = True,
) -> Array:  # fmt: skip
    """The int64 positions along `axis` that put a real or boolean array in the order that `sort` gives.

    Equal elements keep their order, also when descending. `stable=False` permits any order, and gets this one too.

    >>> print(xp.argsort(xp.asarray([1, 3, 1, 2]), descending=True))
    [1 3 0 2]
    """
    return _sort(x, axis, kind, descending, stable, "argsort", positions=True)


def sort(
    x: ArrayLike, /, axis: int | None = -1, kind: str | None = None, *, descending: bool = False,
    stable: bool | None = True,
) -> Array:  # fmt: skip
    """A copy of a real or boolean array, sorted along `axis`; with None it is flattened first.

    NaN of either sign counts as the largest value, and -0.0 equals 0.0. Equal elements keep their order, also when
    descending. `stable=False` permits any order, and gets this one too, as does any `kind` of NumPy's.

    >>> print(xp.sort(xp.asarray([3, 1, 2])))
    [1 2 3]
    """
    return _sort(x, axis, kind, descending, stable, "sort", positions=False)
