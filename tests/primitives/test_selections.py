"""`x[mask]` is not counted until something needs its length."""

import numpy as np
import pytest

import baracuda_array as xp
from tests.support import assert_close, assert_equal, noise, put

A, B = noise((6, 50), xp.float64), noise((6, 50), xp.float64, 1)
ONE_PASS = [
    "x[m] = (2 * x[m] + y[m] / (x[m] ** 2 + 1)) / 3; r = x",
    "x[m] += 1; r = x",
    "y[m] = ns.where(x[m] > 1, 0, ns.exp(x[m])); r = y",
    "r = ns.mean(x[m])",
    "r = ns.sum(x[m] * y[m])",
    "r = ns.any(x[m] < 0)",
    "r = x[x[:, 0] > 0].sum(axis=0)",
    "rows = x[:, 0] > 0; x[rows] = x[rows] * y[0]; r = x",
    "x[m] = ns.where(x[m] > 1, ns.full_like(x[m], 7), ns.ones_like(y[m], dtype=ns.int8)); r = x",
    "flag = m[0, 0] | True; x[flag] = x[flag] * y[0]; r = x",
    "flag = m[0, 0] & False; x[flag] = x[flag] * y[0]; r = x",
]


def run(statement, ns, make):
    names = {"ns": ns, "x": make(A), "y": make(B), "m": make(A > 0)}
    exec(statement, names)
    return names["r"]


@pytest.mark.parametrize("statement", ONE_PASS)
def test_one_launch_and_no_wait(statement, gpu):
    with xp.profile() as profile:
        xp.evaluate(result := run(statement, xp, put))
    assert (len(profile.launches), profile.host_copies) == (1, [])
    assert_close(result, run(statement, np, np.array), scale=20)


@pytest.mark.parametrize(
    "statement",
    [
        "r = x[m]; x[...] = 0; m[0] = False",
        "r = x[m] * 2; x[0, :9] = 5; m[1, :9] = True",
        "r = x[m]; m[0, :25] = ~m[0, :25]; m[1] = m[1]; r = r[:3] + x[m][:3]",
        "s = x[m]; t = s + 1; s += 2; r = s * t",
        "s = x[m]; r = s[::2]; s += 1",
        "c = x[0, 0, ...].copy(); r = x[m] * c; c[...] = 9",
        "r = ns.var(x[m]) + ns.max(x[m]) + len(x[m])",
        "r = x[m] + ns.arange(int(m.sum()))",
        "r = x.T[m.T] - 1",
        "r = sum([x[m] * k for k in range(40)])",
        "r = x[x > 99].sum()",
        "x[m] = x[m][::-1]; r = x",
        "r = ns.zeros_like(x[m]); m[0] = False; r[1] = 3",
        "r = ns.full_like(x.T[m.T], 2.5) + x[m]",
    ],
)
def test_values_are_those_at_the_call(statement, device):
    assert_close(run(statement, xp, put), run(statement, np, np.array), scale=400)


@pytest.mark.parametrize("flag", [False, True])
@pytest.mark.parametrize("shape", [(), (1,), (2, 3)])
def test_a_mask_with_no_axes(flag, shape, device):
    def results(ns, make):
        x, m = make(np.asarray(noise(shape, xp.float64))), make(np.asarray(flag))
        found = [x[m], x[m] * 2 + x, ns.ones_like(x[m]), ns.sum(x[m]), ns.sum(x[m], axis=0), ns.any(x[m], axis=0)]
        x[m] = x[m] + 1
        return [*found, x]

    for got, want in zip(results(xp, put), results(np, np.array), strict=True):
        assert_close(got, want, scale=10)


def test_errors_come_from_the_call(device):
    x, m = put(A), put(A > 0)
    with pytest.raises(ValueError, match=rf"shapes \({(A > 0).sum()},\) and"):
        x[m] + x[~m]
    with pytest.raises(ValueError, match="nothing to choose"):
        xp.max(x[x > 99])
    with pytest.raises(TypeError, match="bitwise_and"):
        x[m] & 1
    with pytest.raises(TypeError, match="cannot be stored in place"):
        x[m] += 1j


def test_elements_that_were_not_chosen_are_not_checked(device):
    n = put([2, -1, 3])
    assert_equal(2 ** n[n > 0], [4, 8])
    assert_equal(n[n > 0] ** n[n > 0], [4, 27])


def test_many_selections_hold_no_copies(gpu):
    x, before = put(np.arange(20000.0)), xp.memory_info().in_use
    parts = [x[(x >= k) & (x < k + 2)] for k in range(200)]
    xp.synchronize()
    assert xp.memory_info().in_use - before < 3 * x.nbytes
    assert_equal(parts[7], [7.0, 8])


def test_a_long_chain_of_free_ops(gpu):
    chosen = put([1.0, 2, 3])[put([False, True, True])]
    for _ in range(1200):
        chosen = +chosen
    assert_equal(chosen, [2.0, 3])


def test_a_bad_index_behind_a_mask_raises_at_the_call(device):
    x = put([1.0, 2, 3, 4])
    with pytest.raises(IndexError, match="index 9"):
        x[x[put([0, 1, 2, 9])] > 0]
    xp.synchronize()
