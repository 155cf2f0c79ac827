// The table of a gather inside a reduction, in SLICES parts that each fit in a block's shared memory.
//
// The blocks of each slice go over all the indices, and reduce the elements whose index falls in their slice. Those of
// the other slices run at the same time, so the indices come from memory only once.
#pragma once
#include "types.cuh"

INLINE u32 slice_start(const Args& a) { return blockIdx.y % SLICES * a.slice_length; }

template <class T> INLINE void load_slice(const Args& a, const T* table, index_t step, u32 length) {
  const u32 start = slice_start(a), count = length - start < a.slice_length ? length - start : a.slice_length;
#pragma unroll 8
  for (u32 i = threadIdx.x; i < count; i += MAX_THREADS) dynamic_shared<T>()[i] = table[index_t(start + i) * step];
  if (threadIdx.x == 0) dynamic_shared<T>()[a.slice_length] = T();
  __syncthreads();
}

// A bad index is -1. It picks the zero that follows the slice, and belongs to the first slice.
template <class T> INLINE T from_slice(const Args& a, i32 index) {
  const u32 place = index - slice_start(a);
  return dynamic_shared<T>()[place < a.slice_length ? place : a.slice_length];
}

INLINE bool is_in_slice(const Args& a, i32 index) { return (index < 0 ? 0 : index) - slice_start(a) < u32(a.slice_length); }
