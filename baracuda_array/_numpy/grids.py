"""Grids of indices and of values, and NumPy's objects that build arrays from slices."""

from collections.abc import Sequence
from typing import Any

from .._array.arguments import promote_args
from .._array.array import Array, ArrayLike, broadcast_view
from .._array.record import arange_like, cast
from .._array.slicing import along
from .._array.transfer import as_array, as_arrays, first_array
from .._array.ufuncs import scalar_type
from .._backends.devices import DeviceLike
from .._core import dtypes
from .._core.arguments import as_axis, as_shape
from .._core.dtypes import DType, DTypeLike
from .._core.layout import check_size
from .._primitives.gather_scatter.compaction import compact
from .._standard.conversion import asarray
from .._standard.creation import dtype_or_default, empty
from .._standard.data_types import astype
from .._standard.elementwise import log10, sign
from .._standard.manipulation import atleast_nd, broadcast_arrays, moveaxis, stack
from .._standard.ranges import arange, interval_length, linspace, resolve_range
from .._standard.searching import where
from .._standard.utility import any_true
from .joining import as_column, concat_for

__all__ = ["c_", "geomspace", "indices", "ix_", "logspace", "mgrid", "ogrid", "r_"]


def open_grid(vectors: Sequence[Array]) -> tuple[Array, ...]:
    """Views in which vector i runs along axis i."""
    return tuple(along(vector, axis, len(vectors)) for axis, vector in enumerate(vectors))


def _full_grid(vectors: Sequence[Array]) -> Array:
    return stack([broadcast_view(x, tuple(v.size for v in vectors)) for x in open_grid(vectors)])


def indices(
    dimensions: Sequence[int], dtype: DTypeLike = int, sparse: bool = False, *, device: DeviceLike | None = None
) -> Any:
    """For each axis of a grid, the index along it at every point: stacked, or if `sparse` a tuple that broadcasts."""
    wanted, shape = dtypes.as_dtype(dtype, "indices"), as_shape(dimensions, "indices")
    if not sparse:
        check_size((len(shape), *shape), wanted)
    vectors = [arange(n, dtype=wanted, device=device) for n in shape]
    return open_grid(vectors) if sparse else _full_grid(vectors) if vectors else empty(0, dtype=wanted, device=device)


def ix_(*args: ArrayLike) -> tuple[Array, ...]:
    """Index arrays that pick every combination of these vectors of indices. A mask waits for the device."""
    vectors = as_arrays(args, "ix_")
    if {x.ndim for x in vectors} - {1}:
        raise ValueError(f"ix_: each argument must have one axis, got shapes {[x.shape for x in vectors]}")
    return open_grid(
        [compact(x) if x.dtype is dtypes.bool_ else x if x.size else cast(x, dtypes.int64) for x in vectors]
    )


def _parse_slice(key: Any, caller: str) -> tuple[Any, Any, Any]:
    if not isinstance(key, slice) or key.stop is None:
        raise TypeError(f"{caller}: expected a slice with a stop, got {key!r}")
    return 0 if key.start is None else key.start, key.stop, 1 if key.step is None else key.step


def _slice_values(key: Any, caller: str, device: DeviceLike | None = None) -> Array:
    """The values of a slice. An imaginary step is their number, and then the stop is among them."""
    start, stop, step = _parse_slice(key, caller)
    if isinstance(step, complex):
        return linspace(start, stop, int(abs(step)), device=device)
    return arange(start, stop, step, device=device)


def _slice_length(key: Any, caller: str) -> int:
    """The length of `_slice_values`."""
    start, stop, step = _parse_slice(key, caller)
    return int(abs(step)) if isinstance(step, complex) else resolve_range(start, stop, step)[1]


class _Grid:
    """`mgrid[0:2, 0:1:5j]` stacks the coordinates of every point of a grid; `ogrid` gives a tuple that broadcasts.

    An imaginary step is a number of points, of which the last is the stop.
    """

    def __init__(self, name: str, *, sparse: bool) -> None:
        self._name, self._sparse = name, sparse

    def __getitem__(self, key: slice | tuple[slice, ...]) -> Any:
        if not isinstance(key, tuple) or not key:
            return _slice_values(key, self._name)
        if not self._sparse:
            check_size((len(key), *(_slice_length(part, self._name) for part in key)), dtypes.int64)
        vectors = promote_args([_slice_values(part, self._name) for part in key], self._name)
        return open_grid(vectors) if self._sparse else _full_grid(vectors)


class _Concatenator:
    """`r_[x, 0, 1:4]` joins arrays, numbers and slices along axis 0; `c_` joins them as columns, along the last."""

    def __init__(self, name: str, *, columns: bool) -> None:
        self._name, self._columns = name, columns

    def __getitem__(self, key: Any) -> Array:
        items = key if isinstance(key, tuple) else (key,)
        if not items or isinstance(items[0], str):
            raise ValueError(f"{self._name}: expected arrays, numbers and slices, got {key!r}; use concat or stack")
        like = first_array(items)
        device = None if like is None else like.device
        parts = promote_args(
            [_slice_values(x, self._name, device) if isinstance(x, slice) else x for x in items], self._name
        )
        if self._columns:
            return concat_for([as_column(x) for x in parts], -1, self._name)
        return concat_for([atleast_nd(x, 1) for x in parts], 0, self._name)


mgrid, ogrid = _Grid("mgrid", sparse=False), _Grid("ogrid", sparse=True)
r_, c_ = _Concatenator("r_", columns=False), _Concatenator("c_", columns=True)


def _as_endpoints(items: Sequence[Any], device: DeviceLike | None, caller: str) -> tuple[DType, tuple[Array, ...]]:
    """The inexact dtype of the operands, and the operands broadcast together in double precision."""
    like = first_array(items)
    if device is not None:
        like = asarray(False, device=device)
        items = [x if scalar_type(x) is not None else asarray(x, device=device) for x in items]
    items = [x if scalar_type(x) is not None else as_array(x, caller, like) for x in items]
    natural = promote_args(items, caller, dtypes.inexact_dtype, like)[0].dtype
    double = promote_args(items, caller, lambda dtype: dtypes.promote((dtype, dtypes.float64)), like)
    return natural, broadcast_arrays(*double)


def _ramp(start: Array, stop: Array, num: int, endpoint: bool, caller: str) -> tuple[Array, Array]:
    """Evenly spaced values along a new first axis, and their positions."""
    (count,) = as_shape((num,), caller)
    index = along(arange_like(count, start), 0, start.ndim + 1)
    values = index * (interval_length(start, stop) / max(count - bool(endpoint), 1)) + start
    return where(index == count - 1, stop, values) if endpoint and count > 1 else values, index


def _cast_and_move_axis(values: Array, dtype: DTypeLike, axis: int, caller: str) -> Array:
    values = astype(values, dtypes.as_dtype(dtype, caller), copy=False)
    return moveaxis(values, 0, as_axis(axis, values.ndim, caller))


def logspace(
    start: ArrayLike, stop: ArrayLike, num: int = 50, endpoint: bool = True, base: ArrayLike = 10.0,
    dtype: DTypeLike | None = None, axis: int = 0, *, device: DeviceLike | None = None,
) -> Array:  # fmt: skip
    """`base` to the powers of `num` evenly spaced values from `start` to `stop`. Arrays broadcast around `axis`."""
    natural, (first, last, radix) = _as_endpoints((start, stop, base), device, "logspace")
    values = radix ** _ramp(first, last, num, endpoint, "logspace")[0]
    return _cast_and_move_axis(values, natural if dtype is None else dtype, axis, "logspace")


def geomspace(
    start: ArrayLike, stop: ArrayLike, num: int = 50, endpoint: bool = True, dtype: DTypeLike | None = None,
    axis: int = 0, *, device: DeviceLike | None = None,
) -> Array:  # fmt: skip
    """`num` values in a constant ratio, from exactly `start` to exactly `stop`. Arrays broadcast around `axis`.

    Neither end may be zero; to check an array, the call waits for the device.
    """
    _, (first, last) = _as_endpoints((start, stop), device, "geomspace")
    for given, end in ((start, first), (stop, last)):
        if given == 0 if scalar_type(given) is not None else any_true(end == 0):
            raise ValueError("geomspace: start and stop cannot be zero")
    wanted = dtype_or_default(dtype, first.dtype, "geomspace")
    first, last = (cast(end, dtypes.promote((end.dtype, wanted))) for end in (first, last))
    direction = sign(first)
    powers, index = _ramp(log10(first / direction), log10(last / direction), num, endpoint, "geomspace")
    values = 10.0**powers * direction
    values = where(index == 0, first, where(index == num - 1, last, values) if endpoint else values)
    return _cast_and_move_axis(values, wanted, axis, "geomspace")
