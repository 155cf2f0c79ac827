// What both passes of the cross entropy know of a row's target.
//
// The loss of a row is the sum of a *mass* for each class times its negative log-probability. A target that is an index
// puts a *hit* on one class. Smoothing and probabilities, which are the second of two INPUTS, are DIFFUSE: they put
// mass on all. The including source defines SMOOTHED, WEIGHTED, REDUCES, AVERAGES and Index.
#pragma once
#include "softmax/exponentials.cuh"

constexpr bool INDEXED = INPUTS == 1, DIFFUSE = SMOOTHED || !INDEXED;

// `mass` is the sum of the diffuse masses, and `gap` that of their products with `peak - x`. Measuring from the peak
// keeps a large offset of the logits from cancelling.
struct __align__(16) Summary {
  Exponentials exponentials;
  Real mass, gap;

  INLINE void clear() { exponentials.clear(), mass = gap = 0; }
  INLINE Real gap_below(Real peak) const { return Chain<true>::times_plus(mass, peak - exponentials.peak, gap); }
  INLINE void merge(const Summary& other) {
    if constexpr (DIFFUSE) {
      const Real peak = maximum(exponentials.peak, other.exponentials.peak);
      gap = gap_below(peak) + other.gap_below(peak), mass += other.mass;
    }
    exponentials.merge(other.exponentials);
  }
};

struct Masses {
  // A diffuse mass is `unit` times the number that `at` gives, so that plain smoothing takes no arithmetic for it.
  Real uniform, unit;

  INLINE explicit Masses(const Args& a) : uniform(SMOOTHED ? a.smoothing / a.length : 0), unit(INDEXED ? uniform : 1) {}

  template <int N> INLINE Values<N> at(const Args& a, const Spot<N>& spot) const {
    Values<N> masses;
    if constexpr (INDEXED) {
      EACH(j, N) masses.at[j] = 1;
    } else {
      masses = spot.input(1);
      if constexpr (SMOOTHED) EACH(j, N) masses.at[j] = fma(masses.at[j], 1 - a.smoothing, uniform);
    }
#if WEIGHTED
    const auto weights = read<N, !RAGGED>(a.weight + spot.column);
    EACH(j, N) masses.at[j] *= weights.at[j];
#endif
    return masses;
  }
};

// A row whose class is out of range is left out, like one that is ignored.
struct Target {
  bool kept = true, bad = false;
  i64 given = 0;
  Real weight = 1, hit = 0;

  INLINE Target(const Args& a, index_t row) {
#if INPUTS == 1
    given = a.classes[row];
    bad = given != a.ignored && u64(given) >= u64(a.length);
    kept = given != a.ignored && !bad;
#if WEIGHTED
    if (kept) weight = a.weight[given];
#endif
    hit = weight * (1 - a.smoothing);
#endif
  }
};
