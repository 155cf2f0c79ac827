// A few neighbouring elements of a row in the type of the arithmetic, and their way to and from memory.
//
// The including source defines T, the type of the row's elements, and WIDTH, how many of them make 16 bytes.
#pragma once
#include "chain_rule.cuh"
#include "hardware.cuh"

typedef decltype(widen(T())) Real;
template <int N> struct Values { Real at[N]; };

template <class Half> INLINE f32 half_of(u32 pair, bool high) {
  if constexpr (is_same<Half, bf16>) return __uint_as_float(high ? pair & 0xffff0000u : pair << 16);
  else return widen(f16{u16(high ? pair >> 16 : pair)});
}

template <class E> union Chunk {
  static constexpr int COUNT = 16 / sizeof(E);
  Words<16> words;
  E at[COUNT];
};

// Unless N is 1, ALIGNED promises that `from` is a multiple of 16.
template <int N, bool ALIGNED = true, class E> INLINE Values<N> read(const E* from) {
  Values<N> values;
  if constexpr (N == 1 || !ALIGNED) {
    EACH(j, N) values.at[j] = widen(from[j]);
  } else {
    constexpr int COUNT = Chunk<E>::COUNT;
    EACH(c, N / COUNT) {
      const Chunk<E> chunk = {reinterpret_cast<const Words<16>*>(from)[c]};
      EACH(j, COUNT) {
        if constexpr (is_half<E>) values.at[c * COUNT + j] = half_of<E>(chunk.words.at[j / 2], j % 2);
        else values.at[c * COUNT + j] = chunk.at[j];
      }
    }
  }
  return values;
}

template <bool ALIGNED = true, int N, class E> INLINE void write(E* to, const Values<N>& values) {
  if constexpr (N == 1 || !ALIGNED) {
    EACH(j, N) to[j] = cast<E>(values.at[j]);
  } else {
    constexpr int COUNT = Chunk<E>::COUNT;
    EACH(c, N / COUNT) {
      const Real* part = values.at + c * COUNT;
      Chunk<E> chunk;
      if constexpr (is_half<E>) {
        EACH(j, 4) chunk.words.at[j] = round_pair<E>(part[2 * j], part[2 * j + 1]);
      } else {
        EACH(j, COUNT) chunk.at[j] = part[j];
      }
      reinterpret_cast<Words<16>*>(to)[c] = chunk.words;
    }
  }
}

// Rounding to half precision hides the error of the quick form.
INLINE Real exponential(Real x) {
  if constexpr (is_half<T>) return quick_exp2(x * 1.4426950408889634f);
  else return exp(x);
}

struct TwoSums {
  Real first, second;
  INLINE void clear() { first = second = 0; }
  INLINE void merge(const TwoSums& other) { first += other.first, second += other.second; }
};
