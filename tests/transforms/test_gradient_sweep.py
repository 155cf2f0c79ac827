"""Every public function either has true first and second derivatives, or says that it has none."""

import inspect
import pickle

import mpmath
import numpy as np
import pytest
import scipy.fft
import scipy.integrate
import scipy.special
import scipy.stats

import baracuda_array as xp
from baracuda_array import special
from tests import gradient_calls as calls
from tests.gradients import as_one_vector, check_against_cpu, check_gradients
from tests.support import assert_close, assert_equal, noise, put, widen

ROWS = [(name, call) for table in calls.TABLES for names, call in table.items() for name in names.split()]
ON_A_GPU = [
    "ldexp",
    "median",
    "unique_values",
    "linspace",
    "put",
    "special.gammainc",
    "special.expit",
]


def function_named(name):
    owner, _, last = name.rpartition(".")
    if owner == "random":
        return lambda *args: getattr(xp.random.default_rng(1), last)(*args)
    found = getattr(getattr(xp, owner) if owner else xp, last)
    return found.__get__ if inspect.isdatadescriptor(found) else found


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize(("name", "call"), ROWS, ids=[name for name, _ in ROWS])
def test_every_call(name, call, device):
    check_gradients(as_one_vector(lambda x, y: call(function_named(name), x, y)), calls.X, calls.Y)


def test_no_function_is_left_out():
    def functions(owner, names):
        found = ((name, getattr(owner, name)) for name in names)
        return [
            name
            for name, item in found
            if inspect.isroutine(item)
            or (name.endswith(("_", "grid", "_exp")) and not isinstance(item, type | np.dtype))
        ]

    public = {
        *functions(xp, xp.__all__),
        *(
            f"{part}.{name}"
            for part in ("linalg", "fft", "special")
            for name in functions(getattr(xp, part), getattr(xp, part).__all__)
        ),
        *(f"random.{name}" for name in dir(xp.random.Generator) if name[0] != "_"),
        *(f"Array.{name}" for name in dir(xp.Array) if name[0] != "_"),
    }
    checked = {name for name, _ in ROWS} | {f"random.{name}" for name in calls.IMPLICIT}
    assert public - checked - set(calls.REFUSING) == set(calls.WITHOUT_GRADIENT)


@pytest.mark.parametrize("name", [*" ".join(calls.SCALAR).split(), *ON_A_GPU])
def test_a_gpu_agrees(name, gpu):
    call = next(call for known, call in ROWS if known == name)
    check_against_cpu(lambda x, y: call(function_named(name), x, y), calls.X, calls.Y)


def test_long_convolutions(device):
    check_gradients(lambda x, y: xp.convolve(x, y, "same"), noise(2500, xp.float64), noise(11, xp.float64, 1))


def upper_gamma(a, x):
    return mpmath.gammainc(a, x, mpmath.inf, regularized=True)


#: A function of one array, the same of one number, and where the plain formula for the slope would fail.
TAILS = {
    "log_ndtr": (special.log_ndtr, lambda x: mpmath.log(mpmath.ncdf(x)), [-1e4, -40, 0, 8]),
    "erfcx": (special.erfcx, lambda x: mpmath.exp(x * x) * mpmath.erfc(x), [-3, 4.9, 5.1, 7.9, 8.1, 1e6]),
    "dawsn": (special.dawsn, lambda x: mpmath.exp(-x * x) * mpmath.erfi(x) * mpmath.sqrt(mpmath.pi) / 2, [0, -9, 1e5]),
    "expit": (special.expit, lambda x: 1 / (1 + mpmath.exp(-x)), [-60, 0, 60]),
    "exprel": (special.exprel, lambda x: mpmath.hyp1f1(1, 2, x), [-1e6, -1, 0, 1e-9, 0.99, 50]),
    "sinc": (special.sinc, mpmath.sincpi, [0, 1e-9, 0.3, 2]),
    "j1": (special.j1, lambda x: mpmath.besselj(1, x), [0, 1e-30, 0.99, 1]),
    "i1": (special.i1, lambda x: mpmath.besseli(1, x), [0, -0.99, 30]),
    "i0e": (special.i0e, lambda x: mpmath.besseli(0, x) * mpmath.exp(-abs(x)), [49, 51, -1e6]),
    "k1e": (special.k1e, lambda x: mpmath.besselk(1, x) * mpmath.exp(x), [1e-3, 1e6]),
    "jv": (lambda x: special.jv(1, x), lambda x: mpmath.besselj(1, x), [0, 3]),
    "rgamma": (special.rgamma, mpmath.rgamma, [-3, -2.5, 0, 2]),
    "binom": (lambda x: special.binom(x, 3), lambda x: x * (x - 1) * (x - 2) / 6, [0, 1, 2, 3, 1e9]),
    "poch": (lambda x: special.poch(x, 2), lambda x: x * (x + 1), [0, 1e9]),
    "betaln": (lambda x: special.betaln(x, 0.5), lambda x: mpmath.log(mpmath.beta(x, 0.5)), [1e-3, 13, 1e12]),
    "xlogy": (lambda x: special.xlogy(0, x), lambda x: 0, [0, 1]),
    "boxcox": (
        lambda x: special.boxcox(3, x),
        lambda x: mpmath.hyp1f1(1, 2, x * mpmath.log(3)) * mpmath.log(3),
        [0, 1e-9],
    ),
    "small shape": (lambda a: special.gammaincc(a, 0.25), lambda a: upper_gamma(a, 0.25), [1e-6, 0.1, 3]),
    "shape": (lambda a: special.gammaincc(a, 2.25), lambda a: upper_gamma(a, 2.25), [1e-6, 2.2, 2.3, 20]),
    "large shape": (lambda a: special.gammaincc(a, 64), lambda a: upper_gamma(a, 64), [10.5, 64.5, 120.5]),
}


@pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)
@pytest.mark.parametrize("name", TAILS)
def test_slopes_in_the_tails(name, device):
    function, reference, points = TAILS[name]
    for dtype in (xp.float64,) if str(device) != "cpu" else (xp.float32, xp.float64):
        at = np.array(points, dtype)
        with mpmath.workdps(60):
            wanted = [float(mpmath.diff(reference, float(x))) for x in at]
        assert_close(xp.grad(lambda x: xp.sum(function(x)))(put(at)), wanted, 1024, dtype=dtype)


@pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)
def test_gamma_draws_move_as_quantiles(device):
    shapes = np.array([0.05, 0.7, 2.0, 30.0] * 3)
    draws, pullback = xp.vjp(xp.random.default_rng(0).standard_gamma, put(shapes))
    levels = scipy.special.gammainc(shapes, widen(draws))
    above, below = (scipy.special.gammaincinv(shapes * (1 + step), levels) for step in (1e-6, -1e-6))
    np.testing.assert_allclose(widen(pullback(xp.ones(12))[0]), (above - below) / (2e-6 * shapes), 1e-6)


#: The mean of a function of draws, and its expectation.
MEANS = {
    "standard_gamma": (lambda f, a, n: f(a, n) ** 2, lambda a: a * (a + 1)),
    "beta": (lambda f, a, n: f(a, 2.0, n), lambda a: a / (a + 2)),
    "chisquare": (lambda f, a, n: f(a, n), lambda a: a),
    "dirichlet": (lambda f, a, n: f(xp.stack([a, 2 + 0 * a]), n)[:, 0], lambda a: a / (a + 2)),
    "f": (lambda f, a, n: f(3.0, 4 * a, n), lambda a: a / (a - 0.5)),
    "standard_t": (lambda f, a, n: f(4 * a, n) ** 2, lambda a: a / (a - 0.5)),
    "noncentral_chisquare": (lambda f, a, n: f(a, 1.0, n), lambda a: a + 1),
    "noncentral_f": (lambda f, a, n: f(a, 12.0, 3.0, n), lambda a: 1.2 * (a + 3) / a),
    "multivariate_normal": (
        lambda f, a, n: xp.sum(f([0, 0, 0], a * xp.eye(3) + a * a, n), axis=1) ** 2,
        lambda a: 3 * a + 9 * a * a,
    ),
}


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize("name", [*calls.IMPLICIT, "multivariate_normal"])
def test_the_slopes_of_draws_average_to_that_of_their_mean(name, device):
    draws, mean = MEANS[name]
    got = xp.grad(lambda a: xp.mean(draws(function_named(f"random.{name}"), a, 10_000)))(3.0)
    assert float(got) == pytest.approx((mean(3.001) - mean(2.999)) / 0.002, rel=0.1)


@pytest.mark.usefixtures("device")
def test_slopes_where_a_formula_has_a_special_case():
    assert_equal(xp.grad(lambda x: xp.sum(xp.interp(x, [0, 1, 2], [0, 2, 5])))(put([0.0, 1.0])), [2, 3])
    assert_close(xp.grad(lambda b: special.logsumexp(put([0.0, 1.0]), b=b))(put([2.0, 0.0])), [0.5, np.e / 2])
    assert float(xp.grad(lambda p: xp.grad(xp.pow)(2.0, p))(0.0)) == pytest.approx(0.5)


@pytest.mark.usefixtures("device")
@pytest.mark.parametrize(
    ("function", "words"),
    [
        (xp.asnumpy, "asnumpy"),
        (lambda x: xp.asnumpy([x]), "asnumpy"),
        (pickle.dumps, "pickle"),
        (lambda x: np.asarray(x) + 1, "no derivative"),
        (lambda x: xp.sin(x, out=np.zeros(2)), "no derivative"),
        (lambda x: np.copyto(np.zeros(2), x), "no derivative"),
        (lambda x: x.view(xp.int64), "view as int64"),
        (lambda x: xp.random.wald(x, 1.0), "wald"),
        (lambda x: xp.random.vonmises(0.0, x), "von_mises"),
        (lambda x: xp.random.noncentral_chisquare(1.0, x), "noncentral_chisquare's nonc"),
        (lambda x: special.jv(x, 1.0), "jv"),
        (lambda x: special.stdtr(x, 1.0), "stdtr"),
        (lambda x: special.zeta(x + 1), "zeta"),
    ],
)
def test_refusals(function, words):
    with pytest.raises(NotImplementedError, match=words):
        xp.vjp(function, put([1.0, 2.0]))


@pytest.mark.usefixtures("device")
def test_explicit_reads_give_constants():
    def function(x):
        assert str(x) == "2.0"
        return x * float(xp.lax.stop_gradient(x)) * x.item() * x.tolist() * bool(x)

    assert float(xp.grad(function)(2.0)) == 8


@pytest.mark.usefixtures("device")
def test_a_custom_rule_cannot_hide_what_it_closes_over():
    def function(x, scale):
        scaled = xp.custom_vjp(lambda y: y * scale)
        scaled.defvjp(lambda y: (scaled(y), None), lambda _, g: (g * scale,))
        return scaled(x)

    assert float(xp.grad(function)(2.0, 3.0)) == 3
    with pytest.raises(NotImplementedError, match="closes over"):
        xp.grad(function, (0, 1))(2.0, 3.0)


def _tested(result):
    return result.statistic, result.pvalue


THROUGH_SCIPY = {
    "logsumexp": lambda x, y: scipy.special.logsumexp(x, axis=1, b=y, return_sign=True),
    "softmax": lambda x, y: (scipy.special.softmax(x, axis=0), scipy.special.log_softmax(y)),
    "moments": lambda x, y: (scipy.stats.kurtosis(x, axis=1), scipy.stats.gmean(xp.exp(x), weights=xp.exp(y))),
    "ttest_ind": lambda x, y: _tested(scipy.stats.ttest_ind(x, y, axis=1)),
    "pearsonr": lambda x, y: _tested(scipy.stats.pearsonr(x, y, axis=1)),
    "f_oneway": lambda x, y: _tested(scipy.stats.f_oneway(x[0], x[1], y[0])),
    "trapezoid": lambda x, y: scipy.integrate.trapezoid(y, x),
    "fft": lambda x, y: scipy.fft.irfft(scipy.fft.rfft(x) * scipy.fft.rfft(y)),
}


@pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)
@pytest.mark.parametrize("name", THROUGH_SCIPY)
def test_through_scipy(name, device):
    check_gradients(THROUGH_SCIPY[name], calls.X, calls.Y, order=2 if str(device) == "cpu" else 1)
