// roi_align: each bin reads every pixel that it touches once. UNROLL rows are in flight at a time.
#include "roi/taps.cuh"
#include "warp.cuh"

// Adds up the totals of a bin's LANES lanes, halving at each step the channels that a lane carries on with. Returns
// which channel is then the lane's first.
INLINE int share_out(Real (&totals)[WIDTH], int lane) {
  int first = 0;
#pragma unroll
  for (int gap = 1; gap < LANES; gap *= 2) {
    const int kept = WIDTH / 2 / gap;
    const bool upper = lane & gap;
#pragma unroll
    for (int j = 0; j < WIDTH / 2; j++) {
      if (j >= kept) continue;
      const Real low = totals[j], high = totals[j + kept];
      totals[j] = (upper ? high : low) + shuffled(upper ? low : high, gap);
    }
    first += upper ? kept : 0;
  }
  return first;
}

extern "C" __global__ void __launch_bounds__(BOUNDS) roi_align(const Args a) {
  const Region region(a, own_box(a));
  region.report(a, a.fault);
  const Taps taps(a, region);
  const T* image = a.features + region.image(a) * a.strides[0];
  for_each_bin(a, [&](Bin bin) {
    Real totals[WIDTH] = {};
    if (bin.exists) {
      make_whole(a, bin);
      const T* planes = image + bin.channel * a.strides[1];
      const TapRange rows = taps.rows[bin.row], columns = taps.columns[bin.column];
#pragma unroll 1
      for (int c = columns.begin + bin.lane; c < columns.end; c += LANES) {
        const Tap column = taps.all[c];
#pragma unroll 1
        for (int r = rows.begin; r < rows.end; r += UNROLL) {
          // A row past the last repeats it, which spares the loads a branch.
          Vector<T> values[UNROLL];
          Real weights[UNROLL];
#pragma unroll
          for (int u = 0; u < UNROLL; u++) {
            const Tap row = taps.all[u ? minimum(r + u, rows.end - 1) : r];
            load_pixel(a, values[u], planes + (row.offset + column.offset));
            weights[u] = row.weight * column.weight;
          }
#pragma unroll
          for (int u = 0; u < UNROLL; u++)
#pragma unroll
            for (int j = 0; j < WIDTH; j++) {
              const Real more = fma(weights[u], widen(values[u].at[j]), totals[j]);
              totals[j] = !u || r + u < rows.end ? more : totals[j];
            }
        }
      }
    }
    bin.channel += share_out(totals, bin.lane);
    if (!bin.exists) return;
    Vector<T> results;
#pragma unroll
    for (int j = 0; j < WIDTH; j++) results.at[j] = cast<T>(totals[j]);
    store_bin(a, a.pooled, bin, results);
  });
}
