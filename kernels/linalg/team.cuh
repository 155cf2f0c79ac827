// The LANES threads that factorise one matrix, and the loops that share out its elements.
//
// A team is one thread, part of a warp, or a block. It is made of groups of GROUP neighbours: a group's lanes run down
// a column, and the groups take different columns. A single thread has its sizes as the constants ROWS, COLUMNS and
// BREADTH, so its loops unroll and its matrix stays in registers. For other teams those are zero. The teams of one warp
// take the same path through every shuffle and barrier.
// The including source also defines THREADS, A_LIES, T, Real and Args.
#pragma once
#include "linalg/scalars.cuh"
#include "linalg/staging.cuh"
#include "warp.cuh"

constexpr int GROUPS = LANES / GROUP, TEAMS = THREADS / LANES;
// The leaders of a team, which are its first warp at most, do what takes only one column.
constexpr int LEADERS = LANES < 32 ? LANES : 32;

INLINE int member() { return threadIdx.x % LANES; }
INLINE int lane() { return threadIdx.x % GROUP; }
INLINE int group() { return member() / GROUP; }
INLINE bool leads() { return member() < LEADERS; }

#if LANES == 1
#define UNROLLED _Pragma("unroll")
#define PIPELINED _Pragma("unroll")
#else
#define UNROLLED _Pragma("unroll 1")
#define PIPELINED _Pragma("unroll 4")
#endif
// Every thread takes each index; a group's lanes share them; the groups do; or all the team's threads do.
#define SERIAL(i, first, last) UNROLLED for (int i = (first); i < (last); i++)
#define DOWN(i, first, last) PIPELINED for (int i = (first) + lane(); i < (last); i += GROUP)
#define ACROSS(i, first, last) UNROLLED for (int i = (first) + group(); i < (last); i += GROUPS)
#define SPREAD(i, first, last) UNROLLED for (int i = (first) + member(); i < (last); i += LANES)
// ACROSS for a body that shuffles. The groups of a warp have equally many turns, so `i` can pass `last`.
#define IN_STEP(i, first, last) \
  UNROLLED for (int i = (first) + group(); i - member() % 32 / GROUP < (last); i += GROUPS)

INLINE void sync_warp() {
  if constexpr (LANES > 1) __syncwarp();
}
INLINE void sync_team() {
  if constexpr (LANES > 32) __syncthreads();
  else sync_warp();
}

// Whether `x` holds in any thread with which this one must keep in step; and the same if each team agrees on it.
INLINE bool in_warp(bool x) { return LANES == 1 ? x : __ballot_sync(~0u, x) != 0; }
INLINE bool in_some_team(bool x) { return LANES >= 32 ? x : in_warp(x); }

// Whether `x` holds in any thread of the team.
INLINE bool in_team(bool x) {
  if constexpr (LANES > 32) return __syncthreads_or(x);
  else if constexpr (LANES > 1) return __ballot_sync(~0u, x) >> (threadIdx.x % 32 - member()) & ~0u >> (-LANES & 31);
  else return x;
}

template <class U> INLINE U sum_over_group(U x) {
#pragma unroll
  for (int distance = 1; distance < GROUP; distance *= 2) x = x + shuffled(x, distance);
  return x;
}

__shared__ Real of_warps[32];

INLINE Real largest_in_team(Real x) {
#pragma unroll
  for (int distance = 1; distance < LANES && distance < 32; distance *= 2) x = maximum(x, shuffled(x, distance));
  if constexpr (LANES > 32) {
    if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = x;
    __syncthreads();
    EACH(warp, LANES / 32) x = maximum(x, of_warps[warp]);
  }
  return x;
}

// Calls `visit(outer, inner)` for each pair of indices, with neighbouring threads on neighbouring values of `inner`.
// Where it reads global memory, a thread should make several visits TOGETHER.
template <int TOGETHER = 1, class Visit> INLINE void each_pair(int outers, int inners, Visit visit) {
  if constexpr (LANES == 1) {
    SERIAL(outer, 0, outers) SERIAL(inner, 0, inners) visit(outer, inner);
  } else {
    const int whole = LANES / inners, rest = LANES % inners;
    int outer = member() / inners, inner = member() % inners;
#pragma unroll TOGETHER
    for (int e = member(); e < outers * inners; e += LANES) {
      visit(outer, inner);
      outer += whole, inner += rest;
      if (inner >= inners) outer++, inner -= inners;
    }
  }
}

// A matrix in the team's own memory, which is column-major unless it has been transposed.
struct Matrix {
  T* cells;
  int rows, columns, pitch, step = 1;
  INLINE T* column(int j) const { return cells + j * pitch; }
  INLINE T& operator()(int i, int j) const { return cells[j * pitch + i * step]; }
  INLINE Matrix part(int first, int count) const { return {column(first), rows, count, pitch, step}; }
  INLINE Matrix transposed() const { return {cells, columns, rows, step, pitch}; }
  template <class Visit> INLINE void each(Visit visit) const {
    each_pair(columns, rows, [&](int j, int i) { visit(i, j); });
  }
};

// Subtracts `factors[i] * row(c)` from each element (i, c) of `m` in the rows from `top` to `bottom`, or with LOWER
// from those at or below row `top + c`.
template <bool LOWER, class Row> INLINE void subtract_outer(Matrix m, int top, int bottom, const T* factors, Row row) {
  constexpr int AHEAD = LANES == 1 || ORDER <= 32 ? 1 : ORDER <= 64 ? 2 : 4;
  UNROLLED for (int first = top + lane(); first < bottom; first += AHEAD * GROUP) {
    T own[AHEAD], found[AHEAD];
    EACH(k, AHEAD) own[k] = first + k * GROUP < bottom ? -factors[first + k * GROUP] : T();
    ACROSS(c, 0, m.columns) {
      const auto has = [&](int k) { return first + k * GROUP < bottom && (!LOWER || first + k * GROUP >= top + c); };
      const T other = row(c);
      T* cells = &m(first, c);
      EACH(k, AHEAD) if (has(k)) found[k] = cells[k * GROUP];
      EACH(k, AHEAD) if (has(k)) cells[k * GROUP] = add_product(found[k], own[k], other);
    }
  }
  sync_team();
}

// One team's work. The block has `count` matrices from `start` on, and a team beyond those stores nothing.
struct Task {
  const Args& a;
  index_t start;
  int count;
  // Two areas, whose sizes the plan has chosen.
  T *first, *second;

  INLINE int rows() const { return LANES == 1 ? ROWS : a.rows; }
  INLINE int columns() const { return LANES == 1 ? COLUMNS : a.columns; }
  INLINE int width() const { return LANES == 1 ? BREADTH : a.width; }
  INLINE Matrix in_first(int m, int n) const { return {first, m, n, LANES == 1 ? m : int(a.pitches[0])}; }
  INLINE Matrix in_second(int m, int n) const { return {second, m, n, LANES == 1 ? m : int(a.pitches[1])}; }
  INLINE bool exists() const { return int(threadIdx.x / LANES) < count; }
  INLINE index_t number() const { return start + (exists() ? threadIdx.x / LANES : 0); }

  INLINE T element(const T* stack, const index_t (&strides)[3], int i, int j) const {
    return stack[number() * strides[0] + i * strides[1] + j * strides[2]];
  }

  // M and N are the constant sizes of `to`.
  template <int M, int N, int LIES> INLINE void load(Matrix to, const T* stack, const index_t (&strides)[3]) const {
    if constexpr (LANES == 1) {
      auto& staged = *dynamic_shared<Staged<T, THREADS, M, N>>();
      __syncthreads();
      staged.template read<LIES>(stack + start * strides[0], strides, count);
      __syncthreads();
      to.each([&](int i, int j) { to(i, j) = staged(threadIdx.x, i, j); });
    } else {
      const bool by_columns = strides[1] == 1;
      each_pair<4>(by_columns ? to.columns : to.rows, by_columns ? to.rows : to.columns, [&](int i, int j) {
        exchange_if(by_columns, i, j);
        to(i, j) = element(stack, strides, i, j);
      });
      sync_team();
    }
  }
  INLINE void load(Matrix to) const { load<ROWS, COLUMNS, A_LIES>(to, a.a, a.a_strides); }

  // Writes `value(i, j)` to a row-major stack of m by n results, whose constant sizes are M and N.
  template <int M, int N, class U, class Value> INLINE void store(U* stack, int m, int n, Value value) const {
    if constexpr (LANES == 1) {
      auto& staged = *dynamic_shared<Staged<U, THREADS, M, N>>();
      __syncthreads();
      each_pair(M, N, [&](int i, int j) { staged(threadIdx.x, i, j) = value(i, j); });
      __syncthreads();
      staged.write(stack + start * (M * N), count);
    } else if (exists()) {
      U* to = stack + number() * m * n;
      each_pair(m, n, [&](int i, int j) { to[i * n + j] = value(i, j); });
    }
  }
  template <int M, int N> INLINE void store(T* stack, Matrix from) const {
    store<M, N>(stack, from.rows, from.columns, from);
  }
  template <class U, class Value> INLINE void store_one(U* stack, Value value) const {
    if (exists() && !member()) stack[number()] = value;
  }
};
