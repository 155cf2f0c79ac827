"""The emulated counterpart of the package's Driver.

Work waits on its stream until something needs it, or runs in a random order of streams, so a missing event gives a
wrong answer. Allocations are poisoned and end at a guard page. Under BARACUDA_TEST_UNWRITTEN=1 every load of a kernel
and every copy to the host also fails if it reads what nothing has written, as under compute-sanitizer's initcheck.
"""

import atexit
import collections
import ctypes
import functools
import hashlib
import importlib.util
import itertools
import math
import mmap
import os
import re
import struct
import subprocess
import tempfile
import threading
import time
import types
from pathlib import Path

import numpy as np

from baracuda_array._backends.cuda.runtime import compiler, user_kernels
from baracuda_array._backends.cuda.runtime.driver import CudaError
from baracuda_array._backends.cuda.runtime.kernel import C_TYPES
from baracuda_array._backends.cuda.runtime.launcher import Batch
from baracuda_array._backends.cuda.runtime.memory import PER_THREAD_STREAM
from baracuda_array._backends.cuda.vendor.cublas import CublasLt
from baracuda_array._backends.cuda.vendor.cudnn import CuDnn
from baracuda_array._core import dtypes
from baracuda_array._primitives.fft.cuda.cufft import CuFft
from baracuda_array._primitives.linalg.cuda.cusolver import CuSolver

from .blas import EmulatedBlas
from .dnn import EmulatedDnn
from .fft import EmulatedFft
from .solver import EmulatedSolver

HERE = Path(__file__).parent
FLAGS = ["-std=c++17", "-O0", "-w", "-pipe", "-fPIC", "-shared", "-fno-exceptions", "-fno-rtti", "-fno-strict-aliasing"]
KERNEL_FLAGS = [*FLAGS, "-ffp-contract=off", "-fwrapv", "-fsanitize=alignment,bounds", "-nostdlib", "-Wl,-Bsymbolic"]
#: These make every load call the hooks of unwritten.h.
UNWRITTEN_FLAGS = ["-fsanitize=kernel-address", "--param=asan-instrumentation-with-call-threshold=0"]
UNWRITTEN_FLAGS += [f"--param=asan-{part}=0" for part in ("instrument-writes", "stack", "globals")]
#: NaN in every floating dtype, like the usual poison, but unlike that no common integer.
UNWRITTEN_WORD = 0x7FF97FA5
CHECKS_UNWRITTEN = os.environ.get("BARACUDA_TEST_UNWRITTEN") == "1"
KERNEL_FLAGS += UNWRITTEN_FLAGS * CHECKS_UNWRITTEN
ARCHITECTURES = ("sm_80", "sm_90a")
HALVES = {C_TYPES[dtypes.float16], C_TYPES[dtypes.bfloat16]}
LIBC = ctypes.CDLL(None)
#: A stream runs its oldest work once this much is waiting.
BACKLOG = 64
CAPTURE_STREAM = 3


def compile_host(flags, source):
    with tempfile.TemporaryDirectory() as folder:
        command = ["g++", "-x", "c++", "-", *flags, f"-I{HERE}", "-o", f"{folder}/out.so"]
        done = subprocess.run(command, input=source, text=True, capture_output=True)
        if done.returncode:
            raise compiler.CompileError(f"{done.stderr}\n{source}")
        return Path(folder, "out.so").read_bytes()


def _load(binary, mode=ctypes.RTLD_LOCAL):
    # The loader knows a library by its path, so equal paths must mean equal contents.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, hashlib.sha256(binary).hexdigest() + ".so")
        path.write_bytes(binary)
        return ctypes.PyDLL(str(path), mode)


@functools.cache
def _runtime():
    flags = [*FLAGS, "-O2", "-U_FORTIFY_SOURCE", "-fcf-protection=none", "-Wl,--no-as-needed", "-lm"]
    flags.append(f"-DUNWRITTEN_WORD={UNWRITTEN_WORD}")
    library = _load(compile_host(flags, (HERE / "runtime.cpp").read_text()), ctypes.RTLD_GLOBAL)
    library.launch.restype = ctypes.c_char_p
    library.launch.argtypes = [ctypes.c_void_p, *[ctypes.c_uint] * 4, ctypes.c_char_p, ctypes.c_size_t]
    return library


def _run_kernel(label, entry, shape, data):
    if failure := _runtime().launch(entry, *shape, data, len(data)):
        raise CudaError(f"{label}: {failure.decode()}")


def _with_includes(source):
    """`source` and every header that it can reach."""
    return source + b"".join(compiler.included_headers(source).values()).decode()


def _features(source):
    """Each name that a source uses and each of its switches, paired with its headers and its 16-bit floats."""
    switches = re.findall(r"#define \w+ [01]$|typedef \w+ index_t", source, re.MULTILINE)
    words = {*re.findall(r"\b[A-Za-z_]\w{2,}", source), *switches}
    setting = (*re.findall(r'#include "(.+)"', source), *sorted(words & HALVES))
    return {(setting, word) for word in words if not re.fullmatch(r"[a-z]\d+", word)}


class HostCompiler:
    """Builds a kernel for the host. Where NVRTC is installed, the kernel must also compile for real GPUs."""

    def __init__(self):
        installed = importlib.util.find_spec("cuda") is not None
        self.real = [compiler.Nvrtc(architecture) for architecture in ARCHITECTURES if installed]
        self._known = set()
        self.identity = repr([KERNEL_FLAGS, *(path.read_text() for path in sorted(HERE.glob("*.h")))])

    def _check(self, source):
        """Nothing runs these binaries, so they are made in haste, and only for a kernel that has something new."""
        hopper, included = self.real[-1], compiler.included_headers(source)
        hasty = source, (*compiler.OPTIONS, "--Ofast-compile=mid"), included
        if re.search(r"#define (CLUSTER [2-8]|WARP_GROUPS 1)", source):
            hopper.build(*hasty)
        elif (features := _features(source)) <= self._known:
            hopper.build(source, (*compiler.OPTIONS, "--fdevice-syntax-only"), included)
        else:
            for nvrtc in self.real:
                nvrtc.build(*hasty)
            self._known |= features

    def compile(self, source):
        if self.real:
            self._check(source)
        entries = re.findall(r"(CLUSTERED )?__launch_bounds__\([^()]+\) (\w+)\(", _with_includes(source))
        exports = "".join(
            f"EXPORT_CLUSTERS({name}, {'CLUSTER' if clustered else 1})\n"
            for name, clustered in {name: clustered for clustered, name in entries}.items()
        )
        exports = "#define Args Table\n" * ("fused/table.cuh" in source) + exports
        folders = [f"-I{compiler.kernel_directory() / name}" for name in ("", "include")]
        return compile_host([*KERNEL_FLAGS, *folders, "-lgcc"], f'#include "cuda.h"\n{source}{exports}')

    def build(self, source, options, included, names):
        """A user's kernel, the first of `names`. The symbols are NVRTC's, so its account of the parameters is used."""
        symbols = [nvrtc.build(source, options, included, names)[1] for nvrtc in self.real][-1]
        source = source.replace(user_kernels.PRELUDE, '#include "user_kernel.h"\n')
        source = re.sub(r"extern __shared__ ([\w ]+) (\w+)\[\];", r"\1*& \2 = (\1*&)dynamic_shared_memory;", source)
        flags = [*KERNEL_FLAGS, *(option for option in options if option.startswith(("-D", "-I"))), "-lgcc"]
        return compile_host(flags, f"{source}EXPORT_USER_KERNEL({symbols[0]}, {names[0]})"), symbols


class Entry(ctypes.Structure):
    """The start of that of cuda.h."""

    _fields_ = (("call_and_memory", ctypes.c_void_p * 4), ("cluster", ctypes.c_uint))


class Event:
    def __init__(self, stream):
        self.stream, self.time = stream, None


class EmulatedDriver:
    index = 99
    #: A block ends where its array does.
    granule, size_bits = 16, 62
    #: Every launch comes to `launch_packed`.
    thread, launch_entry = types.SimpleNamespace(direct=False), 0
    #: Few, so that small arrays take the paths that large ones take on a real GPU.
    multiprocessors = 2
    cache_bytes = 384 << 10
    shared_memory = 227 << 10
    #: As on Hopper. A test sets fewer for a slice of one, and 1 for older GPUs.
    largest_cluster = 8
    #: A test sets another for the plans of GPUs without wgmma.
    architecture = "sm_90a"
    total_memory = 1 << 30
    closed = False
    checks_unwritten = CHECKS_UNWRITTEN
    #: A test sets it, and copies then read ordinary host memory when their turn comes.
    reads_late = False
    #: A test sets a `random.Random`, which lets the streams run ahead of each other in its own order.
    chance = None

    def __init__(self):
        _runtime()  # Kernels load on several threads, which must not each load a runtime of their own.
        self.compiler = HostCompiler()
        twins = {CublasLt: EmulatedBlas, CuDnn: EmulatedDnn, CuFft: EmulatedFft, CuSolver: EmulatedSolver}
        self.libraries = {kind: twin(self.enqueue) for kind, twin in twins.items()}
        self._streams = {0: collections.deque(), PER_THREAD_STREAM: collections.deque()}
        self._handles = itertools.count(0x1000, 0x10)
        self._blocks = {}
        self.page_locked = {}
        self._reserved = 0
        self._lock = threading.RLock()
        self._running = False
        self.batch = Batch(self._lock)
        atexit.register(setattr, self, "closed", True)

    def describe(self):
        return {"GPU": "emulated"}

    # Streams and events

    def enqueue(self, stream, work):
        if stream == CAPTURE_STREAM:
            self._captured.append(work)
            return
        self.batch.flush()
        with self._lock:
            self._streams[stream].append(work)
            # The garbage collector can free a block in the middle of running some work.
            if not self._running:
                self._run(stream, lambda: len(self._streams[stream]) <= BACKLOG)
                if self.chance:
                    self._run(self.chance.choice(list(self._streams)), lambda: self.chance.random() < 0.6)

    def _run(self, stream, enough):
        with self._lock:
            outer, self._running = self._running, True
            try:
                waiting = self._streams.get(stream)
                while waiting and not enough():
                    waiting.popleft()()
            finally:
                self._running = outer

    def create_stream(self):
        handle = next(self._handles)
        self._streams[handle] = collections.deque()
        return handle

    def destroy_stream(self, stream):
        self.batch.flush()
        if not self._running:
            self.synchronize(stream)
            del self._streams[stream]

    def owns_stream(self, stream):
        return stream in self._streams

    def synchronize(self, stream=None):
        self.batch.flush()
        for handle in list(self._streams) if stream is None else [stream]:
            self._run(handle, lambda: False)

    def record(self, stream, *, timed=False):
        if stream not in self._streams:
            raise CudaError("CUDA_ERROR_INVALID_HANDLE")
        event = Event(stream)
        self.enqueue(stream, lambda: setattr(event, "time", time.perf_counter()))
        return event

    def finish(self, event):
        self._run(event.stream, lambda: self.reached(event))

    def wait(self, stream, event):
        if stream not in self._streams:
            raise CudaError("CUDA_ERROR_INVALID_HANDLE")
        self.enqueue(stream, lambda: self.finish(event))

    def reached(self, event):
        return event.time is not None

    def seconds(self, start, end):
        self.finish(end)
        return end.time - start.time

    def destroy_event(self, event):
        pass

    # Memory

    def allocate(self, nbytes, stream):
        with self._lock:
            if self._reserved + nbytes > self.total_memory:
                raise MemoryError("CUDA_ERROR_OUT_OF_MEMORY")
            span = nbytes + -nbytes % mmap.PAGESIZE
            block = mmap.mmap(-1, span + mmap.PAGESIZE)
            start = ctypes.addressof(ctypes.c_char.from_buffer(block))
            np.frombuffer(block, np.uint32, span // 4)[:] = UNWRITTEN_WORD if self.checks_unwritten else 0xFFFFFFFF
            LIBC.mprotect(ctypes.c_void_p(start + span), ctypes.c_size_t(mmap.PAGESIZE), 0)
            self._blocks[start + span - nbytes] = block, nbytes
            self._reserved += nbytes
            return start + span - nbytes

    def free(self, address, stream):
        def unmap():
            block, nbytes = self._blocks.pop(address)
            self._reserved -= nbytes
            block.close()

        self.enqueue(stream, unmap)

    def device_of(self, address):
        held = any(0 <= address - start < nbytes for start, (_, nbytes) in list(self._blocks.items()))
        return self.index if held else None

    def reserved(self):
        return self._reserved

    def trim(self):
        pass

    def upload(self, address, host, nbytes, stream):
        source = host if self.reads_late or self.is_page_locked(host) else ctypes.string_at(host, nbytes)
        self.enqueue(stream, lambda: ctypes.memmove(address, source, nbytes))

    def start_download(self, host, address, nbytes, stream):
        self.enqueue(stream, lambda: self._copy_to_host(host, address, nbytes))

    def download(self, host, address, stream):
        self.enqueue(stream, lambda: self._copy_to_host(host.ctypes.data, address, host.nbytes))
        self.synchronize(stream)

    def _copy_to_host(self, host, address, nbytes):
        if self.checks_unwritten and struct.pack("I", UNWRITTEN_WORD) in ctypes.string_at(address, nbytes):
            raise CudaError("copy of memory that nothing has written")
        ctypes.memmove(host, address, nbytes)

    def allocate_page_locked(self, nbytes):
        block = ctypes.create_string_buffer(nbytes)
        self.page_locked[ctypes.addressof(block)] = block
        return ctypes.addressof(block)

    def free_page_locked(self, host):
        del self.page_locked[host]

    def is_page_locked(self, host):
        return host in self.page_locked

    # Graphs

    def capture(self, work):
        self.batch.flush()
        self._captured = []
        work(CAPTURE_STREAM)
        return self._captured

    def launch_graph(self, graph, stream):
        for work in graph:
            self.enqueue(stream, work)

    def destroy_graph(self, graph):
        pass

    # Kernels

    def load(self, binary):
        return _load(binary)

    def unload(self, module):
        pass

    def check_cluster(self, blocks):
        if blocks > self.largest_cluster:
            raise CudaError("CUDA_ERROR_INVALID_CLUSTER_SIZE")

    def kernel(self, module, geometry):
        entry = self.function(module, geometry.entry)[0]
        self.check_cluster(Entry.from_address(entry.value).cluster)
        return geometry.entry, entry.value

    def launch_packed(self, function, stream, shape, data):
        self.enqueue(stream, functools.partial(_run_kernel, (function[0], *shape), function[1], tuple(shape), data))

    def function(self, module, symbol):
        return ctypes.cast(getattr(module, f"entry_{symbol}"), ctypes.c_void_p), 1024, self.shared_memory

    def launch(self, function, stream, grid, block, shared, data):
        shape, packed = (math.prod(grid), 1, math.prod(block), shared), struct.pack("6I", *grid, *block)
        self.enqueue(stream, functools.partial(_run_kernel, (grid, block), function, shape, b"".join([packed, *data])))
