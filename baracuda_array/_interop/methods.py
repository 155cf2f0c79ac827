"""NumPy's methods of an array."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._array.array import Array, ArrayLike, match_scalarness
from .._array.assign import assign
from .._array.outputs import check_cast, to_order
from .._array.record import cast, clone
from .._array.transfer import OPERANDS, to_host
from .._core import dtypes
from .._core.arguments import as_integer, as_integers
from .._core.dtypes import DTypeLike, HostArray
from .._core.layout import Axes
from .._numpy import aliases
from .._numpy.indexing import compress
from .._numpy.sorting import partition
from .._standard import elementwise, indexing, manipulation, repetition, searching, sorting, statistical, utility
from . import functions
from .operators import supply

#: The methods that are a function with the array as its first argument.
_SAME: dict[str, Callable[..., Any]] = {
    **{name: getattr(statistical, name) for name in ("sum", "prod", "max", "min", "mean", "var", "std")},
    "all": utility.all,
    "any": utility.any,
    "argmax": searching.argmax,
    "argmin": searching.argmin,
    "argsort": sorting.argsort,
    "clip": elementwise.clip,
    "cumprod": aliases.cumprod,
    "cumsum": aliases.cumsum,
    "nonzero": searching.nonzero,
    "ravel": aliases.ravel,
    "repeat": repetition.repeat,
    "round": elementwise.round,
    "squeeze": manipulation.squeeze,
    "take": indexing.take,
}
#: Those that are whatever NumPy's function of that name comes to.
_THROUGH_NUMPY = ("argpartition", "choose", "diagonal", "dot", "put", "searchsorted", "swapaxes", "trace")


def _through_numpy(name: str) -> Callable[..., Any]:
    function = getattr(np, name)

    def method(x: Array, /, *args: Any, **kwargs: Any) -> Any:
        return functions.call(function, x, (x, *args), kwargs)

    method.__doc__ = f"The function `{name}`, with this array as its first argument."
    return method


def _gathered(arguments: tuple[Any, ...]) -> Any:
    """A sequence that was given whole, or as several arguments."""
    return arguments[0] if len(arguments) == 1 else arguments


def _reshape(x: Array, /, *shape: Axes, order: str | None = "C", copy: bool | None = None) -> Array:
    """`reshape`; the lengths can be separate arguments."""
    if not shape:
        raise TypeError("reshape: a shape is needed; that of a 0-d array is ()")
    return manipulation.reshape(x, _gathered(shape), order, copy=copy)


def _transpose(x: Array, /, *axes: Axes | None) -> Array:
    """A view with the axes reversed, or in the order `axes`, which can be separate arguments."""
    return aliases.transpose(x, _gathered(axes) if axes else None)


def _flatten(x: Array, /, order: str | None = "C") -> Array:
    """`ravel`, but always a copy."""
    vector = aliases.ravel(x, order)
    return clone(vector) if vector._storage is x._storage else vector


def _copy(x: Array, /, order: str | None = "C") -> Array:
    """A new array with these elements, in `order` in memory: "C", "F", or "K" for as they are."""
    return match_scalarness(to_order(x, order or "C", "copy", copy=True), x)


def _astype(
    x: Array, /, dtype: DTypeLike, order: str | None = "K", casting: str = "unsafe", subok: bool = True,
    copy: bool = True,
) -> Array:  # fmt: skip
    """`astype`, as far as NumPy's rule `casting` allows, and in `order` in memory. Array has no subclasses."""
    wanted = dtypes.as_dtype(dtype, "astype")
    check_cast(x.dtype, wanted, casting, "astype")
    result = match_scalarness(clone(x, wanted) if copy else cast(x, wanted), x)
    return result if order == "K" else to_order(result, order, "astype", copy=None)


def _conjugate(x: Array, /) -> Array:
    """The complex conjugate; a real array itself."""
    return elementwise.conjugate_if_complex(x)


def _item(x: Array, /, *index: Any) -> Any:
    """One element as a Python number: the only one, or that at a flat position or at an index for each axis."""
    position = _gathered(index)
    if not index and x.size != 1:
        raise ValueError(f"item: without an index the array must have one element, got shape {x.shape}")
    if index:
        key = as_integers(position, "index", "item")
        if len(key) not in (1, x.ndim):
            raise ValueError(f"item: give one flat position or an index for each axis of {x.shape}, got {key}")
        x = x[key] if len(key) == x.ndim else x.flat[key[0]]
    return to_host(x).item()


def _tolist(x: Array, /) -> Any:
    """The elements as nested lists of Python numbers."""
    return to_host(x).tolist()


def _to_numpy(x: Array, /) -> HostArray:
    """A new NumPy array with the elements, as `asnumpy` gives. matplotlib and xarray look for this method."""
    return aliases.asnumpy(x)


def _tobytes(x: Array, /, order: str | None = "C") -> bytes:
    """The bytes of the elements, in the `order` of `ravel`."""
    return to_host(aliases.ravel(x, "C" if order in ("K", "k") else order)).tobytes()


def _fill(x: Array, /, value: ArrayLike) -> None:
    """Set every element to `value`, a scalar."""
    if aliases.ndim(value):
        raise ValueError(f"fill: value must be a scalar, got shape {aliases.shape(value)}; use x[...] = value")
    assign(x, value, "fill")


def _sort(
    x: Array, /, axis: int = -1, kind: str | None = None, *, descending: bool = False, stable: bool | None = True
) -> None:
    """`sort`, in place."""
    assign(x, sorting.sort(x, as_integer(axis, "axis", "sort"), kind, descending=descending, stable=stable), "sort")


def _partition(x: Array, /, kth: Axes, axis: int = -1, kind: str = "introselect") -> None:
    """`partition`, in place."""
    assign(x, partition(x, kth, as_integer(axis, "axis", "partition"), kind), "partition")


def _compress(x: Array, /, condition: ArrayLike, axis: int | None = None, out: Array | None = None) -> Array:
    """The function `compress`, with this array as its second argument."""
    return compress(condition, x, axis, out)


def _divmod(x: Array, other: Any, /) -> Any:
    return (x // other, x % other) if isinstance(other, OPERANDS) else NotImplemented


def _rdivmod(x: Array, other: Any, /) -> Any:
    return (other // x, other % x) if isinstance(other, OPERANDS) else NotImplemented


def _number(x: Array, caller: str) -> Any:
    if x.ndim or dtypes.kind(x.dtype) == "c":
        raise TypeError(
            f"{caller}: only a real 0-d array gives a Python integer, got {x.dtype} of shape {x.shape}; "
            f"use baracuda_array.{caller}"
        )
    return to_host(x).item()


def _round(x: Array, ndigits: int | None = None, /) -> Any:
    return round(_number(x, "round")) if ndigits is None else elementwise.round(x, ndigits)


def _to_integer(rounding: Callable[[Any], int]) -> Callable[[Array], int]:
    return lambda x: rounding(_number(x, rounding.__name__))


def install() -> None:
    """Add the methods to Array."""
    for name, function in _SAME.items():
        setattr(Array, name, function)
    for name in _THROUGH_NUMPY:
        supply(name, _through_numpy(name))
    for method in (
        _reshape, _transpose, _flatten, _copy, _astype, _conjugate, _item, _tolist, _to_numpy, _tobytes, _fill, _sort,
        _partition, _compress,
    ):  # fmt: skip
        supply(method.__name__.removeprefix("_"), method)
    for special in (_divmod, _rdivmod, _round):
        supply(f"_{special.__name__}__", special)
    for rounding in (math.floor, math.ceil, math.trunc):
        supply(f"__{rounding.__name__}__", _to_integer(rounding))
    Array.conj = Array.conjugate
