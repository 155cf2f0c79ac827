"""tensordot and vecdot, against NumPy."""

import numpy as np
import pytest

import baracuda_array as xp
from tests.support import assert_close, assert_equal, launches, noise, put


@pytest.mark.parametrize(
    ("left", "right", "axes"),
    [
        ((2, 3, 4), (3, 4, 5), 2),
        ((2, 3), (4,), 0),
        ((), (), 0),
        ((3,), (3,), 1),
        ((2, 3, 4), (4, 5, 2), ([-1, 0], [0, 2])),
        ((2, 3), (2, 5), (0, 0)),
        ((2, 0), (0, 3), 1),
        ((0, 2), (2, 3), 1),
    ],
)
def test_tensordot(left, right, axes, device):
    a, b = noise(left, xp.float64), noise(right, xp.float64, seed=1)
    assert_close(xp.tensordot(put(a), put(b), axes=axes), np.tensordot(a, b, axes), scale=12, dtype=xp.float64)


@pytest.mark.parametrize(
    ("left", "right", "axis", "dtype"),
    [
        ((2, 1, 9), (3, 9), -1, xp.complex64),
        ((2, 9, 3), (9, 1), -2, xp.float32),
        ((9, 3), (9,), 0, xp.float32),
        ((4, 99), (99,), -1, xp.int8),
        ((9, 2), (9, 2), -1, xp.bool),
        ((3, 0), (0,), -1, xp.float32),
    ],
)
def test_vecdot(left, right, axis, dtype, device):
    a, b = noise(left, dtype), noise(right, dtype, seed=1)
    assert_close(xp.vecdot(put(a), put(b), axis=axis), np.vecdot(a, b, axis=axis), scale=9, dtype=dtype)


def test_vecdot_is_one_launch_and_keeps_half_products_wide(gpu):
    found, got = launches(xp.vecdot, put([300, 300, 1, 0, 0], xp.float16), put([300, -300, 2, 0, 0], xp.float16))
    assert len(found) == 1
    assert_equal(got, np.float16(2))


def test_bad_contractions(device):
    x = xp.ones((2, 3))
    for error, message, axes in [
        (ValueError, "cannot contract -1", -1),
        (ValueError, "cannot contract 3", 3),
        (ValueError, r"\(2, 3\) do not match", 1),
        (ValueError, "do not match", ([0, 1], [0])),
        (ValueError, "repeated", ([0, 0], [0, 0])),
        (ValueError, "a pair", ([0], [0], [0])),
        (np.exceptions.AxisError, "axis 2", ([2], [0])),
        (TypeError, "1.5", 1.5),
    ]:
        with pytest.raises(error, match=f"tensordot: .*{message}"):
            xp.tensordot(x, x, axes=axes)
    for error, message, shape, axis in [
        (ValueError, "one length", (2, 1), -1),
        (ValueError, "broadcast", (4, 3), -1),
        (ValueError, "at least one axis", (), -1),
        (np.exceptions.AxisError, "axis -2", (3,), -2),
    ]:
        with pytest.raises(error, match=f"vecdot.*{message}"):
            xp.vecdot(x, xp.ones(shape), axis=axis)
