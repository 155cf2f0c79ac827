// Bilinear sampling is separable: a bin is the sum over some rows and some columns of the pixels there, times a weight
// for the row and one for the column. A block lists these taps once, for all its channels.
#pragma once
#include "roi/bins.cuh"

struct __align__(sizeof(index_t) + sizeof(Real) > 8 ? 16 : 8) Tap {
  index_t offset;
  Real weight;
};
struct __align__(8) TapRange { int begin, end; };

// In shared memory: room for a tap for each row and column of the image and SPARE_TAPS for each of the bins, then a
// range for each row and column of the bins. No tap has a weight of zero.
struct Taps {
  Tap* all;
  TapRange *rows, *columns;

  INLINE Taps(const Args& a, const Region& region) {
    const int row_taps = a.height + SPARE_TAPS * a.bin_rows;
    all = dynamic_shared<Tap>();
    rows = reinterpret_cast<TapRange*>(all + row_taps + a.width + SPARE_TAPS * a.bin_columns);
    columns = rows + a.bin_rows;
    for (int i = threadIdx.x; i < a.bin_rows + a.bin_columns; i += THREADS) {
      const bool across = i >= a.bin_rows;
      rows[i] = !region.usable(a) ? TapRange{0, 0}
                                  : listed(Axis(a, region, across), across ? i - a.bin_rows : i,
                                           across ? a.strides[3] : a.strides[2], across ? row_taps : 0);
    }
    __syncthreads();
  }

  INLINE TapRange listed(const Axis& axis, int number, index_t stride, int first_slot) const {
    const auto slot = [&](int edge) {
      const int pixels = clamped(axis.edge(edge), 0, axis.length) - clamped(axis.start, 0, axis.length);
      return first_slot + maximum(pixels, -pixels) + SPARE_TAPS * edge;
    };
    const int begin = slot(number), limit = slot(number + 1);
    int end = begin, pixel = -2;
    // Of `pixel` and the next, to which later samples may add.
    Real weight = 0, next_weight = 0;
    const auto advance = [&] {
      if (weight != 0 && end < limit) all[end++] = {pixel * stride, weight};
      pixel++, weight = next_weight, next_weight = 0;
    };
    axis.for_each_sample(number, 0, axis.length - 1, [&](int low, Real near, Real far) {
      if (pixel < low) advance();
      if (pixel < low) advance();
      pixel = low, weight += near, next_weight += far;
    });
    advance(), advance();
    return {begin, end};
  }
};
