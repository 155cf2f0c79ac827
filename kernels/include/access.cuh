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
  INLINE Span seen_from(index_t place) const { return {begin - place, end - place}; }
  INLINE Span only_if(bool condition) const { return {begin, condition ? end : 0}; }
};

template <class T> struct __align__(sizeof(T) * WIDTH < 16 ? sizeof(T) * WIDTH : 16) Vector {
  T at[WIDTH];
  INLINE T operator[](int j) const { return at[j]; }
};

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

// A loaded pack of contiguous elements that are narrower than a register. They stay in the aligned words that they
// came in until they are used, since a thread that unpacked them at once would wait before its next load. If the pack
// is SHIFTED, it starts anywhere in the first word.
template <class T, bool SHIFTED> struct Narrow {
  static constexpr int EACH_WORD = 4 / sizeof(T), COUNT = WIDTH / EACH_WORD;
  u32 words[COUNT + SHIFTED], shift;

  INLINE T operator[](int j) const {
    const int w = j / EACH_WORD;
    const u32 word = SHIFTED ? __funnelshift_r(words[w], words[w + SHIFTED], shift) : words[w];
    union { Words<sizeof(T)> bits; T element; } both;
    both.bits.at = word >> j % EACH_WORD * sizeof(T) * 8;
    return both.element;
  }
  INLINE void load_each(const T* from, Span span) {
    EACH(w, COUNT + SHIFTED) words[w] = 0;
    shift = 0;
    const Words<sizeof(T)>* bits = reinterpret_cast<const Words<sizeof(T)>*>(from);
    EACH(j, WIDTH) words[j / EACH_WORD] |= (span.has(j) ? u32(bits[j].at) : 0) << j % EACH_WORD * sizeof(T) * 8;
  }
};

template <class T> INLINE void load_vector(Narrow<T, false>& to, const T* from, Span span) {
  if (!span.whole()) return to.load_each(from, span);
  const auto whole = *reinterpret_cast<const Words<4 * Narrow<T, false>::COUNT>*>(from);
  EACH(w, to.COUNT) to.words[w] = whole.at[w];
}

// `span` also says which elements exist on both sides of the pack, since its words can hold some of them.
template <class T> INLINE void load_shifted(Narrow<T, true>& to, const T* from, Span span) {
  constexpr int MARGIN = Narrow<T, true>::EACH_WORD - 1;
  if (span.begin > -MARGIN || span.end < WIDTH + MARGIN) return to.load_each(from, span);
  const u32 skipped = u32(reinterpret_cast<u64>(from)) % 4;
  const u32* first = reinterpret_cast<const u32*>(reinterpret_cast<const u8*>(from) - skipped);
  EACH(w, to.COUNT + 1) to.words[w] = w < to.COUNT || skipped ? first[w] : 0;
  to.shift = 8 * skipped;
}

// The packs of PARTS accesses whose elements alternate in memory, as those of a short last axis do.
template <class T, int PARTS> union Interleaved {
  static constexpr int BYTES = sizeof(T) * PARTS * WIDTH;
  typedef Words<BYTES % 16 ? BYTES & -BYTES : 16> Word;
  static constexpr int COUNT = BYTES / sizeof(Word);
  T at[WIDTH][PARTS];
  Word words[COUNT];
};

template <class T, class... Parts> INLINE void load_interleaved(const T* from, Span span, Parts&... parts) {
  typedef Interleaved<T, sizeof...(Parts)> Run;
  int part = 0;
  if (!span.whole()) return (load_strided(parts, from + part++, sizeof...(Parts), span), ...);
  Run run;
  EACH(w, Run::COUNT) run.words[w] = reinterpret_cast<const typename Run::Word*>(from)[w];
  EACH(j, WIDTH) part = 0, ((parts.at[j] = run.at[j][part++]), ...);
}

template <class T, class... Parts> INLINE void store_interleaved(T* to, Span span, const Parts&... parts) {
  typedef Interleaved<T, sizeof...(Parts)> Run;
  int part = 0;
  if (!span.whole()) return (store_strided(to + part++, sizeof...(Parts), parts, span), ...);
  Run run;
  EACH(j, WIDTH) part = 0, ((run.at[j][part++] = parts.at[j]), ...);
  EACH(w, Run::COUNT) reinterpret_cast<typename Run::Word*>(to)[w] = run.words[w];
}

// Copies this block's `slab` of the `size` elements of an aligned array from shared memory.
template <class T> INLINE void flush_tile(T* to, const T* tile, index_t slab, index_t size) {
  constexpr int EACH_WORD = 16 / sizeof(T);
  const index_t first = index_t(blockIdx.x) * slab;
  const u32 count = size - first < slab ? size - first : slab, words = count / EACH_WORD;
  for (u32 w = threadIdx.x; w < words; w += blockDim.x)
    reinterpret_cast<Words<16>*>(to + first)[w] = reinterpret_cast<const Words<16>*>(tile)[w];
  if (const u32 rest = words * EACH_WORD + threadIdx.x; rest < count) to[first + rest] = tile[rest];
}

template <class T> INLINE void load_repeated(Vector<T>& to, const T* from, Span span) {
  const T value = span.begin < span.end && span.end > 0 ? *from : T();
#pragma unroll
  for (int j = 0; j < WIDTH; j++) to.at[j] = value;
}

// Selects the overload of a generated function for one pass over the data.
template <int N> struct Pass {};
