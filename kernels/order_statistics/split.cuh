// Splits each row into the elements before, equal to and after its pivot, each kind in the order of the row, and writes
// that arrangement, or its first places, or the
// place `rank` alone. A warp takes a piece of a row: it counts, and after the counts
// have been summed it scatters. The including source defines THREADS, BATCH, RUN, POSITIONS and Result.
#pragma once
#include "order_statistics/rows.cuh"
#include "warp.cuh"

struct Counts {
  index_t before, after;
  INLINE void merge(const Counts& other) { before += other.before, after += other.after; }
};

// A row has zeros and then the counts of each piece, which become running sums.
INLINE Counts* counts_of(const Args& a, index_t row) { return (Counts*)a.counts + i64(row) * (a.pieces + 1); }

struct Piece {
  index_t row, number, start, length;
  const Bits* elements;
  // The keys that count as equal to the pivot.
  Key low, high, flip;
  INLINE Key key(Key bits) const { return distinct_key(bits) ^ flip; }
  INLINE bool locate(const Args& a, u32 block) {
    const i64 warp = i64(block) * (THREADS / 32) + threadIdx.x / 32;
    if (warp >= a.rows * a.pieces) return false;
    row = index_t(warp) / a.pieces, number = index_t(warp) % a.pieces;
    start = number * a.piece_length, length = least(a.piece_length, a.length - start);
    elements = start_of_row(a, row) + start;
    low = high = distinct_key(a.pivots[row]);
    if constexpr (INFINITE != 0) {
      const Key zero = distinct_key(0);
      if (low > LAST_NUMBER) low = LAST_NUMBER + 1, high = LAST_KEY;
      if (low == zero || low == zero - 1) low = zero - 1, high = zero;
    }
    flip = a.descending ? LAST_KEY : 0;
    const Key first = least(low ^ flip, high ^ flip);
    high = greatest(low ^ flip, high ^ flip), low = first;
    return true;
  }
};

extern "C" __global__ void __launch_bounds__(THREADS) count_sides(const Args a) {
  Piece piece;
  // Backwards, so that it starts on what the selection left in the cache, and leaves there what the scatter starts on.
  if (!piece.locate(a, gridDim.x - 1 - blockIdx.x)) return;
  Counts counts = {0, 0};
  sweep_run<sizeof(Bits) < 4 ? sizeof(Bits) : 4>(piece.elements, piece.length, threadIdx.x % 32, 32, [&](Key bits) {
    const Key key = piece.key(bits);
    counts.merge({key < piece.low, key > piece.high});
  });
  merge_in_warp(counts, 32);
  Counts* to = counts_of(a, piece.row) + piece.number;
  if (threadIdx.x % 32 == 0) to[1] = counts;
  if (threadIdx.x % 32 == 0 && piece.number == 0) to[0] = {0, 0};
}

// A block for each row, in which each warp sums a run of the counts.
extern "C" __global__ void __launch_bounds__(1024) sum_sides(const Args a) {
  __shared__ index_t totals[2][32];
  Counts* counts = counts_of(a, blockIdx.x) + 1;
  const index_t lane = threadIdx.x % 32, first = threadIdx.x / 32 * 32 * RUN + lane;
  Counts got[RUN], sum = {0, 0}, total;
  EACH(j, RUN) got[j] = first + 32 * j < a.pieces ? counts[first + 32 * j] : sum;
  EACH(j, RUN) {
    got[j].merge({sum_before_lane(got[j].before, total.before), sum_before_lane(got[j].after, total.after)});
    got[j].merge(sum), sum.merge(total);
  }
  sum = lane == 31 ? sum : Counts{0, 0};
  sum = {sum_before_thread(sum.before, totals[0]), sum_before_thread(sum.after, totals[1])};
  EACH(j, RUN) {
    got[j].merge(sum);
    if (first + 32 * j < a.pieces) counts[first + 32 * j] = got[j];
  }
}

extern "C" __global__ void __launch_bounds__(THREADS, 1024 / THREADS) scatter_sides(const Args a) {
  Piece piece;
  if (!piece.locate(a, blockIdx.x)) return;
  const Counts* sums = counts_of(a, piece.row);
  const Counts earlier = sums[piece.number], later = sums[piece.number + 1], total = sums[a.pieces];
  // The next place of each kind, counted from the first that is written.
  const index_t first = a.alone ? a.rank : 0, width = a.width;
  index_t before = earlier.before - first, after = a.length - total.after + earlier.after - first;
  index_t equal = total.before + (piece.start - earlier.before - earlier.after) - first;
  const index_t befores = later.before - earlier.before, afters = later.after - earlier.after;
  const auto is_written = [&](index_t place, index_t count) { return count && place < width && place + count > 0; };
  if (!is_written(before, befores) && !is_written(after, afters) && !is_written(equal, piece.length - befores - afters))
    return;

  const index_t lane = threadIdx.x % 32, row = piece.row * width;
  const u32 earlier_lanes = (1u << lane) - 1;
  // Near either end of the order, or in a sorted row, most pieces are all on one side.
  const bool is_uniform = width == a.length && (befores == piece.length || afters == piece.length);
#pragma unroll 1
  for (index_t next = lane; next - lane < piece.length; next += 32 * BATCH) {
    Key bits[BATCH];
    const index_t left = piece.length - next;
    EACH(b, BATCH) bits[b] = 32 * b < left && !(POSITIONS && is_uniform) ? piece.elements[next + 32 * b] : 0;
    const auto result = [&](int b) { return POSITIONS ? Result(piece.start + next + 32 * b) : Result(bits[b]); };
    if (is_uniform) {
      Result* to = a.result + (row + (befores ? before : after) + next);
      EACH(b, BATCH) if (32 * b < left) to[32 * b] = result(b);
      continue;
    }
    EACH(b, BATCH) {
      // Lanes past the end come last, so whatever they count as moves no other.
      const Key key = piece.key(bits[b]);
      const bool is_before = key < piece.low, is_after = key > piece.high;
      const u32 are_before = __ballot_sync(~0u, is_before), are_after = __ballot_sync(~0u, is_after);
      const u32 alike = is_before ? are_before : is_after ? are_after : ~(are_before | are_after);
      const index_t place = (is_before ? before : is_after ? after : equal) + __popc(alike & earlier_lanes);
      if (32 * b < left && place >= 0 && place < width) *element(a.result, row, place) = result(b);
      const int more_before = __popc(are_before), more_after = __popc(are_after);
      before += more_before, after += more_after, equal += 32 - more_before - more_after;
    }
  }
}
