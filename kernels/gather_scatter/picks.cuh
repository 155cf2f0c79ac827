// What gathers and scatters of every kind share.
#pragma once

INLINE index_t position(const Point& at, const index_t* strides) {
  index_t total = 0;
#pragma unroll
  for (int axis = 0; axis < RANK; axis++) total += at.i[axis] * strides[axis];
  return total;
}

// An index counted from the front. It is out of range if it is not below `length`.
template <class Index> INLINE u64 from_front(Index index, index_t length) {
  const i64 given = index;
  return is_signed<Index> && given < 0 ? given + length : given;
}
