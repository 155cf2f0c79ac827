"""The emulated GPU holds back each stream's work until it is waited for, so a missing event gives a wrong answer."""

import gc

import numpy as np
import pytest

import baracuda_array as xp

from .support import assert_equal, put

N = 50_000
ONES = np.ones(N)


def test_results_belong_to_the_stream_that_made_them(device):
    x, outer, inner = put(ONES), xp.Stream(), xp.Stream()
    with outer:
        y = x + 1
        with inner:
            z = xp.ones(N)
        w = z + 1
    assert (y.stream, z.stream, w.stream, y[1:].stream) == (outer, inner, outer, outer)
    assert ((z + y).stream, (2 * y).stream, (x + y).stream) == (inner, outer, x.stream)
    assert (outer.device, outer != inner, x.stream != outer) == (device, True, True)
    assert_equal(w + y + z, 5 * ONES)


def test_leaving_a_block_or_handing_the_stream_over_launches_its_values(gpu):
    x, stream = put(ONES), xp.Stream()
    elsewhere = x + 2
    with xp.profile() as profile:
        with stream:
            y = x + 1
            assert not profile.launches
        assert len(profile.launches) == 1
        z = y * 2
        assert stream.__cuda_stream__()[0] == 0
        assert len(profile.launches) == 2
    assert_equal(z + elsewhere, 7 * ONES)


def test_a_read_waits_for_a_write_on_another_stream(device):
    x, a, b = put(ONES), xp.Stream(), xp.Stream()
    with a:
        x[:10] = 5
    with b:
        y = x * 2
    assert_equal(y[8:12], [10, 10, 2, 2])


def test_a_write_waits_for_a_read_on_another_stream(device):
    x, reader = put(ONES), xp.Stream()
    with reader:
        y = x * 2
    x[:10] = 5
    assert_equal(x[9:11], [5, 1])
    assert_equal(y, 2 * ONES)


def test_memory_is_not_reused_while_another_stream_reads_it(device):
    x, reader = put(ONES), xp.Stream()
    with reader:
        y = x * 2
    del x
    assert_equal(put(ONES * 9), 9 * ONES)
    assert_equal(y, 2 * ONES)


def test_wait_and_synchronize(device):
    a, b = xp.Stream(), xp.Stream()
    with a:
        x = xp.ones(N)
    y = x + 1
    b.wait(a)
    b.synchronize()
    with xp.profile() as profile:
        assert_equal(y, 2 * ONES)
    assert not profile.launches
    with pytest.raises(TypeError, match="expected a Stream"):
        b.wait(3)


def test_wrap_gives_one_stream_for_one_handle(gpu):
    stream = xp.Stream()

    class Foreign:
        __cuda_stream__ = stream.__cuda_stream__

    assert xp.Stream.wrap(Foreign(), device=gpu) == xp.Stream.wrap(stream) == stream
    with pytest.raises(TypeError, match=r"Stream\.wrap"):
        xp.Stream.wrap("stream")


def test_an_array_outlives_its_stream_object(gpu):
    gc.collect()
    start = xp.memory_info().in_use
    for _ in range(20):
        with xp.Stream():
            x = xp.ones(N) + 1
    gc.collect()
    assert_equal(x, 2 * ONES)
    del x
    assert xp.memory_info().in_use == start


def test_blocks_can_close_out_of_order(device):
    stream = xp.Stream()

    def generator():
        with stream:
            yield

    suspended = generator()
    next(suspended)
    with xp.plans.prefer(fuse=False):
        suspended.close()
        with xp.profile() as profile:
            x = xp.ones(2)
    assert x.stream != stream
    assert len(profile.launches) == 1
