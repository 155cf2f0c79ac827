"""Fourier transforms with NumPy."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._core.host_memory import numpy_view
from ..._core.layout import dense_strides
from ..._core.preferences import Preferences
from ..._planning.plan import Plan
from .descriptor import FftDescriptor


def transform(problem: FftDescriptor, addresses: Sequence[int]) -> None:
    """Run `problem` on host memory."""
    source, result = (
        numpy_view(address, dtype, shape := problem.shape(dtype), dense_strides(shape, (1, 0) if interleaved else None))
        for address, dtype, interleaved in zip(
            addresses, (problem.source, problem.result), problem.interleaved, strict=True
        )
    )
    name = ("i" if problem.inverse else "") + ("fftn" if problem.source is problem.result else "rfftn")
    options: Any = {"axes": range(1, source.ndim), "norm": "forward" if problem.inverse else "backward"}
    with np.errstate(all="ignore"):
        result[...] = getattr(np.fft, name)(source, problem.lengths, **options)


def plan(problem: FftDescriptor, preferences: Preferences) -> Plan:
    """The plan for a transform."""
    return Plan.of_runner("fft.numpy", problem.precision(), lambda _, operands: transform(problem, operands))
