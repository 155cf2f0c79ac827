// A map: each thread loads UNROLL packs, so that their loads overlap, and then computes and stores them.
//
// The including source defines THREADS, UNROLL, Args, Pack, load() and compute().

extern "C" __global__ void __launch_bounds__(THREADS) map(const Args a) {
  const index_t first = index_t(blockIdx.x) * (THREADS * UNROLL) + index_t(threadIdx.x);
  Point at[UNROLL];
  Pack packs[UNROLL];
#pragma unroll
  for (int u = 0; u < UNROLL; u++) {
    if (first + u * THREADS >= a.packs) break;
    at[u].locate<0, RANK>(first + u * THREADS, a.extents, a.packed_length);
    load(a, at[u], packs[u]);
  }
#pragma unroll
  for (int u = 0; u < UNROLL; u++) {
    if (first + u * THREADS >= a.packs) break;
    compute(a, at[u], packs[u]);
  }
}
