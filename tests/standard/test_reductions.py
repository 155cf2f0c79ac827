import tracemalloc

import numpy as np
import pytest

import baracuda_array as xp
from tests.support import COMPLEX, DTYPES, LARGE, assert_close, assert_equal, assert_identical, noise, put, widen

pytestmark = pytest.mark.usefixtures("device", "compiled")

# Short, tall, wide, odd and middle-axis shapes, on both sides of the sizes at which the plan changes.
GEOMETRIES = [
    ((), None),
    ((1,), 0),
    ((5, 1), 1),
    ((31,), 0),
    ((7, 33), 0),
    ((7, 33), 1),
    ((LARGE + 1,), None),
    ((20000, 4), 1),
    ((20000, 5), 1),
    ((4, 20000), 0),
    ((20000, 3), 0),
    ((1100, 64), 0),
    ((1100, 64), 1),
    ((1100, 67), 0),
    ((1100, 67), 1),
    ((3, 40001), 1),
    ((40, 2000), 0),
    ((40, 2000), 1),
    ((20, 300, 12), 1),
    ((20, 30, 120), (0, 2)),
    ((6, 7, 8, 9), (1, 3)),
    ((70001, 2, 3), 1),
    ((2, 3), ()),
]


@pytest.mark.parametrize(("shape", "axis"), GEOMETRIES, ids=str)
def test_geometries(shape, axis):
    a = noise(shape)
    x, exact = put(a), widen(a)
    total, top, spread = xp.sum(x, axis=axis), xp.max(x, axis=axis), xp.var(x, axis=axis)
    xp.evaluate(total, top, spread)
    assert_close(total, exact.sum(axis), scale=np.max(np.abs(exact).sum(axis)), dtype=xp.float32)
    assert_equal(top, a.max(axis))
    assert_close(spread, exact.var(axis), ulps=16, scale=1, dtype=xp.float32)
    if not isinstance(axis, tuple):
        ties = np.round(a)
        assert_equal(xp.argmin(put(ties), axis=axis, keepdims=True), np.argmin(ties, axis, keepdims=True))


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_reduction_and_dtype(dtype, axis):
    a = noise((300, 160), dtype)
    x, exact = put(a), widen(a)
    names = ["sum", "mean", "var", "std", "all", "any", "count_nonzero"]
    names += [] if dtype in COMPLEX else ["max", "min", "argmax", "argmin"]
    found = [getattr(xp, name)(x, axis=axis) for name in names]
    xp.evaluate(*found)
    for name, got in zip(names, found, strict=True):
        # NumPy adds pairwise only along a contiguous axis; down columns its own error would decide the test.
        wanted = getattr(np, name)(np.ascontiguousarray(np.moveaxis(exact, axis, -1)), axis=-1)
        inexact = dtype.kind in "fcV" and wanted.dtype.kind in "fc"
        result = (a.real.dtype if name in ("var", "std") else dtype) if inexact else wanted.dtype
        # Double precision has no wider accumulator, so its error is that of adding 300 terms in some order.
        ulps = 32 if result in (xp.float64, xp.complex128) else 4
        assert_close(got, wanted, ulps, scale=20 if name == "sum" else 1, dtype=result)
    assert_close(xp.prod(x[:5, :5], axis=axis), np.prod(exact[:5, :5], axis=axis), ulps=8, scale=1e-3)


@pytest.mark.parametrize("view", [np.s_[::-1, ::-1], np.s_[1:, 3:], np.s_[::2, ::3]], ids=str)
def test_positions_follow_the_logical_order_of_any_view(view):
    a = np.round(noise((400, 300)))
    x = put(a)
    for axis in (None, 0, 1):
        assert_equal(xp.argmax(x[view], axis=axis), np.argmax(a[view], axis))
        assert_equal(xp.argmax(x[view].T, axis=axis), np.argmax(a[view].T, axis))


@pytest.mark.parametrize(("length", "at"), [(2, 0), (2, 1), (1025, 512), (LARGE + 1, LARGE)])
def test_nan_wins_wherever_it_is(length, at):
    for dtype in (xp.float32, xp.float64):
        a = noise(length, dtype)
        a[at:] = np.nan
        x = put(a)
        found = xp.max(x), xp.min(x), xp.var(x), xp.argmax(x), xp.argmin(x)
        xp.evaluate(*found)
        for got, wanted in zip(found, [np.nan] * 3 + [at] * 2, strict=True):
            assert_equal(got, wanted)


def test_extreme_values_are_not_mistaken_for_the_identity():
    lowest = put([-np.inf] * 40)
    assert_equal(xp.max(lowest), -np.inf)
    assert_equal(xp.argmax(lowest), 0)
    assert_equal(xp.argmin(put([2**63 - 1] * 3)), 0)
    assert_equal(xp.var(put([np.inf, 1.0])), np.nan)


def test_empty_axes():
    xp.evaluate(xp.full((3, 4), 7.0))  # leaves a dirty block to be reused
    e = xp.ones((3, 0))
    assert_equal(xp.sum(e + 1, axis=1), np.zeros(3))
    assert_equal(xp.prod(e, axis=1, keepdims=True), np.ones((3, 1)))
    assert_equal(xp.all(e), np.True_)
    assert_equal(xp.any(e), np.False_)
    assert_equal(xp.max(e, axis=0), np.zeros(0))
    assert_equal(xp.mean(e, axis=1), [np.nan] * 3)
    assert_equal(xp.var(e, axis=1), [np.nan] * 3)
    for function in (xp.max, xp.argmin):
        with pytest.raises(ValueError, match=rf"{function.__name__}.*\(3, 0\)"):
            function(e, axis=1)


def test_dtype_and_correction():
    assert_equal(xp.sum(put(np.int8([100] * 1000))), np.int64(100000))
    assert_equal(xp.sum(put(np.int8([100] * 3)), dtype=xp.int8), np.int8(44))
    assert_equal(xp.sum(put([0.9, 1.9]), dtype=xp.int32), np.int32(1))
    assert_equal(xp.sum(xp.ones(5000, dtype=xp.float16)), np.float16(5000))
    assert_close(xp.std(put([1.0, 2, 4]), correction=1.5), np.std([1.0, 2, 4], ddof=1.5))
    assert_equal(xp.var(put([1.0, 2]), correction=2), np.nan)


def test_long_float32_sums_are_accurate_and_repeat():
    n = 2**24 + 2**20
    assert_equal(xp.sum(xp.ones(n, dtype=xp.float32)), np.float32(n))
    assert_close(xp.mean(xp.full((2**21, 2), 0.1, dtype=xp.float32), axis=0), [0.1, 0.1], ulps=64)
    x = put(noise(200_003))
    first = np.asarray(xp.sum(x))
    for _ in range(3):
        assert_identical(xp.sum(x), first)


@pytest.mark.parametrize(("dtype", "mean"), [(xp.float32, 1e4), (xp.float64, 1e9)])
def test_variance_survives_a_large_mean(dtype, mean):
    a = (noise((4, 5000), xp.float64) + mean).astype(dtype)
    np.testing.assert_allclose(xp.var(put(a), axis=1), (widen(a) - mean).var(1), rtol=2e-3)
    assert_equal(xp.var(xp.full(1000, 0.1, dtype=xp.float32)), 0)


def test_reducing_small_integers_makes_no_wide_copy():
    x = xp.ones(1 << 22, dtype=xp.int8, device="cpu")
    tracemalloc.start()
    try:
        assert (int(xp.sum(x)), int(xp.argmax(x))) == (x.size, 0)
        assert tracemalloc.get_traced_memory()[1] < 2 * x.size
    finally:
        tracemalloc.stop()
