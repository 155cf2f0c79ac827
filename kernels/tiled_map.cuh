// A map in which some loads run along the axis ACROSS while the stores run along the last axis. A block passes those
// loads through a TILE_ACROSS by TILE_ALONG tile of shared memory, so that both sides are coalesced.
//
// The including source defines THREADS, ACROSS, the tile's sides, Args, Pack, Staged, stage(), load() and compute().
// For the two tiled axes, a.extents counts tiles.

constexpr int STEPS = TILE_ACROSS * TILE_ALONG / THREADS;

// Moves from the tile's corner to one of its elements, and says whether that exists.
INLINE bool enter(const Args& a, Point& at, int across, int along) {
  at.i[ACROSS] = at.i[ACROSS] * TILE_ACROSS + across;
  at.i[RANK - 1] = at.i[RANK - 1] * TILE_ALONG + along;
  return at.i[ACROSS] < a.across_length && at.i[RANK - 1] < a.packed_length;
}

extern "C" __global__ void __launch_bounds__(THREADS) tiled_map(const Args a) {
  __shared__ Staged tile[TILE_ACROSS][TILE_ALONG + 1];  // the extra column spreads a column over the banks
  Point corner;
  corner.locate<0, RANK>(blockIdx.x, a.extents, a.packed_length);

  Staged staged[STEPS] = {};
#pragma unroll
  for (int s = 0; s < STEPS; s++) {
    const u32 n = s * THREADS + threadIdx.x;
    Point at = corner;
    if (enter(a, at, n % TILE_ACROSS, n / TILE_ACROSS)) stage(a, at, staged[s]);
  }
  Pack packs[STEPS];
#pragma unroll
  for (int s = 0; s < STEPS; s++) {
    const u32 n = s * THREADS + threadIdx.x;
    Point at = corner;
    if (enter(a, at, n / TILE_ALONG, n % TILE_ALONG)) load(a, at, packs[s]);
  }
#pragma unroll
  for (int s = 0; s < STEPS; s++) {
    const u32 n = s * THREADS + threadIdx.x;
    tile[n % TILE_ACROSS][n / TILE_ACROSS] = staged[s];
  }
  __syncthreads();
#pragma unroll
  for (int s = 0; s < STEPS; s++) {
    const u32 n = s * THREADS + threadIdx.x;
    Point at = corner;
    if (enter(a, at, n / TILE_ALONG, n % TILE_ALONG)) compute(a, at, packs[s], tile[n / TILE_ALONG][n % TILE_ALONG]);
  }
}
