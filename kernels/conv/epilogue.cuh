// Adds the bias to a dense result, and applies the activation, in place.
//
// WIDTH neighbouring elements are of one channel, or if ACROSS of neighbouring ones. The including source also defines
// THREADS, BIAS, ACTIVATION, T and Args, where `run` or, if ACROSS, `channels` counts packs.
#include "gemm/activation.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) finish(const Args a) {
  const index_t pack = index_t(blockIdx.x) * THREADS + threadIdx.x;
  if (pack >= a.packs) return;
  T* const place = a.result + pack * WIDTH;
  Vector<T> y;
  load_vector(y, place, {0, WIDTH});
#if BIAS
  const index_t channel = ACROSS ? pack % a.channels * WIDTH : pack / a.run % a.channels;
  EACH(j, WIDTH) y.at[j] = cast<T>(activated(widen(y.at[j]) + widen(a.bias[channel + ACROSS * j])));
#else
  EACH(j, WIDTH) y.at[j] = cast<T>(activated(widen(y.at[j])));
#endif
  store_vector(place, y, {0, WIDTH});
}
