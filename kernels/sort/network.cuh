// A bitonic network over entries in registers. The entries of a thread and the threads of a team are powers of two.
#pragma once
#include "types.cuh"

// An unsigned number; word 0 is the least significant.
template <int WORDS> struct Ranked {
  u32 word[WORDS];
  INLINE u64 top() const {
    if constexpr (WORDS == 1) return word[0];
    else return u64(word[WORDS - 1]) << 32 | word[WORDS - 2];
  }
  INLINE bool operator<(const Ranked& other) const {
    if constexpr (WORDS == 1) return word[0] < other.word[0];
    else if constexpr (WORDS == 2) return top() < other.top();
    else return (top() < other.top()) | ((top() == other.top()) & (word[0] < other.word[0]));
  }
};

// Orders each of a thread's entries with the one whose number differs in the bits of `partner`.
template <int WORDS, int N> INLINE void order_within(Ranked<WORDS> (&mine)[N], int partner) {
#pragma unroll
  for (int j = 0; j < N; j++) {
    if (j > (j ^ partner)) continue;
    const Ranked<WORDS> a = mine[j], b = mine[j ^ partner];
    const bool swap = b < a;
#pragma unroll
    for (int w = 0; w < WORDS; w++) {
      mine[j].word[w] = swap ? b.word[w] : a.word[w];
      mine[j ^ partner].word[w] = swap ? a.word[w] : b.word[w];
    }
  }
}

// Orders a thread's entries with those of the thread whose number differs in the bits of `partner`.
template <bool MIRRORED, int WORDS, int N>
INLINE void order_across(Ranked<WORDS> (&mine)[N], u32 partner, u32* shared, u32 threads, bool busy) {
  Ranked<WORDS> theirs[N];
  if (partner < 32) {
    if (busy) EACH(w, WORDS) EACH(j, N) theirs[j].word[w] = __shfl_xor_sync(~0u, mine[j].word[w], partner);
  } else {
    EACH(w, WORDS) {
      if (busy) EACH(j, N) shared[j * threads + threadIdx.x] = mine[j].word[w];
      __syncthreads();
      if (busy) EACH(j, N) theirs[j].word[w] = shared[j * threads + (threadIdx.x ^ partner)];
      __syncthreads();
    }
  }
  if (!busy) return;
  const bool keeps_less = threadIdx.x < (threadIdx.x ^ partner);
  EACH(j, N) {
    const Ranked<WORDS> other = theirs[MIRRORED ? N - 1 - j : j];
    const bool take = (other < mine[j]) == keeps_less;
    EACH(w, WORDS) mine[j].word[w] = take ? other.word[w] : mine[j].word[w];
  }
}

// Afterwards each `team` of threads holds its entries in order, N neighbours each. `shared` has N words for each of
// `threads`. A warp that is not `busy` only keeps the barriers.
template <int WORDS, int N>
INLINE void run_network(Ranked<WORDS> (&mine)[N], u32 team, u32* shared, u32 threads, bool busy = true) {
#pragma unroll
  for (int run = 2; run <= N; run *= 2) {
    if (!busy) break;
    order_within(mine, run - 1);
#pragma unroll
    for (int gap = N / 4; gap; gap /= 2)
      if (gap <= run / 4) order_within(mine, gap);
  }
#pragma unroll 1
  for (u32 run = 2; run <= team; run *= 2) {
    order_across<true>(mine, run - 1, shared, threads, busy);
#pragma unroll 1
    for (u32 gap = run / 4; gap; gap /= 2) order_across<false>(mine, gap, shared, threads, busy);
    if (!busy) continue;
#pragma unroll
    for (int gap = N / 2; gap; gap /= 2) order_within(mine, gap);
  }
}
