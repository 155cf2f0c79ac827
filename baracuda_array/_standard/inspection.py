"""The inspection API."""

from typing import Any

from .._backends import devices
from .._backends.devices import Device, DeviceLike, backend_of
from .._core import dtypes
from .._core.dtypes import DType
from .._core.layout import MAX_AXES
from .data_types import KINDS, isdtype

__all__ = ["__array_namespace_info__"]


_STANDARD = {dtype.name: dtype for dtype in dtypes.ALL if dtype not in dtypes.HALVES}
#: scikit-learn asks for these in every check of an input.
_BY_KIND = {kind: {name: dtype for name, dtype in _STANDARD.items() if isdtype(dtype, kind)} for kind in KINDS}


class __array_namespace_info__:
    """What this namespace offers. Every device has every dtype.

    >>> xp.__array_namespace_info__().default_dtypes()["indexing"]
    dtype('int64')
    """

    __module__ = "baracuda_array"

    def capabilities(self) -> dict[str, Any]:
        """The optional features of the standard, and the limit on axes."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": MAX_AXES}

    def default_device(self) -> Device:
        """The device of arrays that are made without naming one."""
        return Device()

    def devices(self) -> tuple[Device, ...]:
        """The CPU and every usable GPU."""
        return tuple(map(Device, devices.available()))

    def default_dtypes(self, *, device: DeviceLike | None = None) -> dict[str, DType]:
        """The default dtype of each kind."""
        backend_of(device, "default_dtypes")
        kinds = ("real floating", "complex floating", "integral", "indexing")
        return dict(zip(kinds, (dtypes.float64, dtypes.complex128, dtypes.int64, dtypes.int64), strict=True))

    def dtypes(
        self, *, device: DeviceLike | None = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, DType]:
        """The standard's dtypes of `kind`, as in `isdtype`, by name. float16 and bfloat16 are beyond the standard."""
        backend_of(device, "dtypes")
        if isinstance(kind, str) and kind in _BY_KIND:
            return _BY_KIND[kind].copy()
        return {name: dtype for name, dtype in _STANDARD.items() if kind is None or isdtype(dtype, kind)}
