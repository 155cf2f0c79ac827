// The scalar ops behind NumPy's elementwise conveniences.
#pragma once
#include "math.cuh"

template <class T> INLINE T truncated_remainder(T a, T b) {
  if constexpr (is_float<T>) return fmod(a, b);
  else return b == 0 || (is_signed<T> && b == T(-1)) ? T(0) : T(a % b);
}

template <class T> INLINE T logaddexp2(T a, T b) {
  if (a == b) return a + 1;  // also equal infinities, whose difference is NaN
  return maximum(a, b) + T(1.442695040888963407360) * log1p(exp2(-fabs(a - b)));
}

// What frexp gives for an infinity or a NaN is left open, so those do not reach it.
template <class T> INLINE int binary_exponent(T x) {
  int exponent = 0;
  if (is_finite(x)) frexp(x, &exponent);
  return exponent;
}
template <class T> INLINE T binary_mantissa(T x) {
  int exponent;
  return is_finite(x) ? frexp(x, &exponent) : x;
}

template <class T> INLINE auto magnitude_of(T x) { return x < T(0) ? 0 - wrap(x) : wrap(x); }

template <class U> INLINE U euclid(U a, U b) {
  while (b) {
    const U rest = a % b;
    a = b;
    b = rest;
  }
  return a;
}
template <class T> INLINE T greatest_divisor(T a, T b) { return T(euclid(magnitude_of(a), magnitude_of(b))); }
template <class T> INLINE T least_multiple(T a, T b) {
  const auto x = magnitude_of(a), y = magnitude_of(b);
  return x && y ? T(x / euclid(x, y) * y) : T(0);
}

template <class T> INLINE T made_finite(T x, T nan, T above, T below) {
  if constexpr (is_complex<T>) {
    return {made_finite(x.re, nan.re, above.re, below.re), made_finite(x.im, nan.re, above.re, below.re)};
  } else {
    return is_nan(x) ? nan : !is_inf(x) ? x : x > 0 ? above : below;
  }
}
