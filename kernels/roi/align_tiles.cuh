// The gradient of roi_align without atomics. A block owns a tile of ROWS by COLUMNS pixels, and each thread holds it in
// registers for WIDTH channels. The boxes that reach the tile are added in their order, and the tile is written once.
//
// Lanes differ only in their channels, which are contiguous in `pooled`, so every weight and branch is uniform.
// The including source defines ROWS, THREADS, BATCH (the most boxes whose weights are held at once), AHEAD (the bins
// that are loaded together), RESIDENT (blocks on a multiprocessor) and PLANAR (whether the gradient's channels lie apart).
#include "roi/regions.cuh"
#include "warp.cuh"

constexpr int COLUMNS = 8, ROUND = 32 * 32, WARPS = THREADS / 32;
static_assert(ROWS <= COLUMNS, "one kind of record holds the weights along either axis");

// Inclusive bounds of the pixels that a box can touch. Rows are counted through all the images.
struct __align__(16) Footprint { int top, bottom, left, right; };
// What one row or column of bins gives to each row or column of the tile.
struct __align__(16) Weights { Real at[COLUMNS]; };
// Inclusive bounds of the rows and the columns of bins that have any weight.
struct __align__(16) Reach { int first[2], last[2]; };

struct Tile {
  int image, top, left;
  index_t channel;
};

extern "C" __global__ void __launch_bounds__(THREADS) find_footprints(const Args a) {
  const index_t box = index_t(blockIdx.x) * THREADS + index_t(threadIdx.x);
  if (box >= a.count) return;
  const Region region(a, box);
  int bounds[2][2] = {{-1, -1}, {-1, -1}};
  if (region.usable(a)) {
#pragma unroll
    for (int across = 0; across < 2; across++) {
      const Axis axis(a, region, across);
      const Real end = axis.edge(across ? a.bin_columns : a.bin_rows);
      const int before = across ? 0 : region.image(a) * a.height;
      // The margin is for samples that round to beyond the box.
      bounds[across][0] = before + clamped(fmin(axis.start, end) - 0.125f, 0, axis.length - 1);
      bounds[across][1] = before + clamped(fmax(axis.start, end) + 1.125f, 0, axis.length - 1);
    }
  }
  static_cast<Footprint*>(a.workspace)[box] = {bounds[0][0], bounds[0][1], bounds[1][0], bounds[1][1]};
}

// Lists in order those of the ROUND boxes from `start` that reach the tile, and returns their number.
static INLINE int list_boxes(const Args& a, const Tile& tile, index_t start, u16* listed) {
  __shared__ u32 hits[32];
  const int lane = threadIdx.x % 32, top = tile.image * a.height + tile.top;
  const int bottom = top + minimum(ROWS, int(a.height) - tile.top) - 1;
#pragma unroll 1
  for (int first = threadIdx.x; first < ROUND; first += 8 * THREADS) {
    Footprint prints[8];
#pragma unroll
    for (int u = 0; u < 8; u++)
      prints[u] = static_cast<const Footprint*>(a.workspace)[minimum(start + first + u * THREADS, a.count - 1)];
#pragma unroll
    for (int u = 0; u < 8; u++) {
      const int number = first + u * THREADS;
      const Footprint& p = prints[u];
      const u32 word = __ballot_sync(~0u, (start + number < a.count) & (p.top <= bottom) & (p.bottom >= top) &
                                              (p.left < tile.left + COLUMNS) & (p.right >= tile.left));
      if (lane == 0) hits[number / 32] = word;
    }
  }
  __syncthreads();
  u32 word = hits[lane];
  int total, slot = sum_before_lane(__popc(word), total);
  if (threadIdx.x < 32)
    for (; word; word &= word - 1) listed[slot++] = 32 * lane + __popc(~word & (word - 1));
  __syncthreads();
  return total;
}

// Works out `weights`, for the rows and then the columns of the bins of each of `count` boxes, and their `reaches`.
INLINE void weigh(const Args& a, const Tile& tile, index_t start, const u16* listed, int count, Weights* weights,
                  Reach* reaches) {
  const int lines = a.bin_rows + a.bin_columns;
  if (threadIdx.x < count) reaches[threadIdx.x] = {{lines, lines}, {-1, -1}};
  __syncthreads();
  for (int i = threadIdx.x; i < count * lines; i += THREADS) {
    const int slot = i / lines, across = i % lines >= a.bin_rows, number = i % lines - across * a.bin_rows;
    const int first = across ? tile.left : tile.top;
    const u32 span = across ? COLUMNS : ROWS;
    bool any = false;
    weights[i] = {};
    const auto add = [&](u32 place, Real weight) {
      if (place < span && weight != 0) weights[i].at[place] += weight, any = true;
    };
    Axis(a, Region(a, start + listed[slot]), across).for_each_sample(number, first, first + span - 1,
        [&](int pixel, Real near, Real far) { add(pixel - first, near), add(pixel + 1 - first, far); });
    if (any) atomicMin(&reaches[slot].first[across], number), atomicMax(&reaches[slot].last[across], number);
  }
  __syncthreads();
}

// Takes AHEAD bins of a row at a time, and loads the next ones meanwhile. Weights of zero are passed over, so that an
// infinite cotangent reaches only its own pixels.
INLINE void add_box(const Args& a, const T* pooled, const Weights* weights, const Reach reach,
                    Real (&totals)[ROWS][COLUMNS][WIDTH]) {
  if (reach.last[0] < 0 || reach.last[1] < 0) return;
  // They stay packed until they are needed, since unpacking would wait for the load.
  typedef Words<sizeof(Vector<T>)> Packed;
  Packed coming[AHEAD] = {};
  const auto load = [&](int row, int column) {
    const T* from = pooled + (row * a.pooled_strides[2] + column * a.pooled_strides[3]);
#pragma unroll
    for (int u = 0; u < AHEAD; u++, from += a.pooled_strides[3])
      if (row <= reach.last[0] && column + u <= reach.last[1]) coming[u] = *reinterpret_cast<const Packed*>(from);
  };
  int row = reach.first[0], column = reach.first[1];
  Real line[COLUMNS][WIDTH] = {};
  load(row, column);
#pragma unroll 1
  while (row <= reach.last[0]) {
    Real given[AHEAD][WIDTH];
#pragma unroll
    for (int u = 0; u < AHEAD; u++) {
      const union { Packed packed; Vector<T> vector; } bin = {coming[u]};
#pragma unroll
      for (int j = 0; j < WIDTH; j++) given[u][j] = widen(bin.vector.at[j]);
    }
    const bool row_ends = column + AHEAD > reach.last[1];
    const int next_column = row_ends ? reach.first[1] : column + AHEAD;
    load(row + row_ends, next_column);
#pragma unroll
    for (int u = 0; u < AHEAD; u++) {
      if (u && column + u > reach.last[1]) break;
      const Weights across = weights[a.bin_rows + column + u];
#pragma unroll
      for (int x = 0; x < COLUMNS; x++)
#pragma unroll
        for (int j = 0; j < WIDTH; j++)
          if (across.at[x] != 0) line[x][j] = fma(across.at[x], given[u][j], line[x][j]);
    }
    column = next_column;
    if (!row_ends) continue;
    const Weights down = weights[row++];
#pragma unroll
    for (int y = 0; y < ROWS; y++) {
      if (down.at[y] == 0) continue;
#pragma unroll
      for (int x = 0; x < COLUMNS; x++)
#pragma unroll
        for (int j = 0; j < WIDTH; j++) totals[y][x][j] = fma(down.at[y], line[x][j], totals[y][x][j]);
    }
#pragma unroll
    for (int x = 0; x < COLUMNS; x++)
#pragma unroll
      for (int j = 0; j < WIDTH; j++) line[x][j] = 0;
  }
}

static INLINE void store_row(const Args& a, const Tile& tile, T* row, const Real (&totals)[COLUMNS][WIDTH]) {
#if PLANAR
  // A warp transposes the row, to write whole sectors. The padding spreads its reads over the banks.
  __shared__ Real staged[WARPS][COLUMNS][32 * WIDTH + 4];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, column = lane % COLUMNS;
  __syncwarp();
#pragma unroll
  for (int x = 0; x < COLUMNS; x++)
#pragma unroll
    for (int j = 0; j < WIDTH; j++) staged[warp][x][lane * WIDTH + j] = totals[x][j];
  __syncwarp();
  const index_t first = tile.channel - lane * WIDTH + lane / COLUMNS;
  const index_t left = tile.left + column < a.width ? a.channels - first : 0;
  T* to = row + (first * a.strides[1] + column * a.strides[3]);
  constexpr int LEAP = 32 / COLUMNS;
  const index_t step = LEAP * a.strides[1];
#pragma unroll
  for (int i = 0; i < 32 * WIDTH; i += LEAP, to += step) {
    const T value = cast<T>(staged[warp][column][i + lane / COLUMNS]);
    if (i < left) *to = value;
  }
#else
#pragma unroll
  for (int x = 0; x < COLUMNS; x++) {
    Vector<T> results;
#pragma unroll
    for (int j = 0; j < WIDTH; j++) results.at[j] = cast<T>(totals[x][j]);
    if (tile.left + x < a.width && tile.channel < a.channels)
      store_vector(row + (tile.channel + x * a.strides[3]), results, {0, WIDTH});
  }
#endif
}

extern "C" __global__ void __launch_bounds__(BOUNDS) gather_tiles(const Args a) {
  __shared__ u16 listed[ROUND];
  __shared__ Reach reaches[BATCH];
  Weights* weights = dynamic_shared<Weights>();
  Point at;
  at.locate<0, 3>(blockIdx.x, a.extents, 0);
  const Tile tile = {int(at.i[0]), int(at.i[1]) * ROWS, int(at.i[2]) * COLUMNS,
                     index_t(blockIdx.y * THREADS + threadIdx.x) * WIDTH};
  const T* pooled = a.pooled + minimum(tile.channel, a.channels - WIDTH);
  Real totals[ROWS][COLUMNS][WIDTH] = {};
#pragma unroll 1
  for (index_t start = 0; start < a.count; start += ROUND) {
    const int found = list_boxes(a, tile, start, listed);
#pragma unroll 1
    for (int done = 0; done < found; done += a.batch) {
      const int count = minimum(found - done, int(a.batch));
      weigh(a, tile, start, listed + done, count, weights, reaches);
#pragma unroll 1
      for (int slot = 0; slot < count; slot++)
        add_box(a, pooled + (start + listed[done + slot]) * a.pooled_strides[0],
                weights + slot * (a.bin_rows + a.bin_columns), reaches[slot], totals);
      __syncthreads();
    }
  }
  T* corner = a.features + (tile.image * a.strides[0] + tile.top * a.strides[2] + tile.left * a.strides[3]);
#pragma unroll
  for (int y = 0; y < ROWS; y++)
    if (tile.top + y < a.height) store_row(a, tile, corner + y * a.strides[2], totals[y]);
}
