// Complex arithmetic and functions, with the special cases of the Array API standard.
#pragma once
#include "math.cuh"

#define COMPLEX_FUNCTION template <class T> __device__ inline Complex<T>

template <class T> struct Range {
  static constexpr bool SINGLE = sizeof(T) == 4;
  static constexpr T HUGE_PART = SINGLE ? 1e37 : 1e307;   // above this, sums of two parts can overflow
  static constexpr T TINY_PART = SINGLE ? 1e-36 : 1e-306; // below this, parts are near subnormal
  static constexpr T ABSORBS_ONE = SINGLE ? 1e8 : 1e17;   // above this, 1 + x is x
  static constexpr T EXP_LIMIT = SINGLE ? 88 : 709;       // above this, exp overflows
  static constexpr T LN2 = 0.693147180559945309417, LN10 = 2.302585092994045684018, HALF_PI = 1.570796326794896619231;
};

template <class T> INLINE bool operator==(Complex<T> a, Complex<T> b) { return a.re == b.re && a.im == b.im; }
template <class T> INLINE bool operator!=(Complex<T> a, Complex<T> b) { return !(a == b); }
template <class T> INLINE bool is_nan(Complex<T> z) { return is_nan(z.re) || is_nan(z.im); }
template <class T> INLINE bool is_inf(Complex<T> z) { return is_inf(z.re) || is_inf(z.im); }
template <class T> INLINE bool is_finite(Complex<T> z) { return is_finite(z.re) && is_finite(z.im); }
template <class T> INLINE T larger_part(Complex<T> z) { return fmax(fabs(z.re), fabs(z.im)); }

COMPLEX_FUNCTION operator-(Complex<T> z) { return {-z.re, -z.im}; }
COMPLEX_FUNCTION operator+(Complex<T> a, Complex<T> b) { return {a.re + b.re, a.im + b.im}; }
COMPLEX_FUNCTION operator-(Complex<T> a, Complex<T> b) { return {a.re - b.re, a.im - b.im}; }
COMPLEX_FUNCTION operator*(Complex<T> a, Complex<T> b) { return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }
COMPLEX_FUNCTION conj(Complex<T> z) { return {z.re, -z.im}; }
COMPLEX_FUNCTION rint(Complex<T> z) { return {rint(z.re), rint(z.im)}; }
COMPLEX_FUNCTION swapped(Complex<T> z) { return {z.im, z.re}; }
COMPLEX_FUNCTION scaled(Complex<T> z, T factor) { return {z.re * factor, z.im * factor}; }

// Smith's method: dividing through by the larger part avoids squaring it.
COMPLEX_FUNCTION operator/(Complex<T> a, Complex<T> b) {
  if (b.re == 0 && b.im == 0) return {a.re / fabs(b.re), a.im / fabs(b.im)};
  if (fabs(b.re) >= fabs(b.im)) {
    const T ratio = b.im / b.re, scale = b.re + b.im * ratio;
    return {(a.re + a.im * ratio) / scale, (a.im - a.re * ratio) / scale};
  }
  const T ratio = b.re / b.im, scale = b.im + b.re * ratio;
  return {(a.re * ratio + a.im) / scale, (a.im * ratio - a.re) / scale};
}

COMPLEX_FUNCTION reciprocal(Complex<T> z) { return Complex<T>{1, 0} / z; }

COMPLEX_FUNCTION sign(Complex<T> z) {
  if (is_nan(z) || (is_inf(z.re) && is_inf(z.im))) return {not_a_number<T>(), not_a_number<T>()};
  if (is_inf(z)) return {is_inf(z.re) ? sign(z.re) : T(0), is_inf(z.im) ? sign(z.im) : T(0)};
  const T size = larger_part(z);
  if (size == 0) return {0, 0};
  const T x = z.re / size, y = z.im / size, length = hypot(x, y);
  return {x / length, y / length};
}

COMPLEX_FUNCTION sqrt(Complex<T> z) {
  if (is_inf(z.im)) return {infinity<T>(), z.im};
  if (is_inf(z.re)) return z.re > 0 ? Complex<T>{z.re, z.im * 0} : Complex<T>{fabs(z.im * 0), copysign(z.re, z.im)};
  if (z.re == 0 && z.im == 0) return {0, z.im};
  const T size = larger_part(z);
  const T root = size > Range<T>::HUGE_PART ? T(0.5) : size < Range<T>::TINY_PART ? T(1 << 30) : T(1);
  const Complex<T> w = scaled(z, root * root);
  const T large = sqrt((fabs(w.re) + hypot(w.re, w.im)) / 2) / root, small = fabs(z.im) / (2 * large);
  return z.re >= 0 ? Complex<T>{large, copysign(small, z.im)} : Complex<T>{small, copysign(large, z.im)};
}

// exp(x) * w, which can be finite where exp(x) is not.
COMPLEX_FUNCTION times_exp(Complex<T> w, T x) {
  if (x <= Range<T>::EXP_LIMIT) return scaled(w, exp(x));
  const T quarter = exp(x / 4);
  for (int i = 0; i < 4; i++) w = scaled(w, quarter);
  return w;
}

COMPLEX_FUNCTION exp(Complex<T> z) {
  if (z.im == 0) return {exp(z.re), z.im};
  if (is_inf(z.re) && !is_finite(z.im)) return z.re < 0 ? Complex<T>{0, 0} : Complex<T>{z.re, not_a_number<T>()};
  return times_exp(Complex<T>{cos(z.im), sin(z.im)}, z.re);
}

COMPLEX_FUNCTION expm1(Complex<T> z) {
  if (z.im == 0) return {expm1(z.re) + T(0), z.im};
  if (!is_finite(z) || fabs(z.re) > 20) return exp(z) - Complex<T>{1, 0};
  const T half = sin(z.im / 2);
  return {expm1(z.re) * cos(z.im) - 2 * half * half, exp(z.re) * sin(z.im)};
}

template <class T> __device__ inline T log_abs(Complex<T> z) {
  const T large = larger_part(z), small = fmin(fabs(z.re), fabs(z.im));
  if (is_nan(z)) return hypot(z.re, z.im);
  if (large > T(0.5) && large < 2) return log1p((large - 1) * (large + 1) + small * small) / 2;
  const int shift = large > Range<T>::HUGE_PART ? -2 : large < Range<T>::TINY_PART ? 60 : 0;
  return log(hypot(ldexp(large, shift), ldexp(small, shift))) - shift * Range<T>::LN2;
}

COMPLEX_FUNCTION log(Complex<T> z) { return {log_abs(z), atan2(z.im, z.re)}; }
COMPLEX_FUNCTION log2(Complex<T> z) { return scaled(log(z), 1 / Range<T>::LN2); }
COMPLEX_FUNCTION log10(Complex<T> z) { return scaled(log(z), 1 / Range<T>::LN10); }

COMPLEX_FUNCTION log1p(Complex<T> z) {
  if (fabs(z.re) < T(0.5) && fabs(z.im) < T(0.5))
    return {log1p(z.re * (2 + z.re) + z.im * z.im) / 2, atan2(z.im, 1 + z.re)};
  return log(Complex<T>{1 + z.re, z.im});
}

COMPLEX_FUNCTION power(Complex<T> base, Complex<T> exponent) {
  if (exponent.re == 0 && exponent.im == 0) return {1, 0};
  if (base.re == 0 && base.im == 0)
    return exponent.re > 0 ? Complex<T>{0, 0} : Complex<T>{not_a_number<T>(), not_a_number<T>()};
  if (exponent.im != 0 || exponent.re != rint(exponent.re) || fabs(exponent.re) >= 100) return exp(exponent * log(base));
  int n = int(fabs(exponent.re));
  for (; n % 2 == 0; n /= 2) base = base * base;
  Complex<T> result = base;
  while (n /= 2) {
    base = base * base;
    if (n % 2) result = result * base;
  }
  return exponent.re < 0 ? reciprocal(result) : result;
}

COMPLEX_FUNCTION cosh(Complex<T> z) {
  const T x = z.re, y = z.im, side = copysign(T(1), x);
  if (y == 0) return {cosh(x), y * side};
  if (!is_finite(y)) return {is_inf(x) ? infinity<T>() : y - y, x == 0 ? T(0) : y - y};
  if (fabs(x) > Range<T>::EXP_LIMIT) return times_exp(Complex<T>{cos(y), side * sin(y)}, fabs(x) - Range<T>::LN2);
  return {cosh(x) * cos(y), sinh(x) * sin(y)};
}

COMPLEX_FUNCTION sinh(Complex<T> z) {
  const T x = z.re, y = z.im, side = copysign(T(1), x);
  if (y == 0) return {sinh(x), y};
  if (!is_finite(y)) return {x == 0 || is_inf(x) ? x : y - y, y - y};
  if (fabs(x) > Range<T>::EXP_LIMIT) return times_exp(Complex<T>{side * cos(y), sin(y)}, fabs(x) - Range<T>::LN2);
  return {sinh(x) * cos(y), cosh(x) * sin(y)};
}

// Kahan's form, which has no cancellation near the poles.
COMPLEX_FUNCTION tanh(Complex<T> z) {
  const T x = z.re, y = z.im;
  if (is_inf(x)) return {copysign(T(1), x), copysign(T(0), y)};
  if (y == 0) return {tanh(x), y};
  if (!is_finite(y)) return {x == 0 ? x : y - y, y - y};
  if (fabs(x) > 20) return {copysign(T(1), x), 4 * sin(y) * cos(y) * exp(-2 * fabs(x))};
  const T t = tan(y), s = sinh(x), beta = 1 + t * t, denominator = 1 + beta * s * s;
  return {beta * sqrt(1 + s * s) * s / denominator, t / denominator};
}

COMPLEX_FUNCTION cos(Complex<T> z) { return cosh(Complex<T>{-z.im, z.re}); }
COMPLEX_FUNCTION sin(Complex<T> z) { return swapped(sinh(swapped(z))); }
COMPLEX_FUNCTION tan(Complex<T> z) { return swapped(tanh(swapped(z))); }

// The inverse sine and cosine are built from sqrt(1 - z) and sqrt(1 + z), which get the branch cuts right.
COMPLEX_FUNCTION asin(Complex<T> z) {
  if (larger_part(z) > Range<T>::ABSORBS_ONE) return {atan2(z.re, fabs(z.im)), copysign(log_abs(z) + Range<T>::LN2, z.im)};
  if (z.re == 0) return {z.re, asinh(z.im)};
  const Complex<T> a = sqrt(Complex<T>{1 - z.re, -z.im}), b = sqrt(Complex<T>{1 + z.re, z.im});
  return {atan2(z.re, a.re * b.re - a.im * b.im), asinh(a.re * b.im - a.im * b.re)};
}

COMPLEX_FUNCTION acos(Complex<T> z) {
  if (larger_part(z) > Range<T>::ABSORBS_ONE) return {atan2(fabs(z.im), z.re), -copysign(log_abs(z) + Range<T>::LN2, z.im)};
  if (z.re == 0) return {Range<T>::HALF_PI, -asinh(z.im)};
  const Complex<T> a = sqrt(Complex<T>{1 - z.re, -z.im}), b = sqrt(Complex<T>{1 + z.re, z.im});
  return {2 * atan2(a.re, b.re), asinh(b.re * a.im - b.im * a.re)};
}

COMPLEX_FUNCTION asinh(Complex<T> z) { return swapped(asin(swapped(z))); }

COMPLEX_FUNCTION acosh(Complex<T> z) {
  const Complex<T> w = acos(z);
  return {fabs(w.im), copysign(w.re, z.im)};
}

COMPLEX_FUNCTION atanh(Complex<T> z) {
  const T x = fabs(z.re), y = z.im;
  if (x == 0) return {z.re, atan(y)};
  if (larger_part(z) > Range<T>::ABSORBS_ONE) {
    const T half = hypot(x / 2, y / 2);
    const T im = is_nan(z) && !is_inf(y) ? not_a_number<T>() : copysign(Range<T>::HALF_PI, y);
    return {copysign(is_inf(z) ? T(0) : x / 4 / half / half, z.re), im};
  }
  const T re = x == 1 ? (log(hypot(T(2), y)) - log(fabs(y))) / 2 : log1p(4 * x / ((1 - x) * (1 - x) + y * y)) / 4;
  return {copysign(re, z.re), atan2(2 * y, (1 - x) * (1 + x) - y * y) / 2};
}

COMPLEX_FUNCTION atan(Complex<T> z) { return swapped(atanh(swapped(z))); }

template <class T> INLINE Complex<T> chain(Complex<T> a, Complex<T> b) {
  return cast<bool>(a) && cast<bool>(b) ? a * b : Complex<T>{0, 0};
}
