// The gradient of grid_sample for its grid. The lanes of a point have all its channels, so the order of sums is fixed.
#include "grid_sample/sampling.cuh"
#include "warp.cuh"

extern "C" __global__ void __launch_bounds__(BOUNDS) grid_gradient(const Args a) {
  const Place place(a, 0);
  Real gradient[RANK] = {};
  if (place.exists) {
    const Footprint footprint(a, place.image, place.row, place.column);
    Real dots[TAPS] = {};
#pragma unroll 1
    for (index_t pack = place.first; pack < place.end; pack += UNROLL * place.lanes) {
      const Taps taps(a, a.images, place, footprint, pack);
#pragma unroll
      for (int u = 0; u < UNROLL; u++) {
        const T* const from = element(a.cotangent, place.sample(a), place.channel(pack, u) * a.sample_strides[1]);
        const Punned<T> g = load_pack(from, place.has(pack, u));
#pragma unroll
        for (int tap = 0; tap < TAPS; tap++)
#pragma unroll
          for (int j = 0; j < WIDTH; j++) {
            // A cotangent of zero hides a pixel that is not finite, as it does in the composite.
            const Real factor = cast<Real>(g.vector.at[j]);
            if (factor != 0) dots[tap] = fma(factor, cast<Real>(taps.at[u][tap].vector.at[j]), dots[tap]);
          }
      }
    }
#pragma unroll
    for (int axis = 0; axis < RANK; axis++)
#pragma unroll
      for (int tap = 0; tap < TAPS; tap++)
        if (footprint.has(tap) && footprint.slopes[axis][footprint.digit(tap, axis)] != 0)
          gradient[axis] = fma(dots[tap], footprint.weight(tap, axis), gradient[axis]);
  }
#pragma unroll
  for (int axis = 0; axis < RANK; axis++) {
    for (int gap = 1; gap < place.lanes; gap *= 2) gradient[axis] += shuffled(gradient[axis], gap);
    if (place.exists && place.first == 0)
      a.result[(place.image * a.points + place.flat) * RANK + RANK - 1 - axis] = cast<Coordinate>(gradient[axis]);
  }
}
