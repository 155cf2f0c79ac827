// What the kernels of grid_sample share: the pixels and weights of a point, and the division of the work.
//
// The including source defines RANK (of the space), FILTER, CUBIC_PARAMETER, THREADS, RESIDENT, UNROLL, T, Real and
// Args. A pack is WIDTH channels.
#pragma once
#include "interpolate/filters.cuh"
#include "residency.cuh"

// As Padding in _layers/grid_sample/descriptor.py.
enum { ZEROS, BORDER, REFLECTION };

constexpr int SIDE = FILTER == NEAREST ? 1 : 2 * FILTER;
constexpr int TAPS = RANK == 2 ? SIDE * SIDE : SIDE * SIDE * SIDE;

// A position in pixels, and its derivative by the grid's coordinate.
struct Spot {
  Real at, slope;

  // NaN goes to `low`.
  INLINE void limit(Real low, Real high) {
    if (!(at > low && at < high)) *this = {at > low ? high : low, 0};
  }

  INLINE void reflect(Real length, bool aligned) {
    const Real low = aligned ? 0 : -0.5f, span = length - aligned, away = at - low;
    const Real phase = fabs(away) < 2 * span ? fabs(away) : fmod(fabs(away), 2 * span);
    if ((away < 0) == (phase < span)) slope = -slope;
    at = (phase < span ? phase : 2 * span - phase) + low;
    // That comes of an axis with no span, and of a position that is not finite.
    if (is_nan(at)) *this = {0, 0};
  }
};

// The pixels that a point takes. No coordinate, however wild, makes an index that is off its axis.
struct Footprint {
  index_t index[RANK][SIDE];
  bool inside[RANK][SIDE];
  Real weights[RANK][SIDE], slopes[RANK][SIDE];

  INLINE Footprint(const Args& a, index_t image, index_t row, index_t column) {
    const auto* point = a.grid + (image * a.grid_strides[0] + row * a.grid_strides[1] + column * a.grid_strides[2]);
#pragma unroll
    for (int axis = 0; axis < RANK; axis++) place(a, axis, cast<Real>(point[(RANK - 1 - axis) * a.grid_strides[3]]));
  }

  INLINE void place(const Args& a, int axis, Real coordinate) {
    const Real length = a.lengths[axis], half = (length - a.aligned) / 2, parameter = CUBIC_PARAMETER;
    Spot p = {(coordinate + 1) * half - Real(a.aligned ? 0 : 0.5f), half};
    if (a.padding == REFLECTION) p.reflect(length, a.aligned);
    // The cubic pads each tap instead. Three pixels out, all of them are in the padding.
    if (a.padding == ZEROS || FILTER == CUBIC) p.limit(-3, length + 2);
    else p.limit(0, length - 1);
    const Real whole = FILTER == NEAREST ? rint(p.at) : floor(p.at), t = p.at - whole;
#pragma unroll
    for (int k = 0; k < SIDE; k++) {
      const int shift = FILTER == CUBIC ? k - 1 : k;
      Spot tap = {whole + shift, 0};
      if (FILTER == CUBIC && a.padding == REFLECTION) tap.reflect(length, a.aligned);
      if (FILTER == CUBIC && a.padding != ZEROS) tap.limit(0, length - 1);
      const index_t i = index_t(tap.at);
      inside[axis][k] = i >= 0 && i < a.lengths[axis];
      index[axis][k] = inside[axis][k] ? i : 0;
      const Real d = shift > 0 ? shift - t : t - shift, outwards = shift > 0 ? -p.slope : p.slope;
      if constexpr (FILTER == CUBIC) {
        const bool near = k == 1 || k == 2;
        weights[axis][k] = near ? cubic_near(d, parameter) : cubic_far(d, parameter);
        slopes[axis][k] = outwards * (near ? cubic_near_slope(d, parameter) : cubic_far_slope(d, parameter));
      } else {
        weights[axis][k] = FILTER == NEAREST ? 1 : k ? t : 1 - t;
        slopes[axis][k] = FILTER == NEAREST ? 0 : -outwards;
      }
    }
  }

  static INLINE int digit(int tap, int axis) {
    return (axis == RANK - 1 ? tap : axis == RANK - 2 ? tap / SIDE : tap / SIDE / SIDE) % SIDE;
  }

  INLINE bool has(int tap) const {
    bool all = true;
#pragma unroll
    for (int axis = 0; axis < RANK; axis++) all &= inside[axis][digit(tap, axis)];
    return all;
  }

  INLINE index_t offset(int tap, const index_t* strides) const {
    index_t sum = 0;
#pragma unroll
    for (int axis = 0; axis < RANK; axis++) sum += index[axis][digit(tap, axis)] * strides[axis];
    return sum;
  }

  // The tap's weight, or its derivative by the coordinate of the axis `varied`.
  INLINE Real weight(int tap, int varied = -1) const {
    Real product = 1;
#pragma unroll
    for (int axis = 0; axis < RANK; axis++) product *= (axis == varied ? slopes : weights)[axis][digit(tap, axis)];
    return product;
  }
};

// A thread's place in one image of rows and columns, and its packs: from `first` up to `end`, `lanes` apart.
//
// A block has a tile, whose points are likely to take neighbouring pixels, and one share of the channels. Each point
// has `lanes` neighbouring threads. A kernel's tiling is given by its number in a.tilings and a.extents.
struct Place {
  index_t image, row, column, flat, first, end;
  int lanes;
  bool exists;

  INLINE Place(const Args& a, int number) {
    const index_t* tiling = a.tilings + 5 * number;
    const Extent* extents = a.extents + 3 * number;
    const index_t rows = tiling[0], columns = tiling[1], share = tiling[2];
    const int lane_bits = tiling[3], column_bits = tiling[4], point = threadIdx.x >> lane_bits;
    lanes = 1 << lane_bits;
    image = blockIdx.x;
    column = (extents[0].peel(image) << column_bits) + (point & (1 << column_bits) - 1);
    row = extents[1].peel(image) * (THREADS >> lane_bits >> column_bits) + (point >> column_bits);
    const index_t begin = extents[2].peel(image) * share;
    first = begin + (threadIdx.x & lanes - 1);
    end = minimum<index_t>(begin + share, a.channels / WIDTH);
    exists = row < rows && column < columns;
    flat = exists ? row * columns + column : 0;
  }

  // The first channel of the pack that comes `u` turns after `pack`. Past the end it is one that is safe to load.
  INLINE index_t channel(index_t pack, int u) const { return minimum<index_t>(pack + u * lanes, end - 1) * WIDTH; }
  INLINE bool has(index_t pack, int u) const { return pack + u * lanes < end; }

  // The offset of the point's first channel in the samples or in their cotangent.
  INLINE index_t sample(const Args& a) const { return image * a.sample_strides[0] + flat * a.sample_strides[2]; }
};

INLINE Punned<T> load_pack(const T* from, bool wanted = true) {
  Punned<T> x;
  x.words[0] = {};
  if (wanted) x.words[0] = *reinterpret_cast<const typename Punned<T>::Word*>(from);
  return x;
}

INLINE void add_weighted(Real (&sums)[WIDTH], Real weight, const Punned<T>& x) {
#pragma unroll
  for (int j = 0; j < WIDTH; j++) sums[j] = fma(weight, cast<Real>(x.vector.at[j]), sums[j]);
}

INLINE void store_pack(T* to, const Real (&sums)[WIDTH]) {
  Vector<T> y;
#pragma unroll
  for (int j = 0; j < WIDTH; j++) y.at[j] = cast<T>(sums[j]);
  store_vector(to, y, {0, WIDTH});
}

// Loads every tap of UNROLL packs before any is used, with zeros for the taps in the padding.
struct Taps {
  Punned<T> at[UNROLL][TAPS];

  INLINE Taps(const Args& a, const T* images, const Place& place, const Footprint& footprint, index_t pack) {
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
      const index_t channel = place.image * a.strides[0] + place.channel(pack, u) * a.strides[1];
#pragma unroll
      for (int tap = 0; tap < TAPS; tap++)
        at[u][tap] = load_pack(element(images, channel, footprint.offset(tap, a.strides + 2)), footprint.has(tap));
    }
  }
};
