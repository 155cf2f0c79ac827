// A copy between MEMBERS separate runs of elements and one woven run, in which they take turns. A thread moves UNROLL
// packs, each WIDTH elements of every member, so that both sides are accessed in wide words and indices are worked out
// once for many elements.
//
// The including source defines those names, WEAVES (whether the source is the separate side), WOVEN_BYTES (the size of
// one access of the woven side), THREADS, T and Args. The packs run along the last axis.

union Woven {
  typedef Words<WOVEN_BYTES> Word;
  static constexpr int COUNT = sizeof(T) * WIDTH * MEMBERS / WOVEN_BYTES;
  T at[WIDTH][MEMBERS];
  Word words[COUNT];
};

extern "C" __global__ void __launch_bounds__(THREADS) interleave(const Args a) {
  const index_t first = index_t(blockIdx.x) * (THREADS * UNROLL) + index_t(threadIdx.x);
  index_t targets[UNROLL];
  Woven woven[UNROLL];
  Vector<T> runs[UNROLL][MEMBERS];
#pragma unroll
  for (int u = 0; u < UNROLL; u++) {
    index_t pack = minimum<index_t>(first + u * THREADS, a.packs - 1), from = 0, to = 0;
#pragma unroll
    for (int axis = RANK - 1; axis >= 0; axis--) {
      const index_t i = axis ? a.extents[axis].peel(pack) : pack;
      from += i * a.source_strides[axis];
      to += i * a.result_strides[axis];
    }
    targets[u] = to;
    if constexpr (WEAVES) {
#pragma unroll
      for (int m = 0; m < MEMBERS; m++) load_vector(runs[u][m], a.source + (from + a.members[m]), {0, WIDTH});
    } else {
#pragma unroll
      for (int w = 0; w < Woven::COUNT; w++)
        woven[u].words[w] = reinterpret_cast<const Woven::Word*>(a.source + from)[w];
    }
  }
#pragma unroll
  for (int u = 0; u < UNROLL; u++) {
    if (first + u * THREADS >= a.packs) break;
#pragma unroll
    for (int m = 0; m < MEMBERS; m++) {
#pragma unroll
      for (int j = 0; j < WIDTH; j++) {
        if constexpr (WEAVES) woven[u].at[j][m] = runs[u][m].at[j];
        else runs[u][m].at[j] = woven[u].at[j][m];
      }
      if constexpr (!WEAVES) store_vector(a.result + (targets[u] + a.members[m]), runs[u][m], {0, WIDTH});
    }
    if constexpr (WEAVES) {
#pragma unroll
      for (int w = 0; w < Woven::COUNT; w++)
        reinterpret_cast<Woven::Word*>(a.result + targets[u])[w] = woven[u].words[w];
    }
  }
}
