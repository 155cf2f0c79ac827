// Inverts a stack of small matrices by Gauss-Jordan elimination with partial pivoting.
//
// ORDER neighbouring lanes hold a matrix in registers, a row each. Rows are never exchanged: each lane remembers the step
// at which its row was the pivot. Each step drops the eliminated column at the front and adds a column of the inverse at
// the back, so that no register is chosen at run time.
// The including source defines THREADS, ORDER (a power of two up to 32), T, Real and Args.
#include "linalg/scalars.cuh"
#include "warp.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) inverse(const Args a) {
  // Lanes read and write along the rows, so the matrices pass through here.
  __shared__ T tiles[THREADS][ORDER + 1];
  __shared__ u8 pivot_rows[THREADS];
  const int n = a.order, lane = threadIdx.x % ORDER, first = threadIdx.x - lane;
  const i64 number = (i64(blockIdx.x) * THREADS + threadIdx.x) / ORDER;
  const bool exists = number < a.batch && lane < n;
  T row[ORDER], own_pivot = T();
  EACH(i, ORDER)
    row[i] = exists && i < n ? a.a[index_t(number) * a.a_strides[0] + i * a.a_strides[1] + lane * a.a_strides[2]] : T();
  EACH(i, ORDER) tiles[first + i][lane] = row[i];
  __syncwarp();
  EACH(j, ORDER) row[j] = tiles[threadIdx.x][j];
  int own_step = -1;
#pragma unroll 1
  for (int step = 0; step < n; step++) {
    ArgMax<Real> best = {exists && own_step < 0 ? size_of(row[0]) : Real(-1), lane};
#pragma unroll
    for (u32 distance = 1; distance < ORDER; distance *= 2) best.merge(shuffled(best, distance));
    const u32 away = lane ^ best.position;
    const T pivot = shuffled(row[0], away), factor = away ? -(row[0] / pivot) : T();
    if (!away) own_step = step, own_pivot = pivot;
#pragma unroll
    for (int j = 1; j < ORDER; j++) {
      const T theirs = shuffled(row[j], away);
      row[j - 1] = away ? add_product(row[j], factor, theirs) : theirs;
    }
    row[ORDER - 1] = away ? factor : cast<T>(1);
  }
  const u32 singular = __ballot_sync(~0u, exists && own_pivot == T()) >> first % 32 & ~0u >> (32 - ORDER);
  // The column that step s added belongs at the place of that step's pivot row.
  if (exists) pivot_rows[first + own_step] = lane;
  __syncwarp();
  EACH(j, ORDER) {
    const int step = j - (ORDER - n);
    if (exists && step >= 0) tiles[first + own_step][pivot_rows[first + step]] = row[j] / own_pivot;
  }
  __syncwarp();
  if (!exists) return;
  if (!lane) a.status[number] = singular != 0;
  for (int i = 0; i < n; i++) a.solutions[(number * n + i) * n + lane] = tiles[first + i][lane];
}
