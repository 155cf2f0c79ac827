// Tridiagonal systems by cyclic reduction with plane rotations, which is a QR factorisation and so needs no pivots.
//
// Rows 2q and 2q + 1 form a link between two joints: the unknowns (2q - 1, 2q) and (2q + 1, 2q + 2). No other link but
// the next has the second joint, so five rotations eliminate it from the two, and leave one link. On the way up a thread
// merges FAN_IN links of a level into one of the next. On the way down it does that again, now knowing both end joints,
// and substitutes back. Each right-hand side is a system of its own.
//
// `extents` are the right-hand sides and the groups of links in a system. The workspace holds each level but the first
// in planes, one for each number of a link, of which the first four get the link's joints on the way down.
// The including source defines THREADS, FAN_IN, T, Real and Args.
#include "linalg/scalars.cuh"

// The coefficients of the joint that is being eliminated and of the two at the ends, and the right-hand side.
enum { MIDDLE = 0, LEFT = 2, RIGHT = 4, SIDE = 6, NUMBERS = 7 };
struct Row { T at[NUMBERS]; };
struct Link { Row rows[2]; };
struct Joint { T at[2]; };

// Clears `q`'s coefficient number C. Those before it are zero in both rows.
template <int C> INLINE void rotate(Row& p, Row& q) {
  const bool leads = size_of(p.at[C]) >= size_of(q.at[C]);
  const T ratio = q.at[C] == T() ? T() : (leads ? q.at[C] : p.at[C]) / (leads ? p.at[C] : q.at[C]);
  const Real larger = rsqrt(1 + cast<Real>(adjoint(ratio) * ratio));
  const T c = leads ? cast<T>(larger) : stretched(ratio, larger), s = leads ? stretched(ratio, larger) : cast<T>(larger);
#pragma unroll
  for (int j = C; j < NUMBERS; j++) {
    const T x = p.at[j], y = q.at[j];
    p.at[j] = add_product(adjoint(s) * y, adjoint(c), x), q.at[j] = add_product(-s * x, c, y);
  }
}

// Makes `chain` reach to the end of `next`, and gives the two rows that fix the joint between them.
INLINE Link merge(Link& chain, Link next) {
  Link pivots = chain;
  EACH(r, 2) EACH(j, 2) {
    pivots.rows[r].at[MIDDLE + j] = chain.rows[r].at[RIGHT + j], pivots.rows[r].at[RIGHT + j] = T();
    next.rows[r].at[MIDDLE + j] = next.rows[r].at[LEFT + j], next.rows[r].at[LEFT + j] = T();
  }
  rotate<0>(pivots.rows[0], pivots.rows[1]);
  EACH(r, 2) rotate<0>(pivots.rows[0], next.rows[r]);
  EACH(r, 2) rotate<1>(pivots.rows[1], next.rows[r]);
  chain = next;
  return pivots;
}

INLINE Joint substitute(const Link& pivots, Joint left, Joint right) {
  T rest[2];
  EACH(r, 2) {
    const T* row = pivots.rows[r].at;
    rest[r] = row[SIDE];
    EACH(j, 2) rest[r] = add_product(add_product(rest[r], -row[RIGHT + j], right.at[j]), -row[LEFT + j], left.at[j]);
  }
  const T second = rest[1] / pivots.rows[1].at[1];
  return {{add_product(rest[0], -pivots.rows[0].at[1], second) / pivots.rows[0].at[0], second}};
}

// A thread's links.
struct Group {
  const Args& a;
  index_t number, side, system, first;

  INLINE Group(const Args& a) : a(a), number(index_t(blockIdx.x) * THREADS + threadIdx.x), system(number) {
    side = a.extents[0].peel(system), first = a.extents[1].peel(system) * FAN_IN;
  }
  INLINE bool has(int link) const { return first + link < a.links; }
  INLINE index_t of_sides(index_t i) const { return (system * a.order + i) * a.extents[0].length + side; }
  INLINE T& own(int link, int plane) const {
    return ((T*)a.workspace)[a.level + plane * a.plane + (system * a.links + first + link) * a.extents[0].length + side];
  }
  INLINE T& merged(int plane) const { return ((T*)a.workspace)[a.next_level + plane * a.threads + number]; }

  INLINE Link load(int link) const {
    Link found = {};
    EACH(r, 2) {
      T* row = found.rows[r].at;
      const index_t i = 2 * (first + link) + r, at = system * a.order + i;
      if (a.plane) EACH(j, NUMBERS - LEFT) row[LEFT + j] = own(link, r * (NUMBERS - LEFT) + j);
      else if (i == a.order) row[LEFT + r + 1] = cast<T>(1);  // An odd order gets one more unknown, which is zero.
      else {
        row[LEFT + r] = i ? a.below[at] : T(), row[LEFT + r + 1] = a.diagonal[at];
        row[LEFT + r + 2] = i + 1 < a.order ? a.above[at] : T(), row[SIDE] = a.b[of_sides(i)];
      }
    }
    return found;
  }

  INLINE void store(int link, Joint left, Joint right) const {
    const index_t i = 2 * (first + link);
    if (a.plane) {
      EACH(j, 2) own(link, j) = left.at[j], own(link, 2 + j) = right.at[j];
    } else {
      a.x[of_sides(i)] = left.at[1];
      if (i + 1 < a.order) a.x[of_sides(i + 1)] = right.at[0];
    }
  }
};

extern "C" __global__ void __launch_bounds__(THREADS) reduce(const Args a) {
  const Group group(a);
  if (group.number >= a.threads) return;
  Link chain = group.load(0);
#pragma unroll 1
  for (int link = 1; link < FAN_IN && group.has(link); link++) merge(chain, group.load(link));
  EACH(r, 2) EACH(j, NUMBERS - LEFT) group.merged(r * (NUMBERS - LEFT) + j) = chain.rows[r].at[LEFT + j];
}

extern "C" __global__ void __launch_bounds__(THREADS) solve(const Args a) {
  const Group group(a);
  if (group.number >= a.threads) return;
  Link chain = group.load(0), pivots[FAN_IN - 1];
  EACH(k, FAN_IN - 1) if (group.has(k + 1)) pivots[k] = merge(chain, group.load(k + 1));
  Joint left = {}, right = {};
  if (a.links > FAN_IN) EACH(j, 2) left.at[j] = group.merged(j), right.at[j] = group.merged(2 + j);
  else {
    // One link is left, in the first unknown and the last.
    EACH(r, 2) chain.rows[r] = {{chain.rows[r].at[LEFT + 1], chain.rows[r].at[RIGHT], {}, {}, {}, {}, chain.rows[r].at[SIDE]}};
    rotate<0>(chain.rows[0], chain.rows[1]);
    const Joint ends = substitute(chain, left, right);
    left.at[1] = ends.at[0], right.at[0] = ends.at[1];
  }
#pragma unroll
  for (int link = FAN_IN - 1; link > 0; link--) {
    if (!group.has(link)) continue;
    const Joint middle = substitute(pivots[link - 1], left, right);
    group.store(link, middle, right);
    right = middle;
  }
  group.store(0, left, right);
}
