// Gather and scatter. At each point of an iteration space, one word moves between a plain operand and the position
// that an index picks in the indexed operand. An index out of range moves nothing, and is reported in `fault`.
// A gather then stores zeros, so that its result never shows what the memory held before.
//
// The including source defines SCATTER, THREADS, UNROLL, Word, Index, Args, and exists(), which leaves out the points
// that fill up the last block of an axis.
#include "picks.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) move_indexed(const Args a) {
  const index_t first = index_t(blockIdx.x) * (THREADS * UNROLL) + index_t(threadIdx.x);
  Point at[UNROLL];
  Index indices[UNROLL];
  bool moves[UNROLL] = {};
#pragma unroll
  for (int u = 0; u < UNROLL; u++) {
    if (first + u * THREADS >= a.count) break;
    at[u].locate<0, RANK>(first + u * THREADS, a.extents, 1);
    moves[u] = exists(a, at[u]);
    if (moves[u]) indices[u] = a.index[position(at[u], a.index_strides)];
  }
  Word words[UNROLL];
  Word* targets[UNROLL] = {};
#pragma unroll
  for (int u = 0; u < UNROLL; u++) {
    if (!moves[u]) continue;
    const u64 k = from_front(indices[u], a.length);
    if (k >= u64(a.length)) {
      *a.fault = {i64(indices[u]), 1};
      if (!SCATTER) a.plain[position(at[u], a.plain_strides)] = {};
      continue;
    }
    Word* indexed = a.indexed + (position(at[u], a.indexed_strides) + index_t(k) * a.step);
    Word* plain = a.plain + position(at[u], a.plain_strides);
    words[u] = SCATTER ? *plain : *indexed;
    targets[u] = SCATTER ? indexed : plain;
  }
#pragma unroll
  for (int u = 0; u < UNROLL; u++)
    if (targets[u]) *targets[u] = words[u];
}
