// What Jacobi's methods for eigenvalues and for singular values share.
#pragma once
#include "linalg/scaling.cuh"

constexpr int MOST_SWEEPS = 60;
// A sweep whose squared sines are all below this leaves only rounding error, so no other need confirm it.
constexpr Real SETTLED = EPSILON / (2 * ORDER);

// A round pairs all n indices, as a round-robin tournament does. With an odd n, the first pair's q does not exist.
struct Pair {
  int p, q;
  static INLINE int rounds(int n) { return n - 1 | 1; }
  INLINE Pair(int number, int round, int n) {
    const int last = rounds(n);
    p = round + number - (round + number >= last ? last : 0);
    q = number ? round - number + (round < number ? last : 0) : last;
  }
};

// In this form a small angle does not lose its cosine's distance from one, which is the versine.
struct Rotation {
  T sine;
  Real versine;
  INLINE void turn(T& x, T& y) const {
    const T turned = x - add_product(stretched(x, versine), adjoint(sine), y);
    y = y - add_product(stretched(y, versine), -sine, x);
    x = turned;
  }
  INLINE Rotation for_rows() const { return {adjoint(sine), versine}; }
};

// The rotation that makes a Hermitian 2 by 2 matrix diagonal, from the element above its diagonal and the `difference`
// of the second diagonal element from the first. That one gains `shift`, and the first loses it.
INLINE Rotation annihilate(T element, Real difference, Real& shift) {
  const Real gap = fabs(difference) / 2, square = squared(element), radicand = fma(gap, gap, square);
  const Real half_inverse = rsqrt(radicand) / 2, cosine_squared = fma(gap, half_inverse, Real(0.5));
  const Real secant = rsqrt(cosine_squared), rough = fma(-cosine_squared, secant, Real(1));
  const T sine = stretched(element, copysign(half_inverse * secant, difference));
  const Real sum = gap + refined_root(radicand, 2 * half_inverse);
  shift = copysign(refined_quotient(square, sum, half_inverse * secant * secant), difference);
  // A step of Newton's method fits the versine to the sine.
  return {sine, fma(fma(rough, rough, add_square(-2 * rough, sine)), secant / 2, rough)};
}

// Sorts n values by exchanges of neighbours, and with VECTORS the columns of `m` along with them.
template <bool DESCENDING, class Value> INLINE void sort_columns(Value* values, int n, Matrix m) {
  SERIAL(phase, 0, n) {
    IN_STEP(pair, 0, n / 2) {
      const int j = 2 * pair + phase % 2;
      const bool exists = j + 1 < n;
      const bool wanted = exists && (DESCENDING ? values[j] < values[j + 1] : values[j] > values[j + 1]);
      sync_warp();
      if (!(LANES == 1 ? exists : wanted)) continue;
      if (!lane()) exchange_if(wanted, values[j], values[j + 1]);
      if (VECTORS) DOWN(i, 0, m.rows) exchange_if(wanted, m(i, j), m(i, j + 1));
    }
    sync_team();
  }
}
