// Puts -0.0 and each NaN back into a sorted row of floats that was made from keys, in their order in the operand.
//
// A warp takes each of a row's `a.stretches`. Both kernels leave a row alone if none of its elements shares its key.
#pragma once
#include "sort/buckets.cuh"

struct __align__(16) Census {
  u32 before_zero, zeros, nans, shared;
  INLINE void merge(const Census& other) {
    before_zero += other.before_zero, zeros += other.zeros, nans += other.nans, shared += other.shared;
  }
};

struct Stretch {
  u32 number, begin, end;
  index_t row_start;
  Census* row_census;
  bool is_needed;
  Key flip;

  INLINE Stretch(const Args& a) : flip(flip_of(a)) {
    const u32 warp = blockIdx.x * (FAN / 32) + threadIdx.x / 32, row = warp / u32(a.stretches);
    number = warp % u32(a.stretches), begin = number * a.stretch_length;
    end = a.length - begin < a.stretch_length ? a.length : begin + a.stretch_length;
    row_start = index_t(row) * a.length, row_census = static_cast<Census*>(a.choices) + (warp - number);
    is_needed = row < a.rows && static_cast<const Cut*>(a.row_cuts)[row].shares_keys;
  }
  // Calls `visit` on 32 neighbours at a time, with what each lane's element adds to a census.
  template <class Visit> INLINE void walk(const Args& a, Visit visit) const {
    constexpr int IN_FLIGHT = 8;
#pragma unroll 1
    for (u32 at = begin; at < end; at += 32 * IN_FLIGHT) {
      const int left = int(end - at) - int(threadIdx.x % 32);
      Key bits[IN_FLIGHT];
      EACH(j, IN_FLIGHT) bits[j] = 32 * j < left ? a.x[row_start + index_t(at + 32 * j + threadIdx.x % 32)] : 0;
      EACH(j, IN_FLIGHT) {
        const Key key = key_of(bits[j], flip), zero = SIGN_BIT ^ flip;
        const bool exists = 32 * j < left;
        visit(bits[j], Census{exists && key < zero, exists && key == zero, key == (LAST_KEY ^ flip), shares_key(bits[j])});
      }
    }
  }
};

extern "C" __global__ void __launch_bounds__(FAN) count_ties(const Args a) {
#if INFINITE && !POSITIONS
  const Stretch stretch(a);
  if (!stretch.is_needed) return;
  Census census = {};
  stretch.walk(a, [&](Key, const Census& one) { census.merge(one); });
  merge_in_warp(census, 32);
  if (threadIdx.x % 32 == 0) stretch.row_census[stretch.number] = census;
#endif
}

extern "C" __global__ void __launch_bounds__(FAN) restore_ties(const Args a) {
#if INFINITE && !POSITIONS
  const Stretch stretch(a);
  if (!stretch.is_needed || !stretch.row_census[stretch.number].shared) return;
  Census earlier = {}, all = {};
#pragma unroll 4
  for (u32 number = threadIdx.x % 32; number < a.stretches; number += 32) {
    const Census one = stretch.row_census[number];
    all.merge(one);
    if (number < stretch.number) earlier.merge(one);
  }
  merge_in_warp(earlier, 32), merge_in_warp(all, 32);
  u32 next_zero = all.before_zero + earlier.zeros, next_nan = (a.descending ? 0 : a.length - all.nans) + earlier.nans;
  stretch.walk(a, [&](Key bits, const Census& one) {
    const u32 zeros = __ballot_sync(~0u, one.zeros), nans = __ballot_sync(~0u, one.nans);
    const u32 place = (one.nans ? next_nan : next_zero) + __popc((one.nans ? nans : zeros) & ((1u << threadIdx.x % 32) - 1));
    if (one.shared) a.result[stretch.row_start + index_t(place)] = bits;
    next_zero += __popc(zeros), next_nan += __popc(nans);
  });
#endif
}
