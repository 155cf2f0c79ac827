// A block's tile of a matrix product: the loop over the depth through a ring of STAGES stages, and the epilogue.
//
// The including source defines STAGES, WARP_GROUPS (whether to use wgmma), and what the other headers need.
//
// A TileProduct holds a thread's `sums`. For each stage the thread calls `publish` when its own copies have arrived;
// then `start`, which does not wait; and `finish`, after starting the next copies. After `drain` the sums can be read.
#pragma once
#include "gemm/activation.cuh"
#if WARP_GROUPS
#include "gemm/group_product.cuh"
#else
#include "gemm/warp_product.cuh"
#endif

template <bool FIRST, class A, class B> struct Either { typedef A Type; };
template <class A, class B> struct Either<false, A, B> { typedef B Type; };
template <class Element, int COUNT> struct __align__(sizeof(Element) * COUNT < 16 ? sizeof(Element) * COUNT : 16) Run {
  Element at[COUNT];
};

// Adds the products of the depths from `begin` to `end`.
template <class Product, class Left, class Right>
INLINE void sum_over_depth(Product& product, const Left& left, const Right& right, u8* ring, i32 begin, i32 end) {
  constexpr int AHEAD = STAGES - 1 - Product::LAG;
  const auto fill = [&](u32 stage, i32 first) {
    if (first < end) {
      left.start(ring + stage * STAGE, first, end);
      right.start(ring + stage * STAGE + ROWS * LINE, first, end);
    }
    close_copies();
  };
#pragma unroll 1
  for (int stage = 0; stage < AHEAD; stage++) fill(stage, begin + stage * DEPTH);
  u32 used = 0, filled = AHEAD;
#pragma unroll 1
  for (i32 first = begin; first < end; first += DEPTH) {
    await_copies<AHEAD - 1>();
    product.publish();
    // After this, the stage `used` is whole and nobody reads the stage `filled`.
    __syncthreads();
    product.start(ring + used * STAGE);
    fill(filled, first + AHEAD * DEPTH);
    product.finish(ring + used * STAGE);
    used = used + 1 < STAGES ? used + 1 : 0;
    filled = filled + 1 < STAGES ? filled + 1 : 0;
  }
  product.drain();
}

// Stores the sums by way of shared memory, where they are regrouped so that each thread stores 16 bytes of a row.
// `row_at(i)` is the address of row `i` of the result, or null if there is none.
template <class Result, class Product, class Rows>
INLINE void store_tile(const Product& product, u8* memory, i32 top, i32 left, i32 columns, const T* bias, Rows row_at) {
  // The bias and the activation are left to the second loop, which is not unrolled for every sum.
  constexpr bool ROUNDED = is_half<Result> && !BIAS && ACTIVATION == NO_ACTIVATION;
  typedef typename Either<ROUNDED, Result, f32>::Type Held;
  constexpr int PITCH = COLUMNS + 8, COUNT = 16 / sizeof(Result), CHUNKS = COLUMNS / COUNT;
  static_assert(ROWS * CHUNKS % THREADS == 0);
  Held* const tile = (Held*)memory;
  const u32 lane = threadIdx.x % 32;
  __syncthreads();
  EACH(m, Product::DOWN) EACH(n, Product::ACROSS) EACH(half, 2) {
    Held* const to = tile + (product.row(m) + 8 * half + lane / 4) * PITCH + product.column(n) + lane % 4 * 2;
    const f32 low = product.sums[m][n][2 * half], high = product.sums[m][n][2 * half + 1];
    if constexpr (ROUNDED) *(u32*)to = round_pair<Result>(low, high);
    else *(Run<f32, 2>*)to = {low, high};
  }
  __syncthreads();
#pragma unroll(ACTIVATION > RELU ? 1 : 4)
  for (int pass = 0; pass < ROWS * CHUNKS / THREADS; pass++) {
    const u32 index = pass * THREADS + threadIdx.x, row = index / CHUNKS, column = index % CHUNKS * COUNT;
    Result* const start = row_at(top + row);
    if (!start || left + column >= columns) continue;
    const Held* const from = tile + row * PITCH + column;
    Words<16> words;
    if constexpr (ROUNDED) {
      words = *(const Words<16>*)from;
    } else {
      Run<f32, COUNT> y = *(const Run<f32, COUNT>*)from;
      if constexpr (BIAS) {
        Vector<T> added;
        load_vector(added, bias + left + column, {0, WIDTH});
        EACH(j, COUNT) y.at[j] += widen(added.at[j]);
      }
      EACH(j, COUNT) y.at[j] = activated(y.at[j]);
      EACH(j, 4) {
        if constexpr (is_half<Result>) words.at[j] = round_pair<Result>(y.at[2 * j], y.at[2 * j + 1]);
        else words.at[j] = __float_as_uint(y.at[j]);
      }
    }
    *(Words<16>*)(start + left + column) = words;
  }
}

// The block's dynamic shared memory, from where a stage can start.
INLINE u8* ring_memory() {
  u8* const memory = dynamic_shared<u8>();
  return memory + -shared_address(memory) % PERIOD;
}
