"""Threads that share arrays."""

import contextlib
import contextvars
import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from unittest import mock

import numpy as np
import pytest

import baracuda_array as xp
from tests.support import assert_equal, put

THREADS, ROUNDS = 8, 12
LINE = np.arange(256)


@pytest.fixture(autouse=True)
def _frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def together(work):
    """What `work(k, meet)` returns on each thread. A deadlock is a TimeoutError, and does not keep the process."""
    barrier, futures = threading.Barrier(THREADS), [Future() for _ in range(THREADS)]

    def run(k):
        try:
            futures[k].set_result(work(k, lambda: barrier.wait(200)))
        except BaseException as error:
            futures[k].set_exception(error)
            barrier.abort()

    for k in range(THREADS):
        threading.Thread(target=run, args=(k,), daemon=True).start()
    errors = [future.exception(240) for future in futures]
    for error in errors:
        if error and not isinstance(error, threading.BrokenBarrierError):
            raise error
    return [future.result() for future in futures]


@pytest.mark.parametrize("streams", [False, True], ids=["one stream", "a stream each"])
def test_threads_force_each_others_values_and_one_has_a_bad_index(streams, device):
    shared, board = put(LINE), {}

    def work(k, meet):
        errors = 0
        with xp.Stream() if streams else contextlib.nullcontext():
            for turn in range(ROUNDS):
                board[k] = shared * k + turn
                meet()
                other = (k + turn + 1) % THREADS
                picked = board[other][put([5, 6])]
                assert int(xp.sum(board[other] - board[0])) == other * LINE.sum()
                try:
                    bad = board[other][put([999 if k == 3 else 0])]
                    meet()
                    assert picked.tolist() == [5 * other + turn, 6 * other + turn]
                    assert bad.tolist() == [turn]
                except IndexError:
                    errors += 1
                    if device == xp.Device("cpu"):  # There it came from the call.
                        meet()
        return errors

    assert together(work) == [ROUNDS * (k == 3) for k in range(THREADS)]


def test_threads_write_to_their_own_rows_of_one_array(device):
    rows = put(np.zeros((THREADS, 256), int))

    def work(k, meet):
        meet()
        snapshots = []
        for _ in range(ROUNDS):
            snapshots.append(rows[k] + 0)
            rows[k] += k
            rows[k, 1:] = rows[k, :-1]
            rows[k, 0] = rows[k, 7]
        return snapshots

    for k, snapshots in enumerate(together(work)):
        assert_equal(xp.stack(snapshots), np.outer(np.arange(ROUNDS) * k, np.ones(256, int)))
        assert_equal(rows[k], np.full(256, ROUNDS * k))


def test_threads_call_the_vendors_libraries_on_their_own_streams(device):
    def work(k, meet):
        matrix = np.random.default_rng(k).standard_normal((48, 48)) + 9 * np.eye(48)
        with xp.Stream():
            x = put(matrix)
            meet()
            for _ in range(3):
                product, spectrum, inverse = x @ x, xp.fft.fft(x), xp.linalg.inv(x)
                np.testing.assert_allclose(product, matrix @ matrix, atol=1e-9)
                np.testing.assert_allclose(spectrum, np.fft.fft(matrix), atol=1e-9)
                np.testing.assert_allclose(inverse, np.linalg.inv(matrix), atol=1e-7)

    together(work)


def test_threads_compile_a_kernel_once(gpu, cold):
    x = put(LINE)
    with xp.profile() as profile:
        assert together(lambda k, meet: (meet(), int(xp.max(x * k)))[1]) == [255 * k for k in range(THREADS)]
    assert len(profile.compiles) == 1


def test_the_cpu_works_for_one_thread_while_another_is_inside_an_op(use_device):
    use_device("cpu")
    entered, leave = threading.Event(), threading.Event()

    def slowly(x):
        entered.set()
        assert leave.wait(60)
        return x + 1

    slow = xp.ElementwiseOp("slow", "x", cuda="x + 1", numpy=slowly)
    source, other = xp.zeros(4), xp.zeros(4)
    with ThreadPoolExecutor(2) as pool:
        reading = pool.submit(slow, source)
        assert entered.wait(60)
        other[1:] += source[1:] + 2
        other[[0, 0]] = xp.sort(source)[:2] + 5
        other[3] = other[0]
        assert other.tolist() == [5, 2, 2, 5]
        # A write to what the op is reading is the one thing that waits.
        writing = pool.submit(source.fill, 7)
        assert not wait([reading, writing], 0.05).done
        leave.set()
    assert (reading.result().tolist(), source.tolist()) == ([1] * 4, [7] * 4)


@pytest.mark.parametrize("threads", [1, 3])
def test_work_in_other_threads_is_differentiated(device, threads):
    def term(w, k):
        board = xp.zeros(3)
        board[0] = w[0] * k
        return xp.var(xp.roll(w, 1) * k) + board.sum() + w[xp.asarray([1, 1])].sum() + xp.lax.stop_gradient(w).sum()

    def loss(w, mapping):
        return sum(mapping(lambda k: term(w, k), range(20)))

    w = xp.asarray([1.0, 2.0, 4.0])
    with ThreadPoolExecutor(threads) as pool:
        for f in (xp.grad(loss), xp.grad(lambda w, mapping: (xp.grad(loss)(w, mapping) ** 2).sum())):
            np.testing.assert_allclose(xp.asnumpy(f(w, pool.map)), xp.asnumpy(f(w, map)), rtol=1e-12)
        inner = xp.grad(lambda w: pool.submit(xp.grad(lambda v: (v * v * w).sum()), w).result().sum())(w)
        assert inner.tolist() == [4, 8, 16]
        with pytest.raises(NotImplementedError, match="no derivative"):
            xp.grad(lambda w: pool.submit(np.asarray, w).result().sum())(w)


def test_threads_differentiate_side_by_side(device):
    def work(k, meet):
        return xp.grad(lambda w: (meet(), (w * w * k).sum(), meet())[1])(xp.ones(2)).tolist()

    assert together(work) == [[2 * k] * 2 for k in range(THREADS)]


@pytest.mark.parametrize("indexed", [False, True])
def test_threads_write_parts_of_one_differentiated_array(device, indexed):
    def loss(w):
        rows = xp.zeros((THREADS, w.size))

        def fill(k, meet):
            meet()
            for _ in range(4):
                key = xp.asarray([k]) if indexed else k
                rows[key] += w * k if k % 4 else 1

        together(fill)
        return rows.sum()

    assert xp.grad(loss)(xp.ones(300)).tolist() == [4 * sum(k for k in range(THREADS) if k % 4)] * 300


def test_a_thread_that_inherited_a_closed_tape_records_on_the_open_one(device):
    inherited = []

    def loss(w):
        inherited.append(contextvars.copy_context())
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(inherited[0].run, lambda: (w * 3).sum()).result() + w.sum()

    assert [xp.grad(loss)(xp.ones(1)).item() for _ in range(2)] == [4, 4]


def test_a_read_on_the_cpu_sees_a_write_whole(use_device):
    use_device("cpu")
    x = xp.zeros(1 << 20)

    def work(k, meet):
        meet()
        return [x.fill(k + turn) if k % 2 else np.ptp(xp.asnumpy(x)) for turn in range(5)]

    assert not np.any(together(work)[::2])


def test_threads_factorise_with_one_plan(gpu):
    def work(k, meet):
        x = put(np.array([[3.0], [4.0]]) * (k + 1))
        meet()
        return {round(abs(xp.linalg.qr(x).R.item()), 9) for _ in range(ROUNDS)}

    # The pause lets another thread in between the packing of a factorisation's arguments and its launch.
    driver = gpu._backend.driver
    launch = driver.launch_packed
    with mock.patch.object(driver, "launch_packed", lambda *given: time.sleep(0.001) or launch(*given)):
        assert together(work) == [{5.0 * (k + 1)} for k in range(THREADS)]
