"""A GPU as a device."""

import weakref
from collections.abc import Sequence
from typing import Any

from ..._core.backend import COST_LIMIT, Backend, MemoryInfo, StreamImpl
from ..._core.cache import intern
from ..._core.dtypes import DType
from ..._core.preferences import DEFAULT_PREFERENCES, Preferences
from ..._core.scalar_ops import ScalarOp
from ..._planning.plan import Algorithm, Plan
from ..._planning.user_kernel import LoadedKernel
from . import autotune
from .fused import maps, user_ops
from .runtime import user_kernels
from .runtime.driver import Driver
from .runtime.memory import LEGACY_ALIAS, LEGACY_STREAM, PER_THREAD_STREAM, Allocator, CudaStream
from .vendor import cublas, cudnn_plans, libraries

DLPACK_CUDA = 2
#: One recipe may keep about this fraction of the GPU's memory from being freed.
HELD_FRACTION = 1 / 32


class CudaBackend(Backend):
    """Runs generated kernels and vendor libraries through `driver`."""

    host_memory = False

    def __init__(self, driver: Driver) -> None:
        self.driver, self._allocator = driver, Allocator(driver)
        self.name, self.dlpack_device = f"cuda:{driver.index}", (DLPACK_CUDA, driver.index)
        self.cost_unit = int(driver.total_memory * HELD_FRACTION) // COST_LIMIT
        self._streams: weakref.WeakValueDictionary[int, StreamImpl] = weakref.WeakValueDictionary()
        legacy = self._stream(LEGACY_STREAM, driver)
        self.resources = (driver,)
        self._autotuner = autotune.Autotuner(driver, legacy, self._versions)
        self.default_context = legacy.context(DEFAULT_PREFERENCES)

    def _stream(self, handle: int, owner: object) -> StreamImpl:
        stream = self._streams[handle] = CudaStream(self, self._allocator, handle, owner)
        return stream

    def defers(self, preferences: Preferences) -> bool:
        """A forced map algorithm can refuse an op, and that error must come from the op's call."""
        return all(preferences.algorithm != algorithm.name for algorithm in maps.ALGORITHMS)

    def tuned(self, algorithms: Sequence[Algorithm], descriptor: Any, preferences: Preferences) -> Plan | None:
        """See Backend."""
        applies = autotune.applies(descriptor, preferences)
        return self._autotuner.choose(algorithms, descriptor, preferences) if applies else None

    def check_user_op(self, op: ScalarOp, dtype: DType) -> None:
        """See Backend."""
        user_ops.check(self.driver, op, dtype)

    def load_user_kernel(self, source: str, name: str, options: tuple[str, ...]) -> LoadedKernel:
        """See Backend."""
        return user_kernels.load(self.driver, source, name, options)

    def new_stream(self) -> StreamImpl:
        """See Backend."""
        return self._stream(self.driver.create_stream(), None)

    def wrap_stream(self, handle: int, owner: object) -> StreamImpl:
        """See Backend."""
        if handle == PER_THREAD_STREAM:
            raise ValueError("Stream.wrap: the per-thread default stream is a different stream in each thread")
        known = self._streams.get(LEGACY_STREAM if handle == LEGACY_ALIAS else handle)
        if known is None and not self.driver.owns_stream(handle):
            raise ValueError(f"Stream.wrap: the stream is not on {self.name}; pass its device")
        return known or intern(self._streams, handle, CudaStream(self, self._allocator, handle, owner))

    def synchronize(self) -> None:
        """See Backend."""
        self.driver.synchronize()
        self._allocator.return_borrowed()

    def memory_info(self) -> MemoryInfo:
        """See Backend."""
        return self._allocator.info()

    def free_cached_memory(self) -> None:
        """See Backend."""
        self._allocator.trim()

    def describe(self) -> dict[str, str]:
        """See Backend."""
        return self._versions(True)

    def _versions(self, with_cudnn: bool) -> dict[str, str]:
        """cuDNN is slow to load, so it is left out where it is not used."""
        versions = self.driver.describe() | {"cuBLASLt": libraries.version(cublas.library, self.driver)}
        return versions | {"cuDNN": libraries.version(cudnn_plans.library, self.driver)} if with_cudnn else versions
