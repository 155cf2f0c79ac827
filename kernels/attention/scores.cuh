// What happens to attention's scores between the products: the scale, masks, ALiBi and dropout.
//
// A block owns queries, or keys if BY_KEY. `own` and `other` are the positions of the first rows of its two tiles.
#pragma once
#include "attention/tiles.cuh"
#if DROPOUT
#include "random/random.cuh"
#endif

constexpr bool ADDITIVE = MASKED && !is_same<Mask, bool>;

// exp(x) is power(x * PER_NAT).
constexpr Real PER_NAT = is_same<Real, f64> ? 1 : 1.4426950408889634;
INLINE f32 power(f32 x) { return quick_exp2(x); }
INLINE f64 power(f64 x) { return exp(x); }

INLINE index_t least(index_t a, index_t b) { return a < b ? a : b; }

// One head of one sample. `number` counts them in row-major order.
struct Head {
  index_t number, sample, head;
  INLINE Head(index_t number, index_t heads) : number(number), sample(number / heads), head(number % heads) {}
  INLINE Head(index_t sample, index_t head, index_t heads)
      : number(sample * heads + head), sample(sample), head(head) {}
  template <class E> INLINE E* row(E* array, const index_t (&strides)[3], index_t position) const {
    return array + (sample * strides[0] + head * strides[1] + position * strides[2]);
  }
};

// The row of a query in an array. If BY_WARP, a head may stand for `folded` heads, whose queries follow one another.
template <class E>
INLINE E* query_row(const Args& p, Head head, E* array, const index_t (&strides)[3], index_t query) {
#if BY_WARP
  const index_t position = p.extents[0].peel(query);
  return array + (head.sample * strides[0] + (head.head * p.folded + query) * strides[1] + position * strides[2]);
#else
  return head.row(array, strides, query);
#endif
}

// The mask between the two tiles, with a row for each query, or with ONE_MASK_ROW one for all. `at` gives its element
// for a score. A LOOSE_MASK can have any layout: each thread reads the elements for its scores into registers.
struct MaskTile {
#if LOOSE_MASK
  // As bits, since a conversion would wait for the load.
  Words<sizeof(Mask)> held[ONE_MASK_ROW ? 1 : ROWS][COLUMNS];

  INLINE void fetch(const Args& p, Head head, index_t query, index_t key) {
    EACH(i, ONE_MASK_ROW ? 1 : ROWS) {
      const index_t own = ONE_MASK_ROW ? 0 : least(query + first_row() + i * DOWN, p.queries - 1);
      const auto* row = reinterpret_cast<const Words<sizeof(Mask)>*>(query_row(p, head, p.mask, p.mask_strides, own));
      EACH(j, COLUMNS) held[i][j] = row[least(key + first_column() + column_offset(j), p.keys - 1) * p.mask_step];
    }
  }
  INLINE Mask at(int i, int j) const {
    const union { Words<sizeof(Mask)> bits; Mask value; } element = {held[ONE_MASK_ROW ? 0 : i][j]};
    return element.value;
  }
#elif MASKED
  Tile<Mask, ONE_MASK_ROW ? 1 : BY_KEY ? STEP : OWN, BY_KEY ? OWN : STEP> tile;

  INLINE void fetch(const Args& p, Head head, index_t query, index_t key) {
    tile.fetch(head.row(p.mask, p.mask_strides, query) + key, p.mask_strides[2], p.queries - query, p.keys - key);
  }
  INLINE Mask at(int i, int j) const {
    const int row = first_row() + i * DOWN, column = first_column() + column_offset(j);
    return tile.at[ONE_MASK_ROW ? 0 : BY_KEY ? column : row][BY_KEY ? row : column];
  }
#else
  INLINE void fetch(const Args&, Head, index_t, index_t) {}
#endif
};

// Turns dot products into scores, which are -inf where a key is hidden. Unless SCALED, the caller applies the scale.
template <bool SCALED>
INLINE void score(Scores& scores, const Args& p, Head head, const MaskTile& mask, index_t own, index_t other) {
  const index_t row = own + first_row(), column = other + first_column();
  if constexpr (SCALED) EACH(i, ROWS) EACH(j, COLUMNS) scores[i][j] *= p.scale;
#if SLOPES
  const Real slope = p.slopes[head.number], gap = row - column + (BY_KEY ? -p.shift : p.shift);
  EACH(i, ROWS) EACH(j, COLUMNS) scores[i][j] = fma(-slope, fabs(gap + (i * DOWN - column_offset(j))), scores[i][j]);
#endif
#if MASKED
  EACH(i, ROWS) EACH(j, COLUMNS) {
    const Mask given = mask.at(i, j);
    if constexpr (ADDITIVE) scores[i][j] += cast<Real>(given);
    else scores[i][j] = cast<bool>(given) ? scores[i][j] : -infinity<Real>();
  }
#endif
  const index_t others = BY_KEY ? p.queries : p.keys, top = own + warp_row();
  const bool on_diagonal = p.causal && (BY_KEY ? top + WARP_ROWS - 1 > other : other + STEP - 1 > top);
  if (!on_diagonal && other + STEP <= others) return;
  EACH(i, ROWS) {
    const index_t diagonal = row + i * DOWN - column, begin = BY_KEY && p.causal ? diagonal : 0;
    const index_t end = !BY_KEY && p.causal && diagonal < others - column ? diagonal + 1 : others - column;
    EACH(j, COLUMNS)
      if (column_offset(j) >= end || (BY_KEY && column_offset(j) < begin)) scores[i][j] = -infinity<Real>();
  }
}

// Calls `visit(i, j, kept)` for each score. _layers/attention/composite.py makes the same draws.
//
// A Philox block decides for four scores: two queries by two keys, where each pair differs only in the bit of value 8.
// A thread has all four whichever side it owns, so no bits are wasted. The blocks are in row-major order over (sample,
// head, pair of queries, pair of keys), with both lengths rounded up to 16, and so are the four words in a block.
template <class Visit> INLINE void each_draw(const Args& p, Head head, index_t own, index_t other, Visit visit) {
#if DROPOUT
  constexpr int NEXT_ROW = 8 / DOWN, NEXT_COLUMN = 8 / ACROSS;
  const auto pair_of = [](index_t position) { return u64(position / 16 * 8 + position % 8); };
  const u64 down = (p.queries + 15) / 16 * 8, across = (p.keys + 15) / 16 * 8;
  const draws::Stream stream = {p.key, p.position};
  EACH(i, ROWS) EACH(j, COLUMNS) {
    if (i & NEXT_ROW || j & NEXT_COLUMN) continue;
    const index_t row = own + first_row() + i * DOWN;
    const u64 mine = pair_of(row), theirs = other / 2 + first_column() + pair_of(column_offset(j));
    const u64 queries = BY_KEY ? theirs : mine, keys = BY_KEY ? mine : theirs;
    const auto block = stream.block((head.number * down + queries) * across + keys);
    EACH(a, WARP_ROWS < 16 ? 1 : 2) EACH(b, 2) {
      const bool lower = WARP_ROWS < 16 ? row & 8 : a;
      const u32 bits = block.half(BY_KEY ? b : lower) >> ((BY_KEY ? lower : b) ? 32 : 0);
      visit(i + a * NEXT_ROW, j + b * NEXT_COLUMN, bits >> 8 >= u32(p.threshold));
    }
  }
#else
  EACH(i, ROWS) EACH(j, COLUMNS) visit(i, j, true);
#endif
}
