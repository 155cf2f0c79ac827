"""Sliding dot products."""

from ..._array.array import Array, view
from ..._array.bind import bind
from ..._array.record import constant
from ..._array.reduce import reduce
from ..._core import dtypes, reduce_ops
from ..._core.layout import layout_of
from ..._planning.op import ArraySpec, KernelCall, Op
from ..._planning.plan import Algorithm
from . import cpu, cuda
from .descriptor import CorrelateDescriptor

#: With fewer sums than this a GPU would idle, so the taps are split into shares, of at least LEAST_SHARE each.
ENOUGH_SUMS, LEAST_SHARE, MOST_SHARES = 1 << 20, 1024, 4096
HOST_TAPS = 16


def _describe(signal: ArraySpec, taps: ArraySpec, *, first: int, length: int) -> KernelCall:
    x, w = signal.layout, taps.layout
    wanted = 1 if x.backend.host_memory else max(1, min(ENOUGH_SUMS // length, w.size // LEAST_SHARE, MOST_SHARES))
    share = -(-w.size // wanted)
    problem = CorrelateDescriptor(x.dtype, x.size, x.strides[0], w.size, w.strides[0], first, length, share)
    return KernelCall(problem, (layout_of(x.backend, x.dtype, (problem.shares, length)),))


def _vmap(signal: Array, taps: Array, *, first: int, length: int) -> list[Array]:
    """Sums over sliding windows, a few taps at a time, since the CPU stores the products."""
    (size, count), span, dtype = taps.shape, length + taps.shape[1] - 1, signal.dtype
    start = max(first, 0)
    inside, padded = signal[:, start : max(first + span, 0)], constant(0, (size, span), dtype, signal)
    padded[:, start - first : start - first + inside.shape[1]] = inside
    step = HOST_TAPS if signal._layout.backend.host_memory else count
    total = None
    for tap in range(0, count, step):
        weights = taps[:, None, tap : tap + step]
        part = _sum(view(padded, (size, length, weights.shape[2]), (span, 1, 1), tap) * weights, 2)
        total = part if total is None else total + part
    assert total is not None
    return [total[:, None]]


def _sum(x: Array, axis: int) -> Array:
    op = reduce_ops.any if x.dtype is dtypes.bool_ else reduce_ops.sum
    return reduce(op, x, axis, False, x.dtype, x.dtype, "correlate")


#: Gives a row of sums for each share of the taps. _numpy/convolution.py differentiates their total.
CORRELATE = Op(
    "correlate", (*cuda.ALGORITHMS, Algorithm.on_cpu(cpu.plan)), _describe, ("signal", "taps"), ("out",), vmap=_vmap
)


def sliding_dot(signal: Array, taps: Array, first: int, length: int) -> Array:
    """For `i` up to `length`, the sum of `signal[first + i + j] * taps[j]` over the `j` that stay on the signal.

    Both are vectors of one dtype, not of half precision, and `taps` is neither empty nor the longer.
    """
    (parts,) = bind(CORRELATE, signal, taps, first=first, length=length)
    return parts[0] if len(parts) == 1 else _sum(parts, 0)
