// Elementary functions made of correctly rounded operations alone, so that every device gets the same bits.
// _random/portable.py does the same operations in the same order. Any change here changes the random streams.
#pragma once
#include "math.cuh"

namespace portable {

constexpr f64 PI = 3.141592653589793, LN2 = 0.6931471805599453;
// LN2 in two parts, the first so short that its product with an exponent is exact.
constexpr f64 LN2_HIGH = 0x1.62e42fep-1, LN2_LOW = 0x1.f473de6af278fp-30;

template <class To, class From> INLINE To reinterpreted(From x) {
  union { From from; To to; } both = {x};
  return both.to;
}

template <int N> constexpr f64 FACTORIAL = N * FACTORIAL<N - 1>;
template <> constexpr f64 FACTORIAL<0> = 1;

// The sum of z**k / (N + k * STEP)! for k below TERMS.
template <int N, int STEP, int TERMS, class T> INLINE T taylor(T z) {
  if constexpr (TERMS == 1) return T(1 / FACTORIAL<N>);
  else return taylor<N + STEP, STEP, TERMS - 1>(z) * z + T(1 / FACTORIAL<N>);
}

// The sum of 2 * z**k / (N + 2 * k) for k below TERMS.
template <int N, int TERMS, class T> INLINE T atanh_series(T z) {
  if constexpr (TERMS == 1) return T(2.0 / N);
  else return atanh_series<N + 2, TERMS - 1>(z) * z + T(2.0 / N);
}

// log(x / 2**shift), for a finite x that is positive and not subnormal.
template <class T> INLINE T log_of_normal(T x, int shift = 0) {
  constexpr int FRACTION = is_same<T, f32> ? 23 : 52;
  typedef decltype(wrap(x)) Bits;
  const Bits above = reinterpreted<Bits>(x) - reinterpreted<Bits>(T(0.7071067811865476));
  const int exponent = is_same<T, f32> ? i32(above) >> FRACTION : i64(above) >> FRACTION;
  const T m = reinterpreted<T>(reinterpreted<Bits>(x) - (above >> FRACTION << FRACTION));
  const T s = (m - 1) / (m + 1);
  return T(exponent - shift) * T(LN2) + s * atanh_series<1, is_same<T, f32> ? 5 : 10>(s * s);
}

template <class T> INLINE T log(T x) {
  const bool tiny = x < T(0x1p-100);
  const T y = log_of_normal(tiny ? x * T(0x1p64) : x, tiny ? 64 : 0);
  return x > 0 ? (x < infinity<T>() ? y : x) : x == 0 ? -infinity<T>() : not_a_number<T>();
}

INLINE f64 log1p(f64 x) {
  const f64 sum = 1 + x;
  return sum == 1 || x == infinity<f64>() ? x : log(sum) * (x / (sum - 1));
}

INLINE f64 power_of_two(int n) { return reinterpreted<f64>(i64(n + 1023) << 52); }
INLINE f64 expm1_of_small(f64 x) { return x * taylor<1, 1, 13>(x); }

INLINE f64 exp(f64 x) {
  const f64 bounded = x > -750 ? (x < 750 ? x : 750) : -750, k = rint(bounded * (1 / LN2));
  const f64 m = 1 + expm1_of_small(bounded - k * LN2_HIGH - k * LN2_LOW);
  const int half = int(k) >> 1;
  return is_nan(x) ? x : m * power_of_two(half) * power_of_two(int(k) - half);
}

INLINE f64 expm1(f64 x) { return fabs(x) < LN2 / 2 ? expm1_of_small(x) : exp(x) - 1; }

// For angles up to PI / 4 in size.
template <class T> INLINE T sin_of_small(T x) { return x * taylor<1, 2, is_same<T, f32> ? 5 : 9>(-(x * x)); }
template <class T> INLINE T cos_of_small(T x) { return taylor<0, 2, is_same<T, f32> ? 5 : 9>(-(x * x)); }

}  // namespace portable
