// The zeta functions and the derivatives of psi.
#pragma once
#include "special/gamma.cuh"

namespace special {

// The sum of (q + k)^-s for q > 0 and s >= 0, by Euler and Maclaurin. `excess` is s - 1, without its rounding.
OUTLINED f64 power_sum(f64 s, f64 excess, f64 q) {
  f64 sum = 0, w = q;
#pragma unroll 1
  for (int k = 1; k < 100 && w < 9 + s; w = q + k++) {
    const f64 term = pow_of(w, -s);
    sum += term;
    if (term <= NEGLIGIBLE * sum) return sum;
  }
  const f64 u = 1 / w;
  f64 series = 0.5, factor = s * u;
#pragma unroll 1
  for (int k = 0; k < sizeof EULER_MACLAURIN / sizeof(f64); k++) {
    series += EULER_MACLAURIN[k] * factor;
    factor *= (s + (2 * k + 1)) * u * ((s + (2 * k + 2)) * u);
  }
  return sum + pow_of(w, -excess) * (1 / excess + u * series);
}

OUTLINED f64 zeta(f64 s, f64 q) {
  if (s == 1) return inf();
  if (!(s > 1)) return undefined();
  if (is_pole(q)) return inf();
  if (!(q < 0)) return power_sum(s, s - 1, q);
  if (!is_whole(s)) return undefined();
  // The negative terms are the difference of two sums, however many there are.
  const f64 sign = parity(s);
  const f64 nearest = power_sum(s, s - 1, q - floor(q)) + sign * power_sum(s, s - 1, ceil(q) - q);
  return nearest - sign * power_sum(s, s - 1, 1 - q);
}

OUTLINED f64 zeta(f64 s) {
  if (fabs(s) < NEGLIGIBLE) return -0.5;
  if (!(s < 0)) return power_sum(s, s - 1, 1);
  if (is_whole(s / 2)) return is_inf(s) ? undefined() : 0;
  const f64 half = pow_of(s * -0.058549831524319160690, -s / 2);  // 1 / (2 pi e)
  return sinpi_of(s / 2) / PI * power_sum(1 - s, -s, 1) / stirling_scale(-s) * half * half;
}

INLINE f64 polygamma(f64 n, f64 x) {
  if (n == 0) return psi(x);
  return n > 0 && is_whole(n) ? -parity(n) * gamma_of(n + 1) * zeta(n + 1, x) : undefined();
}

}  // namespace special
