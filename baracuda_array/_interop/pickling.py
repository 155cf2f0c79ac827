"""Pickling arrays and devices. docs/numpy.md gives the format, which every later release must keep loading."""

from __future__ import annotations

import pickle
from typing import Any

import numpy as np

from .._backends.devices import Device
from .._core import dtypes
from .._core.layout import memory_order
from .._ops.array import Array
from .._ops.methods import supply
from .._ops.tape import refuse_tracked
from .._ops.transfer import to_host
from .._standard.creation import asarray

VERSION = 1


def _load_device(name: str) -> Device:
    """The device of this name, or the default one if this machine has none such."""
    try:
        return Device(name)
    except (ValueError, RuntimeError):
        return Device()


def _load_array(version: int, *fields: Any) -> Array:
    if version != VERSION:
        raise pickle.UnpicklingError(
            f"pickle: this array has format version {version}, and this release reads {VERSION}; upgrade baracuda_array"
        )
    elements, dtype, axes, device = fields
    elements = np.asarray(elements)
    native = elements.astype(elements.dtype.newbyteorder("="), copy=False).view(dtypes.as_dtype(dtype, "pickle"))
    return asarray(native.transpose(axes), device=_load_device(device))


def _save_array(x: Array) -> tuple[Any, ...]:
    refuse_tracked(x, "pickle")
    # The elements travel as a NumPy array, which joblib can compress and map, and protocol 5 can pass out of band.
    order = memory_order(x._layout.compact().strides)
    elements = np.asarray(to_host(x).transpose(order), order="C")
    elements = elements.view(np.uint16) if x.dtype is dtypes.bfloat16 else elements
    axes = tuple(map(order.index, range(x.ndim)))
    return _load_array, (VERSION, elements, x.dtype.name, axes, x._layout.backend.name)


def _save_device(device: Device) -> tuple[Any, ...]:
    return _load_device, (str(device),)


def install() -> None:
    """Add the methods. Pickles name the loaders as the package's own, which leaves this module free to move."""
    _load_array.__module__ = _load_device.__module__ = Array.__module__
    supply("__reduce__", _save_array)
    Device.__reduce__ = _save_device  # type: ignore[method-assign,assignment]
