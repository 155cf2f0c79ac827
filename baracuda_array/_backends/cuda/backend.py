"""A GPU as a device."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

from ..._core.backend import COST_LIMIT, Backend, MemoryInfo, StreamImpl
from ..._core.dtypes import DType
from ..._core.interning import intern
from ..._core.preferences import DEFAULT_PREFERENCES, Preferences
from ..._core.scalar_ops import ScalarOp
from ..._layers.attention import cuda as attention
from ..._layers.cross_entropy import cuda as cross_entropy
from ..._layers.ctc import cuda as ctc
from ..._layers.grid_sample import cuda as sampling
from ..._layers.interpolate import cuda as resample
from ..._layers.nms import cuda as suppression
from ..._layers.norm import cuda as norm
from ..._layers.pixel_shuffle import cuda as interleave
from ..._layers.pool import cuda as pool
from ..._layers.roi import cuda as regions
from ..._layers.softmax import cuda as softmax
from ..._planning.plan import Algorithm, Plan
from ..._planning.user_kernel import LoadedKernel
from ..._primitives.conv import cuda as conv
from ..._primitives.correlate import cuda as correlate
from ..._primitives.fft import cuda as fft
from ..._primitives.gather_scatter.cuda import accumulate, indexed
from ..._primitives.linalg import cuda as linalg
from ..._primitives.matmul import cuda as matmul
from ..._primitives.scan import cuda as scan
from ..._primitives.sort.cuda import search, sort
from . import autotune
from .fused import maps, reductions, user_ops
from .runtime import user_kernels
from .runtime.driver import Driver
from .runtime.memory import LEGACY_ALIAS, LEGACY_STREAM, PER_THREAD_STREAM, Allocator, CudaStream
from .vendor import cudnn_plans
from .vendor.cublas import version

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

    def _stream(self, handle: int, owner: object) -> StreamImpl:
        stream = self._streams[handle] = CudaStream(self, self._allocator, handle, owner)
        return stream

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
        return self._versions("conv")

    def _versions(self, family: str) -> dict[str, str]:
        """cuDNN is slow to load, so it is left out for a family that does not use it."""
        versions = self.driver.describe() | {"cuBLASLt": version(self.driver)}
        return versions | {"cuDNN": cudnn_plans.version(self.driver)} if family == "conv" else versions
