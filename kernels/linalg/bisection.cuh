// For EIGH the eigenvalues of a Hermitian matrix, or else the singular values of one that is not wide, with no vectors.
//
// Reflectors make the matrix tridiagonal or bidiagonal. A group then searches the floating-point numbers for each
// value, by counting the values up to a point; its lanes try different points. ORDER is a bound on the columns.
#include "linalg/reflectors.cuh"
#include "linalg/scaling.cuh"

// An element of the diagonal, or for singular values its square, and the square of the one that joins it to the next.
struct __align__(2 * sizeof(Real)) Link {
  Real diagonal, coupling;
};

struct Notes {
  Link links[ORDER];
};

// Floating-point numbers, numbered in ascending order.
typedef decltype(wrap(Real())) Key;
constexpr Key SIGN = Key(1) << (8 * sizeof(Key) - 1);
union Bits {
  Real value;
  Key key;
};
INLINE Key key_of(Real x) {
  const Key bits = Bits{x}.key;
  return bits & SIGN ? ~bits : bits | SIGN;
}
INLINE Real value_of(Key key) {
  Bits bits;
  bits.key = key & SIGN ? key ^ SIGN : ~key;
  return bits.value;
}

// No value of a scaled matrix reaches BOUND. A bidiagonal one is scaled again, so that its squares use all the range.
constexpr Real AGAIN = EIGH ? 1 : SINGLE ? 0x1p16 : 0x1p400, BOUND = AGAIN * 0x1p33;
constexpr Real SMALLEST = SINGLE ? 0x1p-126 : 0x1p-1022, LOWEST = EIGH ? -BOUND : SINGLE ? 0x1p-62 : 0x1p-510;

#if EIGH
INLINE void reduce(Matrix m) { tridiagonalize(m, nullptr); }

INLINE Link link_of(Matrix m, int j) { return {real_part(m(j, j)), j + 1 < m.rows ? squared(m(j + 1, j)) : 0}; }

// By the signs of the pivots of x less the matrix. A zero pivot makes the next infinite, which keeps the count right.
INLINE int count_up_to(Real x, const Link* links, int n) {
  int count = 0;
  Real coupling = 0, pivot = 1;
  PIPELINED for (int j = 0; j < n; j++) {
    const Link link = links[j];
    const Real alone = x - link.diagonal;
    pivot = coupling == 0 ? alone : fma(-coupling, quick_reciprocal(pivot), alone);
    count += !signbit(pivot), coupling = link.coupling;
  }
  return count;
}
#else
INLINE void reduce(Matrix tall) {
  const int n = tall.columns;
  const Matrix m = {tall.cells, n, n, tall.pitch};
  if (tall.rows > n) {
    SERIAL(j, 0, n) clear_column(tall, j);
    sync_team();
    m.each([&](int i, int j) {
      if (i > j) m(i, j) = T();
    });
    sync_team();
  }
  SERIAL(j, 0, n - 1) clear_column(m, j), clear_column(m.part(1, n - 1).transposed(), j);
  sync_team();
}

INLINE Link link_of(Matrix m, int j) {
  return {squared(stretched(m(j, j), AGAIN)), j + 1 < m.columns ? squared(stretched(m(j, j + 1), AGAIN)) : 0};
}

// By the stationary qd transform, which keeps the relative accuracy of small values.
INLINE int count_up_to(Real x, const Link* links, int n) {
  int count = 0;
  const Real shift = -x * x;
  Real carried = shift;
  PIPELINED for (int j = 0; j < n; j++) {
    const Link link = links[j];
    const Real sum = link.diagonal + carried;
    const Real pivot = fabs(sum) < SMALLEST ? fma(-EPSILON, fabs(carried), -SMALLEST) : sum;
    count += pivot < 0;
    carried = fma(carried * quick_reciprocal(pivot), link.coupling, shift);
  }
  return count;
}
#endif

// The least number up to which there are more than `rank` values. It stays above `low`, and at most `high`.
INLINE Real search(int rank, const Link* links, int n) {
  Key low = key_of(LOWEST) - 1, high = key_of(BOUND), step = high - low;
  do {
    step = (step + GROUP) / (GROUP + 1);
    const Key ahead = step * (lane() + 1), point = ahead < high - low ? low + ahead : high;
    const u32 votes = __ballot_sync(~0u, count_up_to(value_of(point), links, n) <= rank);
    low += step * __popc(votes >> (threadIdx.x % 32 - lane()) & ~0u >> (32 - GROUP));
    high = step < high - low ? low + step : high;
  } while (step > 1);
  return value_of(high);
}

INLINE void factorize(const Task& task, Notes& notes) {
  const int n = task.columns();
  const Matrix m = task.in_first(task.rows(), n);
  task.load(m);
  bool finite;
  const Scaling back = normalize<EIGH>(m, finite).inverse();
  reduce(m);
  SPREAD(j, 0, n) notes.links[j] = link_of(m, j);
  sync_team();
  IN_STEP(j, 0, n) {
    const Real value = search(j >= n ? 0 : EIGH ? j : n - 1 - j, notes.links, n);
    if (j < n && !lane() && task.exists())
      task.a.values[task.number() * n + j] = value == LOWEST ? 0 : back(value / AGAIN);
  }
  task.store_one(task.a.status, finite ? 0 : NOT_FINITE);
}

#include "linalg/each_matrix.cuh"
