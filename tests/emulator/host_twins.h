// Stand-ins for the inline PTX in kernels/include/types.cuh.
#pragma once

inline f32 widen(f16 x) {
  const int exponent = x.bits >> 10 & 31, fraction = x.bits & 1023;
  const f32 special = fraction ? __builtin_nanf("") : __builtin_inff();
  const f32 size = exponent == 31 ? special : exponent ? ldexp(f32(fraction + 1024), exponent - 25) : ldexp(f32(fraction), -24);
  return x.bits >> 15 ? -size : size;
}

inline f16 round_to_f16(f64 x) {
  const int sign = signbit(x) << 15;
  if (x != x) return {0x7fff};
  if (fabs(x) >= 65520) return {u16(sign | 0x7c00)};
  const int exponent = fabs(x) < 0x1p-14 ? -14 : __builtin_ilogb(x);
  return {u16(sign | ((exponent + 14 << 10) + int(rint(ldexp(fabs(x), 10 - exponent)))))};
}

inline bf16 round_to_bf16(f32 x) {
  const u32 bits = __builtin_bit_cast(u32, x);
  return {u16(x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
}

inline f32 maximum(f32 a, f32 b) { return a != a || b != b ? a + b : a > b || (a == b && signbit(b)) ? a : b; }
inline f32 minimum(f32 a, f32 b) { return -maximum(-a, -b); }
template <class T> T* dynamic_shared() { return (T*)dynamic_shared_memory; }
inline f32 quick_reciprocal(f32 n) { return 1 / n; }
