// Regions of interest: reading a box, and the samples that roi_align takes in its bins.
//
// The including source defines T (an element), Real (the type of the arithmetic), Coordinate, Fault, UNNAMED, Args and
// FARTHEST, the bound on the coordinates of a usable box, within which every count fits an int.
#pragma once
#include "residency.cuh"

INLINE int clamped(Real x, int low, int high) { return int(fmin(fmax(x, Real(low)), Real(high))); }

struct Region {
  Real batch, left, top, right, bottom;

  INLINE Region(const Args& a, index_t box) {
    const Coordinate* row = a.boxes + box * a.box_strides[0];
    const auto scaled = [&](int column) { return cast<Real>(row[column * a.box_strides[1]]) * a.scale; };
    batch = cast<Real>(row[0]), left = scaled(1), top = scaled(2), right = scaled(3), bottom = scaled(4);
  }
  INLINE bool has_image(const Args& a) const { return batch > -1 && batch < Real(a.images); }
  INLINE bool usable(const Args& a) const {
    return has_image(a) && fabs(left) <= FARTHEST && fabs(top) <= FARTHEST && fabs(right) <= FARTHEST &&
           fabs(bottom) <= FARTHEST;
  }
  INLINE index_t image(const Args& a) const { return has_image(a) ? index_t(batch) : 0; }
  INLINE void report(const Args& a, Fault* fault) const {
    if (!has_image(a) && threadIdx.x == 0) *fault = {fabs(batch) < 0x1p62f ? i64(batch) : UNNAMED, 1};
  }
};

// The rows or the columns of a usable region's samples.
struct Axis {
  Real start, bin;
  int samples, length;

  INLINE Axis(const Args& a, const Region& region, bool columns) {
    const Real shift = a.aligned ? 0.5f : 0;
    start = (columns ? region.left : region.top) - shift;
    const Real size = (columns ? region.right : region.bottom) - shift - start;
    bin = (a.aligned ? size : fmax(size, Real(1))) / Real(columns ? a.bin_columns : a.bin_rows);
    samples = a.ratio > 0 ? int(a.ratio) : int(fmax(ceil(bin), Real(0)));
    length = columns ? a.width : a.height;
  }
  INLINE Real edge(int number) const { return start + Real(number) * bin; }

  // Calls `take(pixel, its weight, the next pixel's)` for at least those samples of a bin that touch the pixels from
  // `first` to `last`, in ascending order. The time is bounded by their number, however large the box.
  template <class Take> INLINE void for_each_sample(int number, int first, int last, Take take) const {
    const Real origin = edge(number), count = samples, share = 1 / count;
    int begin = 0, end = samples;
    if (samples > 8 && 2 * fabs(bin) > count) {
      const Real rate = count / bin, from = (Real(first - 2) - origin) * rate, to = (Real(last + 2) - origin) * rate;
      begin = clamped(fmin(from, to) - 1, 0, samples), end = clamped(fmax(from, to) + 2, 0, samples);
    }
#pragma unroll 1
    for (int i = begin; i < end; i++) {
      const Real at = origin + (Real(bin < 0 ? begin + end - 1 - i : i) + 0.5f) * bin / count;
      if (at < -1 || at > Real(length)) continue;
      const Real inside = fmin(fmax(at, Real(0)), Real(length - 1)), fraction = inside - floor(inside);
      take(int(inside), (1 - fraction) * share, fraction * share);
    }
  }
};
