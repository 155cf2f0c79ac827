// An accumulating scatter with atomics. At each point of an iteration space, a value is combined with the element that
// an index picks. An index out of range changes nothing, and is reported in `fault` unless DROP is set.
//
// With PRIVATE a block first combines in shared memory, where it has `copies` slots for each of `bins` elements.
// Neighbouring lanes use neighbouring copies, so that a popular bin is not a busy address. With COUNTS every value is
// the same integer, and the slots count in 32 bits, the only addition that shared memory does in one instruction.
//
// The including source defines OP, PRIVATE, COUNTS, UNIFORM (there is one value), DROP, THREADS, UNROLL, SLOTS,
// T, Slot, Value, Index and Args. WIDTH is above one only for one contiguous axis, along which `indexed` stands still.
#include "combine.cuh"
#include "gather_scatter/picks.cuh"

// Calls `take(offset, value)` for each of this thread's points.
template <class Take> INLINE void for_each_pick(const Args& a, Take take) {
  const Value only = UNIFORM ? *a.plain : Value();
  const index_t leap = index_t(gridDim.x) * (THREADS * UNROLL);
  for (index_t first = index_t(blockIdx.x) * (THREADS * UNROLL) + index_t(threadIdx.x); first < a.count; first += leap) {
    Point at[UNROLL];
    Vector<Index> indices[UNROLL];
    Vector<Value> values[UNROLL];
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
      if (first + u * THREADS >= a.count) break;
      at[u].locate<0, RANK>(first + u * THREADS, a.extents, a.packed_length);
      load_vector(indices[u], a.index + position(at[u], a.index_strides), {0, at[u].count});
      if (!UNIFORM) load_vector(values[u], a.plain + position(at[u], a.plain_strides), {0, at[u].count});
    }
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
      if (first + u * THREADS >= a.count) break;
      const index_t origin = position(at[u], a.indexed_strides);
#pragma unroll
      for (int j = 0; j < WIDTH; j++) {
        if (j >= at[u].count) break;
        const u64 k = from_front(indices[u].at[j], a.length);
        if (k < u64(a.length)) take(origin + index_t(k) * a.step, cast<T>(UNIFORM ? only : values[u].at[j]));
        else if (!DROP) *a.fault = {i64(indices[u].at[j]), 1};
      }
    }
  }
}

extern "C" __global__ void __launch_bounds__(THREADS) accumulate(const Args a) {
#if PRIVATE
  __shared__ Slot slots[SLOTS];
  const int bins = a.bins, copies = a.copies, lowest = a.lowest, copy = threadIdx.x & copies - 1;
  for (int i = threadIdx.x; i < bins * copies; i += THREADS) slots[i] = neutral<Slot>();
  __syncthreads();
#if COUNTS
  for_each_pick(a, [&](int offset, T) { atomicAdd(&slots[(offset - lowest) * copies + copy], 1u); });
#else
  // Repeats of one bin are combined in a register, since a swap that is contended must be tried again.
  int held = -1;
  T total = neutral<T>();
  for_each_pick(a, [&](int offset, T x) {
    const int slot = (offset - lowest) * copies + copy;
    if (slot != held && held >= 0) combine_atomically(&slots[held], total);
    total = slot == held ? combined(total, x) : x;
    held = slot;
  });
  if (held >= 0) combine_atomically(&slots[held], total);
#endif
  __syncthreads();
  for (int bin = threadIdx.x; bin < bins; bin += THREADS) {
    Slot all = neutral<Slot>();
    // Each lane starts at another copy, and so in another bank.
    for (int c = 0; c < copies; c++) all = combined(all, slots[bin * copies + (c + copy & copies - 1)]);
    // This also leaves alone the gaps of a strided array.
    if (is_neutral(all)) continue;
#if COUNTS
    combine_atomically(a.indexed + (lowest + bin), times(T(all), cast<T>(*a.plain)));
#else
    combine_atomically(a.indexed + (lowest + bin), all);
#endif
  }
#else
  for_each_pick(a, [&](index_t offset, T x) { combine_atomically(a.indexed + offset, x); });
#endif
}
