"""Sliding dot products. tests/numpy/test_numerics.py compares `convolve` and `correlate` with NumPy's."""

import baracuda_array as xp
from tests import samples


def round_a_ring(x, taps):
    line = xp.reshape(x, (-1,))
    return xp.correlate(xp.concat([line, line[: taps.size - 1]]), taps, "valid")


SAMPLES = {"correlate": samples.Call("direct_correlation", round_a_ring, (samples.BYTES,), (samples.BYTES[0, 0, :9],))}
