"""NumPy arrays over raw addresses."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .dtypes import HostArray
from .layout import Layout


class _Span:
    """Offers memory to NumPy, which keeps this object, and so `owner`, alive."""

    def __init__(self, interface: dict[str, Any], owner: object) -> None:
        self.__array_interface__, self.owner = interface, owner


def numpy_view(
    address: int, dtype: np.dtype[Any], shape: Sequence[int], strides: Sequence[int], owner: object = None
) -> HostArray:
    """A NumPy array over the memory at `address`, with strides in elements. Making it reads nothing."""
    size = dtype.itemsize
    # bfloat16 has no `typestr` of its own, and NumPy 2.1.0 crashes on a void one that comes without a `descr`.
    interface = {
        "version": 3,
        "data": (address, False),
        "typestr": f"|S{size}",
        "shape": tuple(shape),
        "strides": tuple([stride * size for stride in strides]),
    }
    return np.asarray(_Span(interface, owner)).view(dtype)


def view_of(layout: Layout, address: int, owner: object = None) -> HostArray:
    """`numpy_view` for a layout."""
    if not layout.size:
        return np.empty(layout.shape, layout.dtype)
    return numpy_view(address, layout.dtype, layout.shape, layout.strides, owner)


def address_of(host: HostArray) -> int:
    """The address of a NumPy array's first element."""
    return host.ctypes.data
