// Bunch and Kaufman's L D L' of the lower triangles of row-major matrices. The factors are column-major, as LAPACK's.
//
// The columns of a panel are left-looking: each is brought up to date only when it is a candidate for the pivot. Meanwhile
// the upper triangle holds D L'. A matrix that fits on chip is one panel. A larger one alternates between a block that
// factorises PANEL columns and a grid that updates the rest.
// The including source defines TEAM, MAX_THREADS, STAGED, HERMITIAN, PANEL, UPDATE_THREADS, T, Real and Args.
#include "pivoting/team.cuh"

// The element across the diagonal.
INLINE T mirrored(T x) { return HERMITIAN ? adjoint(x) : x; }

// The columns from `begin` to `end` of a matrix of order `n`. Their pivots count from one, and are negative for a pair.
struct Panel {
  Matrix m;
  int n, begin, end;
  i32* pivots;

  // Stores column `c` of what is left of the matrix, and gives its largest element off the diagonal.
  INLINE ArgMax<Real> candidate(int c, T* column) const {
    ArgMax<Real> best = {0, n - 1};
    for (int i = end + lane(); i < n; i += lanes()) {
      T sum = i < c ? mirrored(m(c, i)) : m(i, c);
#pragma unroll 8
      for (int j = begin; j < end; j++) sum = add_product(sum, -m(i, j), m(j, c));
      column[i] = HERMITIAN && i == c ? cast<T>(cast<Real>(sum)) : sum;
      if (i != c) best.add_later(size_of(sum), i);
    }
    return best_of_team(best);
  }

  // Adds one column or a pair, and says whether it is zero or not finite. `first` and `second` have room for a column.
  INLINE bool extend(T* first, T* second) {
    constexpr Real ALPHA = 0.6403882032022076;  // (1 + sqrt(17)) / 8, which bounds the growth best
    const int k = end;
    const ArgMax<Real> below = candidate(k, first);
    const Real size = size_of(first[k]);
    bool fails = !is_finite(size) || !is_finite(below.best) || (size == 0 && below.best == 0);
    int last = k, chosen = k;
    if (!fails && !(size >= ALPHA * below.best)) {
      const Real beside = candidate(below.position, second).best;
      fails = !is_finite(beside) || !is_finite(second[below.position]);
      if (!(size >= ALPHA * below.best * (below.best / beside))) {
        chosen = below.position;
        if (size_of(second[chosen]) >= ALPHA * beside) first = second;
        else last = k + 1;
      }
    }
    // Row and column `last` change places with `chosen`.
    for (int j = begin + lane(); j < k && chosen != last; j += lanes()) {
      const T left = m(last, j), above = m(j, last);
      m(last, j) = m(chosen, j), m(chosen, j) = left;
      m(j, last) = m(j, chosen), m(j, chosen) = above;
    }
    const bool pair = last > k;
    const T d = first[pair ? k : chosen], off = pair ? first[chosen] : T(), e = pair ? second[chosen] : T();
    // The pair's inverse, from ratios that cannot overflow.
    const T upper = pair ? d / mirrored(off) : T(), lower = pair ? e / off : T(), scale = upper * lower - cast<T>(1);
    for (int i = last + lane(); i < n; i += lanes()) {
      if (chosen != last && i != chosen) {
        if (i == last) m(chosen, chosen) = m(last, last);
        else if (i < chosen) m(chosen, i) = mirrored(m(i, last));
        else m(i, chosen) = m(i, last);
      }
      const int from = i == chosen ? last : i;
      if (i == last) {
        m(k, k) = d, pivots[k] = pivots[last] = pair ? -chosen - 1 : chosen + 1;
        if (pair) m(last, k) = off, m(last, last) = e;
      } else if (pair) {
        const T v = first[from], w = second[from];
        m(k, i) = mirrored(v), m(i, k) = (v * lower - w) / scale / mirrored(off);
        m(last, i) = mirrored(w), m(i, last) = (w * upper - v) / scale / off;
      } else m(k, i) = mirrored(first[from]), m(i, k) = fails ? first[from] : first[from] / d;
    }
    team_barrier();
    end = last + 1;
    return fails;
  }

  INLINE bool extend_to(int limit, T* columns) {
    bool fails = false;
    while (end < limit) fails |= extend(columns, columns + n);
    return fails;
  }

  // In LAPACK's format a column does not follow the exchanges that came after it.
  INLINE void undo_exchanges() const {
    for (int j = begin + lane(); j < end; j += lanes())
      for (int k = end - 1; k > j; k--) {
        const int pivot = pivots[k], last = k, other = (pivot < 0 ? -pivot : pivot) - 1;
        if (pivot < 0 && --k == j) break;
        const T kept = m(last, j);
        m(last, j) = m(other, j), m(other, j) = kept;
      }
  }
};

#if STAGED
extern "C" __global__ void __launch_bounds__(MAX_THREADS) ldl(const Args a) {
  for_staged(a, [&](index_t at, Matrix m, index_t i, index_t j) { m(i, j) = a.a[at]; });
  __syncthreads();
  if (team() < matrices_of_block(a)) {
    const index_t number = first_matrix(a) + team();
    const int n = a.extents[0].length;
    Panel panel = {staged(a, team()), n, 0, 0, a.pivots + number * n};
    const bool fails = panel.extend_to(n, &panel.m(n, 0));
    if (lane() == 0) a.status[number] = fails;
    panel.undo_exchanges();
  }
  __syncthreads();
  for_staged(a, [&](index_t at, Matrix m, index_t j, index_t i) { a.factors[at] = i < j ? T() : m(i, j); });
}
#else
// The workspace has two columns for each matrix, and then the bounds of each one's latest panel.
INLINE i32* bounds(const Args& a, index_t number) {
  return (i32*)((T*)a.workspace + 2 * a.batch * a.extents[0].length) + 2 * number;
}

INLINE Panel latest_panel(const Args& a, index_t number) {
  const index_t n = a.extents[0].length;
  return {{a.factors + number * n * n, 1, n}, int(n), bounds(a, number)[0], bounds(a, number)[1], a.pivots + number * n};
}

// These two have a block for each column.
extern "C" __global__ void __launch_bounds__(UPDATE_THREADS) load_lower(const Args a) {
  index_t number = blockIdx.x;
  const index_t n = a.extents[0].length, j = a.extents[0].peel(number);
  for (index_t i = j + threadIdx.x; i < n; i += blockDim.x)
    a.factors[(number * n + j) * n + i] = a.a[(number * n + i) * n + j];
  if (j == 0 && threadIdx.x == 0) a.status[number] = bounds(a, number)[0] = bounds(a, number)[1] = 0;
}

extern "C" __global__ void __launch_bounds__(UPDATE_THREADS) clear_upper(const Args a) {
  const index_t n = a.extents[0].length;
  for (index_t i = threadIdx.x; i < blockIdx.x % n; i += blockDim.x) a.factors[blockIdx.x * n + i] = T();
}

// Finishes the latest panel, and factorises the next. It ends at a multiple of PANEL, or after a pair that straddles one.
extern "C" __global__ void __launch_bounds__(MAX_THREADS) next_panel(const Args a) {
  Panel panel = latest_panel(a, blockIdx.x);
  panel.undo_exchanges();
  __syncthreads();
  panel.begin = panel.end;
  T* columns = (T*)a.workspace + 2 * index_t(blockIdx.x) * panel.n;
  const bool fails = panel.extend_to(minimum(panel.n, (panel.end / PANEL + 1) * PANEL), columns);
  if (threadIdx.x) return;
  bounds(a, blockIdx.x)[0] = panel.begin, bounds(a, blockIdx.x)[1] = panel.end;
  if (fails) a.status[blockIdx.x] = 1;
}

// A block for each tile of PANEL rows and columns beyond the latest panel. The grid's layers are the columns of tiles.
extern "C" __global__ void __launch_bounds__(UPDATE_THREADS) update(const Args a) {
  constexpr int GROUPS = UPDATE_THREADS / PANEL;
  __shared__ T left[PANEL + 1][PANEL], above[PANEL][PANEL + 1];
  const int down = blockIdx.x % gridDim.y, own = threadIdx.x % PANEL, group = threadIdx.x / PANEL;
  if (down < blockIdx.y) return;
  const Panel p = latest_panel(a, blockIdx.x / gridDim.y);
  const int i = (p.end / PANEL + down) * PANEL + own, start = (p.end / PANEL + blockIdx.y) * PANEL, width = p.end - p.begin;
  const auto is_left = [&](int index) { return p.end <= index && index < p.n; };
  for (int j = group; j < width; j += GROUPS) left[j][own] = is_left(i) ? p.m(i, p.begin + j) : T();
  for (int c = group; c < PANEL; c += GROUPS)
    for (int j = own; j < width; j += PANEL) above[c][j] = is_left(start + c) ? p.m(p.begin + j, start + c) : T();
  __syncthreads();
  T sums[PANEL / GROUPS] = {};
  for (int j = 0; j < width; j++)
    EACH(c, PANEL / GROUPS) sums[c] = add_product(sums[c], left[j][own], above[group + c * GROUPS][j]);
  EACH(c, PANEL / GROUPS) {
    const int column = start + group + c * GROUPS;
    if (is_left(i) && is_left(column) && column <= i) p.m(i, column) = p.m(i, column) - sums[c];
  }
}
#endif
