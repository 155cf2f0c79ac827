// A stage of a matrix product: ROWS of the left operand and COLUMNS of the right one in shared memory, DEPTH deep.
//
// Each operand's part is made of lines of 128 bytes, which run the way that its elements do in global memory. If that
// is ALONG_DEPTH, there is a line for each row or column. Otherwise there is a panel of DEPTH lines for every DEPTH
// rows or columns. The eight chunks of a line are permuted as in wgmma's 128-byte swizzle, which also spares ldmatrix
// any bank conflict. The including source defines T, THREADS, ROWS and COLUMNS, and WIDTH as the elements in a chunk.
#pragma once
#include "gemm/tensor_cores.cuh"

constexpr int LINE = 128, DEPTH = LINE / sizeof(T), PANEL = DEPTH * LINE, STAGE = (ROWS + COLUMNS) * LINE;
// The swizzle repeats after this many bytes, and a stage starts at a multiple of it.
constexpr int PERIOD = 8 * LINE;
// One instruction multiplies this fraction of a stage's depth.
constexpr int SLICES = 4;

INLINE u32 swizzled(u32 line, u32 chunk) { return line * LINE + (chunk ^ line % 8) * 16; }

// A thread's share of copying EXTENT rows or columns of an operand into one stage after another.
//
// An element of a Matrix is at `outer(i) + inner(k)`, where `k` counts along the depth; the sum has an `offset` from
// `data`, and the element is zero unless the matrix `has` it.
template <class Matrix, int EXTENT> struct Loader {
  static constexpr bool ALONG_DEPTH = Matrix::ALONG_DEPTH;
  static constexpr int LINES = ALONG_DEPTH ? EXTENT : DEPTH, PANELS = ALONG_DEPTH ? 1 : EXTENT / DEPTH;
  static constexpr int AT_ONCE = THREADS / 8, PASSES = (LINES + AT_ONCE - 1) / AT_ONCE;
  const Matrix matrix;
  decltype(matrix.outer(0)) outers[ALONG_DEPTH ? PASSES : PANELS];

  // Past `count` the last row or column is repeated, which needs no test later; those sums are never stored.
  INLINE Loader(const Matrix& matrix, i32 first, i32 count) : matrix(matrix) {
    const i32 line = threadIdx.x / 8, chunk = threadIdx.x % 8, last = count - (ALONG_DEPTH ? 1 : WIDTH);
    EACH(j, ALONG_DEPTH ? PASSES : PANELS) {
      const i32 i = first + (ALONG_DEPTH ? line + j * AT_ONCE : chunk * WIDTH + j * DEPTH);
      outers[j] = matrix.outer(i < last ? i : last);
    }
  }

  // Starts to copy the depths from `first`, with zeros from `end` on.
  INLINE void start(u8* part, i32 first, i32 end) const {
    const i32 line = threadIdx.x / 8, chunk = threadIdx.x % 8;
    u8* const to = part + swizzled(line, chunk);
    EACH(pass, PASSES) {
      if ((pass + 1) * AT_ONCE > LINES && line + pass * AT_ONCE >= LINES) break;
      const i32 k = first + (ALONG_DEPTH ? chunk * WIDTH : line + pass * AT_ONCE);
      const auto inner = matrix.inner(k);
      EACH(panel, PANELS) {
        const auto spot = outers[ALONG_DEPTH ? pass : panel] + inner;
        const bool wanted = (k < end) & matrix.has(spot);
        const T* const from = matrix.data + (wanted ? spot.offset : 0);
        start_copy_or_zeros(to + pass * AT_ONCE * LINE + panel * PANEL, from, wanted);
      }
    }
  }
};
