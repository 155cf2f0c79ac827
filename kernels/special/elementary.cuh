// Logistic functions, entropies, losses and the Box-Cox transforms.
#pragma once
#include "special/common.cuh"

namespace special {

template <class T> INLINE T expit(T x) {
  const T small = exp(-fabs(x));
  return (x < 0 ? small : T(1)) / (1 + small);
}

template <class T> INLINE T expit_grad(T x) {
  const T small = exp(-fabs(x));
  return small / ((1 + small) * (1 + small));
}

template <class T> INLINE T log_expit(T x) { return fmin(x, T(0)) - log1p(exp(-fabs(x))); }

template <class T> INLINE T logit(T p) {
  const T nearer = fmin(p, 1 - p);
  return copysign(nearer < T(1e-30) ? log(nearer) : log1p((1 - 2 * nearer) / nearer), p - T(0.5));
}

OUTLINED f64 exprel(f64 x) {
  if (x > 700) return x == inf() ? x : grown(1 / x, x);
  return x == 0 ? 1 : expm1(x) / x;
}

template <class T> INLINE T cosm1(T x) {
  const T half = sine(x / 2);
  return -2 * half * half;
}

template <class T> INLINE T sinc(T x) { return fabs(x) < T(1e-9) ? T(1) : sinpi(x) * T(1 / PI) / x; }

template <class T> INLINE Complex<T> sinc(Complex<T> z) {
  if (larger_part(z) < T(1e-9)) return {1, 0};
  const T y = T(PI) * z.im;
  return Complex<T>{sinpi(z.re) * cosh(y), cospi(z.re) * sinh(y)} / scaled(z, T(PI));
}

template <class T> INLINE T xlogy(T x, T y) { return x == T() && y == y ? T() : x * log(y); }
template <class T> INLINE T xlog1py(T x, T y) { return x == T() && y == y ? T() : x * log1p(y); }
template <class T> INLINE T entr(T x) { return x < 0 ? -infinity<T>() : x == 0 ? T(0) : -x * log(x); }

template <class T> INLINE T rel_entr(T x, T y) {
  if (x > 0 && y > 0) return x * log_ratio(x, y);
  return is_nan(x) || is_nan(y) ? x + y : x == 0 && y >= 0 ? T(0) : infinity<T>();
}

INLINE f64 kl_div(f64 x, f64 y) {
  if (x > 0 && y > 0) return deviance(x, y, y - x);
  return is_nan(x) || is_nan(y) ? x + y : x == 0 && y >= 0 ? y : inf();
}

template <class T> INLINE T huber(T delta, T r) {
  return delta < 0 ? infinity<T>() : fabs(r) <= delta ? r / 2 * r : delta * (fabs(r) - delta / 2);
}

template <class T> INLINE T pseudo_huber(T delta, T r) {
  if (delta < 0) return infinity<T>();
  if (delta == 0 || r == 0) return 0;
  r = fabs(r);
  if (is_inf(r) && is_finite(delta)) return r;
  return fmin(delta, r) * (fmax(delta, r) / (hypot(delta, r) + delta)) * r;
}

// The transform of the number whose logarithm is given.
OUTLINED f64 boxcox_from_log(f64 logarithm, f64 lambda) {
  const f64 power = lambda * logarithm;
  if (lambda == 0 || fabs(power) < NEGLIGIBLE) return logarithm;
  return power > 700 ? grown(1 / lambda, power) : expm1(power) / lambda;
}

// The logarithm of the number whose transform is y.
OUTLINED f64 log_from_boxcox(f64 y, f64 lambda) {
  const f64 product = lambda * y;
  if (lambda == 0 || fabs(product) < NEGLIGIBLE) return y;
  return (product == inf() ? log_of(fabs(lambda)) + log_of(fabs(y)) : log1p(product)) / lambda;
}

INLINE f64 boxcox(f64 x, f64 lambda) { return boxcox_from_log(log_of(x), lambda); }
INLINE f64 boxcox1p(f64 x, f64 lambda) { return boxcox_from_log(log1p_of(x), lambda); }
INLINE f64 inv_boxcox(f64 y, f64 lambda) { return exp_of(log_from_boxcox(y, lambda)); }
INLINE f64 inv_boxcox1p(f64 y, f64 lambda) { return expm1_of(log_from_boxcox(y, lambda)); }

}  // namespace special
