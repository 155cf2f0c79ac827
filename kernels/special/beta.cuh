// Quotients of gamma functions: beta, the binomial coefficient and the rising factorial.
#pragma once
#include "special/gamma.cuh"

namespace special {

// Up to this many whole factors are multiplied out, which is exact for small integers.
constexpr int MOST_FACTORS = 40;

// factor * exp(exponent)
struct Scaled { f64 factor, exponent; };

OUTLINED Scaled positive_beta(f64 a, f64 b) {
  const f64 small = fmin(a, b), large = fmax(a, b);
  if (large == inf()) return {small == inf() ? undefined() : 1, -inf()};
  if (small < 1e-300) return {1 + small / large, -log_of(small)};
  if (a + b < 20) return {gamma_of(large) / gamma_of(a + b) * gamma_of(small), 0};
  return {1 / beta_scale(small, large), small * log_ratio_of(small, large) - (a + b) * log1p_of(small / large)};
}

// An argument of gamma, with its remainder modulo 2. The remainder of a sum keeps the fraction that rounding takes
// from a large value, and on which the reflection formula depends.
struct Argument {
  f64 value, phase;
  INLINE Argument(f64 x) : value(x), phase(is_inf(x) ? 0 : x - 2 * rint(x / 2)) {}
  INLINE Argument(f64 x, f64 y) : value(x + y), phase(Argument(x).phase + Argument(y).phase) {}
  INLINE Argument next() const {
    Argument result = *this;
    result.value += 1, result.phase -= copysign(1.0, phase);
    return result;
  }
  INLINE bool at_pole() const { return value <= 0 && is_whole(phase); }
  INLINE f64 sine() const { return sinpi_of(phase); }
};

// beta(first, second), given their sum.
OUTLINED Scaled scaled_beta(Argument first, Argument second, Argument sum) {
  if (is_nan(first.value) || is_nan(second.value)) return {undefined(), 0};
  const Argument a = first.value < second.value ? first : second, b = first.value < second.value ? second : first;
  if (a.value > 0) return positive_beta(a.value, b.value);
  const bool mixed = b.value > 0, poles_cancel = a.at_pole() && mixed && is_whole(b.value) && sum.at_pole();
  if (!poles_cancel && (a.at_pole() || b.at_pole())) return {inf(), 0};
  // Each negative argument of gamma is reflected.
  if (mixed && sum.value <= 0) {
    const Scaled other = positive_beta(1 - sum.value, b.value);
    return {other.factor * (poles_cancel ? parity(b.value) : sum.sine() / a.sine()), other.exponent};
  }
  const Scaled other = positive_beta(1 - a.value, mixed ? sum.value : 1 - b.value);
  const f64 rest = mixed ? 1 / b.value : sum.sine() / b.sine() / (1 - sum.value);
  return {PI / a.sine() * rest / other.factor, -other.exponent};
}

INLINE f64 beta(f64 a, f64 b) {
  const Scaled value = scaled_beta(a, b, Argument(a, b));
  return value.factor == 0 ? value.factor : grown(value.factor, value.exponent);
}

INLINE f64 betaln(f64 a, f64 b) {
  const Scaled value = scaled_beta(a, b, Argument(a, b));
  return log_of(fabs(value.factor)) + value.exponent;
}

OUTLINED f64 binom(f64 n, f64 k) {
  if (is_nan(n) || (n < 0 && is_whole(n))) return undefined();
  if (is_whole(k)) {
    if (is_whole(n) && k > n / 2) k = n - k;
    if (k < 0) return 0;
    if (k <= MOST_FACTORS) {
      f64 product = 1;
#pragma unroll 1
      for (int i = 0; i < k; i++) product = product < 1e200 ? product * (n - i) / (i + 1) : product / (i + 1) * (n - i);
      return product;
    }
  }
  const Scaled value = scaled_beta(Argument(n, -k).next(), Argument(k).next(), Argument(n, 2));
  return grown(1 / value.factor / (n + 1), -value.exponent);
}

// gamma(z) / gamma(a) for positive a and z = a + m.
OUTLINED f64 gamma_quotient(f64 a, f64 z, f64 m) {
  if (is_inf(z)) return a == m ? undefined() : m > 0 ? inf() : 0;
  const f64 lost = deviance(a, z, m), scales = stirling_scale(a) / stirling_scale(z);
  const f64 half = pow_of(z, m / 2) * exp_of(-lost / 2);
  if (half > 0 && half < inf()) return a / z * scales * half * half;
  return grown(scales, m * log_of(z) - lost + log_ratio_of(a, z));
}

OUTLINED f64 poch(f64 a, f64 m) {
  if (is_whole(m) && fabs(m) <= MOST_FACTORS) {
    f64 product = 1;
#pragma unroll 1
    for (int i = 0; i < fabs(m); i++) product = m > 0 ? product * (a + i) : product / (a - (i + 1));
    if (is_finite(product)) return product;
  }
  const f64 z = a + m;
  if (is_nan(z) || a == -inf()) return undefined();
  if (a > 0 && z > 0) return gamma_quotient(a, z, m);
  if (is_pole(a)) return is_pole(z) && is_whole(m) && is_finite(m) ? parity(m) * gamma_quotient(1 - z, 1 - a, m) : 0;
  if (Argument(a, m).at_pole()) return is_inf(z) ? undefined() : inf();
  if (a < 0 && z <= 0) return sinpi_of(a) / Argument(a, m).sine() * gamma_quotient(1 - z, 1 - a, m);
  return gamma_of(z) * rgamma(a);
}

}  // namespace special
