// How threads share out rows, hold them in shared memory, and merge what they find in them.
//
// The result is a dense stack of *planes* of `length` elements. A row is one plane or, if SEGMENTED, several. A plane
// is cut into `pieces`, and a *team* of up to 32 neighbouring threads, its *lanes*, takes each. A lane has up to
// `depth` *packs* of 16 bytes, aligned as in the result. If planes are RAGGED, the elements before the first pack and
// after the last go to the lanes of the first piece, one of either kind to each.
//
// A block has `row_threads` threads for each of its `block_rows` rows. A row may be spread over `row_blocks` blocks,
// which are a CLUSTER or, with SPLIT, meet only in the workspace. A thread reads back only what it fetched itself, so
// holding a row takes no barrier. The order of every sum is fixed by the geometry.
//
// Rows may instead run ACROSS memory, down the `inner` columns of each plane. A block or a cluster then takes a *strip*
// of them that is `lanes` packs wide, and `rows` counts the strips. Its `pieces` teams take the strip's lines in turn.
//
// The including source defines those constants, INPUTS (`x`, and then `g`, which is laid out like the result),
// X_ALIGNED (whether the packs of `x` are contiguous and aligned), FIXED_DEPTH (`depth` if loops over packs are to be
// unrolled, else 0), MAX_WARPS and Args.
#pragma once
#include "rows/values.cuh"
#include "warp.cuh"

#if CLUSTER > 1
#define CLUSTERED __cluster_dims__(CLUSTER, 1, 1)
#else
#define CLUSTERED
#endif

enum { BY_ROW_BLOCKS, BY_ROW_THREADS, BY_PIECES, BY_CHANNELS };
constexpr bool SPREAD = CLUSTER > 1 || SPLIT;

// Shared memory starts with the slots through which accumulators are merged, two sets that are used in turn.
struct Slot { Real room[4]; };
constexpr int SLOTS = MAX_WARPS + 8;
template <class State> INLINE State& slot(int turn, int number) {
  static_assert(sizeof(State) <= sizeof(Slot), "the planner sizes shared memory and the workspace by Slot");
  return reinterpret_cast<State&>(dynamic_shared<Slot>()[turn * SLOTS + number]);
}
template <class E> INLINE E* after_slots() { return reinterpret_cast<E*>(dynamic_shared<Slot>() + 2 * SLOTS); }

// What one thread has of its row. Columns count from the start of the plane.
struct Share {
  index_t row, plane, piece, part;  // `part` numbers the block among those of the row
  int local_row, lane;
  bool member, leads;               // whether the team has a piece, and whether this is the row's first thread
  int packs;
  index_t column, strays[2];        // of the first pack, and of the elements outside any; those are -1 if absent

  INLINE Share(const Args& a, index_t block) {
    const index_t unit = !SPREAD ? block : SPLIT ? a.extents[BY_ROW_BLOCKS].divide(block) : u32(block) / CLUSTER;
    part = SPREAD ? block - unit * a.row_blocks : 0;
    local_row = SPREAD ? 0 : a.extents[BY_ROW_THREADS].divide(threadIdx.x);
    row = SPREAD ? unit : unit * a.block_rows + local_row;
    const index_t thread = part * a.row_threads + int(threadIdx.x) - local_row * a.row_threads;
    const index_t team = thread >> a.lane_bits, segment = SEGMENTED ? a.extents[BY_PIECES].divide(team) : 0;
    lane = thread & (a.lanes - 1);
#if ACROSS
    plane = row / a.strips, piece = team, leads = false;
    column = (((row - plane * a.strips) << a.lane_bits) + lane) * WIDTH;
    member = column < a.inner;
    packs = member ? (a.lines - piece + a.pieces - 1) / a.pieces : 0;
    column += packs ? piece * a.inner : 0;
#else
    piece = team - segment * a.pieces;
    member = SEGMENTED ? segment < a.segments : true;
    leads = thread == 0;
    plane = SEGMENTED ? row * a.row_step + segment * a.segment_step : row;

    index_t head = RAGGED ? (0u - u32(plane) * u32(a.length)) % WIDTH : 0;
    head = RAGGED && head > a.length ? a.length : head;
    const index_t whole = u64(a.length - head) / WIDTH, first = (piece * a.depth << a.lane_bits) + lane;
    const index_t left = (whole - first + a.lanes - 1) >> a.lane_bits, tail = head + whole * WIDTH + lane;
    packs = !member ? 0 : left < a.depth ? left : a.depth;
    column = head + first * WIDTH;
    strays[0] = member && piece == 0 && lane < head ? lane : -1;
    strays[1] = member && piece == 0 && tail < a.length ? tail : -1;
#endif
  }

  // The planes form a grid of samples by channels.
  INLINE index_t sample(const Args& a) const { return a.extents[BY_CHANNELS].divide(plane); }
  INLINE index_t channel(const Args& a) const { return plane - sample(a) * a.channels; }
};

// A warp keeps the packs of one input and one step side by side, so that they fall in different banks.
constexpr int INPUT_PITCH = 32 * WIDTH, STEP_PITCH = INPUTS * INPUT_PITCH;

// N neighbouring elements that a thread holds. `index` numbers the first among the thread's, given FIXED_DEPTH.
template <int COUNT> struct Spot {
  static constexpr int N = COUNT;
  T* held;
  index_t column;
  int index;
  INLINE Values<N> input(int number) const { return read<N>(held + number * INPUT_PITCH); }
};

// A thread's share of the inputs, in one of the `stages` of shared memory.
struct Held {
  const Args& a;
  const Share& share;
  bool exists;
  T* start;

  INLINE Held(const Args& a, const Share& share, int stage = 0, int stages = 1)
      : a(a), share(share), exists(share.row < a.rows) {
    const int steps = (FIXED_DEPTH ? FIXED_DEPTH : int(a.depth)) + RAGGED;
    const u32 step = (threadIdx.x / 32 * stages + stage) * steps;
    start = after_slots<T>() + computed_once(step * STEP_PITCH + threadIdx.x % 32 * WIDTH);
  }

  template <int UNROLL = 1, class Visit> INLINE void each_pack(Visit visit) const {
    const int packs = exists ? share.packs : 0;
    Spot<WIDTH> spot = {start + RAGGED * STEP_PITCH, share.column, 0};
    const auto step = [&] {
      visit(spot);
      spot.held += STEP_PITCH, spot.column += a.pack_step, spot.index += WIDTH;
    };
    if constexpr (FIXED_DEPTH > 0) {
      EACH(k, FIXED_DEPTH) {
        if (k >= packs) break;
        step();
      }
    } else {
#pragma unroll UNROLL
      for (int k = 0; k < packs; k++) step();
    }
  }

  template <class Visit> INLINE void each_stray(Visit visit) const {
    if constexpr (RAGGED) {
      EACH(end, 2) {
        if (exists && share.strays[end] >= 0) visit(Spot<1>{start + end, share.strays[end], FIXED_DEPTH * WIDTH + end});
      }
    }
  }

  template <class Visit> INLINE void each(Visit visit) const { each_pack(visit), each_stray(visit); }

  // The plane in an array that is laid out like the result.
  template <class E> INLINE E* plane_of(E* array) const { return array + (exists ? share.plane * a.length : 0); }

  // Starts one batch of copies.
  INLINE void fetch() const {
    const T* x = a.x + (exists ? share.sample(a) * a.strides[0] + share.channel(a) * a.strides[1] : 0);
#if INPUTS > 1
    const T* g = plane_of(a.g);
#endif
    each_pack([&](auto spot) {
      if constexpr (X_ALIGNED) start_copy(spot.held, x + spot.column);
#if INPUTS > 1
      start_copy(spot.held + INPUT_PITCH, g + spot.column);
#endif
    });
    close_copies();
    // All the loads come before the first store, which waits for its own.
    T strays[2][INPUTS] = {};
    each_stray([&](auto spot) {
      strays[spot.index % 2][0] = x[spot.column * a.strides[2]];
#if INPUTS > 1
      strays[spot.index % 2][1] = g[spot.column];
#endif
    });
    if constexpr (!X_ALIGNED) {
      each_pack<4>([&](auto spot) {
        Chunk<T> chunk;
        EACH(j, WIDTH) chunk.at[j] = x[(spot.column + j) * a.strides[2]];
        *reinterpret_cast<Words<16>*>(spot.held) = chunk.words;
      });
    }
    each_stray([&](auto spot) { EACH(i, INPUTS) spot.held[i * INPUT_PITCH] = strays[spot.index % 2][i]; });
  }
};

// Gives each thread the merged states of `count` slots from `first`; `span` is the next power of two.
template <class State> INLINE State merged_slots(int turn, int first, int count, int span) {
  const int number = threadIdx.x & (span - 1);
  State state;
  state.clear();
  if (number < count) state = slot<State>(turn, first + number);
  merge_in_warp(state, span);
  return state;
}

// A block may touch another's shared memory only once that has started. Call these two in order before `over_row`.
INLINE void announce_block() {
#if CLUSTER > 1
  cluster_arrive<false>();
#endif
}
INLINE void await_blocks() {
#if CLUSTER > 1
  cluster_wait();
#endif
}

// Gives each thread the merged state of its row, or with SPLIT of its block. Successive calls must alternate `turn`.
template <class State> INLINE State over_row(const Args& a, const Share& share, State state, int turn = 0) {
  merge_in_warp(state, a.row_threads);
  if (a.row_threads > 32) {
    if (threadIdx.x % 32 == 0) slot<State>(turn, threadIdx.x / 32) = state;
    __syncthreads();
    const int warps = u32(a.row_threads) / 32;
    state = merged_slots<State>(turn, share.local_row * warps, warps, a.warp_span);
  }
#if CLUSTER > 1
  // Each block writes to the others and reads only its own slots, so that none has to outlive another.
  State* const own = &slot<State>(turn, MAX_WARPS + share.part);
  if (threadIdx.x < CLUSTER) *static_cast<State*>(in_block(own, threadIdx.x)) = state;
  cluster_arrive<true>();
  cluster_wait();
  state = merged_slots<State>(turn, MAX_WARPS, CLUSTER, CLUSTER);
#endif
  return state;
}

#if ACROSS
template <class State> struct Strip { State at[WIDTH]; };

// The table follows the inputs. It has a line for each warp and then for each block, with a state for each row.
template <class State> INLINE Strip<State> over_row(const Args& a, const Share& share, Strip<State> own) {
#pragma unroll 1
  for (u32 distance = a.lanes; distance < 32; distance *= 2) {
    EACH(j, WIDTH) own.at[j].merge(shuffled(own.at[j], distance));
  }
  const int warps = blockDim.x / 32, rows = a.lanes * WIDTH, row = threadIdx.x;
  State* const table = reinterpret_cast<State*>(after_slots<T>() + warps * a.depth * STEP_PITCH);
  if (threadIdx.x % 32 < a.lanes) {
    EACH(j, WIDTH) table[threadIdx.x / 32 * rows + j * a.lanes + share.lane] = own.at[j];
  }
  __syncthreads();
  const auto merge_lines = [&](int first, int count) {
    State state = table[first * rows + row];
#pragma unroll 1
    for (int line = first + 1; line < first + count; line++) state.merge(table[line * rows + row]);
    table[row] = state;
  };
  if (row < rows) merge_lines(0, warps);
#if CLUSTER > 1
  if (row < rows) {
    EACH(rank, CLUSTER) *static_cast<State*>(in_block(table + (warps + share.part) * rows + row, rank)) = table[row];
  }
  cluster_arrive<true>();
  cluster_wait();
  if (row < rows) merge_lines(warps, CLUSTER);
#endif
  __syncthreads();
  EACH(j, WIDTH) own.at[j] = table[j * a.lanes + share.lane];
  return own;
}
#endif
