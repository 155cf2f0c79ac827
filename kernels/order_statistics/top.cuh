// The first k elements of a stable sort of each segment of a row, for a k that is at most the size of a block.
//
// Each thread finds the best of the elements that it reads. The best k all belong to the k threads whose own best are
// best, so only those elements are read again. A second launch, which has the `origins` of its elements, merges the
// segments of a row. The including source defines BATCH; WIDTH is 1 unless rows are contiguous and aligned.
#pragma once
#include "order_statistics/rows.cuh"

struct __align__(sizeof(Key) * 2) Ranked {
  Key key;
  u32 place;
  INLINE bool operator<(const Ranked& other) const {
    return key < other.key || (key == other.key && place < other.place);
  }
};
constexpr u32 NOWHERE = ~0u;
// How many elements a thread reads again at once.
constexpr int REREAD = 4;

// A bitonic sort, between barriers, of entries that have room to be padded to a power of two.
__device__ __noinline__ void sort_entries(Ranked* entries, u32 count) {
  u32 size = 2;
  while (size < count) size *= 2;
  for (u32 i = count + threadIdx.x; i < size; i += blockDim.x) entries[i] = {LAST_KEY, NOWHERE};
  __syncthreads();
#pragma unroll 1
  for (u32 run = 2; run <= size; run *= 2) {
#pragma unroll 1
    for (u32 gap = run / 2; gap; gap /= 2) {
#pragma unroll 1
      for (u32 pair = threadIdx.x; pair < size / 2; pair += blockDim.x) {
        const u32 i = 2 * pair - (pair & (gap - 1));
        const Ranked first = entries[i], second = entries[i + gap];
        if ((second < first) == !(i & run)) entries[i] = second, entries[i + gap] = first;
      }
      // Up to a gap of 32, a warp keeps to its own entries.
      if (gap > 32 || (gap == 1 && run >= 64)) __syncthreads();
      else __syncwarp();
    }
  }
  __syncthreads();
}

extern "C" __global__ void __launch_bounds__(1024) top_of_segments(const Args a) {
  __shared__ u32 filled;
  const u32 threads = blockDim.x, k = a.k, step = threads * WIDTH;
  Ranked* entries = dynamic_shared<Ranked>();
  u32* winners = (u32*)(entries + 2 * threads);
  const index_t row = index_t(blockIdx.x) / a.segments, start = index_t(blockIdx.x) % a.segments * a.segment_length;
  const u32 length = least(a.segment_length, a.length - start);
  const index_t stride = WIDTH > 1 ? 1 : a.strides[OUTER];
  const Bits* elements = start_of_row(a, row) + start * stride;
  const Key flip = a.descending ? LAST_KEY : 0;

  // Past the end a thread reads one of its packs again, which cannot improve on itself.
  Ranked best = {LAST_KEY, threadIdx.x * WIDTH < length ? threadIdx.x * WIDTH : NOWHERE};
#pragma unroll 1
  for (u32 first = threadIdx.x * WIDTH; first < length; first += BATCH * step) {
    Vector<Bits> got[BATCH];
    EACH(b, BATCH) {
      const index_t place = first + b * step < length ? first + b * step : first;
      load_vector(got[b], elements + place * stride, {0, WIDTH});
    }
    EACH(b, BATCH) EACH(j, WIDTH) {
      const Key key = key_of(got[b][j], flip);
      if (key < best.key) best = {key, first + b * step + j};
    }
  }
  entries[threadIdx.x] = best;
  if (threadIdx.x == 0) filled = 0;
  sort_entries(entries, threads);
  Ranked bar = entries[k - 1];
  if (threadIdx.x < k) winners[threadIdx.x] = entries[threadIdx.x].place;
  __syncthreads();

  const u32 rereads = k * WIDTH * ((length - 1) / step + 1);
#pragma unroll 1
  for (u32 done = 0; done < rereads; done += REREAD * threads) {
    Ranked got[REREAD];
    EACH(b, REREAD) {
      const u32 i = done + b * threads + threadIdx.x, winner = winners[i / WIDTH % k];
      const u32 place = i / WIDTH / k * step + (winner & (step - WIDTH)) + i % WIDTH;
      const bool exists = winner != NOWHERE && place < length;
      got[b] = {exists ? elements[index_t(place) * stride] : Key(0), exists ? place : NOWHERE};
    }
    EACH(b, REREAD) {
      const Ranked entry = {key_of(got[b].key, flip), got[b].place};
      u32 slot = 0;
      if (entry.place != NOWHERE && !(bar < entry)) entries[slot = atomicAdd(&filled, 1u)] = entry;
      if (!__syncthreads_or(slot >= threads)) continue;
      // Another turn might not fit, so only the best k stay.
      sort_entries(entries, filled);
      bar = entries[k - 1];
      if (threadIdx.x == 0) filled = k;
      __syncthreads();
    }
  }
  sort_entries(entries, filled);
  if (threadIdx.x >= k) return;
  const index_t to = index_t(blockIdx.x) * a.k + threadIdx.x;
  const u32 place = entries[threadIdx.x].place;
  if (a.values) a.values[to] = elements[index_t(place) * stride];
  a.positions[to] = a.origins ? a.origins[row * a.length + index_t(place)] : start + index_t(place);
}
