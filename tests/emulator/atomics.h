// Stand-ins for CUDA's atomic functions. Fibers never interrupt each other, so plain code is atomic.
#pragma once

template <class T> T exchanged(T* at, T next) {
  const T old = *at;
  *at = next;
  return old;
}

inline unsigned long long atomicAdd(unsigned long long* at, unsigned long long x) { return exchanged(at, *at + x); }
inline double atomicAdd(double* at, double x) { return exchanged(at, *at + x); }
// In global memory the hardware flushes subnormal operands and results of this one to zero.
inline float atomicAdd(float* at, float x) {
  const auto flushed = [](float y) { return __builtin_fabsf(y) < 0x1p-126f ? __builtin_copysignf(0, y) : y; };
  return exchanged(at, flushed(flushed(*at) + flushed(x)));
}
template <class T> T atomicOr(T* at, T x) { return exchanged(at, T(*at | x)); }
template <class T> T atomicMin(T* at, T x) { return exchanged(at, x < *at ? x : *at); }
template <class T> T atomicMax(T* at, T x) { return exchanged(at, x > *at ? x : *at); }
template <class T> T atomicCAS(T* at, T expected, T x) { return exchanged(at, *at == expected ? x : *at); }
inline void __threadfence() {}
