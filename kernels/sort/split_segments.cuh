// One level of a sample sort: `choose_splitters`, `find_buckets` and `distribute`. No block waits for another.
//
// The last two have `a.parts` blocks for each segment, which take its tiles in turn. The including source defines
// SAMPLE_THREADS and SAMPLE_ITEMS (which hold the largest sample), OVERSAMPLING and RESIDENT.
#pragma once
#include "hardware.cuh"
#include "sort/buckets.cuh"

constexpr int TILE_ITEMS = 16, TILE = FAN * TILE_ITEMS;

// The buckets of a thread's elements of a tile, a byte for each.
struct __align__(16) Choices {
  u32 words[TILE_ITEMS / 4];
  INLINE u32 operator[](int j) const { return words[j / 4] >> j % 4 * 8 & 255; }
};

INLINE Key key_from(const Args& a, Key loaded) { return a.level ? loaded : key_of(loaded, flip_of(a)); }

// Without POSITIONS any numbers that differ will do.
INLINE u32 tie_at(const Args& a, const Segment& segment, u32 i) {
  return POSITIONS && a.level ? a.from_positions[segment.start + index_t(i)] : i;
}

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
    mine[j] = ranked<KEY_WORDS + 1>(key_from(a, a.from[segment.start + index_t(i)]), tie_at(a, segment, i));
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
};

// Notes each element's bucket, and counts them. The splitters are a binary tree with the children of n at 2n and 2n + 1.
extern "C" __global__ void __launch_bounds__(FAN, RESIDENT) find_buckets(const Args a) {
  __shared__ Key splitters[FAN];
  __shared__ u32 ties[FAN], sizes[FAN];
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
    EACH(half, 2) {
      constexpr int HALF = TILE_ITEMS / 2;
      const Key* own = keys + half * HALF;
      u32 nodes[HALF];
      EACH(j, HALF) nodes[j] = 1;
      if (repeats) {
        u32 own_ties[HALF];
        EACH(j, HALF) {
          const int offset = (half * HALF + j) * FAN;
          own_ties[j] = offset < left ? tie_at(a, part.segment, at + offset + threadIdx.x) : 0;
        }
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
        if (item * FAN < left) atomicAdd(&sizes[nodes[j] - leaves], 1u);
      }
    }
    part.choices(a, at) = choices;
  }
  shares = __syncthreads_or(shares);
  if (sizes[threadIdx.x]) atomicAdd(&part.cut.sizes[threadIdx.x], sizes[threadIdx.x]);
  if (!POSITIONS && shares && threadIdx.x == 0) atomicOr(&part.cut.shares_keys, 1u);
}

// Groups each tile by bucket in shared memory, claims room in the buckets, and writes each group side by side.
extern "C" __global__ void __launch_bounds__(FAN, RESIDENT) distribute(const Args a) {
  __shared__ union { Key keys[TILE]; u32 positions[TILE]; } grouped;
  __shared__ u8 grouped_buckets[TILE];
  // For each bucket: how many the tile has, the slot of the first, and what turns a slot into a place in the segment.
  __shared__ u32 tallies[FAN], slots[FAN], shifts[FAN];
  __shared__ u32 totals[FAN / 32];
  const Part part(a);
  if (part.first && part.first >= part.segment.size) return;
  tallies[threadIdx.x] = 0;
  const u32 bucket_begin = sum_before_thread(part.cut.sizes[threadIdx.x], totals);
  if (!part.first) part.cut.begins[threadIdx.x] = part.segment.begin + bucket_begin;
#pragma unroll 1
  for (u32 at = part.first; at < part.segment.size; at += part.step) {
    Choices choices = part.choices(a, at);
    Key keys[TILE_ITEMS];
    const int left = part.load(a, at, keys);
    EACH(j, TILE_ITEMS) if (j * FAN < left) atomicAdd(&tallies[choices[j]], 1u);
    __syncthreads();
    const u32 tally = tallies[threadIdx.x];
    const u32 claimed = tally ? atomicAdd(&part.cut.claimed[threadIdx.x], tally) : 0;
    tallies[threadIdx.x] = 0;
    const u32 first_slot = slots[threadIdx.x] = sum_before_thread(tally, totals);
    __syncthreads();
    if (!a.level) EACH(j, TILE_ITEMS) keys[j] = key_of(keys[j], flip_of(a));
    u32 own_slots[TILE_ITEMS], positions[TILE_ITEMS];
    EACH(w, TILE_ITEMS / 4) choices.words[w] = computed_once(choices.words[w]);
    EACH(j, TILE_ITEMS) if (j * FAN < left) {
      own_slots[j] = atomicAdd(&slots[choices[j]], 1u);
      grouped.keys[own_slots[j]] = keys[j], grouped_buckets[own_slots[j]] = choices[j];
    }
    if (POSITIONS) EACH(j, TILE_ITEMS) if (j * FAN < left) positions[j] = tie_at(a, part.segment, at + j * FAN + threadIdx.x);
    shifts[threadIdx.x] = bucket_begin + claimed - first_slot;
    __syncthreads();
    const auto write = [&](auto* to, const auto* from) {
      EACH(j, TILE_ITEMS) {
        const u32 slot = j * FAN + threadIdx.x;
        if (j * FAN < left) to[shifts[grouped_buckets[slot]] + slot] = from[slot];
      }
    };
    write(a.to + part.segment.start, grouped.keys);
    if constexpr (POSITIONS) {
      __syncthreads();
      EACH(j, TILE_ITEMS) if (j * FAN < left) grouped.positions[own_slots[j]] = positions[j];
      __syncthreads();
      write(a.to_positions + part.segment.start, grouped.positions);
    }
  }
}
