import gc
import weakref

import numpy as np
import pytest

import baracuda_array as xp
from tests.support import DTYPES, assert_equal, noise, put


class Producer:
    """Offers an array as another library would."""

    def __init__(self, x):
        self.__dlpack__, self.__dlpack_device__ = x.__dlpack__, x.__dlpack_device__


class OldProducer:
    def __init__(self, x):
        self.x, self.__dlpack_device__ = x, x.__dlpack_device__

    def __dlpack__(self, stream=None):
        return self.x.__dlpack__(stream=stream)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_round_trip(dtype, device):
    a = noise((3, 4), dtype)
    for producer in (Producer, OldProducer):
        assert_equal(xp.from_dlpack(producer(put(a))), a)


@pytest.mark.parametrize("key", [np.s_[::-1, 1::2], np.s_[1, 2, ...], np.s_[:0], np.s_[:, None, :1]], ids=str)
def test_views_both_ways(key, device):
    a = noise((3, 4))
    assert_equal(xp.from_dlpack(Producer((put(a) + 0)[key])), a[key])
    assert_equal(xp.from_dlpack(a[key], device=device), a[key])
    np.testing.assert_array_equal(np.from_dlpack(put(a)[key], device="cpu"), a[key], strict=True)


@pytest.mark.parametrize("wrap", [Producer, lambda x: x], ids=["foreign", "own"])
def test_writes_through_an_alias_keep_program_order(wrap, device):
    x = put(np.float32([1, 2, 3]))
    early = x + 1
    alias = xp.from_dlpack(wrap(x), copy=False)
    late, other = x * 2, alias * 3
    alias[0] = 50.0
    x += 1
    assert_equal(early, [2, 3, 4])
    assert_equal(late, [2, 4, 6])
    assert_equal(other, [3, 6, 9])
    assert_equal(alias, [51, 3, 4])


def test_overlap_between_two_imports_is_found_by_address(device):
    x = xp.arange(100_000)
    first, second = xp.from_dlpack(Producer(x)), xp.from_dlpack(Producer(x))
    first[1:] = second[:-1]
    assert_equal(x, np.r_[0, np.arange(99_999)])


def test_copies_are_private(device):
    x = put([1, 2])
    imported = xp.from_dlpack(Producer(x), copy=True)
    exported = np.from_dlpack(x, device="cpu", copy=True)
    x += 1
    assert_equal(imported, [1, 2])
    assert exported.tolist() == [1, 2]


def test_the_consumers_stream_waits(gpu):
    with xp.Stream():
        x = xp.arange(50_000) * 2
    with xp.Stream():
        assert_equal(xp.from_dlpack(Producer(x)) + 0, np.arange(50_000) * 2)


def test_memory_is_not_reused_on_our_new_stream_while_the_consumers_reads_it(emulated):
    driver, x, side, seen = emulated._backend.driver, put(np.ones(100)), xp.Stream(), np.zeros(100)
    capsule = x.__dlpack__(stream=1)
    with side:
        x += 1
    side.synchronize()
    driver.start_download(seen.ctypes.data, x._storage.value.buffer.address, seen.nbytes, 0)
    del x, capsule
    with side:
        assert_equal(put(np.full(100, 7.0)), np.full(100, 7.0))
    xp.synchronize()
    assert seen.tolist() == [2] * 100


def test_memory_lives_as_long_as_either_side_needs_it(device):
    gc.collect()
    start = xp.memory_info().in_use
    alias = xp.from_dlpack(Producer(xp.arange(1000) + 0))
    unused = xp.ones(1000).__dlpack__(max_version=(1, 0))
    assert_equal(put(np.zeros(1000, int)) + alias, np.arange(1000))
    del alias, unused
    xp.synchronize()
    assert xp.memory_info().in_use == start


def test_host_memory_is_shared_and_released():
    host = np.arange(3.0)
    x, alive = xp.from_dlpack(host), weakref.ref(host)
    host[0] = 7
    del host
    assert_equal(x, [7, 1, 2])
    del x
    assert alive() is None


def test_read_only_memory_stays_read_only():
    host = np.arange(3.0)
    host.flags.writeable = False
    for x in (xp.from_dlpack(host), xp.asarray(host, device="cpu")):
        with pytest.raises(ValueError, match="read-only"):
            x[0] = 1
        assert not np.from_dlpack(x).flags.writeable
        with pytest.raises(BufferError, match="read-only"):
            x.__dlpack__()


def test_refusals(gpu):
    x = put([1, 2])
    with pytest.raises(BufferError, match="copy=False"):
        x.__dlpack__(dl_device=(1, 0), copy=False)
    with pytest.raises(BufferError, match="copy=False"):
        xp.from_dlpack(np.ones(2), device=gpu, copy=False)
    with pytest.raises(BufferError, match="device type 7"):
        x.__dlpack__(dl_device=(7, 0))
    with pytest.raises(ValueError, match="stream"):
        x.__dlpack__(stream=0)
    broken = Producer(x)
    broken.__dlpack__ = lambda **options: "text"
    with pytest.raises(BufferError, match="capsule"):
        xp.from_dlpack(broken)
    with pytest.raises(AttributeError, match="list"):
        xp.from_dlpack([1])
