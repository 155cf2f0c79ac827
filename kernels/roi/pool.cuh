// roi_pool: the first largest element of each bin, and with POSITIONS its offset in `features`, or `size` for none.
#include "roi/bins.cuh"

INLINE Real half_away(Real x) { return trunc(x) + (fabs(x - trunc(x)) >= 0.5f ? copysign(Real(1), x) : 0); }

// The rows or the columns of a region's bins.
struct Cuts {
  Real start, bin;
  int length;

  INLINE Cuts(Real low, Real high, int bins, int length) : start(half_away(low)), length(length) {
    bin = fmax(half_away(high) - start + 1, Real(1)) / Real(bins);
  }
  INLINE int begin(int number) const { return clamped(floor(Real(number) * bin) + start, 0, length); }
  INLINE int end(int number) const { return clamped(ceil(Real(number + 1) * bin) + start, 0, length); }
};

extern "C" __global__ void __launch_bounds__(BOUNDS) roi_pool(const Args a) {
  const Region region(a, own_box(a));
  region.report(a, a.fault);
  const Cuts rows(region.top, region.bottom, a.bin_rows, a.height);
  const Cuts columns(region.left, region.right, a.bin_columns, a.width);
  const index_t image = region.image(a) * a.strides[0];
  for_each_bin(a, [&](Bin bin) {
    if (!bin.exists) return;
    make_whole(a, bin);
    const T* planes = a.features + (image + bin.channel * a.strides[1]);
    const int top = rows.begin(bin.row), left = columns.begin(bin.column), right = columns.end(bin.column);
    const int bottom = region.usable(a) && left < right ? rows.end(bin.row) : top;
    Real best[WIDTH];
    index_t places[WIDTH];
#pragma unroll
    for (int j = 0; j < WIDTH; j++) best[j] = top < bottom ? -infinity<Real>() : 0, places[j] = 0;
#pragma unroll 1
    for (int y = top; y < bottom; y++)
#pragma unroll 1
      for (int x = left; x < right; x += UNROLL) {
        // A column past the last repeats it, and cannot win again.
        Vector<T> values[UNROLL];
        index_t offsets[UNROLL];
#pragma unroll
        for (int u = 0; u < UNROLL; u++) {
          offsets[u] = y * a.strides[2] + minimum(x + u, right - 1) * a.strides[3];
          load_pixel(a, values[u], planes + offsets[u]);
        }
#pragma unroll
        for (int u = 0; u < UNROLL; u++)
#pragma unroll
          for (int j = 0; j < WIDTH; j++)
            if (widen(values[u].at[j]) > best[j]) best[j] = widen(values[u].at[j]), places[j] = offsets[u];
      }
    Vector<T> results;
#pragma unroll
    for (int j = 0; j < WIDTH; j++) results.at[j] = cast<T>(best[j]);
    store_bin(a, a.pooled, bin, results);
#if POSITIONS
    Vector<Offset> positions;
#pragma unroll
    for (int j = 0; j < WIDTH; j++) {
      const bool found = top < bottom && best[j] > -infinity<Real>();
      positions.at[j] = found ? image + (bin.channel + j) * a.strides[1] + places[j] : a.size;
    }
    store_bin(a, a.positions, bin, positions);
#endif
  });
}
