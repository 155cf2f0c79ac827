// The end of a sample sort: a block sorts each of the last level's buckets.
//
// A bucket holds a narrow range of the row's quantiles, over which most data is nearly uniform. So a counting sort by the
// leading bits that differ leaves few keys in each *bin*, and a key finds its place by looking at those. `sort_buckets`
// leaves a bucket with crowded bins on a list, and `sort_leftovers` puts it through a network.
// The including source defines THREADS and ITEMS.
#pragma once
#include "sort/buckets.cuh"

constexpr int CAPACITY = THREADS * ITEMS, BINS = CAPACITY, WORDS = KEY_WORDS + POSITIONS;
// A bin of this many keys is worth a check for whether they are all ties, and one of that many a network.
constexpr u32 FULL_BIN = 16, CROWDED_BIN = 128;

// The counts of the bins that one thread adds up, two in each word.
struct __align__(16) Counts { u32 pairs[ITEMS / 2]; };

template <class T> struct Range {
  T low, high;
  INLINE void merge(const Range& other) {
    low = other.low < low ? other.low : low, high = other.high > high ? other.high : high;
  }
};

struct Chip {
  Key keys[CAPACITY];
  u32 positions[POSITIONS ? CAPACITY : 4];
  // For each bin: first its size, then the slot of its next key, and so at last its end. Those of `ends` start at FIRST.
  static constexpr int FIRST = ITEMS;
  union { Counts counts[1 + THREADS]; u32 pairs[(FIRST + BINS) / 2]; u16 ends[FIRST + BINS]; };
  Range<Key> ranges[THREADS / 32];
  Range<u32> spans[THREADS / 32];
  u32 totals[THREADS / 32];

  // Adds one for a bin, and returns what it had.
  INLINE u32 count(u32 bin) {
    const u32 place = bin % 2 * 16;
    return atomicAdd(&pairs[FIRST / 2 + bin / 2], 1u << place) >> place & 0xffff;
  }
  // Turns the sizes of the bins into their starts. Returns the union of the bits of this thread's sizes.
  INLINE u32 add_up() {
    Counts own = counts[1 + threadIdx.x];
    u32 both = 0, bits = 0;
    EACH(w, ITEMS / 2) both += own.pairs[w], bits |= own.pairs[w];
    u32 before = sum_before_thread(both * 0x10001 >> 16, totals);
    EACH(w, ITEMS / 2) {
      const u32 pair = own.pairs[w];
      own.pairs[w] = before * 0x10001 + (pair << 16);
      before += pair * 0x10001 >> 16;
    }
    counts[1 + threadIdx.x] = own;
    if (threadIdx.x == 0) ends[FIRST - 1] = 0;
    return (bits | bits >> 16) & 0xffff;
  }
};
static_assert(sizeof(Chip) <= CHIP_BYTES, "the planner sizes shared memory by this");

struct __align__(16) Bucket {
  index_t start;
  u32 size;

  INLINE Key* keys(const Args& a) const { return a.to + start; }
  INLINE u32* positions(const Args& a) const { return a.to_positions + start; }
  INLINE void put(const Args& a, u32 place, Key key, u32 position) const {
    (a.result + start)[place] = POSITIONS ? position : bits_of(key, flip_of(a));
  }
};

// Returns whether it has sorted the bucket. If not, it has written nothing.
INLINE bool sort_by_bins(const Args& a, const Bucket& bucket, Chip& chip) {
  const int left = int(bucket.size) - int(threadIdx.x);
  const auto each_own = [&](auto work) {
    EACH(j, ITEMS) {
      if (j * THREADS >= left) break;
      work(j);
    }
  };
  Key keys[ITEMS];
  u32 positions[ITEMS];
  EACH(j, ITEMS) keys[j] = j * THREADS < left ? (bucket.keys(a) + threadIdx.x)[j * THREADS] : 0;
  if (POSITIONS) EACH(j, ITEMS) positions[j] = j * THREADS < left ? (bucket.positions(a) + threadIdx.x)[j * THREADS] : 0;
  chip.counts[1 + threadIdx.x] = {};
  Range<Key> range = {LAST_KEY, 0};
  each_own([&](int j) { range.merge({keys[j], keys[j]}); });
  merge_neighbours(range, THREADS, chip.ranges);
  each_own([&](int j) { keys[j] -= range.low; });
  u32 shift = bit_length((range.high - range.low) / BINS);

  bool only_ties;  // whether each bin is known to hold a single key
#pragma unroll 1
  for (bool again = false;; again = true) {
    each_own([&](int j) { chip.count(keys[j] >> shift); });
    __syncthreads();
    const u32 sizes = chip.add_up();
    const bool has_full_bin = __syncthreads_or(sizes >= FULL_BIN);
    each_own([&](int j) {
      const u32 slot = chip.count(keys[j] >> shift);
      chip.keys[slot] = keys[j];
      if (POSITIONS) chip.positions[slot] = positions[j];
    });
    __syncthreads();
    only_ties = !shift;
    if (!has_full_bin) break;
    if (!only_ties) {
      bool mixed = false;
      for (u32 i = threadIdx.x + 1; i < bucket.size; i += THREADS) {
        const Key difference = chip.keys[i] ^ chip.keys[i - 1];
        mixed |= difference && !(difference >> shift);
      }
      only_ties = !__syncthreads_or(mixed);
    }
    if (!only_ties || again) {
      if (__syncthreads_or(sizes >= CROWDED_BIN)) return false;
      break;
    }
    if (!POSITIONS) break;

    // The full bins hold ties, which are to go by position. An element's new key is a guess at its place among them.
    Range<u32> span = {~0u, 0};
    each_own([&](int j) { span.merge({positions[j], positions[j]}); });
    merge_neighbours(span, THREADS, chip.spans);
    const u32 scale = ~0u / (span.high - span.low + 1);
    each_own([&](int j) {
      const u16* end = &chip.ends[Chip::FIRST + u32(keys[j] >> shift)];
      keys[j] = end[-1] + __umulhi((positions[j] - span.low) * scale, end[0] - end[-1]);
    });
    shift = 0;
    __syncthreads();
    chip.counts[1 + threadIdx.x] = {};
    __syncthreads();
  }
#pragma unroll 1
  for (u32 i = threadIdx.x; i < bucket.size; i += THREADS) {
    const Key key = chip.keys[i];
    const u32 tie = POSITIONS ? chip.positions[i] : i;
    u32 place = i;
    if (POSITIONS || !only_ties) {
      const u32 bin = Chip::FIRST + u32(key >> shift), end = chip.ends[bin];
      place = chip.ends[bin - 1];
#pragma unroll 1
      for (u32 other = place; other < end; other++)
        place += ranked<KEY_WORDS + 1>(chip.keys[other], POSITIONS ? chip.positions[other] : other) <
                 ranked<KEY_WORDS + 1>(key, tie);
    }
    bucket.put(a, place, key + range.low, tie);
  }
  return true;
}

// The `a.sorters` blocks of a segment take its buckets in turn.
extern "C" __global__ void __launch_bounds__(THREADS, POSITIONS ? 3 : 4) sort_buckets(const Args a) {
  const u32 segment = blockIdx.x / u32(a.sorters);
  const Cut& cut = static_cast<const Cut*>(a.cuts)[segment];
  const u32 buckets = cut.buckets;
#pragma unroll 1
  for (u32 number = blockIdx.x % u32(a.sorters); number < buckets; number += a.sorters) {
    const Bucket bucket = {index_t(segment / u32(a.segments)) * a.length + index_t(cut.begins[number]), cut.sizes[number]};
    const bool done = !bucket.size || (bucket.size <= CAPACITY && sort_by_bins(a, bucket, *dynamic_shared<Chip>()));
    if (!done && threadIdx.x == 0)
      static_cast<Bucket*>(a.choices)[atomicAdd(&static_cast<Cut*>(a.row_cuts)->leftovers, 1u)] = bucket;
    __syncthreads();
  }
}

constexpr int NETWORK_THREADS = CAPACITY / SAMPLE_ITEMS;

INLINE Ranked<WORDS> entry_of(const Args& a, const Bucket& bucket, u32 i) {
  return ranked<WORDS>(bucket.keys(a)[i], POSITIONS ? bucket.positions(a)[i] : 0);
}

// `shared` has room for CAPACITY keys.
INLINE void sort_by_network(const Args& a, const Bucket& bucket, Key* shared) {
  constexpr int N = SAMPLE_ITEMS;
  const u32 team = 1u << bit_length((bucket.size - 1) / N | 31);
  const bool busy = threadIdx.x < team;
  Ranked<WORDS> mine[N];
  EACH(j, N) {
    const u32 i = j * team + threadIdx.x;
    mine[j] = busy && i < bucket.size ? entry_of(a, bucket, i) : ranked<WORDS>(LAST_KEY, ~0u);
  }
  run_network(mine, team, reinterpret_cast<u32*>(shared), NETWORK_THREADS, busy);
  // With this order neither side of the transposition has many bank conflicts.
  const auto slot = [&](u32 i) -> Key& { return shared[i ^ i / 16 % N]; };
  if (busy) EACH(j, N) slot(threadIdx.x * N + j) = POSITIONS ? mine[j].word[0] : key_in(mine[j]);
  __syncthreads();
#pragma unroll 1
  for (u32 i = threadIdx.x; i < bucket.size; i += NETWORK_THREADS) bucket.put(a, i, slot(i), slot(i));
}

// For the rare bucket that the sample has made too large: a network whose entries stay in global memory.
INLINE void sort_in_place(const Args& a, const Bucket& bucket) {
#pragma unroll 1
  for (u32 half = 1; half < bucket.size; half *= 2)
#pragma unroll 1
    for (u32 gap = half; gap; gap /= 2) {
#pragma unroll 1
      for (u32 pair = threadIdx.x, i; (i = 2 * pair - (pair & (gap - 1))) < bucket.size; pair += NETWORK_THREADS) {
        const u32 other = i ^ (gap == half ? 2 * half - 1 : gap);
        if (other >= bucket.size) continue;
        const Ranked<WORDS> left = entry_of(a, bucket, i), right = entry_of(a, bucket, other);
        if (!(right < left)) continue;
        bucket.keys(a)[i] = key_in(right), bucket.keys(a)[other] = key_in(left);
        if (POSITIONS) bucket.positions(a)[i] = right.word[0], bucket.positions(a)[other] = left.word[0];
      }
      __syncthreads();
    }
#pragma unroll 1
  for (u32 i = threadIdx.x; i < bucket.size; i += NETWORK_THREADS) {
    const Ranked<WORDS> entry = entry_of(a, bucket, i);
    bucket.put(a, i, key_in(entry), entry.word[0]);
  }
}

extern "C" __global__ void __launch_bounds__(NETWORK_THREADS, 2) sort_leftovers(const Args a) {
  const u32 count = static_cast<const Cut*>(a.row_cuts)->leftovers;
#pragma unroll 1
  for (u32 number = blockIdx.x; number < count; number += gridDim.x) {
    const Bucket bucket = static_cast<const Bucket*>(a.choices)[number];
    if (bucket.size > CAPACITY) sort_in_place(a, bucket);
    else sort_by_network(a, bucket, dynamic_shared<Key>());
    __syncthreads();
  }
}
