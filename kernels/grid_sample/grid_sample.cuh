// Reads images at the points of a grid. A thread works out its point's pixels and weights once for all its channels.
#include "grid_sample/sampling.cuh"

extern "C" __global__ void __launch_bounds__(BOUNDS) grid_sample(const Args a) {
  const Place place(a, 0);
  if (!place.exists) return;
  const Footprint footprint(a, place.image, place.row, place.column);
#pragma unroll 1
  for (index_t pack = place.first; pack < place.end; pack += UNROLL * place.lanes) {
    const Taps taps(a, a.images, place, footprint, pack);
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
      Real sums[WIDTH] = {};
#pragma unroll
      for (int tap = 0; tap < TAPS; tap++) add_weighted(sums, footprint.weight(tap), taps.at[u][tap]);
      T* const to = element(a.result, place.sample(a), place.channel(pack, u) * a.sample_strides[1]);
      if (place.has(pack, u)) store_pack(to, sums);
    }
  }
}
