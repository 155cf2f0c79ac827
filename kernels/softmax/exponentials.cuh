// The sum of the exponentials of what a thread holds of a row.
#pragma once
#include "rows/team.cuh"
#include "softmax/formulas.cuh"

template <class Holder> INLINE Exponentials exponentials_of(const Holder& held) {
  Exponentials state;
  state.clear();
  const auto raise = [&](auto spot) {
    const auto x = spot.input(0);
    EACH(j, spot.N) state.raise(x.at[j]);
  };
  if constexpr (is_half<T>) {
    u32 peaks = is_same<T, f16> ? 0xfc00fc00u : 0xff80ff80u;  // -inf twice
    held.each_pack([&](auto spot) {
      const Words<16> x = *reinterpret_cast<const Words<16>*>(spot.held);
      EACH(j, 4) peaks = maximum_of_pairs<T>(peaks, x.at[j] ^ (SIGN < 0 ? 0x80008000u : 0));
    });
    EACH(j, 2) state.raise(SIGN * half_of<T>(peaks, j));
  } else {
    held.each_pack(raise);
  }
  held.each_stray(raise);
  if constexpr (PRECISE) {
    Real rest = 0;
    held.each([&](auto spot) {
      const auto x = spot.input(0);
      EACH(j, spot.N) {
        const bool at_peak = SIGN * x.at[j] == state.peak;
        state.total += at_peak;
        rest += at_peak ? 0 : state.term(x.at[j]);
      }
    });
    state.total += rest;
    return state;
  }
  held.each([&](auto spot) {
    const auto x = spot.input(0);
    Real total = state.term(x.at[0]);
    EACH(j, spot.N - 1) total += state.term(x.at[j + 1]);
    state.total += total;
  });
  return state;
}
