// A running sum or product inside a fused kernel, along a row that a team of neighbouring threads holds in registers.
// Lane l has the packs l, l + lanes, and so on. What lies past the row's end reaches only results past its end.
//
// Several kernels can compute the same array, so the order of the arithmetic depends on the position alone: for each
// power of two in turn, the second half of each aligned block of that size takes in the total of the first half.
#pragma once
#include "warp.cuh"

template <class Accumulator, class T> INLINE T combined(T first, T second) {
  Accumulator state = {first};
  state.add(second, 0);
  return state.result();
}

// Replaces the field `terms` of each pack with its running totals. `shared` has room for UNROLL elements of each warp.
template <class Accumulator, class Pack, class T>
INLINE void scan_row(Pack (&packs)[UNROLL], Vector<T> Pack::*terms, u32 lanes, void* shared) {
  const auto take_in = [&](int u, T earlier) {
    EACH(j, WIDTH) (packs[u].*terms).at[j] = combined<Accumulator>(earlier, (packs[u].*terms).at[j]);
  };
  T totals[UNROLL];
  EACH(u, UNROLL) {
    T* x = (packs[u].*terms).at;
#pragma unroll
    for (int half = 1; half < WIDTH; half *= 2)
      EACH(j, WIDTH) if (j & half) x[j] = combined<Accumulator>(x[(j & -half) - 1], x[j]);
    totals[u] = x[WIDTH - 1];
  }
#pragma unroll 1
  for (u32 distance = 1; distance < lanes && distance < 32; distance *= 2) {
    EACH(u, UNROLL) {
      const T other = shuffled(totals[u], distance);
      if (threadIdx.x & distance) take_in(u, other);
      totals[u] = combined<Accumulator>(totals[u], other);
    }
  }
  if (lanes > 32) {
    // Each warp makes the exchanges between all of them, with a lane for each and lane 0 for itself.
    T(*of_warps)[UNROLL] = static_cast<T(*)[UNROLL]>(shared);
    const u32 warp = threadIdx.x / 32;
    if (threadIdx.x % 32 == 0) EACH(u, UNROLL) of_warps[warp][u] = totals[u];
    __syncthreads();
    EACH(u, UNROLL) totals[u] = of_warps[warp ^ threadIdx.x % 32 % (lanes / 32)][u];
    __syncthreads();
#pragma unroll 1
    for (u32 distance = 1; distance < lanes / 32; distance *= 2) {
      EACH(u, UNROLL) {
        const T other = shuffled(totals[u], distance), of_lane_0 = shuffled(other, threadIdx.x % 32);
        if (warp & distance) take_in(u, of_lane_0);
        totals[u] = combined<Accumulator>(totals[u], other);
      }
    }
  }
#pragma unroll
  for (int half = 1; half < UNROLL; half *= 2) {
    EACH(u, UNROLL) {
      if (!(u & half)) continue;
      const T earlier = totals[(u & -half) - 1];
      take_in(u, earlier);
      totals[u] = combined<Accumulator>(earlier, totals[u]);
    }
  }
}
