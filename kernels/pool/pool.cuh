// What the pooling kernels share; Pooling in _layers/pool/descriptor.py defines what they compute.
//
// Arrays are (planes, depth, height, width, inner), where `inner` is the channels if CHANNELS_LAST, and else one. A
// thread takes WIDTH neighbouring channels. The including source defines those names, AVERAGES, MARKS (whether there
// are positions), T, Real, Mark (their type) and Args, whose lists have an entry for each of the three axes.
#pragma once
#include "residency.cuh"
#include "hardware.cuh"

// Elements as they were loaded. Unpacking them only where they are used saves registers, and waits for no load early.
template <class E, int COUNT> struct Loaded {
  u32 words[(sizeof(E) * COUNT + 3) / 4];

  // Loads the first N elements, or unless they are `present` gives every one the bits of `fill`.
  template <int N = COUNT> INLINE void load(const E* from, bool present = true, u64 fill = 0) {
    constexpr int BYTES = sizeof(E) * N, WORDS = (BYTES + 3) / 4;
    EACH(w, WORDS) words[w] = fill >> w % 2 * 32;
    if (!present) return;
    const Words<BYTES> given = *reinterpret_cast<const Words<BYTES>*>(from);
    if constexpr (BYTES < 4) words[0] = given.at;
    else EACH(w, WORDS) words[w] = given.at[w];
  }

  INLINE auto operator[](int j) const {
    if constexpr (is_same<E, f64>) return __longlong_as_double(words[2 * j] | u64(words[2 * j + 1]) << 32);
    else if constexpr (is_same<E, f32>) return __uint_as_float(words[j]);
    else if constexpr (is_half<E>) return widen(E{u16(words[j / 2] >> j % 2 * 16)});
    else return u32(E(words[j * sizeof(E) / 4] >> j * sizeof(E) % 4 * 8));
  }
};

// Stores N neighbours at once, each made by `value(j)`.
template <int N, class E, class Value> INLINE void store_run(E* to, Value value) {
  union { Words<sizeof(E) * N> whole; E at[N]; } run;
  if constexpr (is_half<E> && N > 1) EACH(w, N / 2) run.whole.at[w] = round_pair<E>(value(2 * w), value(2 * w + 1));
  else EACH(j, N) run.at[j] = cast<E>(value(j));
  *reinterpret_cast<Words<sizeof(E) * N>*>(to) = run.whole;
}

// The bits of as many elements as fit, each of which adds nothing to a window.
constexpr u64 NEUTRAL = AVERAGES           ? 0
                        : is_same<T, f16>  ? 0xfc00fc00fc00fc00
                        : is_same<T, bf16> ? 0xff80ff80ff80ff80
                        : is_same<T, f32>  ? 0xff800000ff800000
                                           : 0xfff0000000000000;

template <class X> INLINE bool displaces(X later, X best) { return later > best || is_nan(later); }

// `displaces` for both halves of two words, as a mask.
template <class Half> INLINE u32 displacing_halves(u32 later, u32 best) {
#ifdef __CUDA_ARCH__
  u32 larger, nan;
  if constexpr (is_same<Half, f16>) {
    asm("set.gt.u32.f16x2 %0, %2, %3; set.neu.u32.f16x2 %1, %2, %2;"
        : "=&r"(larger), "=r"(nan) : "r"(later), "r"(best));
    return larger | nan;
  } else if constexpr (__CUDA_ARCH__ >= 900) {
    asm("set.gt.u32.bf16x2 %0, %2, %3; set.neu.u32.bf16x2 %1, %2, %2;"
        : "=&r"(larger), "=r"(nan) : "r"(later), "r"(best));
    return larger | nan;
  }
#endif
  const Loaded<Half, 2> a = {later}, b = {best};
  return (displaces(a[0], b[0]) ? 0xffffu : 0) | (displaces(a[1], b[1]) ? 0xffff0000u : 0);
}

// Whether a register holds two channels, and then also their two positions.
constexpr bool PAIRED = is_half<T> && WIDTH > 1 && !AVERAGES;

// The sums, or the maxima and their positions, of some of the taps of a window in a thread's channels.
template <class Cell> struct Partials {
  static constexpr int CELLS = WIDTH >> PAIRED;
  static constexpr u32 BOTH = PAIRED ? 0x10001 : 1;
  Cell values[CELLS];
  u32 taps[CELLS];

  // From the channels that start at element `first` of `x`.
  template <int COUNT> static INLINE Partials of(const Loaded<T, COUNT>& x, int first, u32 tap) {
    Partials result;
    EACH(c, CELLS) {
      if constexpr (is_same<Cell, u32>) result.values[c] = x.words[c];
      else result.values[c] = x[first + c];
      result.taps[c] = tap * BOTH;
    }
    return result;
  }

  INLINE Partials moved(u32 by) const {
    Partials result = *this;
    EACH(c, CELLS) result.taps[c] += by * BOTH;
    return result;
  }

  INLINE void merge(const Partials& later) {
    EACH(c, CELLS) {
      const Cell x = later.values[c];
      if constexpr (AVERAGES) {
        values[c] += x;
      } else if constexpr (is_same<Cell, u32> && MARKS) {
        const u32 mask = displacing_halves<T>(x, values[c]);
        values[c] = (x & mask) | (values[c] & ~mask);
        taps[c] = (later.taps[c] & mask) | (taps[c] & ~mask);
      } else if constexpr (is_same<Cell, u32>) {
        values[c] = maximum_of_pairs<T>(values[c], x);
      } else if constexpr (MARKS) {
        const bool taken = displaces(x, values[c]);
        values[c] = taken ? x : values[c];
        taps[c] = taken ? later.taps[c] : taps[c];
      } else {
        values[c] = maximum(values[c], x);
      }
    }
  }
};

template <bool> struct CellOf { typedef Real Type; };
template <> struct CellOf<true> { typedef u32 Type; };
typedef Partials<CellOf<PAIRED>::Type> Partial;

// The taps that an average counts along an axis. There is one for an output that does not exist.
INLINE Real counted(const Args& a, int axis, index_t output) {
  const index_t start = output * a.stride[axis] - a.padding[axis], margin = a.margin[axis];
  return maximum<index_t>(minimum(start + a.size[axis], a.inputs[axis] + margin) - maximum(start, -margin), 1);
}

// Multiplies by a reciprocal, which the channels share. Half precision hides its error, and float32 corrects it.
INLINE Real divided(const Args& a, Real x, Real count) {
#if AVERAGES
  const Real divisor = a.divisor != 0 ? a.divisor : count;
  if (is_same<T, f64>) return x / divisor;
  const Real reciprocal = quick_reciprocal(divisor), rough = x * reciprocal;
  return is_half<T> || is_inf(rough) ? rough : fma(fma(-rough, divisor, x), reciprocal, rough);
#else
  return x;
#endif
}

// Stores N neighbouring outputs, with their positions. There is only one if there are several channels.
template <int N, class Cell>
INLINE void store_outputs(const Args& a, index_t offset, const Partials<Cell>* outputs, const Real* counts) {
  if constexpr (is_same<Cell, u32>) {
    Words<sizeof(Cell) * Partials<Cell>::CELLS> pairs;
    EACH(c, outputs->CELLS) pairs.at[c] = outputs->values[c];
    *reinterpret_cast<decltype(pairs)*>(a.result + offset) = pairs;
  } else {
    store_run<N * WIDTH>(a.result + offset, [&](int j) {
      return divided(a, outputs[j / WIDTH].values[j % WIDTH], counts[j / WIDTH]);
    });
  }
#if MARKS
  store_run<N * WIDTH>(a.positions + offset, [&](int j) {
    return outputs[j / WIDTH].taps[j % WIDTH >> PAIRED] >> (PAIRED ? j % 2 * 16 : 0);
  });
#endif
}

// Adds to `sum` what the cotangent `g` of an output, with that position, passes to one of its taps.
INLINE void pass_on(Real& sum, Real g, u32 position, u32 tap) {
  if (AVERAGES || position == tap) sum += g;
}

INLINE const Mark* positions_at(const Args& a, index_t offset) {
#if MARKS
  return a.positions + offset;
#else
  return nullptr;
#endif
}

// A thread's share: its first channel, its number along each axis, and its plane. Unless there are DEEP planes, the
// depth is one. The first four of a.extents say how many there are.
struct Place {
  index_t channel, at[3], plane, inner;

  INLINE bool find(const Args& a) {
    plane = index_t(blockIdx.x) * THREADS + index_t(threadIdx.x);
    if (plane >= a.threads) return false;
    inner = CHANNELS_LAST ? a.inner : 1;
    channel = CHANNELS_LAST ? a.extents[3].peel(plane) * WIDTH : 0;
    at[2] = a.extents[2].peel(plane);
    at[1] = a.extents[1].peel(plane);
    at[0] = DEEP ? a.extents[0].peel(plane) : 0;
    return true;
  }

  INLINE index_t offset(const index_t (&lengths)[3], index_t z, index_t y, index_t x) const {
    return (((DEEP ? plane * lengths[0] + z : plane) * lengths[1] + y) * lengths[2] + x) * inner + channel;
  }
};

// The positions in a.extents of lists for the three axes.
enum { INPUTS = 4, OUTPUTS = 7, STRIDES = 10, DILATIONS = 13 };

struct Range {
  index_t begin, end;
};

// `n / length`, rounded up, or zero if `n` is negative.
INLINE index_t divided_up(index_t n, const Extent& by) { return by.divide(maximum<index_t>(n, 0) + by.length - 1); }

INLINE index_t start_of(const Args& a, int axis, index_t output) {
  if (ADAPTIVE) return a.extents[OUTPUTS + axis].divide(output * a.inputs[axis]);
  return output * a.stride[axis] - a.padding[axis];
}

// The taps of an output that lie on the input.
INLINE Range taps_of(const Args& a, int axis, index_t output) {
  if (axis == 0 && !DEEP) return {0, 1};
  const index_t start = start_of(a, axis, output), left = a.inputs[axis] - start;
  if (ADAPTIVE) return {0, divided_up((output + 1) * a.inputs[axis], a.extents[OUTPUTS + axis]) - start};
  if (!DILATED) return {maximum<index_t>(-start, 0), minimum(left, a.size[axis])};
  const Extent& dilation = a.extents[DILATIONS + axis];
  return {divided_up(-start, dilation), minimum(divided_up(left, dilation), a.size[axis])};
}

// The outputs whose windows span an input.
INLINE Range takers_of(const Args& a, int axis, index_t input) {
  if (axis == 0 && !DEEP) return {0, 1};
  const Extent& by = a.extents[(ADAPTIVE ? INPUTS : STRIDES) + axis];
  if (ADAPTIVE) return {by.divide(input * a.outputs[axis]), divided_up((input + 1) * a.outputs[axis], by)};
  const index_t padded = input + a.padding[axis], reach = (a.size[axis] - 1) * a.extents[DILATIONS + axis].length;
  return {divided_up(padded - reach, by), minimum(by.divide(padded) + 1, a.outputs[axis])};
}
