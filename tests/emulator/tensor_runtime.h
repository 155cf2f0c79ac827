// The tensor cores, after the PTX ISA. A part of runtime.cpp.
#pragma once

namespace {

void require_shared(const void* at, size_t size) {
  for (const Memory memory : {shared_memory(0), shared_memory(1)})
    if (at >= memory.begin && (char*)at + size <= memory.begin + memory.size) return;
  fail("illegal address in shared memory");
}

// Element `i` of a run of them.
float element(Format format, const void* run, unsigned i) {
  if (format == FORMAT_TF32) return __builtin_bit_cast(float, ((const unsigned*)run)[i] & ~0x1fffu);
  const unsigned bits = ((const unsigned short*)run)[i];
  if (format == FORMAT_BF16) return __builtin_bit_cast(float, bits << 16);
  const unsigned sign = bits >> 15 << 31, rest = (bits & 0x7fff) << 13;
  if ((bits & 0x7c00) == 0x7c00) return __builtin_bit_cast(float, sign | rest | 0x7f800000);
  return __builtin_bit_cast(float, sign | rest) * 0x1p112f;
}

// Calls `work` with the offers of all the lanes, once, while they all wait.
template <class Offer, class Work> void for_whole_warp(const Offer& own, Work work) {
  static Offer offers[32];
  static unsigned waiting;
  offers[threadIdx.x % 32] = own;
  waiting = 32;
  __syncwarp();
  if (waiting == 32) work(offers);
  waiting = 0;
  __syncwarp();
}

}  // namespace

// Only for dynamic shared memory.
unsigned shared_address(const void* at) { return (const char*)at - (dynamic_end - MAX_DYNAMIC); }

void load_matrices(unsigned* to, const void* row, bool transposed) {
  if (size_t(row) % 16) fail("misaligned access");
  require_shared(row, 16);
  struct Offer { unsigned* to; const unsigned short* row; };
  for_whole_warp(Offer{to, (const unsigned short*)row}, [&](const Offer* lanes) {
    for (unsigned lane = 0; lane < 32; lane++)
      for (unsigned i = 0; i < 4; i++) {
        const auto at = [&](unsigned r, unsigned c) -> unsigned {
          return transposed ? lanes[8 * i + c].row[r] : lanes[8 * i + r].row[c];
        };
        lanes[lane].to[i] = at(lane / 4, lane % 4 * 2) | at(lane / 4, lane % 4 * 2 + 1) << 16;
      }
  });
}

void multiply_in_warp(Format format, float* sums, const unsigned* a, const unsigned* b) {
  struct Offer { float* sums; const unsigned *a, *b; };
  for_whole_warp(Offer{sums, a, b}, [&](const Offer* lanes) {
    const unsigned packed = format == FORMAT_TF32 ? 1 : 2, depth = 8 * packed;
    float left[16][16], right[8][16];
    for (unsigned lane = 0; lane < 32; lane++)
      for (unsigned j = 0; j < packed; j++) {
        const unsigned group = lane / 4, k = lane % 4 * packed + j;
        for (unsigned i = 0; i < 4; i++)
          left[group + i % 2 * 8][k + i / 2 * depth / 2] = element(format, lanes[lane].a + i, j);
        for (unsigned i = 0; i < 2; i++) right[group][k + i * depth / 2] = element(format, lanes[lane].b + i, j);
      }
    for (unsigned lane = 0; lane < 32; lane++)
      for (unsigned i = 0; i < 4; i++) {
        double sum = lanes[lane].sums[i];
        for (unsigned k = 0; k < depth; k++)
          sum += double(left[lane / 4 + i / 2 * 8][k]) * right[lane % 4 * 2 + i % 2][k];
        lanes[lane].sums[i] = sum;
      }
  });
}
