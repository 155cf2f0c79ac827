// The lower Cholesky factor, from the lower triangle.
#include "linalg/team.cuh"

struct Notes {};

INLINE void factorize(const Task& task, Notes&) {
  const int n = task.rows();
  const Matrix m = task.in_first(n, n);
  task.load(m);
  bool failed = false;
  SERIAL(j, 0, n) {
    if (leads()) {
      const Real pivot = real_part(m(j, j)), root = sqrt(pivot);
      failed |= !(pivot > 0);
      sync_warp();
      UNROLLED for (int i = j + member(); i < n; i += LEADERS)
        m(i, j) = i == j ? cast<T>(root) : divided(m(i, j), root);
    }
    sync_team();
    const Matrix later = m.part(j + 1, n - j - 1);
    subtract_outer<true>(later, j + 1, n, m.column(j), [&](int c) { return adjoint(m(j + 1 + c, j)); });
  }
  task.store<ROWS, ROWS>(task.a.factors, n, n, [&](int i, int j) { return i >= j ? m(i, j) : T(); });
  task.store_one(task.a.status, failed);
}

#include "linalg/each_matrix.cuh"
