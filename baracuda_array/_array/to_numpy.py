"""`__array__`: an array as NumPy sees it, which for a GPU array is a copy that must not pass for a view."""

import inspect
import weakref
from typing import Any, NamedTuple

import numpy as np

from .._core.dtypes import HostArray
from .._core.host_memory import address_of, view_of
from .._runtime.value import Storage
from . import dlpack, dlpack_quirks, host_copy_policy
from .array import Array, all_bytes, is_scalar, is_writable
from .transfer import check_may_read, host_layout, host_view, to_host


class _Copy(NamedTuple):
    """Owns the memory of a read-only copy."""

    elements: HostArray
    source: weakref.ref[Storage]


def to_numpy(x: Array, dtype: Any = None, copy: bool | None = None) -> HostArray:
    """The elements for NumPy. Where it would give a view, a GPU array gives a read-only copy, so no write is lost."""
    shared, converts = x._layout.backend.host_memory, dtype is not None and dtype != x.dtype
    if copy is False and (not shared or converts):
        raise ValueError(f"__array__: a NumPy array of this {x.dtype} array on {x.device} needs a copy, but copy=False")
    check_may_read()
    host_copy_policy.check_host_copy(x)
    if copy or converts or (is_scalar(x) and copy is None):
        return to_host(x).astype(x.dtype if dtype is None else dtype, copy=False)
    if shared:
        if is_writable(x) and x.size and not x._storage.value.exported:
            dlpack.export_buffer(x, None)  # NumPy's writes are out of sight, so a tape must not rely on this memory.
        return host_view(x)
    caller = getattr(inspect.currentframe(), "f_back", None)
    if caller and dlpack_quirks.expects_own_copy(caller):
        return to_host(x)
    if caller and caller.f_code is np.lib.stride_tricks.as_strided.__code__:
        # It goes on to use the strides of `x`, and may reach any part of the memory that `x` is a view of.
        layout, start = x._layout, x._offset
        elements = to_host(all_bytes(x))
    else:
        elements, start = to_host(x), 0
        layout = host_layout(elements, x._layout.backend) or x._layout
    host = view_of(layout, address_of(elements) + start, _Copy(elements, weakref.ref(x._storage)))
    host.flags.writeable = False
    return host


def is_copy_of(host: Any, x: Array) -> bool:
    """Whether `host` is part of a read-only copy that `to_numpy` gave in place of a view of the memory of `x`."""
    while not isinstance(host, Array) and getattr(host, "base", None) is not None:
        host = host.base
    owner = getattr(host, "owner", None)
    return isinstance(owner, _Copy) and owner.source() is x._storage
