// Splits each row into the elements before, equal to and after its pivot, each kind in the order of the row, and writes
// the places `first` up to `last` of that arrangement. A warp takes a piece of a row: it counts, and after the counts
// have been summed it scatters. The including source defines THREADS, BATCH, POSITIONS and Result.
#pragma once
#include "order_statistics/rows.cuh"
#include "warp.cuh"

struct Counts {
  index_t before, equal;
  INLINE void merge(const Counts& other) { before += other.before, equal += other.equal; }
};

// A row has counts for each piece, and one more for the total.
INLINE Counts* counts_of(const Args& a, index_t row) { return (Counts*)a.counts + i64(row) * (a.pieces + 1); }

struct Piece {
  index_t row, number, start, length;
  const Bits* elements;
  Key pivot;
  INLINE bool locate(const Args& a) {
    const i64 warp = i64(blockIdx.x) * (THREADS / 32) + threadIdx.x / 32;
    if (warp >= a.rows * a.pieces) return false;
    row = index_t(warp) / a.pieces, number = index_t(warp) % a.pieces;
    start = number * a.piece_length, length = least(a.piece_length, a.length - start);
    elements = start_of_row(a, row) + start;
    pivot = key_of(a.pivots[row], 0);
    return true;
  }
};

extern "C" __global__ void __launch_bounds__(THREADS) count_sides(const Args a) {
  Piece piece;
  if (!piece.locate(a)) return;
  Counts counts = {0, 0};
  sweep_run<sizeof(Bits) < 4 ? sizeof(Bits) : 4>(piece.elements, piece.length, threadIdx.x % 32, 32, [&](Key bits) {
    const Key key = key_of(bits, 0);
    counts.merge({key < piece.pivot, key == piece.pivot});
  });
  merge_in_warp(counts, 32);
  if (threadIdx.x % 32 == 0) counts_of(a, piece.row)[piece.number] = counts;
}

// A block for each row replaces its counts by the sums of those before them.
extern "C" __global__ void __launch_bounds__(1024) sum_sides(const Args a) {
  __shared__ index_t totals[2][32];
  Counts* counts = counts_of(a, blockIdx.x);
  const index_t run = a.pieces / blockDim.x + 1, first = threadIdx.x * run, last = least(first + run, a.pieces);
  Counts sum = {0, 0};
#pragma unroll 4
  for (index_t i = first; i < last; i++) sum.merge(counts[i]);
  sum = {sum_before_thread(sum.before, totals[0]), sum_before_thread(sum.equal, totals[1])};
#pragma unroll 1
  for (index_t i = first; i < last; i++) {
    const Counts own = counts[i];
    counts[i] = sum;
    sum.merge(own);
  }
  if (threadIdx.x == blockDim.x - 1) counts[a.pieces] = sum;
}

extern "C" __global__ void __launch_bounds__(THREADS) scatter_sides(const Args a) {
  Piece piece;
  if (!piece.locate(a)) return;
  const Counts* sums = counts_of(a, piece.row);
  const Counts earlier = sums[piece.number], later = sums[piece.number + 1], total = sums[a.pieces];
  // The next place of each kind, counted from the first that is written.
  index_t before = earlier.before - a.first, equal = total.before + earlier.equal - a.first;
  index_t after = total.before + total.equal + (piece.start - earlier.before - earlier.equal) - a.first;
  const index_t width = a.last - a.first, befores = later.before - earlier.before, equals = later.equal - earlier.equal;
  const auto is_written = [&](index_t place, index_t count) { return count && place < width && place + count > 0; };
  if (!is_written(before, befores) && !is_written(equal, equals) && !is_written(after, piece.length - befores - equals))
    return;

  Result* result = a.result + piece.row * width;
  const index_t lane = threadIdx.x % 32;
  const u32 earlier_lanes = (1u << lane) - 1;
#pragma unroll 1
  for (index_t done = 0; done < piece.length; done += 32 * BATCH) {
    Key bits[BATCH];
    EACH(b, BATCH) bits[b] = done + 32 * b + lane < piece.length ? piece.elements[done + 32 * b + lane] : 0;
    EACH(b, BATCH) {
      // Lanes past the end come last, so whatever they count as moves no other.
      const index_t position = done + 32 * b + lane;
      const Key key = key_of(bits[b], 0);
      const u32 are_before = __ballot_sync(~0u, key < piece.pivot), are_equal = __ballot_sync(~0u, key == piece.pivot);
      const u32 alike = key < piece.pivot ? are_before : key == piece.pivot ? are_equal : ~(are_before | are_equal);
      const index_t place = (key < piece.pivot ? before : key == piece.pivot ? equal : after) + __popc(alike & earlier_lanes);
      if (position < piece.length && place >= 0 && place < width)
        result[place] = POSITIONS ? Result(piece.start + position) : Result(bits[b]);
      const int more_before = __popc(are_before), more_equal = __popc(are_equal);
      before += more_before, equal += more_equal, after += 32 - more_before - more_equal;
    }
  }
}
