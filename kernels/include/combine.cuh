// The ops of an accumulating scatter, plain and atomic, for types of 32 bits or more.
//
// The including source defines OP as one of the names below.
#pragma once

enum { ADD, MULTIPLY, MINIMUM, MAXIMUM };

template <class To, class From> INLINE To same_bits(From x) {
  union { From from; To to; } both = {x};
  return both.to;
}

template <int BYTES> struct Unsigned { typedef u32 Type; };
template <> struct Unsigned<8> { typedef u64 Type; };

// A minimum or maximum has the same bits in any order: there is one NaN, and -0.0 is below 0.0.
template <class T> INLINE T combined(T a, T b) {
  if constexpr (OP == ADD) return plus(a, b);
  else if constexpr (OP == MULTIPLY) return times(a, b);
  else {
    if constexpr (is_float<T>) {
      if (is_nan(a) || is_nan(b)) return not_a_number<T>();
      if (a == b) return sign_bit(a) == (OP == MINIMUM) ? a : b;
    }
    return (a < b) == (OP == MINIMUM) ? a : b;
  }
}

// What changes no bit of anything that it is combined with. A complex product has no such number.
template <class T> INLINE T neutral() {
  if constexpr (OP == MULTIPLY) return T(1);
  else if constexpr (OP != ADD) return extreme<T, OP == MAXIMUM>();
  else if constexpr (is_complex<T>) return {-0.0f, -0.0f};
  else return T(-0.0f);
}

template <class T> INLINE bool is_neutral(T x) {
  if constexpr (is_complex<T>) return is_neutral(x.re) && is_neutral(x.im);
  else {
    typedef typename Unsigned<sizeof(T)>::Type Bits;
    return same_bits<Bits>(x) == same_bits<Bits>(neutral<T>());
  }
}

template <class T> INLINE void combine_by_swapping(T* to, T x) {
  typedef typename Unsigned<sizeof(T)>::Type Bits;
  Bits* word = reinterpret_cast<Bits*>(to);
  for (Bits seen = *static_cast<volatile Bits*>(word);;) {
    const Bits expected = seen, next = same_bits<Bits>(combined(same_bits<T>(seen), x));
    if (next == expected || (seen = atomicCAS(word, expected, next)) == expected) return;
  }
}

template <class T> INLINE void combine_atomically(T* to, T x) {
  if constexpr (OP == MULTIPLY || (OP != ADD && is_float<T>)) combine_by_swapping(to, x);
  else if constexpr (OP == MINIMUM) atomicMin(to, x);
  else if constexpr (OP == MAXIMUM) atomicMax(to, x);
  else if constexpr (is_complex<T>) combine_atomically(&to->re, x.re), combine_atomically(&to->im, x.im);
  else if constexpr (is_same<T, f64>) atomicAdd(to, x);
  else if constexpr (is_same<T, f32>) {
    // The instruction flushes subnormals to zero. Beside a value this large one is lost anyway, and none can result.
    if (fabs(x) < 0x1p-100f) combine_by_swapping(to, x);
    else atomicAdd(to, x);
  } else atomicAdd(reinterpret_cast<decltype(wrap(x))*>(to), wrap(x));
}
