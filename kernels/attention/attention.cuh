// Attention and its gradients, tile by tile, with no score in global memory and no atomics.
//
// The source chooses one pass: FORWARD; else the gradient of the queries; or if BY_KEY, and after that one, those of
// the keys (FOR_KEYS) and the values (FOR_VALUES). DEPTH and BREADTH are the padded widths of keys and values.
// Each pass streams two arrays. With one tile for each, it fetches either while it multiplies by the other.
//
// Where tiles are too few to fill the GPU, `splits` blocks share the streamed rows, and `conclude` joins their sums.
#include "attention/scores.cuh"

// A positive scale does not change which score is greatest, so the forward pass can leave it to the exponent.
constexpr bool SCALED = !FORWARD || ADDITIVE || SLOPES || !POSITIVE_SCALE;

// A block's head and first row. The heads go in bands that fit in the cache, and in each the longest tiles start first.
struct Place {
  index_t head, own;
  INLINE Place(const Args& p) {
    const index_t block = blockIdx.x / CLUSTER, first = block / (p.band * p.tiles) * p.band, rest = block - first * p.tiles;
    const index_t heads = least(p.band, p.owners - first), tile = rest / heads;
    head = first + rest % heads, own = (BY_KEY ? tile : p.tiles - 1 - tile) * OWN;
  }
};

INLINE Head key_head_of(const Args& p, Head head) { return Head(head.sample, head.head / p.group, p.heads / p.group); }

// How many keys the tile of queries from `own` can see.
INLINE index_t keys_seen(const Args& p, index_t own) {
  return p.causal ? least(p.keys, least(own + OWN, p.queries)) : p.keys;
}

// The number of a row among the partial sums of all the splits.
INLINE index_t partial_row(const Args& p, index_t split, Head head, index_t row) {
  return (split * p.owners + head.number) * (BY_KEY ? p.keys : p.queries) + row;
}

// Each pass fetches some of these.
#define FETCH(tile, array, head, first, count, length) \
  (tile).fetch((head).row(p.array, p.array##_strides, first), p.array##_strides[2], p.count - (first), p.length)

#if FORWARD
#include "attention/forward.cuh"
#else
#include "attention/backward.cuh"
#endif

static_assert(sizeof(Shared) <= SHARED_BYTES, "the plan must reserve all the tiles");

#if CLUSTER > 1
#define CLUSTERED __cluster_dims__(CLUSTER, 1, 1)
#else
#define CLUSTERED
#endif

extern "C" __global__ void CLUSTERED __launch_bounds__(THREADS, RESIDENT) attend(const Args p) {
  const Place place(p);
  u8* const memory = dynamic_shared<u8>();
  const u32 start = WARP_GROUPS ? -shared_address(memory) % 1024 : BY_WARP ? threadIdx.x / 32 * SHARED_BYTES : 0;
  run_pass(p, *reinterpret_cast<Shared*>(memory + start), place.head, place.own);
}
