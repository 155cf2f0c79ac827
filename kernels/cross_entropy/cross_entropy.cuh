// The cross entropy. The kernels of rows/rows.cuh, or if STREAMED of rows/streamed.cuh, read the logits once and leave a
// Summary of each row, and `add_losses` turns those into the result. Unless it SAVES them for the gradient, the
// summaries are in the workspace.
#include "cross_entropy/target.cuh"

// After what a split needs, the workspace has a count of finished blocks, the sums of each block, and any summaries.
INLINE Summary* scratch(const Args& a) { return static_cast<Summary*>(a.workspace) + a.scratch; }
INLINE u32* finished(const Args& a) { return reinterpret_cast<u32*>(scratch(a)); }
INLINE TwoSums* block_sums(const Args& a) { return reinterpret_cast<TwoSums*>(scratch(a) + 1); }
INLINE Summary* summaries(const Args& a) {
#if SAVES
  return static_cast<Summary*>(a.summaries);
#else
  return scratch(a) + 1 + a.adding_blocks;
#endif
}

INLINE const T* row_start(const Args& a, index_t row) {
  const index_t channel = a.extents[BY_CHANNELS].peel(row);
  return a.x + (row * a.strides[0] + channel * a.strides[1]);
}

template <class State> INLINE State over_block(State state, int turn) {
  merge_in_warp(state, 32);
  if (threadIdx.x % 32 == 0) slot<State>(turn, threadIdx.x / 32) = state;
  __syncthreads();
  return merged_slots<State>(turn, 0, blockDim.x / 32, MAX_WARPS);
}

struct Op {
#if SMOOTHED || INPUTS > 1
  typedef Summary State;
#else
  typedef Exponentials State;
#endif
  INLINE Op(const Args&, const Share&) {}
  INLINE void apply(const Held&, const State&) const {}

  template <class Holder> INLINE static State summarize(const Holder& held) {
    State state = {exponentials_of(held)};
#if SMOOTHED || INPUTS > 1
    const Masses masses(held.a);
    held.each([&](auto spot) {
      const auto x = spot.input(0), m = masses.at(held.a, spot);
      Real mass = m.at[0], gap = m.at[0] * (state.exponentials.peak - x.at[0]);
      EACH(j, spot.N - 1) mass += m.at[j + 1], gap = fma(m.at[j + 1], state.exponentials.peak - x.at[j + 1], gap);
      state.mass += mass, state.gap += gap;
    });
    state.mass *= masses.unit, state.gap *= masses.unit;
#endif
    return state;
  }

  INLINE static void conclude(const Args& a, index_t row, const State& state) {
    summaries(a)[row] = Summary{state};
    if (row == 0) *finished(a) = 0;
  }
};

#if STREAMED
#include "rows/streamed.cuh"
#else
#include "rows/rows.cuh"
#endif

// The loss of a row, and what it adds to the divisor of the mean.
INLINE TwoSums loss_of(const Args& a, index_t row) {
  const Summary summary = summaries(a)[row];
  const Target target(a, row);
  if (target.bad) a.fault[0] = target.given, a.fault[1] = 1;
  if (!target.kept) return {0, 0};
  const Real log_total = log(summary.exponentials.total);
  Real loss = DIFFUSE ? fma(summary.mass, log_total, summary.gap) : 0;
  if constexpr (INDEXED) {
    const Real x = widen(row_start(a, row)[index_t(target.given) * a.strides[2]]);
    loss += target.hit * (summary.exponentials.peak - x + log_total);
  }
  return {loss, target.weight};
}

// Whichever block finishes last adds up the sums of all, in a fixed order.
extern "C" __global__ void __launch_bounds__(32 * MAX_WARPS) add_losses(const Args a) {
  TwoSums sums = {0, 0};
  for (index_t row = index_t(blockIdx.x) * blockDim.x + threadIdx.x; row < a.rows; row += gridDim.x * blockDim.x) {
    const TwoSums own = loss_of(a, row);
    if constexpr (REDUCES) sums.merge(own);
    else a.result[row] = cast<T>(own.first);
  }
  if constexpr (REDUCES) {
    sums = over_block(sums, 0);
    bool last = false;
    if (threadIdx.x == 0) {
      block_sums(a)[blockIdx.x] = sums;
      __threadfence();
      last = atomicAdd(finished(a), 1u) == gridDim.x - 1;
      __threadfence();
    }
    if (!__syncthreads_or(last)) return;
    sums.clear();
    for (u32 block = threadIdx.x; block < gridDim.x; block += blockDim.x) sums.merge(block_sums(a)[block]);
    sums = over_block(sums, 1);
    if (threadIdx.x > 0) return;
    *a.result = cast<T>(AVERAGES ? sums.first / sums.second : sums.first);
    if constexpr (SAVES) summaries(a)[a.rows].mass = sums.second;
  }
}
