// Writes the banded matrix of each axis of a resizing; Axis in _layers/interpolate/descriptor.py defines them.
// For each element of the result there is the first element of the source that it takes, and weights[tap][element],
// padded with zeros.
//
// blockIdx.y is the axis. The including source defines THREADS, Real and Args, in which doubles are given as bits.
#include "interpolate/filters.cuh"

struct Axis {
  i64 inputs, outputs, filter;
  f64 scale, lead, lag, support, parameter;
  bool antialias, single;

  INLINE i64 within(i64 i) const { return minimum(maximum(i, i64(0)), inputs - 1); }

  INLINE f64 position(i64 o) const {
    const f64 exact = (o + lead) * scale - lag;
    return single ? f64(f32(exact)) : exact;
  }

  // The ends of the run of inputs that output `o` takes, which can be off the axis. Both rise with `o`.
  INLINE i64 first(i64 o) const {
    return filter == AREA ? o * inputs / outputs : i64(floor(position(o) - support)) + (filter != NEAREST);
  }
  INLINE i64 last(i64 o) const {
    if (filter == AREA) return ((o + 1) * inputs - 1) / outputs;
    return filter == NEAREST ? first(o) : i64(ceil(position(o) + support)) - 1;
  }

  INLINE f64 weight(i64 o, i64 i) const {
    const i64 low = first(o), high = last(o);
    if (i < within(low) || i > within(high)) return 0;
    if (filter == NEAREST || filter == AREA) return 1 / f64(high - low + 1);
    const f64 centre = position(o), shrink = filter / support;
    f64 mine = 0, all = 0;
    for (i64 k = antialias ? within(low) : low; k <= (antialias ? within(high) : high); k++) {
      const f64 d = fabs(k - centre) * shrink;
      const f64 w = filter == LINEAR ? 1 - d : d < 1 ? cubic_near(d, parameter) : cubic_far(d, parameter);
      all += w;
      if (within(k) == i) mine += w;
    }
    return antialias && all != 0 ? mine / all : mine;
  }

  // The first output whose run reaches input `i`, or `outputs` if there is none.
  INLINE i64 first_taker(i64 i) const {
    i64 low = 0, high = outputs;
    while (low < high) {
      const i64 middle = (low + high) >> 1;
      if (last(middle) < i) low = middle + 1;
      else high = middle;
    }
    return low;
  }
};

extern "C" __global__ void __launch_bounds__(THREADS) resample_weights(const Args a) {
  const int n = blockIdx.y;
  const auto real = [](i64 bits) { return __longlong_as_double(bits); };
  const Axis axis = {a.inputs[n],    a.outputs[n],       a.filter[n],          real(a.scale[n]),    real(a.lead[n]),
                     real(a.lag[n]), real(a.support[n]), real(a.parameter[n]), a.antialias[n] != 0, a.single[n] != 0};
  const i64 length = a.transposed ? axis.inputs : axis.outputs, sources = a.transposed ? axis.outputs : axis.inputs;
  const i64 entry = i64(blockIdx.x) * THREADS + threadIdx.x;
  if (entry >= length * a.taps[n]) return;
  const i64 tap = entry / length, element = entry - tap * length;
  const i64 first = a.transposed ? axis.first_taker(element) : axis.within(axis.first(element)), from = first + tap;
  if (tap == 0) reinterpret_cast<i32*>(a.tables)[a.firsts[n] + element] = first;
  a.tables[a.weights[n] + entry] =
      from < sources ? axis.weight(a.transposed ? from : element, a.transposed ? element : from) : 0;
}
