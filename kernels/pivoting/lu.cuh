// LU factors of a stack of row-major matrices of any shape, with or without partial pivoting, in LAPACK's conventions.
//
// The including source defines TEAM, MAX_THREADS, STAGED, PIVOTS, T, Real and Args.
#include "pivoting/team.cuh"

INLINE void eliminate(const Args& a, Matrix m, index_t number) {
  const int columns = a.extents[0].length, rows = a.extents[1].length, steps = minimum(rows, columns);
  // Neighbouring lanes take `1 << shift` elements of a row.
  const int shift = TEAM == 1 ? 0 : a.shift;
  for (int k = 0; k < steps; k++) {
    int chosen = k;
    if constexpr (PIVOTS) {
      ArgMax<Real> best = {-1, k};
      for (int i = k + lane(); i < rows; i += lanes()) best.add_later(size_of(m(i, k)), i);
      chosen = best_of_team(best).position;
      for (int j = lane(); j < columns && chosen != k; j += lanes()) {
        const T kept = m(k, j);
        m(k, j) = m(chosen, j), m(chosen, j) = kept;
      }
      team_barrier();
    }
    if (lane() == 0) a.pivots[number * steps + k] = chosen + 1;
    const T pivot = m(k, k);
    for (int i = k + 1 + lane(); i < rows; i += lanes())
      if (m(i, k) != T()) m(i, k) = m(i, k) / pivot;
    team_barrier();
    for (int j = k + 1 + (lane() & (1 << shift) - 1); j < columns; j += 1 << shift) {
      const T above = -m(k, j);
      for (int i = k + 1 + (lane() >> shift); i < rows; i += lanes() >> shift)
        m(i, j) = add_product(m(i, j), m(i, k), above);
    }
    team_barrier();
  }
}

extern "C" __global__ void __launch_bounds__(MAX_THREADS) lu(const Args a) {
  if constexpr (STAGED) {
    for_staged(a, [&](index_t at, Matrix m, index_t i, index_t j) { m(i, j) = a.a[at]; });
    __syncthreads();
    if (team() < matrices_of_block(a)) eliminate(a, staged(a, team()), first_matrix(a) + team());
    __syncthreads();
    for_staged(a, [&](index_t at, Matrix m, index_t i, index_t j) { a.factors[at] = m(i, j); });
  } else {
    const index_t size = a.extents[0].length * a.extents[1].length, start = blockIdx.x * size;
    for (index_t e = threadIdx.x; e < size; e += blockDim.x) a.factors[start + e] = a.a[start + e];
    __syncthreads();
    eliminate(a, {a.factors + start, a.extents[0].length, 1}, blockIdx.x);
  }
}
