// Pooling with small windows, whose SIZE, STRIDE and PADDING along Y and X are known when compiling. A thread makes a
// tile of ROWS by COLUMNS outputs, from lines that it loads together and merges first along X and then along Y. With
// BACKWARD it makes the gradient of the inputs over which such a tile strides, from every output that reaches them.
// Depth is a plain loop.
//
// Where the channels are not last, INPUT_RUN or OUTPUT_RUN neighbours in a line are accessed at once.
#include "pool/pool.cuh"

// COUNT pixels of a line, of which BEFORE precede the BODY that is the tile's own and is aligned to RUN.
template <class E, int BEFORE, int BODY, int COUNT, int RUN> struct Line {
  Loaded<E, RUN * WIDTH> pieces[COUNT];

  static INLINE bool in_body(int i) { return i >= BEFORE && i < BEFORE + BODY; }
  static INLINE int place(int i) { return in_body(i) ? (i - BEFORE) % RUN : 0; }
  INLINE const Loaded<E, RUN * WIDTH>& piece(int i) const { return pieces[i - place(i)]; }
  INLINE auto at(int i, int channel) const { return piece(i)[place(i) + channel]; }

  // The body starts at `from`, which is pixel `x` of `length`.
  INLINE void load(const E* from, index_t x, index_t length, index_t inner, bool present, u64 fill) {
    EACH(i, COUNT) {
      const bool wanted = present && (i >= BEFORE || x >= BEFORE - i) && x + (i - BEFORE) < length;
      if (!in_body(i)) pieces[i].template load<WIDTH>(from + (i - BEFORE) * inner, wanted, fill);
      else if (!place(i)) pieces[i].load(from + (i - BEFORE) * inner, wanted, fill);
    }
  }
};

#if !BACKWARD
// The first tap on the input of the output `i` after `first`. It stands for the padding, so that never has a maximum.
template <int STRIDE, int PADDING> INLINE u32 first_tap(index_t first, int i) {
  return i * STRIDE < PADDING ? maximum<index_t>(PADDING - (first + i) * STRIDE, 0) : 0;
}

extern "C" __global__ void __launch_bounds__(BOUNDS) pool_tiles(const Args a) {
  constexpr int HIGH = (ROWS - 1) * STRIDE_Y + SIZE_Y, WIDE = (COLUMNS - 1) * STRIDE_X + SIZE_X;
  Place p;
  if (!p.find(a)) return;
  const index_t z = p.at[0], y = p.at[1] * ROWS, x = p.at[2] * COLUMNS, top = y * STRIDE_Y - PADDING_Y;
  const Range layers = taps_of(a, 0, z);
  Partial tile[ROWS][COLUMNS];
#pragma unroll 1
  for (index_t layer = layers.begin; layer < layers.end; layer++) {
    Line<T, PADDING_X, COLUMNS * STRIDE_X, WIDE, INPUT_RUN> lines[HIGH];
    const index_t corner = p.offset(a.inputs, start_of(a, 0, z) + layer, top, x * STRIDE_X);
    EACH(r, HIGH) {
      const bool present = (r >= PADDING_Y || top + r >= 0) && top + r < a.inputs[1];
      const T* from = element(a.source, corner, r * a.inputs[2] * p.inner);
      lines[r].load(from, x * STRIDE_X, a.inputs[2], p.inner, present, NEUTRAL);
    }
    Partial across[HIGH][COLUMNS];
    EACH(r, HIGH) EACH(c, COLUMNS) EACH(k, SIZE_X) {
      const int i = c * STRIDE_X + k;
      const u32 number = k ? k : first_tap<STRIDE_X, PADDING_X>(x, c);
      const Partial tap = Partial::of(lines[r].piece(i), lines[r].place(i), number);
      if (k) across[r][c].merge(tap);
      else across[r][c] = tap;
    }
    EACH(r, ROWS) EACH(c, COLUMNS) {
      Partial window = across[r * STRIDE_Y][c].moved(first_tap<STRIDE_Y, PADDING_Y>(y, r) * SIZE_X);
      EACH(k, SIZE_Y - 1) window.merge(across[r * STRIDE_Y + k + 1][c].moved((k + 1) * SIZE_X));
      window = window.moved(layer * (SIZE_Y * SIZE_X));
      if (layer == layers.begin) tile[r][c] = window;
      else tile[r][c].merge(window);
    }
  }
  EACH(r, ROWS) {
    Real counts[COLUMNS];
    EACH(c, COLUMNS) counts[c] = (DEEP ? counted(a, 0, z) : 1) * counted(a, 1, y + r) * counted(a, 2, x + c);
    EACH(run, COLUMNS / OUTPUT_RUN) {
      const int c = run * OUTPUT_RUN;
      if (y + r < a.outputs[1] && x + c < a.outputs[2])
        store_outputs<OUTPUT_RUN>(a, p.offset(a.outputs, z, y + r, x + c), tile[r] + c, counts + c);
    }
  }
}
#else
extern "C" __global__ void __launch_bounds__(BOUNDS) pool_tiles(const Args a) {
  constexpr int TILE_Y = ROWS * STRIDE_Y, ABOVE = (SIZE_Y - 1 - PADDING_Y) / STRIDE_Y;
  constexpr int TILE_X = COLUMNS * STRIDE_X, LEFT = (SIZE_X - 1 - PADDING_X) / STRIDE_X;
  constexpr int HIGH = ABOVE + (TILE_Y - 1 + PADDING_Y) / STRIDE_Y + 1;
  constexpr int WIDE = LEFT + (TILE_X - 1 + PADDING_X) / STRIDE_X + 1;
  Place p;
  if (!p.find(a)) return;
  const index_t z = p.at[0], y = p.at[1] * ROWS, x = p.at[2] * COLUMNS, top = y - ABOVE;
  const Range layers = takers_of(a, 0, z);
  Real sums[TILE_Y][TILE_X * WIDTH];
  EACH(r, TILE_Y) EACH(j, TILE_X * WIDTH) sums[r][j] = 0;
#pragma unroll 1
  for (index_t layer = layers.begin; layer < layers.end; layer++) {
    Line<T, LEFT, COLUMNS, WIDE, OUTPUT_RUN> cotangents[HIGH];
    Line<Mark, LEFT, COLUMNS, WIDE, OUTPUT_RUN> positions[HIGH];
    const index_t corner = p.offset(a.outputs, layer, top, x);
    EACH(r, HIGH) {
      const bool present = (r >= ABOVE || top + r >= 0) && top + r < a.outputs[1];
      const index_t offset = corner + r * a.outputs[2] * p.inner;
      cotangents[r].load(a.source + offset, x, a.outputs[2], p.inner, present, 0);
      positions[r].load(positions_at(a, offset), x, a.outputs[2], p.inner, MARKS && present, 0);
    }
    const u32 skipped = DEEP ? (z - start_of(a, 0, layer)) * (SIZE_Y * SIZE_X) : 0;
    EACH(r, HIGH) EACH(c, WIDE) {
      const Real count = (DEEP ? counted(a, 0, layer) : 1) * counted(a, 1, top + r) * counted(a, 2, x - LEFT + c);
      EACH(j, WIDTH) {
        const Real g = divided(a, cotangents[r].at(c, j), count);
        const u32 position = positions[r].at(c, j) - skipped;
        EACH(ky, SIZE_Y) EACH(kx, SIZE_X) {
          const int row = (r - ABOVE) * STRIDE_Y - PADDING_Y + ky, column = (c - LEFT) * STRIDE_X - PADDING_X + kx;
          if (row >= 0 && row < TILE_Y && column >= 0 && column < TILE_X)
            pass_on(sums[row][column * WIDTH + j], g, position, ky * SIZE_X + kx);
        }
      }
    }
  }
  EACH(r, TILE_Y) EACH(run, TILE_X / INPUT_RUN) {
    const int c = run * INPUT_RUN;
    const index_t row = y * STRIDE_Y + r, column = x * STRIDE_X + c;
    if (row < a.inputs[1] && column < a.inputs[2])
      store_run<INPUT_RUN * WIDTH>(a.result + p.offset(a.inputs, z, row, column), [&](int j) {
        return sums[r][c * WIDTH + j];
      });
  }
}
#endif
