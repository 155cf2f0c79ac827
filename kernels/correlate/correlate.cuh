// out[i] is the sum over j of signal[first + i + j] * taps[j], leaving out the terms that fall off the signal.
//
// A block makes THREADS * RESULTS outputs from the taps of its share, TILE at a time. A thread's outputs are neighbours,
// so that GROUP taps need only RESULTS + GROUP - 1 elements of the signal. RESULTS is odd, which avoids bank conflicts.
//
// The including source defines THREADS, RESULTS, GROUP, TILE, T and Args.

template <class U> INLINE U multiply_add(U x, U y, U total) {
  if constexpr (is_float<U>) return fma(x, y, total);
  else return plus(total, times(x, y));
}

extern "C" __global__ void __launch_bounds__(THREADS) correlate(const Args a) {
  constexpr int OUTPUTS = THREADS * RESULTS;
  __shared__ T window[OUTPUTS + TILE], taps[TILE];
  const int thread = threadIdx.x, mine = thread * RESULTS;
  const index_t base = index_t(blockIdx.x) * OUTPUTS, origin = a.first + base, share = index_t(blockIdx.y) * a.share;
  const int outputs = minimum<index_t>(OUTPUTS, a.length - base);
  const index_t begin = maximum<index_t>(share, 1 - origin - outputs);
  const index_t end = minimum<index_t>(minimum<index_t>(share + a.share, a.tap_count), a.signal_length - origin);
  T totals[RESULTS] = {};
  for (index_t tile = begin; tile < end; tile += TILE) {
    const int count = minimum<index_t>(TILE, end - tile);
    for (int i = thread; i < outputs + count + RESULTS - 1 && i < OUTPUTS + TILE; i += THREADS) {
      const index_t at = origin + tile + i;
      window[i] = at >= 0 && at < a.signal_length ? a.signal[at * a.signal_stride] : T();
    }
    for (int j = thread; j < count; j += THREADS) taps[j] = a.taps[(tile + j) * a.tap_stride];
    __syncthreads();
    // Summing each tile on its own keeps the rounding error of many taps down.
    T parts[RESULTS] = {};
    for (int j = 0; j < count && mine < outputs; j += GROUP) {
      const index_t at = origin + tile + mine + j;
      if (j + GROUP <= count && at >= 0 && at + GROUP + RESULTS - 1 <= a.signal_length) {
#pragma unroll
        for (int g = 0; g < GROUP; g++)
#pragma unroll
          for (int e = 0; e < RESULTS; e++) parts[e] = multiply_add(window[mine + j + g + e], taps[j + g], parts[e]);
        continue;
      }
      // A zero in place of a missing element would make NaN of an infinite tap.
      for (int g = 0; g < GROUP && j + g < count; g++)
#pragma unroll
        for (int e = 0; e < RESULTS; e++)
          if (at + g + e >= 0 && at + g + e < a.signal_length)
            parts[e] = multiply_add(window[mine + j + g + e], taps[j + g], parts[e]);
    }
#pragma unroll
    for (int e = 0; e < RESULTS; e++) totals[e] = plus(totals[e], parts[e]);
    __syncthreads();
  }
#pragma unroll
  for (int e = 0; e < RESULTS; e++) window[mine + e] = totals[e];
  __syncthreads();
  for (int i = thread; i < outputs; i += THREADS) a.out[index_t(blockIdx.y) * a.length + base + i] = window[i];
}
