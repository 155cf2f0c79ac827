"""The wrappers of kernels/gemm/tensor_cores.cuh mean the same on a GPU as their twins do in the emulator."""

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array._backends import devices
from baracuda_array._backends.cuda.runtime import kernel
from baracuda_array._backends.cuda.runtime.driver import Geometry
from tests.support import noise

#: 16 x 16 products of rows of 32 bytes. The last row of `a` is replaced by zeros.
PRODUCT = """
extern "C" __global__ void __launch_bounds__(32) product(const Args p) {
  __shared__ __align__(16) u8 left[512], right[512];
  const int lane = threadIdx.x;
  start_copy_or_zeros(left + 16 * lane, p.a + 16 * lane, lane < 30);
  start_copy(right + 16 * lane, p.b + 16 * lane);
  close_copies();
  await_copies<0>();
  __syncwarp();
  u32 a[4], b[4];
  load_fragments(a, left + lane % 16 * 32 + lane / 16 * 16);
  if (FLIPPED) load_fragments<true>(b, right + lane % 16 * 32 + lane / 16 * 16);
  else load_fragments(b, right + (lane % 8 + lane / 16 * 8) * 32 + lane / 8 % 2 * 16);
  EACH(half, 2) {
    f32 sums[4] = {};
    multiply_add<T>(sums, a, b[2 * half], b[2 * half + 1]);
    EACH(i, 4) p.sums[(lane / 4 + i / 2 * 8) * 16 + half * 8 + lane % 4 * 2 + i % 2] = sums[i];
  }
}"""


@pytest.mark.parametrize(("dtype", "flipped"), [(xp.float16, False), (xp.bfloat16, True), (xp.float32, False)])
def test_a_warp_multiplies_matrices(gpu, dtype, flipped):
    driver = devices.opened[str(gpu)].driver
    a, b = (noise((16, 32 // dtype.itemsize), xp.int8, seed).astype(dtype) for seed in (0, 1))
    arguments = kernel.Arguments(wide=False)
    arguments.pointers("const u8* a", "const u8* b", "f32* sums")
    head = ['#include "gemm/tensor_cores.cuh"', f"#define FLIPPED {int(flipped)}", *kernel.typedefs(T=dtype)]
    source = "\n".join([*head, arguments.declaration(), PRODUCT, ""])
    sums, stream = np.empty((16, 16), np.float32), driver.create_stream()
    addresses = [driver.allocate(1024, stream) for _ in range(3)]
    for address, host in zip(addresses, (a, b), strict=False):
        driver.upload(address, host.ctypes.data, host.nbytes, stream)
    kernel.executable(driver, "product", source, arguments, [Geometry("product", (1, 1), 32)]).run(stream, addresses)
    driver.download(sums.ravel().view(np.uint8), addresses[2], stream)
    for address in addresses:
        driver.free(address, stream)
    driver.destroy_stream(stream)
    a[-1] = 0
    np.testing.assert_array_equal(sums, a.astype(float) @ (b if flipped else b.T).astype(float))
