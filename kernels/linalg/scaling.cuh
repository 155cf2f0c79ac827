// What every search for eigenvalues or singular values shares: the check and the scaling, and the order of the results.
#pragma once
#include "linalg/team.cuh"

// The statuses, as descriptor.py has them.
constexpr int NOT_CONVERGED = 1, NOT_FINITE = 2;
// A matrix is scaled until its largest element has this exponent. The fourth power of its norm then stays in range.
constexpr int TOP_EXPONENT = 20;
// In a scaled matrix, nothing below this is worth a rotation. Its fourth power does not underflow.
constexpr Real NEGLIGIBLE = EPSILON * EPSILON * (1 << TOP_EXPONENT);

// Multiplies by a power of two, which can itself be out of range.
struct Scaling {
  int exponent;
  template <class U> INLINE U operator()(U x) const {
    return stretched(stretched(x, power_of_two(exponent / 2)), power_of_two(exponent - exponent / 2));
  }
  INLINE Scaling inverse() const { return {-exponent}; }
};

// Scales a matrix, or the LOWER triangle of a Hermitian one. One that is not `finite` becomes zero.
template <bool LOWER> INLINE Scaling normalize(Matrix m, bool& finite) {
  Real largest = 0;
  m.each([&](int i, int j) {
    if (LOWER && is_complex<T> && i == j) m(i, j) = cast<T>(real_part(m(i, j)) + 0 * imaginary_part(m(i, j)));
    if (!LOWER || i >= j) largest = maximum(largest, largest_part(m(i, j)));
  });
  largest = largest_in_team(largest);
  finite = is_finite(largest);
  const Scaling scaling = {finite ? TOP_EXPONENT - exponent_of(largest) : 0};
  m.each([&](int i, int j) { m(i, j) = finite ? scaling(m(i, j)) : T(); });
  sync_team();
  return scaling;
}

// The place of value j, if the n values were sorted.
template <bool DESCENDING> INLINE int rank_among(const Real* values, int n, int j) {
  const Real own = values[j];
  int rank = 0;
  PIPELINED for (int k = 0; k < n; k++) rank += values[k] == own ? k < j : (values[k] > own) == DESCENDING;
  return rank;
}
