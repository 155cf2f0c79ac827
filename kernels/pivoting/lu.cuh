// Both LU factors of each row-major matrix of a stack, with no exchange of rows.
//
// The including source defines TEAM, MAX_THREADS, STAGED, T, Real and Args.
#include "pivoting/team.cuh"

INLINE void eliminate(const Args& a, Matrix m) {
  const int columns = a.extents[0].length, rows = a.extents[1].length;
  // Neighbouring lanes take `1 << shift` elements of a row.
  const int shift = TEAM == 1 ? 0 : a.shift;
  for (int k = 0; k < minimum(rows, columns); k++) {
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
    if (team() < matrices_of_block(a)) eliminate(a, staged(a, team()));
    __syncthreads();
    for_staged(a, [&](index_t at, Matrix m, index_t i, index_t j) { a.factors[at] = m(i, j); });
  } else {
    const index_t size = a.extents[0].length * a.extents[1].length, start = blockIdx.x * size;
    for (index_t e = threadIdx.x; e < size; e += blockDim.x) a.factors[start + e] = a.a[start + e];
    __syncthreads();
    eliminate(a, {a.factors + start, a.extents[0].length, 1});
  }
}
