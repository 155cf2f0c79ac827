// The eigenvalues and eigenvectors of a Hermitian matrix, by the implicit QR iteration on its tridiagonal form.
//
// One thread chases each bulge down the diagonal and notes its rotations. Every thread then applies them to a row of
// the vectors. The matrix lies one column further on than they do. ORDER is a bound on the rows.
#include "linalg/reflectors.cuh"
#include "linalg/scaling.cuh"

constexpr int MOST_CHASES = 30 * ORDER;

struct __align__(2 * sizeof(Real)) Givens {
  Real cosine, sine;
};

struct Notes {
  T scales[ORDER];
  Real diagonal[ORDER], beside[ORDER];
  Givens rotations[ORDER];
  u8 by_rank[ORDER];
  // The first and the last row of the latest chase. The last is zero when the matrix is diagonal.
  int top, bottom;
};

INLINE bool is_coupled(const Notes& notes, int i) {
  return fabs(notes.beside[i]) > fma(EPSILON / 4, fabs(notes.diagonal[i]) + fabs(notes.diagonal[i + 1]), NEGLIGIBLE);
}

// One step, with Wilkinson's shift, on the last block that is not yet diagonal.
INLINE void chase(Notes& notes) {
  Real *d = notes.diagonal, *e = notes.beside;
  int bottom = notes.bottom;
  while (bottom && !is_coupled(notes, bottom - 1)) bottom--;
  int top = 0;
  PIPELINED for (int i = 0; i < bottom; i++) top = is_coupled(notes, i) ? top : i + 1;
  notes.top = top, notes.bottom = bottom;
  if (!bottom) return;
  if (top) e[top - 1] = 0;
  const Real gap = (d[bottom - 1] - d[bottom]) / 2, square = e[bottom - 1] * e[bottom - 1];
  const Real shift = d[bottom] - square / (gap + copysign(sqrt(fma(gap, gap, square)), gap));
  Real own = d[top], coupling = e[top], x = own - shift, bulge = coupling;
  UNROLLED for (int i = top; i < bottom; i++) {
    const Real next = d[i + 1], further = e[i + 1], sum = fma(x, x, bulge * bulge), rough = rsqrt(sum);
    const Real inverse = fma(fma(-sum * rough, rough, Real(1)), rough / 2, rough);
    const bool turns = sum > NEGLIGIBLE * NEGLIGIBLE * NEGLIGIBLE * NEGLIGIBLE;
    const Real c = turns ? x * inverse : 1, s = turns ? bulge * inverse : 0;
    const Real mixed = fma(next - own, s, 2 * coupling * c);
    if (i > top) e[i - 1] = turns ? sum * inverse : x;
    notes.rotations[i] = {c, s};
    d[i] = fma(s, mixed, own), own = fma(-s, mixed, next);
    x = fma(c, mixed, -coupling), bulge = s * further, coupling = c * further;
  }
  d[bottom] = own, e[bottom - 1] = x;
}

INLINE void rotate_rows(Matrix v, int top, int bottom, const Givens* rotations) {
  SPREAD(i, 0, v.rows) {
    T carried = v(i, top), next = v(i, top + 1);
    PIPELINED for (int j = top; j < bottom; j++) {
      const Givens g = rotations[j];
      const T y = next;
      next = v(i, j + 2);
      v(i, j) = add_stretched(stretched(carried, g.cosine), y, g.sine);
      carried = add_stretched(stretched(y, g.cosine), carried, -g.sine);
    }
    v(i, bottom) = carried;
  }
}

INLINE void factorize(const Task& task, Notes& notes) {
  const int n = task.rows();
  const Matrix v = task.in_first(n, n), m = v.part(1, n);
  task.load(m);
  bool finite;
  const Scaling back = normalize<true>(m, finite).inverse();
  tridiagonalize(m, notes.scales);
  SPREAD(j, 0, n) notes.diagonal[j] = real_part(m(j, j)), notes.beside[j] = j + 1 < n ? real_part(m(j + 1, j)) : 0;
  if (!member()) notes.bottom = n - 1;
  sync_team();
  SPREAD(j, 0, n) v(j, 0) = v(0, j) = cast<T>(!j);
  if (n > 1) expand({&m(1, 0), n - 1, n - 1, m.pitch}, n - 1, notes.scales);
  bool active = true;
  UNROLLED for (int count = 0; count < MOST_CHASES && in_some_team(active); count++) {
    if (!member()) chase(notes);
    sync_team();
    active = notes.bottom > 0;
    if (active) rotate_rows(v, notes.top, notes.bottom, notes.rotations);
    sync_team();
  }
  SPREAD(j, 0, n) notes.by_rank[rank_among<false>(notes.diagonal, n, j)] = j;
  sync_team();
  task.store<1, ROWS>(task.a.values, 1, n, [&](int, int j) { return back(notes.diagonal[notes.by_rank[j]]); });
  task.store<ROWS, ROWS>(task.a.vectors, n, n, [&](int i, int j) { return v(i, notes.by_rank[j]); });
  task.store_one(task.a.status, !finite ? NOT_FINITE : active ? NOT_CONVERGED : 0);
}

#include "linalg/each_matrix.cuh"
