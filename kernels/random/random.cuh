// Philox 4x32-10, and the draws that need no loop. docs/random.md gives the layout; _random/direct.py is the twin.
//
// Neighbouring elements take their words from one block. Each asks for the whole block, and where the compiler can
// see that their indices differ only in the low bits it computes the block, and a pair of normals, once.
#pragma once
#include "random/math.cuh"

namespace draws {

struct Block {
  u64 low, high;
  INLINE u64 half(bool second) const { return second ? high : low; }
};

struct Stream {
  u64 key, position;

  INLINE Block block(u64 number, u32 attempt = 0) const {
    constexpr u32 M0 = 0xD2511F53u, M2 = 0xCD9E8D57u;
    u32 c0 = number, c1 = u32(number >> 32) | attempt << 16, c2 = position, c3 = position >> 32;
    u32 k0 = key, k1 = key >> 32;
#pragma unroll
    for (int round = 0; round < 10; round++, k0 += 0x9E3779B9u, k1 += 0xBB67AE85u) {
      // With 64-bit products the compiler spends two more instructions on each round.
      const u32 high0 = __umulhi(c0, M0), low0 = c0 * M0, high2 = __umulhi(c2, M2), low2 = c2 * M2;
      c0 = high2 ^ c1 ^ k0, c1 = low2;
      c2 = high0 ^ c3 ^ k1, c3 = low0;
    }
    return {c0 | u64(c1) << 32, c2 | u64(c3) << 32};
  }

  INLINE u64 bits64(u64 index) const { return block(index >> 1).half(index & 1); }
  INLINE u32 bits32(u64 index) const { return bits64(index >> 1) >> (index & 1 ? 32 : 0); }
};

// In [0, 1).
INLINE f32 unit(u32 bits) { return f32(bits >> 8) * 0x1p-24f; }
INLINE f64 unit(u64 bits) { return f64(bits >> 11) * 0x1p-53; }
// In (0, 1), with all the bits used near 0, which is where a logarithm makes its tail.
INLINE f32 open_unit(u32 bits) { return fmin(f32(bits | 1) * 0x1p-32f, 1 - 0x1p-24f); }
INLINE f64 open_unit(u64 bits) { return fmin(f64(bits | 1) * 0x1p-64, 1 - 0x1p-53); }

// Rounds down to a significand of DIGITS bits, so that half precision never rounds up to 1.
template <int DIGITS> INLINE f32 truncate(f32 x) {
  return __uint_as_float(portable::reinterpreted<u32>(x) >> (24 - DIGITS) << (24 - DIGITS));
}

template <class Bits> INLINE auto exponential(Bits bits) { return -portable::log_of_normal(open_unit(bits)); }

INLINE f32 small_angle(u32 bits) { return f32(i32(bits << 2 | 2)) * f32(portable::PI * 0x1p-33); }
INLINE f64 small_angle(u64 bits) { return f64(i64(bits << 2 | 2)) * (portable::PI * 0x1p-65); }

// One of the two normals of Box and Muller. The top two bits of `turn` choose the quarter of the circle.
template <class Bits> INLINE auto normal(Bits length, Bits turn, bool second) {
  constexpr int TOP = 8 * sizeof(Bits) - 1;
  const auto radius = sqrt(2 * exponential(length)), angle = small_angle(turn);
  const auto sine = portable::sin_of_small(angle), cosine = portable::cos_of_small(angle);
  return (turn >> TOP ? -radius : radius) * (bool(turn >> (TOP - 1) & 1) != second ? sine : cosine);
}

INLINE f32 normal32(Stream stream, u64 index) {
  const u64 pair = stream.bits64(index >> 1);
  return normal(u32(pair), u32(pair >> 32), index & 1);
}

INLINE f64 normal64(Stream stream, u64 index) {
  const Block block = stream.block(index >> 1);
  return normal(block.low, block.high, index & 1);
}

INLINE u64 high_product(u64 a, u64 b) {
  const u64 a0 = u32(a), a1 = a >> 32, b0 = u32(b), b1 = b >> 32;
  const u64 middle = a1 * b0 + (a0 * b0 >> 32);
  return a1 * b1 + (middle >> 32) + (a0 * b1 + u32(middle) >> 32);
}

// From `first` to `last` inclusive, modulo 2**64: the whole part of a 128-bit fraction times the number of values.
INLINE u64 integer(Stream stream, u64 index, u64 first, u64 last) {
  const Block block = stream.block(index);
  const u64 count = last - first + 1, middle = block.high * count;
  const bool carry = middle + high_product(block.low, count) < middle;
  // A count of 2**64 has wrapped to 0, and so have its products.
  return first + high_product(block.high, count) + carry + block.high * (count == 0);
}

}  // namespace draws
