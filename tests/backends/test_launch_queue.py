"""The thread that makes launches, with Python functions in the place of the driver's."""

import ctypes
import threading
import time
import types

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array._backends.cuda.runtime.launcher import Batch, Launcher, Packer, QueuedProduct
from baracuda_array._backends.cuda.vendor.cublas import Product
from tests.support import noise, put

pytestmark = pytest.mark.skipif(xp._compiled.interpreted is not None, reason="only the compiled core has a queue")

ARGUMENTS = ctypes.POINTER(ctypes.POINTER(ctypes.c_int64))
LAUNCH = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, *[ctypes.c_uint] * 7, ctypes.c_void_p, ARGUMENTS, ARGUMENTS)
SET_CONTEXT = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)
#: A queue's thread can call these for as long as the process lasts.
DRIVERS = []


class FakeDriver:
    def __init__(self):
        self.made, self.threads, self.status, self.count = [], set(), 0, 0
        self.thread, self.batch = types.SimpleNamespace(direct=True), Batch(threading.RLock())
        self.entries = LAUNCH(self._launch), SET_CONTEXT(lambda context: 0)
        self.launch_entry, set_context = (ctypes.cast(entry, ctypes.c_void_p).value for entry in self.entries)
        self.batch.open_queue(self.launch_entry, set_context, 1, self._fail)
        self.launcher = Launcher(self, None, [(1, [1, 1, 32, 0])], Packer(bytearray(8), (0,), (8,)))
        DRIVERS.append(self)

    def _launch(self, *given):
        if not self.status:
            self.made.append(given[-2][0][0])
            self.threads.add(threading.get_ident())
        return self.status

    def _fail(self, status):
        raise RuntimeError(f"status {status}")

    def launch_packed(self, *given):
        self._fail(self.status)

    def launch(self, may_wait=True):
        self.launcher.start(0, [self.count], None, None, may_wait)
        self.count += 1

    def launch_until_some_wait(self):
        """The thread's callback needs the GIL, so what it is given stays in the queue for a while."""
        deadline = time.monotonic() + 60
        while self.count - len(self.made) < 3:
            self.launch()
            assert time.monotonic() < deadline


def test_launches_are_made_once_and_in_order():
    driver = FakeDriver()
    for turn in range(6):
        driver.launch_until_some_wait()
        for _ in range(40 * turn):
            driver.launch()
        driver.launch(may_wait=False) if turn % 2 else driver.batch.flush()
        assert driver.made == list(range(driver.count))
        time.sleep(0.002)


def test_a_launch_is_made_with_no_flush():
    driver = FakeDriver()
    driver.launch_until_some_wait()
    deadline = time.monotonic() + 60
    while len(driver.made) < driver.count - 1 and time.monotonic() < deadline:
        time.sleep(0.001)
    assert len(driver.made) >= driver.count - 1 and len(driver.threads) == 2


def test_slow_launches_wake_no_thread():
    driver = FakeDriver()
    for _ in range(40):
        driver.launch()
        time.sleep(0.001)
    assert driver.threads == {threading.get_ident()} and len(driver.made) == 40


def test_a_launch_that_fails_is_raised_and_not_lost():
    driver = FakeDriver()
    driver.launch_until_some_wait()
    driver.status = 700
    with pytest.raises(RuntimeError, match="700"):
        driver.launch(may_wait=False)
    driver.status = 0
    driver.batch.flush()
    assert driver.made == list(range(driver.count))


def test_products_keep_their_place_and_their_arguments():
    driver, calls = FakeDriver(), []
    words = [ctypes.c_size_t] * 16
    matmul = ctypes.CFUNCTYPE(ctypes.c_int, *words)(lambda *given: calls.append((len(driver.made), given)) or 0)
    setter = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_size_t, ctypes.c_int, ctypes.POINTER(ctypes.c_size_t))(
        lambda operation, key, bias: calls.append((operation, key, bias[0])) or 0
    )
    DRIVERS.append((matmul, setter))
    function, set_attribute = (ctypes.cast(each, ctypes.c_void_p).value for each in (matmul, setter))
    call = Product(*range(1, 15), set_attribute, 15)
    packer = Packer(bytearray(np.array(call, np.uint64).tobytes()), (0,), (8,))
    product = QueuedProduct(lambda stream, operands: None, driver.batch, function, packer)
    while not calls:
        driver.launch_until_some_wait()
        product.start(77, [99], None, None, True)
        driver.batch.flush()
    fixed = call.handle, call.operation, call.one, 99, call.for_a, call.b, call.for_b, call.zero
    rest = *(call.c, call.for_c) * 2, call.algorithm, call.workspace, call.workspace_size, 77
    assert calls == [(call.operation, 15, call.bias), (driver.count, (*fixed, *rest))]


@pytest.mark.parametrize("dtype", [xp.float32, xp.float16])
def test_a_run_of_layers_gives_the_bits_of_one_at_a_time(real_gpu, dtype):
    weights = [put(noise((64, 64), dtype, seed) / 8) for seed in range(3)]
    biases, results = [put(noise(64, dtype, seed)) for seed in range(4)], []
    for waits in (True, False):
        x = put(noise((48, 64), dtype))
        for n in range(600):
            x = xp.nn.linear(xp.tanh(x), weights[n % 3], biases[n % 4] if n % 5 else None)
            if waits:
                xp.evaluate(x)
        results.append(np.asarray(x))
    np.testing.assert_array_equal(*results)


def test_another_library_sees_every_queued_write(real_gpu):
    cupy = pytest.importorskip("cupy")
    x, streams = put(np.zeros((2, 20_000))), [xp.Stream(), xp.Stream()]
    for turn in range(1000):
        x[turn % 2] += x[1 - turn % 2] * 0 + 1
    for turn in range(1000):
        with streams[turn // 100 % 2]:
            x[turn % 2] += 1
    assert (cupy.from_dlpack(x).get() == 1000).all()
