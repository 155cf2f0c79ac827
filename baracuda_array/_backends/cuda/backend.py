"""A GPU as a device."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

from ..._core.backend import Backend, MemoryInfo, Queue
from ..._core.context import DEFAULT_PREFERENCES, WEIGHT_LIMIT, Preferences
from ..._core.dtypes import DType
from ..._core.interning import interned
from ..._core.scalar_ops import ScalarOp
from ..._planning.plan import Algorithm, Plan
from ..._planning.user_kernel import LoadedKernel
from . import (
    accumulate,
    attention,
    autotune,
    conv,
    correlate,
    cross_entropy,
    ctc,
    cudnn_plans,
    fft,
    indexed,
    interleave,
    linalg,
    maps,
    matmul,
    norm,
    pool,
    reductions,
    regions,
    resample,
    sampling,
    scan,
    search,
    softmax,
    sort,
    suppression,
    user_kernels,
    user_ops,
)
from .driver import Driver
from .memory import LEGACY_ALIAS, LEGACY_STREAM, PER_THREAD_STREAM, Allocator, CudaQueue

DLPACK_CUDA = 2
#: One recipe may keep about this fraction of the GPU's memory from being freed.
HELD_FRACTION = 1 / 32


class CudaBackend(Backend):
    """Runs generated kernels and vendor libraries through `driver`."""

    host_memory = False

    def __init__(self, driver: Driver) -> None:
        self.driver, self._allocator = driver, Allocator(driver)
        self.name, self.dlpack_device = f"cuda:{driver.index}", (DLPACK_CUDA, driver.index)
        self.weight_unit = int(driver.total_memory * HELD_FRACTION) // WEIGHT_LIMIT
        self._queues: weakref.WeakValueDictionary[int, Queue] = weakref.WeakValueDictionary()
        legacy = self._queue(LEGACY_STREAM, driver)
        self.algorithms = {
            "map": maps.algorithms(driver),
            "reduce": reductions.algorithms(driver),
            "scan": scan.algorithms(driver),
            **matmul.algorithms(driver),
            "conv": conv.algorithms(driver),
            "sort": sort.algorithms(driver),
            "searchsorted": search.algorithms(driver),
            "fft": fft.algorithms(driver),
            "linalg": linalg.algorithms(driver),
            "accumulate": accumulate.algorithms(driver),
            "softmax": softmax.algorithms(driver),
            "norm": norm.algorithms(driver),
            "attention": attention.algorithms(driver),
            **cross_entropy.algorithms(driver),
            "ctc": ctc.algorithms(driver),
            "correlate": correlate.algorithms(driver),
            "interleave": interleave.algorithms(driver),
            "resample": resample.algorithms(driver),
            "pool": pool.algorithms(driver),
            **sampling.algorithms(driver),
            "nms": suppression.algorithms(driver),
            **regions.algorithms(driver),
            **{family: indexed.algorithms(driver, family) for family in ("gather", "scatter", "compact")},
        }
        self._autotuner = autotune.Autotuner(driver, legacy, self._versions)
        self.default_context = legacy.context(DEFAULT_PREFERENCES)

    def _queue(self, handle: int, owner: object) -> Queue:
        queue = self._queues[handle] = CudaQueue(self, self._allocator, handle, owner)
        return queue

    def defers(self, preferences: Preferences) -> bool:
        """A forced map algorithm can refuse an op, and that error must come from the op's call."""
        return all(preferences.algorithm != algorithm.name for algorithm in self.algorithms["map"])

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

    def new_queue(self) -> Queue:
        """See Backend."""
        return self._queue(self.driver.create_stream(), None)

    def foreign_queue(self, handle: int, owner: object) -> Queue:
        """See Backend."""
        if handle == PER_THREAD_STREAM:
            raise ValueError("Stream.wrap: the per-thread default stream is a different stream in each thread")
        known = self._queues.get(LEGACY_STREAM if handle == LEGACY_ALIAS else handle)
        if known is None and not self.driver.owns_stream(handle):
            raise ValueError(f"Stream.wrap: the stream is not on {self.name}; pass its device")
        return known or interned(self._queues, handle, CudaQueue(self, self._allocator, handle, owner))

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
        return self._versions("conv")

    def _versions(self, family: str) -> dict[str, str]:
        """cuDNN is slow to load, so it is left out for a family that does not use it."""
        versions = self.driver.describe() | {"cuBLASLt": matmul.version(self.driver)}
        return versions | {"cuDNN": cudnn_plans.version(self.driver)} if family == "conv" else versions
