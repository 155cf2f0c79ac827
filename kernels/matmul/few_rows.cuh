// `c = a @ b + bias` for a few rows of `a`, at the speed at which `b` can be read. Both lie along the inner axis.
//
// A block takes 16 columns of `b`, and its warps take turns along the inner axis. A lane reads 16 bytes at a time,
// straight into fragments: that shuffles the inner axis, but in the same way for both operands.
//
// The including source defines index_t, T, WIDTH, ROWS (at least those of `a`), UNROLL, THREADS, RESIDENT, BIAS
// and Args.
#include "gemm/tensor_cores.cuh"
#include "residency.cuh"
#include "warp.cuh"

typedef Words<16> Chunk;
constexpr int STEP = 4 * WIDTH;

INLINE Chunk chunk_at(const T* from, bool exists) { return exists ? *reinterpret_cast<const Chunk*>(from) : Chunk{}; }

// A warp's sums for 8 rows of `a`. `result` has the layout of `multiply_add`'s, with `b` as its left operand.
template <class Element, bool = is_half<Element>> struct Sums {
  f32 sums[4] = {};
  Chunk x[UNROLL];

  INLINE void load(int u, const T* a, index_t stride, index_t rows) {
    const int row = threadIdx.x % 32 / 4;
    x[u] = chunk_at(a + row * stride, row < rows);
  }
  INLINE void add(int u, const Chunk (&b)[2], const T*, index_t, index_t) {
    EACH(half, 2) {
      const u32 left[4] = {b[0].at[2 * half], b[1].at[2 * half], b[0].at[2 * half + 1], b[1].at[2 * half + 1]};
      multiply_add<Element>(sums, left, x[u].at[2 * half], x[u].at[2 * half + 1]);
    }
  }
  INLINE f32 result(int i) const { return sums[i]; }
};

// Without the tensor cores a lane needs every row, which is too much to load ahead.
template <class Element> struct Sums<Element, false> {
  f32 sums[2][8] = {};

  INLINE void load(int, const T*, index_t, index_t) {}
  INLINE void add(int, const Chunk (&b)[2], const T* a, index_t stride, index_t rows) {
    EACH(row, ROWS) {
      const Chunk x = chunk_at(a + row * stride, row < rows);
      EACH(i, 2) EACH(j, 4) sums[i][row] = fma(__uint_as_float(b[i].at[j]), __uint_as_float(x.at[j]), sums[i][row]);
    }
  }
  INLINE f32 result(int i) const {
    f32 own = 0;
    EACH(pair, (ROWS + 1) / 2) {
      f32 total = sums[i / 2][2 * pair + i % 2];
      EACH(step, 2) total += shuffled(total, 1 << step);
      if (threadIdx.x % 4 == pair) own = total;
    }
    return own;
  }
};

extern "C" __global__ void __launch_bounds__(BOUNDS) few_rows(const Args p) {
  __shared__ f32 parts[THREADS / 32][8][16];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, warps = blockDim.x / 32;
  const index_t left = index_t(blockIdx.x) * 16;
  const T* columns[2];
  EACH(i, 2) {
    const index_t column = left + lane / 4 + 8 * i;
    columns[i] = p.b + (column < p.n ? column : p.n - 1) * p.b_stride;
  }

  Sums<T> sums;
#pragma unroll 1
  for (index_t start = warp * UNROLL * STEP; start < p.k; start += warps * UNROLL * STEP) {
    const auto depth = [&](int u) { return start + u * STEP + lane % 4 * WIDTH; };
    const auto rows = [&](int u) { return depth(u) < p.k ? p.m : 0; };
    Chunk b[UNROLL][2];
    EACH(i, 2) EACH(u, UNROLL) b[u][i] = chunk_at(columns[i] + depth(u), depth(u) < p.k);
    EACH(u, UNROLL) sums.load(u, p.a + depth(u), p.a_stride, rows(u));
    __syncwarp();  // or the compiler would put each load off until its use
    EACH(u, UNROLL) sums.add(u, b[u], p.a + depth(u), p.a_stride, rows(u));
  }
  EACH(i, 4) parts[warp][lane % 4 * 2 + i % 2][lane / 4 + i / 2 * 8] = sums.result(i);
  __syncthreads();

  for (int place = threadIdx.x; place < p.m * 16; place += blockDim.x) {
    const index_t row = place / 16, column = left + place % 16;
    if (column >= p.n) continue;
    f32 total = 0;
#pragma unroll 8
    for (int w = 0; w < warps; w++) total += parts[w][row][place % 16];
#if BIAS
    total += widen(p.bias[column]);
#endif
    p.c[row * p.n + column] = cast<T>(total);
  }
}
