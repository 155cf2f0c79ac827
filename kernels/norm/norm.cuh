// The norms' forward pass, which SAVES its statistics if a later step needs them, and may update RUNNING ones.
#include "norm/parameters.cuh"

struct Op {
#if CENTRED
  typedef Deviations<Real> State;
#else
  typedef Sum<Real> State;
#endif
  Real weight = 1, bias = 0;

  INLINE Op(const Args& a, const Share& share) {
#if SEGMENTED && WEIGHT
    weight = at_channel(a.weight, a, share);
#endif
#if SEGMENTED && BIAS
    bias = at_channel(a.bias, a, share);
#endif
  }

  // The sums of the distances from `pivot` and of their squares.
  INLINE static TwoSums moments(const Held& held, Real pivot) {
    TwoSums sums = {};
    held.each([&](auto spot) {
      const auto x = spot.input(0);
      TwoSums part = {};
      EACH(j, spot.N) {
        const Real gap = CENTRED ? x.at[j] - pivot : x.at[j];
        part.first = j ? part.first + gap : gap, part.second = fma(gap, gap, part.second);
      }
      sums.merge(part);
    });
    return sums;
  }

#if CENTRED
  // Measuring from one of the thread's own elements keeps a large mean from cancelling the variance. Should that be an
  // outlier, a few bits are still lost, which the wider types avoid with a second look.
  INLINE State summarize(const Held& held) const {
    const int packs = held.exists && held.share.packs > 0 ? held.share.packs : 0;
    Real count = packs * WIDTH, pivot = packs ? widen(held.start[RAGGED * STEP_PITCH]) : 0;
    held.each_stray([&](auto spot) { count += 1, pivot = spot.input(0).at[0]; });
    const Real share = quick_reciprocal(fmax(count, Real(1)));
    if constexpr (!is_half<T>) pivot = fma(moments(held, pivot).first, share, pivot);
    const TwoSums sums = moments(held, pivot);
    const Real shift = sums.first * share;
    return {count, pivot + shift, maximum(fma(-shift, sums.first, sums.second), Real(0))};
  }
  INLINE static Real mean(const State& state) { return state.mean; }
#else
  INLINE State summarize(const Held& held) const { return {moments(held, 0).second}; }
  INLINE static Real mean(const State&) { return 0; }
#endif

  INLINE static Real variance(const Args& a, const State& state) { return state.result() * share_of_row(a); }
  INLINE static Real inverse_deviation(const Args& a, const State& state) { return rsqrt(variance(a, state) + a.eps); }

  INLINE static void conclude(const Args& a, index_t row, const State& state) {
#if SAVES
    Real* const own = a.statistics + row;
    own[INVERSE_DEVIATION * i64(a.rows)] = inverse_deviation(a, state);
    if constexpr (CENTRED) own[MEAN * i64(a.rows)] = mean(state);
    if constexpr (SEGMENTED) own[VARIANCE * i64(a.rows)] = variance(a, state);
#endif
#if RUNNING
    move_running(a, row, mean(state), state.result() / Real(a.segments * a.length - 1));
#endif
  }

  INLINE void apply(const Held& held, const State& state) const {
    const Args& a = held.a;
    T* const y = held.plane_of(a.result);
    const Real scale = inverse_deviation(a, state) * weight;
    held.each([&](auto spot) {
      auto x = spot.input(0);
#if !SEGMENTED && WEIGHT
      const auto weights = at_columns(a.weight, spot);
#endif
#if !SEGMENTED && BIAS
      const auto biases = at_columns(a.bias, spot);
#endif
      EACH(j, spot.N) {
        Real gap = x.at[j] - mean(state), factor = scale, offset = bias;
#if !SEGMENTED && WEIGHT
        gap *= scale, factor = weights.at[j];
#endif
#if !SEGMENTED && BIAS
        offset = biases.at[j];
#endif
        x.at[j] = fma(gap, factor, offset);
      }
      write(y + spot.column, x);
    });
  }
};

#include "rows/rows.cuh"
