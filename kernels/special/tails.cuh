// What the incomplete gamma and beta functions share: a form for their values, two expansions, and their inversion.
//
// The "position" is x for gamma and the odds x / (1 - x) for beta. In its logarithm both densities are log-concave.
#pragma once
#include "special/stirling.cuh"

namespace special {

// A probability, value * exp(-exponent), which keeps its logarithm where it underflows. Against the logarithm of
// the position, it changes at the rate density * exp(-exponent), and the density's logarithm at the rate `drift`.
struct Tail { f64 value, density, exponent, drift; };

INLINE f64 probability(Tail tail) {
  const f64 scale = exp_of(-tail.exponent);
  return scale == 0 ? 0 : minimum(tail.value * scale, 1.0);
}

INLINE Tail complement(Tail tail) {
  const f64 scale = exp_of(-tail.exponent);
  return {scale == 0 ? 1 : 1 - tail.value * scale, tail.density * scale, 0, tail.drift};
}

// Continued fractions and series take the square root of the concentration in steps near the mean. Elsewhere they
// take at most about a hundred.
INLINE bool needs_uniform(f64 concentration, f64 exponent) {
  return concentration >= 50 && exponent <= 0.08 * concentration;
}
constexpr int MOST_STEPS = 250;

// Temme's uniform expansion: a tail that starts beyond the mean, over the density there.
//
// Where the density is exp(-m w^2 / 2) f(w), f solves f - w f' = f^3 + skew w f^2 - spread w^2 f. That gives its
// Taylor coefficients, and each is multiplied by a moment of the normal distribution's tail. For an upper tail of
// beta with mean p, skew is 1 - 2 p and spread is p (1 - p). Gamma has p = 0, and a lower tail the opposite skew.
OUTLINED f64 uniform_ratio(f64 m, f64 skew, f64 spread, f64 exponent) {
  constexpr int TERMS = 22;
  const f64 width = rsqrt(m), root = sqrt(exponent), start = ROOT_2 * root * width;
  f64 f[TERMS], square[TERMS];
  f[0] = square[0] = 1, f[1] = skew * (-1.0 / 3), square[1] = 2 * f[1];
  f64 earlier = ROOT_PI / ROOT_2 * erfcx(root), moment = width, power = width, bound = 1.0 / 3;
  f64 sum = earlier + f[1] * moment;
#pragma unroll 1
  for (int n = 2; n < TERMS && bound * moment > NEGLIGIBLE * sum; n++, bound *= 1.0 / 3) {
    f64 in_square = 0, in_cube = 0;
#pragma unroll 1
    for (int k = 1; k < n; k++) in_square = fma(f[k], f[n - k], in_square), in_cube = fma(f[k], square[n - k], in_cube);
    f[n] = (spread * f[n - 2] - skew * square[n - 1] - in_square - in_cube) / (n + 2);
    square[n] = 2 * f[n] + in_square;
    power *= start;
    const f64 next = power + (n - 1) * width * width * earlier;
    earlier = moment, moment = next;
    sum += f[n] * moment;
  }
  return sum * width;
}

// Either tail for a < 1 and a small x, where the lower can be within rounding of 1. It is
// exp(log_lead) / gamma(1 + a) times a power series; gamma is the limit of x = 0 with bx fixed.
// `fall` is the density's other factor.
INLINE Tail small_shape_tail(f64 a, f64 x, f64 bx, f64 log_lead, f64 fall, f64 drift, bool upper) {
  f64 term = 1, sum = 0;
#pragma unroll 1
  for (f64 n = 1; n < MOST_STEPS && fabs(term) > NEGLIGIBLE * fabs(sum); n++) {
    term *= x - bx / n;
    sum += term / (a + n);
  }
  log_lead += log1p_of(a * rgamma_slope(a));
  if (!upper) return {1 + a * sum, a * fall, -log_lead, drift};
  const f64 lead = a * exp_of(log_lead);
  return {-expm1_of(log_lead) - lead * sum, lead * fall, 0, drift};
}

// The position at which tail_at(position, upper) is p, for 0 < p < 1. The mass is near `centre`.
//
// Each step fits an exponential to the logarithm of the smaller tail against that of the position. That is of third
// order, and exact far out in a tail of either kind. A bracket catches the steps that go astray.
template <class TailAt> INLINE f64 position_of(TailAt tail_at, f64 p, bool upper, f64 centre, f64 concentration) {
  constexpr f64 LEAST = SMALLEST_NORMAL, MOST = 1.7e308;
  if (p > 0.5) p = 1 - p, upper = !upper;
  const f64 spreads = sqrt(-PI / 2 * log_of(4 * p * (1 - p)) / (concentration + 0.5));
  const f64 stretch = spreads + sqrt(1 + spreads * spreads);
  f64 position = upper ? centre * stretch : centre / stretch, low = 0, high = inf();
  if (concentration > 1e32) return position;  // A standard deviation is less than a rounding error.
#pragma unroll 1
  for (int round = 0; round < 64; round++) {
    position = fmin(fmax(position, LEAST), MOST);
    const Tail tail = tail_at(position, upper);
    const f64 miss = log_ratio_of(tail.value, p) - tail.exponent;
    if (is_nan(miss)) return miss;
    const bool rises = (miss < 0) != upper;
    (rises ? low : high) = position;
    const f64 slope = (upper ? -tail.density : tail.density) / tail.value, newton = -miss / slope;
    const f64 bend = (tail.drift - slope) * newton;
    const f64 step = fabs(bend) < NEGLIGIBLE ? newton : newton * (bend < -0.9 ? 2.5 : log1p_of(bend) / bend);
    const f64 next = fabs(step) < 0.5 ? fma(position, expm1_of(step), position) : position * exp_of(step);
    if (low == MOST) return inf();
    if (high == LEAST) return next < LEAST ? next : 0;
    if (fabs(step) < (fabs(miss) < 1e-6 ? 1e-6 : 3e-16)) return next;
    if (fabs(miss) < 4e-16 || high - low < 7e-16 * low) break;
    const bool inside = rises ? next > low && (next < high || high == inf()) : next < high && (next > low || low == 0);
    position = inside ? next : sqrt(fmax(low, LEAST)) * sqrt(fmin(high, MOST));
  }
  return position;
}

}  // namespace special
