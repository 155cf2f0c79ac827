// Depthwise convolutions along two axes. A thread holds a tile of HEIGHT by BREADTH positions and WIDTH channels in
// registers, and loads once each element of `source` that a tap joins to the tile. The tiles are of the result, or for
// the WEIGHT_GRADIENT of y. A team takes `rounds` tiles for each member, all of the same channels.
//
// A box that overhangs y holds zeros there, which are no terms of the convolution. That shows only if they meet an
// infinity or a NaN, so the unrolled loops test nothing, and plain loops that leave them out take over in that case.
//
// Channels are contiguous if ACROSS, and else rows are, in aligned runs of RUN. The including source also defines ROWS
// and COLUMNS of taps, the strides DOWN and ALONG, BACKWARD, THREADS, BLOCKS, MOST_LANES, BIAS, ACTIVATION, T and Args.
#include "gemm/activation.cuh"
#include "conv/sums.cuh"
#include "warp.cuh"

constexpr int TAPS = ROWS * COLUMNS, PACK = WIDTH * RUN;

// One axis of a tile. If BACKWARD, its first position lies under the first tap of some window.
template <int TILE, int COUNT, int STRIDE> struct Axis {
  static constexpr int BEHIND = (COUNT - 1) / STRIDE;
  // The elements of the source that a tile needs, and the distance to those of the next tile.
  static constexpr int SPAN = BACKWARD ? BEHIND + TILE / STRIDE : (TILE - 1) * STRIDE + COUNT;
  static constexpr int STEP = BACKWARD ? TILE / STRIDE : TILE * STRIDE;
  // The tap, which may not exist, that joins element `u` of the span to position `i` of the tile.
  INLINE static int tap(int u, int i) { return BACKWARD ? i - (u - BEHIND) * STRIDE : u - i * STRIDE; }
  INLINE static bool joins(int u, int i) { return 0 <= tap(u, i) && tap(u, i) < COUNT; }
};
typedef Axis<HEIGHT, ROWS, DOWN> Down;
typedef Axis<BREADTH, COLUMNS, ALONG> Along;

template <int COUNT> union Elements {
  Words<COUNT * sizeof(T)> words;
  T at[COUNT];
};

// `first + step * count` in global memory. Left to itself, the compiler takes four instructions and not one.
template <class Element> INLINE Element* stepped(Element* first, index_t step, int count) {
#ifdef __CUDA_ARCH__
  if (sizeof(index_t) == 4 && count) {
    asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(first) : "r"(i32(step)), "r"(count * int(sizeof(Element))));
    __builtin_assume(__isGlobal(first));
    return first;
  }
#endif
  return first + i64(step) * count;
}

// A box of an image, which may overhang it.
template <class Element> struct Box {
  Element* corner;
  index_t top, left, row_step, column_step;
  const index_t* lengths;

  INLINE Box(Element* first, const index_t* strides, const index_t* lengths, index_t top, index_t left)
      : top(top), left(left), row_step(strides[2]), column_step(ACROSS ? strides[3] : 1), lengths(lengths) {
    corner = first + (top * row_step + left * column_step);
  }
  INLINE static bool below(index_t i, index_t length) { return wrap(i) < wrap(length); }
  INLINE bool has(int i, int j) const { return below(top + i, lengths[0]) & below(left + j, lengths[1]); }
  INLINE Element* place(int i, int j) const {
    Element* const row = stepped(corner, row_step, i);
    return ACROSS ? stepped(row, column_step, j) : row + j;
  }

  template <int COUNT> INLINE void load(Wide* to, int i, int j) const {
    typedef Words<COUNT * sizeof(T)> Word;
    const Word* const from = reinterpret_cast<const Word*>(place(i, j));
    Word word = {};
    if (has(i, j)) word = *from;
    EACH(e, COUNT) {
      // Either half of a word is widened where it lies.
      if constexpr (!is_half<T> || COUNT == 1) to[e] = widen(Elements<COUNT>{word}.at[e]);
      else if constexpr (is_same<T, f16>) to[e] = widen(T{u16(word.at[e / 2] >> e % 2 * 16)});
      else to[e] = __uint_as_float(e % 2 ? word.at[e / 2] & 0xffff0000u : word.at[e / 2] << 16);
    }
  }
};

// Calls `visit` with the box of each of this thread's tiles, and that of the source under it.
template <class Element, class Visit>
INLINE void each_tile(const Args& a, Element* tiled, index_t share, u32 member, index_t channel, Visit visit) {
  if (channel >= a.channels) return;
  const index_t first = share * a.rounds * a.members, end = minimum(first + a.rounds * a.members, a.tiles);
#pragma unroll 1
  for (index_t tile = first + member; tile < end; tile += a.members) {
    index_t n = tile;
    const index_t column = a.extents[0].peel(n), row = a.extents[1].peel(n);
    const Box<Element> own(tiled + (n * a.tiled_strides[0] + channel * a.tiled_strides[1]), a.tiled_strides,
                           a.tiled_lengths, row * HEIGHT + a.tiled_origin[0], column * BREADTH + a.tiled_origin[1]);
    const Box<const T> under(a.source + (n * a.source_strides[0] + channel * a.source_strides[1]), a.source_strides,
                             a.source_lengths, row * Down::STEP + a.source_origin[0],
                             column * Along::STEP + a.source_origin[1]);
    visit(own, under);
  }
}

// Calls `visit` with the position in the tile, the tap, and the channels of the source, for each product.
template <class Visit> INLINE void each_product(const Box<const T>& source, Visit visit) {
  EACH(u, Down::SPAN) {
    Wide row[Along::SPAN][WIDTH];
    EACH(v, Along::SPAN) source.load<WIDTH>(row[v], u, v);
    EACH(i, HEIGHT) EACH(v, Along::SPAN) EACH(j, BREADTH)
      if (Down::joins(u, i) && Along::joins(v, j)) visit(i, j, Down::tap(u, i) * COLUMNS + Along::tap(v, j), row[v]);
  }
}

#if WEIGHT_GRADIENT
// This thread's `sums` for the weight, from only those positions that y has.
INLINE void sum_within(const Args& a, index_t share, u32 member, index_t channel, Wide (&sums)[TAPS][WIDTH]) {
#pragma unroll 1
  for (int tap = 0; tap < TAPS; tap++) {
    Wide sum[WIDTH] = {};
    each_tile(a, a.y, share, member, channel, [&](const Box<const T>& y, const Box<const T>& x) {
#pragma unroll 1
      for (int position = 0; position < HEIGHT * BREADTH; position++) {
        const int i = position / BREADTH, j = position % BREADTH;
        if (!y.has(i, j)) continue;
        Wide factors[WIDTH], values[WIDTH];
        y.load<WIDTH>(factors, i, j);
        x.load<WIDTH>(values, i * DOWN + tap / COLUMNS, j * ALONG + tap % COLUMNS);
        EACH(e, WIDTH) add_product(sum[e], values[e], factors[e]);
      }
    });
    // An index that is not a constant would move the sums out of the registers.
    EACH(known, TAPS) EACH(e, WIDTH) sums[known][e] = known == tap ? sum[e] : sums[known][e];
  }
}
#elif BACKWARD
// Stores a tile of x's gradient, from only those positions that y has.
template <class Table>
INLINE void store_within(const Args& a, const Table& table, u32 lane, index_t channel, const Box<T>& x,
                         const Box<const T>& y) {
#pragma unroll 1
  for (int position = 0; position < HEIGHT * BREADTH; position++) {
    const int i = position / BREADTH, j = position % BREADTH;
    if (!x.has(i, j)) continue;
    Wide sum[WIDTH] = {};
#if BIAS
    EACH(e, WIDTH) sum[e] = widen(a.bias[channel + e]);
#endif
#pragma unroll 1
    for (int element = 0; element < Down::SPAN * Along::SPAN; element++) {
      const int u = element / Along::SPAN, v = element % Along::SPAN;
      if (!Down::joins(u, i) || !Along::joins(v, j) || !y.has(u, v)) continue;
      Wide values[WIDTH];
      y.load<WIDTH>(values, u, v);
      EACH(e, WIDTH) add_product(sum[e], values[e], table[Down::tap(u, i) * COLUMNS + Along::tap(v, j)][lane].at[e]);
    }
    EACH(e, WIDTH) x.place(i, j)[e] = cast<T>(activated(sum[e]));
  }
}
#endif

// Calls `visit` with the place in the table, and the offset in w, of each of a block's weights.
template <class Table, class Visit> INLINE void each_weight(const Args& a, Table& table, index_t first, Visit visit) {
  const u32 count = minimum(a.lanes * WIDTH, a.channels - first) * TAPS;
#pragma unroll 4
  for (u32 i = threadIdx.x; i < count; i += THREADS) {
    const int c = i / TAPS, tap = i % TAPS;
    visit(table[tap][c / WIDTH].at[c % WIDTH],
          (first + c) * a.w_strides[0] + tap / COLUMNS * a.w_strides[2] + tap % COLUMNS * a.w_strides[3]);
  }
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) convolve(const Args a) {
  // The spare lane spreads a channel's taps over the banks.
  __shared__ Vector<Wide> table[TAPS][MOST_LANES + 1];
  const Team team(a);
  index_t share = blockIdx.x;
  const index_t first = a.extents[2].peel(share) * a.lanes * WIDTH, channel = first + team.lane * WIDTH;

#if WEIGHT_GRADIENT
  for (u32 i = threadIdx.x; i < TAPS * (MOST_LANES + 1); i += THREADS) table[i % TAPS][i / TAPS] = {};
  Wide sums[TAPS][WIDTH] = {};
  each_tile(a, a.y, share, team.member, channel, [&](const Box<const T>& y, const Box<const T>& x) {
    Wide tile[HEIGHT][BREADTH * WIDTH];
    EACH(i, HEIGHT) EACH(j, BREADTH / RUN) y.load<PACK>(tile[i] + j * PACK, i, j * RUN);
    each_product(x, [&](int i, int j, int tap, const Wide* values) {
      EACH(e, WIDTH) add_product(sums[tap][e], values[e], tile[i][j * WIDTH + e]);
    });
  });
  bool spoilt = false;
  EACH(tap, TAPS) EACH(e, WIDTH) spoilt |= is_nan(sums[tap][e]);
  if (spoilt) sum_within(a, share, team.member, channel, sums);
#pragma unroll 1
  for (u32 distance = team.step; distance < 32; distance *= 2)
    EACH(tap, TAPS) EACH(e, WIDTH) sums[tap][e] += shuffled(sums[tap][e], distance);
#pragma unroll 1
  for (u32 warp = 0; warp < THREADS / 32; warp++) {
    __syncthreads();
    if (threadIdx.x - 32 * warp < team.step) EACH(tap, TAPS) EACH(e, WIDTH) table[tap][team.lane].at[e] += sums[tap][e];
  }
  __syncthreads();
  each_weight(a, table, first, [&](Wide sum, index_t offset) { store_share(a, share, offset, sum); });
#else
  bool finite = true;
  each_weight(a, table, first, [&](Wide& weight, index_t offset) { finite &= is_finite(weight = widen(a.w[offset])); });
#if BACKWARD
  if (__syncthreads_or(!finite))
    return each_tile(a, a.result, share, team.member, channel, [&](const Box<T>& x, const Box<const T>& y) {
      store_within(a, table, team.lane, channel, x, y);
    });
#else
  __syncthreads();
#endif
  each_tile(a, a.result, share, team.member, channel, [&](const Box<T>& result, const Box<const T>& source) {
    Wide tile[HEIGHT][BREADTH * WIDTH] = {};
#if BIAS
    EACH(i, HEIGHT) EACH(e, BREADTH * WIDTH) tile[i][e] = widen(a.bias[channel + e % WIDTH]);
#endif
    each_product(source, [&](int i, int j, int tap, const Wide* values) {
      EACH(e, WIDTH) add_product(tile[i][j * WIDTH + e], values[e], table[tap][team.lane].at[e]);
    });
    EACH(i, HEIGHT) EACH(j, BREADTH / RUN) {
      Elements<PACK> rounded;
      EACH(e, PACK) rounded.at[e] = cast<T>(activated(tile[i][j * PACK + e]));
      if (result.has(i, j * RUN)) *reinterpret_cast<decltype(rounded.words)*>(result.place(i, j * RUN)) = rounded.words;
    }
  });
#endif
}
