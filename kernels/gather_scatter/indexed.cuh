// Gather and scatter. At each point of an iteration space, one word moves between a plain operand and the position
// that an index picks in the indexed operand. An index out of range moves nothing, and is reported in `fault`.
// A gather then stores zeros, so that its result never shows what the memory held before.
// An ORDERED scatter leaves out the picks that gather_scatter/last_pick.cuh has marked as beaten.
//
// The including source defines SCATTER, ORDERED, THREADS, UNROLL, Word, Index, Args, and exists(), which leaves out the
// points that fill up the last block of an axis.
#include "gather_scatter/picks.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) move_indexed(const Args a) {
  const index_t first = index_t(blockIdx.x) * (THREADS * UNROLL) + index_t(threadIdx.x);
  Index indices[UNROLL];
  index_t indexed[UNROLL], plain[UNROLL];
  bool moves[UNROLL];
#if ORDERED
  const bool repeats = *reinterpret_cast<const u32*>(a.scratch);
#endif
  EACH(u, UNROLL) {
    Point at;
    at.locate<0, RANK>(first + u * THREADS, a.extents, 1);
    moves[u] = first + u * THREADS < a.count && exists(a, at);
    if (!moves[u]) continue;
    const index_t pick = position(at, a.index_strides);
    indices[u] = a.index[pick];
#if ORDERED
    if (repeats && a.scratch[BEATEN_START + pick]) moves[u] = false;
#endif
    indexed[u] = position(at, a.indexed_strides), plain[u] = position(at, a.plain_strides);
  }
  Word words[UNROLL] = {};
  EACH(u, UNROLL) {
    if (!moves[u]) continue;
    const u64 k = from_front(indices[u], a.length);
    if (k < u64(a.length)) {
      indexed[u] += index_t(k) * a.step;
      words[u] = SCATTER ? a.plain[plain[u]] : a.indexed[indexed[u]];
    } else {
      *a.fault = {i64(indices[u]), 1};
      moves[u] = !SCATTER;
    }
  }
  EACH(u, UNROLL) if (moves[u]) (SCATTER ? a.indexed[indexed[u]] : a.plain[plain[u]]) = words[u];
}
