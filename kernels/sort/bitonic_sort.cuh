// Sorts rows that fit in a block, with a bitonic network.
//
// A row is padded to ITEMS << team_bits entries, and a team of 1 << team_bits threads holds it in registers. A network
// is not stable, so wherever the order of ties can be seen an entry carries its position as its least significant word.
// The including source defines THREADS, ITEMS (a power of two), POSITIONS (whether to give positions, not elements)
// and Result.
#pragma once
#include "sort/keys.cuh"
#include "sort/network.cuh"

constexpr int KEY_WORDS = sizeof(Key) / 4, TILE = THREADS * ITEMS;

// Skips a word after every 32, so that neither side of a transposition has bank conflicts.
INLINE u32 padded(u32 slot) { return slot + slot / 32; }

// Which of the block's rows a thread works on, and the columns that it reads and writes: those of a team interleave.
struct Share {
  index_t start;
  u32 team, member, length;
  INLINE u32 column(int j) const { return j * team + member; }
  INLINE bool has(int j) const { return column(j) < length; }
};

template <bool STABLE> INLINE void sort_row(const Args& a, const Key (&bits)[ITEMS], Share share, u32* shared) {
  const Key flip = a.descending ? LAST_KEY : 0;
  Ranked<KEY_WORDS + STABLE> mine[ITEMS];
#pragma unroll
  for (int j = 0; j < ITEMS; j++) {
    const Key key = share.has(j) ? key_of(bits[j], flip) : LAST_KEY;
    if constexpr (STABLE) mine[j].word[0] = share.column(j);
#pragma unroll
    for (int w = 0; w < KEY_WORDS; w++) mine[j].word[STABLE + w] = key >> 32 * w;
  }
  run_network(mine, share.team, shared, THREADS);

  const u32 first_slot = (threadIdx.x - share.member) * ITEMS;
#pragma unroll
  for (int w = 0; w < (STABLE ? 1 : KEY_WORDS); w++) {
    if (w) __syncthreads();
#pragma unroll
    for (int j = 0; j < ITEMS; j++) shared[padded(threadIdx.x * ITEMS) + j] = mine[j].word[w];
    __syncthreads();
#pragma unroll
    for (int j = 0; j < ITEMS; j++) mine[j].word[w] = shared[padded(first_slot + share.column(j))];
  }
#pragma unroll
  for (int j = 0; j < ITEMS; j++) {
    if (!share.has(j)) continue;
    Result& result = a.result[share.start + index_t(share.column(j))];
    if constexpr (POSITIONS) result = mine[j].word[0];
    else if constexpr (STABLE) result = a.x[share.start + index_t(mine[j].word[0])];
    else result = bits_of(mine[j].top(), flip);
  }
}

extern "C" __global__ void __launch_bounds__(THREADS) bitonic_sort(const Args a) {
  __shared__ u32 shared[TILE + TILE / 32];
  const index_t row = index_t(blockIdx.x) * (THREADS >> a.team_bits) + index_t(threadIdx.x >> a.team_bits);
  const u32 team = 1u << a.team_bits;
  const bool exists = row < a.rows;
  const Share share = {exists ? row * a.length : 0, team, threadIdx.x & (team - 1), exists ? u32(a.length) : 0};
  Key bits[ITEMS];
  bool ties_show = false;
#pragma unroll
  for (int j = 0; j < ITEMS; j++) bits[j] = share.has(j) ? a.x[share.start + index_t(share.column(j))] : 0;
#pragma unroll
  for (int j = 0; j < ITEMS; j++) ties_show |= shares_key(bits[j]);
  if constexpr (POSITIONS) sort_row<true>(a, bits, share, shared);
  else if constexpr (INFINITE == 0) sort_row<false>(a, bits, share, shared);
  else if (__syncthreads_or(ties_show)) sort_row<true>(a, bits, share, shared);
  else sort_row<false>(a, bits, share, shared);
}
