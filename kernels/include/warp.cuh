// Exchanges between the threads of a warp or a block. Every thread must take part.
#pragma once
#include "types.cuh"

// The value of the lane whose number differs from this one's in the bits of `distance`.
template <class T> INLINE T shuffled(const T& value, u32 distance) {
  union { T value; u32 words[(sizeof(T) + 3) / 4]; } bits = {value};
#pragma unroll
  for (int w = 0; w < int(sizeof(T) + 3) / 4; w++) bits.words[w] = __shfl_xor_sync(~0u, bits.words[w], distance);
  return bits.value;
}

// Merges the states of each run of `count` threads, or of the whole warp if that is fewer.
template <class State> INLINE void merge_in_warp(State& state, u32 count) {
#pragma unroll 1
  for (u32 distance = 1; distance < count && distance < 32; distance *= 2) state.merge(shuffled(state, distance));
}

// Gives every lane the merged state of its team, for teams of neighbours. `shared` has a slot for each warp.
template <class State> INLINE void merge_neighbours(State& state, u32 lanes, State* shared) {
  merge_in_warp(state, lanes);
  if (lanes <= 32) return;
  const u32 warp = threadIdx.x / 32, warps = lanes / 32;
  if (threadIdx.x % 32 == 0) shared[warp] = state;
  __syncthreads();
  state = shared[(warp & ~(warps - 1)) + (threadIdx.x & (warps - 1))];
  __syncthreads();
  merge_in_warp(state, warps);
}

// The result of merging the accumulators of all the lanes.
template <class Accumulator> INLINE auto over_warp(Accumulator state) {
  for (u32 distance = 1; distance < 32; distance *= 2) state.merge(shuffled(state, distance));
  return state.result();
}

// The sum of `x` over the warp's earlier lanes; `total` becomes the sum over all of them.
template <class T> INLINE T sum_before_lane(T x, T& total) {
  T before = 0;
  total = x;
#pragma unroll
  for (u32 gap = 1; gap < 32; gap *= 2) {
    const T other = shuffled(total, gap);
    if (threadIdx.x & gap) before += other;
    total += other;
  }
  return before;
}

// The sum of `x` over the block's earlier threads. `totals` gets the sum of each warp; there must be a barrier before
// it is written again.
template <class T, class Total, int WARPS> INLINE T sum_before_thread(T x, Total (&totals)[WARPS]) {
  T total, before = sum_before_lane(x, total);
  if (threadIdx.x % 32 == 0) totals[threadIdx.x / 32] = total;
  __syncthreads();
#pragma unroll
  for (int warp = 0; warp < WARPS - 1; warp++) before += warp < threadIdx.x / 32 ? T(totals[warp]) : 0;
  return before;
}
