// The kernels of an op that reduces each row to a small state, and then maps the row with it. See rows/team.cuh.
//
// The including header defines Op, with
//   State                        an accumulator with clear() and a merge() that is commutative to the bit
//   Op(a, share)                 which may load what belongs to the row or the plane
//   summarize(held)              the State of one thread's elements; every thread calls it
//   conclude(a, row, state)      static; stores what there is one of for each row
//   apply(held, state)           stores the thread's elements of the result
#pragma once
#include "rows/team.cuh"

typedef Op::State State;

#if !SPLIT
extern "C" __global__ void CLUSTERED __launch_bounds__(32 * MAX_WARPS, MIN_BLOCKS) whole_rows(const Args a) {
  const Share share(a, blockIdx.x);
  const Held held(a, share);
  announce_block();
  held.fetch();
  const Op op(a, share);
  await_copies<0>();
  State state = op.summarize(held);
  await_blocks();
  state = over_row(a, share, state);
  if (share.leads && held.exists) Op::conclude(a, share.row, state);
  op.apply(held, state);
}
#else
INLINE State* states_of(const Args& a, index_t row) { return static_cast<State*>(a.workspace) + row * a.row_blocks; }

extern "C" __global__ void __launch_bounds__(32 * MAX_WARPS, MIN_BLOCKS) summarize_parts(const Args a) {
  const Share share(a, blockIdx.x);
  const Held held(a, share);
  held.fetch();
  const Op op(a, share);
  await_copies<0>();
  const State state = over_row(a, share, op.summarize(held));
  if (threadIdx.x == 0) states_of(a, share.row)[share.part] = state;
}

// A block for each row leaves the row's state in place of that of its first part.
extern "C" __global__ void __launch_bounds__(32 * MAX_WARPS) merge_parts(const Args a) {
  State* const states = states_of(a, blockIdx.x);
  State state;
  state.clear();
#pragma unroll 2
  for (index_t part = threadIdx.x; part < a.row_blocks; part += blockDim.x) state.merge(states[part]);
  merge_in_warp(state, 32);
  if (threadIdx.x % 32 == 0) slot<State>(0, threadIdx.x / 32) = state;
  __syncthreads();
  state = merged_slots<State>(0, 0, blockDim.x / 32, MAX_WARPS);
  if (threadIdx.x == 0) states[0] = state, Op::conclude(a, blockIdx.x, state);
}

// It goes backwards, to find the end of the first pass still in the cache.
extern "C" __global__ void __launch_bounds__(32 * MAX_WARPS, MIN_BLOCKS) apply_parts(const Args a) {
  const Share share(a, gridDim.x - 1 - blockIdx.x);
  const Held held(a, share);
  held.fetch();
  const Op op(a, share);
  const State state = *states_of(a, share.row);
  await_copies<0>();
  op.apply(held, state);
}
#endif
