"""Making arrays, and rearranging their elements. The copies fuse into whatever reads them."""

import itertools
import math
from collections.abc import Iterable, Sequence

from .._array import record
from .._array.array import Array, ArrayLike, as_scalar, broadcast_view, permute, view
from .._array.assign import assign
from .._array.record import clone, reshape_to
from .._array.slicing import along, cut, select
from .._array.transfer import as_array
from .._backends.devices import default_backend
from .._core import dtypes
from .._core.arguments import as_axis, as_count, as_integer, as_integers, as_shape, check_kind
from .._core.dtypes import DTypeLike
from .._core.layout import Shape, check_size
from .._layers.catalog import listed
from .._numpy import padding
from .._standard import creation, manipulation
from ._arguments import ALL, NUMBERS, as_axis_ints, as_dimensions, as_operands, require_scalar
from ._conversion import convert_element_type

__all__ = [
    "broadcast", "broadcast_in_dim", "broadcast_to_rank", "broadcasted_iota", "collapse", "concatenate", "expand_dims",
    "full", "full_like", "iota", "pad", "reshape", "rev", "split", "squeeze", "transpose",
]  # fmt: skip


def _as_fill_value(value: ArrayLike, dtype: DTypeLike | None, caller: str, like: Array | None = None) -> Array:
    x = require_scalar(as_array(value, caller, like), "fill_value", caller)
    return x if dtype is None else convert_element_type(x, dtypes.as_dtype(dtype, caller))


@listed("all", "fill_value")
def full(shape: Sequence[int], fill_value: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """An array with a scalar everywhere; by default the dtype is the scalar's."""
    return creation.full(as_shape(shape, "full"), _as_fill_value(fill_value, dtype, "full"))


@listed("all", "fill_value")
def full_like(
    x: ArrayLike, fill_value: ArrayLike, dtype: DTypeLike | None = None, shape: Sequence[int] | None = None
) -> Array:
    """An array with a scalar everywhere, on the device of `x`, and by default with its dtype and shape."""
    x = as_array(x, "full_like")
    value = _as_fill_value(fill_value, x.dtype if dtype is None else dtype, "full_like", x)
    return creation.full_like(x, value, value.dtype, shape=None if shape is None else as_shape(shape, "full_like"))


def _iota(dtype: DTypeLike, shape: Shape, dimension: int, caller: str) -> Array:
    dtype, axis = dtypes.as_dtype(dtype, caller), as_axis(dimension, len(shape), caller)
    check_kind(dtype, NUMBERS, "dtype", caller, "")
    check_size(shape, dtype)
    numbers = along(record.iota(shape[axis], default_backend()), axis, len(shape))
    return clone(broadcast_view(numbers, shape), dtype, row_major=True)


@listed("numbers", "")
def iota(dtype: DTypeLike, size: int) -> Array:
    """0, 1, 2, ... on the default device."""
    return _iota(dtype, (as_count(size, "size", "iota"),), 0, "iota")


@listed("numbers", "")
def broadcasted_iota(dtype: DTypeLike, shape: Sequence[int], dimension: int) -> Array:
    """An array on the default device in which each element is its own index along `dimension`."""
    return _iota(dtype, as_shape(shape, "broadcasted_iota"), dimension, "broadcasted_iota")


@listed("all", "operand")
def broadcast(operand: ArrayLike, sizes: Sequence[int]) -> Array:
    """`operand` repeated along new leading axes of lengths `sizes`."""
    x = as_array(operand, "broadcast")
    return clone(broadcast_view(x, as_shape(sizes, "broadcast") + x.shape))


@listed("all", "x")
def broadcast_to_rank(x: ArrayLike, rank: int) -> Array:
    """`x` with as many leading axes of length one as give it `rank` axes."""
    x = as_array(x, "broadcast_to_rank")
    return broadcast(x, (1,) * (as_count(rank, "rank", "broadcast_to_rank", x.ndim) - x.ndim))


@listed("all", "operand")
def broadcast_in_dim(operand: ArrayLike, shape: Sequence[int], broadcast_dimensions: Sequence[int]) -> Array:
    """`operand` repeated to fill `shape`, with its axis i as axis `broadcast_dimensions[i]` of the result.

    >>> print(xp.lax.broadcast_in_dim(xp.arange(2), (2, 3), (0,)))
    [[0 0 0]
     [1 1 1]]
    """
    caller, name = "broadcast_in_dim", "broadcast_dimensions"
    x, target = as_array(operand, caller), as_shape(shape, caller)
    axes = as_dimensions(len(target), as_axis_ints(x, broadcast_dimensions, name, caller), name, caller)
    if any(n not in (1, target[axis]) for n, axis in zip(x.shape, axes, strict=True)):
        raise TypeError(f"{caller}: shape {x.shape} cannot be stretched to fit the axes {axes} of shape {target}")
    strides = dict(zip(axes, x._layout.strides, strict=True))
    return clone(view(x, target, tuple(strides.get(axis, 0) for axis in range(len(target)))))


def _permute(x: Array, order: Sequence[int], name: str, caller: str) -> Array:
    return permute(x, as_dimensions(x.ndim, as_axis_ints(x, order, name, caller), name, caller))


@listed("all", "operand")
def transpose(operand: ArrayLike, permutation: Sequence[int]) -> Array:
    """The array whose axis i is axis `permutation[i]` of `operand`."""
    return clone(_permute(as_array(operand, "transpose"), permutation, "permutation", "transpose"))


@listed("all", "operand")
def reshape(operand: ArrayLike, new_sizes: Sequence[int], dimensions: Sequence[int] | None = None) -> Array:
    """The elements in row-major order in a new shape, after transposing by `dimensions` if that is given."""
    x, shape = as_array(operand, "reshape"), as_shape(new_sizes, "reshape")
    if math.prod(shape) != x.size:
        raise TypeError(f"reshape: cannot arrange the {x.size} elements of shape {x.shape} in the shape {shape}")
    x = x if dimensions is None else _permute(x, dimensions, "dimensions", "reshape")
    return reshape_to(clone(x, row_major=True), shape)


@listed("all", "operand")
def collapse(operand: ArrayLike, start_dimension: int, stop_dimension: int | None = None) -> Array:
    """`operand` with the axes from `start_dimension` up to `stop_dimension` merged into one."""
    x = as_array(operand, "collapse")
    last = None if stop_dimension is None else as_integer(stop_dimension, "stop_dimension", "collapse")
    start, stop, _ = slice(as_integer(start_dimension, "start_dimension", "collapse"), last).indices(x.ndim)
    if stop < start:
        raise ValueError(f"collapse: the range of axes runs backwards, got {start_dimension} and {stop_dimension}")
    return reshape(x, (*x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:]))


@listed("all", "array")
def squeeze(array: ArrayLike, dimensions: Sequence[int]) -> Array:
    """`array` without the axes `dimensions`, which must have length one."""
    return clone(manipulation.squeeze(array, as_integers(dimensions, "dimensions", "squeeze")))


@listed("all", "array")
def expand_dims(array: ArrayLike, dimensions: Sequence[int]) -> Array:
    """`array` with new axes of length one, at the positions `dimensions` of the result."""
    return clone(manipulation.expand_dims(array, as_integers(dimensions, "dimensions", "expand_dims")))


@listed("all", "operand")
def rev(operand: ArrayLike, dimensions: Sequence[int]) -> Array:
    """`operand` with the order of its elements reversed along `dimensions`."""
    x = as_array(operand, "rev")
    return clone(manipulation.flip(x, as_dimensions(x.ndim, dimensions, "dimensions", "rev")))


@listed("all", "operands")
def concatenate(operands: Sequence[ArrayLike], dimension: int) -> Array:
    """Arrays of one dtype, one after another along an existing axis."""
    parts = as_operands(manipulation.as_array_list(operands, "concatenate"), ALL, "concatenate")
    return manipulation.concat(parts, axis=as_axis(dimension, parts[0].ndim, "concatenate"))


@listed("all", "operand")
def split(operand: ArrayLike, sizes: Sequence[int], axis: int = 0) -> list[Array]:
    """The consecutive parts of `operand` that have the lengths `sizes` along `axis`."""
    x, lengths = as_array(operand, "split"), as_shape(sizes, "split")
    axis = as_axis(axis, x.ndim, "split")
    if sum(lengths) != x.shape[axis]:
        raise ValueError(f"split: sizes must add up to the length of axis {axis}, {x.shape[axis]}, got {lengths}")
    return [clone(cut(x, axis, *ends)) for ends in itertools.pairwise(itertools.accumulate(lengths, initial=0))]


@listed("all", "operand, padding_value")
def pad(operand: ArrayLike, padding_value: ArrayLike, padding_config: Sequence[Sequence[int]]) -> Array:
    """`operand` with a scalar put before, after and between its elements.

    `padding_config` holds `(low, high, interior)` for each axis. A negative `low` or `high` cuts that many elements
    off the result.

    >>> print(xp.lax.pad(xp.asarray([1, 2, 3]), 0, [(2, -1, 1)]))
    [0 0 1 0 2 0]
    """
    x, value = as_operands((operand, padding_value), ALL, "pad")
    require_scalar(value, "padding_value", "pad")
    rows = padding_config if isinstance(padding_config, Iterable) else [padding_config]
    config = [as_integers(row, "padding_config", "pad") for row in rows]
    if len(config) != x.ndim or any(len(row) != 3 or row[2] < 0 for row in config):
        raise ValueError(
            f"pad: padding_config must hold (low, high, interior) for each axis of shape {x.shape}, with no negative "
            f"interior, got {padding_config}"
        )
    shape, kept, places = [], [], []
    for n, (low, high, interior) in zip(x.shape, config, strict=True):
        step, length = interior + 1, low + n + max(n - 1, 0) * interior + high
        # Element i lands at low + i * step.
        first, stop = max(0, -(low // step)), max(0, min(n, -((low - length) // step)))
        shape.append(length)
        kept.append(slice(first, stop))
        places.append(slice(low + first * step, low + (stop - 1) * step + 1, step))
    if min(shape, default=0) < 0:
        raise ValueError(f"pad: {padding_config} cuts more than there is of shape {x.shape}, leaving {tuple(shape)}")
    inner = select(x, tuple(kept))
    if inner.size and x.ndim and all(place.step == 1 for place in places):
        widths = [(place.start, length - place.stop) for place, length in zip(places, shape, strict=True)]
        return padding.pad(inner, widths, constant_values=value)
    result = creation.full_like(x, value, shape=tuple(shape))
    if inner.size:
        assign(select(result, tuple(places)), inner, "pad")
    return as_scalar(result)
