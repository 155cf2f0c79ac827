// Real and integer scalar ops whose NumPy meaning is not that of a C operator or a CUDA function.
#pragma once
#include "types.cuh"

// Integer arithmetic is done on unsigned types, where overflow wraps and is not undefined.
template <class T> INLINE auto wrap(T x) {
  if constexpr (sizeof(T) == 8) return u64(x);
  else return u32(x);
}

template <class T> INLINE bool is_nan(T x) { return x != x; }
template <class T> INLINE bool is_inf(T x) { return fabs(x) == infinity<T>(); }
template <class T> INLINE bool is_finite(T x) { return fabs(x) < infinity<T>(); }

template <class T> INLINE bool sign_bit(T x) {
  if constexpr (is_half<T>) return x.bits >> 15;
  else return signbit(x);
}

template <class T> INLINE T maximum(T a, T b) { return a > b || is_nan(a) ? a : b; }
template <class T> INLINE T minimum(T a, T b) { return a < b || is_nan(a) ? a : b; }
template <class T> INLINE T sign(T x) { return is_nan(x) ? x : T((x > T(0)) - (x < T(0))); }
template <class T> INLINE T reciprocal(T x) { return 1 / x; }

// For a large angle CUDA's functions take a long path. Keeping one copy of that out of line, for all uses in a
// kernel, halves the compile time. The bound is CUDA's own, so the inlined calls lose the path altogether.
#define TRIGONOMETRIC(name, function)                                                      \
  template <class T> __device__ __noinline__ T name##_of_large(T x) { return function(x); } \
  template <class T> INLINE T name(T x) {                                                   \
    if constexpr (is_same<T, f32>) return fabs(x) >= 105615.0f ? name##_of_large(x) : function(x); \
    else return function(x);                                                                \
  }
TRIGONOMETRIC(sine, sin)
TRIGONOMETRIC(cosine, cos)
TRIGONOMETRIC(tangent, tan)

INLINE int compare(i64 a, u64 b) { return a < 0 || u64(a) < b ? -1 : u64(a) > b; }
INLINE int compare(u64 a, i64 b) { return -compare(b, a); }

// A negative count is a huge one.
template <class T> INLINE T shift_left(T x, T n) { return wrap(n) < 8 * sizeof(T) ? T(wrap(x) << n) : T(0); }
template <class T> INLINE T shift_right(T x, T n) { return wrap(n) < 8 * sizeof(T) ? T(x >> n) : T(-(x < T(0))); }

template <class T> INLINE T floor_remainder(T a, T b) {
  T r;
  if constexpr (is_float<T>) {
    r = fmod(a, b);
    if (r == 0) return copysign(T(0), b);
  } else {
    if (b == 0 || (is_signed<T> && b == T(-1))) return 0;
    r = a % b;
  }
  return r != 0 && (r < T(0)) != (b < T(0)) ? r + b : r;
}

template <class T> INLINE T floor_divide(T a, T b) {
  if constexpr (is_float<T>) {
    if (b == 0 || !is_finite(a) || !is_finite(b)) return a / b;
    // The rounded quotient can be an integer when the true one is just below it, so start from the exact remainder.
    const T r = fmod(a, b);
    const T q = (a - r) / b - T(r != 0 && (r < 0) != (b < 0));
    if (q == 0) return copysign(T(0), a / b);
    return floor(q) + T(q - floor(q) > T(0.5));
  } else {
    if (b == 0) return 0;
    if (is_signed<T> && b == T(-1)) return T(0 - wrap(a));
    return a / b - (a % b != 0 && (a < T(0)) != (b < T(0)));
  }
}

template <class T> __device__ __noinline__ T any_power(T base, T exponent) { return pow(base, exponent); }

template <class T> INLINE T power(T base, T exponent) {
  if constexpr (is_float<T>) {
    // Moments have their order in a 0-d array. These are the products of fixed_power.
    const T square = base * base;
    if (exponent == 0) return 1;
    if (exponent == 2) return square;
    if (exponent == 3 || exponent == 4) return square * (exponent == 3 ? base : square);
    return any_power(base, exponent);
  } else {
    if (exponent < T(0) && base != T(1) && base != T(-1)) return 0;
    auto result = wrap(T(1)), factor = wrap(base);
    for (auto n = wrap(exponent); n; n >>= 1, factor *= factor)
      if (n & 1) result *= factor;
    return T(result);
  }
}

// x ** (HALVES / 2), with the special cases of pow.
template <int HALVES, class T> INLINE T fixed_power(T x) {
  if constexpr (HALVES % 2) x = x == -infinity<T>() ? -x : x + T(0);  // the sum turns -0 into +0
  if constexpr (HALVES == -4) return 1 / x / x;
  else if constexpr (HALVES == -3) return rsqrt(x) / x;
  else if constexpr (HALVES == -1) return rsqrt(x);
  else if constexpr (HALVES == 1) return sqrt(x);
  else if constexpr (HALVES == 3) return sqrt(x) * x;
  else if constexpr (HALVES == 6) return x * x * x;
  else return x * x * (x * x);
}

template <class T> INLINE T logaddexp(T a, T b) {
  if (a == b) return a + T(0.693147180559945309417);  // also equal infinities, whose difference is NaN
  return maximum(a, b) + log1p(exp(-fabs(a - b)));
}

template <class H> INLINE H next_half(H from, H to) {
  const f32 a = widen(from), b = widen(to);
  if (is_nan(a) || is_nan(b)) return cast<H>(a + b);
  if (a == b) return to;
  if (a == 0) return {u16((to.bits & 0x8000) | 1)};
  return {u16((a < b) == (a > 0) ? from.bits + 1 : from.bits - 1)};
}
INLINE f16 nextafter(f16 from, f16 to) { return next_half(from, to); }
INLINE bf16 nextafter(bf16 from, bf16 to) { return next_half(from, to); }
