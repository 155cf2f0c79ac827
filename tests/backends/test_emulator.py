"""The emulator catches the faults that it is there to catch."""

import ctypes
import struct

import pytest

from baracuda_array._backends.cuda.runtime.driver import CudaError, Geometry
from tests.emulator import driver as emulation

pytestmark = pytest.mark.usefixtures("emulated")


def run(body, blocks=1, flags=()):
    """Run one cluster of blocks of 64 threads on a buffer of 64 integers, and give those."""
    driver = emulation.EmulatedDriver()
    kernel = f"void k(Args a) {{ int t = threadIdx.x; {body} }}"
    source = f'#include "cuda.h"\nstruct Args {{ int* p; }};\n{kernel}\nEXPORT_CLUSTERS(k, {blocks})'
    binary = emulation.compile_host([*emulation.KERNEL_FLAGS, *flags], source)
    function, address = driver.kernel(driver.load(binary), Geometry("k", (blocks, 1), 64)), driver.allocate(256, 0)
    driver.launch_packed(function, 0, (blocks, 1, 64, 0), struct.pack("Q", address))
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
        ("unsigned to[4]; load_matrices(to, a.p, false);", "illegal address in shared memory"),
        ("__shared__ __align__(16) int s[4]; start_copy_or_zeros(s, a.p + 64, false);", "illegal address"),
    ],
)
def test_faults(body, message):
    with pytest.raises(CudaError, match=message):
        run(body)


def test_reading_what_nothing_has_written_can_be_made_a_fault(monkeypatch):
    monkeypatch.setattr(emulation.EmulatedDriver, "checks_unwritten", True)
    body = "if (t < {}) a.p[t] = t; __syncthreads(); a.p[t] += 1;"
    assert run(body.format(64), flags=emulation.UNWRITTEN_FLAGS) == list(range(1, 65))
    with pytest.raises(CudaError, match=r"nothing has written in block \(0, 0\), thread 63"):
        run(body.format(63), flags=emulation.UNWRITTEN_FLAGS)


def test_a_copy_arrives_only_when_it_is_waited_for():
    copy = """__shared__ __align__(16) int s[64]; a.p[t] = t; __syncthreads();
        if (t < 16) start_copy(s + 4 * t, a.p + 4 * t);
        close_copies(); finish_copies({}); __syncthreads(); a.p[t] = s[63 - t];"""
    assert run(copy.format(0)) == list(range(63, -1, -1))
    assert run(copy.format(1)) == [-1] * 64


def test_the_blocks_of_a_cluster_reach_each_other():
    meet = "arrive_at_cluster(); cluster_wait();"
    send = """__shared__ int s[64]; int b = blockIdx.x; {} *(int*)in_block(s + t, 1 - b) = b + 5;
        {} if (t % 2 == b) a.p[t] = s[t];"""
    assert run(send.format(meet, meet), 2) == [6, 5] * 32
    with pytest.raises(CudaError, match="not running"):
        run(send.format("", meet), 2)
    with pytest.raises(CudaError, match="part of a cluster missed a barrier"):
        run(f"if (blockIdx.x) {{ {meet} }}", 2)
