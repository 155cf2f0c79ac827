// Finds where each value belongs in a sorted row, with a thread for each value.
//
// The including source defines THREADS and SORTER (whether the row is read through an array of indices).
#pragma once
#include "sort/keys.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) binary_search(const Args a) {
  const index_t i = index_t(blockIdx.x) * THREADS + index_t(threadIdx.x);
  if (i >= a.count) return;
  const Key wanted = key_of(a.values[i], 0);
  index_t low = 0, high = a.length;
  while (low < high) {
    const index_t middle = low + (high - low) / 2;
    index_t at = middle;
#if SORTER
    // The call has checked the indices, but another library may share their memory and write it since.
    const u64 index = a.sorter[middle * a.sorter_stride];
    at = index < u64(a.length) ? index_t(index) : 0;
#endif
    const Key key = key_of(a.row[at * a.stride], 0);
    if (key < wanted || (a.right && key == wanted)) low = middle + 1;
    else high = middle;
  }
  a.result[i] = low;
}
