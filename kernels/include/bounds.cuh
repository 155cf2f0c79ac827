// Checking an index against the number of places that it chooses from.
#pragma once
#include "types.cuh"

// The flag in which a kernel reports a bad index.
struct __align__(16) Fault { i64 index, raised; };

// An index counted from the front. It is out of range if it is not below `length`.
template <class Index> INLINE u64 from_front(Index index, index_t length) {
  const i64 given = index;
  return is_signed<Index> && given < 0 ? given + length : given;
}

// The same, or -1 if it is out of range.
template <class Index> INLINE i64 bounded(Index index, index_t length) {
  const u64 k = from_front(index, length);
  return k < u64(length) ? i64(k) : -1;
}

template <class Index> INLINE i64 bounded(Index index, index_t length, Fault& fault) {
  const i64 k = bounded(index, length);
  if (k < 0) fault = {i64(index), 1};
  return k;
}
