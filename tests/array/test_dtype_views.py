"""Views as another dtype alias like any view, whatever is pending."""

import numpy as np
import pytest

import baracuda_array as xp
from tests.support import LARGE, assert_close, assert_equal, launches, noise, put

STEPS = [
    "z += w",
    "z[1:] = z[:-1] + 1",
    "z.real += 1",
    "z.imag = z.real",
    "z.real[::2] = w.imag[::2]",
    "f[...] = f[::-1] * 2",
    "f[:, :6] = f[:, 2:] + 1",
    "np.negative(f, out=f)",
    "bits ^= np.asarray(-2**31, dtype='i4')",
    "z[0] = 3",
    "z[[1, 3]] = w[:2]",
    "seen.append(f + 1)",
    "seen.append(bits[::2] >> 23)",
    "seen.append(z * 2)",
    "seen.append((z + w).imag.T[::-1] - (z - w).real.T)",
    "seen.append(np.concatenate([z.imag, (z * 2).real]).max(0))",
    "seen.append((f + 1).view('c8').imag + (f * 2).view('u1')[:, :4])",
    "seen.append(z.real.T @ w.imag)",
]


def run(steps, namespace, convert):
    z, w = (convert((noise((4, 8), xp.int8, seed) + np.float32(0.5)).view(np.complex64)) for seed in (0, 1))
    names = {"np": namespace, "z": z, "w": w, "f": z.view("f4"), "bits": z.view("i4"), "seen": [z]}
    exec("\n".join(steps), names)
    return names["seen"]


@pytest.mark.parametrize("seed", range(8))
def test_random_programs(seed, device):
    order = np.random.default_rng(seed // 2).permutation(STEPS)
    steps = ["z += w", *order[seed % 2 :: 2]]
    for got, wanted in zip(run(steps, xp, put), run(steps, np, np.copy), strict=True):
        assert_equal(got, wanted)


def test_parts_of_a_pending_value_fuse(gpu):
    a, b = noise(LARGE, xp.complex64), noise(LARGE, xp.complex64, 1)
    x, y = put(a), put(b)

    def power():
        z = x * y
        return z.real**2 + z.imag**2

    (total,), result = launches(lambda: (x * y).real.sum())
    assert total.bytes_written < 100
    assert_close(result, (a.astype(complex) * b).real.sum(), scale=1000)
    (squares,), result = launches(power)
    assert squares.bytes_written == result.nbytes
    assert_close(result, abs(a.astype(complex) * b) ** 2, ulps=16)


def test_a_view_does_not_stop_later_fusion(gpu):
    x = put(np.float32([1, 2]))
    bits = x.view(xp.int32)
    bits += 1 << 23
    assert_equal(x, [2, 4])
    assert len(launches(lambda: (x + 1) * x)[0]) == 1


def test_pending_views_share_memory(device):
    x = put(np.arange(8.0)) + 1
    assert xp.shares_memory(x[:2], x.view(xp.uint8)[15:]) and not xp.shares_memory(x[:2], x.view(xp.uint8)[16:])
