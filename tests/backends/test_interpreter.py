"""Small groups that are not worth compiling: the same bits as their kernels give, and a kernel once they recur."""

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array._core import background
from baracuda_array._runtime import launch
from tests.primitives.test_sort import awkward, check
from tests.standard.test_elementwise import EXACT, call, edge_values, names, pairs
from tests.support import INTEGERS, assert_equal, assert_identical, launches, noise, put

pytestmark = [pytest.mark.usefixtures("gpu"), pytest.mark.filterwarnings("ignore::RuntimeWarning")]

HELD = [xp.bool, *INTEGERS, xp.float32, xp.float64]


@pytest.fixture(autouse=True)
def _no_plans():
    xp.plans.clear()


def both_ways(function, *arrays):
    """Checks that the interpreter ran all of `function`, and that compiled kernels give the same."""
    ran, interpreted = launches(function, *arrays)
    assert ran and all(entry.interpreted for entry in ran), ran
    with xp.plans.prefer(interpret=False):
        ran, compiled = launches(function, *arrays)
    assert not any(entry.interpreted for entry in ran)
    for got, wanted in zip(interpreted, compiled, strict=True):
        assert_identical(got, np.asarray(wanted))


@pytest.mark.parametrize("dtype", HELD, ids=str)
def test_scalar_ops_and_casts(dtype):
    x, y = map(put, pairs(edge_values(dtype), dtype))
    chosen = names(EXACT, dtype)
    if dtype.kind == "f":
        chosen = [name for name in chosen if name not in ("floor_divide", "remainder")] + ["exp", "log", "cosh"]
        both_ways(lambda: (x**3, x**-1.5, x**0.5))
    for start in range(0, len(chosen), 14):
        both_ways(lambda: tuple(call(xp, name, x, y) for name in chosen[start : start + 14]))  # noqa: B023
    small = put(noise(50, dtype))
    both_ways(lambda: (*(xp.astype(small, target) for target in HELD), xp.where(small > 0, small, small * True)))


@pytest.mark.parametrize("dtype", [xp.int8, xp.uint64], ids=str)
def test_gathers(dtype):
    t, i = put(noise((10, 6))), put(noise(30, dtype))
    both_ways(lambda: (t[i], t[::-1, 2][i] * 2, xp.sum(t[i], axis=0), xp.concat([t[i], t])))
    index = put(np.array([1, -11]).astype(dtype))
    (ran,), broken = launches(lambda: t[index] * 2)
    with pytest.raises(IndexError, match="index -11 is out"):
        broken.tolist()
    xp.clear_errors(broken)
    assert ran.interpreted and broken[1].tolist() == [0] * 6


def test_narrow_scalars_and_overflow():
    a = np.int8([-128, -1, 100, 127])
    assert_equal((put(a) + -100) // 3, (a + np.int8(-100)) // 3)
    assert_equal(xp.sum(put(a[2:]), dtype=xp.int8) < 0, True)


@pytest.mark.parametrize("shape", [(3, 170), (170, 3), (37, 11), (1, 500), (2, 2)], ids=str)
@pytest.mark.parametrize("axis", [0, 1])
def test_reductions_add_in_the_order_of_their_kernels(shape, axis):
    x = put(noise(shape) * 1e3)
    both_ways(lambda: (xp.sum(x, axis=axis), xp.var(x, axis=axis), xp.argmin(x, axis=axis)))
    both_ways(lambda: (x - xp.mean(x * x, axis=axis, keepdims=True),))


def test_joins_views_and_writes():
    a = noise((6, 7))
    x = put(a)
    both_ways(lambda: (xp.roll(x, (1, 2), axis=(0, 1))[::-1] + xp.arange(7, dtype=xp.float32),))
    x[1:3] -= xp.max(x[1:3], axis=1, keepdims=True)
    a[1:3] -= a[1:3].max(axis=1, keepdims=True)
    assert_equal(x, a)


def test_what_it_lacks_is_compiled():
    for x in (put(noise(5, xp.complex64)) * 2, xp.atan(put(noise(5)))):
        assert [entry.interpreted for entry in launches(lambda: x)[0]] == [False]  # noqa: B023


def test_a_group_that_recurs_is_compiled_in_the_background():
    x = put([1.0, 2.0])
    with xp.profile() as profile:
        for _ in range(launch.RECURRING):
            assert_equal(x * x - x, [0, 2])
        background.finish()
        assert_equal(x * x - x, [0, 2])
    assert [entry.interpreted for entry in profile.launches] == [True] * launch.RECURRING + [False]
    assert not profile.compiles
    assert profile.launches[0].source == profile.launches[-1].source


@pytest.mark.parametrize("dtype", [xp.int8, xp.float32, xp.float64], ids=str)
def test_short_sorts_count_ranks(dtype):
    a = awkward((3, 90), dtype)
    assert launches(xp.sort, put(a))[0][0].interpreted
    check(a)


def test_a_loop_does_not_stay_interpreted_while_the_background_is_busy(monkeypatch):
    monkeypatch.setattr(background, "submit", lambda key, job: None)
    x = put([1.0, 2.0])
    with xp.profile() as profile:
        for _ in range(launch.MOST_PROVISIONAL + 1):
            xp.evaluate(x * x + x)
    assert [entry.interpreted for entry in profile.launches[-2:]] == [True, False]


def test_every_lane_takes_the_same_zero_for_the_largest():
    a = np.full((2, 16), -1.0)
    a[:, :2] = 0.0, -0.0
    x = put(a)
    both_ways(lambda: (x / xp.max(x, axis=1, keepdims=True),))
