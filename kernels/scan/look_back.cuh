// A scan of long rows in one pass: each tile has a block, which learns the total of the earlier tiles from theirs.
//
// Totals are *posted* on three levels: that of each tile, that of each 32 tiles, and for each 1,024 that of the whole row
// up to their end. A tile combines a fixed set of them in a fixed order, so timing changes no bit. Blocks take tiles in
// the order of an atomic counter, and a tile waits only for earlier ones, whose blocks are therefore running.
//
// This is a part of scan.cuh. `p.posts` has the counter and then `p.pitch` posts for each line.
#pragma once
#define EVICT_FIRST 0
#include "fused/read_once.cuh"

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

// Four blocks on a multiprocessor keep memory busy while some of them wait.
extern "C" __global__ void __launch_bounds__(THREADS, 4) scan_tiles(const Args p) {
  __shared__ Running<1> shared[WARPS];
  __shared__ Wide earlier_tiles[3];
  __shared__ u32 taken;
  const u32 number = take_tile(p, taken), tile = number % u32(p.tiles);
  const index_t line = number / u32(p.tiles);
  const Team team = {1, THREADS};
  const Walk<false> walk(team, p.length, STRIDED ? p.strides[1] : 1);
  // A tile that is slow to arrive holds up all the later ones, so each is sent to the L2 cache in advance.
  const u32 later = number + p.ahead, later_tile = later % u32(p.tiles);
  if (threadIdx.x == 0 && walk.within == 1 && later < gridDim.x && later_tile && later_tile + 1 < p.tiles) {
    const Source* next = p.x + index_t(later / u32(p.tiles)) * p.strides[0] + index_t(later_tile) * walk.tile;
    prefetch(reinterpret_cast<const void*>(reinterpret_cast<u64>(next) / 16 * 16), walk.tile * sizeof(Source));
  }
  Result* to = p.y + line * (p.length + p.initial) + p.initial;
  if (p.initial && !tile && threadIdx.x == 0) to[-1] = cast<Result>(OP == PRODUCT);
  const index_t start = index_t(tile) * walk.tile;
  Vector<Source> packs[UNROLL];
  walk.load(packs, p.x + line * p.strides[0], walk.within, start);

  // Each round is finished within the warp at once, so that the block waits with only its elements in registers.
  Wide x[UNROLL][WIDTH];
  Running<1> of_warp = {neutral<Wide>()}, total = of_warp;
  EACH(u, UNROLL) {
    EACH(j, WIDTH) {
      x[u][j] = widen(cast<Result>(packs[u].at[j]));
      if (j) x[u][j] = combine(x[u][j - 1], x[u][j]);
    }
    Wide all = x[u][WIDTH - 1], earlier = of_warp.at[0];
    EACH(bit, 5) {
      const Wide other = shuffled(all, 1 << bit);
      if (threadIdx.x >> bit & 1) earlier = combine(earlier, other);
      all = combine(all, other);
    }
    EACH(j, WIDTH) x[u][j] = combine(earlier, x[u][j]);
    of_warp.at[0] = combine(of_warp.at[0], all);
  }
  const Wide in_tile = scan_warps(total, of_warp, team, shared).at[0];
  const Wide base = combine(look_back(p, line, tile, total.at[0], earlier_tiles), in_tile);
  EACH(u, UNROLL) {
    Vector<Result> results;
    EACH(j, WIDTH) results.at[j] = cast<Result>(combine(base, x[u][j]));
    walk.store(to, 1, start, u, results);
  }
}
