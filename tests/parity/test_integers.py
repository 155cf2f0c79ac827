"""Right values on large integers and in narrow dtypes, also where some release of NumPy rounds on the way."""

import numpy as np
import pytest

import baracuda_array as xp
from tests.against_numpy import not_emulated
from tests.parity.operands import T
from tests.support import assert_close, assert_equal, launches, put


def signed(*values):
    return put(np.array(values, np.int64))


def unsigned(*values):
    return put(np.array(values, np.uint64))


@not_emulated
@pytest.mark.parametrize("times", [signed, unsigned])
def test_calculus_on_timestamps(times, device):
    even, uneven = times(T, T + 100, T + 200, T + 300), times(T + 1, T + 2, T + 4, T + 8)
    assert_close(xp.gradient(put([0.0, 5, 10, 15]), even), [0.05] * 4)
    assert_close(xp.gradient(put([1.0, 4, 16, 64]), uneven, edge_order=2), [2, 4, 8, 16], ulps=16)
    assert_equal(xp.gradient(even[::-1]), np.full(4, -100.0))
    assert_close(xp.gradient(uneven, uneven, edge_order=2), np.ones(4), ulps=16)
    assert_equal(xp.trapezoid(put([1.0, 1, 1, 1]), uneven), np.float64(7))
    assert_equal(xp.trapezoid(xp.ones((4, 2), xp.float32), uneven[::-1], axis=0), np.float64([-7, -7]))
    assert_equal(xp.interp(signed(T + 50, T + 100, T - 1, T + 301), even, [0, 1, 2, 4]), np.float64([0.5, 1, 0, 4]))
    assert_equal(xp.interp(times(T + 1), [0, 2], [0, 1], period=4), np.float64([0.5]))


@not_emulated
def test_steps_wider_than_the_dtype(device):
    assert_equal(xp.gradient(signed(-(2**63), 2**63 - 1)), np.full(2, 2.0**64))
    assert_equal(xp.trapezoid(signed(T + 100, -T)), np.float64(50))
    assert_equal(xp.histogram(put(np.int8([0])), put(np.int8([-100, 100])), density=True)[0], np.float64([1 / 200]))


@not_emulated
def test_sets_of_mixed_signs(device):
    left, right = unsigned(T + 1, T + 5, 2**64 - 1), signed(-1, T + 2, T + 5)
    common, here, there = xp.intersect1d(left, right, return_indices=True)
    assert_equal(common, np.int64([T + 5]))
    assert (here.tolist(), there.tolist()) == ([1], [2])
    assert_equal(xp.setdiff1d(left, right), np.uint64([T + 1, 2**64 - 1]))
    assert_equal(xp.setxor1d(left[:2], right), np.int64([-1, T + 1, T + 2]))
    assert_equal(xp.union1d(left, right[1:]), np.uint64([T + 1, T + 2, T + 5, 2**64 - 1]))
    assert_equal(xp.union1d(unsigned(2), signed(-1)), np.float64([-1, 2]))
    for function in (xp.union1d, xp.setxor1d):
        with pytest.raises(OverflowError, match=f"^{function.__name__}: no dtype holds both"):
            function(left, right)


@not_emulated
def test_searching_with_mixed_signs(device):
    assert_equal(xp.searchsorted(unsigned(0, T + 1, T + 3), signed(-1, T + 2)), np.int64([0, 2]))
    assert_equal(xp.searchsorted(signed(-1, T + 1, T + 3), unsigned(T + 2, 2**64 - 1)), np.int64([2, 3]))
    assert_equal(xp.digitize(unsigned(T + 1, T + 3), [T + 5, T + 2, T]), np.int64([2, 1]))
    assert_equal(xp.histogram(unsigned(T + 1, T + 2), [T, T + 2, T + 5])[0], np.int64([1, 1]))
    assert_equal(xp.histogram2d(signed(T + 1), put([0.5]), [[T, T + 1, T + 2], [0, 1]])[0], np.float64([[0], [1]]))


@not_emulated
def test_a_python_integer_is_not_rounded_to_the_arrays_dtype(device):
    x = put(np.float16([2048, 2050, np.inf]))
    for side in ("left", "right"):
        assert [int(xp.searchsorted(x, k, side)) for k in (2049, 2051, 10**9, -(10**30))] == [1, 2, 2, 0]
    assert not xp.isin(x, 2049).any()
    assert not xp.isin(10**9, x)
    assert xp.isin(2050, x)


def test_searching_for_a_python_number_converts_no_row(gpu):
    row = put(np.arange(100, dtype=np.float32))
    ran, (place,) = launches(lambda: (xp.searchsorted(row, 7.1),))
    assert int(place) == 8
    assert max(launch.bytes_written for launch in ran) <= 8


@not_emulated
def test_clip_promotes_or_raises(device):
    x = put(np.uint8([3, 250]))
    assert_equal(xp.clip(x, signed(400), signed(500)), np.int64([400, 400]))
    assert_equal(xp.clip(x, None, np.int8(-1)), np.int16([-1, -1]))
    assert_equal(xp.clip(x, -5, 400), np.uint8([3, 250]))
    assert_equal(xp.clip(put(np.float16([1])), put([1e6])), np.float64([1e6]))
    for bounds in ((400, 500), (None, -1)):
        with pytest.raises(OverflowError, match=r"^clip: .* out of bounds for uint8"):
            xp.clip(x, *bounds)


@not_emulated
def test_diff_promotes_its_ends_without_rounding(device):
    assert_equal(xp.diff(put(np.uint8([1, 1, 0, 1])), prepend=0, append=0), np.int64([1, 0, -1, 1, -1]))
    assert_equal(xp.diff(unsigned(T + 1, T + 4, T + 2), prepend=T), np.float64([1, 3, -2]))
    assert_equal(xp.diff(signed(T + 1, T + 4), 2, append=unsigned(T + 2)), np.float64([-5]))


@not_emulated
def test_round_of_integers(device):
    assert_equal(
        xp.round(signed(T + 123, T + 125, T + 135, -T - 126), -1), np.int64([T + 120, T + 120, T + 140, -T - 130])
    )
    assert_equal(xp.round(unsigned(2**63 + 7, 4 * 10**18), -19), np.uint64([10**19, 0]))
    assert_equal(xp.round(put(np.int8([-55, 120])), -400), np.int8([0, 0]))


@not_emulated
def test_a_wider_out_widens_the_arithmetic(device):
    halves, bytes_ = put(np.float16([60000, 60000])), put(np.int8([100, -100]))
    for function in (xp.sum, xp.nansum, np.add.reduce, lambda x, out: xp.trace(xp.diag(x), out=out)):
        assert float(function(halves, out=xp.zeros(()))) == 120000
    for function in (xp.cumsum, xp.nancumsum, xp.cumulative_sum, np.add.accumulate):
        assert function(halves, out=xp.zeros(2)).tolist() == [60000, 120000]
    assert float(xp.sum(halves, out=np.zeros(()))) == 120000
    assert float(xp.prod(signed(T, T), out=xp.zeros(()))) == float(T) ** 2
    assert float(xp.var(put(np.float16([0, 1000])), out=xp.zeros(()))) == 250000
    assert float(xp.mean(put(np.float16([2048, 2050])), out=xp.zeros(()))) == 2049
    assert float(xp.median(put(np.float16([2048, 2050])), out=xp.zeros(()))) == 2049
    assert int(xp.ptp(bytes_, out=xp.zeros((), int))) == 200
    assert float(xp.ptp(signed(T, T + 1), out=xp.zeros(()))) == 1
    assert int(xp.max(bytes_, initial=1000, out=xp.zeros((), int))) == 1000
    assert int(xp.einsum("i,i", bytes_, bytes_, out=xp.zeros((), int))) == 20000
    assert xp.concat([unsigned(T + 1), signed(T + 2)], out=xp.zeros(2, int)).tolist() == [T + 1, T + 2]


@not_emulated
@pytest.mark.parametrize("end", [np.inf, -np.inf])
def test_between_equal_infinities(end, device):
    assert_equal(xp.linspace(end, end, 4), np.full(4, end))
    assert_equal(xp.linspace(np.float32(end), end, 3, endpoint=False), np.full(3, end, np.float32))
    assert xp.linspace(end, end, 4, retstep=True)[1] == 0
    assert_equal(xp.logspace(end, end, 3), np.full(3, 10.0**end))
    assert_equal(xp.pad(put([end]), 2, "linear_ramp", end_values=end), np.full(5, end))


def test_unwrap_refuses_to_wrap_unsigned_steps():
    with pytest.raises(TypeError, match=r"^unwrap: uint8 cannot hold"):
        xp.unwrap(put(np.uint8([5, 1])), period=6)
