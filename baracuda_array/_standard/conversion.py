"""The creation functions that take existing data, and share its memory where they can."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._array import cuda_array_interface, dlpack
from .._array.array import Array, as_mutable
from .._array.outputs import to_order
from .._array.record import as_viewable, clone
from .._array.transfer import (
    adopt,
    copy_to_device,
    from_host,
    from_number,
    host_array,
    host_layout,
    is_plain_number,
    screen_host_data,
)
from .._backends.devices import DeviceLike, backend_of, backend_of_dlpack, cpu
from .._core import dtypes
from .._core.backend import Backend
from .._core.dtypes import DType, DTypeLike
from .._core.host_memory import address_of
from .._core.scope import resolve_context
from .data_types import astype
from .manipulation import stack

__all__ = ["asarray", "from_dlpack"]

_NUMPY_SCALARS = frozenset(dtype.type for dtype in dtypes.ALL)


def asarray(
    obj: Any, /, dtype: DTypeLike | None = None, order: str | None = None, *, device: DeviceLike | None = None,
    copy: bool | None = None,
) -> Array:  # fmt: skip
    """An array from an array, a number, nested sequences, a buffer, or any object that NumPy or DLPack can read.

    An object with `__cuda_array_interface__` counts as an array on its GPU.
    An array stays on its device unless `device` is given; host data goes to the default device. `copy=None`
    shares memory where it can, `True` always copies, and `False` raises ValueError where a copy is needed.
    In memory `order` is "C" for row-major, "F" for column-major, or by default that of `obj`.

    >>> xp.asarray([[1, 2], [3, 4]], dtype=xp.float32).shape
    (2, 2)
    """
    if order is not None:
        result = asarray(obj, dtype, device=device, copy=copy)
        return to_order(result, order, "asarray", copy=None if copy else copy)
    wanted = None if dtype is None else dtypes.as_dtype(dtype, "asarray")
    if type(obj) is Array:
        return _from_array(obj, wanted, device, copy)
    never = copy is not None and not copy
    if is_plain_number(obj) and not never:
        return as_mutable(from_number(obj, wanted, backend_of(device, "asarray"), None, "asarray"))
    if type(obj) in _NUMPY_SCALARS and (wanted is None or wanted is obj.dtype) and not never:
        own = dtypes.as_dtype(obj.dtype, "asarray")
        return as_mutable(from_number(obj.item(), own, backend_of(device, "asarray"), None, "asarray"))
    if type(obj) is np.ndarray:
        return as_mutable(_from_host_data(obj, wanted, backend_of(device, "asarray"), copy))
    if (first := screen_host_data(obj, "asarray")) is not None and first is not obj and not never:
        place = first.device if device is None else device
        return stack([asarray(item, dtype=wanted, device=place) for item in obj])
    if isinstance(obj, list | tuple):
        if not never and _starts_on_a_gpu(obj):
            return asarray(map_nested(lambda x: asarray(x) if _is_on_a_gpu(x) else x, obj), wanted, device=device)
    elif not isinstance(obj, Array | np.ndarray | np.generic):
        if hasattr(obj, "__dlpack_device__"):
            on_host = backend_of_dlpack(obj.__dlpack_device__(), "asarray").host_memory
            obj, device = from_dlpack(obj), backend_of(device, "asarray").name if on_host else device
        elif (interface := getattr(obj, "__cuda_array_interface__", None)) is not None:
            obj = cuda_array_interface.borrow(obj, interface)
    if isinstance(obj, Array):
        return _from_array(obj, wanted, device, copy)
    return as_mutable(_from_host_data(obj, wanted, backend_of(device, "asarray"), copy))


def _from_array(x: Array, dtype: DType | None, device: DeviceLike | None, copy: bool | None) -> Array:
    stays = (dtype is None or dtype is x.dtype) and (
        device is None or backend_of(device, "asarray") is x._layout.backend
    )
    if stays and not copy:
        return as_viewable(x) if copy is None else as_mutable(x)
    if copy is not None and not copy:
        raise ValueError(
            f"asarray: changing the dtype or device of {x.dtype} on {x.device} needs a copy, but copy=False"
        )
    return as_mutable(astype(x, x.dtype if dtype is None else dtype, copy=bool(copy), device=device))


def _starts_on_a_gpu(nest: Any) -> bool:
    """Whether the first item of nested sequences is another library's GPU array, which NumPy would fetch or refuse."""
    while isinstance(nest, list | tuple) and nest:
        nest = nest[0]
    return _is_on_a_gpu(nest)


def _is_on_a_gpu(obj: Any) -> bool:
    if hasattr(obj, "__dlpack_device__"):
        return not backend_of_dlpack(obj.__dlpack_device__(), "asarray").host_memory
    return hasattr(obj, "__cuda_array_interface__")


def map_nested(function: Callable[[Any], Any], nest: Any) -> Any:
    """Nested lists with `function` of each item of nested lists and tuples."""
    return [map_nested(function, item) for item in nest] if isinstance(nest, list | tuple) else function(nest)


def _from_host_data(obj: Any, dtype: DType | None, backend: Backend, copy: bool | None) -> Array:
    if isinstance(obj, bytes):
        obj = memoryview(obj)
    host = host_array(obj, dtype, "asarray", screen=False)
    layout = host_layout(host, backend) if backend.host_memory and not copy else None
    if copy is not None and not copy:
        fresh = (
            isinstance(obj, list | tuple | int | float | complex | np.generic) or np.asarray(obj).dtype != host.dtype
        )
        if layout is None or fresh:
            raise ValueError(
                f"asarray: making a {host.dtype} array on {backend.name} from this needs a copy, but copy=False"
            )
    if layout is None or not layout.size:
        return from_host(host, backend)
    return adopt(layout, address_of(host), host, writable=host.flags.writeable)


def from_dlpack(x: Any, /, *, device: DeviceLike | None = None, copy: bool | None = None) -> Array:
    """An array over the memory of any object that has `__dlpack__`, on the object's device unless `device` is given.

    `copy=None` shares memory where it can, `True` gives private memory, and `False` raises BufferError where a copy
    is needed. Ops on shared memory launch at their calls, so pass `copy=True` for an array that should fuse fully.
    """
    if not hasattr(x, "__dlpack__") or not hasattr(x, "__dlpack_device__"):
        raise AttributeError(f"from_dlpack: {type(x).__name__} has no __dlpack__ and __dlpack_device__; use asarray")
    screen_host_data(x, "from_dlpack")
    never = copy is not None and not copy
    target = None if device is None else backend_of(device, "from_dlpack")
    options: dict[str, Any] = {"copy": False} if never else {}
    try:
        source = backend_of_dlpack(x.__dlpack_device__(), "from_dlpack")
    except (BufferError, RuntimeError):
        if target is not cpu:
            raise
        source, options["dl_device"] = cpu, cpu.dlpack_device
    if never and target not in (None, source):
        raise BufferError(f"from_dlpack: moving an array from {source.name} to {device} needs a copy, but copy=False")
    if not isinstance(x, Array):
        x = dlpack.borrow(x, source, resolve_context(source.default_context).stream.dlpack_stream(), **options)
    if target is not None and target is not source:
        return as_mutable(copy_to_device(x, target))
    return as_mutable(clone(x)) if copy else x[...]
