// Copies several blocks of memory in one launch, with a layer of the grid for each.
//
// The including source defines THREADS and MOST_COPIES.

struct alignas(16) Sixteen {
  unsigned long long low, high;
};

struct Args {
  struct {
    Sixteen* to;
    const Sixteen* from;
  } ends[MOST_COPIES];
  int counts[MOST_COPIES];
};

extern "C" __global__ void __launch_bounds__(THREADS) copy_blocks(const Args a) {
  Sixteen* __restrict__ to = a.ends[blockIdx.y].to;
  const Sixteen* __restrict__ from = a.ends[blockIdx.y].from;
  const int count = a.counts[blockIdx.y];
#pragma unroll 4
  for (int i = blockIdx.x * THREADS + threadIdx.x; i < count; i += gridDim.x * THREADS) to[i] = from[i];
}
