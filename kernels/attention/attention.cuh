// Attention and its gradients, tile by tile, with no score in global memory and no atomics.
//
// The source chooses one pass: FORWARD; else the gradient of the queries; or if BY_KEY, and after that one, those of
// the keys (FOR_KEYS) and the values (FOR_VALUES). DEPTH and BREADTH are the padded widths of keys and values.
// Each pass streams two arrays through one tile each, and fetches either while it multiplies by the other.
//
// Where tiles are too few to fill the GPU, `splits` blocks share the streamed rows, and `conclude` joins their sums.
#include "attention/scores.cuh"

// What the queries' pass leaves for the keys' pass, for each query.
enum Note { STATISTIC, MEAN_SLOPE, CORRECTION, NOTES = 4 };

// A positive scale does not change which score is greatest, so the forward pass can leave it to the exponent.
constexpr bool SCALED = !FORWARD || ADDITIVE || SLOPES || !POSITIVE_SCALE;

INLINE index_t least(index_t a, index_t b) { return a < b ? a : b; }

// A block's head and first row. The heads go in bands that fit in the cache, and in each the longest tiles start first.
struct Place {
  index_t head, own;
  INLINE Place(const Args& p) {
    const index_t block = blockIdx.x, first = block / (p.band * p.tiles) * p.band, rest = block - first * p.tiles;
    const index_t heads = least(p.band, p.owners - first), tile = rest / heads;
    head = first + rest % heads, own = (BY_KEY ? tile : p.tiles - 1 - tile) * OWN;
  }
};

INLINE Head key_head_of(const Args& p, Head head) { return Head(head.sample, head.head / p.group, p.heads / p.group); }

// How many keys the tile of queries from `own` can see.
INLINE index_t keys_seen(const Args& p, index_t own) {
  return p.causal ? least(p.keys, least(own + OWN, p.queries)) : p.keys;
}

// This block's share of `count` steps.
struct Share {
  index_t begin, end;
  INLINE Share(const Args& p, index_t count) {
    const index_t each = (count + p.splits - 1) / p.splits;
    begin = blockIdx.y * each, end = least(begin + each, count);
  }
};

// The number of a row among the partial sums of all the splits.
INLINE index_t partial_row(const Args& p, index_t split, Head head, index_t row) {
  return (split * p.owners + head.number) * (BY_KEY ? p.keys : p.queries) + row;
}

// Each pass fetches some of these.
#define FETCH(tile, array, head, first, count, length) \
  (tile).fetch((head).row(p.array, p.array##_strides, first), p.array##_strides[2], p.count - (first), p.length)

#if FORWARD

struct Shared {
  Tile<T, OWN, DEPTH> q;
  Tile<T, STEP, DEPTH> k;
  Tile<T, STEP, BREADTH> v;
  Exchange exchange;
  MaskTile mask;
};

// Of some of a query's keys: `total` is the sum of exp(score - peak).
struct Tally { Real peak, total; };

INLINE Real exponent_scale(const Args& p) { return SCALED ? PER_NAT : p.scale * PER_NAT; }
INLINE Real normalizer(const Args& p, Tally tally) { return tally.total == 0 ? 0 : p.gain / tally.total; }

INLINE void store_statistic(const Args& p, Head head, index_t query, Tally tally) {
  if (p.statistic)
    p.statistic[head.number * p.queries + query] =
        tally.total == 0 ? -infinity<Real>() : (SCALED ? tally.peak : tally.peak * p.scale) + log(tally.total);
}

INLINE void run_pass(const Args& p, Shared& shared, index_t owner, index_t own) {
  const Head head(owner, p.heads), key_head = key_head_of(p, head);
  const Share share(p, (keys_seen(p, own) + STEP - 1) / STEP);
  const auto fetch_keys = [&](index_t step) {
    if (step >= share.end) return;
    FETCH(shared.k, k, key_head, step * STEP, keys, depth);
    shared.mask.fetch(p, head, own, step * STEP);
  };
  FETCH(shared.q, q, head, own, queries, depth);
  fetch_keys(share.begin);

  Sums<BREADTH> sums = {};
  Tally tallies[ROWS];
  // From the lowest finite peak, a score of -inf adds a plain zero.
  EACH(i, ROWS) tallies[i] = {Real(sizeof(Real) == 4 ? -3.4028234663852886e38 : -1.7976931348623157e308), 0};
  const Real rate = exponent_scale(p);
  for (index_t step = share.begin; step < share.end; step++) {
    AWAIT_TILES();
    FETCH(shared.v, v, key_head, step * STEP, keys, breadth);
    Scores scores;
    dot_rows(scores, shared.q, shared.k);
    score<SCALED>(scores, p, head, shared.mask, own, step * STEP);
    AWAIT_TILES();
    fetch_keys(step + 1);
    EACH(i, ROWS) {
      Real peak = tallies[i].peak;
      EACH(j, COLUMNS) peak = fmax(peak, scores[i][j]);
      peak = over_row(peak, [](Real a, Real b) { return fmax(a, b); });
      const Real shrink = power((tallies[i].peak - peak) * rate);
      Real total = 0;
      EACH(j, COLUMNS) total += scores[i][j] = power((scores[i][j] - peak) * rate);
      tallies[i] = {peak, fma(tallies[i].total, shrink, total)};
      EACH(j, BREADTH / ACROSS) sums[i][j] *= shrink;
    }
    each_draw(p, head, own, step * STEP, [&](int i, int j, bool kept) { scores[i][j] = kept ? scores[i][j] : 0; });
    add_rows(sums, scores, shared.v, shared.exchange);
  }
  close_copies(), await_copies<0>();

  EACH(i, ROWS) {
    const index_t query = own + first_row() + i * DOWN;
    const Tally tally = {tallies[i].peak, row_total(tallies[i].total)};
    if (query >= p.queries) continue;
    if constexpr (SPLIT) {
      const index_t row = partial_row(p, blockIdx.y, head, query);
      store_row(p.partial_values + row * p.breadth, p.breadth, sums[i], 1);
      if (!lane_across()) reinterpret_cast<Tally*>(p.notes)[row] = tally;
    } else {
      store_row(head.row(p.out, p.out_strides, query), p.breadth, sums[i], normalizer(p, tally));
      if (!lane_across()) store_statistic(p, head, query, tally);
    }
  }
}

#if SPLIT
// A thread for each element of the result.
extern "C" __global__ void __launch_bounds__(256) conclude(const Args p) {
  const index_t number = index_t(blockIdx.x) * 256 + threadIdx.x, row = number / p.breadth, column = number % p.breadth;
  if (row >= p.owners * p.queries) return;
  const Head head(row / p.queries, p.heads);
  const index_t query = row % p.queries;
  const Tally* tallies = reinterpret_cast<const Tally*>(p.notes);
  Tally whole = {tallies[row].peak, 0};
#pragma unroll 8
  for (index_t split = 1; split < p.splits; split++)
    whole.peak = fmax(whole.peak, tallies[partial_row(p, split, head, query)].peak);
  Real sum = 0;
#pragma unroll 8
  for (index_t split = 0; split < p.splits; split++) {
    const index_t part = partial_row(p, split, head, query);
    const Real shrink = power((tallies[part].peak - whole.peak) * exponent_scale(p));
    whole.total = fma(tallies[part].total, shrink, whole.total);
    sum = fma(p.partial_values[part * p.breadth + column], shrink, sum);
  }
  head.row(p.out, p.out_strides, query)[column] = cast<T>(sum * normalizer(p, whole));
  if (!column) store_statistic(p, head, query, whole);
}
#endif

#else

INLINE Real weight_of(Real score, Real statistic) { return power((score - statistic) * PER_NAT); }

// The cotangent of a score, from that of its weight after dropout. `mean` is the weighted mean of those in its row.
INLINE Real score_slope(const Args& p, Real weight, bool kept, Real slope, Real mean) {
  return weight * ((DROPOUT ? kept ? slope * p.gain : 0 : slope) - mean);
}

#if !BY_KEY

struct Shared {
  Tile<T, OWN, DEPTH> q;
  Tile<T, OWN, BREADTH> cotangent;
  Tile<T, STEP, DEPTH> k;
  Tile<T, STEP, BREADTH> v;
  Exchange exchange;
  MaskTile mask;
};

INLINE void run_pass(const Args& p, Shared& shared, index_t owner, index_t own) {
  const Head head(owner, p.heads), key_head = key_head_of(p, head);
  const index_t seen = keys_seen(p, own);
  FETCH(shared.q, q, head, own, queries, depth);
  FETCH(shared.cotangent, cotangent, head, own, queries, breadth);
  FETCH(shared.v, v, key_head, 0, keys, breadth);

  Real statistics[ROWS], means[ROWS], totals[ROWS] = {};
  EACH(i, ROWS) {
    const index_t query = least(own + first_row() + i * DOWN, p.queries - 1);
    const T* out = head.row(p.out, p.out_strides, query);
    const T* cotangent = head.row(p.cotangent, p.cotangent_strides, query);
    const Real statistic = p.statistic[head.number * p.queries + query];
    Real mean = 0;
    EACH(c, (BREADTH / WIDTH + ACROSS - 1) / ACROSS) {
      const int column = (c * ACROSS + lane_across()) * WIDTH;
      if (column >= p.breadth) continue;
      const auto y = read<WIDTH>(out + column), g = read<WIDTH>(cotangent + column);
      EACH(j, WIDTH) mean = fma(y.at[j], g.at[j], mean);
    }
    statistics[i] = statistic == -infinity<Real>() ? 0 : statistic, means[i] = row_total(mean);
  }

  Sums<DEPTH> sums = {};
  for (index_t other = 0; other < seen; other += STEP) {
    AWAIT_TILES();
    FETCH(shared.k, k, key_head, other, keys, depth);
    shared.mask.fetch(p, head, own, other);
    Scores slopes, scores;
    dot_rows(slopes, shared.cotangent, shared.v);
    AWAIT_TILES();
    if (other + STEP < seen) FETCH(shared.v, v, key_head, other + STEP, keys, breadth);
    dot_rows(scores, shared.q, shared.k);
    score<SCALED>(scores, p, head, shared.mask, own, other);
    each_draw(p, head, own, other, [&](int i, int j, bool kept) {
      const Real weight = weight_of(scores[i][j], statistics[i]);
      if constexpr (ADDITIVE) totals[i] += weight;
      slopes[i][j] = score_slope(p, weight, kept, slopes[i][j], means[i]);
    });
    add_rows(sums, slopes, shared.k, shared.exchange);
  }

  EACH(i, ROWS) {
    // A mask that lowers a whole row by 1e9 rounds the logarithm of its total out of the statistic.
    const Real total = ADDITIVE ? row_total(totals[i]) : 1, correction = total == 0 ? 0 : 1 / total;
    const index_t query = own + first_row() + i * DOWN;
    if (query >= p.queries) continue;
    store_row(head.row(p.dq, p.dq_strides, query), p.depth, sums[i], p.scale * correction);
    const Values<NOTES> notes = {statistics[i], means[i], correction};
    if (!lane_across()) write(p.notes + (head.number * p.queries + query) * NOTES, notes);
  }
}

#else

struct Shared {
  Tile<T, OWN, DEPTH> k;
#if FOR_KEYS
  Tile<T, OWN, BREADTH> v;
#endif
  Tile<T, STEP, DEPTH> q;
  Tile<T, STEP, BREADTH> cotangent;
  Tile<Real, STEP, NOTES> notes;
  Exchange exchange;
  MaskTile mask;
};

INLINE void run_pass(const Args& p, Shared& shared, index_t owner, index_t own) {
  const Head key_head(owner, p.heads / p.group);
  // The steps go through the heads of the group for each tile of queries.
  const index_t skipped = p.causal ? least(own, p.queries) / STEP : 0;
  const Share share(p, ((p.queries + STEP - 1) / STEP - skipped) * p.group);
  index_t member = share.begin % p.group, next = (skipped + share.begin / p.group) * STEP;
  const auto next_head = [&] { return Head(key_head.sample, key_head.head * p.group + member, p.heads); };
  const auto fetch_queries = [&](index_t step) {
    if (step >= share.end) return;
    FETCH(shared.q, q, next_head(), next, queries, depth);
    shared.mask.fetch(p, next_head(), next, own);
  };
  FETCH(shared.k, k, key_head, own, keys, depth);
#if FOR_KEYS
  FETCH(shared.v, v, key_head, own, keys, breadth);
#endif
  fetch_queries(share.begin);

  Sums<DEPTH> key_sums = {};
  Sums<BREADTH> value_sums = {};
  for (index_t step = share.begin; step < share.end; step++) {
    const Head head = next_head();
    const index_t other = next;
    if (++member == p.group) member = 0, next += STEP;
    AWAIT_TILES();
    FETCH(shared.cotangent, cotangent, head, other, queries, breadth);
    shared.notes.fetch(p.notes + (head.number * p.queries + other) * NOTES, NOTES, p.queries - other, NOTES);
    Scores scores, slopes;
    dot_rows(scores, shared.k, shared.q);
    score<SCALED>(scores, p, head, shared.mask, own, other);
    AWAIT_TILES();
#if FOR_KEYS
    dot_rows(slopes, shared.v, shared.cotangent);
#endif
    each_draw(p, head, own, other, [&](int i, int j, bool kept) {
      const Real* notes = shared.notes.at[first_column() + column_offset(j)];
      const Real weight = weight_of(scores[i][j], notes[STATISTIC]) * (ADDITIVE ? notes[CORRECTION] : 1);
      if constexpr (FOR_KEYS) slopes[i][j] = score_slope(p, weight, kept, slopes[i][j], notes[MEAN_SLOPE]);
      scores[i][j] = kept ? weight : 0;
    });
    if constexpr (FOR_KEYS) {
      add_rows(key_sums, slopes, shared.q, shared.exchange);
      __syncthreads();
    }
    fetch_queries(step + 1);
    if constexpr (FOR_VALUES) add_rows(value_sums, scores, shared.cotangent, shared.exchange);
  }
  close_copies(), await_copies<0>();

  EACH(i, ROWS) {
    const index_t key = own + first_row() + i * DOWN, row = partial_row(p, blockIdx.y, key_head, key);
    if (key >= p.keys) continue;
    if constexpr (SPLIT) {
      if constexpr (FOR_KEYS) store_row(p.partial_keys + row * p.depth, p.depth, key_sums[i], p.scale);
      if constexpr (FOR_VALUES) store_row(p.partial_values + row * p.breadth, p.breadth, value_sums[i], p.gain);
    } else {
      if constexpr (FOR_KEYS) store_row(key_head.row(p.dk, p.dk_strides, key), p.depth, key_sums[i], p.scale);
      if constexpr (FOR_VALUES) store_row(key_head.row(p.dv, p.dv_strides, key), p.breadth, value_sums[i], p.gain);
    }
  }
}

#if SPLIT
INLINE void add_partials(const Args& p, const Real* partials, T* to, const index_t (&strides)[3], index_t length) {
  const index_t number = index_t(blockIdx.x) * 256 + threadIdx.x, row = number / length;
  if (row >= p.owners * p.keys) return;
  Real sum = 0;
#pragma unroll 8
  for (index_t split = 0; split < p.splits; split++) sum += partials[split * p.owners * p.keys * length + number];
  Head(row / p.keys, p.heads / p.group).row(to, strides, row % p.keys)[number % length] = cast<T>(sum);
}

// A thread for each element of the wider gradient.
extern "C" __global__ void __launch_bounds__(256) conclude(const Args p) {
  if constexpr (FOR_KEYS) add_partials(p, p.partial_keys, p.dk, p.dk_strides, p.depth);
  if constexpr (FOR_VALUES) add_partials(p, p.partial_values, p.dv, p.dv_strides, p.breadth);
}
#endif

#endif
#endif

static_assert(sizeof(Shared) <= SHARED_BYTES, "the plan must reserve all the tiles");

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT) attend(const Args p) {
  const Place place(p);
  run_pass(p, *dynamic_shared<Shared>(), place.head, place.own);
}
