// The sums of the convolutions that use no tensor cores. The including source defines T, THREADS and Args.
#pragma once

typedef decltype(widen(T())) Wide;

template <class Number> INLINE void add_product(Number& sum, Number a, Number b) {
  if constexpr (is_float<Number>) sum = fma(a, b, sum);
  else sum = plus(sum, times(a, b));
}

// A block has `a.lanes` teams of `a.members` threads, both powers of two. Neighbouring threads are of one team, or if
// ACROSS of neighbouring ones.
struct Team {
  u32 lane, member, step;

  INLINE Team(const Args& a) {
    const u32 quick = ACROSS ? a.lanes : a.members;
    const u32 low = threadIdx.x & (quick - 1), high = threadIdx.x >> __popc(quick - 1);
    lane = ACROSS ? low : high, member = ACROSS ? high : low, step = ACROSS ? quick : 1;
  }

  // The team's total, for member 0. Every thread must take part.
  INLINE Wide total(const Args& a, Wide own) const {
    __shared__ Wide sums[THREADS];
    for (u32 half = u32(a.members) / 2; half; half /= 2) {
      if (member >= half && member < 2 * half) sums[threadIdx.x] = own;
      __syncthreads();
      if (member < half) own = plus(own, sums[threadIdx.x + half * step]);
    }
    __syncthreads();
    return own;
  }
};

// Stores an element of one share of a weight's gradient. Where that is the only share, it is the result.
template <class Fields> INLINE void store_share(const Fields& a, index_t share, index_t offset, Wide sum) {
  if (a.shares > 1) static_cast<Wide*>(a.result)[share * a.size + offset] = sum;
  else static_cast<T*>(a.result)[offset] = cast<T>(sum);
}
