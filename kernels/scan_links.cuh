// How the tiles of one long row, each in a block of its own, learn the total of all the tiles before them.
//
// The totals form a tree in which a node has FAN children. Each block publishes its tile's total, and the last block
// under a node publishes that node's. A block adds up the earlier siblings of each of its ancestors, so the order of
// the arithmetic depends on its place alone, and it never waits at the end of a long chain. Blocks take their tiles in
// the order in which they start, so those that it waits for are running.
#pragma once

constexpr int FAN_BITS = 5, FAN = 1 << FAN_BITS, LINK_WORDS = (sizeof(Wide) + 3) / 4;

// A node's total. Each word has 32 of its bits and a bit that says so, which arrive together without a fence.
struct Link {
  volatile u64 words[LINK_WORDS];
  union Parts { Wide total; u32 at[LINK_WORDS]; };

  INLINE void publish(Wide total) {
    const Parts parts = {total};
    EACH(w, LINK_WORDS) words[w] = u64(1) << 32 | parts.at[w];
  }
  INLINE Wide await() const {
    Parts parts;
    for (bool ready = false; !ready;) {
      ready = true;
      EACH(w, LINK_WORDS) {
        const u64 word = words[w];
        parts.at[w] = word, ready &= word >> 32 != 0;
      }
    }
    return parts.total;
  }
};

// The workspace starts with the number of blocks that have started.
extern "C" __global__ void __launch_bounds__(THREADS) clear_links(const Args p) {
  const index_t word = index_t(blockIdx.x) * THREADS + threadIdx.x;
  if (word <= p.lines * p.pitch * LINK_WORDS) p.links[word] = 0;
}

__shared__ u32 block_turn;
__shared__ Wide level_totals[WARPS - 1];

struct Tile {
  index_t line, number, count;
  Link* links;

  INLINE Tile(const Args& p) : count(p.carries + 1) {
    if (threadIdx.x == 0) block_turn = atomicAdd(reinterpret_cast<u32*>(p.links), 1u);
    __syncthreads();
    line = block_turn / u32(count), number = block_turn % u32(count);
    links = reinterpret_cast<Link*>(p.links + 1) + line * p.pitch;
  }

  // This tile's ancestor, so many levels up: its number on that level, and its link.
  INLINE index_t place(int level) const { return u64(number) >> FAN_BITS * level; }
  INLINE Link* ancestor(int level) const {
    Link* first = links;
    for (int below = 0; below < level; below++) first += count >> FAN_BITS * below;
    return first + place(level);
  }

  // The total of that ancestor's earlier siblings, by a whole warp.
  INLINE Wide siblings(int level) const {
    const int earlier = place(level) % FAN, lane = threadIdx.x % 32;
    Wide total = lane < earlier ? ancestor(level)[lane - earlier].await() : neutral<Wide>();
#pragma unroll 1
    for (int distance = 1; distance < FAN; distance *= 2) total = combine(total, shuffled(total, distance));
    return total;
  }

  // The total of all earlier tiles. One warp publishes, and each of the others takes a level.
  INLINE Wide operator()(Wide own) const {
    const int warp = threadIdx.x / 32;
    if (warp < WARPS - 1) {
      const Wide total = place(warp) ? siblings(warp) : neutral<Wide>();
      if (threadIdx.x % 32 == 0) level_totals[warp] = total;
    } else {
      for (int level = 0;; own = combine(siblings(level++), own)) {
        if (threadIdx.x % 32 == 0) ancestor(level)->publish(own);
        if (place(level) % FAN != FAN - 1) break;
      }
    }
    __syncthreads();
    Wide total = level_totals[0];
#pragma unroll 1
    for (int level = 1; place(level); level++) total = combine(level_totals[level], total);
    return total;
  }
};
