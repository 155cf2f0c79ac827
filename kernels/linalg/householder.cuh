// Householder's QR, packed as LAPACK packs it; or with REFLECT, the columns of Q from such reflectors.
//
// The including source defines ORDER, a bound on the reflectors, and for REFLECT, B_LIES.
#include "linalg/reflectors.cuh"

struct Notes {
  T scales[ORDER];
};

INLINE void factorize(const Task& task, Notes& notes) {
  const Args& a = task.a;
  const Matrix m = task.in_first(task.rows(), task.columns());
  task.load(m);
#if REFLECT
  task.load<1, BREADTH, B_LIES>({notes.scales, 1, task.width(), 1}, a.b, a.b_strides);
  expand(m, task.width(), notes.scales);
#else
  triangularize(m, notes.scales);
  task.store<1, ORDER>(a.scales, {notes.scales, 1, m.rows < m.columns ? m.rows : m.columns, 1});
#endif
  task.store<ROWS, COLUMNS>(a.factors, m);
  task.store_one(a.status, 0);
}

#include "linalg/each_matrix.cuh"
