// The relatives of the error function that CUDA lacks.
#pragma once
#include "special/common.cuh"
#include "special/tables.cuh"

namespace special {

OUTLINED f64 dawsn(f64 x) {
  const f64 size = fabs(x);
  if (size < 2) return x * polynomial(DAWSON_NEAR, x * x / 2 - 1);
  if (size < 2.8) return polynomial(DAWSON_MIDDLE, 6 - 14 / size) / x;
  if (size < 5.6) return polynomial(DAWSON_OUTER, 3 - 11.2 / size) / x;
  return polynomial(DAWSON_FAR, 62.72 / (x * x) - 1) / x;
}

OUTLINED f64 erfi(f64 x) {
  if (fabs(x) > 27) return x * inf();
  const f64 square = x * x, lost = fma(x, x, -square);
  return grown(2 / ROOT_PI * dawsn(x) * (1 + lost), square);
}

template <class T> INLINE T log_ndtr(T x) {
  return x < -1 ? log(erfcx(x * T(-1 / ROOT_2)) / 2) - x / 2 * x : log1p(-normcdf(-x));
}

OUTLINED f64 ndtri_exp(f64 y) {
  if (y == -inf()) return y;
  if (y < -700) {
    // Each round of this fixed point gains a factor of 2 |y|.
    f64 root = sqrt(-y);
#pragma unroll 1
    for (int round = 0; round < 5; round++) root = sqrt(log_of(erfcx(root) / 2) - y);
    return -ROOT_2 * root;
  }
  // The result crosses zero at -log(2), which is added in two parts.
  if (y > -1.4 && y < -0.3) return ROOT_2 * erfinv(expm1_of(y + 0.6931471805599453 + 2.3190468138462996e-17));
  return (y < -1 ? 1 : -1) * normcdfinv(y < -1 ? exp_of(y) : -expm1_of(y));
}

}  // namespace special
