// The sum of a row's exponentials, in a form that cannot overflow. The including source defines SIGN.
#pragma once
#include "row_team.cuh"

// `total` is the sum of exp(x - peak). The peak starts at the lowest finite number, so that -inf adds a plain zero.
struct Exponentials {
  Real peak, total;

  INLINE void clear() { peak = sizeof(Real) == 4 ? -3.4028234663852886e38 : -1.7976931348623157e308, total = 0; }

  INLINE void merge(const Exponentials& other) {
    const Real shrink = exponential(-fabs(peak - other.peak));
    total = peak < other.peak ? total * shrink + other.total : other.total * shrink + total;
    peak = maximum(peak, other.peak);
  }

  INLINE Real logarithm() const { return is_inf(peak) ? peak : peak + log(total); }

  // Of a thread's elements of the first input, times SIGN.
  INLINE static Exponentials of(const Held& held) {
    Exponentials state;
    state.clear();
    const auto raise = [&](auto spot) {
      const auto x = spot.input(0);
      EACH(j, spot.N) state.peak = maximum(state.peak, SIGN * x.at[j]);
    };
    if constexpr (is_half<T>) {
      u32 peaks = is_same<T, f16> ? 0xfc00fc00u : 0xff80ff80u;
      held.each_pack([&](auto spot) {
        const Words<16> x = *reinterpret_cast<const Words<16>*>(spot.held);
        EACH(j, 4) peaks = maximum_of_pairs<T>(peaks, x.at[j] ^ (SIGN < 0 ? 0x80008000u : 0));
      });
      EACH(j, 2) state.peak = maximum(state.peak, Real(half_of<T>(peaks, j)));
    } else {
      held.each_pack(raise);
    }
    held.each_stray(raise);
    held.each([&](auto spot) {
      const auto x = spot.input(0);
      Real total = exponential(SIGN * x.at[0] - state.peak);
      EACH(j, spot.N - 1) total += exponential(SIGN * x.at[j + 1] - state.peak);
      state.total += total;
    });
    return state;
  }
};
