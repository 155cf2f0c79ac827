// Gaussian elimination with LAPACK's partial pivoting: LU factors, solutions, inverses and determinants.
//
// It goes in Crout's order, where a thread finishes each element with one sum, and so stores it once.
// Right-hand sides stand beside their matrix in the first area. The including source defines ORDER, a bound on the
// pivots; which one of LU, SOLVE, INV, DET and SLOGDET is true; and for SOLVE, B_LIES.
#include "linalg/determinant.cuh"
#include "linalg/team.cuh"

struct Notes {
  int pivots[LU ? ORDER : 1];
};

// The row, from j on, whose element in column j is the largest. The leaders find it.
INLINE int pivot_row(Matrix m, int j) {
  ArgMax<Real> best = {-1, j};
  UNROLLED for (int i = j + member(); i < m.rows; i += LEADERS) best.add_later(size_of(m(i, j)), i);
#pragma unroll
  for (int distance = 1; distance < LEADERS; distance *= 2) best.merge(shuffled(best, distance));
  return best.position;
}

// The leaders exchange the rows.
INLINE void exchange_rows(Matrix m, int j, int other) {
  sync_warp();
  if constexpr (LANES == 1) {
    SERIAL(i, j + 1, m.rows) SERIAL(c, 0, m.columns) exchange_if(i == other, m(j, c), m(i, c));
  } else {
    UNROLLED for (int c = member(); c < m.columns; c += LEADERS) exchange_if(true, m(j, c), m(other, c));
  }
}

// What the leaders know: the first pivot that is zero, counted from one, and whether the exchanges are odd in number.
struct Outcome {
  int singular;
  bool odd;
};

INLINE Outcome decompose(Matrix m, int steps, Notes& notes) {
  Outcome outcome = {};
  SERIAL(j, 0, steps) {
    SPREAD(i, j, m.rows) m(i, j) = less_products(m(i, j), m, i, m, j, 0, j);
    sync_team();
    if (leads()) {
      const int row = pivot_row(m, j);
      exchange_rows(m, j, row);
      if (LU && !member()) notes.pivots[LU ? j : 0] = row + 1;
      outcome.odd ^= row != j;
    }
    sync_team();
    const T pivot = m(j, j), divisor = pivot == T() ? cast<T>(1) : pivot;
    if (pivot == T() && !outcome.singular) outcome.singular = j + 1;
    SPREAD(i, j + 1, m.rows) m(i, j) = m(i, j) / divisor;
    SPREAD(c, j + 1, m.columns) m(j, c) = less_products(m(j, c), m, j, m, c, 0, j);
    sync_team();
  }
  return outcome;
}

// The threads share out many right-hand sides, or else the rows.
INLINE void substitute_backwards(Matrix upper, Matrix sides) {
  const int n = upper.rows;
  if (LANES == 1 || sides.columns >= 8) {
    SPREAD(c, 0, sides.columns) SERIAL(step, 0, n) {
      const int j = n - 1 - step;
      sides(j, c) = less_products(sides(j, c), upper, j, sides, c, j + 1, n) / upper(j, j);
    }
    sync_team();
  } else {
    UNROLLED for (int j = n - 1; j >= 0; j--) {
      SPREAD(c, 0, sides.columns) sides(j, c) = sides(j, c) / upper(j, j);
      sync_team();
      SPREAD(i, 0, j) SERIAL(c, 0, sides.columns) sides(i, c) = add_product(sides(i, c), -upper(i, j), sides(j, c));
      sync_team();
    }
  }
}

INLINE void factorize(const Task& task, Notes& notes) {
  const Args& a = task.a;
  const int n = task.columns(), steps = task.rows() < n ? task.rows() : n;
  const Matrix whole = task.in_first(task.rows(), n + task.width()), m = whole.part(0, n);
  const Matrix sides = whole.part(n, task.width());
#if INV
  sides.each([&](int i, int j) { sides(i, j) = cast<T>(i == j); });
#endif
  task.load(m);
#if SOLVE
  task.load<ROWS, BREADTH, B_LIES>(sides, a.b, a.b_strides);
#endif
  const Outcome outcome = decompose(whole, steps, notes);
#if LU
  task.store<ROWS, COLUMNS>(a.factors, m);
  task.store<1, ORDER>(a.pivots, 1, steps, [&](int, int j) { return notes.pivots[j]; });
  task.store_one(a.status, outcome.singular);
#elif SOLVE || INV
  substitute_backwards(m, sides);
  task.store<ROWS, BREADTH>(a.solutions, sides);
  task.store_one(a.status, outcome.singular != 0);
#else
  LongProduct product = LongProduct::of(m(0, 0));
  SERIAL(j, 1, n) product.merge(LongProduct::of(m(j, j)));
  if (task.exists() && !member()) store_determinant(a, task.number(), product, outcome.odd, outcome.singular);
#endif
}

#include "linalg/each_matrix.cuh"
