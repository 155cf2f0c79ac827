"""Sorting and searching with NumPy. Half-precision elements are compared as float32, which orders NaN as it should."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np

from ..._core import dtypes
from ..._core.dtypes import HostArray
from ..._core.host_memory import numpy_view
from ..._core.preferences import Preferences
from ..._planning.plan import Plan, Precision
from .descriptor import SearchDescriptor, SortDescriptor


def _sort_keys(x: HostArray) -> HostArray:
    with np.errstate(all="ignore"):
        return x.astype(dtypes.compute_dtype(x.dtype), copy=False)


def sort(descriptor: SortDescriptor, preferences: Preferences) -> Plan:
    """The plan for a sort."""
    dtype, rows, length, descending, positions = descriptor

    def run(stream: int, operands: Sequence[int]) -> None:
        x = numpy_view(operands[0], dtype, (rows, length), (length, 1))
        out = numpy_view(operands[1], descriptor.result_dtype, (rows, length), (length, 1))
        if descending:  # Reversing both before and after keeps ties in their order.
            x, out = x[:, ::-1], out[:, ::-1]
        if positions:
            order = np.argsort(_sort_keys(x), stable=True)
            out[...] = length - 1 - order if descending else order
        elif dtype in dtypes.HALVES:
            out[...] = np.take_along_axis(x, np.argsort(_sort_keys(x), stable=True), axis=1)
        else:
            out[...] = np.sort(x, stable=dtypes.kind(dtype) == "f")  # Equal integers cannot be told apart.

    return Plan.of_runner("sort.numpy", Precision.exact(descriptor.dtype), run)


def search(descriptor: SearchDescriptor, preferences: Preferences) -> Plan:
    """The plan for a search."""
    dtype, length, stride, size, right, sorter_stride = descriptor
    side: Literal["left", "right"] = "right" if right else "left"

    def run(stream: int, operands: Sequence[int]) -> None:
        row = _sort_keys(numpy_view(operands[0], dtype, (length,), (stride,)))
        values = _sort_keys(numpy_view(operands[1], dtype, (size,), (1,)))
        sorter = None if sorter_stride is None else numpy_view(operands[2], dtypes.int64, (length,), (sorter_stride,))
        numpy_view(operands[-1], dtypes.int64, (size,), (1,))[...] = np.searchsorted(row, values, side, sorter)

    return Plan.of_runner("searchsorted.numpy", Precision.exact(descriptor.dtype), run)
