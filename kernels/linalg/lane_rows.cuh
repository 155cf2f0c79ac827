// Elimination in a stack of small matrices, each of which ORDER neighbouring lanes hold in registers, a row each.
//
// Rows are never exchanged: each lane remembers the step at which its row was the pivot. Each step drops the eliminated
// column at the front, so that no register is chosen at run time. An inverse is by Gauss-Jordan elimination, where each
// step also adds a column of the result at the back.
// The including source defines THREADS, ORDER (a power of two up to 32), T, Real and Args; which one of INV, SOLVE,
// DET, SLOGDET and CHOLESKY is true; and BREADTH, the number of right-hand sides.
#include "linalg/determinant.cuh"
#include "warp.cuh"

// Lanes read and write global memory along the rows, so the matrices pass through here.
__shared__ T tiles[THREADS][ORDER + 1];
__shared__ u8 pivot_lanes[THREADS];

INLINE int lane() { return threadIdx.x % ORDER; }
INLINE int first() { return threadIdx.x - lane(); }
INLINE T& tile(int i, int j) { return tiles[first() + i][j]; }
INLINE u32 votes(bool x) { return __ballot_sync(~0u, x) >> first() % 32 & ~0u >> (32 - ORDER); }
template <class U> INLINE U of_lane(U x, int other) { return shuffled(x, lane() ^ other % ORDER); }

// The first of the lanes that `compete` whose `x` is the largest, or NaN.
INLINE int choose_pivot(T x, bool compete) {
  const Real size = compete ? size_of(x) : Real(-1);
  Real best = size;
#pragma unroll
  for (int distance = 1; distance < ORDER; distance *= 2) best = fmax(best, shuffled(best, distance));
  const u32 winners = votes(compete && !(size < best));
  return __popc(~winners & winners - 1);
}

// If the lane `takes_part`, adds `factor * other(j)` to each of the first `count` elements and moves it to the front.
template <class Other> INLINE void add_and_shift(T (&row)[ORDER], int count, bool takes_part, T factor, Other other) {
  EACH(run, ORDER / 4) {
    if (4 * run >= count) break;
    EACH(k, 4) if (const int j = 4 * run + k) {
      const T sum = add_product(row[j], factor, other(j));
      row[j - 1] = takes_part ? sum : row[j - 1];
    }
  }
}

extern "C" __global__ void __launch_bounds__(THREADS) lane_rows(const Args a) {
  const int n = a.rows;
  const i64 wanted = (i64(blockIdx.x) * THREADS + threadIdx.x) / ORDER;
  // Lanes beyond the stack redo its last matrix, and store nothing.
  const index_t number = wanted < a.batch ? wanted : a.batch - 1;
  const bool has_row = lane() < n, stores = has_row && wanted < a.batch;
  // The padding is ones, since dividing a zero takes a slow path.
  T row[ORDER];
  const index_t column = number * a.a_strides[0] + lane() * a.a_strides[2];
  EACH(i, ORDER) row[i] = has_row && i < n ? a.a[column + i * a.a_strides[1]] : cast<T>(1);
  EACH(i, ORDER) tile(i, lane()) = row[i];
  __syncwarp();
  EACH(j, ORDER) row[j] = tile(lane(), j);
  bool failed = false;

#if CHOLESKY
#pragma unroll 1
  for (int step = 0; step < n; step++) {
    const Real pivot = of_lane(real_part(row[0]), step), root = sqrt(pivot);
    const T own = lane() > step ? divided(row[0], root) : cast<T>(lane() == step ? root : 0);
    failed |= !(pivot > 0);
    tile(lane(), step) = own;
    add_and_shift(row, n - step, true, -own, [&](int j) { return adjoint(of_lane(own, step + j)); });
  }
#else
#if SOLVE
  T sides[BREADTH];
  const index_t beside = number * a.b_strides[0] + lane() * a.b_strides[1];
  EACH(c, BREADTH) sides[c] = has_row ? a.b[beside + c * a.b_strides[2]] : cast<T>(1);
#endif
  int own_step = ORDER, exchanges = 0;
  T own_pivot = cast<T>(1);
#pragma unroll 1
  for (int step = 0; step < n; step++) {
    const bool competes = has_row && own_step == ORDER;
    const int chosen = choose_pivot(row[0], competes);
    if (DET || SLOGDET) exchanges += __popc(votes(competes && lane() < chosen));
    const T pivot = of_lane(row[0], chosen);
    if (lane() == chosen) own_step = step, own_pivot = pivot, pivot_lanes[first() + step] = chosen;
    failed |= pivot == T();
    const T factor = lane() == chosen ? T() : -(row[0] / pivot);
    const bool takes_part = INV || own_step == ORDER;
    add_and_shift(row, INV ? ORDER : n - step, takes_part, factor, [&](int j) { return of_lane(row[j], chosen); });
    if (INV) row[ORDER - 1] = lane() == chosen ? cast<T>(1) : factor;
#if SOLVE
    EACH(c, BREADTH) {
      const T sum = add_product(sides[c], factor, of_lane(sides[c], chosen));
      sides[c] = takes_part ? sum : sides[c];
    }
#endif
  }
  __syncwarp();
#endif

#if INV
  // The column that step s added belongs at the place of that step's pivot row.
  EACH(j, ORDER) {
    const int step = j - (ORDER - n);
    if (has_row && step >= 0) tile(own_step, pivot_lanes[first() + step]) = row[j] / own_pivot;
  }
#elif SOLVE
  // A row stopped moving when it became the pivot, so it starts at the diagonal of U.
  EACH(j, ORDER) tile(lane(), j) = row[j];
#pragma unroll 1
  for (int step = n - 1; step >= 0; step--) {
    const int chosen = pivot_lanes[first() + step];
    EACH(c, BREADTH) {
      const T solved = of_lane(sides[c] / own_pivot, chosen);
      if (own_step == step) sides[c] = solved;
      if (own_step < step) sides[c] = add_product(sides[c], -tile(lane(), step - own_step), solved);
    }
  }
  if (stores) EACH(c, BREADTH) a.solutions[(number * n + own_step) * BREADTH + c] = sides[c];
#elif DET || SLOGDET
  LongProduct product = LongProduct::of(own_pivot);
#pragma unroll
  for (int distance = 1; distance < ORDER; distance *= 2) product.merge(shuffled(product, distance));
  if (stores && !lane()) store_determinant(a, number, product, exchanges % 2, failed);
#endif

#if INV || CHOLESKY
  __syncwarp();
#if INV
  T* result = a.solutions + number * n * n;
#else
  T* result = a.factors + number * n * n;
#endif
  for (int i = 0; stores && i < n; i++) result[i * n + lane()] = tile(i, lane());
#endif
#if !DET && !SLOGDET
  if (stores && !lane()) a.status[number] = failed;
#endif
}
