// One level of a sample sort: `choose_splitters`, `find_buckets` and `distribute`. No block waits for another.
//
// The last two have `a.parts` blocks for each segment, which take its tiles in turn. What pads a short tile goes to a
// bucket numbered FAN, which saves branches. Equal keys are divided by their positions, or without POSITIONS by their
// places in the segment. The including source defines SAMPLE_THREADS and SAMPLE_ITEMS (which hold the largest sample),
// OVERSAMPLING and TILE.
#pragma once
#include "hardware.cuh"
#include "sort/buckets.cuh"

constexpr int TILE_ITEMS = TILE / FAN;

// The buckets of a thread's elements of a tile, a byte for each.
struct __align__(TILE_ITEMS) Choices {
  u32 words[TILE_ITEMS / 4];
  INLINE u32 operator[](int j) const { return words[j / 4] >> j % 4 * 8 & 255; }
};

INLINE u32 scrambled(u32 x) {
  EACH(round, 3) x = (x ^ x >> 15) * 0x9e3779b1u + 1;
  return x;
}

// A block for each segment. The sample has an element from each of many equal stretches, so no period can mislead it.
extern "C" __global__ void __launch_bounds__(SAMPLE_THREADS) choose_splitters(const Args a) {
  const Segment segment(a, blockIdx.x);
  Cut& cut = static_cast<Cut*>(a.cuts)[blockIdx.x];
  const u32 wanted = segment.size / u32(a.bucket_size) + 1, buckets = wanted < a.fan ? wanted : a.fan;
  const int needed_bits = bit_length(buckets * OVERSAMPLING / SAMPLE_ITEMS - 1);
  const u32 team = needed_bits < 5 ? 32 : 1u << needed_bits < blockDim.x ? 1u << needed_bits : blockDim.x;
  const int sample_bits = bit_length(team * SAMPLE_ITEMS - 1);
  const bool busy = threadIdx.x < team && segment.size;
  Ranked<KEY_WORDS + 1> mine[SAMPLE_ITEMS] = {};
  if (busy) EACH(j, SAMPLE_ITEMS) {
    const u32 stretch = j * team + threadIdx.x, jitter = __umulhi(scrambled(stretch + segment.begin), segment.size);
    const u32 i = (u64(stretch) * segment.size + jitter) >> sample_bits;
    const Key loaded = a.from[segment.start + index_t(i)];
    const u32 tie = POSITIONS && a.level ? a.from_positions[segment.start + index_t(i)] : i;
    mine[j] = ranked<KEY_WORDS + 1>(a.level ? loaded : key_of(loaded, flip_of(a)), tie);
  }
  run_network(mine, team, dynamic_shared<u32>(), team, busy);
  bool repeats = false;
  if (busy) EACH(j, SAMPLE_ITEMS) {
    const u32 rank = threadIdx.x * SAMPLE_ITEMS + j, bucket = (rank + 1) * buckets >> sample_bits;
    if (bucket < buckets && bucket > rank * buckets >> sample_bits)
      cut.splitters[bucket] = key_in(mine[j]), cut.ties[bucket] = mine[j].word[0];
    if (j % 4 == 3) repeats |= key_in(mine[j]) == key_in(mine[j & ~3]);
  }
  repeats = __syncthreads_or(repeats);
  for (u32 bucket = threadIdx.x; bucket < FAN; bucket += blockDim.x) cut.sizes[bucket] = cut.claimed[bucket] = 0;
  if (threadIdx.x == 0) cut.buckets = buckets, cut.repeats = repeats, cut.shares_keys = cut.leftovers = 0;
}

// A block's tiles of its segment.
struct Part {
  u32 number, first, step;
  Segment segment;
  Cut& cut;

  INLINE Part(const Args& a)
      : number(blockIdx.x / u32(a.parts)), first(blockIdx.x % u32(a.parts) * TILE), step(a.parts * TILE),
        segment(a, number), cut(static_cast<Cut*>(a.cuts)[number]) {}
  // Each segment can end in a short tile, which has room for a whole one's choices.
  INLINE Choices& choices(const Args& a, u32 at) const {
    return static_cast<Choices*>(a.choices)[((segment.start + index_t(at)) / TILE + index_t(number)) * FAN + threadIdx.x];
  }
  // Returns a bound on `j * FAN` for the elements that exist.
  INLINE int load(const Args& a, u32 at, Key (&keys)[TILE_ITEMS]) const {
    const int left = int(segment.size - at) - int(threadIdx.x);
    const Key* from = a.from + segment.start + index_t(at) + threadIdx.x;
    EACH(j, TILE_ITEMS) keys[j] = j * FAN < left ? from[j * FAN] : 0;
    return left;
  }
  template <int N> INLINE void load_ties(const Args& a, u32 at, int left, u32 (&ties)[N]) const {
    EACH(j, N) ties[j] = at + j * FAN + threadIdx.x;
    const u32* from = a.from_positions + segment.start + index_t(at) + threadIdx.x;
    if (POSITIONS && a.level) EACH(j, N) ties[j] = j * FAN < left ? from[j * FAN] : 0;
  }
};

// Notes each element's bucket, and counts them. The splitters are a binary tree with the children of n at 2n and 2n + 1.
extern "C" __global__ void __launch_bounds__(FAN, 3) find_buckets(const Args a) {
  __shared__ Key splitters[FAN];
  __shared__ u32 ties[FAN], sizes[FAN + 1];
  const Part part(a);
  if (part.first >= part.segment.size) return;
  const u32 buckets = part.cut.buckets, depth = bit_length(buckets - 1), leaves = 1u << depth;
  const bool repeats = part.cut.repeats;
  if (threadIdx.x && threadIdx.x < leaves) {
    const u32 bucket = ((2 * threadIdx.x + 1) << (depth - bit_length(threadIdx.x))) - leaves;
    splitters[threadIdx.x] = bucket < buckets ? part.cut.splitters[bucket] : LAST_KEY;
    ties[threadIdx.x] = bucket < buckets ? part.cut.ties[bucket] : ~0u;
  }
  sizes[threadIdx.x] = 0;
  __syncthreads();
  bool shares = false;
#pragma unroll 1
  for (u32 at = part.first; at < part.segment.size; at += part.step) {
    Key keys[TILE_ITEMS];
    const int left = part.load(a, at, keys);
    if (!a.level) EACH(j, TILE_ITEMS) shares |= shares_key(keys[j]), keys[j] = key_of(keys[j], flip_of(a));
    Choices choices = {};
    constexpr int HALF = TILE_ITEMS / 2;
    EACH(half, 2) {
      const Key* own = keys + half * HALF;
      u32 nodes[HALF];
      EACH(j, HALF) nodes[j] = 1;
      if (repeats) {
        u32 own_ties[HALF];
        part.load_ties(a, at + half * HALF * FAN, left - half * HALF * FAN, own_ties);
#pragma unroll 1
        for (u32 step = 0; step < depth; step++) EACH(j, HALF) {
          const Key splitter = splitters[nodes[j]];
          nodes[j] += nodes[j] + ((splitter < own[j]) | ((splitter == own[j]) & (ties[nodes[j]] < own_ties[j])));
        }
      } else {
#pragma unroll 1
        for (u32 step = 0; step < depth; step++) EACH(j, HALF) nodes[j] += nodes[j] + (splitters[nodes[j]] < own[j]);
      }
      EACH(j, HALF) {
        const int item = half * HALF + j;
        choices.words[item / 4] |= (nodes[j] - leaves) << item % 4 * 8;
        atomicAdd(&sizes[item * FAN < left ? nodes[j] - leaves : FAN], 1u);
      }
    }
    part.choices(a, at) = choices;
  }
  shares = __syncthreads_or(shares);
  if (sizes[threadIdx.x]) atomicAdd(&part.cut.sizes[threadIdx.x], sizes[threadIdx.x]);
  if (!POSITIONS && shares && threadIdx.x == 0) atomicOr(&part.cut.shares_keys, 1u);
}

// Groups each tile by bucket in shared memory, claims room in the buckets, and writes each group side by side.
extern "C" __global__ void __launch_bounds__(FAN, 2) distribute(const Args a) {
  __shared__ union { Key keys[TILE]; u32 positions[TILE]; } grouped;
  __shared__ u8 grouped_buckets[TILE];
  // For each bucket: how many the tile has, the slot of the first, and what turns a slot into a place in the segment.
  __shared__ u32 tallies[FAN + 1], slots[FAN + 1], shifts[FAN];
  __shared__ u32 totals[FAN / 32];
  const Part part(a);
  if (part.first && part.first >= part.segment.size) return;
  tallies[threadIdx.x] = 0;
  const u32 bucket_begin = sum_before_thread(part.cut.sizes[threadIdx.x], totals);
  if (!part.first) part.cut.begins[threadIdx.x] = part.segment.begin + bucket_begin;
#pragma unroll 1
  for (u32 at = part.first; at < part.segment.size; at += part.step) {
    const Choices choices = part.choices(a, at);
    Key keys[TILE_ITEMS];
    const int left = part.load(a, at, keys);
    const auto bucket_of = [&](int j) { return j * FAN < left ? choices[j] : FAN; };
    EACH(j, TILE_ITEMS) atomicAdd(&tallies[bucket_of(j)], 1u);
    __syncthreads();
    const u32 tally = tallies[threadIdx.x];
    const u32 claimed = tally ? atomicAdd(&part.cut.claimed[threadIdx.x], tally) : 0;
    const u32 first_slot = sum_before_thread(tally, totals);
    tallies[threadIdx.x] = 0, slots[threadIdx.x] = first_slot;
    if (threadIdx.x == 0) slots[FAN] = left;
    __syncthreads();
    if (!a.level) EACH(j, TILE_ITEMS) keys[j] = key_of(keys[j], flip_of(a));
    u32 own_slots[TILE_ITEMS], positions[TILE_ITEMS];
    EACH(j, TILE_ITEMS) {
      own_slots[j] = atomicAdd(&slots[bucket_of(j)], 1u);
      grouped.keys[own_slots[j]] = keys[j], grouped_buckets[own_slots[j]] = choices[j];
    }
    if (POSITIONS) part.load_ties(a, at, left, positions);
    shifts[threadIdx.x] = bucket_begin + claimed - first_slot;
    __syncthreads();
    const auto write = [&](auto* to, const auto* from) {
      EACH(j, TILE_ITEMS) {
        const u32 slot = j * FAN + threadIdx.x, place = computed_once(shifts[grouped_buckets[slot]] + slot);
        if (j * FAN < left) to[place] = from[slot];
      }
    };
    write(a.to + part.segment.start, grouped.keys);
    if constexpr (POSITIONS) {
      __syncthreads();
      EACH(j, TILE_ITEMS) grouped.positions[own_slots[j]] = positions[j];
      __syncthreads();
      write(a.to_positions + part.segment.start, grouped.positions);
    }
  }
}
