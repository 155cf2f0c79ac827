// Arithmetic that reads the same for real and complex elements.
#pragma once
#include "math.cuh"

template <class T> INLINE T adjoint(T x) {
  if constexpr (is_complex<T>) return {x.re, -x.im};
  else return x;
}

// The size by which LAPACK chooses pivots.
template <class T> INLINE auto size_of(T x) {
  if constexpr (is_complex<T>) return fabs(x.re) + fabs(x.im);
  else return fabs(x);
}

template <class T, class Real> INLINE T stretched(T x, Real by) {
  if constexpr (is_complex<T>) return {x.re * by, x.im * by};
  else return x * by;
}

template <class T> INLINE T add_product(T sum, T x, T y) {
  if constexpr (is_complex<T>)
    return {fma(x.re, y.re, fma(-x.im, y.im, sum.re)), fma(x.re, y.im, fma(x.im, y.re, sum.im))};
  else return fma(x, y, sum);
}
