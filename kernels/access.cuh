// Index arithmetic and memory access for packs.
//
// A pack is WIDTH neighbouring indices along the axis PACKED_AXIS; one thread handles it whole. The including
// source defines index_t, RANK, WIDTH, PACKED_AXIS and RAGGED (whether the last pack of that axis can be short).
#pragma once
#include "types.cuh"

// The length of an axis in packs, with the constants that divide by it in two instructions.
struct Extent {
  index_t length;
  u32 magic, shift;
  INLINE index_t divide(index_t n) const {
    if constexpr (sizeof(index_t) == 8) return u64(n) / u64(length);
    else return (__umulhi(n, magic) + u32(n)) >> shift;
  }
  // The remainder of `n`, which becomes the quotient.
  INLINE index_t peel(index_t& n) const {
    const index_t whole = n;
    n = divide(whole);
    return whole - n * length;
  }
};

// `base + a + b`. Unsigned offsets keep the compiler from widening each before the sum, which takes twice the work.
template <class T> INLINE T* element(T* base, index_t a, index_t b) {
  if constexpr (sizeof(index_t) == 8) return base + (a + b);
  else return base + i32(u32(a) + u32(b));
}

// The index of a pack's first element, and how many of its elements exist.
struct Point {
  index_t i[RANK];
  int count = WIDTH;

  // Sets the axes from FIRST up to LAST to those of the pack numbered `flat` among them.
  template <int FIRST, int LAST> INLINE void locate(index_t flat, const Extent* extents, index_t packed_length) {
#pragma unroll
    for (int axis = LAST - 1; axis > FIRST; axis--) {
      const index_t outer = extents[axis].divide(flat);
      i[axis] = flat - outer * extents[axis].length;
      flat = outer;
    }
    if constexpr (FIRST < LAST) i[FIRST] = flat;
    if constexpr (FIRST <= PACKED_AXIS && PACKED_AXIS < LAST) {
      i[PACKED_AXIS] *= WIDTH;
      if (RAGGED && packed_length - i[PACKED_AXIS] < WIDTH) count = packed_length - i[PACKED_AXIS];
    }
  }
};

// The elements of a pack that may be touched.
struct Span {
  index_t begin, end;
  INLINE bool whole() const { return begin <= 0 && end >= WIDTH; }
  INLINE bool has(int j) const { return begin <= j && j < end; }
  // Keeps the elements whose index along the packed axis, `first` for element 0, is in [low, high).
  INLINE Span within(index_t first, index_t low, index_t high) const {
    return {low - first, high - first < end ? high - first : end};
  }
  INLINE Span only_if(bool condition) const { return {begin, condition ? end : 0}; }
};

template <class T> struct __align__(sizeof(T) * WIDTH < 16 ? sizeof(T) * WIDTH : 16) Vector { T at[WIDTH]; };

template <class T> INLINE void load_strided(Vector<T>& to, const T* from, index_t stride, Span span) {
#pragma unroll
  for (int j = 0; j < WIDTH; j++) to.at[j] = span.has(j) ? from[j * stride] : T();
}

template <class T> INLINE void store_strided(T* to, index_t stride, const Vector<T>& from, Span span) {
#pragma unroll
  for (int j = 0; j < WIDTH; j++)
    if (span.has(j)) to[j * stride] = from.at[j];
}

// Copying a struct of small elements would go element by element, so wide accesses go through these words.
template <int BYTES> struct __align__(BYTES) Words { u32 at[BYTES / 4]; };
template <> struct Words<2> { u16 at; };
template <> struct Words<1> { u8 at; };

template <class T> union Punned {
  typedef Words<alignof(Vector<T>)> Word;
  static constexpr int COUNT = sizeof(Vector<T>) / sizeof(Word);
  Vector<T> vector;
  Word words[COUNT];
};

template <class T> INLINE void load_vector(Vector<T>& to, const T* from, Span span) {
  if (!span.whole()) return load_strided(to, from, 1, span);
  Punned<T> value;
#pragma unroll
  for (int w = 0; w < value.COUNT; w++) value.words[w] = reinterpret_cast<const typename Punned<T>::Word*>(from)[w];
  to = value.vector;
}

template <class T> INLINE void store_vector(T* to, const Vector<T>& from, Span span) {
  if (!span.whole()) return store_strided(to, 1, from, span);
  const Punned<T> value = {from};
#pragma unroll
  for (int w = 0; w < value.COUNT; w++) reinterpret_cast<typename Punned<T>::Word*>(to)[w] = value.words[w];
}

template <class T> INLINE void load_repeated(Vector<T>& to, const T* from, Span span) {
  const T value = span.begin < span.end && span.end > 0 ? *from : T();
#pragma unroll
  for (int j = 0; j < WIDTH; j++) to.at[j] = value;
}

// Selects the overload of a generated function for one pass over the data.
template <int N> struct Pass {};
