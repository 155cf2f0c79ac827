// One pass of a least-significant-digit radix sort: a stable sort of every row by one byte of its keys.
//
// A row is cut into segments of whole tiles, with a block for each. `count_digits` fills counts[row][digit][segment],
// `sum_counts` turns those into running totals along the segments, and `scatter` moves the elements. No block waits
// for another. The elements travel as they are, and their keys are worked out wherever they are needed.
// The including source defines THREADS, ITEMS, RUN (a thread's share of the counts), POSITIONS (whether to give
// positions, not elements) and SKIPS (whether there are passes only for the bytes that `survey` finds to vary, and none
// at all if those are more than `a.most_passes`).
#pragma once
#include "sort/keys.cuh"
#include "warp.cuh"

constexpr int DIGITS = 256, WARPS = THREADS / 32, TILE = THREADS * ITEMS;
static_assert(THREADS == DIGITS, "each thread keeps the books of one digit");

// What a pass reads and writes. The result and a spare take turns, so that the last pass writes the result. With
// POSITIONS those two hold positions, and the elements take turns in two copies.
struct Turn {
  int passes = sizeof(Bits), shift;

  INLINE Turn(const Args& a) : shift(8 * a.pass) {
    if (!SKIPS) return;
    u32 bytes = *a.varying ? *a.varying : 1;
    passes = __popc(bytes);
    for (int pass = 0; pass < a.pass; pass++) bytes &= bytes - 1;
    shift = 8 * __popc(~bytes & (bytes - 1));
  }
  INLINE bool is_skipped(const Args& a) const { return SKIPS && (a.pass >= passes || passes > a.most_passes); }
  INLINE u32 digit_of(const Args& a, Key bits) const {
    return u32(key_of(bits, a.descending ? LAST_KEY : 0) >> shift) & (DIGITS - 1);
  }
  INLINE int after(const Args& a) const { return passes - 1 - a.pass; }
  INLINE void* output(const Args& a, int back = 0) const { return (after(a) + back) % 2 ? a.spare : a.result; }
  INLINE Bits* elements(const Args& a, int back = 0) const {
    return POSITIONS ? (a.pass + back) % 2 ? a.second_copy : a.first_copy : static_cast<Bits*>(output(a, back));
  }
  INLINE const Bits* input(const Args& a) const { return a.pass ? elements(a, 1) : a.x; }
};

// A block's part of its row.
struct Segment {
  index_t row, number, begin, end;
  INLINE Segment(const Args& a) {
    row = blockIdx.x / u32(a.segments), number = blockIdx.x % u32(a.segments);
    begin = number * a.segment_length;
    end = a.length - begin < a.segment_length ? a.length : begin + a.segment_length;
  }
  // The counts of this thread's digit, for all the row's segments.
  INLINE index_t* counts(const Args& a) const { return a.counts + (row * DIGITS + index_t(threadIdx.x)) * a.segments; }
  INLINE int tile_length(index_t start) const { return end - start < TILE ? end - start : TILE; }
};

// The lanes whose `x` agrees with this lane's in the one bit of `bit`. From C++ the compiler tests the bit twice, which
// doubles the cost of ranking. The tests' emulator has a twin for the host.
#ifdef __CUDA_ARCH__
INLINE u32 lanes_agreeing(u32 x, u32 bit) {
  u32 lanes;
  asm volatile(
      "{ .reg .pred clear; .reg .b32 masked; and.b32 masked, %1, %2; setp.eq.u32 clear, masked, 0;"
      "  vote.sync.ballot.b32 %0, !clear, 0xffffffff; @clear not.b32 %0, %0; }"
      : "=r"(lanes) : "r"(x), "r"(bit));
  return lanes;
}
#endif

// A bit for each lane that has the same digit.
INLINE u32 lanes_with(u32 digit) {
  u32 lanes = ~0u;
#pragma unroll
  for (u32 bit = 1; bit < DIGITS; bit *= 2) lanes &= lanes_agreeing(digit, bit);
  return lanes;
}

extern "C" __global__ void __launch_bounds__(32) clear_survey(const Args a) {
  if (threadIdx.x == 0) *a.varying = 0;
}

// Sets a bit of `a.varying` for each byte in which the keys of some row differ. A warp stops once it has seen too many.
extern "C" __global__ void __launch_bounds__(THREADS) survey(const Args a) {
#if SKIPS
  const u32 parts = gridDim.x / u32(a.rows);
  const Bits* row = a.x + index_t(blockIdx.x / parts) * a.length;
  const Key some = *row;
  u32 bytes = 0;
#pragma unroll 1
  for (i64 start = blockIdx.x % parts * TILE; start < a.length && __popc(bytes) <= a.most_passes; start += parts * TILE) {
    const int left = (a.length - start < TILE ? a.length - start : TILE) - int(threadIdx.x);
    Key bits[ITEMS], differences = 0;
    EACH(j, ITEMS) bits[j] = j * THREADS < left ? (row + start + threadIdx.x)[j * THREADS] : some;
    EACH(j, ITEMS) differences |= bits[j] ^ some;
    EACH(byte, sizeof(Bits)) bytes |= u32(__ballot_sync(~0u, u8(differences >> 8 * byte)) != 0) << byte;
  }
  if (threadIdx.x % 32 == 0 && bytes & ~*static_cast<volatile u32*>(a.varying)) atomicOr(a.varying, bytes);
#endif
}

extern "C" __global__ void __launch_bounds__(THREADS) count_digits(const Args a) {
  __shared__ u32 histogram[DIGITS];
  const Turn turn(a);
  if (turn.is_skipped(a)) return;
  const Segment segment(a);
  histogram[threadIdx.x] = 0;
  __syncthreads();
#pragma unroll 1
  for (index_t start = segment.begin; start < segment.end; start += TILE) {
    const int left = segment.tile_length(start) - int(threadIdx.x);
    const Bits* from = turn.input(a) + segment.row * a.length + start + threadIdx.x;
    Key bits[ITEMS];
    EACH(j, ITEMS) bits[j] = j * THREADS < left ? from[j * THREADS] : 0;
    EACH(j, ITEMS) if (j * THREADS < left) atomicAdd(&histogram[turn.digit_of(a, bits[j])], 1u);
  }
  __syncthreads();
  segment.counts(a)[segment.number] = histogram[threadIdx.x];
}

// A warp for each digit of each row, or a block if one sweep of a warp would not take all the segments.
extern "C" __global__ void __launch_bounds__(THREADS) sum_counts(const Args a) {
  __shared__ index_t totals[WARPS];
  if (Turn(a).is_skipped(a)) return;
  const bool whole_block = a.segments > 32 * RUN;
  const index_t team = whole_block ? THREADS : 32;
  index_t* counts = a.counts + (whole_block ? blockIdx.x : index_t(blockIdx.x) * WARPS + threadIdx.x / 32) * a.segments;
  index_t carried = 0;
#pragma unroll 1
  for (index_t start = 0; start < a.segments; start += team * RUN) {
    const index_t first = start + index_t(threadIdx.x) % team * RUN;
    index_t sums[RUN], sum = 0, total;
    EACH(j, RUN) sums[j] = sum += first + j < a.segments ? counts[first + j] : 0;
    const index_t before = carried + (whole_block ? sum_before_thread(sum, totals) : sum_before_lane(sum, total));
    EACH(j, RUN) if (first + j < a.segments) counts[first + j] = before + sums[j];
    if (!whole_block) return;
    EACH(w, WARPS) carried += totals[w];
    __syncthreads();
  }
}

// Sorts each tile in shared memory first, so that the elements of one digit are written side by side. Two blocks on a
// multiprocessor leave each thread the registers for its elements and their ranks.
extern "C" __global__ void __launch_bounds__(THREADS, 2) scatter(const Args a) {
  // The elements and their positions take turns, which leaves room for a larger tile.
  __shared__ union { Bits elements[TILE]; index_t positions[POSITIONS ? TILE : 1]; } sorted;
  __shared__ u8 sorted_digits[TILE];  // cheaper than working out each key again
  // For each warp and digit: first how many the warp has, then the slot in `sorted` of its first.
  __shared__ u16 tallies[WARPS][DIGITS];
  // For each digit, what turns a slot in `sorted` into an index of the output.
  __shared__ index_t shifts[DIGITS];
  __shared__ index_t totals[WARPS], row_totals[WARPS];

  const Turn turn(a);
  if (turn.is_skipped(a)) return;
  const Segment segment(a);
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, first = warp * 32 * ITEMS + lane;
  const index_t row_start = segment.row * a.length;
  const index_t* counts = segment.counts(a);
  const bool last_pass = !turn.after(a);
  // They are not used until the first tile has been ranked, so nothing waits for these loads.
  const index_t in_earlier_segments = segment.number ? counts[segment.number - 1] : 0, in_row = counts[a.segments - 1];
  index_t next;  // where the next element with this thread's digit goes

#pragma unroll 1
  for (index_t start = segment.begin; start < segment.end; start += TILE) {
    const int length = segment.tile_length(start);
    const Bits* from = turn.input(a) + row_start + start + first;
    Key bits[ITEMS];
#pragma unroll
    for (int j = 0; j < ITEMS; j++) bits[j] = 32 * j < length - first ? from[32 * j] : 0;
#pragma unroll
    for (int j = 0; j < DIGITS / 32; j++) tallies[warp][32 * j + lane] = 0;
    __syncwarp();

    // The digit, and above it how many earlier elements of the warp have that digit. Padding sorts last.
    u32 ranks[ITEMS];
#pragma unroll
    for (int j = 0; j < ITEMS; j++) {
      const u32 digit = turn.digit_of(a, bits[j]) | (32 * j < length - first ? 0 : DIGITS - 1);
      const u32 peers = lanes_with(digit);
      const u32 rank = tallies[warp][digit] + __popc(peers & ((1u << lane) - 1));
      __syncwarp();
      if (peers >> lane == 1) tallies[warp][digit] = rank + 1;
      __syncwarp();
      ranks[j] = rank * DIGITS + digit;
    }
    __syncthreads();

    if (start == segment.begin) next = row_start + in_earlier_segments + sum_before_thread(in_row, row_totals);
    int count = 0;
#pragma unroll
    for (int w = 0; w < WARPS; w++) count += tallies[w][threadIdx.x];
    int slot = sum_before_thread(count, totals);
    shifts[threadIdx.x] = next - slot;
    next += count;
#pragma unroll
    for (int w = 0; w < WARPS; w++) {
      const int tally = tallies[w][threadIdx.x];
      tallies[w][threadIdx.x] = slot;
      slot += tally;
    }
    __syncthreads();

#pragma unroll
    for (int j = 0; j < ITEMS; j++) {
      const u32 digit = ranks[j] % DIGITS;
      ranks[j] = tallies[warp][digit] + ranks[j] / DIGITS;
      sorted_digits[ranks[j]] = digit;
      sorted.elements[ranks[j]] = bits[j];
    }
    index_t positions[ITEMS];
    if constexpr (POSITIONS) {
      const index_t* earlier = static_cast<const index_t*>(turn.output(a, 1));
      EACH(j, ITEMS) {
        const index_t column = start + first + 32 * j;
        positions[j] = a.pass && 32 * j < length - first ? earlier[row_start + column] : column;
      }
    }
    __syncthreads();

    const auto each_slot = [&](auto write) {
      EACH(j, ITEMS) {
        const int i = j * THREADS + threadIdx.x;
        if (i >= length) break;
        write(i, shifts[sorted_digits[i]] + i);
      }
    };
    if (!POSITIONS || !last_pass) each_slot([&](int i, index_t to) { turn.elements(a)[to] = sorted.elements[i]; });
    if constexpr (POSITIONS) {
      __syncthreads();
      EACH(j, ITEMS) sorted.positions[ranks[j]] = positions[j];
      __syncthreads();
      if (last_pass) each_slot([&](int i, index_t to) { static_cast<i64*>(turn.output(a))[to] = sorted.positions[i]; });
      else each_slot([&](int i, index_t to) { static_cast<index_t*>(turn.output(a))[to] = sorted.positions[i]; });
    }
  }
}
