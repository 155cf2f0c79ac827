"""What a write in place launches and allocates."""

import types

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import baracuda_array as xp
from baracuda_array._fusion import schedule
from baracuda_array._runtime.overlap import footprint
from tests.support import assert_equal, launches, put, set_cost_unit

compiled_core = pytest.mark.skipif(xp._compiled.interpreted is not None, reason="only the compiled core does this")


@pytest.fixture
def kernels(emulated, monkeypatch):
    """The entry of each kernel that the driver is given."""
    driver, entries = emulated._backend.driver, []
    launch = driver.launch_packed
    monkeypatch.setattr(driver, "launch_packed", lambda *given: entries.append(given[0][0]) or launch(*given))
    return entries


def recurrence(ns, cost):
    for i in range(1, 12):
        for j in range(1, 12):
            cost[i, j] += ns.minimum(cost[i - 1, j - 1], ns.minimum(cost[i - 1, j], cost[i, j - 1]))
    return cost


@compiled_core
def test_tiny_writes_share_launches(kernels):
    a = np.arange(144.0).reshape(12, 12) % 7
    assert_equal(recurrence(xp, put(a)), recurrence(np, a.copy()))
    assert set(kernels) == {"interpret"}
    assert len(kernels) < 121 / 8


@compiled_core
def test_evaluate_and_exports_leave_nothing_in_the_batch(emulated):
    batch, x = emulated._backend.driver.batch, put(np.zeros(8))
    for finish in (xp.evaluate, lambda x: x.__dlpack__(max_version=(1, 0), stream=-1)):
        x[1] = 2
        assert batch.data
        finish(x)
        assert not batch.data
    x[2] = 3
    assert not batch.data


def test_tiny_writes_on_two_streams_stay_in_order(gpu):
    x, streams = put(np.ones(4)), [xp.Stream(), xp.Stream()]
    for turn in range(40):
        with streams[turn % 3 % 2]:
            x[turn % 4] = x[(turn - 1) % 4] + 1
    assert_equal(x, [38.0, 39, 40, 41])


@compiled_core
def test_a_named_right_side_takes_no_launch_of_its_own(gpu):
    x = put(np.arange(8.0))

    def update():
        x[2:4] = x[2:4] * 2
        return ()

    assert len(launches(update)[0]) == 1
    x[2:4] = (doubled := x[2:4] * 2)
    later = doubled + 1
    x[3] = 0
    x[2] = 0
    assert_equal(doubled, [8.0, 12])
    assert_equal(later, [9.0, 13])


def test_an_element_that_was_read_keeps_its_value_and_stops_gradients(device):
    x = put([1.0, 2, 3])
    element = x[1]
    total = element + 10
    x[1] = 7
    assert (float(total), float(element * 2)) == (12, 4)
    assert float(xp.grad(lambda x: x * xp.lax.stop_gradient(x))(xp.asarray(3.0))) == 3


@pytest.mark.parametrize(
    "statement", ["x += 1", "x /= x.sum()", "x -= x.mean(axis=0)", "x[...] = 2", "ns.exp(x, out=x)"]
)
def test_a_large_update_takes_no_second_buffer(statement, gpu, monkeypatch):
    if "out=" in statement and xp._compiled.interpreted:
        pytest.skip("only the compiled core does this")
    set_cost_unit(monkeypatch, gpu, 64)
    a = np.ones((128, 128))
    x = put(a)
    address = x._storage.value.buffer.address
    exec(statement, {"x": x, "ns": xp})
    exec(statement, {"x": a, "ns": np})
    xp.evaluate(x)
    assert x._storage.value.buffer.address == address
    np.testing.assert_allclose(np.asarray(x), a, rtol=1e-15)


def test_a_large_update_leaves_its_readers_the_old_elements(gpu, monkeypatch):
    set_cost_unit(monkeypatch, gpu, 64)
    x = put(np.ones((128, 128)))
    before = x[0] * 2
    x += 1
    assert_equal(before, np.full(128, 2.0))


slices = st.builds(
    slice, st.none() | st.integers(-6, 6), st.none() | st.integers(-6, 6), st.sampled_from([1, 2, 3, -1])
)
keys = st.tuples(*[slices | st.integers(0, 3)] * 3)


@given(keys, keys)
def test_views_that_share_an_element_meet(first, second):
    a = np.zeros((4, 5, 6))
    x = xp.asarray(a, device="cpu", copy=True)
    one, other = x[*first, ...], x[*second, ...]
    if one.size and other.size and np.shares_memory(a[*first, ...], a[*second, ...]):
        value = x._storage.value
        assert footprint(value, one._layout, one._offset).meets(other._layout, value.buffer.address + other._offset)


@pytest.mark.parametrize("statement", ["x[:, 0] = x[:, 1]", "x[1:, 3:] = x[1:, :3] * 2", "x[..., 1::2] = x[..., ::2]"])
def test_views_that_only_interleave_need_no_temporary(statement, gpu):
    a = np.arange(60.0).reshape(10, 6)
    x = put(a)
    with xp.profile() as profile:
        exec(statement, {"x": x})
    exec(statement, {"x": a})
    assert [launch.ops[-1] for launch in profile.launches] == ["write"]
    assert_equal(x, a)


def test_a_small_result_reaches_the_host_with_no_copy(kernels, emulated, monkeypatch):
    x = put(np.arange(100.0))
    monkeypatch.setattr(emulated._backend.driver, "download", None)
    total = xp.sum(x)
    assert (float(total), (x[:3] * 2).tolist()) == (4950, [0, 2, 4])
    assert len(kernels) == 2
    assert float(total + 1) == 4951


def test_a_foreign_stream_has_its_writes_at_once(emulated):
    """Its owner can destroy it as soon as our arrays on it are gone."""
    driver = emulated._backend.driver
    handle = driver.create_stream()
    with xp.Stream.wrap(types.SimpleNamespace(ptr=handle), device=emulated):
        x = put(np.zeros(10))
    x[0] = 1
    assert not driver.batch.data


@pytest.mark.parametrize("statement", ["y[1:] += s", "y = y + s * (y > -1)"])
def test_an_element_outlasts_a_write_that_comes_while_it_is_used(statement, emulated, monkeypatch):
    x, y = put([1.0, 2]), put(np.zeros(37))
    names, build = {"y": y, "s": x[0]}, schedule.build

    def build_after_a_write(*arguments, **options):
        monkeypatch.setattr(schedule, "build", build)
        x[0] = 100
        return build(*arguments, **options)

    xp.plans.clear()
    monkeypatch.setattr(schedule, "build", build_after_a_write)
    exec(statement, names)
    assert_equal(names["y"][1:], np.ones(36))
