"""At a fixed seed the draws of `multivariate_normal` are a continuous function of the covariance."""

import numpy as np
import pytest
import scipy.linalg

import baracuda_array as xp
from tests.against_numpy import not_emulated, on_cpu
from tests.gradients import check_gradients
from tests.support import assert_equal, noise, widen

POINTS = np.linspace(0, 5, 30)
DEFINITE = {
    "diagonal": np.diag([0.7, 2.3]),
    "identity": np.eye(3),
    "equal correlations": np.eye(4) + 1,
    "general": np.cov(noise((5, 9), xp.float64)),
}
SINGULAR = {
    "rank one": np.ones((3, 3)),
    "a constant": np.array([[0.0, 0, 0], [0, 2, 1], [0, 1, 2]]),
    "smooth process": np.exp(-((POINTS - POINTS[:, None]) ** 2)),
}


def draws(cov, method="svd", count=8):
    return xp.random.default_rng(0).multivariate_normal(np.zeros(len(cov)), cov, count, "raise", method=method)


def normals(length, count=8):
    return widen(xp.random.default_rng(0).standard_normal((count, length)))


@not_emulated
@pytest.mark.parametrize("method", ["svd", "eigh", "cholesky"])
@pytest.mark.parametrize("name", DEFINITE)
def test_each_method_has_a_unique_factor(name, method, device):
    for step in (0, 1e-6, 2e-6):
        cov = DEFINITE[name] + step * np.diag(np.arange(len(DEFINITE[name])) == 0)
        factor = np.linalg.cholesky(cov).T if method == "cholesky" else scipy.linalg.sqrtm(cov)
        np.testing.assert_allclose(widen(draws(cov, method)), normals(len(cov)) @ factor, atol=1e-12)


@on_cpu
@pytest.mark.parametrize("name", SINGULAR)
def test_draws_do_not_jump_at_a_singular_covariance(name, device):
    cov, unit = SINGULAR[name], np.eye(len(SINGULAR[name]))
    for seed in range(3):
        mixing = unit + 1e-7 * noise(cov.shape, xp.float64, seed)
        for moved in (mixing @ cov @ mixing.T, cov + 1e-12 * unit):
            np.testing.assert_allclose(widen(draws(moved)), widen(draws(cov)), atol=1e-4)


@on_cpu
def test_variables_of_any_scales_keep_their_correlations(device):
    scales, correlation = np.logspace(-12, 12, 30), SINGULAR["smooth process"]
    factor = np.linalg.lstsq(normals(30, 90), widen(draws(correlation * scales * scales[:, None], count=90)) / scales)[
        0
    ]
    np.testing.assert_allclose(factor.T @ factor, correlation, atol=1e-11)


@on_cpu
@pytest.mark.parametrize(
    ("method", "factor"),
    [
        ("svd", np.eye(2)),
        ("svd", noise((3, 3), xp.float64)),
        ("svd", noise((3, 2), xp.float64)),
        ("svd", np.array([[1.0], [2.0], [-1.0]])),
        ("cholesky", np.eye(2)),
        ("cholesky", noise((3, 3), xp.float64)),
    ],
)
def test_gradients_are_those_of_the_draws(method, factor, device):
    check_gradients(lambda a: draws(a @ a.T, method), factor)
    factor = xp.asarray(factor)
    assert_equal(xp.vjp(lambda cov: draws(cov, method), factor @ factor.T)[0], draws(factor @ factor.T, method))


@on_cpu
def test_a_variable_without_variance_has_a_gradient(device):
    check_gradients(lambda a: draws(a[:, None] * a), np.array([0.0, 2.0]), order=1, tolerance=1e-5)
