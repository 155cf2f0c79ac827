// A block's walk through the bins of one box, for some of the channels.
//
// With PLANAR a thread has WIDTH planes, and LANES neighbouring threads share a bin's columns, so that a warp reads
// along a row of the image. Otherwise the channels are contiguous, and a thread has a vector of WIDTH of them.
// Boxes change faster than channels from block to block, so the planes in use stay in the L2 cache.
#pragma once
#include "regions.cuh"

struct Bin {
  index_t box, channel;
  int row, column, lane;
  bool exists;

  INLINE index_t offset(const Args& a) const {
    return box * a.pooled_strides[0] + channel * a.pooled_strides[1] + row * a.pooled_strides[2] +
           column * a.pooled_strides[3];
  }
};

INLINE index_t own_box(const Args& a) { return blockIdx.x % u32(a.count); }

// Whole warps call `take`, some of their lanes for bins that do not exist.
template <class Take> INLINE void for_each_bin(const Args& a, Take take) {
  const index_t box = own_box(a), first_channel = index_t(blockIdx.x / u32(a.count)) * a.block_channels;
  const int lane = threadIdx.x % 32;
  for (index_t item = blockIdx.y * THREADS + threadIdx.x; item - lane < a.items; item += gridDim.y * THREADS) {
    Point at;
    at.locate<0, 3>(u32(item) / LANES, a.extents, 0);
    const index_t channel = first_channel + at.i[PACKED_AXIS];
    const int row = at.i[PLANAR], column = at.i[PLANAR + 1];
    take(Bin{box, channel, row, column, lane % LANES, item < a.items && column < a.bin_columns && channel < a.channels});
  }
}

// A thread's channels in one image. Those past the last repeat it.
struct Planes {
  const T* starts[PLANAR ? WIDTH : 1];

  INLINE Planes(const Args& a, const T* image, index_t channel) {
#pragma unroll
    for (int j = 0; j < (PLANAR ? WIDTH : 1); j++) starts[j] = image + minimum(channel + j, a.channels - 1) * a.strides[1];
  }
  INLINE void load(Vector<T>& to, index_t offset) const {
    if constexpr (PLANAR) {
#pragma unroll
      for (int j = 0; j < WIDTH; j++) to.at[j] = starts[j][offset];
    } else {
      load_vector(to, starts[0] + offset, {0, WIDTH});
    }
  }
};

template <class U> INLINE void store_bin(const Args& a, U* pooled, const Bin& bin, const Vector<U>& values) {
  if constexpr (PLANAR) store_strided(pooled + bin.offset(a), a.pooled_strides[1], values, {0, a.channels - bin.channel});
  else store_vector(pooled + bin.offset(a), values, {0, WIDTH});
}
