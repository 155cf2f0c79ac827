// Householder's reflectors, in LAPACK's conventions, on a team's matrix.
//
// The including source defines KEPT, and whether a column is too TALL for a group to keep whole.
#pragma once
#include "linalg/team.cuh"

// The first of some elements and the sum of the squares of the rest, after each has been multiplied by `unit`. That is
// one, unless squares would overflow or underflow.
struct Measure {
  T head;
  Real rest, unit, inverse_unit;
  INLINE Real length() const { return sqrt(add_square(rest, head)); }
};

// Those of column j from row `first` to `last`, which a group shares.
INLINE Measure measure(Matrix m, int j, int first, int last) {
  constexpr Real LEAST = SINGLE ? 0x1p-80 : 0x1p-900, MOST = SINGLE ? 0x1p120 : 0x1p1000;
  constexpr Real UP = SINGLE ? 0x1p100 : 0x1p600, DOWNWARDS = SINGLE ? 0x1p-80 : 0x1p-600;
  const T head = first < last ? m(first, j) : T();
  const auto below = [&](int i) { return i > first && i < last ? m(i, j) : T(); };
  Real rest = 0;
  EACH(k, KEPT) if (LANES > 1 || (k && first + k < last)) rest = add_square(rest, below(first + lane() + k * GROUP));
  if (TALL) DOWN(i, first + KEPT * GROUP, last) rest = add_square(rest, m(i, j));
  rest = sum_over_group(rest);
  const Real total = add_square(rest, head);
  const bool tiny = total < LEAST && first < last, huge = total > MOST;
  if (!in_warp(tiny || huge)) return {head, rest, 1, 1};
  const Real unit = tiny ? UP : huge ? DOWNWARDS : 1;
  rest = 0;
  UNROLLED for (int i = first + 1 + lane(); i < last; i += GROUP) rest = add_square(rest, stretched(m(i, j), unit));
  return {stretched(head, unit), sum_over_group(rest), unit, tiny ? 1 / UP : huge ? 1 / DOWNWARDS : 1};
}

// Whether this thread's warp takes any of the columns after j.
INLINE bool has_later_columns(Matrix m, int j) { return LANES <= 32 || j + 1 + threadIdx.x / 32 * 32 / GROUP < m.columns; }

// Multiplies the columns after j by 1 - scale * v * adjoint(v), where v is 1 in row j and `tail(i)` below it.
// A lane keeps its first KEPT elements of v and of a column in registers.
template <class Tail> INLINE void reflect_later_columns(Matrix m, int j, T scale, Tail tail) {
  if (!has_later_columns(m, j)) return;
  const int first = j + lane(), beyond = first + KEPT * GROUP;
  T v[KEPT], x[KEPT];
  EACH(k, KEPT) v[k] = !k && !lane() ? cast<T>(1) : first + k * GROUP < m.rows ? tail(first + k * GROUP) : T();
  IN_STEP(c, j + 1, m.columns) {
    const int bottom = c < m.columns ? m.rows : 0;
    T dot = {};
    EACH(k, KEPT) x[k] = first + k * GROUP < bottom ? m(first + k * GROUP, c) : T();
    EACH(k, KEPT) if (LANES > 1 || first + k < bottom) dot = add_product(dot, adjoint(v[k]), x[k]);
    if (TALL) PIPELINED for (int i = beyond; i < bottom; i += GROUP) dot = add_product(dot, adjoint(tail(i)), m(i, c));
    const T step = -(scale * sum_over_group(dot));
    EACH(k, KEPT) if (first + k * GROUP < bottom) m(first + k * GROUP, c) = add_product(x[k], step, v[k]);
    if (TALL) UNROLLED for (int i = beyond; i < bottom; i += GROUP) m(i, c) = add_product(m(i, c), step, tail(i));
  }
}

// Applies the adjoint of the reflector that makes column j real in row j and zero below, and for a SIMILARITY the
// reflector itself from the right. Each group works it out for itself, which saves passing it on. The leaders then
// store its tail in that column, with no barrier after, and get its scale.
template <bool SIMILARITY = false> INLINE T clear_column(Matrix m, int j) {
  const Measure x = leads() || has_later_columns(m, j) ? measure(m, j, j, m.rows) : Measure{};
  const bool done = x.rest == 0 && imaginary_part(x.head) == 0;
  T scale = {}, inverse = {};
  Real image = 0;
  if (!done) {
    image = -copysign(x.length(), real_part(x.head));
    const T gap = x.head - cast<T>(image);
    inverse = is_complex<T> ? stretched(adjoint(gap), 1 / squared(gap)) : cast<T>(1 / real_part(gap));
    scale = divided(-gap, image);
  }
  const auto tail = [&](int i) { return stretched(m(i, j), x.unit) * inverse; };
  reflect_later_columns(m, j, adjoint(scale), tail);
  sync_team();
  if constexpr (SIMILARITY) {
    // `m` is a square without its first row. This is that square without its first column, transposed.
    const Matrix across = {m.column(1) - 1, m.rows, m.columns, 1, m.pitch};
    reflect_later_columns(across, j, scale, [&](int i) { return adjoint(tail(i)); });
    sync_team();
  }
  if (leads() && !done)
    UNROLLED for (int i = j + member(); i < m.rows; i += LEADERS) m(i, j) = i == j ? cast<T>(image * x.inverse_unit) : tail(i);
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
    reflect_later_columns(m, j, scale, [&](int i) { return m(i, j); });
    sync_team();
    SPREAD(i, 0, m.rows) m(i, j) = i == j ? cast<T>(1) - scale : i > j ? -(scale * m(i, j)) : T();
    sync_team();
  }
}
