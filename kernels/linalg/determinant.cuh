// Determinants from pivots. The including source defines Args, and whether DET or SLOGDET is true.
#pragma once
#include "linalg/scalars.cuh"

// A product whose exponent is kept apart, so that it cannot leave the dtype's range on the way.
struct LongProduct {
  T fraction;
  int exponent;
  static INLINE LongProduct of(T x) {
    const int own = exponent_of(largest_part(x)), most = SINGLE ? 126 : 1022;
    const int taken = own < -most ? -most : own > most ? most : own;
    return {stretched(x, power_of_two(-taken)), taken};
  }
  INLINE void merge(LongProduct other) {
    const LongProduct both = of(fraction * other.fraction);
    fraction = both.fraction, exponent += other.exponent + both.exponent;
  }
};

#if DET || SLOGDET
INLINE void store_determinant(const Args& a, index_t number, LongProduct pivots, bool odd, bool singular) {
  const T fraction = odd ? -pivots.fraction : pivots.fraction;
#if DET
  a.determinants[number] = singular ? T() : shifted(fraction, pivots.exponent);
#else
  constexpr Real LN2 = 0.693147180559945309417;
  a.signs[number] = singular ? T() : sign(fraction);
  a.logarithms[number] = singular ? -infinity<Real>() : fma(Real(pivots.exponent), LN2, log(modulus(fraction)));
#endif
}
#endif
