"""Sorting functions."""

from __future__ import annotations

import numpy as np

from .._core.layout import as_axis
from .._ops.array import Array, ArrayLike
from .._ops.sort import sort_along
from .statistical import ordered


def _sorted(x: ArrayLike, axis: int, descending: bool, stable: bool, caller: str, *, positions: bool) -> Array:
    x = ordered(x, caller)
    for name, switch in (("descending", descending), ("stable", stable)):
        if not isinstance(switch, int | np.bool_) or switch not in (True, False):
            raise TypeError(f"{caller}: {name} must be True or False, got {switch!r}")
    return sort_along(x, as_axis(axis, x.ndim, caller), descending=bool(descending), positions=positions)


def argsort(x: ArrayLike, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Array:
    """The int64 positions along `axis` that put a real or boolean array in the order that `sort` gives.

    Equal elements keep their order, also when descending. `stable=False` permits any order, and gets this one too.

    >>> print(xp.argsort(xp.asarray([1, 3, 1, 2]), descending=True))
    [1 3 0 2]
    """
    return _sorted(x, axis, descending, stable, "argsort", positions=True)


def sort(x: ArrayLike, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Array:
    """A copy of a real or boolean array, sorted along `axis`.

    NaN of either sign counts as the largest value, and -0.0 equals 0.0. Equal elements keep their order, also when
    descending. `stable=False` permits any order, and gets this one too.

    >>> print(xp.sort(xp.asarray([3, 1, 2])))
    [1 2 3]
    """
    return _sorted(x, axis, descending, stable, "sort", positions=False)
