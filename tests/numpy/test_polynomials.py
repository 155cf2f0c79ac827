"""The dtypes of the polynomial functions, and the derivatives of roots."""

import numpy as np
import pytest

import baracuda_array as xp
from tests.against_numpy import agrees, not_emulated, on_cpu
from tests.gradients import check_gradients
from tests.support import DTYPES, assert_close, assert_equal, noise, put, widen

NUMPYS = [dtype for dtype in DTYPES if dtype != xp.bfloat16]


def extremes(dtype):
    return np.array([xp.iinfo(dtype).max, 1, xp.iinfo(dtype).min], dtype) if dtype.kind in "iu" else noise(3, dtype)


@on_cpu
@pytest.mark.parametrize("dtype", NUMPYS, ids=str)
def test_dtypes_and_values_are_numpys(dtype, device):
    p = extremes(dtype)
    for x in (True, 100, 1000, -3, 2**63, 0.1, 2j, np.int8(3), *map(extremes, NUMPYS)):
        agrees("polyval", p, x, ulps=4 * (np.result_type(p, x).kind == "c"))
    agrees("polyval", p[:0], extremes(xp.int8))
    for order in (0, 1, 2, 5):
        agrees("polyder", p, order)
    if dtype != xp.float16:
        for coefficients in ([1, 1], [0, 1, 1, 0], [1, 0, 0], [0, 0]):
            agrees("roots", np.array(coefficients, dtype), ulps=4)
        agrees("polyfit", np.array([0, 1, 100, 127]).astype(dtype), np.array([3, 0, 1, 120]).astype(dtype), 1, ulps=64)


def test_a_python_number_widens_narrow_coefficients(device):
    assert_equal(xp.polyval(put([1, 2, 3], xp.uint8), 100), 10203, xp.int64)
    assert_equal(xp.polyval(put([1, 1], xp.int32), 2**60), 2**60 + 1, xp.int64)


@on_cpu
def test_the_derivative_of_order_zero_is_the_polynomial_itself(device):
    p = put([1.0, 2.0])
    assert xp.polyder(p, 0) is p


def squares(p):
    return xp.real(xp.sum(xp.roots(p) ** 2))


@pytest.mark.parametrize("dtype", [xp.float32, xp.float64], ids=str)
@not_emulated
def test_a_root_at_zero_moves_with_the_last_coefficient(dtype, device):
    assert_close(xp.grad(squares)(put([1, -5, 0], dtype)), [-50, -10, -2], 16, dtype=dtype)
    assert_close(xp.grad(lambda p: xp.roots(p)[0])(put([2, 0], dtype)), [0, -0.5], dtype=dtype)


@on_cpu
@pytest.mark.parametrize("p", [[1.0, 0, -4, 0], [2.0, 0, 0, 1, 0], [1j, 2, 0], [2j, 0]], ids=str)
def test_zeros_among_the_coefficients(p, device):
    check_gradients(lambda p: xp.sum(xp.exp(xp.roots(p))) + 0j, np.array(p))


@on_cpu
@pytest.mark.parametrize("leading", [1, 2])
def test_a_root_moves_with_leading_zeros(leading, device):
    def near_two(p):
        found = xp.roots(p)
        return xp.real(found[xp.argmin(abs(found - 2))])

    check_gradients(near_two, np.array([0.0] * leading + [1, -7, 10, 0]), tolerance=1e-5)


@on_cpu
def test_roots_in_a_cluster_or_far_out(device):
    np.testing.assert_allclose(widen(xp.grad(squares)(put([1.0, -3, 3, -1]))), [-12, -6, -2, 0], atol=1e-4)
    p = np.convolve([1, -1e12], [1, *[0] * 30, -1])
    np.testing.assert_allclose(widen(xp.grad(lambda p: xp.max(xp.real(xp.roots(p))))(put(p)))[:2], [-1e12, -1])
    assert_equal(xp.grad(squares)(put([0.0, 3.0])), [0, 0])


@on_cpu
@pytest.mark.parametrize("p", [[1.0, -5, 0, 0], [1.0, 0, 0], [1.0, -2, 1]], ids=str)
def test_a_repeated_root_has_no_derivative(p, device):
    with pytest.raises(ValueError, match="roots: a repeated root"):
        xp.grad(squares)(put(p))
    assert_equal(xp.grad(lambda p: (xp.roots(p), p[0])[1])(put(p)), np.eye(len(p))[0])
