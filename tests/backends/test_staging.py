"""Large copies between the host and a GPU. The emulated GPU reads page-locked memory late, as a real one can."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array._backends import devices
from baracuda_array._backends.cuda.runtime import staging
from baracuda_array._core.host_memory import numpy_view


@pytest.fixture
def driver(gpu):
    yield devices.opened[str(gpu)].driver
    xp.free_cached_memory()


def random_bytes(count, seed=0):
    return np.frombuffer(np.random.default_rng(seed).bytes(count), np.uint8).copy()


@pytest.mark.parametrize("nbytes", [staging.SMALLEST - 1, staging.SMALLEST, 9 * staging.CHUNK + 12345])
def test_round_trip_of_an_array_that_is_overwritten_at_once(nbytes, driver):
    host = random_bytes(nbytes)
    source = host.copy()
    with xp.Stream():
        x = xp.asarray(source)
    source[:] = 0
    assert np.array_equal(np.asarray(x), host)
    assert np.array_equal(np.asarray(x[3:]), host[3:])


def test_the_order_of_axes_is_kept(driver):
    host = random_bytes(staging.SMALLEST).view(np.int32).reshape(2048, -1).T
    assert np.array_equal(np.asarray(xp.asarray(host)), host)


def test_threads_take_turns(driver):
    def survives(seed):
        host = random_bytes(staging.SMALLEST + seed, seed)
        with xp.Stream():
            return np.array_equal(np.asarray(xp.asarray(host)), host)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(survives, range(4)))


def test_a_write_in_the_middle_of_a_copy_is_seen_whole(driver, monkeypatch):
    x, start_download = xp.asarray(np.zeros(staging.SMALLEST // 8 + 1)), driver.start_download

    def overtaken(*arguments):
        monkeypatch.setattr(driver, "start_download", start_download)
        start_download(*arguments)
        x[1:] = 1

    monkeypatch.setattr(staging, "MOST_THREADS", 1)
    monkeypatch.setattr(driver, "start_download", overtaken)
    assert len(np.unique(np.asarray(x)[1:])) == 1


def test_no_helper_copies_after_an_interrupt_has_ended_the_call(driver, monkeypatch):
    start, upload, started, uploads = threading.Thread.start, driver.upload, [], []

    def interrupted(thread):
        start(thread)
        started.append(thread)
        raise KeyboardInterrupt

    def slow(*arguments):
        time.sleep(0.05)
        uploads.append(upload(*arguments))

    monkeypatch.setattr(staging.os, "cpu_count", lambda: 2)
    monkeypatch.setattr(driver, "upload", slow)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(threading.Thread, "start", interrupted)
        xp.asarray(random_bytes(staging.SMALLEST))
    in_time = len(uploads)
    started[0].join()
    assert len(uploads) == in_time


def test_page_locked_memory_is_read_before_the_call_returns(driver):
    address = driver.allocate_page_locked(staging.SMALLEST)
    host = numpy_view(address, xp.uint8, (staging.SMALLEST,), (1,))
    host[:] = 7
    assert driver.is_page_locked(address) and not driver.is_page_locked(np.ones(9).ctypes.data)
    x = xp.asarray(host)
    host[:] = 0
    assert (np.asarray(x) == 7).all()
    driver.free_page_locked(address)


def test_buffers_are_few_and_are_given_back(emulated):
    driver = devices.opened[str(emulated)].driver
    for _ in range(3):
        np.asarray(xp.asarray(np.zeros(5 * staging.SMALLEST, np.uint8)))
    assert 1 <= len(driver.page_locked) <= 2 * staging.MOST_THREADS
    xp.free_cached_memory()
    assert not driver.page_locked


def test_a_small_copy_is_kept_for_a_gpu_that_reads_it_late(emulated, monkeypatch):
    monkeypatch.setattr(emulated._backend.driver, "reads_late", True)
    arrays = [xp.asarray(np.full(50, value)) for value in range(5)]
    assert [x.tolist() for x in arrays] == [[value] * 50 for value in range(5)]
