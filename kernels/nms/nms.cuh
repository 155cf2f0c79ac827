// Non-maximum suppression, a panel of PANEL boxes at a time in the order of their scores, with a thread for each.
//
// In one launch all blocks test the panel against its own boxes and against those kept so far, and the block that
// finishes last decides. No block waits for another, suppressed boxes cost nothing later, and the memory is linear.
// The including source defines PANEL, GROUPED, Real, Coordinate, Group and Args.
#include "warp.cuh"

constexpr int WORDS = PANEL / 32;
static_assert(WORDS <= 32, "a warp counts the kept boxes with a lane for each word");

struct __align__(16) Box { Real left, top, right, bottom; };

// The boxes follow this in order, and then their groups. Those that are kept move up to the front.
struct __align__(16) Workspace {
  // Bit j of [w][t] says that box t of the panel overlaps box 32 w + j.
  u32 overlaps[WORDS][PANEL];
  // Whether a box of the panel overlaps one that an earlier panel has kept.
  u32 beaten[PANEL];
  u32 arrived;
};

INLINE Box* boxes_of(const Args& a) { return reinterpret_cast<Box*>(static_cast<Workspace*>(a.workspace) + 1); }
INLINE Group* groups_of(const Args& a) { return reinterpret_cast<Group*>(boxes_of(a) + a.count); }
INLINE Real area_of(const Box& box) { return (box.right - box.left) * (box.bottom - box.top); }
// What another block of this launch wrote, so it must not come from the L1 cache.
INLINE u32 fresh(const u32& word) { return *static_cast<const volatile u32*>(&word); }

extern "C" __global__ void __launch_bounds__(PANEL) arrange_boxes(const Args a) {
  const index_t i = index_t(blockIdx.x) * PANEL + index_t(threadIdx.x);
  Workspace& shared = *static_cast<Workspace*>(a.workspace);
  if (i < PANEL) shared.beaten[i] = 0;
  if (i == 0) shared.arrived = 0, a.kept[a.count] = 0;
  if (i >= a.count) return;
  const index_t source = a.order[i];
  const auto coordinate = [&](int j) { return cast<Real>(a.boxes[source * a.box_strides[0] + j * a.box_strides[1]]); };
  boxes_of(a)[i] = {coordinate(0), coordinate(1), coordinate(2), coordinate(3)};
#if GROUPED
  groups_of(a)[i] = a.groups[source * a.group_stride];
#endif
}

// A bit for each of the `count` boxes from `first`, at most 32, that overlaps `mine` too much. The block takes part.
static INLINE u32 overlapping(const Args& a, const Box& mine, Group group, index_t first, int count, bool wanted) {
  __shared__ Box rivals[32];
  __shared__ Real areas[32];
  __shared__ Group groups[32];
  __syncthreads();
  if (threadIdx.x < 32) {
    const index_t i = first + minimum(int(threadIdx.x), count - 1);
    const Box box = boxes_of(a)[i];
    rivals[threadIdx.x] = box, areas[threadIdx.x] = area_of(box);
    if (GROUPED) groups[threadIdx.x] = groups_of(a)[i];
  }
  __syncthreads();
  if (!wanted) return 0;
  const Real area = area_of(mine), least = fmax(a.threshold, Real(0));
  const auto measure = [&](int j, Real& both, Real& either) {
    const Box other = rivals[j];
    const Real width = fmax(fmin(mine.right, other.right) - fmax(mine.left, other.left), Real(0));
    both = width * fmax(fmin(mine.bottom, other.bottom) - fmax(mine.top, other.top), Real(0));
    either = areas[j] + area - both;
  };
  Real both, either;
  // Rounding is monotonic, so the product rules out no pair that the quotient would let through.
  u32 close = 0, bits = 0;
#pragma unroll
  for (int j = 0; j < 32; j++) {
    measure(j, both, either);
    if (both >= least * either) close |= 1u << j;
  }
  for (; close; close &= close - 1) {
    const int j = __popc(~close & (close - 1));
    if (GROUPED && groups[j] != group) continue;
    measure(j, both, either);
    if (j < count && both / either > a.threshold) bits |= 1u << j;
  }
  return bits;
}

// Whether every other block has got here, and what they wrote can be read.
INLINE bool is_last_block(u32* arrived) {
  bool last = false;
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    last = atomicAdd(arrived, 1u) == gridDim.x - 1;
    __threadfence();
  }
  return __syncthreads_or(last);
}

// Sets `kept` to a bit for each box of the panel that no earlier kept box overlaps.
//
// That rule has one fixed point. All boxes apply it at once until nothing changes, which takes as many rounds as the
// longest chain of suppressions has links. A warp settles its own word in each round, so WORDS + 1 always suffice.
INLINE void decide(const Workspace& shared, bool exists, u32* kept) {
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  u32 earlier[WORDS - 1];
#pragma unroll
  for (int w = 0; w < WORDS - 1; w++) earlier[w] = exists && w < warp ? fresh(shared.overlaps[w][threadIdx.x]) : 0;
  const u32 near = exists ? fresh(shared.overlaps[warp][threadIdx.x]) & ((1u << lane) - 1) : 0;
  const bool alive = exists && !fresh(shared.beaten[threadIdx.x]);
  u32 word = __ballot_sync(~0u, alive), before;
  do {
    if (lane == 0) kept[warp] = word;
    __syncthreads();
    u32 hits = !alive;
#pragma unroll
    for (int w = 0; w < WORDS - 1; w++) hits |= earlier[w] & kept[w];
    before = word;
    for (u32 next; (next = __ballot_sync(~0u, !(hits | (near & word)))) != word;) word = next;
  } while (__syncthreads_or(word != before));
}

extern "C" __global__ void __launch_bounds__(PANEL) suppress_panel(const Args a) {
  __shared__ __align__(16) u32 kept[WORDS];
  Workspace& shared = *static_cast<Workspace*>(a.workspace);
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  const index_t start = a.start, total = a.kept[a.count];
  const int length = minimum(a.count - start, index_t(PANEL)), own_words = (length + 31) / 32;
  const bool exists = threadIdx.x < length;
  const index_t own = start + minimum(int(threadIdx.x), length - 1);
  const Box mine = boxes_of(a)[own];
  const Group group = GROUPED ? groups_of(a)[own] : Group();

  bool beaten = false;
#pragma unroll 1
  for (index_t unit = blockIdx.x; unit < own_words + (total + 31) / 32; unit += gridDim.x) {
    const bool inside = unit < own_words;
    const index_t first = inside ? start + 32 * unit : 32 * (unit - own_words);
    const int count = minimum((inside ? start + length : total) - first, index_t(32));
    const bool wanted = exists && (inside ? unit <= warp : !beaten);
    const u32 bits = overlapping(a, mine, group, first, count, wanted);
    if (inside && wanted) shared.overlaps[unit][threadIdx.x] = bits;
    beaten |= !inside && bits;
  }
  if (beaten) shared.beaten[threadIdx.x] = 1;
  if (!is_last_block(&shared.arrived)) return;

  const i64 source = a.order[own];
  decide(shared, exists, kept);
  const int in_word = lane < WORDS ? __popc(kept[lane]) : 0;
  int added, before;
  sum_before_lane(in_word, added), sum_before_lane(lane < warp ? in_word : 0, before);
  if (kept[warp] >> lane & 1) {
    const index_t place = total + before + __popc(kept[warp] & ((1u << lane) - 1));
    a.kept[place] = source, boxes_of(a)[place] = mine;
    if (GROUPED) groups_of(a)[place] = group;
  }
  shared.beaten[threadIdx.x] = 0;
  if (threadIdx.x == 0) shared.arrived = 0, a.kept[a.count] = total + added;
}
