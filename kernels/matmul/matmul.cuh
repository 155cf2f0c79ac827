// A tiled matrix product for any dtype and strides. A block computes a TILE by TILE piece of one matrix of the batch,
// each thread a PATCH by PATCH grid of its elements.
//
// The including source defines index_t, T (the elements), BATCH_RANK, TILE, THREADS and Args.

typedef decltype(widen(T())) Wide;
constexpr int DEPTH = 16, SIDE = 16, PATCH = TILE / SIDE;
static_assert(SIDE * SIDE == THREADS, "one thread for each position in a patch");

// Copies the TILE by DEPTH piece of a matrix that starts at (first, depth), with zeros past its edges.
INLINE void fetch(Wide (&tile)[DEPTH][TILE + 1], const T* matrix, index_t first, index_t length, index_t stride,
                  index_t depth, index_t k, index_t k_stride) {
  const bool along_k = k_stride == 1;  // neighbouring threads follow whichever axis is contiguous
#pragma unroll
  for (int step = 0; step < TILE * DEPTH / THREADS; step++) {
    const u32 n = step * THREADS + threadIdx.x;
    const int i = along_k ? n / DEPTH : n % TILE, d = along_k ? n % DEPTH : n / TILE;
    const bool exists = first + i < length && depth + d < k;
    tile[d][i] = exists ? widen(matrix[(first + i) * stride + (depth + d) * k_stride]) : Wide();
  }
}

extern "C" __global__ void __launch_bounds__(THREADS) matmul(const Args p) {
  __shared__ Wide a_tile[DEPTH][TILE + 1], b_tile[DEPTH][TILE + 1];
  // Only a result with 64-bit indices can need more blocks than one layer of the grid has.
  const index_t block = sizeof(index_t) == 8 ? index_t(blockIdx.y) * gridDim.x + blockIdx.x : blockIdx.x;
  if (sizeof(index_t) == 8 && block >= p.blocks) return;
  const index_t down = (p.m + TILE - 1) / TILE, along = (p.n + TILE - 1) / TILE;
  const index_t top = block / along % down * TILE, left = block % along * TILE;
  index_t matrix = block / along / down;
  const T *a = p.a, *b = p.b;
  T* c = p.c + matrix * p.m * p.n;
  for (int axis = BATCH_RANK - 1; axis >= 0; matrix /= p.batch[axis--]) {
    a += matrix % p.batch[axis] * p.a_strides[axis];
    b += matrix % p.batch[axis] * p.b_strides[axis];
  }

  const int row = threadIdx.x / SIDE, column = threadIdx.x % SIDE;
  Wide sums[PATCH][PATCH] = {};
  for (index_t depth = 0; depth < p.k; depth += DEPTH) {
    fetch(a_tile, a, top, p.m, p.a_strides[BATCH_RANK], depth, p.k, p.a_strides[BATCH_RANK + 1]);
    fetch(b_tile, b, left, p.n, p.b_strides[BATCH_RANK + 1], depth, p.k, p.b_strides[BATCH_RANK]);
    __syncthreads();
#pragma unroll 4
    for (int d = 0; d < DEPTH; d++)
#pragma unroll
      for (int i = 0; i < PATCH; i++)
#pragma unroll
        for (int j = 0; j < PATCH; j++)
          sums[i][j] = plus(sums[i][j], times(a_tile[d][row + i * SIDE], b_tile[d][column + j * SIDE]));
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < PATCH; i++)
#pragma unroll
    for (int j = 0; j < PATCH; j++) {
      const index_t y = top + row + i * SIDE, x = left + column + j * SIDE;
      if (y < p.m && x < p.n) c[y * p.n + x] = cast<T>(sums[i][j]);
    }
}
