// What the special functions share. A function of f64 serves float32 too, through the implicit conversions.
// Every loop has a fixed bound or ends on a comparison that NaN fails.
#pragma once
#include "math.cuh"

// One copy in a kernel however often it is called, which keeps compiles short.
#define OUTLINED static __device__ __noinline__

namespace special {

constexpr f64 PI = 3.14159265358979323846, EULER = 0.57721566490153286061;
constexpr f64 ROOT_2 = 1.41421356237309504880, ROOT_PI = 1.77245385090551602730;
// A series ends at a term this small against its sum.
constexpr f64 NEGLIGIBLE = 0x1p-55;
constexpr f64 SMALLEST_NORMAL = 0x1p-1022;

INLINE f64 inf() { return infinity<f64>(); }
INLINE f64 undefined() { return not_a_number<f64>(); }
INLINE bool is_whole(f64 x) { return x == floor(x); }
INLINE bool is_pole(f64 x) { return x <= 0 && is_whole(x); }
// (-1) ** n for a whole n.
INLINE f64 parity(f64 n) { return is_whole(n / 2) ? 1 : -1; }

OUTLINED f64 exp_of(f64 x) { return exp(x); }
OUTLINED f64 expm1_of(f64 x) { return expm1(x); }
OUTLINED f64 log_of(f64 x) { return log(x); }
OUTLINED f64 log1p_of(f64 x) { return log1p(x); }
OUTLINED f64 pow_of(f64 x, f64 y) { return pow(x, y); }
OUTLINED f64 sinpi_of(f64 x) { return sinpi(x); }
OUTLINED f64 gamma_of(f64 x) { return tgamma(x); }

// factor * exp(x), which can be finite and nonzero where exp(x) is not.
INLINE f64 grown(f64 factor, f64 x) {
  const f64 half = exp_of(x / 2);
  return factor * half * half;
}

template <int N> INLINE f64 polynomial(const f64 (&coefficients)[N], f64 x) {
  f64 sum = coefficients[N - 1];
#pragma unroll
  for (int k = N - 2; k >= 0; k--) sum = fma(sum, x, coefficients[k]);
  return sum;
}

// log(x / y) for positive operands, also where the quotient is near 1 or out of range.
template <class T> INLINE T log_ratio(T x, T y) {
  const T excess = fabs(x - y) / fmin(x, y);
  return is_finite(excess) ? copysign(log1p(excess), x - y) : log(x) - log(y);
}

OUTLINED f64 log_ratio_of(f64 x, f64 y) {
  const f64 ratio = x / y;
  return ratio >= SMALLEST_NORMAL && ratio < inf() ? log_of(ratio) : log_of(x) - log_of(y);
}

// (atanh(t) - t) / t^3 from t^2, for |t| <= 1/3. From -t^2 it gives (t - atan(t)) / t^3.
INLINE f64 atanh_remainder(f64 square) {
  f64 sum = 0;
#pragma unroll
  for (int k = 35; k >= 3; k -= 2) sum = fma(sum, square, 1.0 / k);
  return sum;
}

// x - a - a log(x / a) for positive a and x. The caller may know `gap`, which is x - a, better than it knows x.
OUTLINED f64 deviance(f64 a, f64 x, f64 gap) {
  const f64 t = gap / 2 / (a / 2 + x / 2);
  if (fabs(t) <= 1.0 / 3) return t * (gap - a * (2 * t * t * atanh_remainder(t * t)));
  return gap - a * log_ratio_of(x, a);
}

}  // namespace special
