"""Tridiagonal systems with SciPy's LAPACK."""

from collections.abc import Sequence

import numpy as np

from ..._core.dtypes import HostArray
from ..._core.host_memory import numpy_view
from ..._core.layout import dense_strides
from ..._core.preferences import Preferences
from ..._planning.plan import Plan, Precision
from .descriptor import TridiagonalDescriptor


def _solve(below: HostArray, diagonal: HostArray, above: HostArray, b: HostArray, x: HostArray) -> None:
    """A stack is one long system with zeros between its parts, unless a part would spoil the others."""
    from scipy.linalg import get_lapack_funcs

    if diagonal.size == 1:  # SciPy takes no empty diagonals.
        with np.errstate(all="ignore"):
            x[...] = b / diagonal
        return
    lower, upper = below.copy(), above.copy()
    lower[:, 0] = upper[:, -1] = 0
    gtsv = get_lapack_funcs("gtsv", dtype=b.dtype)
    *_, found, status = gtsv(lower.ravel()[1:], diagonal.ravel(), upper.ravel()[:-1], b.reshape(diagonal.size, -1))
    if len(b) == 1 or (not status and np.isfinite(found).all()):
        x[...] = np.nan if status else found.reshape(b.shape)
        return
    for half in (slice(len(b) // 2), slice(len(b) // 2, None)):
        _solve(below[half], diagonal[half], above[half], b[half], x[half])


def plan(problem: TridiagonalDescriptor, preferences: Preferences) -> Plan:
    """The plan for a stack of systems."""
    shapes = [problem[1:3]] * 3 + [problem[1:]] * 2

    def run(stream: int, addresses: Sequence[int]) -> None:
        pairs = zip(addresses, shapes, strict=True)
        _solve(*(numpy_view(address, problem.dtype, shape, dense_strides(shape)) for address, shape in pairs))

    return Plan.of_runner("tridiagonal.numpy", Precision.of_sums(problem.dtype), run)
