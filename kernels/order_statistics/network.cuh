// Order statistics of short rows: each thread puts one through a sorting network in its registers.
//
// The including source defines THREADS; SIZE and NETWORK, the keys and the comparisons of the network; FILLED, how many
// keys every row has; MIDDLE, whether the rank is the median's; and STAGED, whether rows are contiguous and far apart.
// For the median, rows are padded at both ends, so that the compiler can drop what does not lead to the middle.
#pragma once
#include "order_statistics/rows.cuh"

INLINE void order(Key& a, Key& b) {
  const Key first = least(a, b);
  b = greatest(a, b), a = first;
}

INLINE void load_row(const Args& a, index_t first, Key (&bits)[SIZE]) {
  const index_t last = least<index_t>(a.rows - first, THREADS) - 1;
  if constexpr (STAGED) {
    // The block reads its rows side by side. An odd pitch keeps them in different banks.
    Bits* tile = dynamic_shared<Bits>();
    const Bits* rows = start_of_row(a, first);
    const index_t pitch = a.length | 1;
    EACH(j, SIZE) {
      const index_t flat = j * THREADS + threadIdx.x, row = a.extents[OUTER].divide(flat);
      bits[j] = row <= last ? rows[flat + row * (a.strides[0] - a.length)] : 0;
    }
    EACH(j, SIZE) {
      const index_t flat = j * THREADS + threadIdx.x, row = a.extents[OUTER].divide(flat);
      if (j < FILLED || j < a.length) tile[flat + row * (pitch - a.length)] = bits[j];
    }
    __syncthreads();
    EACH(j, SIZE) bits[j] = tile[threadIdx.x * pitch + (j < FILLED || j < a.length ? j : 0)];
  } else {
    const Bits* row = start_of_row(a, first + least<index_t>(threadIdx.x, last));
    EACH(j, SIZE) bits[j] = row[a.offsets[j]];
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
#pragma unroll 1
  for (index_t query = 0; query < (RANKED ? a.queries : 1); query++) {
    Key low = keys[SIZE / 2 - 1], high = keys[SIZE / 2];
    const int rank = rank_of(a, row, query);
    if constexpr (!MIDDLE) {
      EACH(j, SIZE) {
        low = j == rank ? keys[j] : low;
        high = j == rank + 1 ? keys[j] : high;
      }
    }
    if (a.propagates && top > LAST_NUMBER) store_nan(a, row, query);
    else store_keys(a, row, query, low, rank + 1 < length ? high : low);
  }
}
