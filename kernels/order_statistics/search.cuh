// Finds the keys of two neighbouring ranks by narrowing a range of keys, with a histogram of the range in each round.
//
// Keys that equal an end of the range are counted apart, so that ties end a search early. Once the two ranks fall in
// different bins, one closing round takes the greatest key on one side and the least on the other.
// The including source defines THREADS, BINS (a multiple of it and a power of two) and Count, for a row's length.
#pragma once
#include "order_statistics/rows.cuh"
#include "warp.cuh"

enum Stage : u32 { NARROWING, CLOSING, FOUND, HAS_NAN };
// The counts that follow the bins.
enum { BELOW = BINS, AT_LOW, AT_HIGH, NANS, OVERFLOWS, TALLIES };

struct Search {
  // While narrowing, a range that should hold both keys. Then the best so far on each side of `edge`; at last the keys.
  Key low, high, edge;
  // The first of the two ranks, among the keys that are swept.
  Count rank;
  // How many of them were in the bin that the last round chose, if it chose one.
  Count population;
  Stage stage;
  // Whether those are only the candidates: the keys that were strictly inside an earlier range.
  u32 has_candidates;
};

struct Extremes {
  Key smallest, largest;
  INLINE void merge(const Extremes& other) {
    smallest = least(smallest, other.smallest), largest = greatest(largest, other.largest);
  }
};

// A block's shared memory.
struct __align__(16) Board {
  Count tally[BINS + 8], totals[THREADS / 32];
  Extremes extremes[THREADS / 32];
  Search search;
};

template <class Act> INLINE void each_tally(Act act) {
  EACH(j, BINS / THREADS) act(j * THREADS + threadIdx.x);
  if (threadIdx.x < TALLIES - BINS) act(BINS + threadIdx.x);
}

INLINE void clear(Count* tally) {
  each_tally([&](u32 i) { tally[i] = 0; });
}

// Gives every thread the extremes of the block.
INLINE Extremes over_block(Board& board, Extremes mine) {
  merge_neighbours(mine, THREADS, board.extremes);
  return mine;
}

// The last rank has no next one, so it is found as the next of the rank before it.
INLINE Count first_of_pair(index_t rank, index_t length) { return least(rank, length - 2); }

// How many bits of a key's distance from the start of its range lie within a bin.
INLINE u32 bin_shift(Key span) {
  Key excess = span / BINS;
  u32 shift = 0;
#pragma unroll
  for (u32 step = 4 * sizeof(Key); step; step /= 2)
    if (excess >> step) excess >>= step, shift += step;
  return shift + u32(excess);
}

// Fills the tally from the keys that `sweep` visits, and passes those strictly inside the range to `inside`.
template <class Sweep, class Inside = Nothing>
INLINE void count_keys(Board& board, const Search& search, Sweep sweep, Inside inside = {}) {
  clear(board.tally);
  __syncthreads();
  const Key low = search.low, span = search.high - low;
  const u32 shift = bin_shift(span);
  Count below = 0;
  sweep([&](Key key) {
    const Key distance = key - low;
    below += key < low;
    if (distance > span) return;
    const bool at_end = distance == 0 || distance == span;
    atomicAdd(&board.tally[!at_end ? u32(distance >> shift) : distance ? AT_HIGH : AT_LOW], Count(1));
    if (!at_end) inside(key);
  });
  if (below) atomicAdd(&board.tally[BELOW], below);
}

// The search after a round whose tally is complete. If the round has `kept` its candidates, it may go on among them.
INLINE Search advance(Board& board, const Search& search, bool kept) {
  constexpr int RUN = BINS / THREADS;
  Count bins[RUN], mine = 0, inside = 0;
  EACH(j, RUN) mine += bins[j] = board.tally[threadIdx.x * RUN + j];
  const Count rank = search.rank, to_low = board.tally[BELOW], past_low = to_low + board.tally[AT_LOW];
  Count end = past_low + sum_before_thread(mine, board.totals);
  EACH(warp, THREADS / 32) inside += board.totals[warp];
  const Count to_high = past_low + inside, past_high = to_high + board.tally[AT_HIGH];
  const bool is_inside = rank >= past_low && rank < to_high;
  if (is_inside ? rank >= end && rank < end + mine : threadIdx.x == 0) {
    // The class of the first rank has the keys `from` to `to`, and the ranks up to `end`.
    const Key low = search.low, high = search.high;
    Key from, to;
    Count population = 0;
    if (is_inside) {
      const u32 shift = bin_shift(high - low);
      Key bin = Key(threadIdx.x * RUN) - 1;
      EACH(j, RUN) if (end <= rank) end += population = bins[j], bin++;
      from = low + greatest<Key>(bin << shift, 1);
      to = low + least<Key>((bin << shift) + ((Key(1) << shift) - 1), high - low - 1);
    } else if (rank < to_low) from = 0, to = low - 1, end = to_low;
    else if (rank < past_low) from = to = low, end = past_low;
    else if (rank < past_high) from = to = high, end = past_high;
    else from = high + 1, to = LAST_KEY, end = 0;

    const bool adopts = kept && rank >= to_low && rank < to_high && rank + 1 >= past_low && rank + 1 < past_high;
    const Stage stage = from == to ? FOUND : NARROWING;
    Search next = {from, to, to, adopts ? rank - past_low : rank, population, stage, search.has_candidates | adopts};
    if (rank + 1 == end) {
      // The ends of the range are not among the candidates.
      next.stage = CLOSING;
      next.high = end == to_high && end < past_high ? high : LAST_KEY;
    }
    board.search = next;
  }
  __syncthreads();
  return board.search;
}

// A closing round, which finds the keys next to the edge, among those that the block's `sweep` visits.
template <class Sweep> INLINE void close_in(Board& board, Search& search, Sweep sweep) {
  Extremes near = {search.high, search.low};
  sweep([&](Key key) {
    if (key <= search.edge) near.largest = greatest(near.largest, key);
    else near.smallest = least(near.smallest, key);
  });
  near = over_block(board, near);
  search.low = near.largest, search.high = near.smallest, search.stage = FOUND;
}

INLINE void store_found(const Args& a, index_t row, index_t query, const Search& search) {
  store_keys(a, row, query, rank_of(a, row, query) + 1 < a.length ? search.low : search.high, search.high);
}

// Narrows a search among two or more keys in shared memory, as far as it goes or until it is down to `slack` of them.
INLINE Search narrow_shared(Board& board, const Bits* keys, index_t count, Extremes range, index_t rank, Count slack) {
  Search search = {range.smallest, range.largest, 0, first_of_pair(rank, count), 0, NARROWING, 0};
  do {
    count_keys(board, search, [&](auto visit) { sweep_run<1>(keys, count, threadIdx.x, THREADS, visit); });
    __syncthreads();
    search = advance(board, search, false);
  } while (search.stage == NARROWING && search.population > slack);
  return search;
}
