// The address of each matrix of a stack, which is how the vendor's batched routines take it.
//
// The including source defines THREADS and Args.

extern "C" __global__ void __launch_bounds__(THREADS) address_table(const Args a) {
  const index_t i = index_t(blockIdx.x) * THREADS + threadIdx.x;
  if (i < a.count) a.table[i] = a.first + i * a.step;
}
