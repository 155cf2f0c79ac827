// The lower Cholesky factor, from the lower triangle. A thread takes a row, and finishes each element with one sum.
#include "linalg/team.cuh"

struct Notes {};

INLINE void factorize(const Task& task, Notes&) {
  const int n = task.rows();
  const Matrix m = task.in_first(n, n);
  task.load(m);
  bool failed = false;
  SERIAL(j, 0, n) {
    SPREAD(i, j, n) m(i, j) = less_products<true>(m(i, j), m, i, m.transposed(), j, 0, j);
    sync_team();
    const Real pivot = real_part(m(j, j)), root = sqrt(pivot);
    failed |= !(pivot > 0);
    sync_team();
    SPREAD(i, j, n) m(i, j) = i == j ? cast<T>(root) : divided(m(i, j), root);
    sync_team();
  }
  task.store<ROWS, ROWS>(task.a.factors, n, n, [&](int i, int j) { return i >= j ? m(i, j) : T(); });
  task.store_one(task.a.status, failed);
}

#include "linalg/each_matrix.cuh"
