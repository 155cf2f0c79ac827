// The incomplete gamma functions, their inverses, the distributions built on them, and the exponential integrals.
#pragma once
#include "special/tails.cuh"

namespace special {

// The upper incomplete gamma function over x^a exp(-x), by Legendre's continued fraction summed as a series.
OUTLINED f64 legendre_fraction(f64 a, f64 x) {
  const f64 first = x - a + 1;
  f64 ratio = 1 / first, term = ratio, sum = ratio;
#pragma unroll 1
  for (f64 n = 1; n < MOST_STEPS && fabs(term) > NEGLIGIBLE * sum; n++) {
    const f64 carried = n * ((n - a) * ratio);
    ratio = 1 / (first + 2 * n - carried);
    term *= carried * ratio;
    sum += term;
  }
  return sum;
}

// For finite, positive a and x.
OUTLINED Tail gamma_tail(f64 a, f64 x, bool upper) {
  if (a < 1 && x < 1.5) return small_shape_tail(a, 0, x, a * log_of(x), exp_of(-x), a - x, upper);
  const f64 scale = stirling_scale(a);
  Tail tail = {0, a * scale, deviance(a, x, x - a), a - x};
  bool is_upper = x > a;
  if (needs_uniform(a, tail.exponent)) {
    tail.value = tail.density * uniform_ratio(a, is_upper ? 1 : -1, 0, tail.exponent);
  } else if (a < 1 || x > a + 1) {
    tail.value = tail.density * legendre_fraction(a, x);
  } else {
    f64 term = 1, sum = 1;
#pragma unroll 1
    for (f64 n = 1; n < MOST_STEPS && term > NEGLIGIBLE * sum; n++) term *= x / (a + n), sum += term;
    tail.value = scale * sum, is_upper = false;
  }
  return is_upper == upper ? tail : complement(tail);
}

OUTLINED f64 incomplete_gamma(f64 a, f64 x, bool upper) {
  if (!(a >= 0 && x >= 0) || (a == x && (a == 0 || a == inf()))) return undefined();
  if (a == 0 || x == inf()) return !upper;
  if (x == 0 || a == inf()) return upper;
  return probability(gamma_tail(a, x, upper));
}

struct GammaTail {
  f64 a;
  INLINE Tail operator()(f64 x, bool upper) const { return gamma_tail(a, x, upper); }
};

OUTLINED f64 inverse_gamma(f64 a, f64 p, bool upper) {
  if (!(a >= 0 && p >= 0 && p <= 1)) return undefined();
  if (p == 0 || p == 1) return (p == 0) == upper ? inf() : 0;
  if (a == 0 || a == inf()) return undefined();
  return position_of(GammaTail{a}, p, upper, fmax(a - 1.0 / 3, 0.5), a);
}

INLINE f64 gammainc(f64 a, f64 x) { return incomplete_gamma(a, x, false); }
INLINE f64 gammaincc(f64 a, f64 x) { return incomplete_gamma(a, x, true); }
INLINE f64 gammaincinv(f64 a, f64 p) { return inverse_gamma(a, p, false); }
INLINE f64 gammainccinv(f64 a, f64 p) { return inverse_gamma(a, p, true); }
INLINE f64 chdtr(f64 v, f64 x) { return gammainc(v / 2, x / 2); }
INLINE f64 chdtrc(f64 v, f64 x) { return gammaincc(v / 2, x / 2); }
INLINE f64 chdtri(f64 v, f64 p) { return 2 * gammainccinv(v / 2, p); }
INLINE f64 gdtr(f64 rate, f64 shape, f64 x) { return x < 0 ? undefined() : gammainc(shape, rate * x); }
INLINE f64 gdtrc(f64 rate, f64 shape, f64 x) { return x < 0 ? undefined() : gammaincc(shape, rate * x); }
INLINE f64 pdtr(f64 k, f64 mean) { return k < 0 ? undefined() : mean == 0 ? 1 : gammaincc(floor(k) + 1, mean); }
INLINE f64 pdtrc(f64 k, f64 mean) { return k < 0 ? undefined() : mean == 0 ? 0 : gammainc(floor(k) + 1, mean); }

OUTLINED f64 expn(f64 n, f64 x) {
  n = trunc(n);
  if (!(n >= 0 && n < inf() && x >= 0)) return undefined();
  if (x == 0) return n < 2 ? inf() : 1 / (n - 1);
  if (n == 0 || x == inf()) return exp_of(-x) / x;
  if (x > 1 || n > 24) return exp_of(-x) * legendre_fraction(1 - n, x);
  // The power series, in which the term of degree n - 1 has a logarithm.
  f64 sum = 0, term = 1, digamma = -EULER;
#pragma unroll 1
  for (f64 k = 1; k < 25; k++) {
    sum += k == n ? term * (digamma - log_of(x)) : term / (n - k);
    const f64 inverse = 1 / k;
    term *= -x * inverse, digamma += inverse;
  }
  return sum;
}

INLINE f64 exp1(f64 x) { return expn(1, x); }

OUTLINED f64 expi(f64 x) {
  if (!(x > 0)) return -exp1(-x);
  if (x == inf()) return x;
  if (x > 45) {
    const f64 inverse = 1 / x;
    f64 sum = 1;
#pragma unroll 1
    for (f64 k = 40; k > 0; k--) sum = fma(sum, k * inverse, 1.0);
    return grown(sum * inverse, x);
  }
  // The power series less its value at the root, so that every term has the sign of the result.
  constexpr f64 ROOT = 0.3725074107813666;
  const f64 gap = x - ROOT - 1.3140183414386028e-17;
  f64 sum = x < ROOT / 2 ? log_ratio_of(x, ROOT) : log1p_of(gap / ROOT), difference = 0, power = 1;
#pragma unroll 1
  for (f64 k = 1; k < MOST_STEPS; k++) {
    const f64 inverse = 1 / k;
    difference = (x * difference + power * gap) * inverse, power *= ROOT * inverse;
    sum += difference * inverse;
    if (fabs(difference) <= NEGLIGIBLE * fabs(sum)) break;
  }
  return sum;
}

}  // namespace special
