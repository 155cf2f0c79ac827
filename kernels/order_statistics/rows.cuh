// Where the rows lie, and the keys by which their elements are selected.
//
// The first OUTER of the `extents` and `strides` number the rows, and the next INNER the elements of one. The including
// source also defines RANKED (whether the ranks are an array) and PAIRED (whether the next rank is wanted too).
#pragma once
#include "sort/keys.cuh"

// The number of negative NaNs, which are rotated from the start of the order to its end.
constexpr Key ROTATION = INFINITE != 0 ? SIGN_BIT - 1 - Key(INFINITE) : 0;
// Any greater key is a NaN's.
constexpr Key LAST_NUMBER = LAST_KEY - 2 * ROTATION;

template <class T> INLINE T least(T a, T b) { return b < a ? b : a; }
template <class T> INLINE T greatest(T a, T b) { return b > a ? b : a; }

// Refines the order of key_of so that no two elements share a key: -0.0 comes before 0.0.
INLINE Key distinct_key(Key bits) {
  if constexpr (INFINITE == 0) return key_of(bits, 0);
  else return Bits((bits ^ (-(bits >> (8 * sizeof(Bits) - 1)) | SIGN_BIT)) - ROTATION);
}

INLINE Bits element_of(Key key) {
  if constexpr (INFINITE == 0) return bits_of(key, 0);
  key += ROTATION;
  return key & SIGN_BIT ? key ^ SIGN_BIT : ~key;
}

template <int FIRST, int LAST> INLINE index_t offset_of(const Args& a, index_t flat, const index_t* strides) {
  index_t offset = 0;
#pragma unroll
  for (int axis = LAST - 1; axis > FIRST; axis--) offset += a.extents[axis].peel(flat) * strides[axis];
  return offset + flat * strides[FIRST];
}

INLINE const Bits* start_of_row(const Args& a, index_t row) {
  return a.x + (a.start + offset_of<0, OUTER>(a, row, a.strides));
}

INLINE Bits element_at(const Args& a, const Bits* row, index_t place) {
  return row[offset_of<OUTER, OUTER + INNER>(a, place, a.strides)];
}

struct Nothing {
  template <class... Any> INLINE void operator()(Any...) const {}
};

// Calls `visit(bits, place)` for the share of a row that falls to one `member` of a `team`. It makes LOADS loads at a
// time, and calls `pause()` after visiting each such batch.
template <int LOADS, class Visit, class Pause = Nothing>
INLINE void sweep_row(const Args& a, const Bits* row, index_t member, index_t team, Visit visit, Pause pause = {}) {
#pragma unroll 1
  for (index_t first = member; first < a.length; first += LOADS * team) {
    Key got[LOADS];
    EACH(b, LOADS) got[b] = first + b * team < a.length ? element_at(a, row, first + b * team) : 0;
    EACH(b, LOADS) if (first + b * team < a.length) visit(got[b], first + b * team);
    pause();
  }
}

// Contiguous elements, as aligned packs of 16 bytes and fewer than 32 loose elements at the ends.
constexpr int PACK = 16 / sizeof(Bits);
struct Run {
  index_t head, packs, loose;
  INLINE Run(const Bits* start, index_t count) {
    head = least<index_t>(count, -reinterpret_cast<u64>(start) % 16 / sizeof(Bits));
    packs = (count - head) / PACK, loose = count - packs * PACK;
  }
  INLINE index_t place_of_loose(index_t number) const { return number < head ? number : number + packs * PACK; }
};

// Like sweep_row for contiguous elements, with `visit(bits)` and loads of whole packs.
template <int LOADS, class Visit, class Pause = Nothing>
INLINE void sweep_run(const Bits* start, index_t count, index_t member, index_t team, Visit visit, Pause pause = {}) {
  const Run run(start, count);
  if (member < run.loose) visit(start[run.place_of_loose(member)]), pause();
  const Words<16>* body = reinterpret_cast<const Words<16>*>(start + run.head);
  const auto visit_pack = [&](const Words<16> pack) {
    EACH(j, PACK) {
      if constexpr (PACK == 2) visit(u64(pack.at[2 * j + 1]) << 32 | pack.at[2 * j]);
      else visit(Bits(pack.at[j * 4 / PACK] >> j * sizeof(Bits) % 4 * 8));
    }
  };
  // Each load is made a turn ahead. Otherwise the compiler saves registers by waiting for each in turn.
  Words<16> got[LOADS] = {};
  EACH(b, LOADS) if (member + b * team < run.packs) got[b] = body[member + b * team];
#pragma unroll 1
  for (index_t first = member; first < run.packs; first += LOADS * team) {
    EACH(b, LOADS) {
      if (!b || first + b * team < run.packs) visit_pack(got[b]);
      if (first + (b + LOADS) * team < run.packs) got[b] = body[first + (b + LOADS) * team];
    }
    pause();
  }
}

#ifdef RANKED
INLINE index_t rank_of(const Args& a, index_t row, index_t query) {
#if RANKED
  const i64 rank = a.ranks[offset_of<0, OUTER>(a, row, a.rank_strides) + query * a.query_stride];
  return least<i64>(greatest<i64>(rank, 0), a.length - 1);
#else
  return a.rank;
#endif
}

INLINE void store_keys(const Args& a, index_t row, index_t query, Key low, Key high) {
  a.low[query * a.rows + row] = element_of(low);
#if PAIRED
  a.high[query * a.rows + row] = element_of(high);
#endif
}

INLINE void store_nan(const Args& a, index_t row, index_t query) {
  const Key quiet = distinct_key(Key(INFINITE) | (ROTATION + 1) / 2);
  store_keys(a, row, query, quiet, quiet);
}
#endif
