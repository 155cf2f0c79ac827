// Ordered stream compaction: the elements, or their POSITIONS, at which a mask is true.
//
// Block b takes the b-th chunk of the mask, and a.counts holds the number of true elements in each chunk.
// For each tile of its chunk it lists the true positions in shared memory, so that the writes are contiguous.
// With COUNTS the kernel is the step before, which fills a.counts.
// The including source defines COUNTS, POSITIONS, THREADS, Word and Args.
#include "gather_scatter/picks.cuh"
#include "warp.cuh"

constexpr int RUN = 16, TILE = RUN * THREADS, WARPS = THREADS / 32;

// A bit for each of the RUN elements of the mask from `first`.
INLINE u32 true_bits(const Args& a, index_t first, index_t end) {
  u32 bits = 0;
  if (first + RUN <= end) {
    const Words<RUN> run = *reinterpret_cast<const Words<RUN>*>(a.mask + first);
    // The product gathers the lowest bit of each byte in the top byte.
#pragma unroll
    for (int w = 0; w < RUN / 4; w++) bits |= ((run.at[w] & 0x01010101u) * 0x01020408u >> 24) << 4 * w;
  } else {
    for (int j = 0; first + j < end; j++) bits |= u32(a.mask[first + j] & 1) << j;
  }
  return bits;
}

INLINE index_t end_of_chunk(const Args& a, index_t begin) { return a.length - begin < a.chunk ? a.length : begin + a.chunk; }

#if COUNTS
extern "C" __global__ void __launch_bounds__(THREADS) compact(const Args a) {
  __shared__ u32 warp_sums[WARPS];
  const index_t begin = index_t(blockIdx.x) * a.chunk, end = end_of_chunk(a, begin);
  u32 count = 0;
#pragma unroll 4
  for (index_t first = begin + index_t(threadIdx.x) * RUN; first < end; first += TILE) count += __popc(true_bits(a, first, end));
  const u32 before = sum_before_thread(count, warp_sums);
  if (threadIdx.x == THREADS - 1) a.counts[blockIdx.x] = before + count;
}
#else
extern "C" __global__ void __launch_bounds__(THREADS) compact(const Args a) {
  __shared__ u16 listed[TILE];
  __shared__ u32 warp_sums[WARPS];
  __shared__ i64 partial[THREADS];
  i64 earlier = 0;
  for (u32 chunk = threadIdx.x; chunk < blockIdx.x; chunk += THREADS) earlier += a.counts[chunk];
  partial[threadIdx.x] = earlier;
  __syncthreads();
  for (u32 half = THREADS / 2; half; half /= 2) {
    if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
    __syncthreads();
  }
  Word* out = a.out + partial[0];

  const index_t begin = index_t(blockIdx.x) * a.chunk, end = end_of_chunk(a, begin);
  for (index_t tile = begin; tile < end; tile += TILE) {
    const u32 bits = true_bits(a, tile + index_t(threadIdx.x) * RUN, end);
    u32 total = 0, slot = sum_before_thread(u32(__popc(bits)), warp_sums);
#pragma unroll
    for (u32 sum : warp_sums) total += sum;
#pragma unroll
    for (int j = 0; j < RUN; j++)
      if (bits >> j & 1) listed[slot++] = threadIdx.x * RUN + j;
    __syncthreads();
    for (u32 first = threadIdx.x; first < total; first += 4 * THREADS) {
      Word words[4];
#pragma unroll
      for (u32 u = 0; u < 4; u++) {
        if (first + u * THREADS >= total) break;
#if POSITIONS
        words[u] = tile + listed[first + u * THREADS];
#else
        Point at;
        at.locate<0, RANK>(tile + listed[first + u * THREADS], a.extents, 1);
        words[u] = a.source[position(at, a.strides)];
#endif
      }
#pragma unroll
      for (u32 u = 0; u < 4; u++)
        if (first + u * THREADS < total) out[first + u * THREADS] = words[u];
    }
    out += total;
    __syncthreads();
  }
}
#endif
