// Bessel functions of order N, which is 0 or 1.
#pragma once
#include "special/common.cuh"
#include "special/tables.cuh"

namespace special {

// J, or Y if SECOND, for x >= 8. CUDA's own are good only to an absolute error of 5e-12 there.
template <int N, bool SECOND> INLINE f64 bessel_wave(f64 x) {
  const f64 w = 1 / x, t = 128 * w * w - 1;
  const f64 p = N ? polynomial(HANKEL_P1, t) : polynomial(HANKEL_P0, t);
  const f64 q = w * (N ? polynomial(HANKEL_Q1, t) : polynomial(HANKEL_Q0, t));
  // The phase is x less an odd multiple of pi / 4, which would round if it were subtracted.
  const f64 s = sin(x), c = cos(x), along = N ? s - c : s + c, across = N ? -s - c : s - c;
  return (SECOND ? p * across + q * along : p * along - q * across) * rsqrt(x) * (1 / ROOT_PI);
}

template <int N> OUTLINED f64 bessel_j(f64 x) {
  if (fabs(x) < 8) return N ? j1(x) : j0(x);
  return (N && x < 0 ? -1 : 1) * bessel_wave<N, false>(fabs(x));
}

template <int N> OUTLINED f64 bessel_y(f64 x) {
  if (x <= 0) return x == 0 ? -inf() : undefined();
  return x < 8 ? (N ? y1(x) : y0(x)) : bessel_wave<N, true>(x);
}

template <int N> INLINE f64 small_bessel_i(f64 x) { return N ? cyl_bessel_i1(x) : cyl_bessel_i0(x); }

template <int N, bool SCALED> OUTLINED f64 bessel_i(f64 x) {
  const f64 size = fabs(x);
  if (size < 20) return small_bessel_i<N>(x) * (SCALED ? exp_of(-size) : 1);
  const f64 t = 40 / size - 1, scaled = (N ? copysign(polynomial(I1_FAR, t), x) : polynomial(I0_FAR, t)) * rsqrt(size);
  return SCALED ? scaled : grown(scaled, size);
}

template <int N, bool SCALED> OUTLINED f64 bessel_k(f64 x) {
  if (x == 0) return inf();
  if (x < 1) {
    const f64 t = 2 * x * x - 1, singular = log(x) * small_bessel_i<N>(x);
    return (N ? polynomial(K1_NEAR, t) / x + singular : polynomial(K0_NEAR, t) - singular) * (SCALED ? exp_of(x) : 1);
  }
  const f64 t = 4 / (x + 1) - 1;
  return (N ? polynomial(K1_FAR, t) : polynomial(K0_FAR, t)) * rsqrt(x) * (SCALED ? 1 : exp_of(-x));
}

}  // namespace special
