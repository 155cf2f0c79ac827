// The eigenvalues, and with VECTORS the eigenvectors, of a Hermitian matrix, by Jacobi's method.
//
// A round rotates all its pairs at once. One thread turns the four elements that two pairs share. Only the lower
// triangle is kept, in the first area, and the vectors are in the second. ORDER is a bound on the rows.
#include "linalg/rotations.cuh"

// The diagonal takes a correction in every round, so a team, which has many rounds, keeps it in double precision.
#if LANES == 1
typedef Real Diagonal;
#else
typedef f64 Diagonal;
#endif

struct Notes {
  Diagonal diagonal[ORDER];
  Rotation rotations[(ORDER + 1) / 2];
};

struct Hermitian {
  Matrix lower;
  INLINE bool has(int i, int j) const { return i < lower.rows && j < lower.rows; }
  INLINE T& cell(int i, int j) const { return lower(i > j ? i : j, i > j ? j : i); }
  INLINE T get(int i, int j) const { return !has(i, j) ? T() : i > j ? cell(i, j) : adjoint(cell(i, j)); }
  INLINE void set(int i, int j, T x) const {
    if (has(i, j)) cell(i, j) = i > j ? x : adjoint(x);
  }
};

// Chooses the rotations of a round, and says whether one of this thread's calls for another sweep.
INLINE bool choose_rotations(Hermitian m, int round, bool active, Notes& notes) {
  const int n = m.lower.rows;
  bool unsettled = false;
  SPREAD(number, 0, (n + 1) / 2) {
    const Pair pair(number, round, n);
    notes.rotations[number] = {};
    if (pair.q >= n) continue;
    Diagonal &first = notes.diagonal[pair.p], &second = notes.diagonal[pair.q];
    const T x = m.get(pair.p, pair.q);
    const Real noise = fma(EPSILON * EPSILON / 4, fabs(Real(first * second)), NEGLIGIBLE * NEGLIGIBLE);
    if (!active || squared(x) <= noise) continue;
    Real shift;
    const Rotation rotation = notes.rotations[number] = annihilate(x, second - first, shift);
    first -= shift, second += shift;
    m.set(pair.p, pair.q, T());
    unsettled |= squared(rotation.sine) > SETTLED;
  }
  sync_team();
  return unsettled;
}

INLINE void rotate(Hermitian m, Matrix vectors, int round, const Notes& notes) {
  const int n = m.lower.rows, pairs = (n + 1) / 2;
  // Going round the pairs by each distance up to half of them meets every two once.
  ACROSS(distance, 1, pairs / 2 + 1) {
    UNROLLED for (int down = lane(); down < (2 * distance == pairs ? distance : pairs); down += GROUP) {
      const int across = down + distance - (down + distance >= pairs ? pairs : 0);
      const Pair rows(down, round, n), columns(across, round, n);
      const Rotation left = notes.rotations[down].for_rows(), right = notes.rotations[across];
      T w = m.get(rows.p, columns.p), x = m.get(rows.p, columns.q);
      T y = m.get(rows.q, columns.p), z = m.get(rows.q, columns.q);
      if (LANES > 1 || columns.q < n) right.turn(w, x), right.turn(y, z);
      if (LANES > 1 || rows.q < n) left.turn(w, y), left.turn(x, z);
      m.set(rows.p, columns.p, w), m.set(rows.p, columns.q, x);
      m.set(rows.q, columns.p, y), m.set(rows.q, columns.q, z);
    }
  }
  if (VECTORS) ACROSS(number, n % 2, pairs) {
    const Pair pair(number, round, n);
    const Rotation rotation = notes.rotations[number];
    UNROLLED for (int i = lane(); i < n; i += GROUP) rotation.turn(vectors(i, pair.p), vectors(i, pair.q));
  }
  sync_team();
}

INLINE void factorize(const Task& task, Notes& notes) {
  const Args& a = task.a;
  const int n = task.rows();
  const Matrix lower = task.in_first(n, n), vectors = task.in_second(n, n);
  task.load(lower);
  bool finite, active = true;
  const Scaling back = normalize<true>(lower, finite).inverse();
  SPREAD(i, 0, n) notes.diagonal[i] = real_part(lower(i, i));
  if (VECTORS) vectors.each([&](int i, int j) { vectors(i, j) = cast<T>(i == j); });
  sync_team();
#pragma unroll 1
  for (int sweep = 0; sweep < MOST_SWEEPS && in_some_team(active); sweep++) {
    bool unsettled = false;
    SERIAL(round, 0, Pair::rounds(n)) {
      unsettled |= choose_rotations({lower}, round, active, notes);
      rotate({lower}, vectors, round, notes);
    }
    active = in_team(unsettled);
  }
  sort_columns<false>(notes.diagonal, n, vectors);
  task.store<1, ROWS>(a.values, 1, n, [&](int, int j) { return back(Real(notes.diagonal[j])); });
#if VECTORS
  task.store<ROWS, ROWS>(a.vectors, vectors);
#endif
  task.store_one(a.status, !finite ? NOT_FINITE : active ? NOT_CONVERGED : 0);
}

#include "linalg/each_matrix.cuh"
