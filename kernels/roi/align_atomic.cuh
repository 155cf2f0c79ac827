// The gradient of roi_align with atomics: each bin adds to every pixel that it touches once.
//
// `totals` is the gradient, which is dense, or for half precision a workspace like it that is rounded at the end.
#define OP ADD
#include "combine.cuh"
#include "roi/taps.cuh"

INLINE index_t own_element() { return index_t(blockIdx.x) * THREADS + index_t(threadIdx.x); }

extern "C" __global__ void __launch_bounds__(THREADS) clear_totals(const Args a) {
  for (index_t i = own_element(); i < a.size; i += gridDim.x * THREADS) a.totals[i] = 0;
}

extern "C" __global__ void __launch_bounds__(THREADS) spread_bins(const Args a) {
  const Region region(a, own_box(a));
  const Taps taps(a, region);
  for_each_bin(a, [&](const Bin& bin) {
    if (!bin.exists) return;
    Real* planes = a.totals + (region.image(a) * a.strides[0] + bin.channel * a.strides[1]);
    Vector<T> given;
    load_strided(given, a.pooled + bin.offset(a), a.pooled_strides[1], {0, a.channels - bin.channel});
    const TapRange rows = taps.rows[bin.row], columns = taps.columns[bin.column];
    for (int r = rows.begin; r < rows.end; r++)
      for (int c = columns.begin + bin.lane; c < columns.end; c += LANES) {
        const Tap row = taps.all[r], column = taps.all[c];
#pragma unroll
        for (int j = 0; j < WIDTH; j++) {
          const Real part = row.weight * column.weight * widen(given.at[j]);
          if (part != 0) combine_atomically(planes + (j * a.strides[1] + row.offset + column.offset), part);
        }
      }
  });
}

extern "C" __global__ void __launch_bounds__(THREADS) round_totals(const Args a) {
  for (index_t i = own_element(); i < a.size; i += gridDim.x * THREADS) a.features[i] = cast<T>(a.totals[i]);
}
