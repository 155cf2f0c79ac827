"""Deferral cannot be seen, and fusion does not change arithmetic."""

import numpy as np
import pytest

import baracuda_array as xp
from tests.support import LARGE, assert_close, assert_equal, assert_identical, noise, put

pytestmark = pytest.mark.usefixtures("device")


def test_pending_results_keep_their_inputs_old_values():
    x = put(np.float32([1, 2, 3, 4]))
    y, total, wide = x * 2 + 1, xp.sum(x * x), xp.astype(x, xp.float64)
    x[0] = 100.0
    z = x + 1
    x *= 0
    assert_equal(z, [101, 3, 4, 5])
    assert_equal(y, [3, 5, 7, 9])
    assert_equal(total, 30)
    assert_equal(wide, [1, 2, 3, 4])


@pytest.mark.parametrize("alias", [np.s_[1:, ::2], np.s_[::-1], np.s_[1], np.s_[1:], np.s_[2]], ids=str)
def test_a_write_through_any_view_leaves_readers_alone(alias):
    a = noise((3, 4))
    x = put(a)
    view, part = x[alias], x[1] * 2
    view[...] = -1
    outer = x[:, None] * x
    x[1, 0] = 5
    assert_equal(part, a[1] * 2)
    a[alias] = -1
    assert_equal(outer, a[:, None] * a)


def test_a_view_of_a_pending_result_aliases_it():
    y = xp.arange(6, dtype=xp.int32) * 10
    view, before = y[2:5], y + 0
    view += 1
    y[4] = 7
    assert_equal(y, [0, 10, 21, 31, 7, 50])
    assert_equal(view, [21, 31, 7])
    assert_equal(before, [0, 10, 20, 30, 40, 50])


def test_long_chains_and_diamonds_neither_recurse_nor_blow_up():
    x, y, z = (xp.ones(8, dtype=xp.int64) for _ in range(3))
    for _ in range(5000):
        x = x + 1
        fresh = xp.empty_like(z)
        fresh[...] = z
        z = fresh
    for _ in range(60):
        y = y + y
    assert_equal(x, np.full(8, 5001))
    assert_equal(y, np.full(8, 2**60))
    assert_equal(z, np.ones(8, int))


def test_more_operands_than_one_kernel_takes():
    parts = [put(np.full(3, i)) for i in range(700)]
    assert_equal(sum(parts), np.full(3, 699 * 350))
    assert_equal(xp.stack(parts)[:, 1], np.arange(700))
    doubled = [part * 2 for part in parts]
    assert_equal(xp.stack(doubled)[:, 0], 2 * np.arange(700))


@pytest.mark.parametrize("dtype", [xp.float16, xp.bfloat16, xp.float32, xp.float64], ids=str)
def test_every_intermediate_is_rounded(dtype):
    a, b, c = (noise(LARGE, dtype, seed) for seed in range(3))
    x, y, z = map(put, (a, b, c))
    assert_identical(x * y + z, a * b + c)
    assert_identical(x * y - put(a) * put(b), np.zeros_like(a))


def test_nothing_is_simplified_algebraically():
    a = np.float32([np.nan, np.inf, -np.inf, -0.0, 0.0, -3, 1e-3, 7])
    x = put(a)
    for text in ("v * 0.0", "v - v", "v + 0.0", "0.0 - v", "v / v", "(v + 1e8) - 1e8", "v == v", "~(v < 0)", "v / 3"):
        with np.errstate(invalid="ignore"):
            assert_identical(eval(text, {"v": x}), eval(text, {"v": a}))


def test_narrow_intermediates_wrap_and_truncate():
    u, top = put(np.uint8([200, 100, 0])), put(np.int32([2**31 - 1]))
    assert_equal((u + u) // 2, np.uint8([72, 100, 0]))
    assert_equal(xp.sum(u + u), np.uint64(344))
    assert_equal(top + 1 > top, [False])
    a = noise(100, xp.float64) * 50
    for middle in (xp.float32, xp.int32, xp.bool):
        assert_identical(xp.astype(xp.astype(put(a), middle), xp.float64), a.astype(middle).astype(np.float64))


def test_transcendental_results_have_the_same_bits_fused_or_not():
    x = put(noise(LARGE))

    def program():
        return xp.tanh(xp.sin(x) * x + xp.exp(-x * x)) / xp.sqrt(xp.abs(x) + 1) + xp.log1p(x * x) ** -1.5

    with xp.plans.prefer(fuse=False):
        unfused = program()
    assert_identical(program(), np.asarray(unfused))


def test_a_hot_expression_notices_every_difference():
    """After many launches an expression runs through code written for it, which must refuse its near relatives."""
    a = np.arange(LARGE + 8, dtype=np.int32)
    x, y = put(a), put(-2 * a)

    def expression(p, q, r):
        return (p + 1) * q - r

    for _ in range(20):
        xp.evaluate(expression(x[:LARGE], x[:LARGE], y[:LARGE]))
    for i, j in ((0, 0), (0, 4), (1, 1)):
        for first, second, host in ((x, x, a), (x, y, -2 * a)):
            got = expression(first[i : i + LARGE], second[j : j + LARGE], y[:LARGE])
            assert_equal(got, expression(a[i : i + LARGE], host[j : j + LARGE], -2 * a[:LARGE]))
    for start in [0] * 20 + [4, 1]:
        assert_equal((x + 1)[start : start + 5] * 2, (a + 1)[start : start + 5] * 2)


@pytest.mark.parametrize("dtype", [xp.bool, xp.float16, xp.float32, xp.complex128], ids=str)
def test_a_run_of_element_writes_is_seen_by_no_earlier_result(dtype):
    a, b = noise((5, 5), dtype), noise(5, dtype, seed=1)
    x, y, snapshots = put(a), put(b), []
    for i in range(5):
        if i % 2:
            snapshots.append((x[::-1] * x, a[::-1] * a))
        kept = x[i, -i], a[i, -i]
        x[i, -i], a[i, -i] = y[i], b[i]
        x[0, i], a[0, i] = True, True
        x[i, 4], a[i, 4] = x[i, 3], a[i, 3]
        y[i], b[i] = kept
    for got, wanted in [(x, a), (y, b), *snapshots]:
        assert_close(got, wanted, scale=1)
