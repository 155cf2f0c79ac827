// The product of a stage by mma.sync. The warps form a grid, WARPS_ACROSS wide, and each has a rectangle of the tile.
#pragma once
#include "gemm/stage.cuh"

template <bool LEFT_ALONG_DEPTH, bool RIGHT_ALONG_DEPTH> struct TileProduct {
  // A warp has DOWN x ACROSS blocks of 16 x 8 sums.
  static constexpr int DOWN = ROWS / (THREADS / 32 / WARPS_ACROSS) / 16, ACROSS = COLUMNS / WARPS_ACROSS / 8;
  // How many earlier stages may still be in use after `finish`.
  static constexpr int LAG = 0;
  f32 sums[DOWN][ACROSS][4] = {};

  static INLINE u32 row(int m) { return (threadIdx.x / 32 / WARPS_ACROSS * DOWN + m) * 16; }
  static INLINE u32 column(int n) { return (threadIdx.x / 32 % WARPS_ACROSS * ACROSS + n) * 8; }

  // The fragments of a slice of 16 rows or columns, in the order in which `multiply_add` takes that operand.
  template <bool ALONG_DEPTH, bool RIGHT> static INLINE void load(u32 (&to)[4], const u8* part, u32 first, u32 slice) {
    const u32 lane = threadIdx.x % 32;
    const auto outer = [&](u32 fragment) { return first + 8 * (RIGHT ? fragment / 2 : fragment % 2); };
    const auto chunk = [&](u32 fragment) { return 2 * slice + (RIGHT ? fragment % 2 : fragment / 2); };
    const auto in_panel = [&](u32 i, u32 k) {
      return part + i / DEPTH * PANEL + swizzled(k, i % DEPTH / WIDTH) + i % WIDTH * sizeof(T);
    };
    if constexpr (ALONG_DEPTH) load_fragments(to, part + swizzled(outer(lane / 8) + lane % 8, chunk(lane / 8)));
    else if constexpr (is_half<T>) load_fragments<true>(to, in_panel(outer(lane / 8), chunk(lane / 8) * 8 + lane % 8));
    else EACH(j, 4) to[j] = *(const u32*)in_panel(outer(j) + lane / 4, chunk(j) * 4 + lane % 4);
    // The instruction would cut the low bits off, which makes every product too small.
    if constexpr (!is_half<T>) EACH(j, 4) to[j] = round_to_tf32(__uint_as_float(to[j]));
  }

  INLINE void publish() {}
  INLINE void start(const u8* stage) {}

  INLINE void finish(const u8* stage) {
    EACH(slice, SLICES) {
      u32 a[DOWN][4], b[4];
      EACH(m, DOWN) load<LEFT_ALONG_DEPTH, false>(a[m], stage, row(m), slice);
      EACH(pair, ACROSS / 2) {
        load<RIGHT_ALONG_DEPTH, true>(b, stage + ROWS * LINE, column(2 * pair), slice);
        EACH(m, DOWN) EACH(j, 2) multiply_add<T>(sums[m][2 * pair + j], a[m], b[2 * j], b[2 * j + 1]);
      }
    }
  }

  INLINE void drain() {}
};
