"""Fills, triangles and grids. They are recipes, so using one in an expression takes no memory."""

from typing import Any

from .._array.arguments import as_number, require_ndim
from .._array.array import Array, ArrayLike, as_mutable, broadcast_view, permute, view
from .._array.assign import fit_to_shape
from .._array.outputs import as_order, to_order
from .._array.record import as_viewable, cast, clone, context_of, iota, new_empty, new_full, reshape_to
from .._array.replay import replay
from .._array.tape import requires_grad
from .._array.transfer import as_array, as_arrays, first_array, is_plain_number
from .._array.ufuncs import scalar_type
from .._backends.devices import DeviceLike, backend_of
from .._core import dtypes
from .._core.arguments import as_choice, as_integer, as_shape
from .._core.backend import Backend, Context
from .._core.casting import check_cast
from .._core.dtypes import DType, DTypeLike
from .._core.layout import Axes, Layout, dense_strides, layout_of, memory_order
from .._primitives.gather_scatter.selection import full_like_selection
from .conversion import asarray
from .searching import where

__all__ = [
    "empty", "empty_like", "eye", "full", "full_like", "meshgrid", "ones", "ones_like", "tril", "triu", "zeros",
    "zeros_like",
]  # fmt: skip


def dtype_or_default(dtype: DTypeLike | None, default: DType, caller: str) -> DType:
    """A `dtype` argument, checked, or `default` for None."""
    return default if dtype is None else dtypes.as_dtype(dtype, caller)


def _new_layout(shape: Axes, dtype: DTypeLike | None, order: str, device: DeviceLike | None, caller: str) -> Layout:
    backend, element = backend_of(device, caller), dtype_or_default(dtype, dtypes.float64, caller)
    lengths = as_shape(shape, caller)
    by_rows = order == "C" or as_order(order, "C", None, caller) == "C"
    return layout_of(backend, element, lengths, None if by_rows else dense_strides(lengths[::-1])[::-1])


def _layout_like(
    x: ArrayLike, dtype: DTypeLike | None, order: str, shape: Axes | None, device: DeviceLike | None, caller: str
) -> tuple[Layout, Context | None]:
    x = as_array(x, caller)
    layout = x._layout.compact(dtype_or_default(dtype, x.dtype, caller))
    backend = layout.backend if device is None else backend_of(device, caller)
    if order == "K" and shape is None and backend is layout.backend:
        return layout, context_of(x)
    lengths, strides = layout.shape, layout.strides
    if order != "K" or shape is not None:
        lengths, letter = lengths if shape is None else as_shape(shape, caller), as_order(order, "K", x._layout, caller)
        axes = range(len(lengths))[:: -1 if letter == "F" else 1]
        kept = letter == "K" and len(lengths) == x.ndim and all(strides)
        strides = dense_strides(lengths, memory_order(strides) if kept else axes)
    return layout_of(backend, layout.dtype, lengths, strides), context_of(x) if backend is layout.backend else None


def empty(shape: Axes, dtype: DTypeLike | None = None, order: str = "C", *, device: DeviceLike | None = None) -> Array:
    """An array whose elements are not set; float64 by default."""
    return as_mutable(new_empty(_new_layout(shape, dtype, order, device, "empty")))


def empty_like(
    x: ArrayLike, /, dtype: DTypeLike | None = None, order: str = "K", *, shape: Axes | None = None,
    device: DeviceLike | None = None,
) -> Array:  # fmt: skip
    """An array whose elements are not set, by default with the shape, dtype and device of `x`."""
    return as_mutable(new_empty(*_layout_like(x, dtype, order, shape, device, "empty_like")))


def zeros(shape: Axes, dtype: DTypeLike | None = None, order: str = "C", *, device: DeviceLike | None = None) -> Array:
    """An array of zeros; float64 by default. In memory `order` is "C" for row-major, or "F" for column-major."""
    return as_mutable(new_full(_new_layout(shape, dtype, order, device, "zeros"), 0, "zeros"))


def zeros_like(
    x: ArrayLike, /, dtype: DTypeLike | None = None, order: str = "K", *, shape: Axes | None = None,
    device: DeviceLike | None = None,
) -> Array:  # fmt: skip
    """An array of zeros, by default with the shape, dtype and device of `x`, and its `order` of axes in memory."""
    return _full_like(x, 0, dtype, order, shape, device, "zeros_like")


def ones(shape: Axes, dtype: DTypeLike | None = None, order: str = "C", *, device: DeviceLike | None = None) -> Array:
    """An array of ones; float64 by default."""
    return as_mutable(new_full(_new_layout(shape, dtype, order, device, "ones"), 1, "ones"))


def ones_like(
    x: ArrayLike, /, dtype: DTypeLike | None = None, order: str = "K", *, shape: Axes | None = None,
    device: DeviceLike | None = None,
) -> Array:  # fmt: skip
    """An array of ones, by default with the shape, dtype and device of `x`."""
    return _full_like(x, 1, dtype, order, shape, device, "ones_like")


def _full_like(
    x: ArrayLike, value: Any, dtype: DTypeLike | None, order: str, shape: Axes | None, device: DeviceLike | None,
    caller: str,
) -> Array:  # fmt: skip
    if order == "K" and shape is None and device is None and is_plain_number(value):
        element = None if dtype is None else dtypes.as_dtype(dtype, caller)
        if (selected := full_like_selection(x, value, element, caller)) is not None:
            return selected
    return _full(*_layout_like(x, dtype, order, shape, device, caller), value, caller)


def _full(layout: Layout, home: Context | None, value: Any, caller: str) -> Array:
    if dtypes.is_python_number(value):
        return as_mutable(new_full(layout, value, caller, home))
    there = isinstance(value, Array) and value._layout.backend is layout.backend
    if not (there or requires_grad(value) or isinstance(value, list | tuple | range) or getattr(value, "shape", None)):
        return as_mutable(new_full(layout, as_number(value, "fill_value", caller), caller, home))
    value, axes = asarray(value, device=layout.backend.name), tuple(memory_order(layout.strides))
    check_cast(value.dtype, layout.dtype, "unsafe", caller)
    repeated = broadcast_view(fit_to_shape(value, layout.shape, caller), layout.shape)
    result = clone(permute(repeated, axes), layout.dtype, row_major=True)
    return as_mutable(view(result, layout.shape, layout.strides))


def resolve_device(items: tuple[Any, ...], device: DeviceLike | None) -> DeviceLike | None:
    """The device that was asked for, or else that of an array among the arguments."""
    return like.device if device is None and (like := first_array(items)) is not None else device


def full(
    shape: Axes, fill_value: ArrayLike, dtype: DTypeLike | None = None, order: str = "C", *,
    device: DeviceLike | None = None,
) -> Array:  # fmt: skip
    """An array with `fill_value`, which is broadcast, everywhere; by default the dtype is the value's."""
    if not dtypes.is_python_number(fill_value):
        device = resolve_device((fill_value,), device)
        if isinstance(fill_value, list | tuple | range):
            fill_value = asarray(fill_value, dtype, device=device)
    if dtype is None and is_plain_number(fill_value):
        dtype = dtypes.DEFAULTS[fill_value.__class__]
    elif dtype is None:
        dtype = getattr(fill_value, "dtype", None) or scalar_type(as_number(fill_value, "fill_value", "full"))
        dtype = dtypes.uint64 if fill_value.__class__ is int and fill_value >= 2**63 else dtype
    return _full(_new_layout(shape, dtype, order, device, "full"), None, fill_value, "full")


def full_like(
    x: ArrayLike, /, fill_value: ArrayLike, dtype: DTypeLike | None = None, order: str = "K", *,
    shape: Axes | None = None, device: DeviceLike | None = None,
) -> Array:  # fmt: skip
    """An array with `fill_value` everywhere, by default with the shape, dtype and device of `x`."""
    return _full_like(x, fill_value, dtype, order, shape, device, "full_like")


def _diagonal_indices(
    rows: int, columns: int, k: Any, backend: Backend, home: Context | None, caller: str
) -> tuple[Array, Array]:
    """Two arrays that broadcast to a matrix, and are equal on its diagonal `k`."""
    shift = max(-rows, min(columns, as_integer(k, "k", caller)))
    return iota(rows, backend, home)[:, None] + shift, iota(columns, backend, home)


def eye(
    n_rows: int, n_cols: int | None = None, /, k: int = 0, dtype: DTypeLike | None = None, order: str = "C", *,
    M: int | None = None, device: DeviceLike | None = None,
) -> Array:  # fmt: skip
    """A matrix with ones on diagonal `k`, which is above the main one if positive; square and float64 by default.

    `M` is NumPy's name for `n_cols`.
    """
    if M is not None and n_cols is not None:
        raise TypeError(f"eye: the number of columns is given twice, as {n_cols} and as M={M}")
    columns = next((n for n in (n_cols, M) if n is not None), n_rows)
    layout = _new_layout((n_rows, columns), dtype, "C", device, "eye")
    row, column = _diagonal_indices(layout.shape[0], layout.shape[1], k, layout.backend, None, "eye")
    return to_order(cast(row == column, layout.dtype), order, "eye", copy=None)


def _triangle(k: int, lower: bool, x: Array) -> Array:
    caller = "tril" if lower else "triu"
    require_ndim(x, 2, "the array", caller, or_more=True)
    row, column = _diagonal_indices(x.shape[-2], x.shape[-1], k, x._layout.backend, context_of(x), caller)
    return where(column <= row if lower else column >= row, x, False)


def tril(x: ArrayLike, /, k: int = 0) -> Array:
    """Each matrix in `x` with zeros above diagonal `k`."""
    return replay(_triangle, (as_integer(k, "k", "tril"), True), as_array(x, "tril"))


def triu(x: ArrayLike, /, k: int = 0) -> Array:
    """Each matrix in `x` with zeros below diagonal `k`."""
    return replay(_triangle, (as_integer(k, "k", "triu"), False), as_array(x, "triu"))


def meshgrid(*arrays: ArrayLike, indexing: str = "xy", sparse: bool = False, copy: bool = True) -> tuple[Array, ...]:
    """For N vectors, N arrays of N axes, each of which repeats its vector along the other axes.

    With "ij" vector i runs along axis i; "xy" exchanges the first two axes. `sparse` leaves the other axes with
    length one, and `copy=False` gives views.
    """
    as_choice(indexing, ("xy", "ij"), "indexing", "meshgrid")
    vectors = [as_viewable(x) for x in as_arrays(arrays, "meshgrid")]
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    shape = tuple(vectors[axis].size for axis in axes)
    lines = (reshape_to(v, (v.size,) + (1,) * (len(axes) - 1 - axis)) for v, axis in zip(vectors, axes, strict=True))
    grids = (broadcast_view(line, (1,) * (len(shape) - line.ndim) + line.shape if sparse else shape) for line in lines)
    return tuple(map(clone, grids) if copy else grids)
