// One level of a tree of Householder QRs. A block holds a tile of rows in registers.
//
// `factor` turns each tile into reflectors and a triangle, and the triangles, one below another, are the next level's
// matrix. `expand` goes the other way: it applies each tile's reflectors to that tile's rows of the next level. The
// first `head` rows pass through both unchanged.
//
// LANES neighbouring threads make a group, which holds DEPTH rows. Both rows and columns are dealt out in turn, so the
// registers of a pivot are known at compile time, and whole registers drop out as columns are finished.
// The including source defines EXPANDS, THREADS, RESIDENT, LANES, HELD (a thread's columns), DEPTH, SPAN, T, Real and Args.
#include "linalg/scalars.cuh"
#include "warp.cuh"

constexpr int GROUPS = THREADS / LANES, COLUMNS = LANES * HELD;
// A warp adds its threads' terms until SPAN lanes hold them.
constexpr int PARTIALS = THREADS / 32 * SPAN / LANES;
static_assert(GROUPS % LANES == 0 && COLUMNS <= THREADS, "a pivot's register must follow from its column's");

// A thread's part of one column, and a place for it in shared memory, whose padding keeps groups on different banks.
struct Strip { T at[DEPTH]; };
struct __align__(16) Slot {
  T at[DEPTH + 16 / sizeof(T)];
  INLINE void put(const Strip& x) { EACH(h, DEPTH) at[h] = x.at[h]; }
  INLINE Strip get() const {
    Strip x;
    EACH(h, DEPTH) x.at[h] = at[h];
    return x;
  }
};
template <class U> using Partials = U[PARTIALS][COLUMNS | LANES];

struct Tile {
  i64 matrix;
  // Its number within the matrix, its first row, and how many it has.
  index_t number, first, rows;
  int lane, group;

  INLINE Tile(const Args& a) : matrix(blockIdx.x / u32(a.tiles)), number(blockIdx.x % u32(a.tiles)) {
    first = a.head + number * a.height + (number < a.taller ? number : a.taller);
    rows = a.height + (number < a.taller);
    lane = threadIdx.x % LANES, group = threadIdx.x / LANES;
  }
  INLINE int row(int h) const { return h * GROUPS + group; }
  INLINE int column(int k) const { return k * LANES + lane; }
  // Its part of the matrix at `base`, and its square of the next level's.
  INLINE T* own(T* base, const index_t (&strides)[3]) const { return base + matrix * strides[0] + first * strides[1]; }
  INLINE T* square(const Args& a) const {
    return a.next + matrix * a.next_strides[0] + (a.head + number * a.columns) * a.next_strides[1];
  }
  // How many of its elements of one column lie above the row `bottom`.
  INLINE int depth(const Args& a, int k, int bottom) const {
    return column(k) < a.columns ? u32(bottom + GROUPS - 1 - group) / GROUPS : 0;
  }
  // Zeros stand in for what lies outside the tile.
  INLINE Strip load(const Args& a, const T* from, const index_t (&strides)[3], int k, int bottom) const {
    Strip x;
    from += group * strides[1] + column(k) * strides[2];
    const int count = depth(a, k, bottom);
    EACH(h, DEPTH) x.at[h] = h < count ? *from : T(), from += i64(GROUPS) * strides[1];
    return x;
  }
  template <class Element> INLINE void store(const Args& a, int k, Element element) const {
    T* to = own(a.packed, a.packed_strides) + group * a.columns + column(k);
    const int count = depth(a, k, rows);
    EACH(h, DEPTH) {
      if (h < count) *to = element(h);
      to += i64(GROUPS) * a.columns;
    }
  }
};

// The first tile's block carries the head from one matrix to another.
INLINE void copy_head(const Args& a, const Tile& tile, const T* from, const index_t* in, T* to, const index_t* out) {
  for (index_t e = threadIdx.x; !tile.number && e < a.head * a.columns; e += THREADS) {
    const index_t i = e / a.columns, j = e % a.columns;
    to[tile.matrix * out[0] + i * out[1] + j * out[2]] = from[tile.matrix * in[0] + i * in[1] + j * in[2]];
  }
}

// A sum over a column takes two steps, with a barrier between: every thread offers a term, and one thread collects them.
template <class U, class Merge> INLINE void offer(Partials<U>& partials, int column, U x, Merge merge) {
  _Pragma("unroll") for (u32 distance = 16; distance >= SPAN; distance /= 2) x = merge(x, shuffled(x, distance));
  if (threadIdx.x % 32 < SPAN) partials[(threadIdx.x / 32 * SPAN + threadIdx.x % 32) / LANES][column] = x;
}
template <int FIRST = 0, int COUNT = PARTIALS, class U, class Merge>
INLINE U collect(const Partials<U>& partials, int column, Merge merge) {
  constexpr int HALF = COUNT / 2;
  if constexpr (!HALF) return partials[FIRST][column];
  else return merge(collect<FIRST, HALF>(partials, column, merge), collect<FIRST + HALF, HALF>(partials, column, merge));
}
struct Plus { INLINE T operator()(T x, T y) const { return x + y; } };
struct Larger { INLINE Real operator()(Real x, Real y) const { return x > y ? x : y; } };

// Both leave out the registers before `from`.
INLINE T dot(const Strip& v, const Strip& x, int from) {
  T sums[2] = {};
  EACH(h, DEPTH) if (h >= from) sums[h % 2] = add_product(sums[h % 2], adjoint(v.at[h]), x.at[h]);
  return sums[0] + sums[1];
}
INLINE void add_multiple(Strip& x, T factor, const Strip& v, int from) {
  EACH(h, DEPTH) if (h >= from) x.at[h] = add_product(x.at[h], factor, v.at[h]);
}

#if !EXPANDS
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT) factor(const Args a) {
  // After scaling, a column this short is far below the rounding of what it came from, and its squares lose digits.
  constexpr Real NEGLIGIBLE = SINGLE ? 0x1p-100 : 0x1p-900;
  constexpr int MOST_EXPONENT = SINGLE ? 126 : 1022;
  __shared__ Slot slots[GROUPS];
  __shared__ Partials<T> partials;
  __shared__ T pivots[COLUMNS], factors[COLUMNS], inverses[COLUMNS];
  const Tile tile(a);
  const int n = a.columns, own = threadIdx.x;
  Strip x[HELD];
  EACH(k, HELD) x[k] = tile.load(a, tile.own(a.source, a.source_strides), a.source_strides, k, tile.rows);
  copy_head(a, tile, a.source, a.source_strides, a.next, a.next_strides);

  // Each column is scaled by a power of two, so that no square overflows. The reflectors do not depend on that.
  auto& sizes = reinterpret_cast<Partials<Real>&>(partials);
  EACH(k, HELD) {
    Real size = 0;
    EACH(h, DEPTH) size = Larger()(largest_part(x[k].at[h]), size);
    offer(sizes, tile.column(k), size, Larger());
  }
  __syncthreads();
  Real unit = 1;
  if (own < COLUMNS) {
    const int exponent = exponent_of(collect(sizes, own, Larger()));
    const int bounded = exponent > MOST_EXPONENT ? MOST_EXPONENT : exponent < -MOST_EXPONENT ? -MOST_EXPONENT : exponent;
    unit = power_of_two(bounded), factors[own] = cast<T>(power_of_two(-bounded));
  }
  __syncthreads();
  EACH(k, HELD) {
    const Real shrink = real_part(factors[tile.column(k)]);
    EACH(h, DEPTH) x[k].at[h] = stretched(x[k].at[h], shrink);
  }

  T* triangle = tile.square(a);
  EACH(phase, HELD) {
    const int top = phase * LANES / GROUPS;
#pragma unroll 1
    for (int j = phase * LANES; j < n && j < (phase + 1) * LANES; j++) {
      if (tile.column(phase) == j) slots[tile.group].put(x[phase]);
      __syncwarp();
      Strip v = slots[tile.group].get();
      if (tile.row(top) <= j) v.at[top] = T();
      EACH(k, HELD) if (k >= phase) {
        offer(partials, tile.column(k), dot(v, x[k], top), Plus());
        if (tile.row(top) == j) pivots[tile.column(k)] = x[k].at[top];
      }
      __syncthreads();
      if (own < COLUMNS) {
        // The reflector is 1 - scale * u * adjoint(u), where u is 1 in row j and inverse * v below it.
        // The block waits for these few threads, so they take no branch.
        const T head = pivots[j], product = collect(partials, own, Plus());
        const Real rest = real_part(collect(partials, j, Plus())), total = add_square(rest, head);
        const bool done = (rest == 0 && imaginary_part(head) == 0) || total < NEGLIGIBLE;
        const Real reciprocal = -copysign(rsqrt(done ? 1 : total), real_part(head)), rough = total * reciprocal;
        const Real image = done ? real_part(head) : fma(fma(-rough, rough, total), reciprocal / 2, rough);
        const T gap = done ? cast<T>(1) : head - cast<T>(image);
        const T scale = done ? T() : cast<T>(1) - stretched(head, reciprocal);
        const T inverse = is_complex<T> ? stretched(adjoint(gap), 1 / squared(gap)) : cast<T>(1 / real_part(gap));
        const T whole = add_product(pivots[own], adjoint(inverse), product);
        const T step = own > j ? -(adjoint(scale) * whole) : T();
        factors[own] = step * inverse;
        if (own == j) inverses[j] = done ? T() : inverse, a.scales[i64(blockIdx.x) * n + j] = scale;
        const T element = own > j ? pivots[own] + step : own == j ? cast<T>(image) : T();
        if (own < n) triangle[j * n + own] = stretched(element, unit);
      }
      __syncthreads();
      EACH(k, HELD) if (k >= phase) add_multiple(x[k], factors[tile.column(k)], v, top);
    }
  }
  if (a.packed) EACH(k, HELD) tile.store(a, k, [&](int h) { return x[k].at[h] * inverses[tile.column(k)]; });
}
#else
// Replaces the reflectors. The root has no next level, and starts from the identity.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT) expand(const Args a) {
  __shared__ Slot slots[LANES][GROUPS + 1];
  __shared__ Partials<T> partials;
  __shared__ T factors[COLUMNS], scales[COLUMNS];
  const Tile tile(a);
  const int n = a.columns, own = threadIdx.x;
  const T* reflectors = tile.own(a.packed, a.packed_strides);
  Strip coming = tile.load(a, reflectors, a.packed_strides, HELD - 1, tile.rows), x[HELD];
  EACH(k, HELD) {
    x[k] = tile.load(a, tile.square(a), a.next_strides, k, a.head);
    EACH(h, DEPTH) if (!a.head && tile.row(h) == tile.column(k)) x[k].at[h] = cast<T>(1);
  }
  if (own < n) scales[own] = a.scales[i64(blockIdx.x) * n + own];
  copy_head(a, tile, a.next, a.next_strides, a.packed, a.packed_strides);

#pragma unroll 1
  for (int phase = HELD - 1; phase >= 0; phase--) {
    const int pivot = tile.column(phase);
    EACH(h, DEPTH) if (h * GROUPS < COLUMNS && tile.row(h) <= pivot) coming.at[h] = cast<T>(tile.row(h) == pivot);
    slots[tile.lane][tile.group].put(coming);
    __syncwarp();
    if (phase) coming = tile.load(a, reflectors, a.packed_strides, phase - 1, tile.rows);
#pragma unroll 1
    for (int j = (n < (phase + 1) * LANES ? n : (phase + 1) * LANES) - 1; j >= phase * LANES; j--) {
      const Strip v = slots[j % LANES][tile.group].get();
      EACH(k, HELD) offer(partials, tile.column(k), dot(v, x[k], 0), Plus());
      __syncthreads();
      if (own < COLUMNS) factors[own] = -(scales[j] * collect(partials, own, Plus()));
      __syncthreads();
      EACH(k, HELD) add_multiple(x[k], factors[tile.column(k)], v, 0);
    }
  }
  EACH(k, HELD) tile.store(a, k, [&](int h) { return x[k].at[h]; });
}
#endif
