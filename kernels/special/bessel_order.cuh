// Bessel functions of any real order v.
//
// Debye's expansions serve when v or x is large, except for J and Y near x = v. The rest is a power series, or a
// recurrence in the order from a pair of values that Debye's expansions or Temme's methods give.
#pragma once
#include "complex.cuh"
#include "special/stirling.cuh"

namespace special {

// Debye's expansions hold to double precision from this radius, sqrt(|x^2 +- v^2|), on.
constexpr f64 DEBYE_FROM = 40;
// Crossing x = v takes up to 35 cbrt(x) steps of the recurrence. Beyond this x, the result there is NaN.
constexpr f64 LARGEST_TURNING_POINT = 1e9;

// The values at two neighbouring orders.
template <class Z> struct Orders { Z at, next; };
struct Halves { f64 even, odd; };

// The even and odd terms of the sum of u_k(p) / v^k, where p = v / radius, or i times that for a `sign` of -1.
OUTLINED Halves debye_sums(f64 v, f64 radius, f64 sign) {
  const f64 w = 1 / radius, square = sign * (v * w) * (v * w);
  Halves sums = {0, 0};
  f64 power = 1;
#pragma unroll 1
  for (int k = 0, first = 0; first < sizeof DEBYE / sizeof(f64); first += ++k) {
    f64 term = 0;
#pragma unroll 1
    for (int j = k; j >= 0; j--) term = fma(term, square, DEBYE[first + j]);
    if (k % 2) sums.odd += term * power, power *= sign * w;
    else sums.even += term * power, power *= w;
  }
  return sums;
}

// The power series of I, or of J for a `sign` of -1.
OUTLINED f64 bessel_series(f64 v, f64 x, f64 sign) {
  f64 term = 1, sum = 1;
#pragma unroll 1
  for (f64 k = 1; k < 100 && fabs(term) > NEGLIGIBLE * fabs(sum); k++)
    term *= sign * x * x / (4 * k * (v + k)), sum += term;
  f64 divisor = 1, rest = v;
#pragma unroll 1
  for (; rest > 1; rest -= 1) divisor *= rest;
  return pow_of(x, v) * exp2(-v) * ((1 + rest * rgamma_slope(rest)) / divisor * sum);
}

// Temme's series for K, or Y if OSCILLATING, at orders mu and mu + 1, for |mu| <= 1/2 and x <= 2.
template <bool OSCILLATING> INLINE Orders<f64> temme_series(f64 mu, f64 x) {
  const f64 logarithm = log_ratio_of(2, x), e = mu * logarithm, power = pow_of(x, -mu) * exp2(mu);
  const f64 plus = rgamma_slope(mu), minus = rgamma_slope(-mu);
  const bool whole = fabs(mu) < NEGLIGIBLE;
  const f64 sinh_over_mu = whole ? logarithm : (fabs(e) < 1 ? sinh(e) : (power - 1 / power) / 2) / mu;
  f64 f = (1 + mu * (plus - minus) / 2) * sinh_over_mu - (plus + minus) * (power + 1 / power) / 4;
  f *= whole ? 1 : PI * mu / sinpi_of(mu);
  f64 p = power / (2 * (1 + mu * plus)), q = 1 / (2 * power * (1 - mu * minus)), c = 1, at = 0, next = 0;
  const f64 half = sinpi_of(mu / 2), extra = OSCILLATING && !whole ? 2 * half * half / mu : 0;
#pragma unroll 1
  for (f64 k = 1; k < 16; k++) {
    const f64 g = f + extra * q, inverse = 1 / (k * k - mu * mu);
    at += c * g, next += c * (p - (k - 1) * g);
    f = (k * f + p + q) * inverse, p *= (k + mu) * inverse, q *= (k - mu) * inverse;
    c *= (OSCILLATING ? -x : x) * x / (4 * k);
  }
  const f64 factor = OSCILLATING ? -2 / PI : 1;
  return {factor * at, factor * next * 2 / x};
}

// sqrt(2 z / pi) exp(z) K(z) at orders mu and mu + 1, for |mu| <= 1/2 and |z| >= 2, by Temme's backward recurrence.
template <class Z> INLINE Orders<Z> temme_recurrence(f64 mu, Z z, int steps) {
  Z ratio = cast<Z>(0.0), sum = cast<Z>(1.0);
#pragma unroll 1
  for (f64 n = steps; n > 0; n--) {
    ratio = cast<Z>((n - 0.5) * (n - 0.5) - mu * mu) / (cast<Z>(2 * n) + z + z - ratio);
    sum = cast<Z>(1.0) + ratio * sum * cast<Z>(1 / n);
  }
  const Z at = reciprocal(sum);
  return {at, at * (cast<Z>(mu + 0.5) + z - ratio) / z};
}

// From orders `from` and from + 1 up by `steps`: K for a `sign` of 1, J or Y for -1. An overflow stays infinite.
OUTLINED Orders<f64> raised(Orders<f64> pair, f64 from, int steps, f64 x, f64 sign) {
#pragma unroll 1
  for (int k = 1; k <= steps; k++)
    pair = {pair.next, is_inf(pair.next) ? pair.next : fma(2 * (from + k) / x, pair.next, sign * pair.at)};
  return pair;
}

// I, or K if `second`, times exp(shift), for finite v >= 0 and x > 0. The shift is 0 or a small multiple of x.
OUTLINED f64 modified_bessel(f64 v, f64 x, bool second, f64 shift) {
  const f64 radius = hypot(v, x);
  if (radius >= DEBYE_FROM) {
    const Halves sums = debye_sums(v, radius, 1);
    const f64 beyond = v * (v / radius) / (1 + x / radius);  // radius - x
    const f64 angle = v < x ? log1p_of((v + beyond) / x) : log_ratio_of(v + radius, x), rest = beyond - v * angle;
    const f64 scale = rsqrt(radius) / ROOT_2;
    return second ? grown(scale * ROOT_PI * (sums.even - sums.odd), shift - x - rest)
                  : grown(scale / ROOT_PI * (sums.even + sums.odd), shift + x + rest);
  }
  if (!second) return bessel_series(v, x, 1) * exp_of(shift);
  const f64 steps = rint(v), mu = v - steps;
  if (x <= 2) return raised(temme_series<false>(mu, x), mu, steps, x, 1).at * exp_of(shift);
  return raised(temme_recurrence(mu, x, 10 + 200 / x), mu, steps, x, 1).at * sqrt(PI / 2 / x) * exp_of(shift - x);
}

template <bool SCALED> OUTLINED f64 bessel_iv(f64 v, f64 x) {
  if (!is_finite(v) || !is_finite(x) || (x < 0 && !is_whole(v))) return undefined();
  if (x == 0) return v == 0 ? 1 : v > 0 || is_whole(v) ? 0 : copysign(inf(), sinpi_of(-v));
  const f64 shift = SCALED ? -fabs(x) : 0, value = modified_bessel(fabs(v), fabs(x), false, shift);
  if (is_whole(v)) return x < 0 ? parity(v) * value : value;
  return v > 0 ? value : value + 2 / PI * sinpi_of(-v) * modified_bessel(-v, x, true, shift);
}

template <bool SCALED> INLINE f64 bessel_kv(f64 v, f64 x) {
  if (x == 0 && !is_nan(v)) return inf();
  if (!is_finite(v) || !(x > 0)) return undefined();
  return x == inf() ? 0 : modified_bessel(fabs(v), x, true, SCALED ? x : 0);
}

OUTLINED c128 turned(c128 z, f64 angle) { return z * c128{cos(angle), sin(angle)}; }

// z exp(i (x - pi v / 2 - pi / 4)), with no rounding of the angles.
OUTLINED c128 with_phase(c128 z, f64 v, f64 x) {
  return turned(z * c128{cospi(v / 2), -sinpi_of(v / 2)} * c128{1 / ROOT_2, -1 / ROOT_2}, x);
}

INLINE f64 debye_radius(f64 v, f64 x) { return sqrt(fabs(x - v)) * sqrt(x / 2 + v / 2) * ROOT_2; }

// J + i Y by Debye's expansions.
OUTLINED c128 debye_hankel(f64 v, f64 x) {
  const f64 radius = debye_radius(v, x), t = radius / v, scale = ROOT_2 / ROOT_PI * rsqrt(radius);
  const f64 sign = x > v ? -1 : 1, near_turning = radius * t * t * atanh_remainder(sign * t * t);
  const Halves sums = debye_sums(v, radius, sign);
  if (x < v) {
    const f64 exponent = t <= 1.0 / 3 ? near_turning : v * log_ratio_of(v + radius, x) - radius;
    return {grown(scale / 2 * (sums.even + sums.odd), -exponent), grown(scale * (sums.odd - sums.even), exponent)};
  }
  const c128 amplitude = {scale * sums.even, -scale * sums.odd};
  const f64 angle = atan(fmin(t, 1 / t));
  if (t < 1) return turned(amplitude, (t <= 1.0 / 3 ? near_turning : radius - v * angle) - PI / 4);
  return with_phase(turned(amplitude, v * (angle - v / (radius + x))), v, x);
}

// J + i Y for finite v >= 0 and x > 0.
OUTLINED c128 hankel(f64 v, f64 x) {
  const f64 radius = debye_radius(v, x), closeness = fmin(v, x) / radius;
  if (radius >= DEBYE_FROM * (1 + 3 * closeness * closeness)) return debye_hankel(v, x);
  if (x > LARGEST_TURNING_POINT) return {undefined(), undefined()};
  const f64 zone = 13 * cbrt(x), steps = x > 60 ? fmax(ceil(v - (x - zone - 1)), 0.0) : rint(v), from = v - steps;
  if (x <= 2) return {bessel_series(v, x, -1), raised(temme_series<true>(from, x), from, steps, x, -1).at};
  Orders<c128> start;
  if (x > 60) {
    start = {debye_hankel(from, x), debye_hankel(from + 1, x)};
  } else {
    start = temme_recurrence(from, c128{0, -x}, 10 + 400 / x);
    const c128 wave = with_phase({sqrt(2 / PI / x), 0}, from, x);
    start = {start.at * wave, start.next * c128{wave.im, -wave.re}};
  }
  const Orders<f64> y = raised({start.at.im, start.next.im}, from, steps, x, -1);
  if (v <= x) return {raised({start.at.re, start.next.re}, from, steps, x, -1).at, y.at};
  // J now falls with the order, so its recurrence is stable only downwards. The Wronskian gives the scale.
  f64 ratio = 0;
#pragma unroll 1
  for (int k = zone; k > 0; k--) ratio = x / (2 * (v + k) - x * ratio);
  return {2 / PI / x / (ratio * y.at - y.next), y.at};
}

// J, or Y if `second`.
OUTLINED f64 cylinder(f64 v, f64 x, bool second) {
  if (!is_finite(v) || !is_finite(x) || (x < 0 && (second || !is_whole(v)))) return undefined();
  const c128 h = x == 0 ? c128{f64(v == 0), -inf()} : hankel(fabs(v), fabs(x));
  if (v >= 0) return second ? h.im : x < 0 ? parity(v) * h.re : h.re;
  const f64 s = sinpi_of(-v), c = x < 0 ? 1 : cospi(v), of_j = second ? s : c, of_y = second ? c : -s;
  return of_j * h.re + (of_y == 0 ? 0 : of_y * h.im);
}

}  // namespace special
