"""Derivatives at zeros, poles and edges, where a formula has a special case or a factor that vanishes."""

import mpmath
import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array import nn, special
from tests.against_numpy import not_emulated, on_cpu
from tests.gradients import check_gradients
from tests.support import assert_close, assert_equal, noise, put, widen


def slope(function, number=0):
    return xp.grad(lambda *arguments: xp.sum(function(*arguments)), number)


def rising(z, m):
    return mpmath.gammaprod([z + m], [z])


def beta(a, b):
    return mpmath.gammaprod([a, b], [a + b])


#: A function, the same in mpmath, points where it is smooth in both arguments, and points where only in the first.
GAMMA_RATIOS = {
    "poch": (
        special.poch,
        rising,
        [(0, 4.5), (-1, 2), (-4, -2.5), (-200, 0.5), (0.25, 0), (-2.5, 2), (3, -0.5), (1e9, 2)],
        [(-4, 2), (-7, 2), (-3, 3), (0, 0), (0, -1), (-2, -3), (-300, 3)],
    ),
    "beta": (
        special.beta,
        beta,
        [(0.5, -0.5), (-2.5, 0.5), (-2.5, -2.5), (200.5, -201.5), (0.125, 0.25), (1e-3, 3)],
        [(-4, 1), (-3, 3), (-300, 2)],
    ),
    "betaln": (
        special.betaln,
        lambda a, b: mpmath.log(abs(beta(a, b))),
        [(-2.5, 0.25), (0.125, 0.25), (3, -0.25)],
        [(-4, 1), (-3, 3)],
    ),
    "binom": (
        special.binom,
        lambda n, k: mpmath.gammaprod([n + 1], [k + 1, n - k + 1]),
        [(0, 3), (2, 3), (3, -1), (200, 201), (200, -2), (0.5, 2.5), (-2.5, -1), (-2.5, -0.5), (-2.5, 2), (5, 2)],
        [],
    ),
}


@not_emulated
@pytest.mark.parametrize("name", GAMMA_RATIOS)
@pytest.mark.parametrize("shift", [0, 2.0**-44], ids=["at", "beside"])
def test_quotients_of_gamma_functions(name, shift, device):
    function, reference, smooth, along_first = GAMMA_RATIOS[name]
    for numbers in [(0,), (1,), (0, 0), (0, 1), (1, 0), (1, 1)]:
        points = np.array(smooth + along_first * (1 not in numbers), float)
        points[:, 0] += shift
        derivative = function
        for number in numbers:
            derivative = slope(derivative, number)
        with mpmath.workdps(40):
            wanted = [float(mpmath.diff(reference, tuple(at), (numbers.count(0), numbers.count(1)))) for at in points]
        np.testing.assert_allclose(widen(derivative(*map(put, points.T))), wanted, 1e-9, 1e-12, err_msg=str(numbers))


@not_emulated
def test_a_tiny_argument_of_beta_is_not_lost_in_the_slope_of_the_other(device):
    assert_close(slope(lambda b: special.beta(1e-17, b))(put(3.0)), 1.25 - np.pi**2 / 6, 64)


def test_a_rising_factorial_has_the_slope_of_its_polynomial(device):
    x = np.array([-7, -4, -2, -1, 0, 3], np.float32)
    assert_close(slope(lambda x: special.poch(x, 2))(put(x)), 2 * x + 1, dtype=xp.float32)


#: A function, a point, and its second derivative there.
CURVATURES = {
    "rgamma": (special.rgamma, 1e-17, 2 * np.euler_gamma),
    "gammainc": (lambda x: special.gammainc(2, x), 0, 1),
    "pdtr": (lambda x: special.pdtr(1, x), 0, -1),
    "gdtr": (lambda x: special.gdtr(x, 1, x), 0, 2),
    "betainc at 0": (lambda x: special.betainc(2, 3, x), 0, 12),
    "betainc at 1": (lambda x: special.betainc(3, 2, x), 1, -12),
    "fdtr": (lambda x: special.fdtr(4, 2, x), 0, 8),
    "gammaincinv": (lambda p: special.gammaincinv(0.5, p), 0, np.pi / 2),
    "chdtri": (lambda p: special.chdtri(1, p), 1, np.pi),
    "betaincinv": (lambda p: special.betaincinv(0.5, 1, p), 0, 2),
    "betainccinv": (lambda p: special.betainccinv(1, 0.5, p), 0, -2),
    "fdtri": (lambda p: special.fdtri(1, 2, p), 0, 4),
    "boxcox1p": (lambda x: special.boxcox1p(x, 2), -1, 1),
    "inv_boxcox": (lambda y: special.inv_boxcox(y, 0.5), -2, 0.5),
    "inv_boxcox1p": (lambda y: special.inv_boxcox1p(y, 0.5), -2, 0.5),
    "huber": (lambda r: special.huber(0, r), 0, 0),
}


@on_cpu
@pytest.mark.parametrize("name", CURVATURES)
def test_second_derivatives_at_an_edge(name, device):
    function, point, wanted = CURVATURES[name]
    assert_close(slope(slope(function))(put(float(point))), wanted, 64)


@not_emulated
def test_a_zero_weight_of_logsumexp_has_a_slope_however_large_its_term(device):
    value, gradient = xp.value_and_grad(lambda b: special.logsumexp(put([0.0, 1000.0]), b=b))(put([2.0, 0.0]))
    assert_close(value, np.log(2))
    assert_equal(gradient, [0.5, np.inf])


@not_emulated
def test_a_window_that_sums_to_zero_has_the_slope_of_a_sum(device):
    assert_equal(slope(lambda x: nn.lp_pool1d(x, 1, 2))(put([[0.0, 0.0, 3.0, -3.0]])), [[1, 1, 1, 1]])


@on_cpu
def test_values_that_repeat_but_for_rounding_give_nan_and_not_noise(device):
    basis, weights = np.linalg.qr(noise((3, 3), xp.float64))[0], noise((3, 3), xp.float64, 1)

    def exponential(a):
        values, vectors = xp.linalg.eigh(a)
        return (vectors * xp.exp(values)) @ vectors.T * weights

    repeated, close = (basis * [1, 1 + gap, 3] @ basis.T for gap in (0, 1e-3))
    assert np.isnan(widen(slope(exponential)(put(repeated)))).any()
    check_gradients(exponential, close, order=1)
    check_gradients(lambda a: xp.linalg.eigh(a)[1][:, -1] ** 2, repeated, order=1)


@not_emulated
def test_the_fraction_of_zero_has_a_slope(device):
    assert_equal(slope(lambda x: xp.modf(x)[0])(put([0.0, -0.5, 2.5])), [1, 1, 1])


@pytest.mark.parametrize(("mode", "start"), [("full", 0), ("same", 5), ("valid", 11)])
def test_a_nan_reaches_only_its_own_sums_in_the_gradients_of_convolve(mode, start, device):
    for spoilt in range(3):
        a, v, g = arrays = [noise(n, xp.float64) for n in (20, 12, {"full": 31, "same": 20, "valid": 9}[mode])]
        arrays[spoilt][0] = np.nan
        of_a, of_v = np.zeros(20), np.zeros(12)
        for i, j in np.ndindex(20, 12):
            if 0 <= i + j - start < len(g):
                of_a[i] += g[i + j - start] * v[j]
                of_v[j] += g[i + j - start] * a[i]
        got = xp.vjp(lambda a, v: xp.convolve(a, v, mode), put(a), put(v))[1](put(g))
        assert_close(xp.concat(got), np.concatenate([of_a, of_v]), 16, 10)
