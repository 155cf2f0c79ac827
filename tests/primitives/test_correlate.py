"""Sliding dot products. tests/numpy/test_numerics.py compares `convolve` and `correlate` with NumPy's."""

import numpy as np
import pytest

import baracuda_array as xp
from tests import samples
from tests.against_numpy import agrees, not_emulated
from tests.support import DTYPES, assert_close, noise, put


@not_emulated
@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES if dtype != xp.bfloat16], ids=str)
def test_dtypes_of_correlations(device, dtype):
    agrees("correlate", noise(13, dtype), noise(50, dtype, 1), "same", ulps=16)


def test_a_large_convolution(real_gpu):
    for n, k, mode in [(1 << 20, 101, "same"), (20_000, 19_000, "valid"), (5000, 5000, "full")]:
        data, taps = noise(n), noise(k, seed=1)
        wanted = np.convolve(data.astype(float), taps.astype(float), mode)
        assert_close(xp.convolve(put(data), put(taps), mode), wanted, 32, k**0.5, xp.float32)


def round_a_ring(x, taps):
    line = xp.reshape(x, (-1,))
    return xp.correlate(xp.concat([line, line[: taps.size - 1]]), taps, "valid")


SAMPLES = {"correlate": samples.Call("direct_correlation", round_a_ring, (samples.BYTES,), (samples.BYTES[0, 0, :9],))}
