// Sums of products of matrices with vectors, with the code that makes the vectors and that which follows the sums.
//
// The threads of a block share out the columns, HELD packs each, and keep their parts of the vectors in registers. The
// block goes through its `a.rows` rows, BATCH at a time, and its warps meet only at the end. Every block computes the
// vectors for itself while its first rows are on their way, and all get the same bits. In a graph a block can
// start before the previous kernel has ended, and asks for `a.ahead` rows meanwhile, so that the memory stays busy.
//
// The including source defines those constants, MAX_THREADS, MOST_ROWS, SUMS (for each row), ROUNDS (of
// reductions along the vectors), Args, and the structs and functions that matvec.py describes.
#include "warp.cuh"

constexpr int MAX_WARPS = MAX_THREADS / 32;

INLINE Point point(index_t row, int held) { return {{row, index_t(threadIdx.x + held * blockDim.x) * WIDTH}}; }
INLINE bool exists(const Args& a, int held) { return point(0, held).i[1] < a.packed_length; }

template <int P> INLINE void reduce_vectors(const Args& a, const Pack (&packs)[HELD], Common& common) {
  if constexpr (P < ROUNDS) {
    __shared__ Totals<P> parts[32];
    Totals<P> totals;
    totals.clear();
    EACH(h, HELD) if (exists(a, h)) accumulate(Pass<P>(), a, point(0, h), packs[h], common, totals);
    EACH(step, 5) totals.merge(shuffled(totals, 1 << step));
    if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = totals;
    __syncthreads();
    totals.clear();
    if (threadIdx.x % 32 < blockDim.x / 32) totals = parts[threadIdx.x % 32];
    EACH(step, 5) totals.merge(shuffled(totals, 1 << step));
    finish(Pass<P>(), a, point(0, 0), totals, common);
    reduce_vectors<P + 1>(a, packs, common);
  }
}

// The sum over the warp of `x[lane * COUNT / 32]`. Lanes swap halves, so there is about one shuffle for each sum.
template <int COUNT> INLINE f32 sum_one_of(const f32 (&x)[COUNT], u32 distance = 16) {
  if constexpr (COUNT == 1) {
    f32 total = x[0];
    EACH(step, 5) if (distance >> step) total += shuffled(total, distance >> step);
    return total;
  } else {
    const bool upper = threadIdx.x & distance;
    f32 kept[COUNT / 2];
    EACH(j, COUNT / 2) {
      const f32 low = x[j], high = x[j + COUNT / 2];
      kept[j] = (upper ? high : low) + shuffled(upper ? low : high, distance);
    }
    return sum_one_of(kept, distance / 2);
  }
}

// Past the last row it loads that one again.
INLINE void load_batch(const Args& a, index_t first, Matrices (&batch)[BATCH][HELD]) {
  EACH(h, HELD) if (exists(a, h))
    EACH(r, BATCH) load_matrices(a, point(first + r < a.height ? first + r : a.height - 1, h), batch[r][h]);
}

extern "C" __global__ void __launch_bounds__(MAX_THREADS, 1) matvec(const Args a) {
  __shared__ f32 parts[SUMS][MAX_WARPS][MOST_ROWS];
  const index_t top = index_t(blockIdx.x) * a.rows;
  const u32 rows = a.height - top < a.rows ? a.height - top : a.rows, lane = threadIdx.x % 32;
  const Point own = {{top + index_t(threadIdx.x), 0}};

  admit_next_kernel();
  if (blockIdx.x < a.early_blocks && threadIdx.x < rows && threadIdx.x < a.ahead) prefetch_row(a, own);
  await_previous_kernel();

  // The vectors' operands are asked for first, or they would queue behind the matrices.
  Pack packs[HELD];
  Matrices batch[BATCH][HELD];
  EACH(h, HELD) if (exists(a, h)) load_vectors(a, point(0, h), packs[h]);
  load_batch(a, top, batch);
  Common common;
  Row row;
  begin(a, own, common);
  if (threadIdx.x < rows) load_row(a, own, common, row);
  reduce_vectors<0>(a, packs, common);
  Vectors vectors[HELD];
  EACH(h, HELD) if (exists(a, h)) hold(a, point(0, h), packs[h], common, vectors[h], blockIdx.x == 0);
  if (blockIdx.x == 0 && threadIdx.x == 0) store_common(a, own, common);

#pragma unroll 1
  for (u32 first = 0; first < rows; first += BATCH) {
    f32 sums[SUMS][BATCH] = {};
    EACH(h, HELD) if (exists(a, h)) EACH(r, BATCH) multiply(a, batch[r][h], vectors[h], common, sums, r);
    if (first + BATCH < rows) load_batch(a, top + first + BATCH, batch);
    EACH(s, SUMS) {
      const f32 total = sum_one_of(sums[s]);
      if (lane % (32 / BATCH) == 0) parts[s][threadIdx.x / 32][first + lane / (32 / BATCH)] = total;
    }
  }
  __syncthreads();
  if (threadIdx.x >= rows) return;
  f32 sums[SUMS] = {};
#pragma unroll 8
  for (u32 warp = 0; warp < blockDim.x / 32; warp++) EACH(s, SUMS) sums[s] += parts[s][warp][threadIdx.x];
  finish_row(a, own, common, row, sums);
}
