// Products of many small matrices. A block takes MATRICES of them through shared memory, where a thread computes a
// patch of PATCH_ROWS by PATCH_COLUMNS elements of one.
//
// The including source defines those, ROWS, COLUMNS, INNER, THREADS, T and Args; and for each operand how it LIES, and
// whether ONE matrix serves the whole stack.
#include "linalg/staging.cuh"

typedef decltype(widen(T())) Wide;
constexpr int DOWN = (ROWS + PATCH_ROWS - 1) / PATCH_ROWS, ALONG = (COLUMNS + PATCH_COLUMNS - 1) / PATCH_COLUMNS;

template <class U> INLINE U add_product(U sum, U x, U y) {
  if constexpr (is_float<U>) return fma(x, y, sum);
  else return plus(sum, times(x, y));
}

extern "C" __global__ void __launch_bounds__(THREADS) small_stacks(const Args p) {
  // Where threads share a matrix, an odd pitch keeps its rows in different banks.
  __shared__ Staged<T, ONE_A ? 1 : MATRICES, ROWS, INNER, INNER | (DOWN > 1)> a;
  __shared__ Staged<T, ONE_B ? 1 : MATRICES, INNER, COLUMNS> b;
  __shared__ Staged<T, MATRICES, ROWS, COLUMNS, COLUMNS | (DOWN > 1)> c;
  const index_t first = index_t(blockIdx.x) * MATRICES;
  const u32 count = p.batch - first < MATRICES ? p.batch - first : MATRICES;
  a.read<A_LIES>(p.a + first * p.a_strides[0], p.a_strides, ONE_A ? 1 : count);
  b.read<B_LIES>(p.b + first * p.b_strides[0], p.b_strides, ONE_B ? 1 : count);
  __syncthreads();
#pragma unroll 1
  for (u32 patch = threadIdx.x; patch < count * DOWN * ALONG; patch += THREADS) {
    const int matrix = patch / (DOWN * ALONG), top = patch / ALONG % DOWN, left = patch % ALONG;
    const auto has = [&](int i, int j) {
      return (ROWS % PATCH_ROWS == 0 || top + i * DOWN < ROWS) &&
             (COLUMNS % PATCH_COLUMNS == 0 || left + j * ALONG < COLUMNS);
    };
    Wide sums[PATCH_ROWS][PATCH_COLUMNS] = {};
#pragma unroll 4
    for (int k = 0; k < INNER; k++) {
      Wide x[PATCH_ROWS], y[PATCH_COLUMNS];
      EACH(i, PATCH_ROWS) x[i] = has(i, 0) ? widen(a(ONE_A ? 0 : matrix, top + i * DOWN, k)) : Wide();
      EACH(j, PATCH_COLUMNS) y[j] = has(0, j) ? widen(b(ONE_B ? 0 : matrix, k, left + j * ALONG)) : Wide();
      EACH(i, PATCH_ROWS) EACH(j, PATCH_COLUMNS) sums[i][j] = add_product(sums[i][j], x[i], y[j]);
    }
    EACH(i, PATCH_ROWS) EACH(j, PATCH_COLUMNS)
      if (has(i, j)) c(matrix, top + i * DOWN, left + j * ALONG) = cast<T>(sums[i][j]);
  }
  __syncthreads();
  c.write(p.c + first * (ROWS * COLUMNS), count);
}
