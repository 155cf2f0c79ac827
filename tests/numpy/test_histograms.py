"""Counting in bins, against NumPy."""

import numpy as np
import pytest

import baracuda_array as xp
from tests.against_numpy import agrees, holey, not_emulated, on_cpu, refuses
from tests.support import INTEGERS, LARGE, assert_close, assert_equal, launches, noise, put


def test_bincount(device):
    labels = noise(5001, xp.uint8).astype(np.int64)
    agrees("bincount", labels)
    agrees("bincount", labels, weights=noise(5001), minlength=12, ulps=256)


@not_emulated
def test_bincount_of_other_inputs(device):
    for dtype in (xp.bool, *INTEGERS[:-1]):
        agrees("bincount", noise(50, xp.uint8).astype(dtype), weights=None, minlength=0)
    agrees("bincount", np.arange(0), minlength=3)
    agrees("bincount", np.arange(0))
    agrees("bincount", np.array([2, 0, 2]), [1, np.nan, np.inf])
    assert_equal(xp.bincount(put(np.arange(9))[::-4]), np.bincount([8, 4, 0]))
    assert_equal(xp.bincount([]), np.arange(0))
    refuses(ValueError, "bincount", np.array([1, -2], np.int8))


def around_edges(low, high, bins, dtype):
    edges = np.linspace(low, high, bins + 1).astype(dtype)
    near = [edges, np.nextafter(edges, dtype.type(np.inf)), np.nextafter(edges, dtype.type(-np.inf))]
    return np.concatenate(near)


def test_histogram_takes_one_map_and_no_wait(gpu):
    data = np.concatenate([around_edges(-1.1, 2.3, 1000, xp.float32), holey(LARGE, xp.float32)])
    x = put(data)
    with xp.profile() as profile:
        counts, _ = xp.histogram(x, 1000, (-1.1, 2.3))
    assert not profile.host_copies
    *maps, last = profile.launches
    assert last.sku == "accumulate.counters.add"
    assert all(launch.sku.startswith("map") for launch in maps)
    assert sum(launch.bytes_written for launch in maps) <= 2 * x.size + 8 * 1001
    assert_equal(counts, np.histogram(data, 1000, (-1.1, 2.3))[0])


@not_emulated
@pytest.mark.parametrize("dtype", [xp.float32, xp.float64], ids=str)
def test_elements_on_and_beside_edges(device, dtype):
    for low, high, bins in [(0, 1, 10), (-0.3, 0.7, 255), (1e5, 1e5 + 1, 77), (-3e37, 3e37, 7), (0, 1e-30, 256)]:
        data = around_edges(low, high, bins, dtype)
        agrees("histogram", data, bins)
        agrees("histogram", np.append(data, np.array([np.nan, np.inf, -np.inf], dtype)), bins, (low, high))
        agrees("histogram", data, np.linspace(low, high, bins + 1))
        agrees("histogram2d", data, data[::-1], (bins, 3), [(low, high), None])


def test_histogram_with_edges_and_weights(device):
    data, edges, weights = holey(500), [-1, 0, 0, 0.5, 2], noise(500, seed=3)
    # NumPy subtracts running sums in the weights' dtype, so only its float64 result is a reference.
    wanted, _ = np.histogram(data, edges, weights=weights.astype(float))
    assert_close(xp.histogram(put(data), edges, weights=put(weights))[0], wanted, 1, dtype=xp.float32)


@not_emulated
def test_histogram_of_other_inputs(device):
    for dtype in (xp.bool, xp.int8, xp.uint64, xp.float16):
        agrees("histogram", noise((20, 9), dtype), 4)
    data = noise(300, xp.float64)
    for dtype in (xp.int8, xp.complex64):
        agrees("histogram", data, 5, weights=noise(300, dtype), ulps=4)
    agrees("histogram", data, 7, (-1, 1), True, ulps=4)
    agrees("histogram", data, [-2, 0, 1], density=True, weights=data**2, ulps=64)
    agrees("histogram", data[:0])
    agrees("histogram", np.asarray(3))
    agrees("histogram", data, [1])
    agrees("histogram", data, [-np.inf, 0, np.inf])
    agrees("histogram", np.array([2**60, 2**60 + 1]), np.array([2**60, 2**60 + 1, 2**60 + 2]))
    x = put(data)
    assert_equal(xp.histogram(x, range=(xp.min(x), xp.max(x)))[0], np.histogram(data)[0])
    half = noise(300, xp.bfloat16)
    counts, edges = xp.histogram(put(half))
    assert edges.dtype == xp.bfloat16
    assert_equal(counts, np.histogram(half.astype(float), np.asarray(edges).astype(float))[0])


@not_emulated
def test_float32_weights_do_not_stall(device):
    ones = xp.ones(2**24 + 2**20, dtype=xp.float32)
    assert_equal(xp.histogram(ones, 1, (0, 2), weights=ones)[0], np.float32([ones.size]))


@pytest.mark.parametrize("bins", [10, 1000, 100_000])
def test_large_histograms(real_gpu, bins):
    data, weights = noise(1 << 22), noise(1 << 22, xp.float64, 1)
    agrees("histogram", data, bins)
    agrees("histogram", data, bins, weights=weights, ulps=4096)
    x, w = put(data), put(weights)
    with xp.plans.prefer(deterministic=True):
        ran, (first, _) = launches(xp.histogram, x, bins, None, None, w)
        assert_equal(xp.histogram(x, bins, weights=w)[0], np.asarray(first))
    assert "accumulate.runs.add" in [launch.sku for launch in ran]
    assert_close(first, np.histogram(data, bins, weights=weights)[0], 4096, 1000)


@not_emulated
@pytest.mark.parametrize("rule", ["auto", "doane", "fd", "rice", "scott", "sqrt", "stone", "sturges"])
def test_rules_for_bins(device, rule):
    agrees("histogram_bin_edges", noise(500, xp.float64) ** 2, rule)
    agrees("histogram", noise(500, xp.float64), rule, (-1, 1.5))
    if rule != "stone":
        agrees("histogram_bin_edges", noise(500, xp.int64), rule)
    for data in (np.ones(5), np.ones(0)):
        agrees("histogram_bin_edges", data, rule)


@not_emulated
def test_several_axes(device):
    points = noise((400, 3), xp.float64)
    agrees("histogramdd", points, 4)
    agrees(
        "histogramdd", points, (2, np.array([-1, 0, 2.0]), 3), [(0, 1), None, None], True, points[:, 0] ** 2, ulps=64
    )
    agrees("histogramdd", [points[:, 0], noise(400, xp.int8)], 3)
    agrees("histogramdd", points[:, 0])
    agrees("histogramdd", points[:0], 2)
    agrees("histogram2d", points[:, 0], points[:, 1], [-1, 0, 1])
    agrees("histogram2d", points[:, 0], points[:, 1], density=True, ulps=4)


@not_emulated
@pytest.mark.parametrize("right", [False, True])
def test_digitize(device, right):
    data = np.round(holey((7, 9)))
    for bins in ([-1, 0, 0, 2], np.array([2, 0.0, 0, -1]), [1, 1], np.ones(0)):
        agrees("digitize", data, bins, right)
    agrees("digitize", 0.5, np.arange(3), right)


@on_cpu
def test_bad_input(device):
    data = np.arange(4)
    refuses(TypeError, "bincount", data / 2)
    refuses(TypeError, "bincount", data, data * 1j)
    refuses(ValueError, "bincount", data[None])
    refuses(ValueError, "bincount", data, data[1:])
    refuses(ValueError, "bincount", data, minlength=-1)
    for bins, bounds in [
        (0, None),
        ("best", None),
        ([2, 1], None),
        ([[1]], None),
        (2, (1, 0)),
        (2, (0, np.inf)),
        (2, 1),
    ]:
        refuses(ValueError, "histogram", data, bins, bounds)
    refuses(ValueError, "histogram", holey(20))
    refuses(ValueError, "histogram", np.array([1, 1 + 1e-15]), 100)
    refuses(TypeError, "histogram", data, 2.5)
    refuses(TypeError, "histogram", data * 1j)
    refuses(TypeError, "histogram", data, "auto", weights=data)
    refuses(ValueError, "histogram2d", data, data[1:])
    refuses(ValueError, "histogramdd", np.ones((4, 2)), (1, 2, 3))
    refuses(ValueError, "digitize", data, [0, 2, 1])
