// Attention's tiles in shared memory, and the two products between them: on the TENSOR cores for half precision, by
// single warps or by WARP_GROUPS, and otherwise in registers with the arithmetic of T.
//
// A *team* is a block or, if BY_WARP, one warp with tiles of its own. It *owns* OWN rows of one side, WARP_ROWS for
// each warp, and meets the rows of the other side STEP at a time. A thread has ROWS x COLUMNS of the scores between
// them, and the same rows of each sum.
#pragma once
#include "rows/values.cuh"
#include "gemm/tensor_cores.cuh"
#include "warp.cuh"
#if WARP_GROUPS
#include "gemm/warp_groups.cuh"
#endif

// The lanes that share a row, and the distance between a thread's rows.
constexpr int ACROSS = TENSOR ? 4 : 8, DOWN = 32 / ACROSS;
constexpr int TEAM = BY_WARP ? 32 : THREADS;
constexpr int OWN = TEAM / 32 * WARP_ROWS, STEP = STEP_ROWS, ROWS = WARP_ROWS / DOWN, COLUMNS = STEP / ACROSS;
// A thread's columns of a sum come in runs of this many.
constexpr int RUN = TENSOR ? 2 : WIDTH;

typedef Real Scores[ROWS][COLUMNS];
template <int LENGTH> using Sums = Real[ROWS][LENGTH / ACROSS];

// Without tensor cores the lowest two bits of a lane go one to each axis. Shared memory then serves the 16-byte reads
// of either operand half a warp at a time, and not a quarter.
INLINE int lane_across() { return TENSOR ? threadIdx.x % 4 : threadIdx.x / 2 % 8; }
INLINE int lane_down() { return TENSOR ? threadIdx.x % 32 / 4 : threadIdx.x % 2 + threadIdx.x / 16 % 2 * 2; }
INLINE u32 team_thread() { return BY_WARP ? threadIdx.x % 32 : threadIdx.x; }
INLINE int warp_row() { return team_thread() / 32 * WARP_ROWS; }
// Score [i][j] is at row `first_row() + i * DOWN` and column `first_column() + column_offset(j)`.
INLINE int first_row() { return warp_row() + lane_down(); }
INLINE int first_column() { return lane_across() * (TENSOR ? 2 : 1); }
INLINE constexpr int column_offset(int j) { return TENSOR ? j / 2 * 8 + j % 2 : j * 8; }

// Combines `x` over the lanes that share a row.
template <class Combine> INLINE Real over_row(Real x, Combine combine) {
  EACH(bit, TENSOR ? 2 : 3) x = combine(x, shuffled(x, (TENSOR ? 1 : 2) << bit));
  return x;
}
INLINE Real row_total(Real x) { return over_row(x, [](Real a, Real b) { return a + b; }); }

// An odd number of 16-byte packs in a row spreads a column over the banks. A SWIZZLED tile is laid out for wgmma
// instead: it starts at a multiple of 1,024 bytes, and has a panel for each 128 bytes of its rows.
template <class E, int HEIGHT, int LENGTH, bool SWIZZLED = false> struct __align__(16) Tile {
  static constexpr int PACK = 16 / sizeof(E), PACKS = LENGTH / PACK, LINE = 8 * PACK;
  E at[SWIZZLED ? LENGTH / LINE * HEIGHT : HEIGHT][SWIZZLED ? LINE : (PACKS | 1) * PACK];

  // The start of a pack.
  INLINE E* pack(u32 row, u32 column) const {
    const E* found = SWIZZLED ? &at[column / LINE * HEIGHT + row][column % LINE ^ row % 8 * PACK] : &at[row][column];
    return const_cast<E*>(found);
  }

  // Starts to copy a matrix of aligned packs. What lies beyond its `height` and `length` becomes zeros.
  INLINE void fetch(const E* from, index_t stride, index_t height, index_t length) {
    constexpr int LANES = PACKS > 4 ? 8 : PACKS > 2 ? 4 : PACKS, SWEEP = TEAM / LANES;
    const int top = team_thread() / LANES, left = threadIdx.x % LANES * PACK;
    const auto each_pack = [&](auto copy) {
      const E* line = from + (top * stride + left);
      EACH(i, (HEIGHT + SWEEP - 1) / SWEEP) {
        EACH(j, (PACKS + LANES - 1) / LANES) {
          const int row = top + i * SWEEP, column = left + j * LANES * PACK;
          if (((i + 1) * SWEEP <= HEIGHT || row < HEIGHT) && ((j + 1) * LANES <= PACKS || column < LENGTH))
            copy(pack(row, column), line + j * LANES * PACK, row < height && column < length);
        }
        line += SWEEP * stride;
      }
    };
    if (height >= HEIGHT && length >= LENGTH) each_pack([](E* to, const E* pack, bool) { start_copy(to, pack); });
    else each_pack([&](E* to, const E* pack, bool exists) { start_copy_or_zeros(to, exists ? pack : from, exists); });
  }

  // The same for rows that start at `row_at(row)`.
  template <class RowAt> INLINE void gather(RowAt row_at, index_t height, index_t length) {
    EACH(i, (HEIGHT * PACKS + TEAM - 1) / TEAM) {
      const int number = i * TEAM + team_thread(), row = number / PACKS, column = number % PACKS * PACK;
      const bool exists = row < height && column < length;
      const E* from = row_at(exists ? row : 0) + (exists ? column : 0);
      if (row < HEIGHT) start_copy_or_zeros(pack(row, column), from, exists);
    }
  }
};

// An operand of the products.
template <int HEIGHT, int LENGTH> using Matrix = Tile<T, HEIGHT, LENGTH, WARP_GROUPS>;

// Waits for every thread's copies. It also means that no thread is still using what it read before.
#if WARP_GROUPS
#define AWAIT_TILES() (close_copies(), await_copies<0>(), publish_to_products(), __syncthreads())
#elif BY_WARP
#define AWAIT_TILES() (close_copies(), await_copies<0>(), __syncwarp())
#else
#define AWAIT_TILES() (close_copies(), await_copies<0>(), __syncthreads())
#endif

// `dot_rows` gives scores = own * transpose(other), and `add_rows` does sums += weights * other.
#if TENSOR

// The scores of one product lie in the lanes as the next wants its left operand.
struct Exchange {};

// The fragments of 16 x 16 of a warp's weights, from row `16 * m` and column `16 * n`.
INLINE void round_weights(u32 (&a)[4], const Scores& weights, int m, int n) {
  EACH(e, 4) {
    const Real* pair = &weights[2 * m + e % 2][4 * n + e / 2 * 2];
    a[e] = round_pair<T>(pair[0], pair[1]);
  }
}

#if WARP_GROUPS

static_assert(WARP_ROWS == 16, "a group of warps has 64 rows");

// The descriptor of the 16 columns from `16 * d` of a tile's rows, from the first that is at `address`.
template <int HEIGHT> INLINE u64 columns_from(u32 address, int d) {
  return matrix_descriptor(address, 16, d / 4 * HEIGHT * 128 + d % 4 * 32);
}

template <int N> INLINE void finish_product(f32 (&sums)[ROWS][2 * N], f32 (&parts)[N][4]) {
  await_products<0>();
  EACH(n, N) EACH(e, 4) pin(parts[n][e]), sums[e / 2][2 * n + e % 2] = parts[n][e];
}

template <int LENGTH>
INLINE void dot_rows(Scores& scores, const Matrix<OWN, LENGTH>& own, const Matrix<STEP, LENGTH>& other) {
  const u32 left = shared_address(&own) + threadIdx.x / 128 * 64 * 128, right = shared_address(&other);
  f32 parts[STEP / 8][4] = {};  // Left undefined, they would hold their registers for the whole loop.
  open_products();
  start_product<T, false, false, false>(parts, columns_from<OWN>(left, 0), columns_from<STEP>(right, 0));
  EACH(d, LENGTH / 16 - 1)
    start_product<T, false, false>(parts, columns_from<OWN>(left, d + 1), columns_from<STEP>(right, d + 1));
  close_products();
  finish_product(scores, parts);
}

template <int LENGTH>
INLINE void add_rows(Sums<LENGTH>& sums, const Scores& weights, const Matrix<STEP, LENGTH>& other, Exchange&) {
  u32 a[STEP / 16][4];
  f32 parts[LENGTH / 8][4];
  EACH(n, STEP / 16) round_weights(a[n], weights, 0, n);
  EACH(n, STEP / 16) EACH(e, 4) pin(a[n][e]);
  EACH(n, LENGTH / 8) EACH(e, 4) pin(parts[n][e] = sums[e / 2][2 * n + e % 2]);
  open_products();
  EACH(n, STEP / 16)
    start_product<T, true>(parts, a[n], matrix_descriptor(shared_address(&other), STEP * 128, 16 * n * 128));
  close_products();
  finish_product(sums, parts);
}

#else

// Adds a 16 x 16 product to the rows `i` and `i + 1` and four columns from `j`. `b` has two fragments for each half.
template <int N> INLINE void add_product(f32 (&sums)[ROWS][N], int i, int j, const u32 (&a)[4], const u32 (&b)[4]) {
  EACH(half, 2) {
    f32 part[4];
    EACH(e, 4) part[e] = sums[i + e / 2][j + 2 * half + e % 2];
    multiply_add<T>(part, a, b[2 * half], b[2 * half + 1]);
    EACH(e, 4) sums[i + e / 2][j + 2 * half + e % 2] = part[e];
  }
}

template <int LENGTH>
INLINE void dot_rows(Scores& scores, const Matrix<OWN, LENGTH>& own, const Matrix<STEP, LENGTH>& other) {
  const int lane = threadIdx.x % 32;
  EACH(i, ROWS) EACH(j, COLUMNS) scores[i][j] = 0;
  EACH(d, LENGTH / 16) {
    u32 a[WARP_ROWS / 16][4], b[4];
    EACH(m, WARP_ROWS / 16) load_fragments(a[m], &own.at[warp_row() + 16 * m + lane % 16][16 * d + lane / 16 * 8]);
    EACH(n, STEP / 16) {
      load_fragments(b, &other.at[16 * n + lane / 16 * 8 + lane % 8][16 * d + (lane & 8)]);
      EACH(m, WARP_ROWS / 16) add_product(scores, 2 * m, 4 * n, a[m], b);
    }
  }
}

template <int LENGTH>
INLINE void add_rows(Sums<LENGTH>& sums, const Scores& weights, const Matrix<STEP, LENGTH>& other, Exchange&) {
  const int lane = threadIdx.x % 32;
  EACH(n, STEP / 16) {
    u32 a[WARP_ROWS / 16][4], b[4];
    EACH(m, WARP_ROWS / 16) round_weights(a[m], weights, m, n);
    EACH(d, LENGTH / 16) {
      load_fragments<true>(b, &other.at[16 * n + lane % 16][16 * d + lane / 16 * 8]);
      EACH(m, WARP_ROWS / 16) add_product(sums, 2 * m, 4 * d, a[m], b);
    }
  }
}

#endif
#else

// Weights reach the other lanes of their row through here, PART columns at a time.
constexpr int PART = STEP < 32 ? STEP : 32;
struct __align__(16) Exchange { Real at[OWN][PART + 8]; };

template <int LENGTH>
INLINE void dot_rows(Scores& scores, const Matrix<OWN, LENGTH>& own, const Matrix<STEP, LENGTH>& other) {
  EACH(i, ROWS) EACH(j, COLUMNS) scores[i][j] = 0;
#pragma unroll 2
  for (int d = 0; d < LENGTH; d += WIDTH) {
    Values<WIDTH> a[ROWS];
    EACH(i, ROWS) a[i] = read<WIDTH>(&own.at[first_row() + i * DOWN][d]);
    EACH(j, COLUMNS) {
      const auto b = read<WIDTH>(&other.at[first_column() + column_offset(j)][d]);
      EACH(e, WIDTH) EACH(i, ROWS) scores[i][j] = fma(a[i].at[e], b.at[e], scores[i][j]);
    }
  }
}

template <int LENGTH>
INLINE void add_rows(Sums<LENGTH>& sums, const Scores& weights, const Matrix<STEP, LENGTH>& other,
                     Exchange& exchange) {
  EACH(part, STEP / PART) {
    __syncwarp();
    EACH(i, ROWS) EACH(j, PART / ACROSS)
      exchange.at[first_row() + i * DOWN][first_column() + column_offset(j)] = weights[i][part * PART / ACROSS + j];
    __syncwarp();
#pragma unroll 2
    for (int n = 0; n < PART; n += WIDTH) {
      Values<WIDTH> a[ROWS];
      EACH(i, ROWS) a[i] = read<WIDTH>(&exchange.at[first_row() + i * DOWN][n]);
      EACH(e, WIDTH) EACH(c, LENGTH / ACROSS / RUN) {
        const auto b = read<RUN>(&other.at[part * PART + n + e][(c * ACROSS + lane_across()) * RUN]);
        EACH(i, ROWS) EACH(j, RUN) sums[i][c * RUN + j] = fma(a[i].at[e], b.at[j], sums[i][c * RUN + j]);
      }
    }
  }
}

#endif

// Writes a thread's part of one row of sums, times `factor`. Unless RAGGED, the row is whole and aligned runs.
template <class E, int N> INLINE void store_row(E* to, index_t length, const Real (&sums)[N], Real factor) {
  EACH(c, N / RUN) {
    const int column = (c * ACROSS + lane_across()) * RUN;
    if (column >= length) continue;
    Values<RUN> run;
    EACH(j, RUN) run.at[j] = sums[c * RUN + j] * factor;
    if constexpr (RAGGED) {
      EACH(j, RUN) if (column + j < length) to[column + j] = cast<E>(run.at[j]);
    } else if constexpr (is_half<E>) {
      *reinterpret_cast<u32*>(to + column) = round_pair<E>(run.at[0], run.at[1]);
    } else {
      write<!TENSOR>(to + column, run);
    }
  }
}
