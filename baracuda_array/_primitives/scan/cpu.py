"""Running totals with NumPy."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..._backends.cpu.operations import cast
from ..._core import dtypes, reduce_ops
from ..._core.host_memory import numpy_view
from ..._core.layout import dense_strides
from ..._core.preferences import Preferences
from ..._planning.plan import Plan, Precision
from .descriptor import OPS, ScanDescriptor

#: What a scan does with each element.
_STEPS: dict[reduce_ops.ReduceOp, np.ufunc] = dict(
    zip(OPS, (np.add, np.multiply, np.maximum, np.minimum, np.logaddexp), strict=True)
)


def plan(descriptor: ScanDescriptor, preferences: Preferences) -> Plan:
    """The plan for a running total."""
    op, source, dtype, shape, strides, initial, _ = descriptor
    ufunc, wide = _STEPS[op], dtypes.compute_dtype(dtype)
    if op in (reduce_ops.sum, reduce_ops.logaddexp):
        # NumPy adds one element at a time, so a sum in single precision would stall at 2**24.
        wide = {dtypes.float32: dtypes.float64, dtypes.complex64: dtypes.complex128}.get(wide, wide)

    def run(stream: int, operands: Sequence[int]) -> None:
        x = numpy_view(operands[0], source, shape, strides)
        y = numpy_view(operands[1], dtype, descriptor.result_shape, dense_strides(descriptor.result_shape))
        if initial:
            y[:, 0] = op.identity
        with np.errstate(all="ignore"):
            y[:, int(initial) :] = cast(ufunc.accumulate(cast(cast(x, dtype), wide), axis=1, dtype=wide), dtype)

    return Plan.of_runner("scan.numpy", Precision.of_sums(wide), run)
