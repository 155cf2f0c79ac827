// Reductions with their prologues and epilogues. The axes before KEPT number the rows; the rest are reduced.
//
// A *team* of threads, its *lanes*, shares a row. If the packs lie along the row, a team's lanes are neighbours.
// If they lie ACROSS rows, a thread takes WIDTH rows at once and neighbouring threads belong to different teams.
// With several PASSES a team holds its whole row in registers. With SPLIT, several blocks share each row, and a
// second kernel merges what they leave in the workspace. The order of every sum is fixed by the launch geometry.
//
// The including source defines those constants, MAX_THREADS, UNROLL, ROUNDS (the passes that reduce), STATE_BYTES
// (room for any Totals), Args, Pack, Row, begin() and store_row(), and for each pass
// Totals, load(), compute() and finish().

constexpr int ROWS = ACROSS ? WIDTH : 1;

template <class State> INLINE State shuffled(const State& state, u32 distance) {
  union { State state; u32 words[(sizeof(State) + 3) / 4]; } value = {state};
#pragma unroll
  for (u32& word : value.words) word = __shfl_xor_sync(~0u, word, distance);
  return value.state;
}

// Merges the states of the threads of a warp whose numbers differ only in the bits from `low` up to `high`.
template <class State> INLINE void merge_in_warp(State& state, u32 low, u32 high) {
#pragma unroll 1
  for (u32 distance = low; distance < high && distance < 32; distance *= 2) state.merge(shuffled(state, distance));
}

// Gives every lane the merged state of its team, for teams of neighbours. `shared` has a slot for each warp.
template <class State> INLINE void merge_neighbours(State& state, u32 lanes, State* shared) {
  merge_in_warp(state, 1, lanes);
  if (lanes <= 32) return;
  const u32 warp = threadIdx.x / 32, warps = lanes / 32;
  if (threadIdx.x % 32 == 0) shared[warp] = state;
  __syncthreads();
  state = shared[(warp & ~(warps - 1)) + (threadIdx.x & (warps - 1))];
  __syncthreads();
  merge_in_warp(state, 1, warps);
}

// The same for interleaved teams, but only the threads that `need` it get the result. `shared` has a slot a thread.
template <class State> INLINE void merge_interleaved(State& state, u32 teams, bool need, State* shared) {
  if (teams == blockDim.x) return;
  merge_in_warp(state, teams, 32);
  const u32 step = teams < 32 ? 32 : teams, first = threadIdx.x & (teams - 1);
  shared[threadIdx.x] = state;
  __syncthreads();
  if (need) {
    state = shared[first];
#pragma unroll 1
    for (u32 slot = first + step; slot < blockDim.x; slot += step) state.merge(shared[slot]);
  }
  __syncthreads();
}

INLINE Point row_point(Point at, int r) {
  if constexpr (ACROSS) at.i[PACKED_AXIS] += r;
  return at;
}

struct Thread {
  index_t lane, lanes, unit;  // `unit` numbers this thread's row, or its pack of rows
  Point origin;
  int rows;                   // how many of `row` exist
  Row row[ROWS];
  Pack packs[UNROLL];
};

// Loads and computes UNROLL packs of the row, from the one numbered `first`.
template <int P> INLINE void sweep(const Args& a, Thread& t, index_t first, Totals<P> (&totals)[ROWS]) {
  Point at[UNROLL];
#pragma unroll
  for (int u = 0; u < UNROLL; u++) {
    if (first + u * t.lanes >= a.packs) break;
    at[u] = t.origin;
    at[u].locate<KEPT, RANK>(first + u * t.lanes, a.extents, a.packed_length);
    load(Pass<P>(), a, at[u], t.packs[u]);
  }
#pragma unroll
  for (int u = 0; u < UNROLL; u++) {
    if (first + u * t.lanes >= a.packs) break;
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
      const index_t chunk = t.lanes * UNROLL;
#pragma unroll 1
      for (index_t first = index_t(blockIdx.y) * chunk + t.lane; first < a.packs; first += index_t(gridDim.y) * chunk)
        sweep<P>(a, t, first, totals);
    }
  }
  if constexpr (P < ROUNDS) {
    const bool need = PASSES > 1 || t.lane == 0;
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
      if constexpr (ACROSS) merge_interleaved(totals[r], 1u << a.team_bits, need, static_cast<Totals<P>*>(shared));
      else merge_neighbours(totals[r], t.lanes, static_cast<Totals<P>*>(shared));
      if (!need || r >= t.rows) continue;
#if SPLIT
      static_cast<Totals<P>*>(a.workspace)[(t.unit * ROWS + r) * gridDim.y + blockIdx.y] = totals[r];
#else
      finish(Pass<P>(), a, row_point(t.origin, r), totals[r], t.row[r]);
#endif
    }
  }
  if constexpr (P + 1 < PASSES) run_passes<P + 1>(a, t, shared);
}

extern "C" __global__ void __launch_bounds__(MAX_THREADS) reduce(const Args a) {
  __shared__ __align__(16) u8 shared[STATE_BYTES * (ACROSS ? MAX_THREADS : 32)];
  Thread t;
  t.lanes = 1 << a.lane_bits;
  t.lane = ACROSS ? threadIdx.x >> a.team_bits : threadIdx.x & (t.lanes - 1);
  const u32 team = ACROSS ? threadIdx.x & ((1 << a.team_bits) - 1) : threadIdx.x >> a.lane_bits;
  t.unit = (index_t(blockIdx.x) << a.team_bits) + team;
  t.origin.locate<0, KEPT>(t.unit, a.extents, a.packed_length);
  t.rows = t.unit >= a.units ? 0 : ACROSS ? t.origin.count : 1;
#pragma unroll
  for (int r = 0; r < ROWS; r++) {
    t.row[r] = {};
    if (r < t.rows) begin(a, row_point(t.origin, r), t.row[r]);
  }
  run_passes<0>(a, t, shared);
  if (SPLIT || t.lane != 0) return;
#pragma unroll
  for (int r = 0; r < ROWS; r++)
    if (r < t.rows) store_row(a, row_point(t.origin, r), t.row[r]);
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
