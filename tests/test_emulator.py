"""The emulator catches the faults that it is there to catch."""

import ctypes
import struct
import types

import pytest

from baracuda_array._backends.cuda.driver import CudaError, Geometry

from .emulator import driver as emulation

pytestmark = pytest.mark.usefixtures("emulated")


def run(body):
    """Run one block of 64 threads on a buffer of 64 integers, and give those."""
    driver = emulation.EmulatedDriver()
    kernel = f"void k(Args a) {{ int t = threadIdx.x; {body} }}"
    source = f'#include "cuda.h"\nstruct Args {{ int* p; }};\n{kernel}\nEXPORT_KERNEL(k)'
    module = types.SimpleNamespace(handle=driver.load(emulation.compile_host(emulation.KERNEL_FLAGS, source)))
    address = driver.allocate(256, 0)
    driver.launcher(module, Geometry("k", (1, 1), 64), ctypes.create_string_buffer(8), struct.Struct("Q").pack_into)(
        0, [address]
    )
    driver.synchronize()
    return list((ctypes.c_int * 64).from_address(address))


def test_shuffles_and_barriers():
    exchange = "__shared__ int s[64]; s[t] = __shfl_xor_sync(~0u, t, 1); {} a.p[t] = s[63 - t];"
    wanted = [(63 - t) ^ 1 for t in range(64)]
    assert run(exchange.format("__syncthreads();")) == wanted
    assert run(exchange.format("")) != wanted


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("a.p[t + 1] = 0;", "illegal address"),
        ("*(long*)(a.p + 1) = 0;", "misaligned"),
        ("int few[2]; few[t] = 0;", "out of bounds"),
        ("if (t) __syncthreads();", "missed a barrier"),
        ("if (t) __shfl_xor_sync(~0u, t, 1);", "missed a shuffle"),
    ],
)
def test_faults(body, message):
    with pytest.raises(CudaError, match=message):
        run(body)
