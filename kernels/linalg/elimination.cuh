// Gaussian elimination with partial pivoting, as LAPACK does it: LU factors, solutions, inverses and determinants.
//
// Right-hand sides stand beside their matrix in the first area. The including source defines ORDER, a bound on the
// pivots; which one of LU, SOLVE, INV, DET and SLOGDET is true; and for SOLVE, B_LIES.
#include "linalg/determinant.cuh"
#include "linalg/team.cuh"

struct Notes {
  int pivots[LU ? ORDER : 1];
};

// Subtracts from the rows from `top` to `bottom` of `m` their `factors` times its row j.
INLINE void eliminate(Matrix m, int j, const T* factors, int top, int bottom) {
  UNROLLED for (int i = top + lane(); i < bottom; i += GROUP) {
    const T factor = -factors[i];
    rewrite<GROUPS>(&m(i, 0), m.pitch, group(), m.columns, [&](int c) { return add_product(m(i, c), factor, m(j, c)); });
  }
  sync_team();
}

// The row, from j on, whose element in column j is the largest. Every group finds it for itself.
INLINE int pivot_row(Matrix m, int j) {
  ArgMax<Real> best = {-1, j};
  DOWN(i, j, m.rows) best.add_later(size_of(m(i, j)), i);
#pragma unroll
  for (int distance = 1; distance < GROUP; distance *= 2) best.merge(shuffled(best, distance));
  sync_team();
  return best.position;
}

INLINE void exchange_rows(Matrix m, int j, int other) {
  if constexpr (LANES == 1) {
    SERIAL(i, j + 1, m.rows) SERIAL(c, 0, m.columns) exchange_if(i == other, m(j, c), m(i, c));
  } else {
    SPREAD(c, 0, m.columns) exchange_if(true, m(j, c), m(other, c));
  }
  sync_team();
}

struct Outcome {
  // The first pivot that is zero, counted from one, and whether the exchanges of rows are odd in number.
  int singular;
  bool odd;
};

INLINE Outcome decompose(Matrix m, int steps, Notes& notes) {
  Outcome outcome = {};
  SERIAL(j, 0, steps) {
    const int row = pivot_row(m, j);
    exchange_rows(m, j, row);
    if (LU && !member()) notes.pivots[LU ? j : 0] = row + 1;
    outcome.odd ^= row != j;
    const T pivot = m(j, j);
    if (pivot == T() && !outcome.singular) outcome.singular = j + 1;
    SPREAD(i, j + 1, m.rows) m(i, j) = m(i, j) / (pivot == T() ? cast<T>(1) : pivot);
    sync_team();
    eliminate(m.part(j + 1, m.columns - j - 1), j, m.column(j), j + 1, m.rows);
  }
  return outcome;
}

INLINE void substitute_backwards(Matrix upper, Matrix sides) {
  SERIAL(step, 0, upper.rows) {
    const int j = upper.rows - 1 - step;
    SPREAD(c, 0, sides.columns) sides(j, c) = sides(j, c) / upper(j, j);
    sync_team();
    eliminate(sides, j, upper.column(j), 0, j);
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
