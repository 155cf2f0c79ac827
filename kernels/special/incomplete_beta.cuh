// The incomplete beta functions, their inverses, and the t and F distributions.
//
// x and y = 1 - x travel together, because the smaller of them cannot be recovered from the larger.
#pragma once
#include "special/tails.cuh"

namespace special {

// The lower tail over the density, by the even part of its continued fraction, summed as a series. Written in
// lambda = a - (a + b) x, as by DiDonato and Morris, it has no cancellation at large parameters.
INLINE f64 beta_fraction(f64 a, f64 b, f64 x, f64 y, f64 lambda) {
  f64 inverse = 1 / (a + 1), ratio = 1 / (a * inverse * (lambda + 1)), term = ratio, sum = ratio;
#pragma unroll 1
  for (f64 n = 1; n < MOST_STEPS && fabs(term) > NEGLIGIBLE * sum; n++) {
    const f64 shared = n * ((b - n) * x), earlier = inverse;
    const f64 carried = (a + (n - 1)) * earlier * ((a + b + (n - 1)) * x * earlier) * shared * ratio;
    inverse = 1 / (a + (2 * n + 1));
    ratio = 1 / (n + shared * earlier + (a + n) * inverse * (lambda + 1 + n * (1 + y)) + carried);
    term *= -carried * ratio;
    sum += term;
  }
  return sum;
}

INLINE void exchange(f64& a, f64& b) {
  const f64 first = a;
  a = b, b = first;
}

// For finite, positive a, b, x and y.
OUTLINED Tail beta_tail(f64 a, f64 b, f64 x, f64 y, bool upper) {
  const f64 total = a + b, lost = fmin(a, b) - (total - fmax(a, b)), m = concentration(a, b);
  const f64 drift = x < y ? fma(-total, x, a) - lost * x : fma(total, y, -b) + lost * y;
  const f64 exponent = deviance(a, total * x, -drift) + deviance(b, total * y, drift);
  const bool uniform = needs_uniform(m, exponent);
  // From here on, the lower tail is the one that converges quickly.
  f64 lambda = drift;
  if (drift < (uniform ? 0 : x - y)) exchange(a, b), exchange(x, y), lambda = -drift, upper = !upper;
  if (a < 1) {
    const f64 fall = exp_of(b * log1p_of(-x));
    return small_shape_tail(a, x, b * x, log_rising(b, a, x), fall, drift, upper);
  }
  const f64 density = beta_scale(a, b);
  const f64 ratio =
      uniform ? uniform_ratio(m, (a - b) / total, m / total, exponent) : beta_fraction(a, b, x, y, lambda);
  const Tail tail = {density * ratio, density, exponent, drift};
  return upper ? complement(tail) : tail;
}

OUTLINED f64 incomplete_beta(f64 a, f64 b, f64 x, f64 y, bool upper) {
  if (!(a >= 0 && b >= 0 && x >= 0 && y >= 0) || (a == b && (a == 0 || a == inf()))) return undefined();
  if (x == 0 || y == 0) return (x == 0) == upper;
  if (a == 0 || b == inf()) return !upper;
  if (b == 0 || a == inf()) return upper;
  return probability(beta_tail(a, b, x, y, upper));
}

INLINE f64 share_of(f64 odds) { return odds == inf() ? 1 : odds / (1 + odds); }

INLINE f64 beta_at_odds(f64 a, f64 b, f64 odds, bool upper) {
  return incomplete_beta(a, b, share_of(odds), 1 / (1 + odds), upper);
}

struct BetaTail {
  f64 a, b;
  INLINE Tail operator()(f64 odds, bool upper) const { return beta_tail(a, b, share_of(odds), 1 / (1 + odds), upper); }
};

// The odds at which a tail is p.
OUTLINED f64 inverse_beta(f64 a, f64 b, f64 p, bool upper) {
  if (!(a > 0 && b > 0 && p >= 0 && p <= 1)) return undefined();
  if (p == 0 || p == 1) return (p == 0) == upper ? inf() : 0;
  if (a + b == inf()) return undefined();
  if (a == b && p == 0.5) return 1;
  return position_of(BetaTail{a, b}, p, upper, fmax(a - 1.0 / 3, 0.5) / fmax(b - 1.0 / 3, 0.5), concentration(a, b));
}

INLINE f64 betainc(f64 a, f64 b, f64 x) { return incomplete_beta(a, b, x, 1 - x, false); }
INLINE f64 betaincc(f64 a, f64 b, f64 x) { return incomplete_beta(a, b, x, 1 - x, true); }
INLINE f64 betaincinv(f64 a, f64 b, f64 p) { return share_of(inverse_beta(a, b, p, false)); }
INLINE f64 betainccinv(f64 a, f64 b, f64 p) { return share_of(inverse_beta(a, b, p, true)); }

INLINE f64 f_tail(f64 dfn, f64 dfd, f64 x, bool upper) {
  if (!(dfn > 0 && dfd > 0 && x >= 0)) return undefined();
  if (x == inf()) return !upper;
  if (dfn + dfd == inf()) return undefined();
  // Odds that overflow are far out in a tail that is a pure power of them.
  const bool far = dfn / dfd * x == inf();
  const f64 tail = beta_at_odds(dfn / 2, dfd / 2, far ? 1e300 : dfn / dfd * x, upper || far);
  if (!far) return tail;
  const f64 beyond = tail * exp(dfd / 2 * (log(1e300) - log(dfn) + log(dfd) - log(x)));
  return upper ? beyond : 1 - beyond;
}

INLINE f64 fdtr(f64 dfn, f64 dfd, f64 x) { return f_tail(dfn, dfd, x, false); }
INLINE f64 fdtrc(f64 dfn, f64 dfd, f64 x) { return f_tail(dfn, dfd, x, true); }
INLINE f64 fdtri(f64 dfn, f64 dfd, f64 p) { return inverse_beta(dfn / 2, dfd / 2, p, false) / dfn * dfd; }

// With this many degrees of freedom, t is normal to double precision as far out as a tail can be stored.
constexpr f64 NORMAL_FREEDOM = 1e25;
// Beyond this t, whose square is still finite, a tail is a pure power of t.
constexpr f64 POWER_LAW_FROM = 1e100;

OUTLINED f64 stdtr(f64 df, f64 t) {
  if (!(df > 0) || is_nan(t)) return undefined();
  df = fmin(df, NORMAL_FREEDOM);
  const f64 size = fmin(fabs(t), POWER_LAW_FROM * sqrt(fmin(df, 1.0)));
  f64 tail = beta_at_odds(0.5, df / 2, size * size / df, true) / 2;
  if (fabs(t) > size) tail *= exp_of(df * log_ratio_of(size, fabs(t)));
  return t < 0 ? tail : 1 - tail;
}

OUTLINED f64 stdtrit(f64 df, f64 p) {
  if (!(df > 0)) return undefined();
  df = fmin(df, NORMAL_FREEDOM);
  const f64 tail = fmin(p, 1 - p);
  f64 size = sqrt(df) * sqrt(inverse_beta(0.5, df / 2, 2 * tail, true));
  if (size > POWER_LAW_FROM && tail > 0)
    size = grown(POWER_LAW_FROM, log_ratio_of(stdtr(df, -POWER_LAW_FROM), tail) / df);
  return p < 0.5 ? -size : size;
}

}  // namespace special
