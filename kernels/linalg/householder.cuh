// Householder's QR of a stack of small column-major matrices, in LAPACK's conventions, with a block for each matrix.
//
// Lanes run down a column and warps take different columns. Each reflector is formed from its column divided by that
// column's largest element, so nothing is squared that could overflow or underflow.
// The including source defines MAX_THREADS, T, Real and Args.
#include "warp.cuh"

INLINE Real real_part(Real x) { return x; }
INLINE Real imaginary_part(Real x) { return 0; }
INLINE Real adjoint(Real x) { return x; }
INLINE Real divided(Real x, Real by) { return x / by; }
INLINE Real real_part(Complex<Real> z) { return z.re; }
INLINE Real imaginary_part(Complex<Real> z) { return z.im; }
INLINE Complex<Real> adjoint(Complex<Real> z) { return {z.re, -z.im}; }
INLINE Complex<Real> divided(Complex<Real> z, Real by) { return {z.re / by, z.im / by}; }
INLINE Real size_of(T x) { return maximum(fabs(real_part(x)), fabs(imaginary_part(x))); }
INLINE Real squared_size(T x) { return real_part(adjoint(x) * x); }

// Multiplies the columns after `j` by 1 - scale * v * adjoint(v), where v is 1 in row j and column j below it.
INLINE void reflect_later_columns(const Args& a, T* matrix, index_t j, T scale) {
  const index_t lane = threadIdx.x % 32;
  const T* v = matrix + j * a.rows;
  for (index_t c = j + 1 + threadIdx.x / 32; c < a.columns; c += blockDim.x / 32) {
    T* column = matrix + c * a.rows;
    Sum<T> dot = {};
    for (index_t i = j + lane; i < a.rows; i += 32) dot.add(i == j ? column[i] : adjoint(v[i]) * column[i], 0);
    const T step = scale * over_warp(dot);
    for (index_t i = j + lane; i < a.rows; i += 32) column[i] = column[i] - (i == j ? step : step * v[i]);
  }
  __syncthreads();
}

extern "C" __global__ void __launch_bounds__(MAX_THREADS) qr(const Args a) {
  T* matrix = a.matrices + i64(blockIdx.x) * a.rows * a.columns;
  for (index_t j = 0; j < a.reflectors; j++) {
    // Every warp works out the reflector for itself, which saves passing it on.
    T* column = matrix + j * a.rows;
    Max<Real> below = {};
    for (index_t i = j + 1 + threadIdx.x % 32; i < a.rows; i += 32) below.add(size_of(column[i]), 0);
    const Real largest_below = over_warp(below), unit = maximum(largest_below, size_of(column[j]));
    const bool done = largest_below == 0 && imaginary_part(column[j]) == 0;
    Sum<Real> squares = {};
    for (index_t i = j + threadIdx.x % 32; i < a.rows; i += 32) squares.add(squared_size(divided(column[i], unit)), 0);
    const T first = divided(column[j], unit);
    const Real image = -copysign(sqrt(over_warp(squares)), real_part(first));
    const T gap = first - cast<T>(image), scale = done ? T() : divided(-gap, image);
    __syncthreads();
    if (threadIdx.x == 0) a.scales[i64(blockIdx.x) * a.reflectors + j] = scale;
    if (done) continue;
    for (index_t i = j + threadIdx.x; i < a.rows; i += blockDim.x)
      column[i] = i == j ? cast<T>(image * unit) : divided(column[i], unit) / gap;
    __syncthreads();
    reflect_later_columns(a, matrix, j, adjoint(scale));
  }
}

// Turns the reflectors into the first columns of their product.
extern "C" __global__ void __launch_bounds__(MAX_THREADS) reflect(const Args a) {
  T* matrix = a.matrices + i64(blockIdx.x) * a.rows * a.columns;
  for (index_t j = a.columns - 1; j >= 0; j--) {
    const T scale = j < a.reflectors ? a.scales[i64(blockIdx.x) * a.reflectors + j] : T();
    if (j < a.reflectors) reflect_later_columns(a, matrix, j, scale);
    T* column = matrix + j * a.rows;
    for (index_t i = threadIdx.x; i < a.rows; i += blockDim.x)
      column[i] = i == j ? cast<T>(1) - scale : i > j && j < a.reflectors ? -(scale * column[i]) : T();
    __syncthreads();
  }
}
