"""Recording sliding dot products."""

from __future__ import annotations

from ..._array.array import Array
from ..._array.record import record
from ..._array.reduce import reduce
from ..._core import dtypes, reduce_ops
from ..._core.layout import layout_of
from ..._core.spec import Kind, Primitive, Spec, make_spec
from .descriptor import CorrelateDescriptor

#: With fewer sums than this a GPU would idle, so the taps are split into shares, of at least LEAST_SHARE each.
ENOUGH_SUMS, LEAST_SHARE, MOST_SHARES = 1 << 20, 1024, 4096


def _correlate(spec: Spec, alignments: tuple[int, ...]) -> CorrelateDescriptor:
    signal, taps = spec.inputs
    assert signal is not None and taps is not None
    return CorrelateDescriptor(signal.dtype, signal.size, signal.strides[0], taps.size, taps.strides[0], *spec.params)


CORRELATE = Primitive("correlate", _correlate)


def sliding_dot(signal: Array, taps: Array, first: int, length: int) -> Array:
    """For `i` up to `length`, the sum of `signal[first + i + j] * taps[j]` over the `j` that stay on the signal.

    Both are vectors of one dtype, not of half precision, and `taps` is neither empty nor the longer.
    """
    backend, dtype = signal._layout.backend, signal.dtype
    wanted = 1 if backend.host_memory else max(1, min(ENOUGH_SUMS // length, taps.size // LEAST_SHARE, MOST_SHARES))
    share = -(-taps.size // wanted)
    layout = layout_of(backend, dtype, (-(-taps.size // share), length))
    spec = make_spec(Kind.CALL, CORRELATE, layout, (signal._layout, taps._layout), (dtype,) * 2, (first, length, share))
    parts = record(spec, [signal, taps])
    if len(parts) == 1:
        return parts[0]
    return reduce(
        reduce_ops.any if dtype is dtypes.bool_ else reduce_ops.sum, parts, 0, False, dtype, dtype, "correlate"
    )
