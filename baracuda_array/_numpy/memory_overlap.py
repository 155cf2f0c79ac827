"""Whether arrays share memory. NumPy decides, from stand-ins at the same addresses, so nothing is launched."""

from typing import Any

import numpy as np

from .._array.array import Array
from .._array.to_numpy import is_copy_of
from .._array.transfer import host_array
from .._core.host_memory import view_of

__all__ = ["may_share_memory", "shares_memory"]

#: The address that stands for the start of a storage whose elements are pending.
_NOWHERE = 1 << 12


def _footprint(x: Any) -> Any:
    """A NumPy array at the addresses of `x`, which must never be read. Pending elements get addresses of their own."""
    if not isinstance(x, Array):
        return host_array(x, None, "shares_memory") if isinstance(x, list | tuple) else x
    buffer = x._storage.value.buffer
    return view_of(x._layout, (_NOWHERE if buffer is None else buffer.address) + x._offset)


def _in_same_memory(a: Any, b: Any) -> bool:
    """Whether two arrays are in the same memory, so that their footprints can be compared."""
    ours = [x for x in (a, b) if isinstance(x, Array)]
    if len(ours) < 2:
        return all(x._layout.backend.host_memory for x in ours)
    stored = a._storage.value.buffer is not None and b._storage.value.buffer is not None
    return a._storage is b._storage or (stored and a._layout.backend is b._layout.backend)


def may_share_memory(a: Any, b: Any, /, max_work: Any = 0) -> bool:
    """Whether the ranges of memory of two arrays overlap; with `max_work`, as `shares_memory` but true if in doubt.

    It is also true of a GPU array and the read-only copy that `numpy.asarray` gave for it. Libraries ask in order to
    learn whether they must copy before they write.
    """
    if any(isinstance(x, Array) and is_copy_of(host, x) for x, host in ((a, b), (b, a))):
        return True
    return _in_same_memory(a, b) and np.may_share_memory(_footprint(a), _footprint(b), max_work)


def shares_memory(a: Any, b: Any, /, max_work: Any = -1) -> bool:
    """Whether two arrays have an element in common. `max_work` limits the search, as in NumPy."""
    return _in_same_memory(a, b) and np.shares_memory(_footprint(a), _footprint(b), max_work)
