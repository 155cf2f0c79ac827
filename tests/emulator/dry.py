"""A GPU of an H100's size that plans and launches, but compiles and runs nothing, so that arrays can have any size.

It checks what a driver would: the grid, the block, the cluster and the memory. Every copy to the host gives zeros.
"""

import itertools
import re
import types

from baracuda_array._backends.cuda.runtime.driver import CudaError

from .driver import EmulatedDriver, Event


class DryDriver(EmulatedDriver):
    index = 98
    granule, size_bits = 512, 5
    multiprocessors = 132
    cache_bytes = 50 << 20
    total_memory = 80 << 30

    def __init__(self):
        super().__init__()
        self.compiler = types.SimpleNamespace(identity="dry", compile=str.encode)
        self._addresses = itertools.count(1 << 40, 1 << 40)

    def enqueue(self, stream, work):
        self.batch.flush()

    def record(self, stream, *, timed=False):
        event = Event(stream)
        event.time = 0
        return event

    def allocate(self, nbytes, stream):
        if self._reserved + nbytes > self.total_memory:
            raise MemoryError("CUDA_ERROR_OUT_OF_MEMORY")
        address = next(self._addresses)
        self._blocks[address] = None, nbytes
        self._reserved += nbytes
        return address

    def free(self, address, stream):
        self._reserved -= self._blocks.pop(address)[1]

    def download(self, host, address, stream):
        host[:] = 0

    def load(self, binary):
        return binary

    def kernel(self, module, geometry):
        for blocks in re.findall(rb"#define CLUSTER (\d+)", module):
            self.check_cluster(int(blocks))
        return 0

    def launch_packed(self, function, stream, shape, data):
        blocks, layers, threads, shared = shape
        if not (0 < blocks < 2**31 and 0 < layers < 2**16 and 0 < threads <= 1024 and shared <= self.shared_memory):
            raise CudaError(f"CUDA_ERROR_INVALID_VALUE: {shape}")
