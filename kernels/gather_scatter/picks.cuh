// What gathers and scatters of every kind share.
#pragma once
#include "bounds.cuh"

INLINE index_t position(const Point& at, const index_t* strides) {
  index_t total = 0;
#pragma unroll
  for (int axis = 0; axis < RANK; axis++) total += at.i[axis] * strides[axis];
  return total;
}
