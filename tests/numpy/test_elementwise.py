"""NumPy's elementwise functions beyond the standard."""

import numpy as np
import pytest

import baracuda_array as xp
from tests.beside_numpy import OPERANDS, agree, cases, refusals, refused
from tests.support import assert_close, assert_identical, launches, noise, put

UNARY = "deg2rad rad2deg degrees radians exp2 cbrt fabs rint modf frexp angle isposinf isneginf isreal".split()
BINARY = "fmod fmax fmin heaviside float_power logaddexp2".split()


@cases("\n".join(f"[ns.{name}(x) for x in (odd, f.T, h, j, s, e)]" for name in UNARY))
def test_unary(code, device):
    agree(code, ulps=4, scale=1e-300)


@cases(
    "\n".join(f"ns.{g}(odd[:, None], odd), ns.{g}(f, 2), ns.{g}(-1.5, h), ns.{g}(i, j), ns.{g}(n, 3)" for g in BINARY)
)
def test_binary(code, device):
    agree(code, ulps=4)


@cases("""
    * ns.stack([ns.exp2(odd), ns.cbrt(odd), ns.fabs(odd), ns.rint(odd), ns.frexp(odd)[0]]), ns.frexp(odd)[1]
    * ns.stack([g(odd[:, None], odd) for g in (ns.fmod, ns.fmax, ns.fmin, ns.heaviside, ns.logaddexp2)])
    * ns.stack([ns.exp2(f), ns.cbrt(f), ns.logaddexp2(f, 1), ns.heaviside(f, 1), ns.frexp(f)[0], ns.ldexp(f, i)])
    * ns.stack([ns.gcd(i * 6, j), ns.lcm(i, j), ns.fmod(i, j), ns.fmax(i, j)])
    * ns.nan_to_num(odd), ns.nan_to_num(ns.asarray([complex(np.nan, 1), complex(np.inf, -np.inf)]), nan=2, neginf=-3)
    * ns.isclose(odd[:, None], odd, equal_nan=True)
    * ns.unwrap(m * 9)
    ns.gcd(n, 12), ns.lcm(n, n[::-1]), ns.gcd(j, -128), ns.lcm(k * 2**40, 6), ns.gcd(0, 0), ns.fmod(k - 2**62, -1)
    ns.ldexp(odd, 2000), ns.ldexp(odd, -(2**30)), ns.ldexp(h, j), ns.ldexp(3.0, k), ns.ldexp(odd[-2], 1100)
    ns.divmod(m, 0.75), ns.divmod(7, j), ns.trunc(m * 3) - ns.fix(m * 3)
    ns.rint(z * 3), ns.exp2(z), ns.float_power(z, 2)
    ns.angle(z), ns.angle(z, deg=True), ns.angle(b), ns.sinc(m), ns.sinc(f), ns.sinc(i), ns.sinc(z), ns.sinc(odd[:8])
    ns.iscomplex(z * b), ns.isreal(z * b), ns.iscomplex(i), ns.iscomplexobj(z), ns.isrealobj(m), ns.iscomplexobj([1j])
    ns.isclose(odd[:, None], odd), ns.isclose(f, 0.5, 1, 0)
    ns.isclose(n, n[::-1], atol=3), ns.isclose(z, m, atol=v * v)
    ns.isclose(1, 1.0), ns.isclose(j, 1000), ns.isclose(b, True), ns.allclose(m, m + 1e-9), ns.allclose(odd, odd)
    ns.allclose(e, e), ns.array_equal(odd, odd), ns.array_equal(odd, odd, True), ns.array_equal(v, u)
    ns.array_equal(k, [3, 0, -1, 1]), ns.nan_to_num(j), ns.nan_to_num(h / b), ns.nan_to_num(s / 0, posinf=1)
    same = ns.nan_to_num(odd[::-1], False, 1, 2, 3); same[0] = 4; odd
    ns.unwrap(f * 9, axis=0), ns.unwrap(i, period=4), ns.unwrap(i, period=5), ns.unwrap(i, 9), ns.unwrap(e, axis=0)
""")
@pytest.mark.filterwarnings("ignore:.*fix:DeprecationWarning")
def test_agrees_with_numpy(code, device):
    agree(code, scale=16 if "unwrap" in code else 1)


def test_signed_zeros(device):
    a = OPERANDS["odd"]
    for got, wanted in zip(xp.modf(put(-a)), np.modf(-a), strict=True):
        assert_identical(got, wanted)


def test_bfloat16_is_computed_in_single_precision_and_fuses(gpu):
    a = noise(50, xp.bfloat16)
    ran, result = launches(lambda x: xp.nan_to_num(xp.sinc(x)), put(a))
    assert len(ran) == 1
    assert_close(result, np.sinc(a.astype(np.float64)), ulps=1, scale=1e-3, dtype=xp.bfloat16)


@refusals("""
    TypeError ns.cbrt(z)
    TypeError ns.deg2rad(z)
    TypeError ns.fmax(z, 1)
    TypeError ns.gcd(m, 2)
    TypeError ns.ldexp(m, 0.5)
    TypeError ns.isposinf(z)
    TypeError ns.nan_to_num(m, nan=1j)
    ValueError ns.nan_to_num(ns.broadcast_to(v, (2, 5)), copy=False)
    ValueError ns.isclose(u, v)
    ValueError ns.heaviside(u, v)
    IndexError ns.unwrap(s)
""")
@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_bad_input(error, code, device):
    refused(error, code)
