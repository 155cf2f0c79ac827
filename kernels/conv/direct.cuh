// Any convolution, straight from its definition. A thread sums for a bundle of BUNDLE channels of one group, and takes
// SAMPLES samples at a time, which share their taps.
//
// The including source also defines SPACE, THREADS, ACROSS (whether neighbouring threads take neighbouring channels),
// BACKWARD or WEIGHT_GRADIENT for those roles, BIAS, ACTIVATION, T and Args.
#include "gemm/activation.cuh"
#include "conv/sums.cuh"
#include "conv/taps.cuh"

#if WEIGHT_GRADIENT
// A team sums one tap and channel of x for a bundle of y's, over one share of the positions and samples.
extern "C" __global__ void __launch_bounds__(THREADS) convolve(const Args a) {
  const Extent &channels = a.extents[OTHERS], &bundles = a.extents[OTHERS + 1], &in_group = a.extents[OTHERS + 2];
  const Team team(a);
  index_t rest = index_t(blockIdx.x) * a.lanes + team.lane;
  const bool exists = rest < a.size / BUNDLE;
  const index_t c = channels.peel(rest), bundle = bundles.peel(rest), k = bundle * BUNDLE;
  const Coordinates tap(rest, a.extents + TAPS);
  const T* const x = a.source + (in_group.divide(bundle) * channels.length + c) * a.x_strides[1];
  const T* const y = a.y + k * a.y_strides[1];
  Wide sums[BUNDLE] = {};
  for (index_t item = blockIdx.y * a.members + team.member; exists && item < a.items; item += a.shares * a.members) {
    index_t run = item;
    Coordinates position(run, a.extents + Y_LENGTHS);
    const index_t in_y = position.offset(a.y_strides);
    const bool inside = move_under(a, position, tap);
    const index_t in_x = inside ? position.offset(a.x_strides) : 0;
    EACH(i, SAMPLES) {
      const index_t n = run * SAMPLES + i;
      const Wide value = inside && n < a.samples ? widen(x[n * a.x_strides[0] + in_x]) : Wide();
      EACH(j, BUNDLE) {
        const Wide other = n < a.samples ? widen(y[n * a.y_strides[0] + j * a.y_strides[1] + in_y]) : Wide();
        add_product(sums[j], value, other);
      }
    }
  }
  EACH(j, BUNDLE) {
    const Wide sum = team.total(a, sums[j]);
    if (exists && team.member == 0)
      store_share(a, blockIdx.y, (k + j) * a.w_strides[0] + c * a.w_strides[1] + tap.offset(a.w_strides), sum);
  }
}
#else
extern "C" __global__ void __launch_bounds__(THREADS) convolve(const Args a) {
  const Extent &bundles = a.extents[OTHERS + 1], &in_group = a.extents[OTHERS + 2];
  const index_t channels = a.extents[OTHERS].length;
  const index_t *const from = BACKWARD ? a.y_strides : a.x_strides, *const to = BACKWARD ? a.x_strides : a.y_strides;
  index_t rest = index_t(blockIdx.x) * THREADS + threadIdx.x, bundle;
  if (rest >= a.items) return;
  if (ACROSS) bundle = bundles.peel(rest);
  const Coordinates position(rest, a.extents + (BACKWARD ? X_LENGTHS : Y_LENGTHS));
  if (!ACROSS) bundle = bundles.peel(rest);
  index_t group = bundle;
  const index_t first = rest * SAMPLES, own = in_group.peel(group) * BUNDLE;
  const index_t summed_step = a.w_strides[!BACKWARD], kept_step = a.w_strides[BACKWARD];
  const T* const w = a.w + (BACKWARD ? group * channels * summed_step + own * kept_step : bundle * BUNDLE * kept_step);
  const T* sources[SAMPLES];
  EACH(i, SAMPLES) sources[i] = a.source + minimum(first + i, a.samples - 1) * from[0] + group * channels * from[1];

  Wide sums[SAMPLES][BUNDLE] = {};
  each_tap(a, position, [&](index_t place, index_t tap, bool padded) {
#pragma unroll 2
    for (index_t c = 0; c < channels; c++) {
      Wide weights[BUNDLE];
      EACH(j, BUNDLE) weights[j] = widen(w[tap + c * summed_step + j * kept_step]);
      EACH(i, SAMPLES) {
        const Wide value = padded ? Wide() : widen(sources[i][place + c * from[1]]);
        EACH(j, BUNDLE) add_product(sums[i][j], value, weights[j]);
      }
    }
  });
  EACH(j, BUNDLE) {
    const index_t channel = bundle * BUNDLE + j;
    EACH(i, SAMPLES) {
#if BIAS
      sums[i][j] = plus(sums[i][j], widen(a.bias[channel]));
#endif
      if (first + i < a.samples)
        a.result[(first + i) * to[0] + channel * to[1] + position.offset(to)] = cast<T>(activated(sums[i][j]));
    }
  }
}
#endif
