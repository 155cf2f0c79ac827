"""Large copies between ordinary host memory and a GPU, through page-locked buffers.

The driver stages such a copy on one thread, which cannot keep up with the bus. Here several threads each move a chunk
between the array and a page-locked buffer, while the GPU moves other chunks.
"""

import collections
import contextlib
import ctypes
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ...._core.dtypes import HostArray
from ...._core.host_memory import address_of
from .driver import Driver

CHUNK = 4 << 20
#: Smaller copies gain less than starting the threads costs.
SMALLEST = 4 * CHUNK
MOST_THREADS = 8


class _Slot:
    """A page-locked buffer of one chunk."""

    def __init__(self, driver: Driver, address: int) -> None:
        self._driver, self.address = driver, address
        self._event: Any = None

    def busy_on(self, stream: int) -> None:
        """Note that the work now on `stream` uses the buffer."""
        self._event = self._driver.record(stream)

    def wait(self) -> None:
        """Wait until the GPU has finished with the buffer."""
        if (event := self._event) is not None:
            self._driver.finish(event)
            self._event = None
            self._driver.destroy_event(event)

    def __del__(self) -> None:
        if not self._driver.closed:
            self.wait()
            self._driver.free_page_locked(self.address)


class Staging:
    """One GPU's page-locked buffers, which are made when first needed. One copy uses them at a time."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._idle: collections.deque[_Slot] = collections.deque()
        self._turn = threading.Lock()

    def upload(self, address: int, host: HostArray, stream: int) -> None:
        """Copy from the host, which has been read when this returns."""

        def send(slot: _Slot, start: int, size: int) -> None:
            ctypes.memmove(slot.address, address_of(host) + start, size)
            self._driver.upload(address + start, slot.address, size, stream)
            slot.busy_on(stream)

        self._in_chunks(send, host.nbytes)

    def download(self, host: HostArray, address: int, stream: int) -> None:
        """Copy to the host, and wait."""

        def fetch(slot: _Slot, start: int, size: int) -> None:
            self._driver.start_download(slot.address, address + start, size, stream)
            slot.busy_on(stream)
            slot.wait()
            ctypes.memmove(address_of(host) + start, slot.address, size)

        # Other threads' copies need not wait for the work that this one does.
        self._driver.synchronize(stream)
        self._in_chunks(fetch, host.nbytes)

    def release(self) -> None:
        """Give the idle buffers back to the system."""
        self._idle.clear()

    def _in_chunks(self, move: Callable[[_Slot, int, int], None], nbytes: int) -> None:
        starts = collections.deque(range(0, nbytes, CHUNK))
        threads = min(MOST_THREADS, os.cpu_count() or 1, len(starts) // 2)

        def work() -> None:
            try:
                with contextlib.suppress(IndexError):
                    while True:
                        start, slot = starts.popleft(), self._slot()
                        move(slot, start, min(CHUNK, nbytes - start))
                        self._idle.append(slot)
            finally:
                starts.clear()  # After an error or an interrupt the other threads stop too.

        def assist(busy: threading.Lock) -> None:
            with busy:
                work()

        locks, helpers = [threading.Lock() for _ in range(threads - 1)], []
        with self._turn:
            try:
                with ThreadPoolExecutor(threads) as pool:
                    with contextlib.suppress(RuntimeError):  # No thread can start at exit.
                        for busy in locks:
                            helpers.append(pool.submit(assist, busy))
                    work()
            finally:
                # An interrupt can make the pool lose a thread, which would go on writing to memory that has been freed.
                starts.clear()
                for busy in locks:
                    with busy:
                        pass
        for helper in helpers:
            helper.result()

    def _slot(self) -> _Slot:
        try:
            slot = self._idle.popleft()
        except IndexError:
            return _Slot(self._driver, self._driver.allocate_page_locked(CHUNK))
        slot.wait()
        return slot
