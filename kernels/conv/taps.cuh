// Which positions of x and y a tap of a convolution joins. The including source defines SPACE, the number of spatial
// axes, BACKWARD, and the fields of Args that `conv_launches.describe` adds.
#pragma once

// Where each group of Extents starts.
constexpr int X_LENGTHS = 0, Y_LENGTHS = SPACE, TAPS = 2 * SPACE, STRIDES = 3 * SPACE, OTHERS = 4 * SPACE;

struct Coordinates {
  index_t at[SPACE];

  // Takes the coordinates off the quick end of `flat`.
  INLINE Coordinates(index_t& flat, const Extent* lengths) {
    EACH(i, SPACE) at[SPACE - 1 - i] = lengths[SPACE - 1 - i].peel(flat);
  }
  INLINE index_t offset(const index_t* strides) const {
    index_t sum = 0;
    EACH(axis, SPACE) sum += at[axis] * strides[2 + axis];
    return sum;
  }
};

// Moves a position of y to that of x under `tap`, and says whether that exists.
INLINE bool move_under(const Args& a, Coordinates& position, const Coordinates& tap) {
  bool inside = true;
  EACH(axis, SPACE) {
    index_t& i = position.at[axis];
    i = i * a.extents[STRIDES + axis].length + tap.at[axis] * a.dilation[axis] - a.padding[axis];
    inside &= 0 <= i && i < a.extents[X_LENGTHS + axis].length;
  }
  return inside;
}

// Calls `visit` with the offsets in x and in w of each product that a position of y sums, and whether a zero of the
// padding stands for that element of x; or if BACKWARD, with the offsets in y and in w of the products that a position
// of x takes part in.
template <int AXIS = 0, class Visit>
INLINE void each_tap(const Args& a, const Coordinates& position, Visit visit, index_t place = 0, index_t tap = 0,
                     bool padded = false) {
  if constexpr (AXIS == SPACE) visit(place, tap, padded);
  else {
    const Extent& stride = a.extents[STRIDES + AXIS];
    const index_t length = a.extents[(BACKWARD ? Y_LENGTHS : X_LENGTHS) + AXIS].length;
    const index_t step = (BACKWARD ? a.y_strides : a.x_strides)[2 + AXIS], own = position.at[AXIS];
#pragma unroll 1
    for (index_t r = 0; r < a.extents[TAPS + AXIS].length; r++) {
      const index_t shift = r * a.dilation[AXIS] - a.padding[AXIS];
      index_t i = BACKWARD ? own - shift : own * stride.length + shift;
      const bool missed = i < 0 || (BACKWARD && stride.peel(i)) || i >= length;
      if (BACKWARD && missed) continue;
      each_tap<AXIS + 1>(a, position, visit, place + (missed ? 0 : i) * step, tap + r * a.w_strides[2 + AXIS],
                         padded || missed);
    }
  }
}
