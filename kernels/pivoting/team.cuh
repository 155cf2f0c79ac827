// A team of threads for each matrix of a dense stack, and the way of the matrices through shared memory.
//
// TEAM is 1 for a thread, 32 for a warp, or 0 for a whole block. A block takes `per_block` matrices, each in a `slot` of
// so many elements, with its rows `pitch` apart. `extents` are the columns and the rows.
#pragma once
#include "linalg/scalars.cuh"
#include "warp.cuh"

INLINE int lane() { return TEAM ? threadIdx.x % (TEAM + !TEAM) : threadIdx.x; }
INLINE int lanes() { return TEAM ? TEAM : blockDim.x; }
INLINE int team() { return TEAM ? threadIdx.x / (TEAM + !TEAM) : 0; }

INLINE void team_barrier() {
  if constexpr (TEAM == 0) __syncthreads();
  else if constexpr (TEAM == 32) __syncwarp();
}

__shared__ ArgMax<Real> of_warps[32];

// The best of the team's candidates for a pivot. It is a barrier too.
INLINE ArgMax<Real> best_of_team(ArgMax<Real> best) {
  if constexpr (TEAM != 1) merge_neighbours(best, lanes(), of_warps);
  if (lanes() <= 32) team_barrier();
  return best;
}

struct Matrix {
  T* at;
  index_t down, along;
  INLINE T& operator()(index_t i, index_t j) const { return at[i * down + j * along]; }
};

INLINE index_t first_matrix(const Args& a) { return index_t(blockIdx.x) * a.per_block; }
INLINE int matrices_of_block(const Args& a) { return minimum(a.per_block, a.batch - first_matrix(a)); }
INLINE Matrix staged(const Args& a, index_t number) { return {dynamic_shared<T>() + number * a.slot, a.pitch, 1}; }

// Calls visit(offset in the stack, staged matrix, slow index, fast index) for each element of the block's matrices.
template <class Visit> INLINE void for_staged(const Args& a, Visit visit) {
  const index_t size = a.extents[0].length * a.extents[1].length, count = matrices_of_block(a) * size;
#pragma unroll 4
  for (index_t e = threadIdx.x; e < count; e += blockDim.x) {
    index_t number = e;
    const index_t fast = a.extents[0].peel(number), slow = a.extents[1].peel(number);
    visit(first_matrix(a) * size + e, staged(a, number), slow, fast);
  }
}
