"""PyTorch, CuPy and JAX behind one interface, with streams that can be made slow."""

import contextlib
import functools
import importlib

import numpy as np

import baracuda_array as xp
from baracuda_array._backends import devices
from baracuda_array._backends.cuda.runtime import kernel
from baracuda_array._backends.cuda.runtime.driver import Geometry

#: About 25 ms, which is hundreds of times what an exchange takes.
SPIN = 'extern "C" __global__ void spin(long long) { for (auto t = clock64(); clock64() - t < 50000000;) {} }'


@functools.cache
def _spin():
    arguments = kernel.Arguments(wide=True)
    arguments.index("unused", 0)
    return kernel.executable(
        devices.opened["cuda:0"].driver, "spin", SPIN, arguments, [Geometry("spin", (1, 1), 1)]
    ).run


def delay(handle):
    """Keep a stream of the real GPU busy."""
    _spin()(handle, ())


def delay_ours():
    """Keep busy the stream on which new arrays are made."""
    if xp.Device() != xp.Device("cpu"):
        delay(xp.empty(1).stream.__cuda_stream__()[1])


class Peer:
    writable = True

    def __init__(self):
        self.on_gpu = xp.Device() != xp.Device("cpu")
        self.library = importlib.import_module(self.module)

    def take(self, x):
        return self.library.from_dlpack(x)

    def late(self, array):
        """An equal array, whose elements are not there until a while after this returns."""
        result = self.library.zeros_like(array)
        if self.on_gpu:
            delay(self.current_stream())
        result += array
        return result


class Torch(Peer):
    module = "torch"

    def make(self, host):
        return self.take(xp.asarray(host, copy=True)).clone()

    def read(self, tensor):
        half = tensor.dtype == self.library.bfloat16
        return tensor.float().cpu().numpy().astype(xp.bfloat16) if half else tensor.cpu().numpy()

    def address(self, tensor):
        return tensor.data_ptr()

    def current_stream(self):
        return self.library.cuda.current_stream().cuda_stream

    def new_stream(self):
        return self.library.cuda.stream(self.library.cuda.Stream()) if self.on_gpu else contextlib.nullcontext()


class CuPy(Peer):
    module = "cupy"

    def make(self, host):
        return self.library.asarray(host)

    def read(self, array):
        return array.get()

    def address(self, array):
        return array.data.ptr

    def current_stream(self):
        return self.library.cuda.get_current_stream().ptr

    def new_stream(self):
        return self.library.cuda.Stream(non_blocking=True)


class Jax(Peer):
    """Its streams are its own, and are never the default one."""

    module, writable = "jax.numpy", False

    def make(self, host):
        return self.library.array(host)

    def read(self, array):
        return np.array(array)

    def address(self, array):
        return array.unsafe_buffer_pointer()

    def new_stream(self):
        return contextlib.nullcontext()

    def late(self, array):
        return self._after_products(array, self.library.ones((4096 if self.on_gpu else 256,) * 2, np.float32))

    @functools.cached_property
    def _after_products(self):
        def run(array, ones):
            for _ in range(40):
                ones = ones @ ones / len(ones)
            return array * ones[0, 0].astype(array.dtype)

        return importlib.import_module("jax").jit(run)
