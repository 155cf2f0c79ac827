// Pooling with any windows, which may be ADAPTIVE or DILATED. A thread makes one output by looping over its taps, or
// with BACKWARD the gradient of one input by looping over the outputs that take it.
#include "pool/pool.cuh"

#define OVER(i, range) for (index_t i = (range).begin; i < (range).end; i++)

#if !BACKWARD
extern "C" __global__ void __launch_bounds__(THREADS) pool_loops(const Args a) {
  Place p;
  if (!p.find(a)) return;
  Range taps[3];
  index_t start[3], step[3];
  EACH(axis, 3) {
    taps[axis] = taps_of(a, axis, p.at[axis]);
    start[axis] = start_of(a, axis, p.at[axis]);
    step[axis] = DILATED ? a.extents[DILATIONS + axis].length : 1;
  }
  const auto number = [&](index_t kz, index_t ky, index_t kx) { return u32((kz * a.size[1] + ky) * a.size[2] + kx); };
  Loaded<T, WIDTH> x;
  x.load(nullptr, false, NEUTRAL);
  Partial window = Partial::of(x, 0, number(taps[0].begin, taps[1].begin, taps[2].begin));
#pragma unroll 1
  OVER(kz, taps[0]) {
#pragma unroll 1
    OVER(ky, taps[1]) {
      const index_t line = p.offset(a.inputs, start[0] + kz * step[0], start[1] + ky * step[1], start[2]);
#pragma unroll 1
      for (index_t kx = taps[2].begin; kx < taps[2].end; kx += GROUP) {
        Loaded<T, WIDTH> group[GROUP];
        EACH(k, GROUP)
          group[k].load(element(a.source, line, (kx + k) * step[2] * p.inner), kx + k < taps[2].end, NEUTRAL);
        EACH(k, GROUP) window.merge(Partial::of(group[k], 0, number(kz, ky, kx + k)));
      }
    }
  }
  const Real count = (DEEP ? counted(a, 0, p.at[0]) : 1) * counted(a, 1, p.at[1]) * counted(a, 2, p.at[2]);
  store_outputs<1>(a, p.offset(a.outputs, p.at[0], p.at[1], p.at[2]), &window, &count);
}
#else
// Which tap of an output an input in its span is, or -1 if it falls between two.
INLINE index_t tap_at(const Args& a, int axis, index_t output, index_t input) {
  if (axis == 0 && !DEEP) return 0;
  index_t tap = input - start_of(a, axis, output);
  return DILATED && a.extents[DILATIONS + axis].peel(tap) ? -1 : tap;
}

extern "C" __global__ void __launch_bounds__(THREADS) pool_loops(const Args a) {
  Place p;
  if (!p.find(a)) return;
  Range takers[3];
  EACH(axis, 3) takers[axis] = takers_of(a, axis, p.at[axis]);
  Real sums[WIDTH] = {};
#pragma unroll 1
  OVER(z, takers[0]) {
#pragma unroll 1
    OVER(y, takers[1]) {
      const index_t kz = tap_at(a, 0, z, p.at[0]), ky = tap_at(a, 1, y, p.at[1]);
      if (DILATED && (kz < 0 || ky < 0)) continue;
#pragma unroll 1
      OVER(x, takers[2]) {
        const index_t kx = tap_at(a, 2, x, p.at[2]), offset = p.offset(a.outputs, z, y, x);
        if (DILATED && kx < 0) continue;
        Loaded<T, WIDTH> g;
        Loaded<Mark, WIDTH> positions;
        g.load(a.source + offset);
        positions.load(positions_at(a, offset), MARKS);
        const Real count = (DEEP ? counted(a, 0, z) : 1) * counted(a, 1, y) * counted(a, 2, x);
        EACH(j, WIDTH) pass_on(sums[j], divided(a, g[j], count), positions[j], (kz * a.size[1] + ky) * a.size[2] + kx);
      }
    }
  }
  store_run<WIDTH>(a.result + p.offset(a.inputs, p.at[0], p.at[1], p.at[2]), [&](int j) { return sums[j]; });
}
#endif
