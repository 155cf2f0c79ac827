// A convolution or one of its gradients, as a matrix product whose windows are gathered on the way to shared memory.
//
//   ROLE             rows                  columns                 depth                  blockIdx.y
//   FORWARD          positions of y        channels of y           taps, channels of x
//   INPUT_GRADIENT   positions of a phase  channels of x           taps, channels of y    the phase
//   WEIGHT_GRADIENT  channels of y         taps, channels of x     positions of y         a span of the depth
//
// If SPLIT, each span leaves its sums in `partials`, and `add_spans` adds them in order.
#define FORWARD 0
#define INPUT_GRADIENT 1
#define WEIGHT_GRADIENT 2
#include "conv/matrices.cuh"
#include "gemm/loop.cuh"
#include "residency.cuh"

template <class Result, class Left, class Right, class Rows>
INLINE void compute_tile(const Args& a, const Left& left, const Right& right, i32 begin, i32 end, Rows row_at) {
  // Neighbouring blocks take the same rows, which they find in the cache.
  i32 down = blockIdx.x;
  const i32 across = a.extents[TILES_ACROSS].peel(down);
  const Loader<Left, ROWS> rows(left, down * ROWS, a.rows);
  const Loader<Right, COLUMNS> columns(right, across * COLUMNS, a.columns);
  TileProduct<Left::ALONG_DEPTH, Right::ALONG_DEPTH> product;
  u8* const memory = ring_memory();
  sum_over_depth(product, rows, columns, memory, begin, end);
#if BIAS
  const T* const bias = a.bias;
#else
  const T* const bias = nullptr;
#endif
  store_tile<Result>(product, memory, down * ROWS, across * COLUMNS, a.columns, bias, row_at);
}

template <class Result, class Left, class Right>
INLINE void compute_dense_tile(const Args& a, const Left& left, const Right& right, i32 begin, i32 end, Result* to) {
  compute_tile<Result>(a, left, right, begin, end, [&](i32 i) { return i < a.rows ? to + i * a.columns : nullptr; });
}

extern "C" __global__ void __launch_bounds__(BOUNDS) convolve(const Args a) {
#if ROLE == FORWARD
  compute_dense_tile(a, Windows<true>(a, a.x), Plain<true>{a.w, a.plain_pitch}, 0, a.depth, a.result);
#elif ROLE == INPUT_GRADIENT
  const Phase phase(a, blockIdx.y);
  compute_tile<T>(a, phase.windows, phase, 0, phase.depth, [&](i32 i) { return phase.row(i); });
#else
  const i32 begin = blockIdx.y * a.span, end = a.depth - begin < a.span ? a.depth : begin + a.span;
#if SPLIT
  f32* const result = a.partials + i64(blockIdx.y) * (a.rows * a.columns);
#else
  T* const result = a.result;
#endif
  compute_dense_tile(a, Plain<false>{a.y, a.plain_pitch}, Windows<false>(a, a.x), begin, end, result);
#endif
}

#if SPLIT
extern "C" __global__ void __launch_bounds__(THREADS) add_spans(const Args a) {
  const i32 i = blockIdx.x * THREADS + threadIdx.x, size = a.rows * a.columns;
  if (i >= size) return;
  f32 sum = 0;
#pragma unroll 8
  for (i32 span = 0; span < a.spans; span++) sum += a.partials[i64(span) * size + i];
  a.result[i] = cast<T>(sum);
}
#endif
