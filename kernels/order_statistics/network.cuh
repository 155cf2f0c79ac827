// Order statistics of short rows: each thread puts one through a sorting network in its registers.
//
// The including source defines THREADS; SIZE and NETWORK, the keys and the comparisons of the network; FILLED, how many
// keys every row has; MIDDLE, whether the rank is the median's; and STAGED, whether rows lie end to end.
// For the median, rows are padded at both ends, so that the compiler can drop what does not lead to the middle.
#pragma once
#include "hardware.cuh"
#include "order_statistics/rows.cuh"

INLINE void order(Key& a, Key& b) {
  const Key first = least(a, b);
  b = greatest(a, b), a = first;
}

INLINE void load_row(const Args& a, index_t first, Key (&bits)[SIZE]) {
  const u32 rows = least<index_t>(a.rows - first, THREADS), own = least(threadIdx.x, rows - 1), length = a.length;
  if constexpr (STAGED) {
    const Bits* from = start_of_row(a, first);
    Bits* tile = dynamic_shared<Bits>() + reinterpret_cast<u64>(from) % 16 / sizeof(Bits);
    const Run run(from, rows * length);
#pragma unroll 4
    for (index_t p = threadIdx.x; p < run.packs; p += THREADS)
      start_copy(tile + run.head + p * PACK, from + run.head + p * PACK);
    if (threadIdx.x < run.loose) tile[run.place_of_loose(threadIdx.x)] = from[run.place_of_loose(threadIdx.x)];
    close_copies(), await_copies<0>();
    __syncthreads();
    // Rows of an even length share banks, so each thread starts at another element.
    const u32 turn = length % 2 ? 0 : own % length;
    EACH(j, SIZE) {
      const u32 place = j < FILLED || j < length ? j + turn : 0;
      bits[j] = tile[own * length + least(place, place - length)];
    }
    if constexpr (!MIDDLE) __syncthreads();
  } else {
    const index_t row = start_of_row(a, first + index_t(own)) - a.x;
    EACH(j, SIZE) bits[j] = *element(a.x, row, a.offsets[j]);
  }
}

extern "C" __global__ void __launch_bounds__(THREADS) select_in_registers(const Args a) {
  const index_t first = index_t(blockIdx.x) * THREADS, row = first + threadIdx.x;
  Key keys[SIZE], top = 0;
  load_row(a, first, keys);
  if (row >= a.rows) return;
  const int length = a.length, padded_below = MIDDLE ? length + SIZE / 2 - 1 - (length - 1) / 2 : 0;
  EACH(j, SIZE) {
    keys[j] = distinct_key(keys[j]);
    top = greatest(top, keys[j]);
    if (j >= FILLED && j >= length) keys[j] = j < padded_below ? 0 : LAST_KEY;
  }
#define ORDER(i, j) order(keys[i], keys[j]);
  NETWORK
  // Registers cannot be indexed by a rank.
  Bits* sorted = dynamic_shared<Bits>() + threadIdx.x;
  if constexpr (!MIDDLE) EACH(j, SIZE) sorted[j * THREADS] = keys[j];
#pragma unroll 1
  for (index_t query = 0; query < (RANKED ? a.queries : 1); query++) {
    const int rank = rank_of(a, row, query), next = least(rank + 1, length - 1);
    const Key low = MIDDLE ? keys[SIZE / 2 - 1] : sorted[rank * THREADS];
    const Key high = MIDDLE ? (next == rank ? low : keys[SIZE / 2]) : sorted[next * THREADS];
    if (a.propagates && top > LAST_NUMBER) store_nan(a, row, query);
    else store_keys(a, row, query, low, high);
  }
}
