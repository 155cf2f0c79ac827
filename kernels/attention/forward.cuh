// Attention's forward pass. A part of attention.cuh.
//
// With two STAGES of tiles, the next keys and values arrive during the whole of a step.
//
// BY_WARP is for a few queries against many keys. All the warps of a block, and all the blocks of a CLUSTER, then own
// the same queries and take the steps in turn. They join their sums through shared memory, in a fixed order.
#pragma once

// Of some of a query's keys: `total` is the sum of exp(score - peak).
struct Tally { Real peak, total; };
// With one column of the sum of their values, each weighted likewise.
struct Partial { Tally tally; Real sum; };

struct Tiles {
  Matrix<OWN, DEPTH> q;
  Matrix<STEP, DEPTH> k[STAGES];
  Matrix<STEP, BREADTH> v[STAGES];
  Exchange exchange;
#if !LOOSE_MASK
  MaskTile mask[STAGES];
#endif
};

union Shared {
  Tiles tiles;
#if BY_WARP
  struct { Real sums[OWN][BREADTH + 8]; Tally tallies[OWN]; } done;
#endif
};

// From the lowest finite peak, a score of -inf adds a plain zero.
INLINE Tally no_keys() { return {Real(sizeof(Real) == 4 ? -3.4028234663852886e38 : -1.7976931348623157e308), 0}; }

INLINE Real exponent_scale(const Args& p) { return SCALED ? PER_NAT : p.scale * PER_NAT; }
INLINE Real normalizer(const Args& p, Tally tally) { return tally.total == 0 ? 0 : p.gain / tally.total; }

INLINE void store_statistic(const Args& p, Head head, index_t query, Tally tally) {
  if (p.statistic)
    p.statistic[head.number * p.queries + query] =
        tally.total == 0 ? -infinity<Real>() : (SCALED ? tally.peak : tally.peak * p.scale) + log(tally.total);
}

INLINE void store_result(const Args& p, Head head, index_t query, index_t column, Partial whole) {
  query_row(p, head, p.out, p.out_strides, query)[column] = cast<T>(whole.sum * normalizer(p, whole.tally));
  if (!column) store_statistic(p, head, query, whole.tally);
}

// The Partial of all the keys of `part(0)` to `part(count - 1)`, which are loaded BATCH at a time.
template <int BATCH, class Part> INLINE Partial join(const Args& p, int count, Part part) {
  Partial whole = {no_keys(), 0};
#pragma unroll 1
  for (int first = 0; first < count; first += BATCH) {
    Partial some[BATCH + 1];
    Real peak = whole.tally.peak;
    EACH(n, BATCH) some[n] = first + n < count ? part(first + n) : Partial{no_keys(), 0};
    EACH(n, BATCH) peak = fmax(peak, some[n].tally.peak);
    some[BATCH] = whole, whole = {{peak, 0}, 0};
    EACH(n, BATCH + 1) {
      const Real shrink = power((some[n].tally.peak - peak) * exponent_scale(p));
      whole.tally.total = fma(some[n].tally.total, shrink, whole.tally.total);
      whole.sum = fma(some[n].sum, shrink, whole.sum);
    }
  }
  return whole;
}

// Turns scores into weights, and brings the tallies and the sums to the new peaks.
INLINE void weigh(Scores& scores, Tally (&tallies)[ROWS], Sums<BREADTH>& sums, Real rate) {
  Real peaks[ROWS];
  bool large = false;
  EACH(i, ROWS) {
    peaks[i] = tallies[i].peak;
    EACH(j, COLUMNS) peaks[i] = fmax(peaks[i], scores[i][j]);
    peaks[i] = over_row(peaks[i], [](Real a, Real b) { return fmax(a, b); });
    const Real shrink = power((tallies[i].peak - peaks[i]) * rate);
    tallies[i] = {peaks[i], tallies[i].total * shrink};
    EACH(j, BREADTH / ACROSS) sums[i][j] *= shrink;
    large |= fabs(peaks[i] * rate) > 256;
  }
  // One fma takes off the peak and scales. Half precision hides the rounding of the scaled peak, unless that is large.
  if (!FUSED_EXPONENT || large) EACH(i, ROWS) {
    EACH(j, COLUMNS) scores[i][j] -= peaks[i];
    peaks[i] = 0;
  }
  EACH(i, ROWS) {
    Real total = 0;
    EACH(j, COLUMNS) total += scores[i][j] = power(fma(scores[i][j], rate, -peaks[i] * rate));
    tallies[i].total += total;
  }
}

#if BY_WARP
// Joins what the warps have left in `done`, and stores it. The blocks of a cluster take the elements 32 at a time in
// turn, and each gets the others' parts of those in an inbox, which follows the last warp's tiles.
INLINE void join_warps(const Args& p, Head head, index_t own) {
  u8* const memory = dynamic_shared<u8>();
  const u32 warps = blockDim.x / 32, count = least(p.queries - own, OWN) * BREADTH;
  const auto of_block = [&](u32 element) {
    return join<THREADS / 32>(p, warps, [&](int warp) {
      const auto& done = reinterpret_cast<const Shared*>(memory + warp * SHARED_BYTES)->done;
      return Partial{done.tallies[element / BREADTH], done.sums[element / BREADTH][element % BREADTH]};
    });
  };
  const auto store = [&](u32 element, Partial whole) {
    const index_t query = own + element / BREADTH, column = element % BREADTH;
    if (column >= p.breadth) return;
    if constexpr (SPLIT) {
      const index_t row = partial_row(p, blockIdx.y, head, query);
      p.partial_values[row * p.breadth + column] = whole.sum;
      if (!column) reinterpret_cast<Tally*>(p.notes)[row] = whole.tally;
    } else {
      store_result(p, head, query, column, whole);
    }
  };
  __syncthreads();
#if CLUSTER > 1
  Partial* const inbox = reinterpret_cast<Partial*>(memory + warps * SHARED_BYTES);
  const u32 rank = blockIdx.x % CLUSTER, lane = threadIdx.x % 32;
  const auto slot = [&](u32 element, u32 sender) {
    return inbox + (element / 32 / CLUSTER * CLUSTER + sender) * 32 + lane;
  };
  cluster_wait();
  for (u32 element = threadIdx.x; element < count; element += blockDim.x)
    *static_cast<Partial*>(in_block(slot(element, rank), element / 32 % CLUSTER)) = of_block(element);
  cluster_arrive<true>();
  cluster_wait();
  for (u32 element = (threadIdx.x / 32 * CLUSTER + rank) * 32 + lane; element < count; element += blockDim.x * CLUSTER)
    store(element, join<CLUSTER>(p, CLUSTER, [&](int sender) { return *slot(element, sender); }));
#else
  for (u32 element = threadIdx.x; element < count; element += blockDim.x) store(element, of_block(element));
#endif
}
#endif

INLINE void run_pass(const Args& p, Shared& shared, index_t owner, index_t own) {
  Tiles& tiles = shared.tiles;
  const Head head(owner, p.heads), key_head = key_head_of(p, head);
  const index_t blocks = SPLIT ? p.splits : CLUSTER, block = SPLIT ? blockIdx.y : blockIdx.x % CLUSTER;
  const index_t first = (block + (BY_WARP ? threadIdx.x / 32 * blocks : 0)) * STEP;
  const index_t stride = blocks * (BY_WARP ? blockDim.x / 32 : 1) * STEP, seen = keys_seen(p, own);
#if LOOSE_MASK
  MaskTile loose;
  const auto mask = [&](int) -> MaskTile& { return loose; };
#else
  const auto mask = [&](int stage) -> MaskTile& { return tiles.mask[stage]; };
#endif
  const auto fetch_keys = [&](int stage, index_t key) {
    if (key >= seen) return;
    FETCH(tiles.k[stage], k, key_head, key, keys, depth);
    if constexpr (STAGES > 1) FETCH(tiles.v[stage], v, key_head, key, keys, breadth);
    if constexpr (!LOOSE_MASK) mask(stage).fetch(p, head, own, key);
  };
  const auto fetch_loose_mask = [&](index_t key) {
    if (LOOSE_MASK && key < seen) mask(0).fetch(p, head, own, key);
  };
  fetch_keys(0, first);
  if constexpr (BY_WARP) {
    const auto row_at = [&](int row) { return query_row(p, head, p.q, p.q_strides, own + row); };
    tiles.q.gather(row_at, p.queries - own, p.depth);
  } else {
    FETCH(tiles.q, q, head, own, queries, depth);
  }
  fetch_loose_mask(first);
#if CLUSTER > 1
  cluster_arrive<false>();
#endif

  Sums<BREADTH> sums = {};
  Tally tallies[ROWS];
  EACH(i, ROWS) tallies[i] = no_keys();
  const Real rate = exponent_scale(p);
  int stage = 0;
  for (index_t key = first; key < seen; key += stride, stage ^= STAGES - 1) {
    AWAIT_TILES();
    if constexpr (STAGES > 1) fetch_keys(stage ^ 1, key + stride);
    else FETCH(tiles.v[0], v, key_head, key, keys, breadth);
    Scores scores;
    dot_rows(scores, tiles.q, tiles.k[stage]);
    score<SCALED>(scores, p, head, mask(stage), own, key);
    fetch_loose_mask(key + stride);
    if constexpr (STAGES == 1) {
      AWAIT_TILES();
      fetch_keys(0, key + stride);
    }
    weigh(scores, tallies, sums, rate);
    each_draw(p, head, own, key, [&](int i, int j, bool kept) { scores[i][j] = kept ? scores[i][j] : 0; });
    add_rows(sums, scores, tiles.v[stage], tiles.exchange);
  }
  close_copies(), await_copies<0>();
  EACH(i, ROWS) tallies[i].total = row_total(tallies[i].total);

  const bool joins = BY_WARP && (CLUSTER > 1 || blockDim.x > 32);
#if BY_WARP
  if (joins) {
    __syncwarp();
    EACH(i, ROWS) {
      const int row = first_row() + i * DOWN;
      if (own + row >= p.queries) continue;
      store_row(shared.done.sums[row], BREADTH, sums[i], 1);
      if (!lane_across()) shared.done.tallies[row] = tallies[i];
    }
    join_warps(p, head, own);
  }
#endif
  if (!joins) EACH(i, ROWS) {
    const index_t query = own + first_row() + i * DOWN;
    if (query >= p.queries) continue;
    if constexpr (SPLIT) {
      const index_t row = partial_row(p, blockIdx.y, head, query);
      store_row(p.partial_values + row * p.breadth, p.breadth, sums[i], 1);
      if (!lane_across()) reinterpret_cast<Tally*>(p.notes)[row] = tallies[i];
    } else {
      store_row(query_row(p, head, p.out, p.out_strides, query), p.breadth, sums[i], normalizer(p, tallies[i]));
      if (!lane_across()) store_statistic(p, head, query, tallies[i]);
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
  store_result(p, head, query, column, join<16>(p, p.splits, [&](int split) {
    const index_t part = partial_row(p, split, head, query);
    return Partial{reinterpret_cast<const Tally*>(p.notes)[part], p.partial_values[part * p.breadth + column]};
  }));
}
#endif
