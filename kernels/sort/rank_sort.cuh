// Sorts short rows by counting, for each element, those that come before it. It takes quadratic time, and compiles in
// a fraction of the time of a network.
//
// The including source defines THREADS, POSITIONS (whether to give positions, not elements) and Result.
#pragma once
#include "sort/keys.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) rank_sort(const Args a) {
  const index_t i = index_t(blockIdx.x) * THREADS + index_t(threadIdx.x);
  if (i >= a.rows * a.length) return;
  const index_t position = i % a.length, start = i - position;
  const Key flip = a.descending ? LAST_KEY : 0, mine = key_of(a.x[i], flip);
  index_t rank = 0;
#pragma unroll 4
  for (index_t other = 0; other < a.length; other++) {
    const Key key = key_of(a.x[start + other], flip);
    rank += key < mine || (key == mine && other < position);
  }
  a.result[start + rank] = POSITIONS ? Result(position) : Result(a.x[i]);
}
