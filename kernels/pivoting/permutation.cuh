// The permutations that lists of exchanges make. A thread takes a list, and works in shared memory if STAGED.
//
// A pivot that is out of range exchanges nothing. The including source defines MAX_THREADS, STAGED and Args.

extern "C" __global__ void __launch_bounds__(MAX_THREADS) permutation(const Args a) {
  const index_t first = index_t(blockIdx.x) * a.per_block, count = minimum(a.per_block, a.batch - first);
  const index_t size = a.extents[0].length;
  i32 *results = a.permutations + first * size, *slots = STAGED ? dynamic_shared<i32>() : results;
  for (index_t e = threadIdx.x; e < count * size; e += blockDim.x) {
    index_t number = e;
    const index_t i = a.extents[0].peel(number);
    slots[number * a.slot + i] = i;
  }
  __syncthreads();
  if (threadIdx.x < count) {
    i32* order = slots + threadIdx.x * a.slot;
    const i32* __restrict__ pivots = a.pivots + (first + threadIdx.x) * a.steps;
#pragma unroll 8
    for (index_t k = 0; k < a.steps; k++) {
      const index_t other = u32(pivots[k]) < size ? pivots[k] : k;
      const i32 kept = order[k];
      order[k] = order[other], order[other] = kept;
    }
  }
  __syncthreads();
  for (index_t e = threadIdx.x; STAGED && e < count * size; e += blockDim.x) {
    index_t number = e;
    const index_t i = a.extents[0].peel(number);
    results[e] = slots[number * a.slot + i];
  }
}
