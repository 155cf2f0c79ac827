// The singular values, and with VECTORS the singular vectors, of a matrix A that is not wide, by one-sided Jacobi.
//
// A, in the second area, is first reduced to R by Householder's QR. The columns of R's adjoint, in the first area, are
// then rotated until they are orthogonal, which takes fewer sweeps than A's own would. Their lengths are the values and
// their directions are V. No rotation is accumulated: U is the Q of A times V, so it is orthogonal at any rank.
// ORDER is a bound on the columns.
#include "linalg/reflectors.cuh"
#include "linalg/rotations.cuh"

// A group holds two columns in registers, with so many elements of each in a lane. The columns are padded with zeros.
constexpr int HELD = (ORDER + GROUP - 1) / GROUP;

struct Notes {
  T scales[ORDER];
  Real values[ORDER];
  int ranks[ORDER];
};

INLINE void measure_columns(Matrix m, Notes& notes) {
  IN_STEP(j, 0, m.columns) {
    const Measure column = measure(m, j, 0, j < m.columns ? m.rows : 0);
    if (j < m.columns && !lane()) notes.values[j] = sqrt(column.total()) * column.inverse_unit;
  }
  sync_team();
}

// Ranks the columns from the longest down. In another order, columns of very different lengths take many more sweeps.
INLINE void rank_columns(Matrix m, Notes& notes) {
  measure_columns(m, notes);
  SPREAD(j, 0, m.columns) notes.ranks[j] = rank_among<true>(notes.values, m.columns, j);
  sync_team();
}

// A sweep calls for another if it has met both columns that overlap by more than rounding error, and a large angle.
struct Sweep {
  bool overlapping, unsettled;
};

// Makes two columns orthogonal, if they are `wanted`.
INLINE void orthogonalize(T* first, T* second, bool wanted, Sweep& sweep) {
  T x[HELD], y[HELD], dot = {};
  Real xx = 0, yy = 0;
  EACH(k, HELD) x[k] = wanted ? first[k * GROUP + lane()] : T(), y[k] = wanted ? second[k * GROUP + lane()] : T();
  EACH(k, HELD) xx = add_square(xx, x[k]), yy = add_square(yy, y[k]), dot = add_product(dot, adjoint(x[k]), y[k]);
  xx = sum_over_group(xx), yy = sum_over_group(yy), dot = sum_over_group(dot);
  constexpr Real FLOOR = NEGLIGIBLE * NEGLIGIBLE * NEGLIGIBLE * NEGLIGIBLE;
  const Real overlap = squared(dot), most = xx * yy, noise = fma(EPSILON * EPSILON / 4, most, FLOOR);
  if (overlap <= noise) return;
  Real shift;
  const Rotation rotation = annihilate(dot, yy - xx, shift);
  EACH(k, HELD) rotation.turn(x[k], y[k]), first[k * GROUP + lane()] = x[k], second[k * GROUP + lane()] = y[k];
  sweep.overlapping |= overlap > 32 * noise;
  sweep.unsettled |= squared(rotation.sine) > SETTLED || overlap > SETTLED * most;
}

// Says whether the columns became orthogonal.
INLINE bool sweep_columns(Matrix m) {
  const int n = m.columns, pairs = (n + 1) / 2;
  bool active = true;
#pragma unroll 1
  for (int sweep = 0; sweep < MOST_SWEEPS && in_some_team(active); sweep++) {
    Sweep found = {};
    SERIAL(round, 0, Pair::rounds(n)) {
      IN_STEP(number, n % 2, pairs) {
        const Pair pair(number, round, n);
        orthogonalize(m.column(pair.p), m.column(pair.q), active && number < pairs, found);
      }
      sync_team();
    }
    const bool overlapping = in_team(found.overlapping);
    active = in_team(found.unsettled) && overlapping;
  }
  return !active;
}

// Fills `m` with orthonormal columns that point where its first `count` did, which are orthogonal but for rounding.
INLINE void orthonormalize(Matrix m, int count, Notes& notes) {
  triangularize(m.part(0, count), notes.scales);
  SPREAD(j, 0, count) notes.values[j] = copysign(Real(1), real_part(m(j, j)));
  expand(m, count, notes.scales);
  m.part(0, count).each([&](int i, int j) { m(i, j) = stretched(m(i, j), notes.values[j]); });
}

INLINE void factorize(const Task& task, Notes& notes) {
  const Args& a = task.a;
  const int n = task.columns();
  const Matrix tall = task.in_second(task.rows(), n), padded = task.in_first(HELD * GROUP, n), v = task.in_first(n, n);
  task.load(tall);
  bool finite;
  const Scaling scaling = normalize<false>(tall, finite);
  const auto original = [&](int i, int j) { return finite ? scaling(task.element(a.a, a.a_strides, i, j)) : T(); };
  const auto place = [&](int j) { return LANES == 1 ? j : notes.ranks[j]; };
  if constexpr (LANES > 1) {
    rank_columns(tall, notes);
    each_pair<4>(tall.rows, n, [&](int i, int j) { tall(i, place(j)) = original(i, j); });
    sync_team();
  }
  triangularize(tall, notes.scales);
  padded.each([&](int i, int j) { padded(i, j) = j <= i && i < n ? adjoint(tall(j, i)) : T(); });
  sync_team();
  const bool converged = sweep_columns(padded);
  measure_columns(v, notes);
  sort_columns<true>(notes.values, n, v);
  task.store<1, COLUMNS>(a.values, 1, n, [&](int, int j) { return scaling.inverse()(notes.values[j]); });
  task.store_one(a.status, !finite ? NOT_FINITE : converged ? 0 : NOT_CONVERGED);
#if VECTORS
  // A column as short as rounding error may have no direction, or have been passed over.
  const bool deficient = notes.values[n - 1] <= EPSILON * notes.values[0];
  const Matrix u = task.in_second(tall.rows, task.width());
  sync_team();
  // V and then U. As a loop, this compiles `orthonormalize` once.
  SERIAL(is_u, 0, 2) {
    if (is_u) {
      each_pair(tall.rows, n, [&](int i, int j) {
        T sum = {};
        PIPELINED for (int k = 0; k < n; k++) sum = add_product(sum, original(i, k), v(place(k), j));
        u(i, j) = sum;
      });
      sync_team();
    }
    if (is_u || in_some_team(deficient)) orthonormalize(is_u ? u : v, n, notes);
    else v.each([&](int i, int j) { v(i, j) = divided(v(i, j), notes.values[j]); });
    sync_team();
  }
  task.store<COLUMNS, COLUMNS>(a.vh, n, n, [&](int i, int j) { return adjoint(v(place(j), i)); });
  task.store<ROWS, BREADTH>(a.u, u);
#endif
}

#include "linalg/each_matrix.cuh"
