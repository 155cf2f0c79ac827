"""The CUDA driver, reduced to what the backend needs. The tests' emulator replaces this class and nothing else."""

import atexit
import contextlib
import ctypes
import functools
import gc
import os
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ...._core.dtypes import HostArray
from .compiler import Nvrtc
from .launcher import Batch
from .statuses import FATAL, FORKED, OUT_OF_MEMORY, check_status
from .statuses import CudaError as CudaError

#: Compute capability from which the kernels' instructions exist.
OLDEST_GPU = (8, 0)
OLDEST_DRIVER = 13000
#: The most blocks in a cluster that the kernels are written for, and that CUDA allows without an opt-in.
PORTABLE_CLUSTER = 8
_PER_THREAD = "CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM"


class Geometry(NamedTuple):
    """The shape of one launch."""

    entry: str
    blocks: tuple[int, int]
    threads: int
    #: The bytes behind `dynamic_shared`, for each block.
    shared: int = 0
    #: Whether a graph may start it before the previous kernel has ended; see kernels/fused/read_once.cuh.
    starts_early: bool = False


def device_count() -> int:
    """The number of GPUs. Raises ImportError without the CUDA packages, and RuntimeError without a usable driver."""
    from cuda.bindings import driver as cu

    version = check_status(cu.cuDriverGetVersion())
    if version < OLDEST_DRIVER:
        raise CudaError(
            f"the NVIDIA driver supports CUDA {version // 1000}, and CUDA 13 is needed; install release 580 or newer"
        )
    if os.environ.get(_PER_THREAD, "0") != "0":
        raise CudaError(f"{_PER_THREAD} gives each thread its own default stream, which we cannot order; unset it")
    result = cu.cuInit(0)
    if result[0] == cu.CUresult.CUDA_ERROR_NO_DEVICE:
        return 0
    check_status(result)
    return int(check_status(cu.cuDeviceGetCount()))


def _wants_launch_thread() -> bool:
    """It takes a core while it runs, so the process must have another."""
    if (choice := os.environ.get("BARACUDA_LAUNCH_THREAD", "")) not in ("", "0", "1"):
        raise ValueError(f"BARACUDA_LAUNCH_THREAD must be 0 or 1, got {choice!r}")
    return choice == "1" if choice else len(os.sched_getaffinity(0)) > 1


class _Thread(threading.local):
    """With one GPU its context stays current. A thread's first look at `direct` makes it so there."""

    #: A finaliser can call the driver while a thread is still being set up.
    direct = False

    def __init__(self, cu: Any, context: Any, only_gpu: bool) -> None:
        if only_gpu:
            check_status(cu.cuCtxSetCurrent(context))
        self.direct = only_gpu


class _Forked:
    def __getattr__(self, name: str) -> Any:
        raise CudaError(FORKED)


class Driver:
    """One GPU, through its primary context, which CuPy, PyTorch and JAX share. Streams and addresses are integers."""

    #: Small allocations are rounded up to a multiple of this, and to so many significant bits.
    granule, size_bits = 512, 5

    def __init__(self, index: int) -> None:
        from cuda.bindings import driver as cu

        self._cu: Any = cu
        self.index = index
        #: Set at exit, in a forked child and after a kernel's fault, when resources must be left alone.
        self.closed = False
        #: Says how the memory is used, for the messages of MemoryError. The allocator supplies it.
        self.accounts: Callable[[], str] = lambda: "nothing allocated yet"
        #: The vendor's libraries that have been loaded, by their classes.
        self.libraries: dict[type, Any] = {}
        self.batch = Batch(threading.RLock())
        #: The number of captures that have ended, and the thread that is making one.
        self._captures = 0
        self._capturer: int | None = None
        #: The functions that can start early, by their modules.
        self._early: dict[int, set[int]] = {}
        device = check_status(cu.cuDeviceGet(index))

        def attribute(name: str) -> int:
            return int(
                check_status(
                    cu.cuDeviceGetAttribute(getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}"), device)
                )
            )

        self.name: str = check_status(cu.cuDeviceGetName(256, device)).split(b"\0")[0].decode()
        capability = attribute("COMPUTE_CAPABILITY_MAJOR"), attribute("COMPUTE_CAPABILITY_MINOR")
        if capability < OLDEST_GPU:
            raise CudaError(
                "{} has compute capability {}.{}, and {}.{} or newer is needed, as on an A100 or an RTX 30-series "
                "card".format(self.name, *capability, *OLDEST_GPU)
            )
        if not attribute("MEMORY_POOLS_SUPPORTED"):
            raise CudaError(
                f"{self.name} offers no memory pools; on a virtual GPU, enable unified memory for the guest"
            )
        self.architecture = "sm_90a" if capability == (9, 0) else "sm_{}{}".format(*capability)
        self.multiprocessors = attribute("MULTIPROCESSOR_COUNT")
        self.cache_bytes = attribute("L2_CACHE_SIZE")
        #: The most that one block can have, static and dynamic together.
        self.shared_memory = attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        self._has_clusters = bool(attribute("CLUSTER_LAUNCH"))
        #: Whether a copy can read ordinary host memory after its call has returned, as on Grace Hopper.
        self.reads_late = bool(attribute("PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES"))
        self.total_memory: int = check_status(cu.cuDeviceTotalMem(device))
        self.compiler = Nvrtc(self.architecture)
        self._context = check_status(cu.cuDevicePrimaryCtxRetain(device))
        self.thread = _Thread(cu, self._context, device_count() == 1)
        self._pool = self._create_pool()
        #: The address of cuLaunchKernel. A call through the bindings would take half as long again.
        self.launch_entry = self._entry(b"cuLaunchKernel")
        if _wants_launch_thread() and self.thread.direct:
            entries = self.launch_entry, self._entry(b"cuCtxSetCurrent")
            self.batch.open_queue(*entries, int(self._context), self._check_launch)
        atexit.register(self._close)
        os.register_at_fork(after_in_child=self._disown)

    def _entry(self, name: bytes) -> int:
        found = self._cu.cuGetProcAddress(name, OLDEST_DRIVER, 0)
        check_status(found)
        return int(found[1])

    def _close(self) -> None:
        """At exit no launch may be under way while the driver is unloaded."""
        self.closed = True
        with contextlib.suppress(CudaError, MemoryError):
            self.batch.drain()
        self.batch.queue = 0

    def _disown(self) -> None:
        """In a forked child, send every call through `in_context`, and have that refuse."""
        self.closed, self.batch.queue = True, 0
        self._cu, self.thread.direct = _Forked(), False
        self.batch.data, self.batch.lock, self.batch.launcher = bytearray(), threading.RLock(), None

    def _create_pool(self) -> Any:
        cu = self._cu
        properties = cu.CUmemPoolProps()
        properties.allocType = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        properties.location.id = self.index
        pool = self._call(cu.cuMemPoolCreate, properties)
        # By default a pool gives its free memory back at every synchronisation.
        keep = cu.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
        self._call(cu.cuMemPoolSetAttribute, pool, keep, cu.cuuint64_t(2**64 - 1))
        return pool

    def in_context(self, function: Callable[..., Any], *args: Any) -> Any:
        """Call a vendor's `function` with this GPU current, and leave the caller's choice of GPU as it was."""
        self.batch.flush()
        if self.thread.direct:
            return function(*args)
        check_status(self._cu.cuCtxPushCurrent(self._context))
        try:
            return function(*args)
        finally:
            self._cu.cuCtxPopCurrent()

    def _call(self, function: Callable[..., Any], *args: Any) -> Any:
        """Call the driver. Another library may have left its own context current, so a failure is tried again."""
        self.batch.flush()
        direct = self.thread.direct
        result = function(*args) if direct else self.in_context(function, *args)
        if result[0] and direct:
            self._cu.cuCtxSetCurrent(self._context)
            result = function(*args)
        if result[0]:
            self.closed = self.closed or result[0].name in FATAL
            if result[0].name == OUT_OF_MEMORY:
                name = function.__name__
                raise MemoryError(f"out of memory on cuda:{self.index}: {name} failed, with {self.accounts()}")
            check_status(result)
        return result[-1]

    def _check_launch(self, status: int) -> None:
        """A queued launch has failed. Its call has returned, so what it was to write is lost."""
        self.closed = True
        raise CudaError(
            f"an earlier launch on cuda:{self.index} failed with {self._cu.CUresult(status).name}; "
            "this GPU cannot be used again until the process is restarted"
        )

    def describe(self) -> dict[str, str]:
        """The GPU and the versions of its software."""
        version = check_status(self._cu.cuDriverGetVersion())
        return {
            "GPU": f"{self.name}, {self.architecture}, {self.total_memory / 2**30:.0f} GiB",
            "driver": f"CUDA {version // 1000}.{version % 1000 // 10}",
            "NVRTC": self.compiler.version,
        }

    @functools.cached_property
    def largest_cluster(self) -> int:
        """The most blocks, a power of two, that can run together and reach each other's shared memory.

        A MIG slice or a small GPU has room for fewer than a whole one. The driver answers only for a given kernel, so
        it is asked about an empty one whose blocks are as large as any.
        """
        if not self._has_clusters:
            return 1
        module = self.load(self.compiler.compile('extern "C" __global__ void probe() {}'))
        launch = self._cu.CUlaunchConfig()
        function, launch.blockDimX, launch.sharedMemBytes = self.function(module, "probe")
        launch.gridDimX = PORTABLE_CLUSTER
        launch.gridDimY = launch.gridDimZ = launch.blockDimY = launch.blockDimZ = 1
        blocks = int(self._call(self._cu.cuOccupancyMaxPotentialClusterSize, function, launch))
        return 1 << min(max(blocks, 1), PORTABLE_CLUSTER).bit_length() - 1

    def drain(self) -> bool:
        """Wait for the device; or return False if its resources must be left alone."""
        if not self.closed:
            self.synchronize()
        return not self.closed

    # Memory

    def allocate(self, nbytes: int, stream: int) -> int:
        """Allocate in stream order."""
        return int(self._call(self._cu.cuMemAllocFromPoolAsync, nbytes, self._pool, stream))

    def free(self, address: int, stream: int) -> None:
        """Free in stream order."""
        self._call(self._cu.cuMemFreeAsync, address, stream)

    def reserved(self) -> int:
        """The bytes that the pool holds, in use or not."""
        reserved = self._cu.CUmemPool_attribute.CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT
        return int(self._call(self._cu.cuMemPoolGetAttribute, self._pool, reserved))

    def free_memory(self) -> int:
        """The bytes that neither the pool nor anyone else holds."""
        result = self.in_context(self._cu.cuMemGetInfo)
        check_status(result)
        return int(result[1])

    def trim(self) -> None:
        """Give the pool's free memory back to the system."""
        self._call(self._cu.cuMemPoolTrimTo, self._pool, 0)

    def upload(self, address: int, host: int, nbytes: int, stream: int) -> None:
        """Copy from the host. Unless it is page-locked, or the GPU `reads_late`, it has been read when this returns."""
        self._call(self._cu.cuMemcpyHtoDAsync, address, host, nbytes, stream)

    def download(self, host: HostArray, address: int, stream: int) -> None:
        """Fill a vector of bytes, and wait."""
        self.batch.flush()
        if stream:
            self._call(self._cu.cuMemcpyDtoHAsync, host, address, len(host), stream)
            self.synchronize(stream)
        elif not self.thread.direct or self._cu.cuMemcpyDtoH(host, address, len(host))[0]:
            self._call(self._cu.cuMemcpyDtoH, host, address, len(host))

    def start_download(self, host: int, address: int, nbytes: int, stream: int) -> None:
        """Copy to page-locked memory, without waiting."""
        self._call(self._cu.cuMemcpyDtoHAsync, host, address, nbytes, stream)

    def allocate_page_locked(self, nbytes: int) -> int:
        """Host memory that the GPU can copy to and from by itself."""
        return int(self._call(self._cu.cuMemHostAlloc, nbytes, 0))

    def free_page_locked(self, host: int) -> None:
        """Free what `allocate_page_locked` gave."""
        self._call(self._cu.cuMemFreeHost, host)

    def is_page_locked(self, host: int) -> bool:
        """Whether any library has page-locked this address."""
        # Unlike its singular form, this call does not count an ordinary address as an error.
        kind = self._cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE
        return bool(self._call(self._cu.cuPointerGetAttributes, 1, [kind], host)[0])

    def device_of(self, address: int) -> int | None:
        """The number of the GPU for which any library has allocated this address, if there is one."""
        names = self._cu.CUpointer_attribute
        wanted = [names.CU_POINTER_ATTRIBUTE_MEMORY_TYPE, names.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL]
        kind, index = self._call(self._cu.cuPointerGetAttributes, len(wanted), wanted, address)
        return int(index) if kind else None

    # Streams and events

    def create_stream(self) -> int:
        """A stream that does not wait for the legacy default stream."""
        return int(self._call(self._cu.cuStreamCreate, self._cu.CUstream_flags.CU_STREAM_NON_BLOCKING))

    def destroy_stream(self, stream: int) -> None:
        """Destroy a stream once its work is done."""
        self._call(self._cu.cuStreamDestroy, stream)

    def owns_stream(self, stream: int) -> bool:
        """Whether a foreign stream is on this GPU."""
        return int(self._call(self._cu.cuStreamGetCtx, stream)) == int(self._context)

    def synchronize(self, stream: int | None = None) -> None:
        """Wait for one stream, or for all."""
        if stream is not None:
            self._call(self._cu.cuStreamSynchronize, stream)
            return
        while True:
            captures = self._captures
            try:
                self._call(self._cu.cuCtxSynchronize)
                return
            except CudaError:
                # The driver refuses this during a capture, which it spoils.
                if self.closed or (captures == self._captures and self._capturer in (None, threading.get_ident())):
                    raise
                time.sleep(1e-3)

    def record(self, stream: int, *, timed: bool = False) -> Any:
        """An event after the work now on `stream`. Give it to `destroy_event`."""
        cu = self._cu
        event = self._call(cu.cuEventCreate, 0 if timed else cu.CUevent_flags.CU_EVENT_DISABLE_TIMING)
        self._call(cu.cuEventRecord, event, stream)
        return event

    def wait(self, stream: int, event: Any) -> None:
        """Make later work on `stream` wait for `event`."""
        self._call(self._cu.cuStreamWaitEvent, stream, event, 0)

    def reached(self, event: Any) -> bool:
        """Whether the work before `event` is done."""
        return bool(self.in_context(self._cu.cuEventQuery, event)[0] != self._cu.CUresult.CUDA_ERROR_NOT_READY)

    def finish(self, event: Any) -> None:
        """Wait for the work before `event`."""
        self._call(self._cu.cuEventSynchronize, event)

    def seconds(self, start: Any, end: Any) -> float:
        """Wait for `end`, and give the time since `start`."""
        self.finish(end)
        return float(self._call(self._cu.cuEventElapsedTime, start, end)) / 1e3

    def destroy_event(self, event: Any) -> None:
        """Release an event; waits that were made on it still hold."""
        self._call(self._cu.cuEventDestroy, event)

    # Graphs

    @functools.cached_property
    def _capture_stream(self) -> int:
        return self.create_stream()

    def capture(self, work: Callable[[int], None]) -> Any:
        """A graph of what `work` launches on the stream that it is given; None if that fails. One thread at a time."""
        cu, stream, collects = self._cu, self._capture_stream, gc.isenabled()
        graph = None
        try:
            gc.disable()  # A finaliser could wait for the device.
            self._capturer = threading.get_ident()
            self._call(cu.cuStreamBeginCapture, stream, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
            work(stream)
            graph = check_status(self.in_context(cu.cuStreamEndCapture, stream))
            self._overlap(graph)
            return self._call(cu.cuGraphInstantiate, graph, 0)
        except Exception:  # The vendors' errors have no narrower base. One that matters recurs in a plain launch.
            return None
        finally:
            if graph is None:
                status, graph = self.in_context(cu.cuStreamEndCapture, stream)
                graph = None if status else graph
            self._captures, self._capturer = self._captures + 1, None
            if collects:
                gc.enable()
            if graph is not None:
                self._call(cu.cuGraphDestroy, graph)

    def _overlap(self, graph: Any) -> None:
        """Loosen the edges from kernels to those that can start early, which wait by themselves."""
        cu, early = self._cu, set[int]().union(*list(self._early.values()))
        if not early or not (count := self._call(cu.cuGraphGetEdges, graph)):
            return

        def is_kernel(node: Any) -> bool:
            return bool(self._call(cu.cuGraphNodeGetType, node) == cu.CUgraphNodeType.CU_GRAPH_NODE_TYPE_KERNEL)

        loose = cu.CUgraphEdgeData()
        loose.from_port = cu.CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC
        loose.type = int(cu.CUgraphDependencyType.CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC)
        check_status(edges := cu.cuGraphGetEdges(graph, count))
        for first, second in zip(edges[1], edges[2], strict=True):
            if is_kernel(first) and is_kernel(second):
                # A node whose function cannot be had is none of ours.
                status, launch = cu.cuGraphKernelNodeGetParams(second)
                if not status and int(launch.func) in early:
                    self._call(cu.cuGraphRemoveDependencies, graph, [first], [second], None, 1)
                    self._call(cu.cuGraphAddDependencies, graph, [first], [second], [loose], 1)

    def launch_graph(self, graph: Any, stream: int) -> None:
        """Launch a result of `capture`."""
        self._call(self._cu.cuGraphLaunch, graph, stream)

    def destroy_graph(self, graph: Any) -> None:
        """Release a graph, once its launches are done."""
        self._call(self._cu.cuGraphExecDestroy, graph)

    # Kernels

    def load(self, binary: bytes) -> Any:
        """Load a compiled module."""
        return self._call(self._cu.cuModuleLoadData, binary)

    def unload(self, module: Any) -> None:
        """Unload a module, once no launch can still be using it."""
        self.synchronize()
        self._early.pop(int(module), None)
        self._call(self._cu.cuModuleUnload, module)

    def kernel(self, module: Any, geometry: Geometry) -> int:
        """The function of a generated kernel, ready for launches of this geometry."""
        function = self._call(self._cu.cuModuleGetFunction, module, geometry.entry.encode())
        if geometry.shared:
            self._allow_shared_memory(function)
        if geometry.starts_early and self._has_clusters:  # Both came with Hopper.
            self._early.setdefault(int(module), set()).add(int(function))
        return int(function)

    def launch_packed(self, function: int, stream: int, shape: Sequence[int], data: bytes) -> None:
        """Launch such a function where `launch_entry` cannot be called, or has failed. See Launcher."""
        blocks, layers, threads, shared = shape
        self.launch(function, stream, (blocks, layers, 1), (threads, 1, 1), shared, [data])

    def function(self, module: Any, symbol: str) -> tuple[Any, int, int]:
        """Any kernel of a module, with the most threads and bytes of dynamic shared memory that a block can have."""
        cu, names = self._cu, self._cu.CUfunction_attribute
        function = self._call(cu.cuModuleGetFunction, module, symbol.encode())
        threads = self._call(cu.cuFuncGetAttribute, names.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function)
        return function, threads, self._allow_shared_memory(function)

    def _allow_shared_memory(self, function: Any) -> int:
        """The limit belongs to the function, which plans of other sizes use too, so it is set as high as it goes."""
        cu, names = self._cu, self._cu.CUfunction_attribute
        static = self._call(cu.cuFuncGetAttribute, names.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function)
        room: int = self.shared_memory - static
        self._call(cu.cuFuncSetAttribute, function, names.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, room)
        return room

    def launch(
        self, function: Any, stream: int, grid: Sequence[int], block: Sequence[int], shared: int, data: Sequence[bytes]
    ) -> None:
        """Launch a result of `function` in three dimensions, with the bytes of each parameter."""
        table = (ctypes.c_char_p * len(data))(*data)
        self._call(self._cu.cuLaunchKernel, function, *grid, *block, shared, stream, ctypes.addressof(table), 0)
