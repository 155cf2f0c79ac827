"""Interpolation, calculus, convolution and polynomials, against NumPy."""

import itertools

import numpy as np
import pytest

import baracuda_array as xp
from tests.against_numpy import agrees, holey, not_emulated, on_cpu, refuses
from tests.support import assert_close, assert_equal, launches, noise, put

MODES = ["full", "same", "valid"]
KNOTS = np.array([-1.5, -1, 0, 0, 0.25, 2])


def test_interp(device):
    values = noise(6, xp.complex128)
    values[4] = complex(1, np.inf)
    at = np.concatenate([holey(40) * 2, KNOTS, [np.inf, -np.inf]])
    got, wanted = xp.interp(put(at), KNOTS, values, 7j), np.interp(at, KNOTS, values, 7j)
    for part in ("real", "imag"):
        assert_close(getattr(xp, part)(got), getattr(wanted, part), 8, 1)


@not_emulated
def test_interp_of_other_inputs(device):
    at, values = holey((5, 8), xp.float32) * 2, noise(6, xp.int8)
    agrees("interp", at, KNOTS, values, ulps=4)
    agrees("interp", at, KNOTS, values, -5, np.nan, ulps=4)
    agrees("interp", at, [5, -1, 0.5], [1, 2, 3], period=-2.5, ulps=4)
    agrees("interp", np.arange(-4, 9) / 2, np.arange(4), np.array([1, np.inf, np.inf, np.nan]))
    agrees("interp", at, [0], [3], 1, 2)
    agrees("interp", 0.1, KNOTS, values, ulps=4)
    agrees("interp", at[:0], KNOTS, values)


def test_a_gradient_is_one_launch(gpu):
    data = noise((6, 7))
    ran, result = launches(lambda x: xp.gradient(x, 0.5, axis=1), put(data))
    assert len(ran) == 1
    assert_equal(result, np.gradient(data, 0.5, axis=1))


@not_emulated
@pytest.mark.parametrize("edge_order", [1, 2])
def test_gradient(device, edge_order):
    coordinates = np.cumsum(1 + noise(5, xp.float64) ** 2)
    for dtype in (xp.uint8, xp.float32, xp.complex128):
        agrees("gradient", noise((3, 5), dtype), 0.3, coordinates, edge_order=edge_order, ulps=16)
    agrees("gradient", noise((3, 5), xp.float16), edge_order=edge_order, ulps=4)
    agrees("gradient", holey(20), np.arange(20), edge_order=edge_order, ulps=16)
    agrees("gradient", noise((0, edge_order + 1)), 2, axis=-1, edge_order=edge_order)


@not_emulated
def test_trapezoid(device):
    data = noise((4, 5))
    agrees("trapezoid", data, dx=0.1, ulps=16)
    agrees("trapezoid", data, noise(4), axis=0, ulps=16)
    agrees("trapezoid", data, noise((4, 5), seed=1), ulps=16)
    agrees("trapezoid", noise(7, xp.int32), noise(7, xp.int32, 1))
    agrees("trapezoid", noise(7, xp.complex64), ulps=16)
    for n in (0, 1):
        agrees("trapezoid", np.ones((2, n)))


@pytest.mark.parametrize("name", ["convolve", "correlate"])
def test_long_kernels_are_exact_for_integers(device, name):
    sizes = [(9, 10), (20, 12), (11, 31), (897, 9), (1800, 300), (2100, 2090), (40, 40)]
    for (n, k), mode in itertools.product(sizes, MODES):
        agrees(name, noise(n, xp.int64) * (2**55 + 1), noise(k, xp.int64, 1), mode)


def test_short_kernels_fuse(gpu):
    data, taps = noise(100, xp.int32), noise(3, xp.int32, 1)
    ran, result = launches(lambda x, v: xp.convolve(x + 1, v, "same") * 2, put(data), put(taps))
    assert len(ran) == 1
    assert_equal(result, np.convolve(data + 1, taps, "same") * 2)


@not_emulated
def test_short_kernels(device):
    for (n, k), mode in itertools.product([(1, 1), (6, 2), (2, 6), (3, 3), (4, 5), (50, 8)], MODES):
        for name in ("convolve", "correlate"):
            agrees(name, noise(n, xp.int32), noise(k, xp.int32, 1), mode)
    agrees("convolve", np.asarray(2), 1.5)


@pytest.mark.parametrize("k", [2, 19])
def test_infinities_and_nan_stay_local(device, k):
    data, taps = noise(120, xp.float64), noise(k, xp.float64, 1)
    data[60], taps[0] = np.nan, np.inf
    assert_close(xp.convolve(put(data)[::-2], put(taps)), np.convolve(data[::-2], taps), 32, 1)
    agrees("convolve", data, taps, ulps=32)


@not_emulated
def test_polyval(device):
    agrees("polyval", noise(5), noise((2, 3)), ulps=4)
    agrees("polyval", [1, 0, -2], noise(4, xp.int8))
    agrees("polyval", noise(3, xp.float64), 2j, ulps=4)
    agrees("polyval", noise((3, 2), xp.float64), noise((4, 1), xp.float64), ulps=4)
    agrees("polyval", np.ones(0), np.ones(2))


@not_emulated
def test_polyfit(device):
    x, y, w = np.linspace(-1, 2, 30), noise((30, 2), xp.float64), 1 + noise(30, xp.float64) ** 2
    agrees("polyfit", x, y[:, 0], 3, ulps=1e4)
    agrees("polyfit", x, y, 2, w=w, cov=True, ulps=1e4)
    agrees("polyfit", np.arange(30), y[:, 0], 1, cov="unscaled", ulps=1e4)
    ours, theirs = xp.polyfit(put(x), put(y), 2, full=True), np.polyfit(x, y, 2, full=True)
    for got, wanted in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(np.asarray(got), wanted, rtol=1e-10)
    with pytest.warns(np.exceptions.RankWarning):
        agrees("polyfit", np.array([1.0, 2]), np.array([3.0, 5]), 3, ulps=1e4)


@on_cpu
def test_bad_input(device):
    data = noise(4)
    refuses(ValueError, "interp", data, data, data[1:])
    refuses(ValueError, "interp", data, [], [])
    refuses(ValueError, "interp", data, data, data, period=0)
    refuses(TypeError, "interp", data * 1j, data, data)
    refuses(ValueError, "gradient", data[:1])
    refuses(ValueError, "gradient", data, data[1:])
    refuses(ValueError, "gradient", data, edge_order=3)
    refuses(TypeError, "gradient", data, 1, 2)
    refuses(np.exceptions.AxisError, "trapezoid", data, axis=1)
    refuses(ValueError, "convolve", data, [])
    refuses(ValueError, "convolve", data[None], data)
    refuses(ValueError, "correlate", data, data, "circular")
    refuses(TypeError, "polyval", 1, data)
    refuses(ValueError, "polyfit", data, data, -1)
    refuses(TypeError, "polyfit", data, data[1:], 1)
    refuses(ValueError, "polyfit", data, data, 3, cov=True)
