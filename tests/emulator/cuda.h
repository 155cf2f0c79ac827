// What NVRTC provides without a header, for g++. No standard header is included, which keeps a compile short.
#pragma once
#define __global__
#define __device__
#define __forceinline__ inline
#define __noinline__
#define __grid_constant__
#define __launch_bounds__(...)
#define __cluster_dims__(...)
#define __align__(n) __attribute__((aligned(n)))
// One block runs at a time, so one copy serves. The section lets the runtime poison it, and swap it within a cluster.
#define __shared__ static __attribute__((section("shared_memory")))

struct uint3 { unsigned x, y, z; };
enum Format { FORMAT_F16, FORMAT_BF16, FORMAT_TF32 };
extern "C" {
extern uint3 threadIdx, blockIdx, blockDim, gridDim;
extern char* dynamic_shared_memory;
void __syncthreads(int line = __builtin_LINE());
unsigned __shfl_xor_sync(unsigned mask, unsigned value, unsigned distance);
int __syncthreads_or(int predicate, int line = __builtin_LINE());
unsigned __ballot_sync(unsigned mask, int predicate);
void __syncwarp(unsigned mask = ~0u);
void missing_kernel();
// The twins of inline PTX in kernels/include/hardware.cuh that need the runtime.
void start_copy(void* to, const void* from);
void close_copies();
void finish_copies(unsigned batches_left);
void arrive_at_cluster();
void cluster_wait();
void* in_block(void* own, unsigned rank);
// Likewise for kernels/gemm/tensor_cores.cuh.
void start_copy_or_zeros(void* to, const void* from, bool wanted);
void load_matrices(unsigned* to, const void* row, bool transposed);
void multiply_in_warp(Format format, float* sums, const unsigned* a, const unsigned* b);
unsigned shared_address(const void* at);
// And for kernels/gemm/warp_groups.cuh.
void publish_to_products();
void multiply_in_group(Format format, float* sums, unsigned columns, unsigned long long a, unsigned long long b,
                       bool transposed_a, bool transposed_b, const unsigned* fragments = nullptr);
void close_products();
void finish_products(unsigned batches_left);
}

// What the runtime needs to know of a kernel.
struct Entry {
  void (*call)(const void* arguments);
  unsigned long argument_bytes;
  char *shared_begin, *shared_end;
  unsigned cluster;
  bool partial_warps;
};

#ifndef EMULATOR_RUNTIME
extern "C" char __start_shared_memory[] __attribute__((weak, visibility("hidden")));
extern "C" char __stop_shared_memory[] __attribute__((weak, visibility("hidden")));
// The template stands in for a kernel that the preprocessor has left out.
#define EXPORT_CLUSTERS(name, blocks)                                \
  template <class... Any> void name(Any...) { missing_kernel(); }    \
  static void call_##name(const void* bytes) {                       \
    Args a;                                                          \
    __builtin_memcpy(&a, bytes, sizeof a);                           \
    name(a);                                                         \
  }                                                                  \
  extern "C" const Entry entry_##name = {                            \
      call_##name, sizeof(Args), __start_shared_memory, __stop_shared_memory, blocks};

inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return ((unsigned long long)high << 32 | low) >> shift % 32;
}
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
// Fibers never interrupt each other, so a plain addition is atomic.
inline unsigned atomicAdd(unsigned* total, unsigned x) { return (*total += x) - x; }
#include "atomics.h"
inline int __clzll(long long bits) { return bits ? __builtin_clzll(bits) : 64; }
// The twin of the inline PTX in kernels/sort/radix_sort.cuh.
inline unsigned lanes_agreeing(unsigned x, unsigned bit) { return __ballot_sync(~0u, x & bit) ^ (x & bit ? 0 : ~0u); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
template <class T> T exp2(T x) { return __builtin_exp2(x); }
template <class T> T cbrt(T x) { return __builtin_cbrt(x); }
template <class T> T frexp(T x, int* exponent) { return __builtin_frexp(x, exponent); }

#define UNARY(name)                                             \
  inline float name(float x) { return __builtin_##name##f(x); } \
  inline double name(double x) { return __builtin_##name(x); }
#define BINARY(name)                                                        \
  inline float name(float x, float y) { return __builtin_##name##f(x, y); } \
  inline double name(double x, double y) { return __builtin_##name(x, y); }
UNARY(fabs) UNARY(ceil) UNARY(floor) UNARY(trunc) UNARY(rint) UNARY(sqrt) UNARY(exp) UNARY(expm1)
UNARY(log) UNARY(log1p) UNARY(log2) UNARY(log10) UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan)
UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh)
BINARY(pow) BINARY(fmod) BINARY(fmax) BINARY(fmin) BINARY(atan2) BINARY(hypot) BINARY(copysign) BINARY(nextafter)
inline float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
template <class T> T rsqrt(T x) { return 1 / sqrt(x); }
template <class T> T ldexp(T x, int n) { return __builtin_ldexp(x, n); }
template <class T> bool signbit(T x) { return __builtin_signbit(x); }
#include "cuda_math.h"
#endif
