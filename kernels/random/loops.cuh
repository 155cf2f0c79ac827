// The draws that loop. _random/rejection.py is the twin, and describes the methods.
//
// They are long, so they stay out of line, and a kernel that uses one twice compiles it once.
#pragma once
#include "random/random.cuh"

#define SAMPLER __device__ __noinline__

namespace draws {

constexpr u32 ATTEMPTS = 256;
constexpr f64 LARGE_MEAN = 10;

// For a finite shape of at least 1.
static SAMPLER f64 large_gamma(Stream stream, u64 index, f64 shape) {
  const f64 d = shape - 1.0 / 3, c = 1 / (3 * sqrt(d));
  for (u32 attempt = 1; attempt < ATTEMPTS; attempt += 2) {
    const Block block = stream.block(index, attempt);
    const f64 x = normal(block.low, block.high, false), y = c * x, t = 1 + y;
    const f64 bound = 0.5 * (x * x) + d * (3 * (portable::log1p(y) - y) - y * y * (3 + y));
    if (t > 0 && -exponential(stream.block(index, attempt + 1).low) < bound) return d * (t * t * t);
  }
  return d;
}

template <bool LOGARITHM> SAMPLER f64 gamma(Stream stream, u64 index, f64 shape) {
  if (!(shape > 0 && shape < infinity<f64>())) return LOGARITHM ? portable::log(shape) : shape;
  const f64 large = large_gamma(stream, index, shape < 1 ? shape + 1 : shape);
  const f64 shrink = shape < 1 ? -exponential(stream.block(index).low) / fmax(shape, 1e-300) : 0;
  if constexpr (LOGARITHM) return portable::log(large) + shrink;
  else return shape < 1 ? large * portable::exp(shrink) : large;
}

static SAMPLER f64 log_poisson_mass(f64 k, f64 excess, f64 mean) {
  if (k < 16) {
    f64 factorial = 1;
#pragma unroll 1
    for (f64 n = 2; n <= k; n++) factorial *= n;
    return k * portable::log(mean) - mean - portable::log_of_normal(factorial);
  }
  const f64 r = 1 / k, z = r * r, stirling = r * (1.0 / 12 - z * (1.0 / 360 - z * (1.0 / 1260 - z * (1.0 / 1680))));
  return excess - k * portable::log1p(excess / mean) - 0.5 * portable::log_of_normal(2 * portable::PI * k) - stirling;
}

struct Cell { f64 sign, mode, mean; };

template <int N> INLINE f64 log_mass(const Cell (&cells)[N], f64 step) {
  f64 total = 0;
#pragma unroll
  for (int n = 0; n < N; n++) {
    const f64 k = cells[n].mode + cells[n].sign * step;
    if (k < 0) return -infinity<f64>();
    total += log_poisson_mass(k, cells[n].sign * (cells[0].mode - cells[0].mean + step), cells[n].mean);
  }
  return total;
}

template <int N> INLINE i64 step_from_mode(Stream stream, u64 index, f64 variance, const Cell (&cells)[N]) {
  const f64 centre = cells[0].mean - cells[0].mode + 0.5, peak = log_mass(cells, 0);
  const f64 width = 1.7155277699214135 * sqrt(variance + 0.5) + 0.8989161620588988;
#pragma unroll 1
  for (u32 attempt = 0; attempt < ATTEMPTS; attempt++) {
    const Block block = stream.block(index, attempt);
    const f64 step = floor(centre + width * (unit(block.high) - 0.5) / open_unit(block.low));
    if (-2 * exponential(block.low) <= log_mass(cells, step) - peak) return i64(step);
  }
  return 0;
}

INLINE i64 search(Stream stream, u64 index, f64 mass, f64 top, f64 slope) {
  f64 left = unit(stream.block(index).low), k = 0;
  while (left >= mass) {
    left -= mass;
    mass = mass * (top - k * slope) / (k + 1);
    if (!(mass >= 0x1p-60)) break;
    k++;
  }
  return i64(k);
}

static SAMPLER i64 poisson(Stream stream, u64 index, f64 mean) {
  if (!(mean > 0 && mean < 0x1p63)) return 0;
  if (mean < LARGE_MEAN) return search(stream, index, portable::exp(-mean), mean, 0);
  const Cell cells[] = {{1, floor(mean), mean}};
  return i64(cells[0].mode) + step_from_mode(stream, index, mean, cells);
}

static SAMPLER i64 binomial(Stream stream, u64 index, i64 n, f64 probability) {
  const bool mirrored = probability > 0.5;
  const f64 p = mirrored ? 1 - probability : probability, trials = f64(n), mean = trials * p;
  i64 count = 0;
  if (n > 0 && p > 0 && mean < LARGE_MEAN) {
    const f64 odds = p / (1 - p);
    count = search(stream, index, portable::exp(trials * portable::log1p(-p)), trials * odds, odds);
  } else if (n > 0 && p > 0) {
    const f64 mode = floor((trials + 1) * p);
    const Cell cells[] = {{1, mode, mean}, {-1, trials - mode, trials - mean}};
    count = i64(mode) + step_from_mode(stream, index, mean * (1 - p), cells);
  }
  return mirrored ? n - count : count;
}

static SAMPLER i64 hypergeometric(Stream stream, u64 index, i64 good, i64 bad, i64 taken) {
  const i64 all = good + bad, left = all - taken, mode = (taken + 1) * (good + 1) / (all + 2);
  if (good <= 0 || bad <= 0 || taken <= 0 || left <= 0) return mode;
  const f64 total = f64(all);
  const Cell cells[] = {
      {1, f64(mode), f64(taken * good) / total},
      {-1, f64(good - mode), f64(left * good) / total},
      {-1, f64(taken - mode), f64(taken * bad) / total},
      {1, f64(bad - taken + mode), f64(left * bad) / total},
  };
  return mode + step_from_mode(stream, index, cells[0].mean * cells[3].mean / (total - 1), cells);
}

static SAMPLER i64 zipf(Stream stream, u64 index, f64 a) {
  const f64 power = 1 - a;
  const f64 reach = portable::expm1(power * (63 * portable::LN2)), bound = portable::expm1(power * portable::LN2);
  for (u32 attempt = 0; attempt < ATTEMPTS; attempt++) {
    const Block block = stream.block(index, attempt);
    const f64 k = floor(portable::exp(portable::log1p(unit(block.low) * reach) / power));
    if (k < 0x1p63 && unit(block.high) * k * portable::expm1(power * portable::log1p(1 / k)) >= bound) return i64(k);
  }
  return 1;
}

static SAMPLER f64 von_mises(Stream stream, u64 index, f64 kappa) {
  if (!(kappa >= 0 && kappa < infinity<f64>())) return kappa > 0 ? 0 : not_a_number<f64>();
  for (u32 attempt = 1; attempt < ATTEMPTS; attempt += 2) {
    const Block block = stream.block(index, attempt);
    const f64 z = kappa < 1 ? 0 : normal(block.low, block.high, false);
    const f64 quarter = kappa < 1 ? small_angle(block.low) : z * (portable::PI / 8) / sqrt(kappa);
    const f64 product = portable::sin_of_small(quarter) * portable::cos_of_small(quarter);
    const f64 bound = 0.5 * (z * z) - 8 * (kappa * product * product);
    const f64 log_uniform = -exponential(stream.block(index, attempt + 1).low);
    if (fabs(quarter) <= portable::PI / 4 && log_uniform < bound) return 4 * quarter;
  }
  return 0;
}

}  // namespace draws
