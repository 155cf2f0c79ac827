// Order statistics of long rows. A sample gives a range that very probably holds the rank, and one pass over the row
// keeps the few candidates inside it, among which the search goes on. Where the range misses or holds too many, the
// search goes on over the row itself, so the sample affects only the time.
//
// A job is one rank of one row, and has `segments` blocks. If it has several, each launch is one round, and the block
// that finishes last decides the next. The including source defines DENSE (whether a row is contiguous), QUEUE (the
// elements that a thread loads at once) and DEVIATIONS (how far the range reaches on each side).
#pragma once
#include "order_statistics/search.cuh"

struct Job {
  Search search;
  // The keys next to the edge in a closing round, and a running count of the blocks that have ended a round.
  Key below, above;
  u32 finished;
};

// The parts of the workspace. Each has an entry for every job, or for every block.
template <class T> INLINE T* part(const Args& a, int number) {
  return (T*)((u8*)a.workspace + 16 * i64(a.parts[number]));
}
INLINE Job& job_of(const Args& a, index_t job) { return *(Job*)(part<u8>(a, 0) + i64(job) * JOB_BYTES); }
INLINE Count* tally_of(const Args& a, index_t job) { return part<Count>(a, 1) + i64(job) * TALLIES; }
INLINE Count& candidate_count(const Args& a) { return part<Count>(a, 2)[blockIdx.x]; }
INLINE Bits* candidates(const Args& a) { return part<Bits>(a, 3) + i64(blockIdx.x) * a.capacity; }
static_assert(sizeof(Job) <= JOB_BYTES && TALLIES <= BINS + SPARE_TALLIES);

// Scrambles the number of a sample, so that no period of the data is in step with their places.
INLINE u32 scrambled(u32 x) {
  x = (x + 1) * 0x9e3779b1u;
  x = (x ^ x >> 15) * 0x85ebca6bu;
  return (x ^ x >> 13) * 0xc2b2ae35u;
}

extern "C" __global__ void __launch_bounds__(THREADS) bracket_rank(const Args a) {
  __shared__ Board board;
  Bits* sample = dynamic_shared<Bits>();
  const index_t job = blockIdx.x, row = job / a.queries, stratum = a.length / a.samples, longer = a.length % a.samples;
  const Bits* elements = start_of_row(a, row);
  Extremes range = {LAST_KEY, 0};
#pragma unroll 8
  for (index_t i = threadIdx.x; i < a.samples; i += THREADS) {
    const index_t place = i * stratum + i * longer / a.samples + index_t(__umulhi(scrambled(i), stratum));
    const Key key = sample[i] = distinct_key(element_at(a, elements, place));
    range.merge({key, key});
  }
  range = over_block(board, range);

  const Count rank = first_of_pair(rank_of(a, row, job % a.queries), a.length);
  const f32 share = f32(rank + 1) / f32(a.length), expected = share * a.samples;
  const f32 margin = DEVIATIONS * (sqrt(expected * (1 - share)) + 1);
  Search search = {0, LAST_KEY, 0, rank, 0, NARROWING, 0};
#pragma unroll 1
  for (int side = -1; side <= 1; side += 2) {
    const f32 place = expected + side * margin;
    if (place < 0 || place >= a.samples) continue;
    const Search bound = narrow_shared(board, sample, a.samples, range, index_t(place), Count(margin / 8));
    if (side < 0) search.low = bound.low;
    else search.high = bound.edge;
  }
  if (threadIdx.x == 0) job_of(a, job) = {search, 0, LAST_KEY, 0};
  if (a.segments > 1) clear(tally_of(a, job));
}

// Whether the job's other blocks have all been here, so that what they wrote before can be read.
INLINE bool is_last(const Args& a, Job& job) {
  __threadfence();
  __syncthreads();
  const bool last = __syncthreads_or(threadIdx.x == 0 && (atomicAdd(&job.finished, 1u) + 1) % u32(a.segments) == 0);
  __threadfence();
  return last;
}

// Visits the keys of a row that are in range, and tallies those below it and the NaNs. Each thread queues the few that
// are in range, since a warp would otherwise take their long path for nearly every element.
template <class Visit> INLINE void filter_row(const Args& a, Board& board, const Search& search, const Bits* elements,
                                              index_t member, index_t team, Visit visit) {
  Bits *const queue = dynamic_shared<Bits>() + threadIdx.x, *end = queue;
  Key top = 0;
  Count below = 0;
  const auto take = [&](Key bits, index_t = 0) {
    const Key key = distinct_key(bits);
    top = greatest(top, key);
    below += key < search.low;
    *end = key;
    if (key >= search.low && key <= search.high) end += THREADS;
  };
  const auto drain = [&] {
#pragma unroll 1
    while (end != queue) visit(*(end -= THREADS));
  };
  if constexpr (DENSE) sweep_run<QUEUE / PACK>(elements, a.length, member, team, take, drain);
  else sweep_row<8>(a, elements, member, team, take, drain);
  atomicAdd(&board.tally[BELOW], below);
  if (top > LAST_NUMBER) atomicAdd(&board.tally[NANS], Count(1));
}

// One round on a segment of a job, or all the rounds if that is the whole row.
INLINE void search_segment(const Args& a, Board& board, Count& kept, index_t number, index_t segment) {
  const index_t row = number / a.queries, query = number % a.queries;
  Job& job = job_of(a, number);
  Search search = job.search;
  if (search.stage >= FOUND) return;
  const Bits* elements = start_of_row(a, row);
  Bits* mine = candidates(a);
  Count count = search.has_candidates ? candidate_count(a) : 0;
  const index_t member = segment * THREADS + threadIdx.x, team = a.segments * THREADS;
  const auto sweep_candidates = [&](auto visit) { sweep_run<1>(mine, count, threadIdx.x, THREADS, visit); };

  do {
    if (search.stage == CLOSING) {
      close_in(board, search, [&](auto visit) {
        if (search.has_candidates) sweep_candidates(visit);
        else sweep_row<4>(a, elements, member, team, [&](Key bits, index_t) { visit(distinct_key(bits)); });
      });
      if (a.segments > 1) {
        if (threadIdx.x == 0) atomicMax(&job.below, search.low), atomicMin(&job.above, search.high);
        if (!is_last(a, job)) return;
        search.low = *(volatile Key*)&job.below, search.high = *(volatile Key*)&job.above;
      }
      break;
    }
    if (search.has_candidates) {
      count_keys(board, search, sweep_candidates);
    } else {
      if (threadIdx.x == 0) kept = 0;
      const auto sweep = [&](auto visit) { filter_row(a, board, search, elements, member, team, visit); };
      count_keys(board, search, sweep, [&](Key key) {
        const Count slot = atomicAdd(&kept, Count(1));
        if (slot < Count(a.capacity)) mine[slot] = key;
      });
      __syncthreads();
      count = kept;
      if (threadIdx.x == 0) candidate_count(a) = count, board.tally[OVERFLOWS] = count > Count(a.capacity);
    }
    __syncthreads();
    if (a.segments > 1) {
      Count* tally = tally_of(a, number);
      each_tally([&](u32 i) {
        if (board.tally[i]) atomicAdd(&tally[i], board.tally[i]);
      });
      if (!is_last(a, job)) return;
      each_tally([&](u32 i) { board.tally[i] = *(volatile Count*)&tally[i]; });
      clear(tally);
      __syncthreads();
    }
    if (a.propagates && board.tally[NANS]) search.stage = HAS_NAN;
    else search = advance(board, search, !search.has_candidates && !board.tally[OVERFLOWS]);
  } while (a.segments == 1 && search.stage < FOUND);

  if (threadIdx.x) return;
  job.search = search;
  if (search.stage == HAS_NAN) store_nan(a, row, query);
  if (search.stage == FOUND) store_found(a, row, query, search);
}

// Blocks that run together read the same part of a row, or of rows that interleave. Where there are more jobs than
// blocks they take turns, which bounds the room for candidates.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT) search_round(const Args a) {
  __shared__ Board board;
  __shared__ Count kept;
  const index_t jobs = a.rows * a.queries;
#pragma unroll 1
  for (index_t turn = blockIdx.x; turn < jobs * a.segments; turn += gridDim.x) {
    search_segment(a, board, kept, turn % jobs, turn / jobs);
    __syncthreads();
  }
}
