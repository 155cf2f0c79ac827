// Parts of the gamma function from which its quotients can be built without overflow or cancellation.
#pragma once
#include "special/common.cuh"
#include "special/tables.cuh"

namespace special {

// Stirling's series holds to double precision from here on.
constexpr f64 STIRLING_FROM = 10;

// (1 / gamma(1 + x) - 1) / x, for |x| <= 1.
INLINE f64 rgamma_slope(f64 x) { return (1 - x) * polynomial(RGAMMA_SLOPE, x); }

// a^a exp(-a) / gamma(a + 1) for a > 0. It falls from 1 to about 1 / sqrt(2 pi a).
OUTLINED f64 stirling_scale(f64 a) {
  const bool shifted = a < STIRLING_FROM;
  const int steps = shifted ? int(STIRLING_FROM) - int(a) : 0;
  const f64 z = a + steps, w = 1 / z;
  f64 exponent = -w * polynomial(STIRLING, w * w), product = rsqrt(z) * (1 / (ROOT_2 * ROOT_PI));
  if (shifted) exponent += a * log_ratio_of(a, z);
#pragma unroll 1
  for (int k = 1; k <= steps; k++) product *= (a + k) * w * 2.71828182845904523536;
  return product * exp_of(exponent);
}

// a b / (a + b), the inverse of the variance of a beta variable's log-odds when both are large.
INLINE f64 concentration(f64 a, f64 b) { return fmin(a, b) * (fmax(a, b) / (a + b)); }

// (a / (a + b))^a (b / (a + b))^b / beta(a, b) for positive a and b.
INLINE f64 beta_scale(f64 a, f64 b) {
  return concentration(a, b) * stirling_scale(a) * (stirling_scale(b) / stirling_scale(a + b));
}

// log(x^a gamma(b + a) / gamma(b)) for 0 < a <= 1, with an error that shrinks with a.
INLINE f64 log_rising(f64 b, f64 a, f64 x) {
  f64 excess = 0;  // the product of the shifts' factors, less 1
#pragma unroll 1
  for (; b < STIRLING_FROM; b += 1) excess += (1 + excess) * (a / b);
  // Stirling's series at b + a, and its divided difference between there and b.
  const f64 u = 1 / b, v = 1 / (b + a);
  f64 series = 0, difference = 0;
#pragma unroll
  for (int k = sizeof STIRLING / sizeof(f64) - 1; k >= 0; k--) {
    difference = fma(difference, u * u, series);
    series = fma(series, v * v, STIRLING[k]);
  }
  const f64 correction = -a * u * v * (series + u * (u + v) * difference);
  const f64 t = a * u, growth = t < NEGLIGIBLE ? -t / 2 : (b + a - 0.5) * log1p_of(t) - a;
  return a * log_of(x * b) + growth + correction - log1p_of(excess);
}

}  // namespace special
