// Solves small triangular systems where they lie, ROWS rows at a time.
//
// `1 << shift` neighbouring lanes take as many right-hand sides, and `split` such groups in a warp share the products with
// the unknowns that are already found, which they read back from the row-major result. An upper triangle is a lower one
// with its indices reversed: its strides are negative, and the `starts` of a, b and x are those of its last row.
// `extents` is the number of groups of right-hand sides. The including source defines THREADS, ROWS, T, Real and Args.
#include "linalg/scalars.cuh"
#include "warp.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) substitute(const Args a) {
  const int n = a.order, width = 1 << a.shift, split = a.split, part = threadIdx.x >> a.shift & split - 1;
  index_t number = (index_t(blockIdx.x) * THREADS + threadIdx.x) >> (a.shift + __popc(split - 1));
  const index_t side = a.extents[0].peel(number) * width + (threadIdx.x & width - 1);
  // The lanes that have no system go through the exchanges with the others.
  const int rows = number < a.batch && side < a.sides ? n : 0;
  if (!rows) number = 0;
  const T* matrix = a.a + a.starts[0] + number * a.a_strides[0];
  const T* b = a.b + a.starts[1] + number * a.b_strides[0] + (rows ? side : 0) * a.b_strides[2];
  T* x = a.x + a.starts[2] + number * n * a.sides + side;
  const auto at = [&](int i, int j) { return matrix[i * a.a_strides[1] + j * a.a_strides[2]]; };
  for (int top = 0; top < n; top += ROWS) {
    T rest[ROWS];
    EACH(r, ROWS) rest[r] = top + r < rows && !part ? b[(top + r) * a.b_strides[1]] : T();
#pragma unroll 2
    for (int j = part; j < top && rows; j += split) {
      const T known = -x[j * a.x_stride];
      EACH(r, ROWS) rest[r] = add_product(rest[r], at(minimum(top + r, n - 1), j), known);
    }
    for (int distance = width; top && distance < width * split; distance *= 2)
      EACH(r, ROWS) rest[r] = rest[r] + shuffled(rest[r], distance);
    if (rows && !part) {
      // The loads come before the first store and the first division, so that they travel together.
      T corner[ROWS][ROWS];
      EACH(r, ROWS) EACH(c, r + 1) corner[r][c] = top + r < n ? at(top + r, top + c) : T();
      EACH(r, ROWS) if (top + r < n) {
        EACH(c, r) rest[r] = add_product(rest[r], corner[r][c], -rest[c]);
        if (!a.unit) rest[r] = rest[r] / corner[r][r];
        x[(top + r) * a.x_stride] = rest[r];
      }
    }
    __syncwarp();
  }
}
