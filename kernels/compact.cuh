// Ordered stream compaction: the elements, or their POSITIONS, at which a mask is true.
//
// Block b takes the b-th chunk of the mask, and a.counts holds the number of true elements in each chunk before it.
// For each tile of its chunk it lists the true positions in shared memory, so that the writes are contiguous.
// The including source defines POSITIONS, THREADS, Word and Args.

constexpr int RUN = 16, TILE = RUN * THREADS, WARPS = THREADS / 32;

// The sum of `value` over the threads before this one; `total` gets the sum over the block.
INLINE u32 sum_before(u32 value, u32& total, u32* shared) {
  u32 before = 0;
#pragma unroll
  for (u32 distance = 1; distance < 32; distance *= 2) {
    const u32 other = __shfl_xor_sync(~0u, value, distance);
    if (threadIdx.x & distance) before += other;
    value += other;
  }
  if (threadIdx.x % 32 == 0) shared[threadIdx.x / 32] = value;
  __syncthreads();
  total = 0;
#pragma unroll
  for (u32 warp = 0; warp < WARPS; warp++) {
    if (warp < threadIdx.x / 32) before += shared[warp];
    total += shared[warp];
  }
  return before;
}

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

  const index_t begin = index_t(blockIdx.x) * a.chunk, end = a.length - begin < a.chunk ? a.length : begin + a.chunk;
  for (index_t tile = begin; tile < end; tile += TILE) {
    const u32 bits = true_bits(a, tile + index_t(threadIdx.x) * RUN, end);
    u32 count = 0, total;
#pragma unroll
    for (int j = 0; j < RUN; j++) count += bits >> j & 1;
    u32 slot = sum_before(count, total, warp_sums);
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
        words[u] = a.source[(tile + listed[first + u * THREADS]) * a.stride];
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
