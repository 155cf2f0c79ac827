"""The CPU's direct calls of NumPy, and its pool of memory."""

import gc
import itertools
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array._backends.cpu import memory
from baracuda_array._runtime import launch
from tests.support import assert_equal, noise, put


@pytest.fixture(autouse=True)
def on_the_cpu(use_device):
    use_device("cpu")
    gc.collect()


def statements(xp, x, matrix, k):
    x[1:k] += x[: k - 1] * 2
    x[k] = x[0] - xp.max(x[:k])
    chosen = x[:k] > 0
    x[:k][chosen] = xp.tanh(x[:k][chosen])
    square = matrix[:k, :k]
    return x, x[:k] @ square, square @ x[:k], square.T @ square, xp.argmin(square, axis=0), xp.where(chosen, 1, x[:k])


def test_a_new_shape_builds_no_schedule_and_no_plan():
    hosts = noise(40, xp.float64), noise((40, 40), xp.float64)
    arrays = [xp.asarray(host, copy=True) for host in hosts]
    xp.plans.clear()
    for k in range(2, 40):
        for got, wanted in zip(statements(xp, *arrays, k), statements(np, *hosts, k), strict=True):
            np.testing.assert_allclose(xp.asnumpy(got), wanted, rtol=1e-12, atol=1e-12, strict=True)
    assert not launch.schedules.values() and xp.plans.cache_info() == (0, 0, 0)


@pytest.mark.parametrize("dtype", [xp.float32, xp.float64, xp.complex64, xp.float16])
def test_a_profile_changes_no_bits(dtype):
    x = put(noise((70, 300), dtype))

    def results():
        y = x * 3
        y[1:] -= y[:-1]
        products = x @ x[0], x[:, 0] @ x, x[0] @ x[1], x @ x.T, x[:1] @ x[:1].T, x[:, :1] @ x[:1]
        return [xp.asnumpy(z).tobytes() for z in (y, xp.sum(y), xp.sum(y.T[::-1], axis=1), y[y != 0], *products)]

    with xp.profile() as profile:
        watched = results()
    assert watched == results()
    assert [entry.sku for entry in profile.launches[:2]] == ["map.numpy"] * 2


@pytest.mark.parametrize("dtype", [xp.float32, xp.float64])
@pytest.mark.parametrize("length", [1, 3, 7, 8])
def test_many_short_rows_are_summed_as_numpy_sums_them(dtype, length):
    host = noise((8000, length), dtype) / 3
    host[0] = -0.0
    for rows, axis in ((host, 1), (host.T.copy(), 0), (host[::-1, ::-1].copy(), 1)):
        wanted = rows.sum(axis, np.float64).astype(dtype)
        assert xp.asnumpy(xp.sum(xp.asarray(rows), axis=axis)).tobytes() == wanted.tobytes()


@pytest.mark.parametrize("size", [6, 700])
def test_the_right_side_is_read_before_any_write(size):
    ends = [(0, 1), (1, 1), (3, 1), (0, 2), (3, 2), (2 * size, -1), (2 * size + 1, -2)]
    for keys in itertools.product([slice(start, None, step) for start, step in ends], repeat=2):
        host = np.arange(3.0 * size)
        x = xp.asarray(host, copy=True)
        # Two imports of the same memory have buffers of their own.
        for target, source in ((x, x), (xp.from_dlpack(np.asarray(x)), x)):
            (ours, theirs), (given, copied) = (
                (a[key][:size], host[key][:size]) for a, key in zip((target, source), keys, strict=True)
            )
            ours[...], theirs[...] = given, copied.copy()
            ours -= 2
            theirs -= 2
            ours += given
            theirs += copied.copy()
            ours //= given
            with np.errstate(all="ignore"):
                theirs[...] = np.where(np.isinf(theirs) | np.isinf(copied), theirs / copied, theirs // copied)
            np.testing.assert_array_equal(xp.asnumpy(x), host)


def test_a_masked_assignment_reads_its_operands_first():
    x, flags = xp.arange(6), xp.asarray([True, True, False, True, True, True], copy=True)
    x[flags] = x[:5]
    flags[1:][flags[:-1]] = False
    assert (x.tolist(), flags.tolist()) == ([0, 1, 2, 2, 3, 4], [True, False, False, True, False, False])
    with pytest.raises(ValueError, match=r"cannot broadcast a value of shape \(3,\)"):
        x[flags] = xp.arange(3)
    assert_equal(x[x < 0], np.zeros(0, int))


def test_no_warning_is_given_whatever_numpy_is_told():
    x, whole = xp.asarray([0.0, 1e308, np.inf]), xp.zeros(3, dtype=xp.int8)
    with warnings.catch_warnings(action="error"), np.errstate(all="raise"):
        whole[...] = x
        xp.evaluate(x / 0, x * x, x**-1.5, xp.sum(x - x), xp.prod(x), x @ x, xp.astype(x, xp.float16))
        assert np.geterr()["divide"] == "raise"


def test_freed_blocks_are_reused_counted_and_given_back():
    xp.free_cached_memory()
    start = xp.memory_info()
    x = xp.ones(1 << 17)
    address = np.asarray(x).ctypes.data
    del x
    assert xp.memory_info()[:2] == (start.in_use, start.cached + (1 << 20))
    y = xp.ones((1 << 17) - 5)
    assert np.asarray(y).ctypes.data == address and xp.memory_info()[:2] == (start.in_use + y.nbytes, start.cached)
    del y
    xp.free_cached_memory()
    assert xp.memory_info()[:2] == (start.in_use, 0)


def test_a_block_that_numpy_still_shows_is_not_reused():
    shown = [np.asarray(xp.full(size, 7)) for size in (1, 100, 10_000)]
    others = [xp.zeros(size, dtype=xp.int64) for size in (1, 100, 10_000)]
    assert all((host == 7).all() and not host.ctypes.data % 64 for host in shown) and not any(map(xp.any, others))


def test_an_array_that_a_finaliser_revives_keeps_its_block():
    revived = []

    class Cycle:
        def __del__(self):
            revived.append(self.x)

    cycle = Cycle()
    cycle.x, cycle.itself = xp.full(100, 7), cycle
    del cycle
    gc.collect()
    zeros = [xp.zeros(100, dtype=xp.int64) for _ in range(memory.MOST_BLOCKS)]
    assert revived[0].tolist() == [7] * len(zeros[0])


def test_the_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(memory, "MOST_CACHED", 8 << 20)
    monkeypatch.setattr(memory, "SLACK", 1 << 20)
    xp.free_cached_memory()
    held = [xp.empty(size, dtype=xp.uint8) for size in [64] * 100 + [1 << 20] * 20 + [9 << 20]]
    held.clear()
    assert xp.memory_info().cached == 64 * memory.MOST_BLOCKS + (8 << 20)
    held.append(xp.empty(6 << 20, dtype=xp.uint8))
    assert xp.memory_info().cached == 64 * memory.MOST_BLOCKS + (2 << 20)


def test_threads_never_get_the_same_block():
    def work(k):
        return all(int(xp.sum(xp.full(size, k) + 1)) == size * (k + 1) for size in (1, 600, 5000) * 200)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(4)))
