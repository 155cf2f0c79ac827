// Applies a banded matrix along each spatial axis, from the tables of interpolate/weights.cuh. The transposed matrices
// give the gradient, which is therefore a gather too.
//
// The result is a list of contiguous lines, and a block makes a tile of some columns of some lines. First it lists the
// lines of the source that each of its lines takes, and then adds those up, WIDTH columns to a thread. Without ALONG
// the columns are channels, and that is the result. With ALONG they run along the last spatial axis, `inner` channels
// to a pixel; the sums then stay in shared memory, from where each thread combines the columns for one column of ROWS
// lines.
//
// Lines have RANK axes, of which the first two are not resized. With VECTORS a thread's columns are neighbours, and
// otherwise its lanes' are. The including source defines those names, THREADS, RESIDENT, UNROLL, GROUP, T, Real, Args.

#include "residency.cuh"

// The positions in a.extents. Before them come the lengths of the lines' axes, and then the taps along each.
enum { TAPS = 2 * RANK, PACKS, TILES, TILE_COLUMNS, INNER };

struct __align__(8) Tap {
  index_t offset;
  Real weight;
};

INLINE index_t first_source(const Args& a, int axis, index_t element) {
  return reinterpret_cast<const i32*>(a.tables)[a.firsts[axis] + element];
}

INLINE Tap tap_of(const Args& a, index_t line, index_t tap) {
  if (line >= a.lines) return {0, 0};
  Tap result = {0, 1};
#pragma unroll
  for (int axis = RANK - 1; axis >= 2; axis--) {
    const index_t element = a.extents[axis].peel(line), k = a.extents[RANK + axis].peel(tap);
    const Real weight = a.tables[a.weights[axis - 2] + k * a.extents[axis].length + element];
    const index_t from = first_source(a, axis - 2, element) + k;
    result.weight *= weight;
    result.offset += (weight != 0 ? from : 0) * a.strides[axis];
  }
  result.offset += a.extents[1].peel(line) * a.strides[1];
  result.offset += line * a.strides[0];
  // The list is padded to whole groups.
  if (tap) result.weight = 0;
  return result;
}

// Where element `j` of a pack lies in its tile.
INLINE int column_of(const Args& a, int pack, int j) {
  return VECTORS ? pack * WIDTH + j : pack + j * int(a.extents[PACKS].length);
}

// Loads nothing for a weight of zero. The elements are packed until they are used, which saves registers.
INLINE Punned<T> load_tap(const Args& a, Tap tap, index_t start, int pack) {
  Punned<T> x;
  if constexpr (VECTORS) {
    const index_t column = start + pack * WIDTH;
    x.words[0] = {};
    if (tap.weight != 0 && column < a.source_columns)
      x.words[0] = *reinterpret_cast<const typename Punned<T>::Word*>(a.source + (tap.offset + column));
  } else {
#pragma unroll
    for (int j = 0; j < WIDTH; j++) {
      const index_t column = start + column_of(a, pack, j);
      const bool wanted = tap.weight != 0 && column < a.source_columns;
      x.vector.at[j] = wanted ? *element(a.source, tap.offset, column * a.step) : T();
    }
  }
  return x;
}

// Stores a pack in a line that has `columns` left from the start of the tile.
template <class To>
INLINE void store_pack(const Args& a, To* line, index_t columns, int pack, const Real (&sums)[WIDTH]) {
  Vector<To> y;
#pragma unroll
  for (int j = 0; j < WIDTH; j++) {
    y.at[j] = cast<To>(sums[j]);
    if (!VECTORS && column_of(a, pack, j) < columns) line[column_of(a, pack, j)] = y.at[j];
  }
  if (VECTORS && pack * WIDTH < columns) store_vector(line + pack * WIDTH, y, {0, WIDTH});
}

extern "C" __global__ void __launch_bounds__(BOUNDS) resample(const Args a) {
  const int taps = a.extents[TAPS].length, packs = a.extents[PACKS].length, pitch = packs * WIDTH;
  const int height = a.tile_lines;
  Real* const staged = dynamic_shared<Real>();
  Tap* const lists = reinterpret_cast<Tap*>(staged + (ALONG ? height * pitch : 0));
  index_t top = blockIdx.x;
  const index_t tile = a.extents[TILES].peel(top);
  top *= height;
  const int lines = minimum<index_t>(height, a.lines - top);
  index_t start = tile * pitch;
  if (ALONG) start = first_source(a, RANK - 2, tile * a.tile_pixels) * a.extents[INNER].length / WIDTH * WIDTH;

#pragma unroll 1
  for (int entry = threadIdx.x; entry < height * taps; entry += THREADS) {
    index_t line = entry;
    const index_t tap = a.extents[TAPS].peel(line);
    lists[entry] = tap_of(a, top + line, tap);
  }
  __syncthreads();

  for (int first = threadIdx.x; first < lines * packs; first += THREADS * UNROLL) {
    int line[UNROLL], pack[UNROLL];
    Real sums[UNROLL][WIDTH];
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
      index_t item = minimum(first + u * THREADS, lines * packs - 1);
      pack[u] = a.extents[PACKS].peel(item);
      line[u] = item;
#pragma unroll
      for (int j = 0; j < WIDTH; j++) sums[u][j] = -0.0f;
    }
#pragma unroll 1
    for (int k = 0; k < taps; k += GROUP) {
      Real weights[UNROLL][GROUP];
      Punned<T> loaded[UNROLL][GROUP];
#pragma unroll
      for (int u = 0; u < UNROLL; u++)
#pragma unroll
        for (int g = 0; g < GROUP; g++) {
          const Tap tap = lists[line[u] * taps + k + g];
          weights[u][g] = tap.weight;
          loaded[u][g] = load_tap(a, tap, start, pack[u]);
        }
#pragma unroll
      for (int u = 0; u < UNROLL; u++)
#pragma unroll
        for (int g = 0; g < GROUP; g++)
#pragma unroll
          for (int j = 0; j < WIDTH; j++) sums[u][j] = fma(weights[u][g], widen(loaded[u][g].vector.at[j]), sums[u][j]);
    }
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
      if (first + u * THREADS >= lines * packs) break;
      if (ALONG) store_pack(a, staged + line[u] * pitch, pitch, pack[u], sums[u]);
      else store_pack(a, a.result + ((top + line[u]) * a.columns + start), a.columns - start, pack[u], sums[u]);
    }
  }
  if (!ALONG) return;
  __syncthreads();

  const int inner = a.extents[INNER].length, width = a.extents[TILE_COLUMNS].length;
  for (int item = threadIdx.x; item < (lines + ROWS - 1) / ROWS * width; item += THREADS) {
    index_t band = item;
    const index_t column = tile * width + a.extents[TILE_COLUMNS].peel(band);
    if (column >= a.columns) continue;
    index_t pixel = column;
    const int channel = a.extents[INNER].peel(pixel), line = band * ROWS;
    const Real* from = staged + (line * pitch + int(first_source(a, RANK - 2, pixel) * inner - start) + channel);
    const Real* weights = a.tables + (a.weights[RANK - 2] + pixel);
    Real sums[ROWS];
#pragma unroll
    for (int r = 0; r < ROWS; r++) sums[r] = -0.0f;
#pragma unroll 1
    for (int k = 0; k < a.taps_along; k++, from += inner, weights += a.pixels) {
      const Real weight = *weights;
      if (weight == 0) continue;
#pragma unroll
      for (int r = 0; r < ROWS; r++) sums[r] = fma(weight, from[r * pitch], sums[r]);
    }
    T* to = a.result + ((top + line) * a.columns + column);
    // Whole bands, which are nearly all, then need no test for each store.
    const auto store = [&](int count) {
#pragma unroll
      for (int r = 0; r < ROWS; r++, to += a.columns)
        if (r < count) *to = cast<T>(sums[r]);
    };
    if (line + ROWS <= lines) store(ROWS);
    else store(lines - line);
  }
}
