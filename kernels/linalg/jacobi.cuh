// Eigenvalues and eigenvectors of a stack of small real symmetric matrices, with a block for each, by Jacobi's method.
//
// A round pairs all the indices, as a round-robin tournament does, and rotates every pair at once. One thread turns the
// four elements that two pairs share. An odd order is padded with a row and a column of zeros, which never turn.
// The including source defines MAX_THREADS, MOST_PAIRS, T and Args.
#include "warp.cuh"

constexpr T EPSILON = is_same<T, f32> ? 0x1p-24 : 0x1p-53;
constexpr int MOST_SWEEPS = 60;

struct Rotation {
  T sine, half_tangent;
  // In this form a small angle does not lose its cosine's distance from one.
  INLINE void turn(T& x, T& y) const {
    const T turned = fma(-sine, fma(half_tangent, x, y), x);
    y = fma(sine, fma(-half_tangent, y, x), y);
    x = turned;
  }
};

struct Pair {
  int p, q;
  INLINE Pair(int number, int round, int last) {
    p = round + number - (round + number >= last ? last : 0);
    q = number ? round - number + (round < number ? last : 0) : last;
  }
};

extern "C" __global__ void __launch_bounds__(MAX_THREADS) jacobi(const Args a) {
  // The diagonal takes a correction in every round, so it is kept apart, in double precision.
  __shared__ f64 diagonal[2 * MOST_PAIRS];
  __shared__ Rotation rotations[MOST_PAIRS];
  __shared__ T largest[MAX_THREADS / 32];
  __shared__ int ranks[2 * MOST_PAIRS];
  const int n = a.order, pairs = (n + 1) / 2, even = 2 * pairs, pitch = even + 1, t = threadIdx.x;
  T *rest = dynamic_shared<T>(), *vectors = rest + even * pitch, *matrix = a.matrices + i64(blockIdx.x) * n * n;

  Max<T> size = {};
  for (int e = t; e < even * even; e += blockDim.x) {
    const int i = e % even, j = e / even;
    const T x = i < n && j < n ? matrix[i > j ? j * n + i : i * n + j] : 0;
    rest[j * pitch + i] = x, vectors[j * pitch + i] = i == j;
    size.add(fabs(x), 0);
  }
  size.best = over_warp(size);
  if (t % 32 == 0) largest[t / 32] = size.best;
  __syncthreads();
  for (int warp = 0; warp < blockDim.x / 32; warp++) size.add(largest[warp], 0);
  int exponent;
  frexp(f64(size.best), &exponent);
  for (int e = t; e < even * even; e += blockDim.x) {
    T& x = rest[e / even * pitch + e % even];
    x = ldexp(x, -exponent);
    if (e % even == e / even) diagonal[e % even] = x;
  }
  __syncthreads();

  const int down = t / pairs, across = t % pairs;
  bool turning = true;
  for (int sweep = 0; turning && sweep < MOST_SWEEPS; sweep++) {
    turning = false;
    for (int round = 0; round < even - 1; round++) {
      const Pair columns(across, round, even - 1), rows(down, round, even - 1);
      bool turns = false;
      if (!down) {
        const T x = rest[columns.p * pitch + columns.q];
        const f64 first = diagonal[columns.p], second = diagonal[columns.q];
        turns = fabs(x) > EPSILON * EPSILON && f64(x) * x > EPSILON * EPSILON * fabs(first * second);
        rotations[across] = {};
        if (turns) {
          const T gap = T(second - first) / 2, tangent = x / (gap + copysign(sqrt(gap * gap + x * x), gap));
          const T secant = sqrt(fma(tangent, tangent, T(1)));
          rotations[across] = {tangent / secant, tangent / (1 + secant)};
          diagonal[columns.p] = first - f64(tangent) * x, diagonal[columns.q] = second + f64(tangent) * x;
          rest[columns.p * pitch + columns.q] = rest[columns.q * pitch + columns.p] = 0;
        }
      }
      if (!__syncthreads_or(turns)) continue;
      turning = true;
      if (down < pairs) {
        const Rotation left = rotations[down], right = rotations[across];
        T *upper = rest + rows.p * pitch, *lower = rest + rows.q * pitch;
        if (down != across) {
          T w = upper[columns.p], x = upper[columns.q], y = lower[columns.p], z = lower[columns.q];
          right.turn(w, x), right.turn(y, z), left.turn(w, y), left.turn(x, z);
          upper[columns.p] = w, upper[columns.q] = x, lower[columns.p] = y, lower[columns.q] = z;
        }
        for (int i = across; a.wants_vectors && i < even; i += pairs)
          left.turn(vectors[rows.p * pitch + i], vectors[rows.q * pitch + i]);
      }
      __syncthreads();
    }
  }

  if (t < n) {
    int rank = 0;
    for (int j = 0; j < n; j++) rank += diagonal[j] < diagonal[t] || (diagonal[j] == diagonal[t] && j < t);
    ranks[t] = rank;
    a.values[i64(blockIdx.x) * n + rank] = ldexp(diagonal[t], exponent);
  }
  if (!t) a.status[blockIdx.x] = turning;
  __syncthreads();
  for (int e = t; e < n * n; e += blockDim.x) matrix[ranks[e / n] * n + e % n] = vectors[e / n * pitch + e % n];
}
