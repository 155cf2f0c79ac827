// The passes for attention's gradients. A part of attention.cuh.
#pragma once

// What the queries' pass leaves for the keys' pass, for each query.
enum Note { STATISTIC, MEAN_SLOPE, CORRECTION, NOTES = 4 };

// This block's share of `count` steps.
struct Share {
  index_t begin, end;
  INLINE Share(const Args& p, index_t count) {
    const index_t each = (count + p.splits - 1) / p.splits;
    begin = blockIdx.y * each, end = least(begin + each, count);
  }
};

INLINE Real weight_of(Real score, Real statistic) { return power((score - statistic) * PER_NAT); }

// The cotangent of a score, from that of its weight after dropout. `mean` is the weighted mean of those in its row.
INLINE Real score_slope(const Args& p, Real weight, bool kept, Real slope, Real mean) {
  return weight * ((DROPOUT ? kept ? slope * p.gain : 0 : slope) - mean);
}

#if !BY_KEY

struct Shared {
  Matrix<OWN, DEPTH> q;
  Matrix<OWN, BREADTH> cotangent;
  Matrix<STEP, DEPTH> k;
  Matrix<STEP, BREADTH> v;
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
  Matrix<OWN, DEPTH> k;
#if FOR_KEYS
  Matrix<OWN, BREADTH> v;
#endif
  Matrix<STEP, DEPTH> q;
  Matrix<STEP, BREADTH> cotangent;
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
