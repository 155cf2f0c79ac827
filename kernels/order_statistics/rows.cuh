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

// Calls `visit(bits, place)` for the share of a row that falls to one `member` of a `team`, with LOADS in flight at a time.
template <int LOADS, class Visit>
INLINE void sweep_row(const Args& a, const Bits* row, index_t member, index_t team, Visit visit) {
#pragma unroll 1
  for (index_t first = member; first < a.length; first += LOADS * team) {
    Key got[LOADS];
    EACH(b, LOADS) got[b] = first + b * team < a.length ? element_at(a, row, first + b * team) : 0;
    EACH(b, LOADS) if (first + b * team < a.length) visit(got[b], first + b * team);
  }
}

// Likewise `visit(bits)` for contiguous elements, which are loaded 16 bytes at a time. A team has at least 32 members.
template <int LOADS, class Visit>
INLINE void sweep_run(const Bits* run, index_t count, index_t member, index_t team, Visit visit) {
  constexpr int PACK = 16 / sizeof(Bits);
  const index_t head = least<index_t>(count, -reinterpret_cast<u64>(run) % 16 / sizeof(Bits));
  const index_t packs = (count - head) / PACK;
  if (member < count - packs * PACK) visit(run[member < head ? member : member + packs * PACK]);
  const Words<16>* body = reinterpret_cast<const Words<16>*>(run + head);
#pragma unroll 1
  for (index_t first = member; first < packs; first += LOADS * team) {
    Words<16> got[LOADS];
    EACH(b, LOADS) got[b] = body[least(first + b * team, packs - 1)];
    EACH(b, LOADS) {
      if (first + b * team >= packs) break;
      EACH(j, PACK) {
        if constexpr (PACK == 2) visit(u64(got[b].at[2 * j + 1]) << 32 | got[b].at[2 * j]);
        else visit(Bits(got[b].at[j * 4 / PACK] >> j * sizeof(Bits) % 4 * 8));
      }
    }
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
