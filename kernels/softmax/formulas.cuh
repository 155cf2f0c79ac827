// The arithmetic of the softmax of SIGN * x, or of its LOGARITHM, however the rows lie. The source defines both,
// and PRECISE.
#pragma once
#include "rows/values.cuh"

// `total` is the sum of exp(x - peak). The peak starts at the lowest finite number, so that -inf adds a plain zero.
// If PRECISE it is that sum less one, in which terms that are tiny beside the peak's keep their digits.
struct Exponentials {
  Real peak, total;

  INLINE void clear() {
    peak = sizeof(Real) == 4 ? -3.4028234663852886e38 : -1.7976931348623157e308;
    total = -PRECISE;
  }
  // All the elements go through `raise` before any gives its `term`.
  INLINE void raise(Real x) { peak = maximum(peak, SIGN * x); }
  INLINE Real term(Real x) const { return exponential(SIGN * x - peak); }

  INLINE void merge(const Exponentials& other) {
    const Real shrink = PRECISE && peak == other.peak ? 1 : exponential(-fabs(peak - other.peak));
    const bool lower = peak < other.peak;
    const Real lesser = lower ? total : other.total;
    total = fma(PRECISE ? lesser + 1 : lesser, shrink, lower ? other.total : total);
    peak = maximum(peak, other.peak);
  }

  INLINE Real log_total() const { return PRECISE ? log1p(total) : log(total); }
  INLINE Real logarithm() const { return is_inf(peak) ? peak : peak + log_total(); }
  INLINE Real scale() const { return LOGARITHM ? log_total() : is_half<T> ? quick_reciprocal(total) : 1 / total; }
  INLINE Real result(Real x, Real scale) const { return LOGARITHM ? SIGN * x - peak - scale : term(x) * scale; }
};

// The backward pass sums g * y along the row, or for the LOGARITHM g alone.
template <class Rule> INLINE Real add_cotangent(Rule chain, Real y, Real g, Real total) {
  return LOGARITHM ? total + g : chain.times_plus(g, y, total);
}

template <class Rule> INLINE Real gradient(Rule chain, Real y, Real g, Real total) {
  return LOGARITHM ? chain.times_plus(exponential(y), -total, g) : chain.times(SIGN * y, g - total);
}

// `second` counts the threads whose plain sum was not finite.
INLINE bool needs_care(const TwoSums& sums) { return sums.second > 0 || (LOGARITHM && sums.first == 0); }
