// Group, instance and batch norm of an array of (samples, positions, channels), forward or BACKWARD, in two passes.
//
// A thread keeps one pack of channels through a chunk of positions. `summarize` leaves a Part for each chunk and channel,
// `conclude` merges the Parts of each row in a fixed order, and `apply` maps the elements. Batch norm is one long sample.
// The including source defines THREADS, UNROLL, WEIGHT, BIAS, EXTRAS, RUNNING, T, Real, Parameter and Args.
// Unless it APPLIES, the forward pass stops at the statistics. If RECTIFIED, `g` is the cotangent of the result's ReLU.
#include "chain_rule.cuh"
#include "norm/statistics.cuh"
#include "warp.cuh"

#if BACKWARD
typedef Chain<true> Careful;

// Of g * z and of g, where z is the normalised input.
struct Part {
  Real slope, level;
  INLINE void merge(const Part& other) { slope += other.slope, level += other.level; }
};
#else
typedef Deviations<Real> Part;
#endif

// The workspace starts with two numbers for each row, which `conclude` leaves for `apply`.
INLINE Real* conclusion(const Args& a, index_t row) { return static_cast<Real*>(a.workspace) + 2 * i64(row); }
INLINE Part* parts(const Args& a) { return reinterpret_cast<Part*>(conclusion(a, a.rows)); }

INLINE Real weight_of(const Args& a, index_t channel) {
#if WEIGHT
  return widen(a.weight[channel]);
#else
  return 1;
#endif
}

INLINE Real bias_of(const Args& a, index_t channel) {
#if BIAS && (RECTIFIED || !BACKWARD)
  return widen(a.bias[channel]);
#else
  return 0;
#endif
}

struct Share {
  index_t chunk, sample, first_channel, channel, first, end;
  bool exists;
  INLINE Share(const Args& a) {
    chunk = blockIdx.x / a.tiles, sample = chunk / a.chunks;
    first_channel = blockIdx.x % a.tiles * a.across * WIDTH, channel = first_channel + threadIdx.x % a.across * WIDTH;
    const index_t team = threadIdx.x / a.across, start = chunk % a.chunks * a.span;
    exists = team < a.teams && channel < a.channels;
    first = start + team, end = !exists ? 0 : a.positions - start < a.span ? a.positions : start + a.span;
  }
  INLINE index_t row(const Args& a, int j) const { return sample * a.groups + (channel + j) / a.group_size; }

  // Calls `use(offset, x, g)` for the thread's packs. Walking the other way starts on what the cache still holds.
  template <bool UPWARDS, class Use> INLINE void each(const Args& a, Use use) const {
    const index_t count = first < end ? (end - first - 1) / a.teams + 1 : 0;
    const i64 step = (UPWARDS ? 1 : -1) * i64(a.teams) * a.channels;
    i64 offset = (i64(sample) * a.positions + first) * a.channels + channel - (UPWARDS ? 0 : (count - 1) * step);
#pragma unroll 1
    for (index_t done = 0; done < count; done += UNROLL, offset += UNROLL * step) {
      Vector<T> x[UNROLL], g[UNROLL];
      EACH(k, UNROLL) if (done + k < count) {
        load_vector(x[k], a.x + offset + k * step, {0, WIDTH});
#if BACKWARD
        load_vector(g[k], a.g + offset + k * step, {0, WIDTH});
#endif
      }
      EACH(k, UNROLL) if (done + k < count) use(offset + k * step, x[k], g[k]);
    }
  }
};

#if BACKWARD
struct Scaling {
  Real mean[WIDTH], scale[WIDTH], weight[WIDTH], bias[WIDTH];
  INLINE Scaling(const Args& a, const Share& share) {
    EACH(j, WIDTH) {
      const Real* own = a.statistics + (share.exists ? share.row(a, j) : 0);
      mean[j] = own[MEAN * i64(a.rows)], scale[j] = own[INVERSE_DEVIATION * i64(a.rows)];
      const index_t channel = share.exists ? share.channel + j : 0;
      weight[j] = weight_of(a, channel), bias[j] = bias_of(a, channel);
    }
  }
  INLINE Real normalised(const Vector<T>& x, int j) const { return (widen(x.at[j]) - mean[j]) * scale[j]; }
  // That of the result. For the ReLU's sign, this must round as `apply_statistics` of _layers/norm/composite.py does.
  INLINE Real cotangent(const Vector<T>& x, const Vector<T>& g, int j) const {
    return RECTIFIED && widen(cast<T>(normalised(x, j) * weight[j] + bias[j])) <= 0 ? 0 : widen(g.at[j]);
  }
};
#endif

extern "C" __global__ void __launch_bounds__(THREADS) summarize(const Args a) {
  __shared__ Part held[THREADS * WIDTH];
  const Share share(a);
  Part own[WIDTH] = {};
#if BACKWARD
  const Scaling scaling(a, share);
  share.each<true>(a, [&](i64, const Vector<T>& x, const Vector<T>& g) {
    EACH(j, WIDTH) {
      const Real cotangent = scaling.cotangent(x, g, j);
      own[j].merge({Careful::times(cotangent, scaling.normalised(x, j)), cotangent});
    }
  });
#else
  share.each<true>(a, [&](i64, const Vector<T>& x, const Vector<T>&) {
    const Real count = own[0].count;
    EACH(j, WIDTH) own[j].count = count, own[j].add(widen(x.at[j]), 0);
  });
#endif
  EACH(j, WIDTH) held[threadIdx.x * WIDTH + j] = own[j];
  __syncthreads();
  const index_t columns = a.across * WIDTH;
  for (index_t column = threadIdx.x; column < columns && share.first_channel + column < a.channels; column += THREADS) {
    Part total = held[column];
    for (index_t team = 1; team < a.teams; team++) total.merge(held[team * columns + column]);
    parts(a)[i64(share.chunk) * a.channels + share.first_channel + column] = total;
  }
}

// The merge, by one warp, of `chunks` neighbouring chunks of `channels` neighbouring channels.
template <bool WEIGHTED> INLINE Part merged(const Args& a, index_t chunk, index_t chunks, index_t channel, index_t channels) {
  constexpr int LOADS = 2 * UNROLL;
  Part total = {};
#pragma unroll 1
  for (index_t first = threadIdx.x % 32; first < chunks * channels; first += 32 * LOADS) {
    Part some[LOADS] = {};
    EACH(k, LOADS) if (const index_t i = first + 32 * k; i < chunks * channels) {
      some[k] = parts(a)[i64(chunk + i / channels) * a.channels + channel + i % channels];
#if BACKWARD
      const Real weight = WEIGHTED ? weight_of(a, channel + i % channels) : 1;
      some[k] = {Careful::times(some[k].slope, weight), Careful::times(some[k].level, weight)};
#endif
    }
    EACH(k, LOADS) total.merge(some[k]);
  }
  merge_in_warp(total, 32);
  return total;
}

// A warp takes a row. Those after the last row take a channel each, for the gradients of the parameters.
extern "C" __global__ void __launch_bounds__(THREADS) conclude(const Args a) {
  const index_t row = index_t(blockIdx.x) * (blockDim.x / 32) + threadIdx.x / 32;
  if (row >= a.rows) {
#if BACKWARD && EXTRAS
    if (const index_t channel = row - a.rows; channel < a.channels) {
      const Part total = merged<false>(a, 0, a.rows / a.groups * a.chunks, channel, 1);
      if (threadIdx.x % 32) return;
#if WEIGHT
      a.weight_gradient[channel] = cast<Parameter>(total.slope);
#endif
#if BIAS
      a.bias_gradient[channel] = cast<Parameter>(total.level);
#endif
    }
#endif
    return;
  }
  const Part total = merged<true>(a, row / a.groups * a.chunks, a.chunks, row % a.groups * a.group_size, a.group_size);
  if (threadIdx.x % 32) return;
  const Real count = Real(a.positions) * a.group_size;
  Real* const own = conclusion(a, row);
#if BACKWARD
  own[0] = -total.slope / count, own[1] = -total.level / count;
#else
  const Real variance = total.squares / count;
  own[INVERSE_DEVIATION] = rsqrt(variance + a.eps), own[MEAN] = total.mean;
#if EXTRAS
  EACH(i, VARIANCE) a.statistics[i * i64(a.rows) + row] = own[i];
  a.statistics[VARIANCE * i64(a.rows) + row] = variance;
#endif
#if RUNNING
  move_running(a, row, total.mean, total.squares / (count - 1));
#endif
#endif
}

#if APPLIES
extern "C" __global__ void __launch_bounds__(THREADS) apply(const Args a) {
  const Share share(a);
  if (!share.exists) return;
  Real first[WIDTH], second[WIDTH], weight[WIDTH];
  EACH(j, WIDTH) {
    const Real* own = conclusion(a, share.row(a, j));
    first[j] = own[0], second[j] = own[1], weight[j] = weight_of(a, share.channel + j);
  }
#if BACKWARD
  const Scaling scaling(a, share);
  const auto result = [&](const Vector<T>& x, const Vector<T>& g, int j) {
    const Real direct = fma(scaling.cotangent(x, g, j), weight[j], second[j]);
    return Careful::times(Careful::times(scaling.normalised(x, j), first[j]) + direct, scaling.scale[j]);
  };
#else
  Real bias[WIDTH];
  EACH(j, WIDTH) bias[j] = bias_of(a, share.channel + j);
  const auto result = [&](const Vector<T>& x, const Vector<T>&, int j) {
    return fma(widen(x.at[j]) - second[j], first[j] * weight[j], bias[j]);
  };
#endif
  share.each<false>(a, [&](i64 offset, const Vector<T>& x, const Vector<T>& g) {
    Vector<T> y;
    EACH(j, WIDTH) y.at[j] = cast<T>(result(x, g, j));
    store_vector(a.result + offset, y, {0, WIDTH});
  });
}
#endif
