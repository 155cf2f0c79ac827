// What the kernels of a sample sort share.
//
// Each *level* cuts every *segment* of a row into *buckets* of about equal size, between splitters from a sorted sample.
// The first level's segments are the rows, and each later one's are the buckets of the level before. The last buckets
// are sorted on chip. Keys travel in place of elements, in an order that depends on timing. The result does not:
// with POSITIONS ties go by position, and without them tied keys cannot be told apart until restore_ties.cuh.
#pragma once
#include "sort/keys.cuh"
#include "sort/network.cuh"
#include "warp.cuh"

constexpr int FAN = 256, KEY_WORDS = sizeof(Key) / 4;

// How a segment is cut.
struct Cut {
  // What comes just before each bucket but the first: a key, and a number that divides the elements with that key.
  Key splitters[FAN];
  u32 ties[FAN];
  // Of each bucket: its size, how much of it blocks have claimed, and where in the row it begins.
  u32 sizes[FAN], claimed[FAN], begins[FAN];
  u32 buckets;
  // Whether the sample repeats a key so often that `ties` are needed.
  u32 repeats;
  // For a whole row, whether some element shares its key; for the first, the buckets that `sort_buckets` has left.
  u32 shares_keys, leftovers;
};
static_assert(sizeof(Cut) == CUT_BYTES, "the planner sizes the workspace by this");

INLINE int bit_length(u64 x) { return 64 - __clzll(x); }
INLINE Key flip_of(const Args& a) { return a.descending ? LAST_KEY : 0; }

// A stretch of a row. Its `start` counts from that of the first row.
struct Segment {
  index_t start;
  u32 begin, size;

  // The one with this number among those of all the rows, at the level of the launch.
  INLINE Segment(const Args& a, u32 number) {
    // Integers that differ in few bytes have been sorted by those already.
    begin = 0, size = !INFINITE && !a.level && __popc(*a.varying) <= FEW_BYTES ? 0 : a.length;
    if (a.level) {
      const Cut& parent = static_cast<const Cut*>(a.parents)[number / u32(a.parent_fan)];
      begin = parent.begins[number % u32(a.parent_fan)], size = parent.sizes[number % u32(a.parent_fan)];
    }
    start = index_t(number / u32(a.segments)) * a.length + index_t(begin);
  }
};

// A key and, if there are words to spare, a number that orders equal keys.
template <int WORDS> INLINE Ranked<WORDS> ranked(Key key, u32 tie) {
  Ranked<WORDS> entry;
  entry.word[0] = tie;
  EACH(w, KEY_WORDS) entry.word[WORDS - KEY_WORDS + w] = key >> 32 * w;
  return entry;
}

template <int WORDS> INLINE Key key_in(const Ranked<WORDS>& entry) {
  return KEY_WORDS == 1 ? entry.word[WORDS - 1] : entry.top();
}
