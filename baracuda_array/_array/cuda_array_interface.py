"""Sharing the GPU memory of an object that describes it with `__cuda_array_interface__`."""

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._backends.cuda.runtime.driver import CudaError
from .._backends.cuda.runtime.memory import LEGACY_ALIAS
from .._backends.devices import any_gpu, backend_of_address
from .._core import dtypes
from .._core.backend import Backend
from .._core.dtypes import DType
from .._core.layout import MAX_AXES, layout_of
from .._core.scope import resolve_context
from .array import Array, as_mutable, as_read_only
from .record import new_empty
from .transfer import adopt

LATEST_VERSION = 3
_WHO = "asarray: __cuda_array_interface__"
_ADDRESSES = range(1, 1 << 64)


def borrow(producer: object, interface: Any) -> Array:
    """An array over the memory that `interface` describes, which keeps `producer` alive and waits for its stream."""
    _check_entries(interface)
    dtype, shape, stream = _parse_dtype(interface["typestr"]), _parse_shape(interface), _parse_stream(interface)
    address, is_read_only = _parse_data(interface["data"])
    if 0 in shape:  # Its address is zero, and names no GPU.
        empty = new_empty(layout_of(any_gpu("asarray"), dtype, shape))
        return as_read_only(empty) if is_read_only else as_mutable(empty)
    if address % dtype.itemsize:
        raise BufferError(f"{_WHO} has the address {address:#x}, which is not aligned for {dtype}")
    strides, backend = _parse_strides(interface, shape, dtype), _find_backend(address)
    if backend is None:
        raise ValueError(f"{_WHO} has the address {address:#x}, which is not memory of any GPU")
    layout = layout_of(backend, dtype, shape, strides)
    low, high = layout.reach
    if not _find_backend(address + low) is _find_backend(address + high - 1) is backend:
        raise ValueError(f"{_WHO} has a shape and strides that reach outside the memory of {backend.name}")
    if stream is not None:
        try:
            resolve_context(backend.default_context).stream.wait_for_stream(stream)
        except CudaError as error:
            raise ValueError(f"{_WHO} names {stream:#x}, which is not a stream of {backend.name} ({error})") from None
    return adopt(layout, address, producer, writable=not is_read_only)


def _find_backend(address: int) -> Backend | None:
    return backend_of_address(address, "asarray") if address in _ADDRESSES else None


def _check_entries(interface: Any) -> None:
    if not isinstance(interface, Mapping):
        raise TypeError(f"{_WHO} must be a dictionary, got {type(interface).__name__}")
    if missing := [key for key in ("shape", "typestr", "data", "version") if key not in interface]:
        raise ValueError(f"{_WHO} lacks {' and '.join(map(repr, missing))}")
    if interface["version"] not in range(LATEST_VERSION + 1):
        raise ValueError(f"{_WHO} has version {interface['version']!r}, and only 0 to {LATEST_VERSION} are known")
    if interface.get("mask") is not None:
        raise TypeError(f"{_WHO} has a mask, and arrays have none; fill the masked elements first")


def _parse_integers(interface: Mapping[str, Any], key: str) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, interface[key]))
    except TypeError:
        raise TypeError(f"{_WHO} must have a tuple of integers as {key!r}, got {interface[key]!r}") from None


def _parse_dtype(typestr: Any) -> DType:
    try:
        dtype = np.dtype(typestr) if isinstance(typestr, str) else None
    except (TypeError, ValueError, SyntaxError):
        dtype = None
    if dtype is None or not dtype.isnative or dtype not in dtypes.ALL:
        raise TypeError(f"{_WHO} has the typestr {typestr!r}, which is not one of our dtypes in native byte order")
    return dtypes.as_dtype(dtype, "asarray")


def _parse_shape(interface: Mapping[str, Any]) -> tuple[int, ...]:
    shape = _parse_integers(interface, "shape")
    if len(shape) > MAX_AXES or min(shape, default=0) < 0:
        raise ValueError(f"{_WHO} has the impossible shape {shape}")
    return shape


def _parse_strides(interface: Mapping[str, Any], shape: tuple[int, ...], dtype: DType) -> tuple[int, ...] | None:
    """In elements, or None for row-major."""
    if interface.get("strides") is None:
        return None
    strides = _parse_integers(interface, "strides")
    if len(strides) != len(shape):
        raise ValueError(f"{_WHO} has the strides {strides} for the shape {shape}")
    if any(stride % dtype.itemsize for stride, n in zip(strides, shape, strict=True) if n > 1):
        raise BufferError(f"{_WHO} has the strides {strides}, which are not whole elements of {dtype}; pass a copy")
    return tuple(stride // dtype.itemsize for stride in strides)


def _parse_data(data: Any) -> tuple[int, bool]:
    try:
        address, is_read_only = data
        # Before version 2 an empty array could have None for an address.
        return 0 if address is None else operator.index(address), bool(is_read_only)
    except (TypeError, ValueError):
        raise TypeError(f"{_WHO} must have a pair (address, read-only flag) as 'data', got {data!r}") from None


def _parse_stream(interface: Mapping[str, Any]) -> int | None:
    """The stream to wait for. A producer from before version 3 cannot name one, and as a rule uses the default."""
    stream = interface.get("stream", None if interface["version"] == LATEST_VERSION else LEGACY_ALIAS)
    if stream is None:
        return None
    if isinstance(stream, bool) or not isinstance(stream, int | np.integer) or int(stream) not in _ADDRESSES:
        raise ValueError(f"{_WHO} must have None, 1, 2 or a CUDA stream's handle as 'stream', got {stream!r}")
    return int(stream)
