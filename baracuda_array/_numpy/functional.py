"""NumPy's functions that call the user's own, with our arrays."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._array.array import Array, ArrayLike, as_mutable
from .._array.assign import as_assignable
from .._array.record import cast, reshape_to
from .._array.transfer import as_array, first_array, stack_arrays
from .._backends.devices import DeviceLike
from .._core import dtypes
from .._core.arguments import as_axis
from .._core.dtypes import DTypeLike
from .._standard.creation import zeros_like
from .._standard.manipulation import moveaxis
from .._standard.utility import any
from .grids import indices

__all__ = ["apply_along_axis", "fromfunction", "piecewise"]


def fromfunction(
    function: Callable[..., Any], shape: Sequence[int], *, dtype: DTypeLike = float, device: DeviceLike | None = None,
    **kwargs: Any,
) -> Any:  # fmt: skip
    """What `function` gives for the `indices` of a grid of `shape`, one array for each axis, and `kwargs`."""
    return function(*indices(shape, dtype, device=device), **kwargs)


def apply_along_axis(func1d: Callable[..., Any], axis: int, arr: ArrayLike, *args: Any, **kwargs: Any) -> Array:
    """`func1d(vector, *args, **kwargs)` for each vector along `axis`; the axes of its results replace that axis.

    The results take the dtype of the first. This is a Python loop, so a function with an `axis` is far quicker.
    """
    caller = "apply_along_axis"
    x = as_array(arr, caller)
    axis = as_axis(axis, x.ndim, caller)
    vectors = moveaxis(x, axis, -1)
    outer = vectors.shape[:-1]
    if not all(outer):
        raise ValueError(f"{caller}: there is no vector along axis {axis} of shape {x.shape} to apply it to")
    results = [as_array(func1d(vectors[*index, :], *args, **kwargs), caller, x) for index in np.ndindex(outer)]
    first = results[0]
    joined = stack_arrays([cast(as_assignable(result, first, caller), first.dtype) for result in results], caller)
    inner = tuple(range(first.ndim))
    whole = as_mutable(reshape_to(joined, outer + first.shape))
    return moveaxis(whole, [len(outer) + i for i in inner], [axis + i for i in inner])


def piecewise(x: ArrayLike, condlist: Any, funclist: Sequence[Any], *args: Any, **kw: Any) -> Array:
    """In the dtype of `x`: for the last true condition at each place, its number or its function of the elements.

    One more entry of `funclist` serves where no condition holds; the default is zero. A function gets only its own
    elements, with `args` and `kw`, and picking those waits for the device.
    """
    x = as_array(x, "piecewise", first_array((x, condlist)))
    conditions = cast(as_array(condlist, "piecewise", x), dtypes.bool_)
    if x.size and not conditions.size:
        raise IndexError("piecewise: at least one condition is needed, with a value for each element of x")
    if not conditions.ndim or (conditions.ndim == 1 and x.ndim):
        conditions = conditions[None]
    if len(funclist) - len(conditions) not in (0, 1):
        count = len(conditions)
        raise ValueError(f"piecewise: {count} conditions need {count} or {count + 1} functions, got {len(funclist)}")
    result = zeros_like(x)
    for mask, piece in zip([*conditions, ~any(conditions, axis=0)], funclist, strict=False):
        if not callable(piece):
            result[mask] = piece
        elif (elements := x[mask]).size:
            result[mask] = piece(elements, *args, **kw)
    return result
