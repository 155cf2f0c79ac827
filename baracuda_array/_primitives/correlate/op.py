"""Sliding dot products."""

from ..._array.array import Array
from ..._array.bind import bind
from ..._array.reduce import reduce
from ..._core import dtypes, reduce_ops
from ..._core.layout import layout_of
from ..._planning.op import ArraySpec, KernelCall, Op
from ..._planning.plan import Algorithm
from . import cpu, cuda
from .descriptor import CorrelateDescriptor

#: With fewer sums than this a GPU would idle, so the taps are split into shares, of at least LEAST_SHARE each.
ENOUGH_SUMS, LEAST_SHARE, MOST_SHARES = 1 << 20, 1024, 4096


def _describe(signal: ArraySpec, taps: ArraySpec, *, first: int, length: int) -> KernelCall:
    x, w = signal.layout, taps.layout
    wanted = 1 if x.backend.host_memory else max(1, min(ENOUGH_SUMS // length, w.size // LEAST_SHARE, MOST_SHARES))
    share = -(-w.size // wanted)
    problem = CorrelateDescriptor(x.dtype, x.size, x.strides[0], w.size, w.strides[0], first, length, share)
    return KernelCall(problem, (layout_of(x.backend, x.dtype, (problem.shares, length)),))


#: Gives a row of sums for each share of the taps. _numpy/convolution.py differentiates their total.
CORRELATE = Op("correlate", (*cuda.ALGORITHMS, Algorithm.on_cpu(cpu.plan)), _describe, ("signal", "taps"), ("out",))


def sliding_dot(signal: Array, taps: Array, first: int, length: int) -> Array:
    """For `i` up to `length`, the sum of `signal[first + i + j] * taps[j]` over the `j` that stay on the signal.

    Both are vectors of one dtype, not of half precision, and `taps` is neither empty nor the longer.
    """
    (parts,), dtype = bind(CORRELATE, signal, taps, first=first, length=length), signal.dtype
    if len(parts) == 1:
        return parts[0]
    return reduce(
        reduce_ops.any if dtype is dtypes.bool_ else reduce_ops.sum, parts, 0, False, dtype, dtype, "correlate"
    )
