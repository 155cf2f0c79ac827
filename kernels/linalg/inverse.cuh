// Inverts a stack of small column-major matrices by Gauss-Jordan elimination with partial pivoting.
//
// ORDER neighbouring lanes hold a matrix in registers, a row each. Rows are never exchanged: each lane remembers the step
// at which its row was the pivot. Each step drops the eliminated column at the front and adds a column of the inverse at
// the back, so that no register is chosen at run time.
// The including source defines THREADS, ORDER (a power of two up to 32), T, Real and Args.
#include "warp.cuh"

INLINE Real size_of(Real x) { return fabs(x); }
INLINE Real size_of(Complex<Real> z) { return fabs(z.re) + fabs(z.im); }

extern "C" __global__ void __launch_bounds__(THREADS) inverse(const Args a) {
  const int n = a.order, lane = threadIdx.x % ORDER;
  const i64 number = (i64(blockIdx.x) * THREADS + threadIdx.x) / ORDER;
  const bool exists = number < a.batch && lane < n;
  T row[ORDER], own_pivot = T();
#pragma unroll
  for (int j = 0; j < ORDER; j++) row[j] = exists && j < n ? a.matrices[(number * n + j) * n + lane] : T();
  int own_step = -1;
#pragma unroll 1
  for (int step = 0; step < n; step++) {
    ArgMax<Real> best = {exists && own_step < 0 ? size_of(row[0]) : Real(-1), lane};
#pragma unroll
    for (u32 distance = 1; distance < ORDER; distance *= 2) best.merge(shuffled(best, distance));
    const u32 away = lane ^ best.position;
    const T pivot = shuffled(row[0], away), factor = away ? row[0] / pivot : T();
    if (!away) own_step = step, own_pivot = pivot;
#pragma unroll
    for (int j = 1; j < ORDER; j++) {
      const T theirs = shuffled(row[j], away);
      row[j - 1] = away ? row[j] - factor * theirs : theirs;
    }
    row[ORDER - 1] = away ? -factor : cast<T>(1);
  }
  if (exists && own_pivot == T()) a.status[number] = 1;
  // The column that step s added belongs at the place of that step's pivot row.
  __shared__ u8 pivot_rows[THREADS];
  if (exists) pivot_rows[threadIdx.x - lane + own_step] = lane;
  __syncthreads();
#pragma unroll
  for (int j = 0; j < ORDER; j++) {
    const int step = j - (ORDER - n);
    if (!exists || step < 0) continue;
    const int column = pivot_rows[threadIdx.x - lane + step];
    a.inverses[(number * n + column) * n + own_step] = row[j] / own_pivot;
  }
}
