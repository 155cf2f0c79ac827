// One program over many contiguous arrays, each with operands and a length of its own.
//
// A block takes a stretch of one entry, in TURNS sweeps of UNROLL packs for each thread. If the program REDUCES, each
// entry is one row: its blocks leave their totals in the workspace, and a second kernel merges them. The order of a
// sum depends only on the length of its entry.
//
// The including source defines those constants, THREADS, CAPACITY, Args (one entry), and the pieces that map.cuh or,
// for one pass, reduce.cuh asks for.
#include "warp.cuh"

struct Table {
  Args entries[CAPACITY];
  void* workspace;
  u32 count;
  u32 starts[CAPACITY + 2];  // the first block of each entry, and the number of all blocks
};

INLINE u32 entry_of_block(const Table& table) {
  u32 low = 0;
  for (u32 high = table.count; high - low > 1;) {
    const u32 middle = (low + high) / 2;
    if (table.starts[middle] <= blockIdx.x) low = middle;
    else high = middle;
  }
  return low;
}

// Calls `load` and then `compute` for each of this thread's packs in the stretch numbered `block`.
template <class Load, class Compute> INLINE void for_packs(const Args& a, index_t block, Load load, Compute compute) {
  const index_t packs = (a.packed_length + WIDTH - 1) / WIDTH;
  index_t first = block * (THREADS * UNROLL * TURNS) + index_t(threadIdx.x);
#pragma unroll 1
  for (int turn = 0; turn < TURNS && first < packs; turn++, first += THREADS * UNROLL) {
    Point at[UNROLL];
    Pack loaded[UNROLL];
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
      if (first + u * THREADS >= packs) break;
      at[u].locate<0, 1>(first + u * THREADS, nullptr, a.packed_length);
      load(at[u], loaded[u]);
    }
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
      if (first + u * THREADS >= packs) break;
      compute(at[u], loaded[u]);
    }
  }
}

#if !REDUCES
extern "C" __global__ void __launch_bounds__(THREADS) map_table(const __grid_constant__ Table table) {
  const u32 entry = entry_of_block(table);
  const Args& a = table.entries[entry];
  for_packs(
      a, blockIdx.x - table.starts[entry], [&](const Point& at, Pack& pack) { load(a, at, pack); },
      [&](const Point& at, Pack& pack) { compute(a, at, pack); });
}
#else
INLINE void store_totals(const Args& a, const Totals<0>& totals) {
  const Point at = {};
  Row row;
  begin(a, at, row);
  finish(Pass<0>(), a, at, totals, row);
  store_row(a, at, row);
}

extern "C" __global__ void __launch_bounds__(THREADS) reduce_table(const __grid_constant__ Table table) {
  static_assert(sizeof(Totals<0>) <= STATE_BYTES, "the planner sizes the workspace by this");
  __shared__ Totals<0> shared[32];
  const u32 entry = entry_of_block(table);
  const Args& a = table.entries[entry];
  Row row = {};
  begin(a, Point{}, row);
  Totals<0> totals;
  totals.clear();
  for_packs(
      a, blockIdx.x - table.starts[entry], [&](const Point& at, Pack& pack) { load(Pass<0>(), a, at, pack); },
      [&](const Point& at, Pack& pack) { compute(Pass<0>(), a, at, pack, &row, &totals); });
  merge_neighbours(totals, THREADS, shared);
  if (threadIdx.x) return;
  if (table.starts[entry + 1] - table.starts[entry] == 1) store_totals(a, totals);
  else static_cast<Totals<0>*>(table.workspace)[blockIdx.x] = totals;
}

// A block for each entry.
extern "C" __global__ void __launch_bounds__(THREADS) merge_table(const __grid_constant__ Table table) {
  __shared__ Totals<0> shared[32];
  const u32 first = table.starts[blockIdx.x], end = table.starts[blockIdx.x + 1];
  if (end - first == 1) return;
  Totals<0> totals;
  totals.clear();
#pragma unroll 4
  for (u32 block = first + threadIdx.x; block < end; block += THREADS)
    totals.merge(static_cast<const Totals<0>*>(table.workspace)[block]);
  merge_neighbours(totals, THREADS, shared);
  if (!threadIdx.x) store_totals(table.entries[blockIdx.x], totals);
}
#endif
