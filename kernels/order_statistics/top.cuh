// The first k elements of a stable sort of each segment of a row, for a k that is at most half the size of a block.
//
// Each thread finds the best two of the elements that it reads. The threads' best set a bar that at least k elements
// reach, and only the few threads whose second reaches it too have their elements read again. A second launch, which
// has the `origins` of its elements, merges the segments of a row.
// The including source defines BATCH; WIDTH is 1 unless rows are contiguous and aligned.
#pragma once
#include "order_statistics/rows.cuh"

struct __align__(sizeof(Key) * 2) Ranked {
  u32 place;
  Key key;
  INLINE bool operator<(const Ranked& other) const {
    if constexpr (sizeof(Key) == 4) return (u64(key) << 32 | place) < (u64(other.key) << 32 | other.place);
    else return key < other.key || (key == other.key && place < other.place);
  }
};

// Puts the best k of `count` distinct entries in order, in `best`, and gives the last of them. Barriers surround it.
INLINE Ranked keep_best(const Ranked* entries, u32 count, Ranked* best, u32 k) {
#pragma unroll 1
  for (u32 i = threadIdx.x; i < count; i += blockDim.x) {
    const Ranked mine = entries[i];
    u32 rank = 0;
#pragma unroll 8
    for (u32 j = 0; j < count; j++) rank += entries[j] < mine;
    if (rank < k) best[rank] = mine;
  }
  __syncthreads();
  return best[k - 1];
}

extern "C" __global__ void __launch_bounds__(1024) top_of_segments(const Args a) {
  __shared__ u32 filled, doubted;
  const u32 threads = blockDim.x, k = a.k, step = threads * WIDTH;
  Ranked *entries = dynamic_shared<Ranked>(), *chosen = entries + 2 * threads;
  u32* doubtful = (u32*)(chosen + k);
  const index_t row = index_t(blockIdx.x) / a.segments, start = index_t(blockIdx.x) % a.segments * a.segment_length;
  const u32 length = least(a.segment_length, a.length - start);
  const index_t stride = WIDTH > 1 ? 1 : a.strides[OUTER];
  const Bits* elements = start_of_row(a, row) + start * stride;
  const Key flip = a.descending ? LAST_KEY : 0;

  // A thread with no elements has a place past the end, and so is worse than any other.
  Ranked best = {threadIdx.x * WIDTH, LAST_KEY};
  Key second = LAST_KEY;
  // Each load is made a turn ahead, as in sweep_run.
  Vector<Bits> got[BATCH] = {};
  const auto load = [&](int b, u32 place) {
    if (place < length) load_vector(got[b], elements + index_t(place) * stride, {0, WIDTH});
  };
  EACH(b, BATCH) load(b, best.place + b * step);
#pragma unroll 1
  for (u32 first = threadIdx.x * WIDTH; first < length; first += BATCH * step) {
    EACH(b, BATCH) {
      const u32 place = first + b * step;
      if (place < length) {
        EACH(j, WIDTH) {
          const Key key = key_of(got[b][j], flip);
          second = least(second, greatest(key, best.key));
          if (key < best.key) best = {place + j, key};
        }
      }
      load(b, place + BATCH * step);
    }
  }

  // The bar is the kth best of the leaders of a few more than k groups of threads.
  const u32 groups = a.groups;
  entries[threadIdx.x] = best;
  if (threadIdx.x == 0) filled = doubted = 0;
  __syncthreads();
  if (threadIdx.x < groups) {
    Ranked leader = best;
    for (u32 i = threadIdx.x + groups; i < threads; i += groups) leader = least(leader, entries[i]);
    entries[threadIdx.x] = leader;
  }
  __syncthreads();
  Ranked bar = keep_best(entries, groups, chosen, k);
  if (best.place < length && !(bar < best)) {
    entries[atomicAdd(&filled, 1u)] = best;
    if (second <= bar.key) doubtful[atomicAdd(&doubted, 1u)] = best.place;
  }
  __syncthreads();

  const u32 members = doubted, rereads = members * WIDTH * ((length - 1) / step + 1);
#pragma unroll 1
  for (u32 i = threadIdx.x; i - threadIdx.x < rereads; i += threads) {
    const u32 known = doubtful[i / WIDTH % members];
    const u32 place = i / WIDTH / members * step + (known & (step - WIDTH)) + i % WIDTH;
    u32 slot = 0;
    if (place < length && place != known) {
      const Ranked entry = {place, key_of(elements[index_t(place) * stride], flip)};
      if (entry < bar) entries[slot = atomicAdd(&filled, 1u)] = entry;
    }
    if (!__syncthreads_or(slot >= threads)) continue;
    // Another turn might not fit, so only the best k stay.
    bar = keep_best(entries, filled, chosen, k);
    if (threadIdx.x < k) entries[threadIdx.x] = chosen[threadIdx.x];
    if (threadIdx.x == 0) filled = k;
    __syncthreads();
  }
  keep_best(entries, filled, chosen, k);
  if (threadIdx.x >= k) return;
  const index_t to = index_t(blockIdx.x) * a.k + threadIdx.x, place = chosen[threadIdx.x].place;
  if (a.values) a.values[to] = elements[place * stride];
  a.positions[to] = a.origins ? a.origins[row * a.length + place] : start + place;
}
