"""The derivatives of gathers and scatters. A cotangent is laid out like its value, so the same indices serve for it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from .._array.array import Array, broadcast_view, make_view, view
from .._array.index_spec import IndexSpec
from .._array.record import cast, clone, constant
from .._array.tape import save_for_backward, unbroadcast
from .._array.ufuncs import mul_no_nan
from .._core import scalar_ops
from .._core.layout import Layout
from .._core.scalar_ops import ScalarOp
from .._primitives.gather_scatter.accumulate import accumulate
from .._primitives.gather_scatter.gather import gather_inside
from .._primitives.gather_scatter.scatter import scatter
from .._standard.searching import where


class Places(NamedTuple):
    """Picks without the array that they were made for. An index out of range picks nothing."""

    within: tuple[Layout, int]
    origin: tuple[Layout, int]
    indices: Array
    length: int
    step: int

    @classmethod
    def of(cls, picks: IndexSpec) -> Places:
        """Save the indices."""
        views = ((x._layout, x._offset) for x in (picks.within, picks.origin))
        return cls(next(views), next(views), save_for_backward(unbroadcast(picks.index)), picks.length, picks.step)

    def _in(self, total: Array, index: Array) -> IndexSpec:
        within, origin = (make_view(total._storage, *part) for part in (self.within, self.origin))
        return IndexSpec(within, origin, index, self.length, self.step, None)

    def read(self, total: Array) -> Array:
        """The picked elements of an array that covers its storage, and zero for a bad index."""
        picks = self._in(total, self.indices)
        return where(picks.is_inside(), gather_inside(picks), 0)

    def clear(self, total: Array) -> Array:
        """Set the picked elements of such an array to zero, and return it."""
        scatter(self._in(total, self.indices), constant(0, (), self.origin[0].dtype, total), repeats=False)
        return total

    def combine(self, op: ScalarOp, total: Array, values: Array) -> Array:
        """Accumulate into the picked elements of such an array, and return it."""
        accumulate(op, self._in(total, self.indices), values, drop=True)
        return total

    def summed(self, start: Array, values: Array) -> Array:
        """A copy of `start` in the dtype of the picked elements, with `values` added in."""
        return self.combine(scalar_ops.add, clone(start, self.origin[0].dtype), values)


#: From the cotangent of the storage after a scatter, which it may write, to those of the storage before it and of
#: the values.
ScatterVjp = Callable[[Array], tuple[Array, Array]]


def whole(x: Array) -> Array:
    """The storage of `x` as a vector."""
    return view(x, (x._storage.nbytes // x.itemsize,), (1,), -x._offset // x.itemsize)


def scatter_vjp(op: ScalarOp | None, picks: IndexSpec, values: Array) -> Callable[[], ScatterVjp]:
    """Call this before a scatter, and its result after."""
    places = Places.of(picks)
    if op is scalar_ops.add:
        return lambda: lambda g: (g, places.read(g))
    if op is None:
        return lambda: lambda g: _overwrite_vjp(places, g)
    old, given = save_for_backward((whole(picks.origin), values))
    if op is scalar_ops.multiply:
        return lambda: lambda g: _product_vjp(places, old, cast(given, old.dtype), whole(g))

    def finish() -> ScatterVjp:
        new = save_for_backward(whole(picks.origin))
        return lambda g: _extreme_vjp(places, old, cast(given, old.dtype), new, whole(g))

    return finish


def _overwrite_vjp(places: Places, g: Array) -> tuple[Array, Array]:
    picked = places.read(g)
    return places.clear(g), picked


def _extreme_vjp(places: Places, old: Array, values: Array, new: Array, g: Array) -> tuple[Array, Array]:
    stays, wins = old == new, values == places.read(clone(new))
    share = g / places.summed(stays, cast(wins, g.dtype))
    return where(stays, share, 0), where(wins, places.read(share), 0)


def _product_vjp(places: Places, old: Array, values: Array, g: Array) -> tuple[Array, Array]:
    """A factor's partial is the product of the others. Zeros are counted and summed apart, so none is divided by."""
    values = broadcast_view(values, places.origin[0].shape)
    (old_zero, old_rest), (zero, rest) = ((x == 0, where(x == 0, 1, x)) for x in (old, values))
    product = places.combine(scalar_ops.multiply, clone(old_rest), rest)
    count = places.summed(old_zero, cast(zero, g.dtype))
    zeros = places.summed(where(old_zero, old, 0), where(zero, values, 0))

    def partial(x: Array, product: Array, count: Array, zeros: Array) -> Array:
        others = count - (x == 0)
        factor = where(others == 0, 1, where(others == 1, zeros - where(x == 0, x, 0), 0))
        return product / where(x == 0, 1, x) * factor

    picked = partial(values, *map(places.read, (product, count, zeros)))
    return mul_no_nan(g, partial(old, product, count, zeros)), mul_no_nan(places.read(g), picked)
