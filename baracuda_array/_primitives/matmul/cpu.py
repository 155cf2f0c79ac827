"""Matrix products with NumPy."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..._core import dtypes
from ..._core.host_memory import numpy_view
from ..._core.layout import dense_strides
from ..._core.preferences import Preferences
from ..._planning.plan import Plan, Precision
from .descriptor import MatmulDescriptor


def plan(descriptor: MatmulDescriptor, preferences: Preferences) -> Plan:
    """The plan for a matrix product."""
    dtype, batch, m, n, k, a_strides, b_strides, *_ = descriptor
    wide, c_strides = dtypes.compute_dtype(dtype), dense_strides((*batch, m, n))

    def run(stream: int, operands: Sequence[int]) -> None:
        a, b, c = operands
        x, y = numpy_view(a, dtype, (*batch, m, k), a_strides), numpy_view(b, dtype, (*batch, k, n), b_strides)
        out = numpy_view(c, dtype, (*batch, m, n), c_strides)
        with np.errstate(all="ignore"):
            if wide is dtype:
                np.matmul(x, y, out=out)
            else:
                out[...] = x.astype(wide) @ y.astype(wide)

    return Plan.of_runner("matmul.numpy", Precision.of_products(descriptor.dtype), run)
