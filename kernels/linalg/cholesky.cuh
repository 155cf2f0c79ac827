// The lower Cholesky factor, from the lower triangle.
#include "linalg/team.cuh"

struct Notes {};

INLINE void factorize(const Task& task, Notes&) {
  const int n = task.rows();
  const Matrix m = task.in_first(n, n);
  task.load(m);
  bool failed = false;
  SERIAL(j, 0, n) {
    const Real pivot = real_part(m(j, j)), root = sqrt(pivot);
    failed |= !(pivot > 0);
    sync_team();
    SPREAD(i, j, n) m(i, j) = i == j ? cast<T>(root) : divided(m(i, j), root);
    sync_team();
    UNROLLED for (int i = j + 1 + lane(); i < n; i += GROUP) {
      const T factor = -m(i, j);
      const auto updated = [&](int c) { return add_product(m(i, c), factor, adjoint(m(c, j))); };
      rewrite<GROUPS>(&m(i, 0), m.pitch, j + 1 + group(), i + 1, updated);
    }
    sync_team();
  }
  task.store<ROWS, ROWS>(task.a.factors, n, n, [&](int i, int j) { return i >= j ? m(i, j) : T(); });
  task.store_one(task.a.status, failed);
}

#include "linalg/each_matrix.cuh"
