"""The emulated GPU holds back each stream's work until it is waited for, so a missing event gives a wrong answer."""

import gc
import random
import types
import weakref

import numpy as np
import pytest

import baracuda_array as xp
from tests import peers
from tests.support import assert_equal, put

N = 50_000
ONES = np.ones(N)
#: The first turn loads kernels, which makes a real GPU wait and would hide a missing event.
TURNS = (1, 2, 3)


@pytest.fixture
def slow(device, request):
    """Makes the current stream of a real GPU slow. The emulated ones always are."""
    return peers.delay_ours if request.node.callspec.params["device"] == "cuda" else lambda: None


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


def test_a_read_waits_for_a_write_on_another_stream(slow):
    x, a, b = put(ONES), xp.Stream(), xp.Stream()
    for value in TURNS:
        with a:
            slow()
            x[:10] = value
        with b:
            y = x * 2
        assert_equal(y[8:12], [2 * value, 2 * value, 2, 2])


def test_a_write_waits_for_a_read_on_another_stream(slow):
    x, reader = put(ONES), xp.Stream()
    for value in TURNS:
        with reader:
            slow()
            y = x * 2
        x[:10] = value + 1
        assert_equal(x[9:11], [value + 1, 1])
        assert_equal(y[9:11], [2 * value, 2])


@pytest.mark.parametrize("length", [N, 5 * N], ids=["free list", "pool"])
def test_memory_is_not_reused_while_another_stream_reads_it(length, slow):
    reader = xp.Stream()
    for value in TURNS:
        x = put(np.full(length, value))
        with reader:
            slow()
            y = x * 2
        del x
        assert_equal(put(np.full(length, 9)), np.full(length, 9))
        assert_equal(y, np.full(length, 2 * value))


def test_a_value_recorded_under_one_stream_is_forced_under_another(slow):
    a, b = xp.Stream(), xp.Stream()
    for value in TURNS:
        with a:
            x = put(ONES * value)
            slow()
            y = x * 2
            with b:
                assert_equal(y + 1, ONES * (2 * value + 1))
        assert y.stream == a


def test_an_array_lets_go_of_the_streams_that_read_it(gpu):
    x, queues, results = put(ONES[:100]), [], []
    for _ in range(200):
        with xp.Stream() as stream:
            results.append(x[put([3])] * 2)
        queues.append(weakref.ref(stream._impl))
    x[:10] = 5
    last = results[-20:]
    del results
    gc.collect()
    assert sum(queue() is not None for queue in queues) < 100
    assert [float(result[0]) for result in last] == [2] * 20


def test_a_write_waits_for_more_readers_than_an_array_remembers(gpu):
    x, results = put(ONES[:100]), []
    for _ in range(40):
        with xp.Stream():
            results.append(x * 2)
    x[:10] = 5
    assert_equal(x[9:11], [5, 1])
    assert [float(result[0]) for result in results] == [2] * 40


STEPS = [
    "x[:32] = y[32:]",
    "x += y",
    "x[index] = y[:3]",
    "x[5] = y[6]",
    "np.add.at(x, index, 1.0)",
    "arrays[i] = ns.cumsum(y) % 7",
    "arrays[i] = ns.reshape(ns.reshape(x % 3, (8, 8)) @ ns.reshape(y % 3, (8, 8)), (-1,))",
    "arrays[i] = ns.sort(x)[::-1] - y[index][0]",
    "arrays[i] = ns.linalg.solve(ns.eye(64), y)",
    "read(y)",
]


@pytest.mark.parametrize("seed", range(8))
def test_streams_that_run_in_any_order(seed, gpu, monkeypatch):
    chance, streams = random.Random(seed), [xp.Stream() for _ in range(3)]
    monkeypatch.setattr(gpu._backend.driver, "chance", chance if seed % 2 else None, raising=False)
    reads = {xp: [], np: []}
    worlds = {
        ns: {"ns": ns, "np": np, "arrays": [make(np.arange(64.0) * k) for k in range(4)], "index": make([9, 2, 30])}
        for ns, make in ((xp, put), (np, np.array))
    }
    for _ in range(60):
        step, i, j = chance.choice(STEPS), chance.randrange(4), chance.randrange(4)
        with chance.choice(streams):
            for ns, world in worlds.items():
                operands = {"x": world["arrays"][i], "y": world["arrays"][j], "i": i}
                exec(step, world | operands | {"read": lambda y, ns=ns: reads[ns].append(y.tolist())})
    assert reads[xp] == reads[np]
    for ours, wanted in zip(worlds[xp]["arrays"], worlds[np]["arrays"], strict=True):
        assert_equal(ours, wanted)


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


def test_a_wrapped_stream_can_be_closed_once_its_arrays_are_gone(gpu):
    driver = put(0)._layout.backend.driver
    handle = driver.create_stream()
    stream = xp.Stream.wrap(types.SimpleNamespace(__cuda_stream__=lambda: (0, handle)), device=gpu)
    with stream:
        xp.evaluate(xp.empty(3 << 20, dtype=xp.uint8), xp.ones(N))
    stream.synchronize()
    driver.destroy_stream(handle)
    xp.free_cached_memory()
    assert_equal(xp.ones(N), ONES)
