// Finds the picks of a scatter that a later pick of the same place beats, so that the scatter can leave them out.
//
// Picks are numbered by their position in the row-major index array. Each puts its number into its place's slot of a
// table with an atomic maximum, and the smaller of the two numbers that meet there is beaten. With HASHED there are far
// more places than picks, and the table is a hash table. With SIFTS the table would overflow the cache, so a bit for
// each place first tells whether any is picked twice, and if not the other kernels end at once.
//
// The scratch memory holds a word that says whether any pick may be beaten, a byte for each pick, the table, and the
// bits. The including source defines HASHED, SIFTS, THREADS, UNROLL, Index, Slot and Args.
#include "gather_scatter/picks.cuh"

INLINE volatile u32& repeats(const Args& a) { return *reinterpret_cast<u32*>(a.scratch); }
template <class T> INLINE T* part(const Args& a, index_t start) { return reinterpret_cast<T*>(a.scratch + start); }

// The number of a pick's place, or -1 if its index is out of range.
INLINE i64 place_of(const Args& a, index_t pick) {
  const u64 k = from_front(a.index[pick], a.length);
  Point at;
  at.locate<0, RANK>(pick, a.extents, 1);
  return k < u64(a.length) ? position(at, a.line_strides) * i64(a.length) + i64(k) : -1;
}

// Calls `take(last, places)` for this thread's picks, `last` and those THREADS, 2 THREADS, ... before it, until that
// returns false. The latest picks come first, so that the earlier ones of their places seldom need an atomic.
template <class Take> INLINE void for_each_place(const Args& a, Take take) {
  const index_t leap = index_t(gridDim.x) * (THREADS * UNROLL);
  index_t last = a.count - 1 - (index_t(blockIdx.x) * (THREADS * UNROLL) + index_t(threadIdx.x));
  for (; last >= 0; last -= leap) {
    i64 places[UNROLL];
    EACH(u, UNROLL) places[u] = last >= u * THREADS ? place_of(a, last - u * THREADS) : -1;
    if (!take(last, places)) return;
  }
}

INLINE void zero(const Args& a, index_t start, index_t end) {
  const index_t leap = index_t(gridDim.x) * THREADS;
  for (index_t i = index_t(blockIdx.x) * THREADS + index_t(threadIdx.x); i < (end - start) / 16; i += leap)
    part<Words<16>>(a, start)[i] = {};
}

#if SIFTS
extern "C" __global__ void __launch_bounds__(THREADS) clear_bits(const Args a) {
  if (blockIdx.x == 0 && threadIdx.x == 0) repeats(a) = 0;
  zero(a, a.bits_start, a.end);
}

extern "C" __global__ void __launch_bounds__(THREADS) sift(const Args a) {
  for_each_place(a, [&](index_t, const i64* places) {
    if (repeats(a)) return false;
    u32 seen[UNROLL], twice = 0;
    EACH(u, UNROLL) {
      const u32 bit = 1u << (places[u] & 31);
      seen[u] = places[u] < 0 ? 0 : atomicOr(part<u32>(a, a.bits_start) + (places[u] >> 5), bit) & bit;
    }
    EACH(u, UNROLL) twice |= seen[u];
    if (twice) repeats(a) = 1;
    return true;
  });
}
#endif

INLINE void clear(const Args& a) {
  if (!SIFTS && blockIdx.x == 0 && threadIdx.x == 0) repeats(a) = 1;
  zero(a, BEATEN_START, a.bits_start);
}

// A slot holds a pick's number plus one, or zero. In a hash table this takes an empty slot for the place if need be.
INLINE Slot* slot_of(const Args& a, index_t pick, i64 place) {
  Slot* table = part<Slot>(a, a.table_start);
  if (!HASHED) return table + place;
  for (index_t slot = index_t(u64(place) * 0x9E3779B97F4A7C15ull >> (64 - a.slot_bits));; slot++) {
    slot &= (index_t(1) << a.slot_bits) - 1;
    Slot holder = *static_cast<volatile Slot*>(table + slot);
    if (!holder) holder = atomicCAS(table + slot, Slot(0), Slot(pick + 1));
    if (!holder || place_of(a, index_t(holder - 1)) == place) return table + slot;
  }
}

INLINE void contest(const Args& a) {
  for_each_place(a, [&](index_t last, const i64* places) {
    Slot* slots[UNROLL];
    Slot rivals[UNROLL];
    EACH(u, UNROLL) if (places[u] >= 0) {
      slots[u] = slot_of(a, last - u * THREADS, places[u]);
      rivals[u] = *static_cast<volatile Slot*>(slots[u]);
    }
    EACH(u, UNROLL) {
      const Slot own = last - u * THREADS + 1;
      if (places[u] >= 0 && rivals[u] < own) rivals[u] = atomicMax(slots[u], own);
    }
    EACH(u, UNROLL) {
      const Slot own = last - u * THREADS + 1;
      if (places[u] >= 0 && rivals[u] && rivals[u] != own)
        a.scratch[BEATEN_START + (rivals[u] < own ? rivals[u] : own) - 1] = 1;
    }
    return true;
  });
}

extern "C" __global__ void __launch_bounds__(THREADS) clear_table(const Args a) {
  if (!SIFTS || repeats(a)) clear(a);
}

// One block clears the table itself.
extern "C" __global__ void __launch_bounds__(THREADS) find_beaten(const Args a) {
  if (SIFTS && !repeats(a)) return;
  if (a.alone) {
    clear(a);
    __syncthreads();
  }
  contest(a);
}
