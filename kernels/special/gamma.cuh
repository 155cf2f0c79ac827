// The gamma function, its logarithm and its derivative, for real and complex arguments.
#pragma once
#include "complex.cuh"
#include "special/stirling.cuh"

namespace special {

template <class T> INLINE T gamma(T x) { return x < 0 && x == floor(x) ? not_a_number<T>() : tgamma(x); }
template <class T> INLINE T gammaln(T x) { return is_inf(x) ? x : lgamma(x); }
template <class T> INLINE T loggamma(T x) { return x < 0 ? not_a_number<T>() : lgamma(x); }

template <class T> INLINE T gammasgn(T x) {
  if (x >= 0) return copysign(T(1), x);
  return x > floor(x) ? T(floor(x) / 2 == floor(floor(x) / 2) ? 1 : -1) : not_a_number<T>();
}

OUTLINED f64 rgamma(f64 x) {
  if (fabs(x) < NEGLIGIBLE) return x;
  if (is_pole(x) || x > 180) return 0;
  // The result is subnormal where gamma overflows.
  return x > 171 ? grown(x * stirling_scale(x), x - x * log_of(x)) : 1 / gamma_of(x);
}

OUTLINED f64 psi(f64 x) {
  if (x == 0) return -1 / x;
  if (is_pole(x)) return undefined();
  f64 sum = 0;
  if (x < 0) sum = -PI * cospi(x) / sinpi(x), x = 1 - x;
  if (!(x < STIRLING_FROM)) {
    const f64 w = 1 / x;
    return sum + (log(x) - w * (0.5 + w * polynomial(PSI_FAR, w * w)));
  }
  // The recurrence's reciprocals, over a common denominator.
  f64 top = 0, bottom = 1;
  if (x < 1) top = -1, bottom = x, x += 1;
#pragma unroll 1
  while (x > 2) x -= 1, top = fma(top, x, bottom), bottom *= x;
  // The root is taken off in two parts, so the result is accurate next to it.
  return sum + (top / bottom + (x - 1.4616321449683622 - 9.549995429965697e-17) * polynomial(PSI_NEAR, 2 * x - 3));
}

// log(gamma(z)) on its principal branch, or its derivative. Z is c128.
template <bool DERIVATIVE, class Z> OUTLINED Z log_gamma_of(Z z) {
  if (!is_finite(z) || (z.im == 0 && is_pole(z.re))) return {undefined(), undefined()};
  const bool below = signbit(z.im), reflected = z.re < 0;
  z.im = fabs(z.im);
  Z w = reflected ? Z{1 - z.re, -z.im} : z, shifts = {0, 0}, series = {0, 0};
#pragma unroll 1
  for (; larger_part(w) < STIRLING_FROM; w.re += 1) shifts = shifts + (DERIVATIVE ? reciprocal(w) : log(w));
  const Z u = reciprocal(w), square = u * u;
#pragma unroll 1
  for (int k = sizeof STIRLING / sizeof(f64) - 1; k >= 0; k--)
    series = series * square + Z{DERIVATIVE ? PSI_FAR[k] : STIRLING[k], 0};
  constexpr f64 LOG_2_PI = 1.83787706640934548356;
  Z result = DERIVATIVE ? log(w) - scaled(u, 0.5) - series * square - shifts
                        : Z{w.re - 0.5, w.im} * log(w) - w + Z{LOG_2_PI / 2, 0} + series * u - shifts;
  if (reflected) {
    // sin(pi z) is i exp(-i pi z) (1 - exp(2 pi i z)) / 2, whose logarithm has no cut above the real axis.
    const Z wave = expm1(Z{-2 * PI * z.im, 2 * PI * (z.re - rint(z.re))});
    result = DERIVATIVE ? result - Z{0, PI} - Z{0, 2 * PI} / wave
                        : Z{LOG_2_PI - PI * z.im, PI * (z.re - 0.5)} - log(-wave) - result;
  }
  return below ? conj(result) : result;
}

template <class T> INLINE Complex<T> loggamma(Complex<T> z) {
  return cast<Complex<T>>(log_gamma_of<false>(cast<c128>(z)));
}

template <class T> INLINE Complex<T> psi(Complex<T> z) { return cast<Complex<T>>(log_gamma_of<true>(cast<c128>(z))); }
template <class T> INLINE Complex<T> gamma(Complex<T> z) { return cast<Complex<T>>(exp(loggamma(cast<c128>(z)))); }

template <class T> INLINE Complex<T> rgamma(Complex<T> z) {
  return z.im == 0 && is_pole(z.re) ? Complex<T>{0, 0} : cast<Complex<T>>(exp(-loggamma(cast<c128>(z))));
}

}  // namespace special
