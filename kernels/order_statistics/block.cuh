// Order statistics of rows that fit in shared memory: a block reads one, and searches it for each rank in turn.
#pragma once
#include "order_statistics/search.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) select_in_block(const Args a) {
  __shared__ Board board;
  Bits* keys = dynamic_shared<Bits>();
  const i64 block = i64(blockIdx.y) * gridDim.x + blockIdx.x;
  if (block >= a.rows) return;
  const index_t row = block;
  Extremes range = {LAST_KEY, 0};
  sweep_row<8>(a, start_of_row(a, row), threadIdx.x, THREADS, [&](Key bits, index_t place) {
    const Key key = keys[place] = distinct_key(bits);
    range.merge({key, key});
  });
  range = over_block(board, range);
#pragma unroll 1
  for (index_t query = 0; query < a.queries; query++) {
    if (a.propagates && range.largest > LAST_NUMBER) {
      if (threadIdx.x == 0) store_nan(a, row, query);
      continue;
    }
    Search search = narrow_shared(board, keys, a.length, range, rank_of(a, row, query), 0);
    if (search.stage == CLOSING)
      close_in(board, search, [&](auto visit) { sweep_run<1>(keys, a.length, threadIdx.x, THREADS, visit); });
    if (threadIdx.x == 0) store_found(a, row, query, search);
  }
}
