// A block's walk through the bins of one box, for some of the channels.
//
// With PLANAR a thread has WIDTH planes, and LANES neighbouring threads share a bin's columns, so that a warp reads
// along a row of the image. Otherwise the channels are contiguous, and a thread has a vector of WIDTH of them.
// Boxes change faster than channels from block to block, so the planes in use stay in the L2 cache.
#pragma once
#include "roi/regions.cuh"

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

// Moves a last group of planes that would be short back over the one before, whose results it then repeats.
INLINE void make_whole(const Args& a, Bin& bin) {
  if (PLANAR) bin.channel = minimum(bin.channel, a.channels - WIDTH);
}

// A thread's channels of one pixel.
INLINE void load_pixel(const Args& a, Vector<T>& to, const T* from) {
  if constexpr (PLANAR) {
#pragma unroll
    for (int j = 0; j < WIDTH; j++, from += a.strides[1]) to.at[j] = *from;
  } else {
    load_vector(to, from, {0, WIDTH});
  }
}

// Stores the first WIDTH / LANES of `values`.
template <class U> INLINE void store_bin(const Args& a, U* pooled, const Bin& bin, const Vector<U>& values) {
  U* to = pooled + bin.offset(a);
  if constexpr (PLANAR) {
#pragma unroll
    for (int j = 0; j < WIDTH / LANES; j++, to += a.pooled_strides[1]) *to = values.at[j];
  } else {
    store_vector(to, values, {0, WIDTH});
  }
}
