// The element types and the conversions between them. No kernel includes a CUDA header, which keeps compiles short.
#pragma once

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;
struct f16 { u16 bits; };
struct bf16 { u16 bits; };
template <class T> struct __align__(2 * sizeof(T)) Complex { T re, im; };
typedef Complex<f32> c64;
typedef Complex<f64> c128;

#define INLINE __device__ __forceinline__
#define EACH(j, count) _Pragma("unroll") for (int j = 0; j < (count); j++)

template <class A, class B> constexpr bool is_same = false;
template <class A> constexpr bool is_same<A, A> = true;
template <class T> constexpr bool is_float = is_same<T, f32> || is_same<T, f64>;
template <class T> constexpr bool is_half = is_same<T, f16> || is_same<T, bf16>;
template <class T> constexpr bool is_complex = is_same<T, c64> || is_same<T, c128>;
template <class T> constexpr bool is_signed = T(-1) < T(0);

// Inline PTX. Each wrapper has a twin for the host in the tests' emulator.
#ifdef __CUDA_ARCH__
INLINE f32 widen(f16 x) { f32 y; asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x.bits)); return y; }
INLINE f16 round_to_f16(f32 x) { f16 y; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y.bits) : "f"(x)); return y; }
INLINE f16 round_to_f16(f64 x) { f16 y; asm("cvt.rn.f16.f64 %0, %1;" : "=h"(y.bits) : "d"(x)); return y; }
INLINE bf16 round_to_bf16(f32 x) { bf16 y; asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(y.bits) : "f"(x)); return y; }
INLINE f32 maximum(f32 a, f32 b) { f32 y; asm("max.NaN.f32 %0, %1, %2;" : "=f"(y) : "f"(a), "f"(b)); return y; }
INLINE f32 minimum(f32 a, f32 b) { f32 y; asm("min.NaN.f32 %0, %1, %2;" : "=f"(y) : "f"(a), "f"(b)); return y; }
// 1 / n to one unit in the last place, for n >= 1.
INLINE f32 quick_reciprocal(f32 n) { f32 y; asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(n)); return y; }
// The `shared` bytes of the launch's Geometry, aligned to 16.
template <class T> INLINE T* dynamic_shared() { extern __shared__ __align__(16) u8 bytes[]; return (T*)bytes; }
#else
#include "host_twins.h"
#endif

INLINE f64 quick_reciprocal(f64 n) { return 1 / n; }
INLINE f32 widen(bf16 x) { return __uint_as_float(u32(x.bits) << 16); }
template <class T> INLINE T widen(T x) { return x; }

template <class T> INLINE T infinity() { return __uint_as_float(0x7f800000u); }
template <class T> INLINE T not_a_number() { return __uint_as_float(0x7fc00000u); }

// NumPy's astype. A float that the integer type cannot hold gives an unspecified value.
template <class To, class From> INLINE To cast(From x) {
  if constexpr (is_same<To, From>) return x;
  else if constexpr (is_half<From>) return cast<To>(widen(x));
  else if constexpr (is_complex<From> && is_complex<To>) return {decltype(To::re)(x.re), decltype(To::re)(x.im)};
  else if constexpr (is_complex<From> && is_same<To, bool>) return x.re != 0 || x.im != 0;
  else if constexpr (is_complex<From>) return cast<To>(x.re);
  else if constexpr (is_complex<To>) return {decltype(To::re)(x), 0};
  else if constexpr (is_same<To, f16> && is_same<From, f64>) return round_to_f16(x);
  else if constexpr (is_same<To, f16>) return round_to_f16(f32(x));
  else if constexpr (is_same<To, bf16>) return round_to_bf16(f32(x));
  else if constexpr (is_same<To, bool>) return x != 0;
  else if constexpr (is_float<From> && sizeof(To) < 4) return To(i32(x));
  else if constexpr (is_float<From> && is_same<To, u32>) return To(i64(x));
  else if constexpr (is_float<From> && is_same<To, u64>) return x < 0 ? To(i64(x)) : To(x);
  else return To(x);
}
