"""NumPy's methods of an array whose arguments or effects differ from those of our function of that name."""

from typing import Any, Literal

from .._array.array import Array, ArrayLike, match_scalarness
from .._array.assign import assign
from .._array.outputs import to_order
from .._array.record import cast, clone
from .._array.transfer import to_host
from .._core import dtypes
from .._core.arguments import as_integer, as_integers
from .._core.casting import check_cast
from .._core.dtypes import DTypeLike, HostArray
from .._core.layout import Axes
from .._numpy import aliases, indexing
from .._numpy import sorting as numpy_sorting
from .._standard import elementwise, manipulation, searching, sorting


def _unpack_varargs(arguments: tuple[Any, ...]) -> Any:
    """A sequence that was given whole, or as several arguments."""
    return arguments[0] if len(arguments) == 1 else arguments


def reshape(x: Array, /, *shape: Axes, order: str | None = "C", copy: bool | None = None) -> Array:
    """`reshape`; the lengths can be separate arguments."""
    if not shape:
        raise TypeError("reshape: a shape is needed; that of a 0-d array is ()")
    return manipulation.reshape(x, _unpack_varargs(shape), order, copy=copy)


def transpose(x: Array, /, *axes: Axes | None) -> Array:
    """A view with the axes reversed, or in the order `axes`, which can be separate arguments."""
    return aliases.transpose(x, _unpack_varargs(axes) if axes else None)


def flatten(x: Array, /, order: str | None = "C") -> Array:
    """`ravel`, but always a copy."""
    vector = aliases.ravel(x, order)
    return clone(vector) if vector._storage is x._storage else vector


def copy(x: Array, /, order: str | None = "C") -> Array:
    """A new array with these elements, in `order` in memory: "C", "F", or "K" for as they are."""
    return match_scalarness(to_order(x, order or "C", "copy", copy=True), x)


def astype(
    x: Array, /, dtype: DTypeLike, order: str | None = "K", casting: str = "unsafe", subok: bool = True,
    copy: bool = True,
) -> Array:  # fmt: skip
    """`astype`, as far as NumPy's rule `casting` allows, and in `order` in memory. Array has no subclasses."""
    wanted = dtypes.as_dtype(dtype, "astype")
    check_cast(x.dtype, wanted, casting, "astype")
    result = match_scalarness(clone(x, wanted) if copy else cast(x, wanted), x)
    return result if order == "K" else to_order(result, order, "astype", copy=None)


def conjugate(x: Array, /) -> Array:
    """The complex conjugate; a real array itself."""
    return elementwise.conjugate_if_complex(x)


def item(x: Array, /, *index: Any) -> Any:
    """One element as a Python number: the only one, or that at a flat position or at an index for each axis."""
    position = _unpack_varargs(index)
    if not index and x.size != 1:
        raise ValueError(f"item: without an index the array must have one element, got shape {x.shape}")
    if index:
        key = as_integers(position, "index", "item")
        if len(key) not in (1, x.ndim):
            raise ValueError(f"item: give one flat position or an index for each axis of {x.shape}, got {key}")
        x = x[key] if len(key) == x.ndim else x.flat[key[0]]
    return to_host(x).item()


def tolist(x: Array, /) -> Any:
    """The elements as nested lists of Python numbers."""
    return to_host(x).tolist()


def to_numpy(x: Array, /) -> HostArray:
    """A new NumPy array with the elements, as `asnumpy` gives. matplotlib and xarray look for this method."""
    return aliases.asnumpy(x)


def tobytes(x: Array, /, order: str | None = "C") -> bytes:
    """The bytes of the elements, in the `order` of `ravel`."""
    return to_host(aliases.ravel(x, "C" if order in ("K", "k") else order)).tobytes()


def fill(x: Array, /, value: ArrayLike) -> None:
    """Set every element to `value`, a scalar."""
    if aliases.ndim(value):
        raise ValueError(f"fill: value must be a scalar, got shape {aliases.shape(value)}; use x[...] = value")
    assign(x, value, "fill")


def sort(
    x: Array, /, axis: int = -1, kind: str | None = None, *, descending: bool = False, stable: bool | None = True
) -> None:
    """`sort`, in place."""
    assign(x, sorting.sort(x, as_integer(axis, "axis", "sort"), kind, descending=descending, stable=stable), "sort")


def partition(x: Array, /, kth: Axes, axis: int = -1, kind: str = "introselect") -> None:
    """`partition`, in place."""
    assign(x, numpy_sorting.partition(x, kth, as_integer(axis, "axis", "partition"), kind), "partition")


def compress(x: Array, /, condition: ArrayLike, axis: int | None = None, out: Array | None = None) -> Array:
    """The function `compress`, with this array as its second argument."""
    return indexing.compress(condition, x, axis, out)


def searchsorted(
    x: Array, /, v: ArrayLike, side: Literal["left", "right"] = "left", sorter: ArrayLike | None = None
) -> Array:
    """The function `searchsorted`: the places at which to insert the elements of `v` in this sorted vector."""
    return searching.searchsorted(x, v, side, sorter)
