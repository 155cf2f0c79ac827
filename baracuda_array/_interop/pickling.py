"""Pickling arrays and devices. docs/numpy.md gives the format, which every later release must keep loading."""

import inspect
import operator
import pickle
from typing import Any

import numpy as np

from .._array.array import Array, as_mutable, is_scalar, is_writable
from .._array.tape import check_no_grad
from .._array.transfer import host_view, to_host
from .._backends.devices import Device, default_backend
from .._core import dtypes
from .._core.layout import memory_order
from .._standard.conversion import asarray

VERSION = 1


def _load_device(name: str | None) -> Device:
    """The device of this name, or the default one if there is no name or this machine has none such."""
    try:
        return Device(name)
    except (ValueError, RuntimeError):
        return Device()


def _load_array(version: int, *rest: Any) -> Array:
    if version != VERSION:
        raise pickle.UnpicklingError(
            f"pickle: this array has format version {version}, and this release reads {VERSION}; upgrade baracuda_array"
        )
    elements, dtype, axes, device = rest
    elements = np.asarray(elements)
    native = elements.astype(elements.dtype.newbyteorder("="), copy=False).view(dtypes.as_dtype(dtype, "pickle"))
    return asarray(native.transpose(axes), device=_load_device(device))


# Pickles name the loaders as the package's own, which leaves this module free to move.
_load_array.__module__ = _load_device.__module__ = Array.__module__


def to_fields(x: Array, *, in_cluster: bool) -> tuple[Any, ...]:
    """The arguments of `_load_array`.

    Between the processes of a cluster the default device goes by no name, and so stands for each receiver's own: a
    chunk can pass through a client or a scheduler that has no GPU, and reach a worker's. Nor are the elements of a CPU
    array copied there, since chunks are never written to.
    """
    check_no_grad(x, "pickle")
    backend = x._layout.backend
    host = host_view(x) if in_cluster and backend.host_memory and is_writable(x) and x.size else to_host(x)
    # The elements travel as a NumPy array, which joblib can compress and map, and protocol 5 can pass out of band.
    order = memory_order(x._layout.compact().strides)
    elements = np.asarray(host.transpose(order), order="C")
    elements = elements.view(np.uint16) if x.dtype is dtypes.bfloat16 else elements
    axes = tuple(map(order.index, range(x.ndim)))
    return VERSION, elements, x.dtype.name, axes, None if in_cluster and backend is default_backend() else backend.name


def _calling_module() -> str:
    """The module that asked for a pickle. `distributed` sends graphs as plain pickles, with no other sign of itself."""
    frame = inspect.currentframe()
    while frame is not None:
        module: str = frame.f_globals.get("__name__", "")
        if module != __name__ and not module.startswith("cloudpickle"):
            return module
        frame = frame.f_back
    return ""


def reduce_array(x: Array) -> tuple[Any, ...]:
    """How pickle rebuilds an array, or a scalar."""
    if is_scalar(x):
        return operator.getitem, (as_mutable(x), ())
    return _load_array, to_fields(x, in_cluster=_calling_module().startswith("distributed."))


def reduce_device(device: Device) -> tuple[Any, ...]:
    """How pickle finds a device again."""
    return _load_device, (str(device),)
