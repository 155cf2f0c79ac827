// The running state of each reduction.
//
// An accumulator has clear(), add(element, position), merge(other) and result(). `merge` is commutative to the bit,
// so that every thread of a row ends with the same result. `position` matters only to ArgMax and ArgMin.
#pragma once
#include "math.cuh"

template <class T> INLINE T plus(T a, T b) {
  if constexpr (is_float<T> || is_complex<T>) return a + b;
  else return T(wrap(a) + wrap(b));
}

template <class T> INLINE T times(T a, T b) {
  if constexpr (is_float<T> || is_complex<T>) return a * b;
  else return T(wrap(a) * wrap(b));
}

template <class T, bool LOWEST> INLINE T extreme() {
  if constexpr (is_float<T>) return LOWEST ? -infinity<T>() : infinity<T>();
  else if constexpr (is_same<T, bool>) return !LOWEST;
  else {
    const T lowest = is_signed<T> ? T(1ull << (8 * sizeof(T) - 1)) : T(0);
    return LOWEST ? lowest : T(~lowest);
  }
}

template <class T> struct Sum {
  T total;
  INLINE void clear() { total = T(); }
  INLINE void add(T x, index_t) { total = plus(total, x); }
  INLINE void merge(const Sum& other) { add(other.total, 0); }
  INLINE T result() const { return total; }
};

template <class T> struct Product {
  T total;
  INLINE void clear() { total = cast<T>(1); }
  INLINE void add(T x, index_t) { total = times(total, x); }
  INLINE void merge(const Product& other) { add(other.total, 0); }
  INLINE T result() const { return total; }
};

template <class T> struct Union {
  T bits;
  INLINE void clear() { bits = 0; }
  INLINE void add(T x, index_t) { bits |= x; }
  INLINE void merge(const Union& other) { bits |= other.bits; }
  INLINE T result() const { return bits; }
};

// A running value of a narrow integer type would be widened and narrowed again at each step, so it takes a register.
template <class T> using InRegister = decltype(+T());

template <class T, bool LARGEST> struct Extreme {
  InRegister<T> best;
  INLINE void clear() { best = extreme<T, LARGEST>(); }
  INLINE void add(InRegister<T> x, index_t) {
    if constexpr (is_same<T, bool>) best = LARGEST ? best | x : best & x;
    else best = LARGEST ? maximum(best, x) : minimum(best, x);
  }
  INLINE void merge(const Extreme& other) {
    // The two zeros tie, and both sides must choose the same one.
    if constexpr (is_float<T>)
      if (best == other.best && sign_bit(best) != LARGEST) return;
    add(other.best, 0);
  }
  INLINE T result() const { return best; }
};
template <class T> using Max = Extreme<T, true>;
template <class T> using Min = Extreme<T, false>;

// NaN beats every number, and the first of equals wins, in whatever order the elements arrive.
template <class T, bool LARGEST> struct Position {
  InRegister<T> best;
  index_t position;
  INLINE void clear() { best = extreme<T, LARGEST>(), position = extreme<index_t, false>(); }
  INLINE void add(InRegister<T> x, index_t at) {
    const bool better = (LARGEST ? x > best : x < best) | (is_nan(x) & !is_nan(best));
    const bool equal = (x == best) | (is_nan(x) & is_nan(best));
    const bool wins = better | (equal & (at < position));
    best = wins ? x : best;
    position = wins ? at : position;
  }
  // `add` in a third of the instructions, for an element that lies after all those so far.
  INLINE void add_later(InRegister<T> x, index_t at) {
    const bool wins = !(LARGEST ? x <= best : x >= best) & !is_nan(best);
    best = wins ? x : best;
    position = wins ? at : position;
  }
  INLINE void merge(const Position& other) { add(other.best, other.position); }
  // If no element has won, all are equal.
  INLINE i64 result() const { return position == extreme<index_t, false>() ? 0 : position; }
};
template <class T> using ArgMax = Position<T, true>;
template <class T> using ArgMin = Position<T, false>;

// The sum of squared distances from the mean, in one pass: Welford's update and Chan's merge.
template <class T> struct Deviations {
  T count, mean, squares;
  INLINE void clear() { count = mean = squares = 0; }
  INLINE void add(T x, index_t) {
    const T step = x - mean;
    count += 1;
    mean = fma(step, quick_reciprocal(count), mean);
    squares = fma(step, x - mean, squares);
  }
  INLINE void merge(const Deviations& other) {
    const bool leads = count > other.count || (count == other.count && mean < other.mean);
    const Deviations large = leads ? *this : other, small = leads ? other : *this;
    const T step = small.mean - large.mean;
    count = large.count + small.count;
    const T shift = step * (small.count * quick_reciprocal(fmax(count, T(1))));
    mean = large.mean + shift;
    squares = large.squares + small.squares + shift * step * large.count;
  }
  INLINE T result() const { return squares; }
};

// A reduction over a few values that one thread holds.
template <class Accumulator, class... T> INLINE auto fold(T... elements) {
  Accumulator state;
  state.clear();
  index_t position = 0;
  (state.add(elements, position++), ...);
  return state.result();
}
