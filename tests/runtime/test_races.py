"""Tables and counts that threads share without the global lock."""

import gc
import threading
import time
import weakref

import pytest

import baracuda_array as xp
from baracuda_array._backends import devices, usage
from baracuda_array._backends.cuda.runtime import kernel
from baracuda_array._core.cache import Cache
from baracuda_array._core.preferences import DEFAULT_PREFERENCES

from .test_threads import THREADS, together


@pytest.fixture
def slow_weak_tables(monkeypatch):
    """A thread that finds no entry lets the others run before it makes one."""

    def setdefault(table, key, value):
        if (found := table.get(key)) is None:
            time.sleep(0.005)
            found = table[key] = value
        return found

    monkeypatch.setattr(weakref.WeakValueDictionary, "setdefault", setdefault)


def at_once(function):
    return together(lambda k, meet: (meet(), function())[1])


def test_a_module_is_made_once(slow_weak_tables, monkeypatch):
    monkeypatch.setattr(kernel, "modules", Cache())
    made = at_once(lambda: kernel.cached_module(None, "source", lambda: time.sleep(0.02) or object()))
    assert len(set(made)) == 1


def test_a_stream_has_one_context_for_its_preferences(slow_weak_tables):
    stream = devices.cpu.new_stream()
    assert len(set(at_once(lambda: stream.context(DEFAULT_PREFERENCES)))) == 1


def test_a_foreign_stream_has_one_stream(emulated, monkeypatch):
    backend = emulated._backend
    handle = backend.driver.create_stream()
    monkeypatch.setattr(backend.driver, "owns_stream", lambda stream: not time.sleep(0.02))
    assert len(set(at_once(lambda: backend.wrap_stream(handle, backend)))) == 1


@pytest.mark.parametrize("kind", dict.fromkeys([usage.Usage, usage.ParallelUsage]))
def test_counts_are_exact_under_threads_and_destructors(kind):
    counts = kind()

    class Cycle:
        def __init__(self):
            counts.count(3)
            self.me = self

        def __del__(self):
            counts.count(-3)

    counts.count(10**9)
    thread = threading.Thread(target=counts.count, args=(-(10**9),))
    thread.start()
    thread.join()
    at_once(lambda: all(Cycle() for _ in range(3000)))
    gc.collect()
    assert (counts.in_use, counts.peak) == (0, 10**9)
    counts.peak = 0
    counts.count(5)
    assert (counts.in_use, counts.peak) == (5, 5)


def test_an_allocator_counts_back_to_where_it_was(device):
    stream = device._backend.default_context.stream
    gc.collect()
    before = xp.memory_info().in_use
    held = at_once(lambda: [stream.allocate(512) for turn in range(3000) if stream.allocate(512) and turn < 2])
    assert xp.memory_info().in_use == before + 2 * THREADS * 512
    del held
    gc.collect()
    assert xp.memory_info().in_use == before
