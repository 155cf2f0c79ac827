// Gaussian elimination with partial pivoting, as LAPACK does it: LU factors, solutions, inverses and determinants.
//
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
  sync_warp();
}

// What the leaders know: the first pivot that is zero, counted from one, and whether the exchanges are odd in number.
struct Outcome {
  int singular;
  bool odd;
};

INLINE Outcome decompose(Matrix m, int steps, Notes& notes) {
  Outcome outcome = {};
  SERIAL(j, 0, steps) {
    if (leads()) {
      const int row = pivot_row(m, j);
      exchange_rows(m, j, row);
      if (LU && !member()) notes.pivots[LU ? j : 0] = row + 1;
      outcome.odd ^= row != j;
      const T pivot = m(j, j), divisor = pivot == T() ? cast<T>(1) : pivot;
      if (pivot == T() && !outcome.singular) outcome.singular = j + 1;
      UNROLLED for (int i = j + 1 + member(); i < m.rows; i += LEADERS) m(i, j) = m(i, j) / divisor;
    }
    sync_team();
    const Matrix later = m.part(j + 1, m.columns - j - 1);
    subtract_outer<false>(later, j + 1, m.rows, m.column(j), [&](int c) { return later(j, c); });
  }
  return outcome;
}

INLINE void substitute_backwards(Matrix upper, Matrix sides) {
  SERIAL(step, 0, upper.rows) {
    const int j = upper.rows - 1 - step;
    SPREAD(c, 0, sides.columns) sides(j, c) = sides(j, c) / upper(j, j);
    sync_team();
    subtract_outer<false>(sides, 0, j, upper.column(j), [&](int c) { return sides(j, c); });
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
