// The product of a stage by wgmma, for half precision. Each group of four warps has whole rows of the tile.
#pragma once
#include "gemm/stage.cuh"
#include "gemm/warp_groups.cuh"

template <bool LEFT_ALONG_DEPTH, bool RIGHT_ALONG_DEPTH> struct TileProduct {
  // A warp has DOWN x ACROSS blocks of 16 x 8 sums.
  static constexpr int DOWN = ROWS / (THREADS / 128) / 64, ACROSS = COLUMNS / 8;
  // How many earlier stages may still be in use after `finish`. With a stage to spare, the tensor cores go on working
  // through the barrier.
  static constexpr int LAG = STAGES > 3;
  f32 sums[DOWN][ACROSS][4] = {};

  static INLINE u32 group_row(int m) { return (threadIdx.x / 128 * DOWN + m) * 64; }
  static INLINE u32 row(int m) { return group_row(m) + threadIdx.x / 32 % 4 * 16; }
  static INLINE u32 column(int n) { return 8 * n; }

  template <bool ALONG_DEPTH> static INLINE u64 descriptor(u32 address, int slice) {
    return matrix_descriptor(address, ALONG_DEPTH ? 16 : PANEL, slice * (ALONG_DEPTH ? LINE : PANEL) / SLICES);
  }

  INLINE void pin_sums() { EACH(m, DOWN) EACH(n, ACROSS) EACH(j, 4) pin(sums[m][n][j]); }
  INLINE TileProduct() { pin_sums(); }
  INLINE void publish() { publish_to_products(); }

  INLINE void start(const u8* stage) {
    const u32 left = shared_address(stage), right = left + ROWS * LINE;
    open_products();
    // 64 rows take as many bytes in a panel as in lines of their own.
    EACH(slice, SLICES) EACH(m, DOWN)
      start_product<T, !LEFT_ALONG_DEPTH, !RIGHT_ALONG_DEPTH>(
          sums[m], descriptor<LEFT_ALONG_DEPTH>(left + group_row(m) * LINE, slice),
          descriptor<RIGHT_ALONG_DEPTH>(right, slice));
    close_products();
  }

  INLINE void finish(const u8* stage) { await_products<LAG>(); }
  INLINE void drain() { await_products<0>(), pin_sums(); }
};
