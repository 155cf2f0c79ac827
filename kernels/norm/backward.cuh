// The norms' backward pass. With z the normalised input and u = g * weight, the input's gradient is
//     (u - mean(u) - z * mean(u * z)) / deviation.
// The same pass leaves SUMS of g * z and of g in the workspace, as `sum_parts` parts that each have `sum_columns` of
// the one and then of the other. A last kernel adds the parts in a fixed order, for the weight and the bias.
#include "norm/parameters.cuh"

constexpr int PARAMETERS = WEIGHT + BIAS;

#if SUMS
INLINE Real* sums_of(const Args& a, index_t part) {
  return static_cast<Real*>(a.workspace) + a.sums_start + i64(part) * PARAMETERS * a.sum_columns;
}
#endif

// Where a thread that walks down the rows keeps the weights of its columns: after the last of the STAGES.
template <class Spot> INLINE Parameter* kept_weights(const Spot& spot) {
  T* const end = after_slots<T>() + blockDim.x / 32 * STAGES * (FIXED_DEPTH + RAGGED) * STEP_PITCH;
  const int pack = spot.index / WIDTH * blockDim.x + threadIdx.x;
  return reinterpret_cast<Parameter*>(end) + pack * WIDTH + spot.index % WIDTH;
}

struct Op {
  // Of u * z and of u.
  typedef TwoSums State;
  Real mean = 0, scale = 1, weight = 1;

  INLINE Op(const Args& a, const Share& share) {
    if (share.row >= a.rows) return;
    scale = a.statistics[INVERSE_DEVIATION * i64(a.rows) + share.row];
    if constexpr (CENTRED) mean = a.statistics[MEAN * i64(a.rows) + share.row];
#if SEGMENTED && WEIGHT
    weight = at_channel(a.weight, a, share);
#endif
  }

  INLINE static void conclude(const Args&, index_t, const State&) {}
  INLINE bool needs_care() const { return !(scale > 0 && is_finite(scale) && is_finite(mean)); }
  INLINE Real normalised(Real x) const { return (CENTRED ? x - mean : x) * scale; }

  // u, short of a channel's weight.
  template <class Spot> INLINE static auto weighted(const Args& a, const Spot& spot) {
    auto g = spot.input(1);
#if !SEGMENTED && WEIGHT
    const auto weights = FIXED_DEPTH ? read<Spot::N>(kept_weights(spot)) : at_columns(a.weight, spot);
    EACH(j, spot.N) g.at[j] *= weights.at[j];
#endif
    return g;
  }

  // `note` sees the chain rule, and the index, g and z of each element.
  template <class Note> INLINE State summarize(const Held& held, Note note) const {
    State sums = {};
    with_chain(needs_care(), [&](auto chain) {
      held.each([&](auto spot) {
        const auto x = spot.input(0), g = spot.input(1), u = weighted(held.a, spot);
        State part = {};
        EACH(j, spot.N) {
          const Real z = normalised(x.at[j]);
          part.first = chain.times_plus(u.at[j], z, part.first);
          if constexpr (CENTRED) part.second = j ? part.second + u.at[j] : u.at[j];
          note(chain, spot.index + j, g.at[j], z);
        }
        sums.merge(part);
      });
    });
    return sums;
  }

  INLINE State summarize(const Held& held) const {
    const State sums = summarize(held, [](auto, int, Real, Real) {});
#if SEGMENTED && SUMS
    const Args& a = held.a;
    const Share& share = held.share;
    State piece = sums;
    merge_in_warp(piece, a.lanes);
    if (held.exists && share.member && share.lane == 0) {
      Real* const own = sums_of(a, share.sample(a) * a.pieces + share.piece) + share.channel(a);
      if constexpr (WEIGHT) own[0] = piece.first;
      if constexpr (BIAS) own[WEIGHT * a.sum_columns] = piece.second;
    }
#endif
    return {Chain<SEGMENTED>::times(sums.first, weight), Chain<SEGMENTED>::times(sums.second, weight)};
  }

  INLINE void apply(const Held& held, const State& sums) const {
    T* const dx = held.plane_of(held.a.result);
    const Real slope = -sums.first * share_of_row(held.a), level = CENTRED ? -sums.second * share_of_row(held.a) : 0;
    with_chain(needs_care(), [&](auto chain) {
      held.each([&](auto spot) {
        auto x = spot.input(0), u = weighted(held.a, spot);
        EACH(j, spot.N) {
          const Real centred = SEGMENTED ? fma(u.at[j], weight, level) : CENTRED ? u.at[j] + level : u.at[j];
          x.at[j] = chain.times(chain.times_plus(normalised(x.at[j]), slope, centred), scale);
        }
        write(dx + spot.column, x);
      });
    });
  }
};

#if FIXED_DEPTH
// For parameters with an element for each column. A thread keeps the same columns through many rows, and their sums in
// registers. Few blocks fit beside those, so each fetches STAGES - 1 rows ahead. If rows are RAGGED, the step from one
// to the next must keep their alignment.
extern "C" __global__ void CLUSTERED __launch_bounds__(MAX_THREADS) column_sums(const Args a) {
  Share share(a, blockIdx.x), ahead = share;
  const index_t step = index_t(gridDim.x / CLUSTER) * a.block_rows;
  const auto fetch_into = [&](int stage) {
    Held(a, ahead, stage, STAGES).fetch();
    ahead.plane = ahead.row += step;
  };
  announce_block();
#pragma unroll 1
  for (int stage = 0; stage < STAGES - 1; stage++) fetch_into(stage);
  Held columns(a, share);
  columns.exists = true;
#if WEIGHT
  columns.each([&](auto spot) { write(kept_weights(spot), at_columns(a.weight, spot)); });
#endif
  Real sums[PARAMETERS][FIXED_DEPTH * WIDTH + 2] = {};
  Op next(a, share);
  await_blocks();
#pragma unroll 1
  for (int stage = 0, turn = 0; share.row - share.local_row < a.rows; turn ^= 1) {
    fetch_into(stage ? stage - 1 : STAGES - 1);
    const Op op = next;
    Share following = share;
    following.plane = following.row += step;
    next = Op(a, following);
    const Held held(a, share, stage, STAGES);
    await_copies<STAGES - 1>();
    const TwoSums own = op.summarize(held, [&](auto chain, int index, Real g, Real z) {
      if constexpr (WEIGHT) sums[0][index] = chain.times_plus(g, z, sums[0][index]);
      if constexpr (BIAS) sums[PARAMETERS - 1][index] += g;
    });
    op.apply(held, over_row(a, share, own, turn));
    share = following;
    stage = stage == STAGES - 1 ? 0 : stage + 1;
  }

  // The rows of a block add up their sums first, in the memory that held the inputs.
  const index_t size = PARAMETERS * a.length;
  Real* const part = sums_of(a, blockIdx.x / CLUSTER);
  Real* const to = a.block_rows > 1 ? after_slots<Real>() + share.local_row * size : part;
  __syncthreads();
  columns.each([&](auto spot) {
    EACH(p, PARAMETERS) {
      Values<spot.N> values;
      EACH(j, spot.N) values.at[j] = sums[p][spot.index + j];
      write<!RAGGED>(to + p * a.length + spot.column, values);
    }
  });
  if (a.block_rows == 1) return;
  __syncthreads();
#pragma unroll 1
  for (index_t i = threadIdx.x; i < size; i += blockDim.x) {
    Real total = 0;
#pragma unroll 1
    for (index_t row = 0; row < a.block_rows; row++) total += after_slots<Real>()[row * size + i];
    part[i] = total;
  }
}
#else
#include "rows/rows.cuh"
#endif

#if SUMS
// A block takes SUM_COLUMNS columns of one parameter, and a thread has SUM_LOADS loads in flight.
extern "C" __global__ void __launch_bounds__(32 * MAX_WARPS) add_parts(const Args a) {
  __shared__ Real totals[MAX_WARPS][SUM_COLUMNS];
  const index_t column = index_t(blockIdx.x) * SUM_COLUMNS + threadIdx.x % SUM_COLUMNS;
  Real total = 0;
  if (column < a.sum_columns) {
    const index_t step = blockDim.x / SUM_COLUMNS;
#pragma unroll 1
    for (index_t part = threadIdx.x / SUM_COLUMNS; part < a.sum_parts; part += SUM_LOADS * step) {
      Real terms[SUM_LOADS];
      EACH(k, SUM_LOADS) {
        const index_t next = part + k * step;
        terms[k] = next < a.sum_parts ? sums_of(a, next)[blockIdx.y * a.sum_columns + column] : 0;
      }
      EACH(k, SUM_LOADS) total += terms[k];
    }
  }
  for (u32 distance = SUM_COLUMNS; distance < 32; distance *= 2) total += shuffled(total, distance);
  if (threadIdx.x % 32 < SUM_COLUMNS) totals[threadIdx.x / 32][threadIdx.x % 32] = total;
  __syncthreads();
  if (threadIdx.x >= SUM_COLUMNS || column >= a.sum_columns) return;
#pragma unroll 1
  for (u32 warp = 1; warp < blockDim.x / 32; warp++) total += totals[warp][threadIdx.x];
#if WEIGHT
  if (blockIdx.y == 0) a.weight_gradient[column] = cast<Parameter>(total);
#endif
#if BIAS
  if (blockIdx.y == WEIGHT) a.bias_gradient[column] = cast<Parameter>(total);
#endif
}
#endif
