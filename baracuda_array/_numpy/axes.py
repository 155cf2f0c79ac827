"""Views with other axes: exchanged, added, turned, split, or sliding."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._array.arguments import require_ndim
from .._array.array import Array, ArrayLike, as_read_only, is_writable, permute, view
from .._array.slicing import cut
from .._array.transfer import as_array, screen_host_data
from .._core.arguments import as_axes, as_axis, as_count, as_integer, as_integers, as_shape
from .._core.layout import Axes
from .._standard.manipulation import atleast_nd, flip, moveaxis

__all__ = [
    "array_split", "atleast_1d", "atleast_2d", "atleast_3d", "dsplit", "fliplr", "flipud", "hsplit", "rollaxis",
    "rot90", "sliding_window_view", "split", "swapaxes", "vsplit",
]  # fmt: skip


def swapaxes(a: ArrayLike, axis1: int, axis2: int) -> Array:
    """A view with two axes exchanged."""
    a = as_array(a, "swapaxes")
    order, i, j = list(range(a.ndim)), as_axis(axis1, a.ndim, "swapaxes"), as_axis(axis2, a.ndim, "swapaxes")
    order[i], order[j] = j, i
    return permute(a, tuple(order))


def rollaxis(a: ArrayLike, axis: int, start: int = 0) -> Array:
    """A view with `axis` moved to just before the axis that is now at `start`."""
    a = as_array(a, "rollaxis")
    axis = as_axis(axis, a.ndim, "rollaxis")
    place = a.ndim if start == a.ndim else as_axis(start, a.ndim, "rollaxis")
    return moveaxis(a, axis, place - (axis < place))


def ensure_3d(x: Array) -> Array:
    """`x`, or a view with a third axis at the end."""
    return x if x.ndim >= 3 else atleast_nd(x, 2)[..., None]


def _unwrap_single(results: list[Array]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


def atleast_1d(*arys: ArrayLike) -> Any:
    """Each array, or for a 0-d one a view with one axis. Several arrays give a tuple."""
    return _unwrap_single([atleast_nd(as_array(x, "atleast_1d"), 1) for x in arys])


def atleast_2d(*arys: ArrayLike) -> Any:
    """Each array, or a view with axes added in front to make two. Several arrays give a tuple."""
    return _unwrap_single([atleast_nd(as_array(x, "atleast_2d"), 2) for x in arys])


def atleast_3d(*arys: ArrayLike) -> Any:
    """Each array, or a view of shape (1, N, 1) for a vector and (M, N, 1) for a matrix. Several arrays give a tuple."""
    return _unwrap_single([ensure_3d(as_array(x, "atleast_3d")) for x in arys])


def _as_array_with_axes(x: ArrayLike, ndim: int, caller: str) -> Array:
    return require_ndim(as_array(x, caller), ndim, "the array", caller, or_more=True)


def fliplr(m: ArrayLike) -> Array:
    """A view with axis 1 reversed."""
    return _as_array_with_axes(m, 2, "fliplr")[:, ::-1]


def flipud(m: ArrayLike) -> Array:
    """A view with axis 0 reversed."""
    return _as_array_with_axes(m, 1, "flipud")[::-1]


def rot90(m: ArrayLike, k: int = 1, axes: Sequence[int] = (0, 1)) -> Array:
    """A view turned by `k` right angles, from the first of `axes` towards the second."""
    m, turns = as_array(m, "rot90"), as_integer(k, "k", "rot90") % 4
    plane = as_axes(axes, m.ndim, "rot90")
    if len(plane) != 2:
        raise ValueError(f"rot90: axes must name two axes, got {axes}")
    mirror = flip(m, axis=((), plane[1], plane, plane[0])[turns])
    return swapaxes(mirror, *plane) if turns % 2 else mirror


def _split(x: Array, places: Any, axis: int, caller: str, *, even: bool = True) -> list[Array]:
    axis = as_axis(axis, x.ndim, caller)
    places = places if screen_host_data(places, caller) is None else np.asarray(places)
    if np.ndim(places):
        bounds = [0, *as_integers(places, "indices_or_sections", caller), None]
    else:
        whole = isinstance(places, float) and places.is_integer()
        count = as_count(int(places) if whole else places, "indices_or_sections", caller, 1)
        length, longer = divmod(x.shape[axis], count)
        if even and longer:
            raise ValueError(f"{caller}: a length of {x.shape[axis]} has no {count} equal parts; use array_split")
        bounds = [i * length + min(i, longer) for i in range(count + 1)]
    return [cut(x, axis, start, stop) for start, stop in itertools.pairwise(bounds)]


def split(ary: ArrayLike, indices_or_sections: ArrayLike, axis: int = 0) -> list[Array]:
    """Views of so many equal parts along `axis`, or of the parts between these indices.

    >>> print(*xp.split(xp.arange(5), [1, 3]))
    [0] [1 2] [3 4]
    """
    return _split(as_array(ary, "split"), indices_or_sections, axis, "split")


def array_split(ary: ArrayLike, indices_or_sections: ArrayLike, axis: int = 0) -> list[Array]:
    """`split`, but where the parts cannot be equal the first ones are longer by one."""
    return _split(as_array(ary, "array_split"), indices_or_sections, axis, "array_split", even=False)


def hsplit(ary: ArrayLike, indices_or_sections: ArrayLike) -> list[Array]:
    """`split` along axis 1, or along a vector."""
    x = _as_array_with_axes(ary, 1, "hsplit")
    return _split(x, indices_or_sections, min(1, x.ndim - 1), "hsplit")


def vsplit(ary: ArrayLike, indices_or_sections: ArrayLike) -> list[Array]:
    """`split` along axis 0 of an array with two or more axes."""
    return _split(_as_array_with_axes(ary, 2, "vsplit"), indices_or_sections, 0, "vsplit")


def dsplit(ary: ArrayLike, indices_or_sections: ArrayLike) -> list[Array]:
    """`split` along axis 2."""
    return _split(_as_array_with_axes(ary, 3, "dsplit"), indices_or_sections, 2, "dsplit")


def sliding_window_view(
    x: ArrayLike, window_shape: Axes, axis: Axes | None = None, *, subok: bool = False, writeable: bool = False
) -> Array:
    """A view of every window of `window_shape` along `axis`, by default all axes. The window's axes come last.

    It is read-only unless `writeable`, which is refused for windows that overlap. Arrays have no subclasses for
    `subok` to keep.

    >>> print(xp.sum(xp.sliding_window_view(xp.arange(5), 3), axis=-1))
    [3 6 9]
    """
    caller = "sliding_window_view"
    x, window = as_array(x, caller), as_shape(window_shape, caller)
    named = range(x.ndim) if axis is None else as_integers(axis, "axis", caller)
    axes = [as_axis(one, x.ndim, caller) for one in named]
    if len(axes) != len(window):
        raise ValueError(f"{caller}: window_shape needs a length for each of the axes {tuple(axes)}, got {window}")
    shape, strides = list(x.shape), x._layout.strides
    for one, length in zip(axes, window, strict=True):
        if length > shape[one]:
            raise ValueError(f"{caller}: a window of shape {window} does not fit in an array of shape {x.shape}")
        shape[one] -= length - 1
    result = view(x, (*shape, *window), (*strides, *(strides[one] for one in axes)))
    if writeable and not is_writable(result):
        raise ValueError(f"{caller}: these windows overlap or are read-only, but writeable=True; write to x itself")
    return result if writeable else as_read_only(result)
