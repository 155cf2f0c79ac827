"""Sliding dot products with NumPy."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..._core.host_memory import numpy_view
from ..._core.preferences import Preferences
from ..._planning.plan import Declined, Plan, Precision
from .descriptor import CorrelateDescriptor


def plan(problem: CorrelateDescriptor, preferences: Preferences) -> Plan:
    """The plan for a correlation whose signal is at least as long as its taps."""
    dtype, signal_length, signal_stride, tap_count, tap_stride, first, length, _ = problem
    if problem.shares > 1:
        raise Declined("the taps are split into shares")

    def run(stream: int, operands: Sequence[int]) -> None:
        signal = numpy_view(operands[0], dtype, (signal_length,), (signal_stride,))
        taps = numpy_view(operands[1], dtype, (tap_count,), (tap_stride,))
        inside = first >= 0 and first + length + tap_count - 1 <= signal_length
        with np.errstate(all="ignore"):
            sums = np.convolve(signal, taps[::-1], "valid" if inside else "full")
        start = first if inside else first + tap_count - 1
        numpy_view(operands[2], dtype, (length,), (1,))[:] = sums[start : start + length]

    return Plan.of_runner("correlate.numpy", Precision.of_sums(problem.dtype), run)
