// Householder's reflectors, in LAPACK's conventions, on a team's matrix.
//
// The including source defines KEPT, and whether a column is too TALL for a group to keep whole.
#pragma once
#include "linalg/team.cuh"

// What a lane keeps in registers of a column's rows from `first` to `last`. Past those it has zeros.
struct Kept {
  T at[KEPT];
  static INLINE bool has(int k, int first, int last) { return k * GROUP < last - first - lane(); }
  static INLINE Kept of(Matrix m, int j, int first, int last) {
    Kept kept;
    EACH(k, KEPT) kept.at[k] = has(k, first, last) ? m(first + lane() + k * GROUP, j) : T();
    return kept;
  }
  template <class Function> INLINE Kept mapped(Function function) const {
    Kept kept;
    EACH(k, KEPT) kept.at[k] = function(at[k]);
    return kept;
  }
};
// A single thread leaves out the zeros, and a team's loops go on from the kept rows.
#define EACH_KEPT(k, first, last) EACH(k, KEPT) if (LANES > 1 || Kept::has(k, first, last))
#define BEYOND_KEPT(i, first, last) if (TALL) DOWN(i, (first) + KEPT * GROUP, last)

// The first of some elements, the others, and the sum of their squares, after each has been multiplied by `unit`. That
// is one, unless squares would overflow or underflow.
struct Measure {
  T head;
  Kept others;
  Real rest, unit, inverse_unit;
  INLINE Real total() const { return add_square(rest, head); }
  INLINE void add_up(Matrix m, int j, int first, int last) {
    rest = 0;
    EACH_KEPT(k, first, last) if (LANES > 1 || k) rest = add_square(rest, others.at[k]);
    BEYOND_KEPT(i, first, last) rest = add_square(rest, stretched(m(i, j), unit));
    rest = sum_over_group(rest);
  }
};

// Of column j from row `first` to `last`, which a group shares.
INLINE Measure measure(Matrix m, int j, int first, int last) {
  constexpr Real LEAST = SINGLE ? 0x1p-80 : 0x1p-900, MOST = SINGLE ? 0x1p120 : 0x1p1000;
  constexpr Real UP = SINGLE ? 0x1p100 : 0x1p600, DOWNWARDS = SINGLE ? 0x1p-80 : 0x1p-600;
  Measure x = {first < last ? m(first, j) : T(), Kept::of(m, j, first, last), 0, 1, 1};
  if (!lane()) x.others.at[0] = T();
  x.add_up(m, j, first, last);
  const bool tiny = x.total() < LEAST && first < last, huge = x.total() > MOST;
  if (in_warp(tiny || huge)) {
    x.unit = tiny ? UP : huge ? DOWNWARDS : 1, x.inverse_unit = tiny ? 1 / UP : huge ? 1 / DOWNWARDS : 1;
    x.head = stretched(x.head, x.unit), x.others = x.others.mapped([&](T y) { return stretched(y, x.unit); });
    x.add_up(m, j, first, last);
  }
  return x;
}

// Whether this thread's warp takes any of the columns after j.
INLINE bool has_later_columns(Matrix m, int j) { return LANES <= 32 || j + 1 + member() / 32 * 32 / GROUP < m.columns; }

// Multiplies the columns after j by 1 - scale * v * adjoint(v), where v starts with a one in row j. `tail(i)` gives
// the elements of v that are not kept.
template <class Tail> INLINE void reflect_later_columns(Matrix m, int j, T scale, Kept v, Tail tail) {
  if (!lane()) v.at[0] = cast<T>(1);
  IN_STEP(c, j + 1, m.columns) {
    const int bottom = c < m.columns ? m.rows : 0;
    const Kept x = Kept::of(m, c, j, bottom);
    T dot = {};
    EACH_KEPT(k, j, bottom) dot = add_product(dot, adjoint(v.at[k]), x.at[k]);
    BEYOND_KEPT(i, j, bottom) dot = add_product(dot, adjoint(tail(i)), m(i, c));
    const T step = -(scale * sum_over_group(dot));
    EACH(k, KEPT) if (Kept::has(k, j, bottom)) m(j + lane() + k * GROUP, c) = add_product(x.at[k], step, v.at[k]);
    BEYOND_KEPT(i, j, bottom) m(i, c) = add_product(m(i, c), step, tail(i));
  }
}

// Applies the adjoint of the reflector that makes column j real in row j and zero below, and for a SIMILARITY the
// reflector itself from the right. Each group works it out for itself, which saves passing it on. The first group then
// stores its tail in that column, with no barrier after, and gets its scale.
template <bool SIMILARITY = false> INLINE T clear_column(Matrix m, int j) {
  T scale = {}, inverse = {}, head = {};
  Real unit = 1;
  Kept v = {};
  const auto tail = [&](int i) { return stretched(m(i, j), unit) * inverse; };
  if (leads() || has_later_columns(m, j)) {
    const Measure x = measure(m, j, j, m.rows);
    const bool needed = x.rest != 0 || imaginary_part(x.head) != 0;
    const Real rough = rsqrt(x.total()), image = -copysign(refined_root(x.total(), rough), real_part(x.head));
    const T gap = x.head - cast<T>(image);
    const Real below = is_complex<T> ? squared(gap) : real_part(gap);
    const Real reciprocal = refined_quotient(Real(1), below, quick_reciprocal(below));
    inverse = !needed ? T() : is_complex<T> ? stretched(adjoint(gap), reciprocal) : cast<T>(reciprocal);
    scale = needed ? refined_quotient(-gap, image, copysign(rough, image)) : T();
    head = stretched(needed ? cast<T>(image) : x.head, x.inverse_unit), unit = x.unit;
    v = x.others.mapped([&](T y) { return y * inverse; });
    reflect_later_columns(m, j, adjoint(scale), v, tail);
  }
  sync_team();
  if constexpr (SIMILARITY) {
    // `m` is a square without its first row. This is that square without its first column, transposed.
    const Matrix across = {m.column(1) - 1, m.rows, m.columns, 1, m.pitch};
    const Kept conjugate = v.mapped([](T y) { return adjoint(y); });
    reflect_later_columns(across, j, scale, conjugate, [&](int i) { return adjoint(tail(i)); });
    sync_team();
  }
  if (!group()) {
    EACH(k, KEPT) if (Kept::has(k, j, m.rows)) m(j + lane() + k * GROUP, j) = k || lane() ? v.at[k] : head;
    BEYOND_KEPT(i, j, m.rows) m(i, j) = tail(i);
  }
  return scale;
}

// Leaves R, whose diagonal is real, above the reflectors.
INLINE void triangularize(Matrix m, T* scales) {
  SERIAL(j, 0, m.rows < m.columns ? m.rows : m.columns) {
    const T scale = clear_column(m, j);
    if (!member()) scales[j] = scale;
  }
  sync_team();
}

// Makes a Hermitian matrix, given by its lower triangle, real and tridiagonal. The reflectors lie below that band, and
// any `scales` get theirs.
INLINE void tridiagonalize(Matrix m, T* scales) {
  m.each([&](int i, int j) {
    if (i < j) m(i, j) = adjoint(m(j, i));
  });
  sync_team();
  SERIAL(j, 0, m.rows - 1) {
    const T scale = clear_column<true>({&m(1, 0), m.rows - 1, m.columns, m.pitch}, j);
    if (scales && !member()) scales[j] = scale;
  }
  sync_team();
}

// Turns the reflectors in the first `count` columns into the first columns of their product.
INLINE void expand(Matrix m, int count, const T* scales) {
  const Matrix beyond = m.part(count, m.columns - count);
  beyond.each([&](int i, int j) { beyond(i, j) = cast<T>(i == count + j); });
  sync_team();
  SERIAL(step, 0, count) {
    const int j = count - 1 - step;
    const T scale = scales[j];
    reflect_later_columns(m, j, scale, Kept::of(m, j, j, m.rows), [&](int i) { return m(i, j); });
    sync_team();
    SPREAD(i, 0, m.rows) m(i, j) = i == j ? cast<T>(1) - scale : i > j ? -(scale * m(i, j)) : T();
    sync_team();
  }
}
