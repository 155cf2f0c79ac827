"""Long runs level off. These tests count objects and the driver's resources; benchmarks/endurance.py uses a clock."""

import collections
import functools
import gc
import itertools
import sys
import threading
import types
from unittest import mock

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array._backends import devices
from baracuda_array._core import background
from baracuda_array._core.cache import Cache
from baracuda_array._core.preferences import _interned
from baracuda_array._primitives.fft.cuda import cufft
from baracuda_array._primitives.fft.descriptor import FftDescriptor
from benchmarks import endurance
from tests.support import assert_equal, caches, put

#: Their keys are dtypes, the reasons for a warning, or nothing.
CACHES_OF_FEW_KEYS = {"_float_info", "_warn_once"}


def modules():
    return [module for name, module in list(sys.modules.items()) if name.partition(".")[0] == "baracuda_array"]


@functools.cache
def function_caches():
    gc.unfreeze()  # Frozen objects are not listed.
    kind = type(function_caches)
    return [f for f in gc.get_objects() if type(f) is kind and str(f.__module__).startswith("baracuda_array")]


def footprint():
    """The references that the package keeps alive, outside the functions' caches that have limits."""
    background.finish()
    for function in function_caches():
        if function.cache_info().maxsize and function is not _interned:
            function.cache_clear()
    gc.collect()
    stack, count = [vars(module) for module in modules()], 0
    seen = {*map(id, stack), *(id(getattr(module, "__dict__", None)) for module in list(sys.modules.values()))}
    while stack:
        for item in gc.get_referents(stack.pop()):
            count += 1
            if id(item) not in seen and not isinstance(item, type | types.ModuleType):
                seen.add(id(item))
                stack.append(item)
    return count


@pytest.fixture
def driver(emulated, monkeypatch):
    """The emulated driver, which can `count` some of its calls. Caches hold few entries, and start empty."""
    for cache in caches():
        cache.clear()
        for setting in (("capacity", 2), ("most", 2)) if isinstance(cache, Cache) else [("entries", [None] * 2)]:
            monkeypatch.setattr(cache, *setting)
    monkeypatch.setattr("baracuda_array._runtime.templates.MOST_TEMPLATES", 1)
    xp.plans.clear()
    driver, calls, lock = devices.opened[str(emulated)].driver, collections.Counter(), threading.RLock()

    def counted(name, method, *args, **kwargs):
        with lock:
            calls[name] += 1
        return method(*args, **kwargs)

    for name in ("record", "destroy_event", "create_stream", "destroy_stream"):
        monkeypatch.setattr(driver, name, functools.partial(counted, name, getattr(driver, name)))
    monkeypatch.setattr(driver, "count", calls.__getitem__, raising=False)
    # What earlier tests left is frozen, which makes collecting quick.
    gc.collect()
    function_caches()
    gc.freeze()
    yield driver
    gc.unfreeze()


def widen_caches():
    """Until the fixture puts back what was there."""
    for cache in caches():
        if isinstance(cache, Cache):
            cache.capacity = 4096


def resources(driver):
    """What is held on the device once everything unused has been given back."""
    gc.collect()
    xp.free_cached_memory()
    return {
        "bytes": driver.reserved(),
        "streams": driver.count("create_stream") - driver.count("destroy_stream"),
        "events": driver.count("record") - driver.count("destroy_event"),
    }


def run(step, first, last):
    for number in range(first, last):
        step(number)


def test_no_function_cache_is_unbounded():
    unbounded = [f for f in function_caches() if f.cache_info().maxsize is None and f.__wrapped__.__code__.co_argcount]
    assert {f.__name__ for f in unbounded} == CACHES_OF_FEW_KEYS


@pytest.mark.parametrize(
    ("make", "steps"),
    [(lambda: endurance.changing_shapes(3, 150), 1200), (lambda: endurance.transforms(200), 200)],
    ids=["shapes", "transforms"],
)
def test_new_shapes_leave_nothing_behind(make, steps, driver):
    def after(steps):
        run(make(), 0, steps)
        run(make(), 0, 21)  # The caches are left with much the same entries each time.
        held = resources(driver)
        # There is an empty list for each size.
        devices.default_backend().default_context.stream.owned.free_lists.clear()
        return held, footprint()

    (held, before), (still_held, now) = after(21), after(steps)
    assert still_held == held
    assert now - before < 1000


def test_free_lists_of_many_sizes_are_bounded(driver, monkeypatch):
    monkeypatch.setattr("baracuda_array._backends.cuda.runtime.memory.LISTED_TOTAL", 1 << 16)
    start = resources(driver)["bytes"]
    for length in range(1, 1000):
        xp.empty(length)
    driver.synchronize()
    assert driver.reserved() - start < 1 << 17


def test_cufft_keeps_few_plans(monkeypatch):
    bindings, live, handles = mock.MagicMock(), set(), itertools.count()
    bindings.cufft.create = lambda: live.add(handle := next(handles)) or handle
    bindings.cufft.destroy = live.remove
    bindings.cufft.set_auto_allocation = bindings.cufft.xt_make_plan_many = lambda *args: 0
    monkeypatch.setitem(sys.modules, "nvmath.bindings", bindings)
    library = cufft.CuFft(types.SimpleNamespace(in_context=lambda function, *args: function(*args), drain=lambda: True))
    for length in range(1, 1001):
        library.workspace_size(FftDescriptor(xp.complex64, xp.complex64, 1, (length,), False))
        assert 0 < len(live) <= 64


def test_unread_state_costs_the_same_at_ten_times_the_length(driver):
    step = endurance.unread_state(16)

    def cost(first):
        """The calls that 100 steps make, which stand in for their time, and the most memory that they use."""
        calls, most = itertools.count(), 0
        background.finish()
        sys.setprofile(lambda *event: next(calls))
        try:
            for number in range(first, first + 100):
                step(number)
                most = max(most, xp.memory_info().in_use - start)
        finally:
            sys.setprofile(None)
        return next(calls), most

    start = xp.memory_info().in_use
    widen_caches()
    with xp.plans.prefer(interpret=False):
        run(step, 0, 150)
        (early_calls, early_bytes), before = cost(150), footprint()
        run(step, 250, 2400)
        late_calls, late_bytes = cost(2400)
    assert late_calls < 1.2 * early_calls
    assert late_bytes < 1.2 * early_bytes
    assert footprint() - before < 2000


@pytest.mark.parametrize("handed_on", [False, True])
def test_state_does_not_remember_every_tape(handed_on, device):
    state, index = put(np.zeros(4)), put([0, 1])

    @xp.custom_vjp
    def with_state(w):
        return w, state

    with_state.defvjp(lambda w: ((w, state), None), lambda _, g: (g[0],))

    def loss(w):
        nonlocal state
        if handed_on:
            w, state = with_state(w)
        else:
            state[index] = w
        return xp.sum(w)

    for _ in range(20):
        assert_equal(xp.grad(loss)(put(np.ones(2))), [1, 1])
    assert len(state._storage.value.marks) == 1


def test_threads_leave_nothing_behind(driver):
    held, step = resources(driver), endurance.threads_and_streams(100, threads=4)
    widen_caches()
    with mock.patch("baracuda_array._runtime.launch.RECURRING", 0):
        run(step, 0, 20)
        before = footprint()
        run(step, 20, 70)
    del step  # Its arrays remember some of the streams that read them.
    assert resources(driver) == held
    assert footprint() - before < 200


@pytest.mark.parametrize("length", [100, 1 << 18])
def test_an_array_that_is_collected_with_its_streams_is_freed(length, driver):
    held = resources(driver)
    with xp.Stream():
        cycle = [put(np.zeros(length))]
    with xp.Stream():
        cycle += [cycle, cycle[0][:10] + 1]
    del cycle
    assert resources(driver) == held


def test_planning_leaves_no_cycle_that_holds_its_callers_arrays(driver):
    def compute():
        ballast, doubled = xp.empty(1000), put(np.ones(12)) * 2
        rows = xp.reshape(put(np.ones((3, 1))) + put(np.ones(4)), (12,))
        # One kernel for both is tried with its axis split for the rows, and then fails on the reversal.
        xp.evaluate(doubled, rows + doubled[::-1])
        return ballast.size

    start = xp.memory_info().in_use
    gc.disable()
    try:
        compute()
        assert xp.memory_info().in_use == start
    finally:
        gc.enable()


def test_the_benchmark_notices_a_leak(use_device):
    use_device("cpu")
    kept = []
    halves = endurance.endure(lambda _: kept.append(xp.ones(1 << 16)), 100, lambda: None)
    assert "in_use" in endurance.complaints(*halves)
    early, _ = halves
    assert endurance.complaints(early, early) == []
    assert endurance.complaints(early, early._replace(seconds_per_step=2 * early.seconds_per_step)) == ["time"]
