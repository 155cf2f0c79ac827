"""Compiles and memory stay bounded."""

import gc

import numpy as np
import pytest

import baracuda_array as xp
from tests.support import assert_close, assert_equal, launches, noise, put, set_cost_unit

pytestmark = pytest.mark.usefixtures("gpu")


def in_use():
    gc.collect()
    return xp.memory_info().in_use


@pytest.mark.parametrize("step", [1, 131])
def test_600_lengths_and_scalars_compile_a_few_kernels(step, cold):
    with xp.profile() as profile:
        for n in range(1, 600 * step + 1, step):
            assert int(xp.sum(xp.arange(n) * n + 1)) == n * n * (n - 1) // 2 + n
    assert len(profile.compiles) <= 10


def test_600_lengths_of_stored_data(cold):
    x = put(np.ones(60_000, np.float32))
    with xp.profile() as profile:
        for n in range(1, 60_000, 100):
            xp.evaluate(x[: n + n % 7] * (n / 3) + n)
    assert len(profile.compiles) <= 10


@pytest.mark.parametrize("in_place", [False, True])
def test_an_unread_accumulator_holds_bounded_memory(in_place, cold):
    big = put(np.ones(2048, np.float32))
    total, start, most = xp.zeros_like(big), in_use(), 0
    with xp.profile() as profile:
        for _ in range(10_000):
            total = total.__iadd__(big) if in_place else total + big
            most = max(most, xp.memory_info().in_use - start)
        assert_equal(total, np.full(2048, 10_000, np.float32))
    assert most <= 2 * 2048 * 4
    assert len(profile.compiles) <= 4


def test_a_loop_is_cut_between_its_iterations(cold):
    def oscillate(ns, x, v):
        for _ in range(400):
            v = v - 0.01 * (x + 0.1 * v * ns.abs(v))
            x = x + 0.01 * v
        return x

    with xp.profile() as profile:
        assert_close(oscillate(xp, put(np.ones(8)), put(np.zeros(8))), oscillate(np, np.ones(8), np.zeros(8)))
    assert len(profile.compiles) <= 5


def test_a_loop_that_checks_its_state_does_not_grow_its_kernel(cold):
    x = xp.ones(100)
    with xp.profile() as profile:
        while float(xp.max(x)) > 1e-15:
            x = x * 0.5
    assert len(profile.launches) > 40
    assert len(profile.compiles) <= 5


@pytest.fixture
def little_memory(gpu, monkeypatch, cold):
    """Recipes may hold one MiB or so."""
    set_cost_unit(monkeypatch, gpu, 8192)


@pytest.mark.usefixtures("little_memory")
def test_recipes_do_not_hoard_dropped_operands():
    block = np.ones(65536, np.float32)
    total, means, start = 0, [], in_use()
    for _ in range(40):
        total = total + put(block)
        assert xp.memory_info().in_use - start <= 8 * block.nbytes
    for _ in range(300):
        means.append(xp.max(put(block[:8192])))
    assert in_use() - start <= 200 * 8192 * 4
    assert_equal(total, 40 * block)


@pytest.mark.usefixtures("little_memory")
def test_recipes_that_share_operands_do_not_hoard_them():
    block, total, start = np.ones(65536, np.float32), 0, in_use()
    for _ in range(40):
        x = put(block)
        for _ in range(3):
            x = x * x
        total = total + x
        assert xp.memory_info().in_use - start <= 8 * block.nbytes
    assert_equal(total, 40 * block)


def test_memory_is_accounted_and_given_back():
    xp.free_cached_memory()
    start = in_use()
    x = xp.empty(1 << 24, dtype=xp.float32)
    info = xp.memory_info()
    assert info.in_use == start + (1 << 26) <= info.peak
    del x
    assert xp.memory_info().in_use == start
    assert xp.memory_info().cached >= 1 << 26
    xp.free_cached_memory()
    assert xp.memory_info().cached <= info.cached + (1 << 25)


def test_running_out_of_memory_loses_nothing():
    waiting = xp.arange(4) + 1
    with pytest.raises(MemoryError, match="in use"):
        xp.evaluate(xp.ones(2**38) + waiting[0])
    assert_equal(waiting, [1, 2, 3, 4])


def test_a_value_that_cannot_be_stored_is_nobody_elses_error():
    x, impossible = put(np.zeros(4)), xp.zeros(10**13)
    results = [x + i for i in range(300)]
    x += 1
    assert_equal(results[-1] + x, np.full(4, 300.0))
    assert float(impossible[5]) == 0


def test_a_failed_call_leaves_nothing_pending():
    column = put(np.ones((10**6, 1)))
    with pytest.raises(MemoryError) as kept:
        column @ column.T
    column[0] = 5
    xp.synchronize()
    assert kept.traceback
    assert_equal(column[:2], [[5], [1]])


def test_a_deep_caller_can_run_a_long_chain():
    def descend(depth):
        if depth:
            return descend(depth - 1)
        x = xp.zeros(3)
        for _ in range(300):
            x += 1
        return np.asarray(x)

    assert descend(600).tolist() == [300] * 3


@pytest.mark.usefixtures("little_memory")
def test_small_results_do_not_hoard_their_batches():
    batch, sums, start = np.ones(1 << 19, np.float32), [], in_use()
    for _ in range(20):
        sums.append(xp.sum(xp.asarray(batch)))
        assert xp.memory_info().in_use - start <= 3 * batch.nbytes
    assert [float(total) for total in sums] == [1 << 19] * 20


def test_a_long_formula_on_large_arrays_is_one_kernel():
    def formula(x, y):
        parts = [sum(x**i * (y + j) / (1 + k + j) for i in range(5) for j in range(4)) for k in range(4)]
        return parts[0] * parts[1] - parts[2] / parts[3]

    a, b = abs(noise((2, 1 << 18), xp.float64))
    (launch,), got = launches(formula, put(a), put(b))
    assert len(launch.ops) > 400
    assert_close(got, formula(a, b), 256, scale=1)


def test_a_shallow_loop_on_large_arrays_is_cut_into_pieces_that_share_kernels(cold):
    def iterate(x, y):
        for _ in range(200):
            x, y = x * x * 0.25 - y * y * 0.25 + 0.1, x * y * 0.5 + 0.2
        return x

    a = np.full(1 << 18, 0.5, np.float32)
    ran, got = launches(iterate, put(a), put(a))
    assert len(ran) > 3 and len({launch.source for launch in ran}) <= 4
    assert_equal(got, iterate(a, a))


def test_a_finaliser_in_a_cycle_reads_its_own_array(gpu):
    seen = []

    class Cycle:
        def __del__(self):
            other = put(np.full(64, 7.0))
            seen.append((float(self.x.sum()), float(other[0])))

    x, cycle = put(np.ones(64)), Cycle()
    cycle.x, cycle.itself = x, cycle
    del x, cycle
    gc.collect()
    assert seen == [(64, 7)]
