"""The host as a device."""

from __future__ import annotations

import ctypes
import platform
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._core.backend import Backend, Buffer, MemoryInfo, StreamImpl, Timer
from ..._core.dtypes import HostArray
from ..._core.host_memory import address_of
from ..._core.preferences import DEFAULT_PREFERENCES, Preferences
from ..usage import Usage
from .memory import Pool, adopt

DLPACK_CPU = 1


class _HostTimer(Timer):
    def __init__(self, work: Callable[[], None]) -> None:
        self._start = time.perf_counter()
        work()
        self._end = time.perf_counter()

    def seconds(self) -> float:
        return self._end - self._start

    def since(self, other: _HostTimer) -> float:
        return self._start - other._start


class _CpuStream(StreamImpl):
    """Work is done before the call that asks for it returns, so there is nothing to order or wait for."""

    backend: CpuBackend

    def allocate(self, nbytes: int) -> Buffer:
        return self.backend.pool.allocate(nbytes, self)

    def adopt(self, address: int, nbytes: int, owner: object) -> Buffer:
        return adopt(address, nbytes, self, owner)

    def upload(self, address: int, host: HostArray) -> None:
        ctypes.memmove(address, address_of(host), host.nbytes)

    def download(self, host: HostArray, address: int) -> None:
        ctypes.memmove(address_of(host), address, host.nbytes)

    def wait(self, other: StreamImpl) -> None:
        pass

    def synchronize(self) -> None:
        pass

    def timed(self, work: Callable[[], None]) -> Timer:
        return _HostTimer(work)

    def dlpack_stream(self) -> None:
        return None

    def hand_over(self, buffer: Buffer, stream: Any) -> None:
        if stream is not None:
            raise ValueError(f"__dlpack__: the CPU has no streams, so stream must be None, got {stream!r}")


class CpuBackend(Backend):
    """Runs each op at its call, with NumPy."""

    name = "cpu"
    dlpack_device = (DLPACK_CPU, 0)
    host_memory = runs_numpy = True
    cost_unit = 1 << 62

    def __init__(self) -> None:
        self.usage = Usage()
        self.pool = Pool(self.usage)
        self.default_context = self.new_stream().context(DEFAULT_PREFERENCES)

    def defers(self, preferences: Preferences) -> bool:
        """See Backend."""
        return False

    def new_stream(self) -> StreamImpl:
        """See Backend."""
        return _CpuStream(self, 0)

    def wrap_stream(self, handle: int, owner: object) -> StreamImpl:
        """See Backend."""
        raise ValueError("Stream.wrap: a CUDA stream needs a CUDA device, got cpu")

    def synchronize(self) -> None:
        """There is never anything to wait for."""

    def memory_info(self) -> MemoryInfo:
        """See Backend."""
        return MemoryInfo(self.usage.in_use, self.pool.cached(), self.usage.peak)

    def free_cached_memory(self) -> None:
        """See Backend."""
        self.pool.clear()

    def describe(self) -> dict[str, str]:
        """See Backend."""
        return {"CPU": platform.machine(), "NumPy": np.__version__}
