// Moves between channels-last x and a matrix of its windows, which has a row of (groups, taps, channels in a group) for
// each position of y from `a.first_row` on. A thread takes WIDTH channels.
//
// The strides of y count rows, and those of w columns. The including source also defines SPACE, THREADS, BACKWARD,
// BIAS, ACTIVATION, T and Args.
#include "gemm/activation.cuh"
#include "conv/taps.cuh"

typedef decltype(widen(T())) Wide;

extern "C" __global__ void __launch_bounds__(THREADS) move(const Args a) {
  const Extent &packs = a.extents[OTHERS], &groups = a.extents[OTHERS + 1];
  const index_t item = index_t(blockIdx.x) * THREADS + threadIdx.x;
  if (item >= a.items) return;
  index_t rest = item;
  const index_t pack = packs.peel(rest);
#if BACKWARD
  // Each element of x, from position `a.first` on, sums its places in the windows.
  const index_t group = groups.peel(rest), channel = (group * packs.length + pack) * WIDTH;
  rest += index_t(a.first);
  T* const result = a.x + rest * groups.length * packs.length * WIDTH + channel;
  const Coordinates position(rest, a.extents + X_LENGTHS);
  const index_t row = rest * a.y_strides[0] - index_t(a.first_row), column = group * a.w_strides[0] + pack * WIDTH;
  Wide sums[WIDTH] = {};
  each_tap(a, position, [&](index_t place, index_t tap, bool) {
    Vector<Wide> term;
    load_vector(term, static_cast<const Wide*>(a.windows) + ((row + place) * a.columns + column + tap), {0, WIDTH});
    EACH(j, WIDTH) sums[j] = plus(sums[j], term.at[j]);
  });
#if BIAS
  EACH(j, WIDTH) sums[j] = plus(sums[j], widen(a.bias[channel + j]));
#endif
  Vector<T> values;
  EACH(j, WIDTH) values.at[j] = cast<T>(activated(sums[j]));
  store_vector(result, values, {0, WIDTH});
#else
  const Coordinates tap(rest, a.extents + TAPS);
  const index_t channel = (groups.peel(rest) * packs.length + pack) * WIDTH;
  rest += index_t(a.first_row);
  Coordinates position(rest, a.extents + Y_LENGTHS);
  Vector<T> values = {};
  if (move_under(a, position, tap))
    load_vector(values, a.x + (rest * a.x_strides[0] + position.offset(a.x_strides) + channel), {0, WIDTH});
  store_vector(static_cast<T*>(a.windows) + item * WIDTH, values, {0, WIDTH});
#endif
}
