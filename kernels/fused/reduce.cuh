// Reductions with their prologues and epilogues. The axes before KEPT number the rows; the rest are reduced.
//
// A *team* of threads, its *lanes*, shares a row. If the packs lie along the row, a team's lanes are neighbours.
// If they lie ACROSS rows, a thread takes WIDTH rows at once, and the lanes of `abreast` teams alternate.
// With several PASSES a team holds its whole row in registers. With SPLIT, several blocks share each row, and a
// second kernel merges what they leave in the workspace. The order of every sum is fixed by the launch geometry.
// Several SLICES are such splits too, by the index of a gather; see sliced_table.cuh.
//
// The including source defines those constants, MAX_THREADS, MIN_BLOCKS, UNROLL, STATE_BYTES (room for any Totals),
// SCAN_BYTES (for an element of any scan), Args, Pack, Row, begin(), store_row(), store_rows() and flush(), and for
// each pass Totals, load(), compute(), scan() and finish().
#include "warp.cuh"

constexpr int ROWS = ACROSS ? WIDTH : 1;
// Whether only the last pack of a row is short. It is then left out of the sweeps, whose elements need no tests.
constexpr bool PEELED = RAGGED && !ACROSS && PASSES == 1 && KEPT == RANK - 1;

// merge_neighbours() for interleaved teams of any size, by halving. `shared` has ROWS slots for each thread.
template <class State> INLINE void merge_interleaved(State (&states)[ROWS], u32 lane, u32 lanes, u32 abreast, State* shared) {
#pragma unroll 1
  for (u32 left = lanes, half; left > 1; left = half) {
    half = (left + 1) / 2;
    if (half <= lane && lane < left)
      for (int r = 0; r < ROWS; r++) shared[r * MAX_THREADS + threadIdx.x] = states[r];
    __syncthreads();
    if (lane + half < left)
      for (int r = 0; r < ROWS; r++) states[r].merge(shared[r * MAX_THREADS + threadIdx.x + half * abreast]);
  }
  if (PASSES == 1 || lanes == 1) return;
  if (lane == 0)
    for (int r = 0; r < ROWS; r++) shared[r * MAX_THREADS + threadIdx.x] = states[r];
  __syncthreads();
  for (int r = 0; r < ROWS; r++) states[r] = shared[r * MAX_THREADS + threadIdx.x - lane * abreast];
  __syncthreads();
}

INLINE Point row_point(Point at, int r) {
  if constexpr (ACROSS) at.i[PACKED_AXIS] += r;
  return at;
}

struct Thread {
  index_t lane, unit;  // `unit` numbers this thread's row, or its pack of rows
  Point origin;
  int rows;            // how many of `row` exist
  Row row[ROWS];
  Pack packs[UNROLL];
};

// Loads and computes UNROLL packs of the row, from the one numbered `first`.
template <int P> INLINE void sweep(const Args& a, Thread& t, index_t first, Totals<P> (&totals)[ROWS]) {
  Point at[UNROLL];
#pragma unroll
  for (int u = 0; u < UNROLL; u++) {
    if (first + u * a.lanes >= a.packs - PEELED) break;
    at[u] = t.origin;
    at[u].locate<KEPT, RANK>(first + u * a.lanes, a.extents, a.packed_length);
    if (PEELED) at[u].count = WIDTH;
    load(Pass<P>(), a, at[u], t.packs[u]);
  }
#pragma unroll
  for (int u = 0; u < UNROLL; u++) {
    if (first + u * a.lanes >= a.packs - PEELED) break;
    compute(Pass<P>(), a, at[u], t.packs[u], t.row, totals);
  }
}

template <int P> INLINE void run_passes(const Args& a, Thread& t, void* shared) {
  static_assert(sizeof(Totals<P>) <= STATE_BYTES, "the planner sizes shared memory and the workspace by this");
  Totals<P> totals[ROWS];
#pragma unroll
  for (Totals<P>& state : totals) state.clear();
  if (t.rows) {
    if constexpr (PASSES > 1) {
      sweep<P>(a, t, t.lane, totals);
    } else {
      const index_t chunk = a.lanes * UNROLL, split = blockIdx.y / SLICES;
      const bool has_last = PEELED && t.lane == a.lanes - 1 && split == 0;
      Point end = t.origin;
      end.locate<KEPT, RANK>(a.packs - 1, a.extents, a.packed_length);
      Pack last;
      if (has_last) load(Pass<P>(), a, end, last);
#pragma unroll 1
      for (index_t first = split * chunk + t.lane; first < a.packs; first += index_t(gridDim.y / SLICES) * chunk)
        sweep<P>(a, t, first, totals);
      if (has_last) compute(Pass<P>(), a, end, last, t.row, totals);
    }
  }
  scan(Pass<P>(), a, t.packs, shared);
  if constexpr (Totals<P>::ANY) {
    if constexpr (ACROSS) merge_interleaved(totals, t.lane, a.lanes, a.abreast, static_cast<Totals<P>*>(shared));
    else merge_neighbours(totals[0], a.lanes, static_cast<Totals<P>*>(shared));
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
      if (r >= t.rows || (PASSES == 1 && t.lane != 0)) continue;
#if SPLIT
      static_cast<Totals<P>*>(a.workspace)[(t.unit * ROWS + r) * gridDim.y + blockIdx.y] = totals[r];
#else
      finish(Pass<P>(), a, row_point(t.origin, r), totals[r], t.row[r]);
#endif
    }
  }
  if constexpr (P + 1 < PASSES) run_passes<P + 1>(a, t, shared);
}

// The rows of the block's teams, from the unit numbered `first`.
INLINE void reduce_rows(const Args& a, index_t first, void* shared) {
  Thread t;
  t.lane = threadIdx.x & u32(a.lanes - 1), t.unit = threadIdx.x >> a.lane_bits;
  if constexpr (ACROSS) {
    index_t rest = threadIdx.x;
    t.unit = a.extents[RANK].peel(rest), t.lane = a.extents[RANK + 1].peel(rest);
    t.unit += rest * a.abreast;
    if (t.unit >= a.teams) t.lane = a.lanes;
  }
  t.unit += first;
  t.origin.locate<0, KEPT>(t.unit, a.extents, a.packed_length);
  t.rows = t.unit >= a.units || t.lane >= a.lanes ? 0 : ACROSS ? t.origin.count : 1;
#pragma unroll
  for (int r = 0; r < ROWS; r++) {
    t.row[r] = {};
    if (r < t.rows) begin(a, row_point(t.origin, r), t.row[r]);
  }
  run_passes<0>(a, t, shared);
  flush(a);
  if (SPLIT || t.lane != 0 || !t.rows) return;
  if constexpr (ACROSS) store_rows(a, t.origin, t.row);
  else store_row(a, t.origin, t.row[0]);
}

extern "C" __global__ void __launch_bounds__(MAX_THREADS, MIN_BLOCKS) reduce(const Args a) {
  __shared__ __align__(16) u8 shared[ACROSS ? STATE_BYTES * ROWS * MAX_THREADS : (STATE_BYTES + SCAN_BYTES * UNROLL) * 32];
#if SLICES > 1
  stage(a);
#pragma unroll 1
  for (index_t first = blockIdx.x * a.teams; first < a.units; first += gridDim.x * a.teams) reduce_rows(a, first, shared);
#else
  reduce_rows(a, index_t(blockIdx.x) * a.teams, shared);
#endif
}

#if SPLIT
extern "C" __global__ void __launch_bounds__(MAX_THREADS) merge_splits(const Args a) {
  __shared__ Totals<0> shared[32];
  const index_t lanes = 1 << a.merge_bits, lane = threadIdx.x & (lanes - 1);
  const index_t number = index_t(blockIdx.x) * (blockDim.x >> a.merge_bits) + (threadIdx.x >> a.merge_bits);
  Point at;
  at.locate<0, KEPT>(number / ROWS, a.extents, a.packed_length);
  const bool exists = number / ROWS < a.units && number % ROWS < at.count;
  Totals<0> totals;
  totals.clear();
  if (exists) {
    const Totals<0>* parts = static_cast<const Totals<0>*>(a.workspace) + number * a.splits;
#pragma unroll 4
    for (index_t split = lane; split < a.splits; split += lanes) totals.merge(parts[split]);
  }
  merge_neighbours(totals, lanes, shared);
  if (!exists || lane != 0) return;
  at = row_point(at, number % ROWS);
  Row row;
  begin(a, at, row);
  finish(Pass<0>(), a, at, totals, row);
  store_row(a, at, row);
}
#endif
