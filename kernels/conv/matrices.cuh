// The arrays of a convolution, seen as the matrices that the Loader of gemm/stage.cuh reads. All are channels-last.
//
// One array is read through a window: x, or for the input's gradient y. Args has its `size` and `pitch` along each of
// RANK spatial axes, and the window's `step` from one position to the next and `spacing` from one tap to the next.
#pragma once

// Where the lengths are in `extents`. FEWER_TAPS and PHASES are only for the input's gradient.
constexpr int TILES_ACROSS = 0, CHANNELS = 1, POSITIONS = 2, TAPS = POSITIONS + RANK;
constexpr int FEWER_TAPS = TAPS + RANK, PHASES = FEWER_TAPS + RANK;

// An element's offset and coordinates, or a term of them. Unsigned, as those outside the array may wrap round.
struct Spot {
  u32 offset, at[RANK];
  INLINE Spot operator+(Spot other) const {
    other.offset += offset;
    EACH(axis, RANK) other.at[axis] += at[axis];
    return other;
  }
};

// Has a line of (*taps, channels) for each of (samples, *positions).
template <bool TAPS_ALONG_DEPTH> struct Windows {
  static constexpr bool ALONG_DEPTH = TAPS_ALONG_DEPTH;
  const Args& a;
  const T* data;
  Extent taps[RANK];
  // The coordinates of the first tap at the first position.
  i32 origin[RANK];

  INLINE Windows(const Args& a, const T* data) : a(a), data(data) {
    EACH(axis, RANK) taps[axis] = a.extents[TAPS + axis], origin[axis] = -a.padding[axis];
  }

  INLINE Spot position(i32 flat) const {
    Spot spot = {};
    EACH(j, RANK) {
      const int axis = RANK - 1 - j;
      spot.at[axis] = u32(a.extents[POSITIONS + axis].peel(flat)) * a.step[axis] + origin[axis];
      spot.offset += spot.at[axis] * a.pitch[axis];
    }
    spot.offset += u32(flat) * a.sample_pitch;
    return spot;
  }

  // The channel as the offset, and the number of the tap along each axis.
  INLINE Spot numbered(i32 flat) const {
    Spot spot = {u32(a.extents[CHANNELS].peel(flat))};
    EACH(j, RANK - 1) spot.at[RANK - 1 - j] = taps[RANK - 1 - j].peel(flat);
    spot.at[0] = flat;
    return spot;
  }

  INLINE Spot tap(i32 flat) const {
    Spot spot = numbered(flat);
    EACH(axis, RANK) spot.at[axis] *= a.spacing[axis], spot.offset += spot.at[axis] * a.pitch[axis];
    return spot;
  }

  INLINE Spot outer(i32 i) const { return ALONG_DEPTH ? position(i) : tap(i); }
  INLINE Spot inner(i32 k) const { return ALONG_DEPTH ? tap(k) : position(k); }
  INLINE bool has(const Spot& spot) const {
    bool inside = true;
    EACH(axis, RANK) inside &= spot.at[axis] < u32(a.size[axis]);
    return inside;
  }
};

// An ordinary matrix, whose lines are `pitch` apart.
template <bool LINES_ALONG_DEPTH> struct Plain {
  static constexpr bool ALONG_DEPTH = LINES_ALONG_DEPTH;
  const T* data;
  i32 pitch;
  INLINE Spot outer(u32 i) const { return {ALONG_DEPTH ? i * pitch : i}; }
  INLINE Spot inner(u32 k) const { return {ALONG_DEPTH ? k : k * pitch}; }
  INLINE bool has(const Spot&) const { return true; }
};

#if ROLE == INPUT_GRADIENT
// The positions of x that leave the same remainders by the stride. Only every `tap_step`-th tap reaches them, so their
// gradient is a convolution of y with those taps, at stride 1. This is also the matrix of those taps' weights.
struct Phase {
  static constexpr bool ALONG_DEPTH = false;
  const Args& a;
  const T* data;
  Windows<true> windows;
  i32 remainder[RANK], depth;

  INLINE Phase(const Args& a, i32 number) : a(a), data(a.w), windows(a, a.y), depth(a.extents[CHANNELS].length) {
    EACH(j, RANK) {
      const int axis = RANK - 1 - j;
      const Extent stride = a.extents[PHASES + axis];
      remainder[axis] = stride.peel(number);
      i32 ahead = remainder[axis] + a.padding[axis], first = 0, behind = 0;
      const i32 wanted = stride.peel(ahead);
#pragma unroll 1
      for (; first < a.tap_step[axis]; first++)
        if (stride.peel(behind = first * a.dilation[axis]) == wanted) break;
      const bool reached = first < a.tap_step[axis];
      if (first >= a.longer_phases[axis]) windows.taps[axis] = a.extents[FEWER_TAPS + axis];
      windows.origin[axis] = ahead - behind;
      depth *= reached ? windows.taps[axis].length : 0;
      data += reached ? first * a.tap_pitch[axis] : 0;
    }
  }

  INLINE Spot outer(u32 i) const { return {i}; }
  INLINE Spot inner(i32 k) const {
    Spot spot = windows.numbered(k);
    spot.offset *= a.plain_pitch;
    EACH(axis, RANK) spot.offset += spot.at[axis] * (a.tap_step[axis] * a.tap_pitch[axis]);
    return spot;
  }
  INLINE bool has(const Spot&) const { return true; }

  // The channels at one of the phase's positions. Every phase counts as many as the largest has, so some are null.
  INLINE T* row(i32 flat) const {
    bool exists = flat < a.rows;
    u32 offset = 0, pitch = a.columns;
    EACH(j, RANK) {
      const int axis = RANK - 1 - j;
      const i32 at = a.extents[POSITIONS + axis].peel(flat) * a.extents[PHASES + axis].length + remainder[axis];
      exists &= at < a.result_size[axis];
      offset += at * pitch, pitch *= a.result_size[axis];
    }
    return exists ? a.result + (offset + flat * pitch) : nullptr;
  }
};
#endif
