// An accumulating scatter without atomics, for rows of values whose indices ascend. The order of combining is fixed.
//
// The rows form a tree with 2^LEVEL_BITS branches at each node. A launch with `gap` above one gives each row whose
// number is a multiple of `gap` the total of its run from there to the next such row. When those launches have gone up
// the tree, one with a gap of one lets the first row of each run collect the rest in a few leaps, and update its place.
// No total ever holds a value of another run, so a large neighbour costs no accuracy.
//
// The including source defines OP, LEVEL_BITS, THREADS, T, Total, Index and Args. The first axis is that of the rows.
#include "combine.cuh"
#include "gather_scatter/picks.cuh"

// How many rows the total in a row stands for, when the launches for all gaps below `limit` are done.
INLINE i64 covered(i64 row, i64 limit) {
  i64 rows = 1;
  while (rows << LEVEL_BITS < limit && !(row & (rows << LEVEL_BITS) - 1)) rows <<= LEVEL_BITS;
  return rows;
}

extern "C" __global__ void __launch_bounds__(THREADS) accumulate_runs(const Args a) {
  const index_t flat = index_t(blockIdx.x) * THREADS + index_t(threadIdx.x);
  if (flat >= a.count) return;
  Point at;
  at.locate<0, RANK>(flat, a.extents, 1);
  const index_t first = at.i[0] *= a.gap;
  const Index key = a.index[first];
  const bool last_launch = a.gap == 1;
  if (key >= a.length || (last_launch && first && a.index[first - 1] == key)) return;

  T* own = a.plain + position(at, a.plain_strides);
  const i64 limit = last_launch ? a.rows : a.gap, end = minimum(first + limit, i64(a.rows));
  Total total = cast<Total>(*own);
  for (i64 row = first + covered(first, limit); row < end && a.index[row] == key; row += covered(row, limit))
    total = combined(total, cast<Total>(own[(row - first) * a.plain_strides[0]]));
  if (last_launch) {
    T* place = a.indexed + (position(at, a.indexed_strides) + index_t(key) * a.step);
    *place = cast<T>(combined(cast<Total>(*place), total));
  } else {
    *own = cast<T>(total);
  }
}
