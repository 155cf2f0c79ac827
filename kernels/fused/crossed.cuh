// Partial reductions along both axes of a matrix, which is read once. A warp takes a tile of `height` rows, in which
// each lane has UNROLL packs of each row. The lanes merge their totals after each row, and keep those of their own
// columns to the end. So each strip of tiles leaves a result for every row, and each band one for every column.
//
// The including source defines THREADS, UNROLL, Args, Pack, RowTotals, ColumnTotals, load(), compute() and store().
#include "warp.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) reduce_tiles(const Args a) {
  const index_t tile = index_t(blockIdx.x) * (THREADS / 32) + index_t(threadIdx.x / 32), lane = threadIdx.x % 32;
  if (tile >= a.tiles) return;
  const index_t band = tile / a.strips, strip = tile - band * a.strips, first = strip * (32 * UNROLL) + lane;
  Point at[UNROLL];
  ColumnTotals columns[UNROLL][WIDTH];
  EACH(u, UNROLL) {
    at[u].locate<1, 2>(first + 32 * u, nullptr, a.packed_length);
    EACH(j, WIDTH) columns[u][j].clear();
  }
  const index_t end = minimum<index_t>((band + 1) * a.height, a.rows);
#pragma unroll 1
  for (index_t i = band * a.height; i < end; i++) {
    Pack packs[UNROLL];
    RowTotals row;
    row.clear();
    EACH(u, UNROLL) {
      at[u].i[0] = i;
      if (first + 32 * u < a.packs) load(a, at[u], packs[u]);
    }
    EACH(u, UNROLL) if (first + 32 * u < a.packs) compute(a, at[u], packs[u], row, columns[u]);
    EACH(bit, 5) row.merge(shuffled(row, 1 << bit));
    if (lane == 0) store(a, row, strip * a.rows + i);
  }
  EACH(u, UNROLL) {
    if (first + 32 * u >= a.packs) continue;
    EACH(j, WIDTH) if (j < at[u].count) store(a, columns[u][j], band * a.packed_length + at[u].i[1] + j);
  }
}
