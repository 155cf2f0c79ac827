// Running sums, products, extremes and log-sum-exps along the middle axis of an (outer, length, inner) array.
//
// A line is what one running value travels along: a row, or with COLUMNS a pack of WIDTH neighbouring columns. A team
// of `lanes * depth` threads takes `lanes` lines and walks them a tile at a time, `depth` threads to each line. With
// SPLIT the lines are cut into chunks, one for each blockIdx.y: `chunk_totals` reduces them, `chunk_carries` scans
// those totals, and `scan` starts each chunk from its carry. The geometry alone fixes the order of the arithmetic.
// If it LOOKS_BACK, the kernels are instead those of look_back.cuh.
//
// The including source defines index_t, Source and Result (the elements), OP (one of the names below), COLUMNS, SPLIT,
// LOOKS_BACK, STRIDED (whether a pack is loaded element by element), WIDTH, UNROLL, THREADS and Args. What is loaded past
// the end of a line reaches only results past the end, so it can be anything.
#include "warp.cuh"

enum { SUM, PRODUCT, MAXIMUM, MINIMUM, LOG_SUM };

typedef decltype(widen(Result())) Wide;
constexpr int WARPS = THREADS / 32;
// How many running values a line has, and how many lines of one team can share a warp.
constexpr int VALUES = COLUMNS ? WIDTH : 1, MOST_LANES = COLUMNS ? 32 : 1;

// A tile combines in about a hundred places, and inlining this in each would take seconds to compile.
template <class T> __device__ __noinline__ T log_sum(T a, T b) { return logaddexp(a, b); }

template <class T> INLINE T combine(T a, T b) {
  if constexpr (OP == SUM) return plus(a, b);
  else if constexpr (OP == PRODUCT) return times(a, b);
  else if constexpr (OP == MAXIMUM) return maximum(a, b);
  else if constexpr (OP == MINIMUM) return minimum(a, b);
  else return log_sum(a, b);
}

// Minus zero is the number that leaves both zeros as they are when it is added.
template <class T> INLINE T neutral() {
  if constexpr (OP == PRODUCT) return cast<T>(1);
  else if constexpr (OP != SUM) return extreme<T, OP != MINIMUM>();
  else if constexpr (is_complex<T>) return {-0.0f, -0.0f};
  else return T(-0.0f);
}

// N independent running values.
template <int N> struct __align__(sizeof(Wide) * N < 16 ? sizeof(Wide) * N : 16) Running {
  Wide at[N];
  INLINE void clear() {
#pragma unroll
    for (int i = 0; i < N; i++) at[i] = neutral<Wide>();
  }
  INLINE void add(const Running& other) {
#pragma unroll
    for (int i = 0; i < N; i++) at[i] = combine(at[i], other.at[i]);
  }
};

// Tiles use the two halves in turn, so that each needs only one barrier.
template <int N> using Exchange = Running<N>[2][WARPS * MOST_LANES];

// Both are powers of two. Threads are numbered by team, then by step along the line, then by lane.
struct Team {
  int lanes, depth;
  INLINE int size() const { return lanes * depth; }
  INLINE int lane() const { return threadIdx.x & (lanes - 1); }
  INLINE int step() const { return (threadIdx.x & (size() - 1)) / u32(lanes); }
  INLINE index_t line() const { return (index_t(blockIdx.x) * (THREADS / size()) + threadIdx.x / size()) * lanes + lane(); }
};

// Among a line's threads in this warp: returns the total of the earlier ones, and makes `total` that of all.
template <int N> INLINE Running<N> scan_warp(Running<N>& total, Team team) {
  Running<N> before;
  before.clear();
#pragma unroll 1
  for (int distance = team.lanes; distance < team.size() && distance < 32; distance *= 2) {
    Running<N> other;
#pragma unroll
    for (int i = 0; i < N; i++) other.at[i] = shuffled(total.at[i], distance);
    if (threadIdx.x & distance) before.add(other);
    total.add(other);
  }
  return before;
}

// Adds the `total` of each of a line's warps to `carry`. Returns what `carry` was when this warp's turn came.
template <int N> INLINE Running<N> scan_warps(Running<N>& carry, const Running<N>& total, Team team, Running<N>* shared) {
  Running<N> before = carry;
  if (team.size() <= 32) return carry.add(total), before;
  const int warp = threadIdx.x / 32, warps = team.size() / 32, first = warp & -warps;
  if (threadIdx.x % 32 < team.lanes) shared[warp * team.lanes + team.lane()] = total;
  __syncthreads();
  Running<N> sum;
  sum.clear();
#pragma unroll 2
  for (int other = first; other < first + warps; other++) {
    if (other == warp) before.add(sum);
    sum.add(shared[other * team.lanes + team.lane()]);
  }
  carry.add(sum);
  return before;
}

// One thread's UNROLL packs of each tile of a stretch of a line. In a row, the threads of a warp take neighbouring
// packs in each of UNROLL rounds; in columns, a thread takes UNROLL neighbouring rows.
template <bool DOWN> struct Walk {
  // Positions along the line: of this thread's first pack in a tile, between its packs, and between tiles.
  int first, spacing, tile;
  // The length of the stretch; 0 for the threads past the last line, which still take part in the exchanges.
  index_t length;
  // Between the elements of a STRIDED pack.
  index_t within;

  INLINE Walk(Team team, index_t stretch, index_t within) : length(stretch), within(within) {
    const int abreast = team.depth < 32 ? team.depth : 32, step = team.step();
    first = DOWN ? step * UNROLL : ((step & -32) * UNROLL + step % 32) * WIDTH;
    spacing = DOWN ? 1 : abreast * WIDTH;
    tile = team.depth * UNROLL * (DOWN ? 1 : WIDTH);
  }
  INLINE index_t position(index_t start, int u) const { return start + first + u * spacing; }
  INLINE Span span(index_t at) const { return {0, DOWN ? (at < length ? WIDTH : 0) : length - at}; }
  INLINE bool whole(index_t start) const { return span(position(start, UNROLL - 1)).whole(); }

  template <class T> INLINE void load_pack(Vector<T>& pack, const T* from, Span span) const {
    if constexpr (STRIDED) load_strided(pack, from, within, span);
    else load_vector(pack, from, span);
  }
  template <class T> INLINE void load(Vector<T> (&packs)[UNROLL], const T* line, index_t stride, index_t start) const {
    if (whole(start)) {
#pragma unroll
      for (int u = 0; u < UNROLL; u++) load_pack(packs[u], line + position(start, u) * stride, Span{0, WIDTH});
    } else {
#pragma unroll
      for (int u = 0; u < UNROLL; u++) {
        const index_t at = position(start, u);
        load_pack(packs[u], line + (at < length ? at : 0) * stride, span(at));
      }
    }
  }
  template <class T> INLINE void store(T* line, index_t stride, index_t start, int u, const Vector<T>& pack) const {
    const index_t at = position(start, u);
    if (at < length) store_vector(line + at * stride, pack, span(at));
  }
};

// Scans the rows of a team from `carry`. Rows of totals are not converted as the operand's elements are.
template <bool TOTALS, class From, class To>
INLINE void scan_rows(const From* from, index_t stride, To* to, index_t length, bool exists, Running<1> carry, Team team,
                      Exchange<1>& shared) {
  const Walk<false> walk(team, exists ? length : 0, stride);
  int turn = 0;
  for (index_t start = 0; start < length; start += walk.tile, turn ^= 1) {
    Vector<From> packs[UNROLL];
    walk.load(packs, from, stride, start);
    Wide x[UNROLL][WIDTH];
    Running<UNROLL> rounds;
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
#pragma unroll
      for (int j = 0; j < WIDTH; j++) {
        x[u][j] = TOTALS ? cast<Wide>(packs[u].at[j]) : widen(cast<Result>(packs[u].at[j]));
        if (j) x[u][j] = combine(x[u][j - 1], x[u][j]);
      }
      rounds.at[u] = x[u][WIDTH - 1];
    }
    Running<UNROLL> before = scan_warp(rounds, team);
    Running<1> total = {rounds.at[0]};
#pragma unroll
    for (int u = 1; u < UNROLL; u++) {
      before.at[u] = combine(total.at[0], before.at[u]);
      total.at[0] = combine(total.at[0], rounds.at[u]);
    }
    const Wide base = scan_warps(carry, total, team, shared[turn]).at[0];
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
      Vector<To> results;
#pragma unroll
      for (int j = 0; j < WIDTH; j++) results.at[j] = cast<To>(combine(combine(base, before.at[u]), x[u][j]));
      walk.store(to, 1, start, u, results);
    }
  }
}

INLINE void add_pack(Running<VALUES>& total, const Vector<Source>& pack) {
#pragma unroll
  for (int j = 0; j < WIDTH; j++) total.at[j % VALUES] = combine(total.at[j % VALUES], widen(cast<Result>(pack.at[j])));
}

// Scans the columns of a team from `carry`.
INLINE void scan_columns(const Source* from, index_t from_stride, index_t within, Result* to, index_t to_stride,
                         index_t length, bool exists, Running<VALUES> carry, Team team, Exchange<VALUES>& shared) {
  const Walk<true> walk(team, exists ? length : 0, within);
  int turn = 0;
  for (index_t start = 0; start < length; start += walk.tile, turn ^= 1) {
    Vector<Source> packs[UNROLL];
    walk.load(packs, from, from_stride, start);
    Running<VALUES> total;
    total.clear();
#pragma unroll
    for (int u = 0; u < UNROLL; u++) add_pack(total, packs[u]);
    const Running<VALUES> before = scan_warp(total, team);
    Running<VALUES> running = scan_warps(carry, total, team, shared[turn]);
    running.add(before);
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
      add_pack(running, packs[u]);
      Vector<Result> results;
#pragma unroll
      for (int j = 0; j < VALUES; j++) results.at[j] = cast<Result>(running.at[j]);
      walk.store(to, to_stride, start, u, results);
    }
  }
}

// The part of its line that a thread works on.
struct Chunk {
  Team team;
  bool exists;
  index_t line, length, stride;
  const Source* from;
  Result* to;

  INLINE Chunk(const Args& p, index_t number) : team{COLUMNS ? int(p.lanes) : 1, int(p.depth)} {
    exists = team.line() < p.lines;
    line = exists ? team.line() : 0;
    const index_t outer = COLUMNS ? line / p.packs : line, column = COLUMNS ? line % p.packs * WIDTH : 0;
    const index_t begin = number * p.chunk, inner = COLUMNS ? p.packs * WIDTH : 1;
    length = p.length - begin < p.chunk ? p.length - begin : p.chunk;
    stride = !COLUMNS && !STRIDED ? 1 : p.strides[1];
    from = p.x + outer * p.strides[0] + begin * stride + column * p.strides[2];
    to = p.y + (outer * (p.length + p.initial) + p.initial + begin) * inner + column;
  }
};

// Reduces every chunk but the last. It goes from the far end, so that `scan` finds its first chunks in the L2 cache.
extern "C" __global__ void __launch_bounds__(THREADS) chunk_totals(const Args p) {
#if SPLIT
  __shared__ Running<VALUES> shared[WARPS * MOST_LANES];
  const index_t number = gridDim.y - 1 - blockIdx.y;
  const Chunk chunk(p, number);
  const Walk<COLUMNS> walk(chunk.team, chunk.exists ? chunk.length : 0, COLUMNS ? p.strides[2] : chunk.stride);
  Running<VALUES> total, all;
  total.clear(), all.clear();
  for (index_t start = 0; start < walk.length; start += walk.tile) {
    Vector<Source> packs[UNROLL];
#pragma unroll
    for (int u = 0; u < UNROLL; u++)
      walk.load_pack(packs[u], chunk.from + walk.position(start, u) * chunk.stride, Span{0, WIDTH});
#pragma unroll
    for (int u = 0; u < UNROLL; u++) add_pack(total, packs[u]);
  }
  scan_warp(total, chunk.team);
  scan_warps(all, total, chunk.team, shared);
  if (chunk.exists && chunk.team.step() == 0)
#pragma unroll
    for (int j = 0; j < VALUES; j++) p.totals[(chunk.line * VALUES + j) * p.pitch + number] = all.at[j];
#endif
}

// Scans in place the totals of each running value, which are a row.
extern "C" __global__ void __launch_bounds__(THREADS) chunk_carries(const Args p) {
#if SPLIT
  __shared__ Exchange<1> shared;
  const Team team = {1, int(p.carry_depth)};
  const bool exists = team.line() < p.lines * VALUES;
  Wide* row = p.totals + (exists ? team.line() : 0) * p.pitch;
  scan_rows<true>(row, 1, row, p.carries, exists, {neutral<Wide>()}, team, shared);
#endif
}

extern "C" __global__ void __launch_bounds__(THREADS) scan(const Args p) {
#if !LOOKS_BACK
  __shared__ Exchange<VALUES> shared;
  const index_t number = SPLIT ? blockIdx.y : 0, inner = COLUMNS ? p.packs * WIDTH : 1;
  const Chunk chunk(p, number);
  Running<VALUES> carry;
  carry.clear();
#if SPLIT
  if (number)
#pragma unroll
    for (int j = 0; j < VALUES; j++) carry.at[j] = p.totals[(chunk.line * VALUES + j) * p.pitch + number - 1];
#endif
  if (p.initial && !number && chunk.exists && chunk.team.step() == 0)
#pragma unroll
    for (int j = 0; j < VALUES; j++) chunk.to[j - inner] = cast<Result>(OP == PRODUCT);
#if COLUMNS
  scan_columns(chunk.from, chunk.stride, p.strides[2], chunk.to, inner, chunk.length, chunk.exists, carry, chunk.team,
               shared);
#else
  scan_rows<false>(chunk.from, chunk.stride, chunk.to, chunk.length, chunk.exists, carry, chunk.team, shared);
#endif
#endif
}

#if LOOKS_BACK
#include "scan/look_back.cuh"
#endif
