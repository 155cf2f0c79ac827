"""`x.at[index]`: indexed updates that leave `x` as it is."""

from __future__ import annotations

from typing import Any

from .._array.array import Array, as_mutable, as_scalar, broadcast_view, is_scalar
from .._array.assign import as_assignable, fit_to_shape
from .._array.record import clone
from .._array.tape import alias
from .._core import dtypes, scalar_ops
from .._core.arguments import as_bool
from .._core.scalar_ops import ScalarOp
from .._primitives.gather_scatter import advanced_indexing
from .._primitives.gather_scatter.accumulate import accumulate
from .._primitives.gather_scatter.gather import gather, gather_inside
from .._primitives.gather_scatter.indexing import get_item, set_item
from .._primitives.gather_scatter.scatter import scatter
from .._standard.data_types import iinfo
from .._standard.searching import where
from ..lax._boxes import GatherScatterMode, Mode, as_mode


class At:
    """`x.at[index]` names elements as `x[index]` does. Its methods give an updated copy of `x`, as in JAX.

    `set`, `add`, `multiply`, `min` and `max` take the values, which broadcast to the elements, and `get` reads them.
    Every repeat of an index counts, and for `set` the last one wins. A small update reuses the memory of `x` if nothing
    holds `x` when the result is first used.

    An index out of range is no error. `mode="clip"` moves it to the nearest element. `"drop"` and `"fill"` pass over
    its update, and make `get` give `fill_value`. By default updates are passed over and `get` clips. The options
    `indices_are_sorted` and `unique_indices` are promises, which can save work.

    >>> x = xp.zeros(3)
    >>> print(x.at[[0, 2, 2]].add(1), x)
    [1. 0. 2.] [0. 0. 0.]
    """

    __slots__ = ("_array",)

    def __init__(self, array: Array) -> None:
        self._array = array

    def __getitem__(self, key: Any) -> Indexed:
        return Indexed(self._array, key if isinstance(key, tuple) else (key,))

    __iter__ = None  # Python would otherwise iterate for ever.


class Indexed:
    """What `x.at[index]` gives. See At."""

    __slots__ = ("_array", "_key")

    def __init__(self, array: Array, key: tuple[Any, ...]) -> None:
        self._array, self._key = array, key

    def get(
        self, *, indices_are_sorted: bool = False, unique_indices: bool = False, mode: Mode = None,
        fill_value: Any = None,
    ) -> Array:  # fmt: skip
        """A copy of the elements. `fill_value` is by default NaN, the most extreme integer, or True."""
        x = self._array
        fills = _checked_mode(indices_are_sorted, unique_indices, mode, "at.get") is GatherScatterMode.FILL_OR_DROP
        if fill_value is not None and not fills:
            raise ValueError(f"at.get: fill_value needs mode='fill' or 'drop', got mode={mode!r}")
        picks = advanced_indexing.unchecked_picks(x, self._key, clip=not fills)
        if picks is None:
            return alias(get_item(x, self._key))
        if not fills:
            return gather(picks)
        filler = as_assignable(_default_fill(x) if fill_value is None else fill_value, x, "at.get")
        filler = fit_to_shape(filler.astype(x.dtype), (), "at.get")
        if not picks.length:
            return clone(broadcast_view(filler, picks.origin.shape))
        return where(picks.is_inside(), gather_inside(picks), filler)

    def set(
        self, values: Any, *, indices_are_sorted: bool = False, unique_indices: bool = False, mode: Mode = None
    ) -> Array:
        """A copy of the array with `values` in the elements."""
        return self._update(None, values, indices_are_sorted, unique_indices, mode, "at.set")

    def add(
        self, values: Any, *, indices_are_sorted: bool = False, unique_indices: bool = False, mode: Mode = None
    ) -> Array:
        """A copy of the array with `values` added to the elements."""
        return self._update(scalar_ops.add, values, indices_are_sorted, unique_indices, mode, "at.add")

    def multiply(
        self, values: Any, *, indices_are_sorted: bool = False, unique_indices: bool = False, mode: Mode = None
    ) -> Array:
        """A copy of the array with the elements multiplied by `values`."""
        return self._update(scalar_ops.multiply, values, indices_are_sorted, unique_indices, mode, "at.multiply")

    def min(
        self, values: Any, *, indices_are_sorted: bool = False, unique_indices: bool = False, mode: Mode = None
    ) -> Array:
        """A copy of the array in which the elements are no larger than `values`."""
        return self._update(scalar_ops.minimum, values, indices_are_sorted, unique_indices, mode, "at.min")

    def max(
        self, values: Any, *, indices_are_sorted: bool = False, unique_indices: bool = False, mode: Mode = None
    ) -> Array:
        """A copy of the array in which the elements are no smaller than `values`."""
        return self._update(scalar_ops.maximum, values, indices_are_sorted, unique_indices, mode, "at.max")

    def _update(self, op: ScalarOp | None, values: Any, is_sorted: Any, unique: Any, mode: Any, caller: str) -> Array:
        clips = _checked_mode(is_sorted, unique, mode, caller) is GatherScatterMode.CLIP
        result = as_mutable(alias(self._array))
        picks = advanced_indexing.unchecked_picks(result, self._key, clip=clips)
        if picks is None and op is None:
            set_item(result, self._key, values)
        elif picks is None and op is not None:
            advanced_indexing.accumulate_at(op, result, self._key, values, caller)
        elif picks is not None and op is not None:
            given = advanced_indexing.as_accumulated(op, result, values, caller)
            accumulate(op, picks, fit_to_shape(given, picks.origin.shape, caller), drop=True)
        elif picks is not None:
            given = fit_to_shape(as_assignable(values, result, caller), picks.origin.shape, caller)
            if picks.length:
                # Indices that differ can still be clipped to one place.
                scatter(picks, given, repeats=clips or not unique)
        return as_scalar(result) if is_scalar(self._array) else result


def _checked_mode(is_sorted: Any, unique: Any, mode: Any, caller: str) -> GatherScatterMode:
    as_bool(is_sorted, "indices_are_sorted", caller)
    as_bool(unique, "unique_indices", caller)
    return as_mode(mode, caller)


def _default_fill(x: Array) -> Any:
    kind = dtypes.kind(x.dtype)
    if kind in "iu":
        return iinfo(x.dtype).min if kind == "i" else iinfo(x.dtype).max
    return True if kind == "b" else float("nan")
