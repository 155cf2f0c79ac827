// How a tile of a row learns the total of the tiles before it, while they are being scanned by other blocks.
//
// Totals are *posted* on three levels: that of each tile, that of each 32 tiles, and for each 1,024 that of the whole row
// up to their end. A tile combines a fixed set of them in a fixed order, so timing changes no bit. Blocks take tiles in
// the order of an atomic counter, and a tile waits only for earlier ones, whose blocks are therefore running.
//
// This is a part of scan.cuh. `p.posts` has the counter and then `p.pitch` posts for each line.
#pragma once

// Each word has four bytes of a total and says itself that they have arrived, so no fence is needed.
struct Post {
  static constexpr int PARTS = (sizeof(Wide) + 3) / 4;
  union Parts { Wide total; u32 at[PARTS]; };
  volatile u64 words[PARTS];

  INLINE void send(Wide total) {
    Parts parts = {total};
    EACH(w, PARTS) words[w] = u64(1) << 32 | parts.at[w];
  }
  INLINE Wide receive() const {
    Parts parts;
    for (u32 arrived = 0; !arrived;) {
      u64 seen[PARTS];
      EACH(w, PARTS) seen[w] = words[w];
      arrived = 1;
      EACH(w, PARTS) arrived &= seen[w] >> 32, parts.at[w] = seen[w];
    }
    return parts.total;
  }
};

extern "C" __global__ void __launch_bounds__(THREADS) clear_posts(const Args p) {
  const index_t word = index_t(blockIdx.x) * THREADS + index_t(threadIdx.x);
  if (word <= p.lines * p.pitch * Post::PARTS) p.posts[word] = 0;
}

// The number of this block's tile among those of all the rows. `taken` is shared.
INLINE u32 take_tile(const Args& p, u32& taken) {
  if (threadIdx.x == 0) taken = atomicAdd(p.posts, u64(1));
  __syncthreads();
  return taken;
}

// Posts the `total` of a tile, and returns that of the earlier ones. A warp reads each level into shared `earlier`.
INLINE Wide look_back(const Args& p, index_t line, u32 tile, Wide total, Wide (&earlier)[3]) {
  Post* const tiles = reinterpret_cast<Post*>(p.posts + 1) + line * p.pitch;
  Post *const groups = tiles + p.tiles, *const carries = groups + p.tiles / 32;
  const u32 level = threadIdx.x / 32, lane = threadIdx.x % 32;
  if (threadIdx.x == 0) tiles[tile].send(total);
  if (level < 2) {
    const u32 own = level ? tile / 32 : tile;
    Running<1> sum = {lane < own % 32 ? (level ? groups : tiles)[own - own % 32 + lane].receive() : neutral<Wide>()};
    __syncwarp();
    scan_warp(sum, Team{1, 32});
    if (lane == 0) earlier[level] = sum.at[0];
    if (threadIdx.x == 0 && tile % 32 == 31) groups[tile / 32].send(combine(sum.at[0], total));
  } else if (threadIdx.x == 64) {
    earlier[2] = tile < 1024 ? neutral<Wide>() : carries[tile / 1024 - 1].receive();
  }
  __syncthreads();
  const Wide near = combine(earlier[1], earlier[0]);
  if (threadIdx.x == 0 && tile % 1024 == 1023) carries[tile / 1024].send(combine(earlier[2], combine(near, total)));
  return combine(earlier[2], near);
}
