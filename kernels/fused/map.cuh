// A map: each thread loads UNROLL packs, so that their loads overlap, and then computes and stores them.
//
// The including source defines THREADS, UNROLL, Args, Pack, load() and compute(). If it is EDGED, those two are
// right only where is_interior(), and compute_edge() does one element of any other pack.

extern "C" __global__ void __launch_bounds__(THREADS) map(const Args a) {
  const index_t first = index_t(blockIdx.x) * (THREADS * UNROLL) + index_t(threadIdx.x);
  Point at[UNROLL];
  Pack packs[UNROLL];
  u32 edges = 0;  // a bit for each of this thread's packs
#pragma unroll
  for (int u = 0; u < UNROLL; u++) {
    if (first + u * THREADS >= a.packs) break;
    at[u].locate<0, RANK>(first + u * THREADS, a.extents, a.packed_length);
#if EDGED
    edges |= u32(!is_interior(a, at[u])) << u;
#endif
    if (!(edges >> u & 1)) load(a, at[u], packs[u]);
  }
#pragma unroll
  for (int u = 0; u < UNROLL; u++) {
    if (first + u * THREADS >= a.packs) break;
    if (!(edges >> u & 1)) compute(a, at[u], packs[u]);
  }
#if EDGED
#pragma unroll 1
  for (index_t pack = first; edges; edges >>= 1, pack += THREADS) {
    if (!(edges & 1)) continue;
    Point element;
    element.locate<0, RANK>(pack, a.extents, a.packed_length);
#pragma unroll 1
    for (int left = element.count; left; left--, element.i[PACKED_AXIS]++) compute_edge(a, element);
  }
#endif
}
