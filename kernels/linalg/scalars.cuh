// Arithmetic that reads the same for real and complex elements. The including source defines T and Real.
#pragma once
#include "math.cuh"

constexpr bool SINGLE = is_same<Real, f32>;
constexpr Real EPSILON = SINGLE ? 0x1p-23 : 0x1p-52;
typedef Complex<Real> Both;

INLINE Real real_part(Real x) { return x; }
INLINE Real real_part(Both z) { return z.re; }
INLINE Real imaginary_part(Real x) { return 0; }
INLINE Real imaginary_part(Both z) { return z.im; }
INLINE Real adjoint(Real x) { return x; }
INLINE Both adjoint(Both z) { return {z.re, -z.im}; }
INLINE Real stretched(Real x, Real by) { return x * by; }
INLINE Both stretched(Both z, Real by) { return {z.re * by, z.im * by}; }
INLINE Real divided(Real x, Real by) { return x / by; }
INLINE Both divided(Both z, Real by) { return {z.re / by, z.im / by}; }
INLINE Real shifted(Real x, int exponent) { return ldexp(x, exponent); }
INLINE Both shifted(Both z, int exponent) { return {ldexp(z.re, exponent), ldexp(z.im, exponent)}; }

// The size by which LAPACK chooses pivots, one that cannot overflow, and the modulus.
INLINE Real size_of(Real x) { return fabs(x); }
INLINE Real size_of(Both z) { return fabs(z.re) + fabs(z.im); }
INLINE Real largest_part(Real x) { return fabs(x); }
INLINE Real largest_part(Both z) { return maximum(fabs(z.re), fabs(z.im)); }
INLINE Real modulus(Real x) { return fabs(x); }
INLINE Real modulus(Both z) { return hypot(z.re, z.im); }

INLINE Real squared(Real x) { return x * x; }
INLINE Real squared(Both z) { return fma(z.re, z.re, z.im * z.im); }
INLINE Real add_square(Real sum, Real x) { return fma(x, x, sum); }
INLINE Real add_square(Real sum, Both z) { return fma(z.re, z.re, fma(z.im, z.im, sum)); }
INLINE Real add_stretched(Real sum, Real x, Real by) { return fma(x, by, sum); }
INLINE Both add_stretched(Both sum, Both z, Real by) { return {fma(z.re, by, sum.re), fma(z.im, by, sum.im)}; }
INLINE Real add_product(Real sum, Real x, Real y) { return fma(x, y, sum); }
INLINE Both add_product(Both sum, Both x, Both y) {
  return {fma(x.re, y.re, fma(-x.im, y.im, sum.re)), fma(x.re, y.im, fma(x.im, y.re, sum.im))};
}

// A root and a quotient from a `rough` reciprocal of the root or the divisor, by a step of Newton's method. Unlike the
// operators they do not branch, so their operands must be well within range.
INLINE Real refined_root(Real x, Real rough) { return fma(fma(-x * rough, x * rough, x), rough / 2, x * rough); }
template <class U> INLINE U refined_quotient(U x, Real by, Real rough) {
  const U quotient = stretched(x, rough);
  return add_stretched(quotient, add_stretched(x, quotient, -by), rough);
}

// The exponent in the bits of `x`, which is not negative, and a power of two that is a normal number.
INLINE int exponent_of(f32 x) { return int(__float_as_uint(x) >> 23) - 127; }
INLINE int exponent_of(f64 x) { return int(__double_as_longlong(x) >> 52) - 1023; }
INLINE Real power_of_two(int exponent) {
  if constexpr (SINGLE) return __uint_as_float(u32(exponent + 127) << 23);
  else return __longlong_as_double(i64(exponent + 1023) << 52);
}

// Selecting, and not branching, keeps both in their registers.
template <class U> INLINE void exchange_if(bool wanted, U& x, U& y) {
  const U first = x, second = y;
  x = wanted ? second : first, y = wanted ? first : second;
}
