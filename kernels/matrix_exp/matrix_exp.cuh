// The exponentials of a dense stack of small matrices, by the steps of the composite in _layers/matrix_exp/op.py.
//
// A team of `side` by `side` threads takes a matrix, padded with zeros, and each holds TILE by TILE elements of every
// power in registers. Only the two factors of a product and the sums of columns are in shared memory.
// The including source defines MAX_THREADS, TILE, DEGREE, MOST_SPARED, REACH, T, Real and Args.
#include "linalg/scalars.cuh"

struct Tile { T at[TILE][TILE]; };
#define EACH_ELEMENT EACH(r, TILE) EACH(c, TILE)

struct Team {
  int side, pitch, row, column;
  T *left, *right;
  Real* sums;
  // A block is whole warps, whose last threads may belong to no team. They only keep to the barriers.
  bool exists;

  INLINE int order() const { return exists ? side * TILE : 0; }

  INLINE void share(T* place, const Tile& x) const {
    __syncthreads();
    if (exists) EACH_ELEMENT place[(row + r * side) * pitch + column + c * side] = x.at[r][c];
    __syncthreads();
  }

  INLINE Tile product(const T* x, const T* y, Tile sum = {}) const {
#pragma unroll 2
    for (int k = 0; k < order(); k++) {
      T down[TILE], along[TILE];
      EACH(j, TILE) down[j] = x[(row + j * side) * pitch + k], along[j] = y[k * pitch + column + j * side];
      EACH_ELEMENT sum.at[r][c] = add_product(sum.at[r][c], down[r], along[c]);
    }
    return sum;
  }

  // The logarithm to base 2 of the 1-norm of a matrix that has just been shared. The order divides what is added up.
  INLINE Real log_norm(const T* x) const {
    Real largest = 0;
    const Real share = Real(1) / (side * TILE);
    for (int j = row * side + column; j < order(); j += side * side) {
      Real sum = 0;
      for (int i = 0; i < order(); i++) sum = fma(size_of(x[i * pitch + j]), share, sum);
      sums[j] = sum;
    }
    __syncthreads();
    for (int j = 0; j < order(); j++) largest = maximum(largest, sums[j]);
    return log2(largest) - log2(share);
  }
};

INLINE void scale(Tile& x, int exponent) {
  // In two steps, since the factor itself can be out of range.
  const Real first = ldexp(Real(1), exponent / 2), second = ldexp(Real(1), exponent - exponent / 2);
  EACH_ELEMENT x.at[r][c] = stretched(stretched(x.at[r][c], first), second);
}

extern "C" __global__ void __launch_bounds__(MAX_THREADS) matrix_exp(const Args a) {
  const int n = a.order, side = a.side, own = threadIdx.x / (side * side), place = threadIdx.x % (side * side);
  const index_t number = index_t(blockIdx.x) * a.per_block + own;
  T* slot = dynamic_shared<T>() + own * a.slot;
  const int size = side * TILE * a.pitch;
  const Team team = {
      side, int(a.pitch), place / side, place % side, slot, slot + size, (Real*)(slot + 2 * size),
      own < a.per_block && number < a.batch};
  const auto is_inside = [&](int r, int c) { return team.exists && team.row + r * side < n && team.column + c * side < n; };
  const auto offset = [&](int r, int c) { return (number * n + team.row + r * side) * n + team.column + c * side; };

  Tile first;
  EACH_ELEMENT first.at[r][c] = is_inside(r, c) ? a.a[offset(r, c)] : T();
  team.share(team.right, first);
  const Real excess = team.log_norm(team.right) - REACH;
  const bool finite = excess < infinity<Real>();
  int squarings = finite ? int(ceil(fmax(excess, Real(0)))) : 0;
  scale(first, -squarings);
  team.share(team.right, first);
  Tile second = team.product(team.right, team.right);
  team.share(team.left, second);
  Tile third = team.product(team.left, team.right), sum = team.product(team.left, team.left);
  team.share(team.left, third);
  Real root = team.log_norm(team.left) / 3;
  team.share(team.right, sum);
  root = fmax(root, team.log_norm(team.right) / 4);
  const int spared = finite ? int(fmax(Real(0), fmin(floor(REACH - root), Real(minimum(squarings, MOST_SPARED))))) : 0;
  squarings -= spared;
  scale(first, spared), scale(second, 2 * spared), scale(third, 3 * spared), scale(sum, 4 * spared);
  team.share(team.right, sum);

  // Horner's rule in the fourth power. The terms from `power` on are summed times its factorial.
#pragma unroll 1
  for (int power = DEGREE - 4; power >= 0; power -= 4) {
    const Real one = Real(1) / (power + 1), two = one / (power + 2), three = two / (power + 3), four = three / (power + 4);
    if (power < DEGREE - 4) team.share(team.left, sum), sum = team.product(team.left, team.right);
    EACH_ELEMENT {
      const T high = stretched(sum.at[r][c], four) + stretched(third.at[r][c], three);
      const T low = high + stretched(second.at[r][c], two) + stretched(first.at[r][c], one);
      sum.at[r][c] = r == c && team.row == team.column ? low + cast<T>(1) : low;
    }
  }
  for (; __syncthreads_or(squarings > 0); squarings--) {
    team.share(team.left, sum);
    if (squarings > 0) sum = team.product(team.left, team.left);
  }
  EACH_ELEMENT if (is_inside(r, c)) a.result[offset(r, c)] = finite ? sum.at[r][c] : cast<T>(not_a_number<Real>());
}
