"""The special functions against mpmath and SciPy."""

import inspect
import itertools
import os
import pickle
import subprocess
import sys
from pathlib import Path

import mpmath as mp
import numpy as np
import pytest
import scipy.special

import baracuda_array as xp
from baracuda_array import special
from baracuda_array._backends import devices
from benchmarks import special_cases, special_errors
from benchmarks.special_cases import CASES
from tests.support import FLOATS, LARGE, assert_close, assert_equal, launches, noise, put

REDUCTIONS = ["logsumexp", "softmax", "log_softmax"]
ELEMENTWISE = [name for name in special.__all__ if name not in (*REDUCTIONS, "digamma", "multigammaln")]
#: Between them these run nearly every line of the headers. The rest run on the CPU and on a real GPU only.
EMULATED = {
    xp.float32: "expit logit rel_entr sinc gammaln log_ndtr stdtr".split(),
    xp.float64: """exprel kl_div pseudo_huber boxcox inv_boxcox erfi ndtri_exp psi zeta poch binom betaln expi expn
        j0 y1 i1e k0 jv yv iv kve gammainc gammainccinv betaincc betaincinv fdtrc stdtr stdtrit""".split(),
}
#: Functions that take the exponential of a rounded logarithm, or whose condition number is as large.
AMPLIFYING = """inv_boxcox zeta poch beta binom jv yv iv kv yn kn gammainc chdtr gdtr pdtr stdtr fdtr bdtr
    nbdtr""".split()


def arity(name):
    return len(inspect.signature(getattr(special, name)).parameters)


def is_emulated(device):
    return device != xp.Device("cpu") and devices.opened[str(device)].describe()["GPU"] == "emulated"


def test_every_function_is_measured():
    assert {case.name for case in CASES} == {*ELEMENTWISE, "multigammaln"}


@pytest.mark.parametrize("name", [*ELEMENTWISE, "multigammaln"])
def test_accuracy_against_mpmath(name, gpu):
    dtypes = [dtype for dtype in EMULATED if not is_emulated(gpu) or name in EMULATED[dtype]]
    if not dtypes:
        pytest.skip("left to a real GPU")
    for case in (case for case in CASES if case.name == name):
        inputs = [special_errors.arguments(case, dtype, 16, seed=1) for dtype in dtypes]
        results = [special_errors.computed(case, args) for args in inputs]
        xp.evaluate(*results)
        for dtype, args, result in zip(dtypes, inputs, results, strict=True):
            assert result.dtype == dtype
            errors = special_errors.errors(case, args, result)
            amplified = dtype == xp.float64 and name.startswith(tuple(AMPLIFYING)) and name != "betaln"
            assert errors.max() < (5000 if amplified else 32), (case.ranges, dtype, errors)


def scipy_departs(name, *args):
    """Where one of the two gives a limit and the other NaN, or SciPy is wrong."""
    first, last = args[0], args[-1]
    if name in (
        "beta",
        "betaln",
        "poch",
        "zeta",
        "polygamma",
        "binom",
        "jv",
        "yv",
        "iv",
        "ive",
        "kv",
        "kve",
        "yn",
        "kn",
    ):
        return ~np.isfinite(first + last) | (name in ("ive", "yv")) & (first == -0.5) & (last == 0)
    if name in ("betaincinv", "betainccinv", "fdtri"):
        return np.isinf(first) | np.isinf(args[1])
    return name in ("gammaincinv", "gammainccinv", "chdtri") and first == 0


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_edges_agree_with_the_cpu(name, gpu):
    """Every combination of poles, ends of domains, infinities and NaN. Huge arguments must only come back."""
    if is_emulated(gpu) and name not in EMULATED[xp.float64]:
        pytest.skip("left to a real GPU")
    values = [np.nan, -np.inf, -3, -0.5, 0, 0.3, 1, 2, 2.5, np.inf, 1e-310, 1e18, -1e18, 1.7e308]
    args = np.array([*itertools.product(values, repeat=arity(name))]).T.copy()
    got = np.asarray(getattr(special, name)(*map(put, args)))
    with np.errstate(all="ignore"):
        kept = np.isin(args, values[-4:], invert=True).all(axis=0) & ~np.asarray(scipy_departs(name, *args))
    wanted = np.asarray(getattr(special, name)(*(xp.asarray(x[kept], device="cpu") for x in args)))
    if name in ("beta", "betaln"):  # The sign at a pole is arbitrary.
        got, wanted = (np.where(np.isinf(x), np.inf, x) for x in (got, wanted))
    np.testing.assert_allclose(got[kept], wanted, rtol=1e-11, atol=1e-14)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ELEMENTWISE)
def test_values_and_dtypes_on_the_cpu_are_scipys(name):
    ours, theirs = getattr(special, name), getattr(scipy.special, name)
    values = np.array([*itertools.product([-2, 0.25, 0.7, 3, 6.5], repeat=arity(name))]).T
    if name == "polygamma":
        values[0] = np.abs(np.trunc(values[0]))
    # Before 1.18, SciPy widens narrow integers to float64 in many more functions.
    narrow = [xp.int8] if np.lib.NumpyVersion(scipy.__version__) >= "1.18.0" else []
    for dtype in (xp.float64, xp.float32, xp.int64, *narrow):
        args = values.astype(dtype)
        got, wanted = ours(*(xp.asarray(x, device="cpu") for x in args)), theirs(*args)
        assert got.dtype == (dtype if (name, dtype) == ("polygamma", xp.float32) else wanted.dtype)
        if dtype in FLOATS:
            assert_close(got, wanted, ulps=200)


def test_large_parameters_and_far_tails(gpu):
    with mp.workdps(300):
        for name, exact, points in [
            ("stdtr", special_cases.stdtr, [(1e8, -2), (1e8, -37), (1e20, -1.5), (1, -1e299), (3, 1e-200)]),
            ("gammainc", special_cases.gammainc, [(1e9, 1e9 + k) for k in (-1e6, -2e5, -9e3, 9e3, 1e5)]),
            ("betaincc", special_cases.betaincc, [(5e7, 0.5, 1 - 1e-9), (5e7, 0.5, 1 - 4e-8), (1e-250, 3, 0.1)]),
        ]:
            wanted = [float(exact(*map(mp.mpf, point))) for point in points]
            assert_close(getattr(special, name)(*map(put, np.array(points).T.copy())), wanted, ulps=3000)
    # At the mean, gammainc(a, a) = 1/2 + 1 / (3 sqrt(2 pi a)) + O(a ** -1.5).
    a = np.array([1e12, 1e20, 1e300])
    assert_close(special.gammainc(put(a), put(a)), 0.5 + 1 / (3 * np.sqrt(2 * np.pi * a)), ulps=32)
    assert_close(special.stdtrit(put([1.0, 1]), put([1e-300, 0])), [-1e300 / np.pi, -np.inf], ulps=3000)
    far = special.stdtrit(put([5.0, 3, 5, 5, 5]), put([1e-300, 1e-250, 0, 1, 2]))
    assert_close(far, [-1.5683925590993378e60, -2.225769823822442e83, -np.inf, np.inf, np.nan], ulps=3000)
    assert_close(special.betaincinv(put([1e66, 1e66]), put([1e120, 1e66]), put([0.01, 0.9])), [1e-54, 0.5])


def test_bessel_functions_of_large_order_near_the_turning_point(gpu):
    v, x = np.repeat([1e3, 1e5 + 0.25], 41), np.tile(np.linspace(-20, 20, 41), 2)
    x = v + x * np.cbrt(v)
    j, j_next, y, y_next = (np.asarray(f(put(v + k), put(x))) for f in (special.jv, special.yv) for k in (0, 1))
    np.testing.assert_allclose(j_next * y - j * y_next, 2 / (np.pi * x), rtol=1e-10)
    np.testing.assert_allclose(j, scipy.special.jv(v, x), rtol=1e-7)


def test_small_binomial_coefficients_are_exact(device):
    n, k = np.divmod(np.arange(31.0 * 31), 31)
    assert_equal(special.binom(put(n), put(k)), [float(mp.binomial(*pair)) for pair in zip(n, k, strict=True)])


def test_counts_beyond_32_bits(device):
    assert_close(special.bdtr(1, 2**33, put([1e-10])), [(1 + 2**33 * 1e-10) * np.exp(-(2**33) * 1e-10)], ulps=1e7)
    assert_close(special.expn(put([2.0**33, 2.0**33]), put([1.0, 0])), [np.exp(-1) / 2**33, 1 / (2**33 - 1)], ulps=32)


@pytest.mark.parametrize("name", ["gamma", "rgamma", "loggamma", "psi", "sinc", "xlogy", "xlog1py"])
def test_complex(name, device):
    dtype = xp.complex64 if name in ("rgamma", "xlog1py") else xp.complex128
    z = np.append(3 * noise(40, dtype), [complex(-2.5, 0.0), complex(-2.5, -0.0), -20 + 9j, 0]).astype(dtype)
    args = [z] if arity(name) == 1 else [z, z[::-1] + 1]
    got, wanted = getattr(special, name)(*map(put, args)), getattr(scipy.special, name)(*(x.astype("D") for x in args))
    assert_close(got[:-1], wanted[:-1], ulps=500, scale=name in ("psi", "loggamma"), dtype=dtype)
    assert np.isfinite(np.asarray(got)[-1]) == np.isfinite(wanted[-1])


def test_scalars_shapes_and_halves(device):
    x = noise((6, 4), xp.float32)
    assert_close(special.ndtr(put(x)[::2].T), scipy.special.ndtr(x[::2].T.astype("d")), ulps=16, dtype=xp.float32)
    wanted = scipy.special.gdtr(2.0, np.abs(x[:, :1]).astype("d"), np.abs(x[0]).astype("d"))
    assert_close(special.gdtr(2, put(np.abs(x[:, :1])), np.abs(x[0])), wanted, ulps=16, dtype=xp.float32)
    assert_close(special.erf(0.5), scipy.special.erf(0.5), dtype=xp.float64)
    assert_equal(special.betainc(1, 2.0, xp.ones((0, 3), dtype=xp.float32)), np.ones((0, 3), "f"))
    assert special.bdtr(1, 3, xp.ones((0, 3), dtype=xp.float32)).dtype == xp.float32
    for dtype in (xp.float16, xp.bfloat16):
        half = np.abs(x).astype(dtype)
        assert_close(special.i0e(put(half)), scipy.special.i0e(half.astype("d")), ulps=1, dtype=dtype)


def test_a_p_value_is_one_kernel_for_any_freedom(gpu):
    t = noise(LARGE, xp.float64)
    stored = put(t)
    runs, p = launches(lambda: 2 * special.stdtr(30.0, -xp.abs(stored)))
    assert len(runs) == 1
    assert_close(p, 2 * scipy.special.stdtr(30, -np.abs(t)), ulps=300)
    with xp.profile() as profile:
        xp.evaluate(2 * special.stdtr(1e8, -xp.abs(stored)))
    assert not profile.compiles
    assert not profile.host_copies


@pytest.mark.parametrize("name", REDUCTIONS)
def test_sums_of_exponentials(name, device):
    ours, theirs = getattr(special, name), getattr(scipy.special, name)
    x = 30 * noise((7, 9), xp.float64) + 1000
    x[0, 0], x[1, 1], x[2], x[3, 3], x[4, :2] = np.inf, -np.inf, -np.inf, np.nan, 2000
    with np.errstate(all="ignore"):
        assert_close(ours(put(x), axis=1), theirs(x, axis=1), ulps=16, scale=name == "log_softmax")
    kinds = [(xp.float16, None), (xp.complex128, (0, 2)), (xp.int32, -2)]
    for dtype, axis in kinds[: 1 if is_emulated(device) else 3]:
        x = noise((3, 4, 5), dtype)
        wanted = theirs(x.astype("D" if dtype == xp.complex128 else "d"), axis=axis)
        result = xp.float64 if dtype == xp.int32 else dtype
        assert_close(ours(put(x), axis), wanted, ulps=1 if dtype == xp.float16 else 64, scale=0.1, dtype=result)
    assert_equal(ours(xp.ones((2, 0)), axis=1), np.full(2, -np.inf) if name == "logsumexp" else np.ones((2, 0)))
    assert_equal(ours(3.0), theirs(3.0))


def test_logsumexp_weights_signs_and_small_terms(device):
    a = np.array([[1, np.nan, 2], [1, 2, 3], [0, 0, 5], [0, -40, -50]])
    b = np.array([[1.0, 0, -2], [0.5, 2, 1], [1, -1, 0], [1, 1, 1]])
    logarithm, sign = special.logsumexp(put(a), 1, put(b), keepdims=True, return_sign=True)
    wanted = [np.log(2 * np.e**2 - np.e), np.log(b[1] @ np.exp(a[1])), -np.inf, np.exp(-40) + np.exp(-50)]
    assert_close(logarithm, np.array(wanted)[:, None], ulps=16)
    assert_equal(sign, [[-1], [1], [0], [1]])
    assert_close(special.logsumexp(put(a), axis=1, b=put(b)), [np.nan, *wanted[1:]], ulps=16)


def test_bad_input(device):
    z, x = xp.ones(2, dtype=xp.complex64), xp.ones(2)
    for error, message, call in [
        (TypeError, "erf: got complex64, but it takes .*real", lambda: special.erf(z)),
        (TypeError, "bdtr: got complex64", lambda: special.bdtr(1, 2, z)),
        (TypeError, "gammainc: expected an array or a number, got str", lambda: special.gammainc("a", x)),
        (TypeError, "out", lambda: special.erf(x, out=x)),
        (ValueError, "betainc: .*broadcast", lambda: special.betainc(x, xp.ones(3), 0.5)),
        (ValueError, "nbdtr: .*broadcast", lambda: special.nbdtr(x, xp.ones(3), 0.5)),
        (ValueError, "logsumexp: .*broadcast", lambda: special.logsumexp(x, b=xp.ones(3))),
        (ValueError, "softmax: .*axis", lambda: special.softmax(x, axis=1)),
        (ValueError, "multigammaln: every element of a", lambda: special.multigammaln(x, 3)),
        (ValueError, "multigammaln: d must be at least 1", lambda: special.multigammaln(x, 0)),
        (TypeError, "multigammaln: d must be", lambda: special.multigammaln(x, 1.5)),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_functions_pickle_and_name_their_arguments():
    assert all(pickle.loads(pickle.dumps(getattr(special, name))) is getattr(special, name) for name in special.__all__)
    assert str(inspect.signature(special.betainc)) == "(a, b, x, /)"


def test_scipy_dispatches_to_us_and_is_imported_late():
    code = """if True:
        import sys, baracuda_array as xp
        assert "scipy.special" not in sys.modules
        import scipy.special
        p = scipy.special.stdtrit(1, xp.asarray([0.0, 0.75], dtype=xp.float32))
        print(type(p).__name__, p.dtype, p)
    """
    environment = os.environ | {"BARACUDA_DEVICE": "cpu", "SCIPY_ARRAY_API": "1"}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, cwd=Path(__file__).parents[2])
    assert output.split() == b"Array float32 [-inf 1.]".split()


def test_tails_whose_odds_overflow(gpu):
    np.testing.assert_allclose(
        xp.special.fdtrc(10, 0.01, xp.asarray([1e306])), scipy.special.fdtrc(10, 0.01, 1e306), 1e-10
    )
    np.testing.assert_allclose(xp.special.stdtr(1e-300, xp.asarray([1e5])), 0.5, 1e-10)
