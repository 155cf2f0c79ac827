// The kernel of an op of rows/rows.cuh that only summarizes. A block takes a whole row, BATCH packs for each thread at a
// time, through registers. Its threads merge once for the row, however long that is, and the row may start anywhere.
//
// The including header defines Op, `row_start` and `over_block`, and the source THREADS and RESIDENT.
#pragma once
#include "rows/team.cuh"

// These two offer what `summarize` uses of Held.
struct Batch {
  const Args& a;
  index_t column, left;  // of the first pack, and how many packs the row has from there on
  mutable Chunk<T> packs[BATCH];

  template <class Visit> INLINE void each_pack(Visit visit) const {
    EACH(k, BATCH) {
      if (k == 0 || k * THREADS < left) visit(Spot<WIDTH>{packs[k].at, column + k * THREADS * WIDTH, 0});
    }
  }
  template <class Visit> INLINE void each_stray(Visit) const {}
  template <class Visit> INLINE void each(Visit visit) const { each_pack(visit); }
};

struct Stray {
  const Args& a;
  index_t column;
  mutable T x;

  template <class Visit> INLINE void each_pack(Visit) const {}
  template <class Visit> INLINE void each_stray(Visit visit) const { visit(Spot<1>{&x, column, 0}); }
  template <class Visit> INLINE void each(Visit visit) const { each_stray(visit); }
};

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT) stream_rows(const Args a) {
  const index_t thread = threadIdx.x;
  const T* const x = row_start(a, blockIdx.x);
  index_t head = RAGGED ? (0 - u64(x)) % 16 / sizeof(T) : 0;
  head = head < a.length ? head : a.length;
  const index_t whole = u64(a.length - head) / WIDTH;
  Stray stray = {a, thread < head ? thread : whole * WIDTH + thread};
  if (RAGGED && stray.column < a.length) stray.x = x[stray.column];

  Op::State state;
  state.clear();
#pragma unroll 1
  for (index_t pack = thread; pack < whole; pack += BATCH * THREADS) {
    const Batch batch = {a, head + pack * WIDTH, whole - pack};
    batch.each_pack([&](auto spot) {
      *reinterpret_cast<Words<16>*>(spot.held) = *reinterpret_cast<const Words<16>*>(x + spot.column);
    });
    state.merge(Op::summarize(batch));
  }
  if (RAGGED && stray.column < a.length) state.merge(Op::summarize(stray));
  state = over_block(state, 0);
  if (thread == 0) Op::conclude(a, blockIdx.x, state);
}
