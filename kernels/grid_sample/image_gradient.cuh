// The gradient of grid_sample for its images.
//
// Without LISTS, `clear` zeroes the totals and `scatter` adds every tap of every channel to them atomically. With LISTS
// that cost is paid once for all channels: `clear` zeroes a count for each pixel, `enlist` enters each tap in its
// pixel's list, and `collect` gathers the cotangents by those lists. Only the taps that find a list full are left to
// `scatter`, and only the totals of their pixels are touched.
//
// The totals are the result itself where T is Real. Otherwise they are in the workspace, and `collect` rounds them.
#define OP ADD
#include "combine.cuh"
#include "grid_sample/sampling.cuh"

// The tilings.
enum { SCATTER, COLLECT, ENLIST };

// The point is as wide as the weight, so that loading an entry reads no padding that was never stored.
struct __align__(2 * sizeof(Real)) Listed {
  Unsigned<sizeof(Real)>::Type point;
  Real weight;
};

// The workspace has totals, lists[slot][pixel], a count for each pixel, and for each point a mask of the taps left
// over.
template <class Part> INLINE Part* part(const Args& a, index_t start) {
  return reinterpret_cast<Part*>(a.workspace + 16 * i64(start));
}

INLINE Real* totals_of(const Args& a) {
  return is_same<T, Real> ? reinterpret_cast<Real*>(a.result) : part<Real>(a, 0);
}

extern "C" __global__ void __launch_bounds__(THREADS) clear(const Args a) {
  u32* const words = LISTS ? part<u32>(a, a.counts) : reinterpret_cast<u32*>(totals_of(a));
  const i64 count = LISTS ? i64(a.all_pixels) : i64(a.all_pixels) * a.channels * (sizeof(Real) / 4);
  const i64 first = (i64(blockIdx.x) * THREADS + threadIdx.x) * 4;
  if (first + 4 <= count) *reinterpret_cast<Words<16>*>(words + first) = {};
  else
    for (i64 i = first; i < count; i++) words[i] = 0;
}

extern "C" __global__ void __launch_bounds__(THREADS) enlist(const Args a) {
  const Place place(a, ENLIST);
  if (!LISTS || !place.exists) return;
  const Footprint footprint(a, place.image, place.row, place.column);
  const auto pixel = [&](int tap) { return place.image * a.pixels + footprint.offset(tap, a.pixel_strides); };
  const auto matters = [&](int tap) { return footprint.has(tap) && footprint.weight(tap) != 0; };
  u32 slots[TAPS], left = 0;
#pragma unroll
  for (int tap = 0; tap < TAPS; tap++)
    slots[tap] = matters(tap) ? atomicAdd(part<u32>(a, a.counts) + pixel(tap), 1u) : 0;
#pragma unroll
  for (int tap = 0; tap < TAPS; tap++) {
    if (!matters(tap)) continue;
    const Listed entry = {u32(place.flat), footprint.weight(tap)};
    if (slots[tap] < a.capacity) part<Listed>(a, a.lists)[index_t(slots[tap]) * a.all_pixels + pixel(tap)] = entry;
    else left |= 1u << tap;
    if (slots[tap] != a.capacity) continue;
    Real* const totals = totals_of(a) + (place.image * a.strides[0] + footprint.offset(tap, a.strides + 2));
#pragma unroll 1
    for (index_t channel = 0; channel < a.channels; channel++) totals[channel * a.strides[1]] = 0;
  }
  part<u32>(a, a.masks)[place.image * a.points + place.flat] = left;
}

extern "C" __global__ void __launch_bounds__(THREADS) scatter(const Args a) {
  const Place place(a, SCATTER);
  if (!place.exists) return;
  const u32 left = LISTS ? part<u32>(a, a.masks)[place.image * a.points + place.flat] : ~0u;
  if (!left) return;
  const Footprint footprint(a, place.image, place.row, place.column);
  const T* const cotangent = a.cotangent + place.sample(a);
  // Single channels, so that the atomics of neighbouring lanes meet in one sector.
  const index_t lane = threadIdx.x & place.lanes - 1, end = place.end * WIDTH;
  index_t channel = (place.first - lane) * WIDTH + lane;
  T next = channel < end ? cotangent[channel * a.sample_strides[1]] : T();
#pragma unroll 1
  for (; channel < end; channel += place.lanes) {
    const Real g = cast<Real>(next);
    if (channel + place.lanes < end) next = cotangent[(channel + place.lanes) * a.sample_strides[1]];
    Real* const totals = totals_of(a) + (place.image * a.strides[0] + channel * a.strides[1]);
#pragma unroll
    for (int tap = 0; tap < TAPS; tap++)
      if ((left >> tap & 1) && footprint.has(tap) && footprint.weight(tap) != 0 && g != 0)
        combine_atomically(totals + footprint.offset(tap, a.strides + 2), g * footprint.weight(tap));
  }
}

// A thread has at most UNROLL packs here.
extern "C" __global__ void __launch_bounds__(BOUNDS) collect(const Args a) {
  const Place place(a, COLLECT);
  const index_t pack = place.first;
  if (!place.exists || pack >= place.end) return;
  const index_t pixel = place.image * a.pixels + place.flat, origin = place.image * a.strides[0] + place.flat * a.step;
  const u32 count = LISTS ? part<u32>(a, a.counts)[pixel] : 1;
  const int listed = minimum<u32>(count, a.capacity);
  const Listed* const list = part<Listed>(a, a.lists) + pixel;
  Real sums[UNROLL][WIDTH] = {};
  Listed next = listed ? list[0] : Listed{};
#pragma unroll 1
  for (int slot = 1; slot <= listed; slot++) {
    const Listed tap = next;
    if (slot < listed) next = list[slot * a.all_pixels];
    const index_t sample = place.image * a.sample_strides[0] + i32(tap.point) * a.sample_strides[2];
    Punned<T> loaded[UNROLL];
#pragma unroll
    for (int u = 0; u < UNROLL; u++)
      loaded[u] = load_pack(element(a.cotangent, sample, place.channel(pack, u) * a.sample_strides[1]));
#pragma unroll
    for (int u = 0; u < UNROLL; u++) add_weighted(sums[u], tap.weight, loaded[u]);
  }
  if (count > a.capacity) {
#pragma unroll
    for (int u = 0; u < UNROLL; u++)
#pragma unroll
      for (int j = 0; j < WIDTH; j++)
        if (place.has(pack, u)) sums[u][j] += totals_of(a)[origin + place.channel(pack, u) * a.strides[1] + j];
  }
#pragma unroll
  for (int u = 0; u < UNROLL; u++)
    if (place.has(pack, u)) store_pack(a.result + (origin + place.channel(pack, u) * a.strides[1]), sums[u]);
}
