"""NaN-aware reductions, quantiles, averages and covariances, against NumPy."""

import numpy as np
import pytest

import baracuda_array as xp
from tests.against_numpy import agrees, holey, not_emulated, on_cpu, refuses
from tests.support import assert_close, assert_equal, launches, noise, put

REDUCTIONS = ["nansum", "nanprod", "nanmean", "nanvar", "nanstd", "nanmin", "nanmax", "nanmedian"]
METHODS = (
    "inverted_cdf averaged_inverted_cdf closest_observation interpolated_inverted_cdf hazen weibull linear "
    "median_unbiased normal_unbiased lower higher midpoint nearest"
).split()


def with_a_row_of_nan(shape, dtype=xp.float64):
    data = holey(shape, dtype)
    if data.dtype.kind in "fc":
        data[1] = np.nan
    return data


@pytest.mark.parametrize("name", ["nanmean", "nanstd", "nanmax"])
def test_nan_reductions_store_nothing_large(gpu, name):
    data = with_a_row_of_nan((40, 50), xp.float32)
    ran, result = launches(getattr(xp, name), put(data), 1)
    assert sum(launch.bytes_written for launch in ran) < data.size
    with pytest.warns(RuntimeWarning):
        assert_close(result, getattr(np, name)(data, 1), 16, 1, xp.float32)


@on_cpu
@pytest.mark.parametrize("name", REDUCTIONS)
def test_nan_reductions_of_every_kind(device, name):
    ordered = name in ("nanmin", "nanmax", "nanmedian")
    for dtype in (xp.bool, xp.int8, xp.uint32, xp.float16, xp.float32, *[xp.complex64] * (not ordered)):
        for axis in (None, 0, -1, (2, 0), ()):
            if (axis, name) != ((), "nanmedian"):
                agrees(name, with_a_row_of_nan((3, 2, 4), dtype), axis, keepdims=axis == 0, ulps=8)
    agrees(name, np.asarray(2.5))
    agrees(name, np.ones((0, 3)), 1)
    agrees(name, np.array([[np.inf, np.nan, 1], [-np.inf, np.nan, np.nan]]), 1)
    if name not in ("nanmin", "nanmax"):
        agrees(name, np.ones((0, 3)), 0)


@not_emulated
@pytest.mark.parametrize("name", [*REDUCTIONS, "nancumsum", "nancumprod"])
def test_nan_functions_along_axes(device, name):
    for axis in (None, 1):
        agrees(name, with_a_row_of_nan((4, 9)), axis, ulps=32)
    half = holey((4, 9), xp.bfloat16)
    assert_close(getattr(xp, name)(put(half), 1), getattr(np, name)(half.astype(float), 1), 1, dtype=xp.bfloat16)


@not_emulated
def test_keywords_of_nan_reductions(device):
    data, mask = with_a_row_of_nan((4, 9), xp.float32), noise(9, xp.bool)
    for name in ("nansum", "nanmean", "nanstd", "nancumsum"):
        agrees(name, data.astype(np.float64), axis=1, dtype=np.float32, ulps=8)
        agrees(name, noise(9, xp.int8), axis=0, dtype=np.float32, ulps=8)
    for name in ("nansum", "nanprod", "nanmin", "nanmax"):
        agrees(name, data, 1, initial=0.5, where=mask, ulps=8)
    agrees("nanmin", noise((4, 9), xp.int8), 1, initial=-3, where=mask)
    agrees("nanmax", data[:0], 0, initial=2)
    agrees("nanmean", data, 0, where=mask, ulps=8)
    agrees("nanvar", data, 0, ddof=2, ulps=8)
    agrees("nanvar", data, 1, correction=1, mean=np.ones((4, 1), np.float32), where=mask, ulps=8)
    agrees("nanvar", 1e9 + holey(50), ulps=1024)
    out = xp.zeros(4)
    assert xp.nansum(put(data), 1, None, out) is out
    assert_close(out, np.nansum(data, 1), 2**33, 1)


@not_emulated
@pytest.mark.parametrize("name", ["nanargmin", "nanargmax"])
def test_nan_positions(device, name):
    agrees(name, holey((5, 9)))
    agrees(name, holey((5, 9)), 1, keepdims=True)
    agrees(name, noise(9, xp.int8))
    refuses(ValueError, name, with_a_row_of_nan((5, 9)), 1)


def test_medians_and_quantiles(device):
    data = with_a_row_of_nan((5, 8))
    agrees("median", data.T, 0)
    agrees("nanmedian", data, 1)
    agrees("nanpercentile", data, [0, 30, 100], 1)


@not_emulated
@pytest.mark.parametrize("method", METHODS)
def test_methods(device, method):
    q = np.concatenate([np.arange(21) / 20, [1 / 3, 0.999]])
    for n in (1, 2, 5, 10):
        agrees("quantile", noise((3, n), xp.float64), q, 1, method=method)
    for one in (0, 0.04, 0.3, 0.5, 0.97, 1.0):
        agrees("quantile", noise((3, 10), xp.float64), one, 1, method=method)
    agrees("nanquantile", with_a_row_of_nan((3, 10)), q, 1, method=method)


@on_cpu
@pytest.mark.parametrize("name", ["quantile", "percentile", "nanquantile", "nanpercentile"])
def test_shapes_and_dtypes_of_quantiles(device, name):
    for dtype in (xp.int16, xp.float32):
        data = noise((3, 4, 5), dtype)
        for axis in (None, 1, (2, 0)):
            for q in (0.3, [0.5], np.array([0.1, 0.9])):
                agrees(name, data, q, axis, keepdims=axis == 1, method="higher")
                agrees(name, data.astype(np.float64 if dtype == xp.float32 else dtype), q, axis, ulps=2)
    assert getattr(xp, name)(put(noise(5)), 0.5).dtype == xp.float32
    assert getattr(xp, name)(put(noise(5)), [0.5]).dtype == xp.float64
    agrees(name, np.asarray(2.0), 0.5)
    agrees(name, holey((6, 4)), [0.2, 1], 1, ulps=2)
    assert getattr(xp, name)(xp.ones((0, 3)), [0.5, 1], 1).shape == (2, 0)


@not_emulated
def test_more_quantiles(device):
    agrees("quantile", noise((4, 9000), xp.float64), np.array([[0.1, 0.2], [0.7, 1]]), 1)
    agrees("quantile", np.array([2**62, 2**62 + 1]), 1)
    agrees("nanquantile", np.ones((2, 0)), 0.5, 1)
    for data in (noise((3, 6), xp.int8), noise((3, 5), xp.float16), holey((9, 3)), np.ones((2, 0)), np.ones((0, 2))):
        agrees("median", data, axis=1, keepdims=True)
    agrees("median", np.array([1.7e308, np.inf, 0]))
    assert float(xp.quantile(put(np.array([-128, 127], np.int8)), 0.5)) == -0.5
    x = put([3.0])
    middle = xp.median(x)
    x += 1
    assert_equal(middle, 3.0)


@not_emulated
@pytest.mark.parametrize("name", ["quantile", "nanquantile"])
def test_weighted_quantiles(device, name):
    data, q = noise((3, 4, 5), xp.float64), np.arange(11) / 10
    data[0, 0, 0] = np.nan
    weights = noise(data.shape, xp.uint8, 2) % 3
    weights[..., 2] = 1
    agrees(name, data, q, 2, method="inverted_cdf", weights=weights)
    agrees(name, data, 0.4, method="inverted_cdf", weights=weights)
    agrees("quantile", data, q, (2, 0), method="inverted_cdf", weights=weights[:, 0].T)
    for bad in (-1.0, 0.0, np.nan):
        refuses(ValueError, name, data, q, 2, method="inverted_cdf", weights=np.full(5, bad))


def test_weighted_moments(device):
    data, weights = noise((3, 20), xp.float64), noise(20, xp.float64, 1) ** 2
    agrees("average", data, 1, weights, True, ulps=16)
    agrees("corrcoef", data, ulps=16)


@not_emulated
def test_averages_and_ranges(device):
    data = noise((3, 4, 5))
    agrees("average", data, (0, 2), returned=True, keepdims=True, ulps=16)
    agrees("average", data, (2, 0), noise((5, 3)) ** 2, True, ulps=16)
    agrees("average", noise(9, xp.int8), weights=noise(9, xp.uint8), ulps=4)
    agrees("average", noise(9, xp.complex64), weights=noise(9, xp.float64) ** 2, ulps=16)
    agrees("ptp", holey((9, 3)), 1)
    agrees("ptp", np.array([-128, 127], np.int8), keepdims=True)
    refuses(ZeroDivisionError, "average", data, 0, [1, -1, 0])


@not_emulated
def test_covariances(device):
    data, counts, trust = noise((3, 20)), noise(20, xp.uint8), noise(20, xp.float64, 1) ** 2
    for keywords in ({}, {"bias": True}, {"fweights": counts}, {"aweights": trust, "fweights": counts, "ddof": 2}):
        agrees("cov", data, ulps=32, **keywords)
    for name in ("cov", "corrcoef"):
        agrees(name, data.T, data[0] ** 2, False, ulps=32)
        agrees(name, noise((2, 9), xp.complex64), ulps=32)
        agrees(name, noise(9, xp.int8), ulps=32)
        agrees(name, data, dtype=np.float32, ulps=32)
        agrees(name, np.ones((2, 1)))
        agrees(name, np.ones((0, 4)))
        agrees(name, np.ones((2, 0)))


@on_cpu
def test_bad_input(device):
    data = noise((3, 4))
    for name in [*REDUCTIONS, "median", "ptp", "nancumsum"]:
        refuses(np.exceptions.AxisError, name, data, 2)
    for name in ("nanmin", "nanargmax", "median", "ptp"):
        refuses(TypeError, name, data * 1j)
    refuses(ValueError, "nanmin", data[:0])
    refuses(ValueError, "nanmax", data, where=data > 0)
    refuses(TypeError, "nansum", data, where=data)
    refuses(ValueError, "nansum", data, 0, out=np.ones(3))
    refuses(TypeError, "nanmean", data, dtype=int)
    refuses(ValueError, "nanvar", data, ddof=1, correction=1)
    for q in (-0.1, [0.5, 2], np.array(np.nan)):
        refuses(ValueError, "quantile", data, q)
    refuses(ValueError, "percentile", data, 101)
    refuses(IndexError, "quantile", data[:0], 0.5)
    refuses(ValueError, "quantile", data, 0.5, method="cubic")
    refuses(ValueError, "quantile", data, 0.5, weights=data)
    refuses(TypeError, "average", data, weights=[1, 2, 3])
    refuses(ValueError, "average", data, 1, [1, 2, 3])
    refuses(ValueError, "cov", data[None])
    refuses(ValueError, "cov", data, data.T)
    refuses(ValueError, "cov", data, ddof=0.5)
    refuses(TypeError, "cov", data, fweights=[1, 2, 3, 0.5])
    refuses(ValueError, "cov", data, aweights=[1, 2, 3, -1])
    refuses(RuntimeError, "cov", data, aweights=[1, 2])
