// A map in which some loads run along other axes than the stores. A block takes a tile, a box of indices whose sides
// are constants. It reads those loads in their own order and passes them through shared memory, so that every access
// is coalesced.
//
// The including source defines THREADS, AREA (a tile's elements), ORDERS (1 or 2), Args, Pack, load(), compute(),
// and for each order spot(), Staged and stage(). a.extents counts tiles.

constexpr int STEPS = (AREA + THREADS - 1) / THREADS;

INLINE bool has_step(int s) { return (s + 1) * THREADS <= AREA || threadIdx.x < AREA % THREADS; }

// The spot of this thread's element in step `s`.
template <int K> INLINE Spot spot_in_step(int s) { return spot(Order<K>(), s * THREADS | threadIdx.x % THREADS); }

// Moves from the tile's corner to one of its elements, and says whether that exists.
INLINE bool enter(const Args& a, Point& at, Spot spot) {
  bool exists = true;
  EACH(axis, RANK) exists &= spot.i[axis] < u32(minimum<index_t>(a.lengths[axis] - at.i[axis], AREA));
  EACH(axis, RANK) at.i[axis] += spot.i[axis];
  return exists;
}

template <int K> struct Passage {
  Staged<K>* tile;
  Staged<K> held[STEPS] = {};

  INLINE Passage(const Args& a, const Point& corner, Staged<K>* tile) : tile(tile) {
    EACH(s, STEPS) {
      Point at = corner;
      if (has_step(s) && enter(a, at, spot_in_step<K>(s))) stage(a, at, held[s]);
    }
  }
  INLINE void put() { EACH(s, STEPS) if (has_step(s)) tile[Staged<K>::place(spot_in_step<K>(s))] = held[s]; }
  INLINE Staged<K> get(int s) const { return tile[Staged<K>::place(spot_in_step<0>(s))]; }
};

template <class... Passages> INLINE void pass(const Args& a, const Point& corner, Passages... passages) {
  Pack packs[STEPS];
  EACH(s, STEPS) {
    Point at = corner;
    if (has_step(s) && enter(a, at, spot_in_step<0>(s))) load(a, at, packs[s]);
  }
  (passages.put(), ...);
  __syncthreads();
  EACH(s, STEPS) {
    Point at = corner;
    if (has_step(s) && enter(a, at, spot_in_step<0>(s))) compute(a, at, packs[s], passages.get(s)...);
  }
}

extern "C" __global__ void __launch_bounds__(THREADS) tiled_map(const Args a) {
  Point corner;
  corner.locate<0, RANK>(blockIdx.x, a.extents, a.packed_length);
  EACH(axis, RANK) corner.i[axis] *= a.sides[axis];
  __shared__ Staged<1> first[Staged<1>::ROOM];
#if ORDERS == 1
  pass(a, corner, Passage<1>(a, corner, first));
#else
  __shared__ Staged<2> second[Staged<2>::ROOM];
  pass(a, corner, Passage<1>(a, corner, first), Passage<2>(a, corner, second));
#endif
}
