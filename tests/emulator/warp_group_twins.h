// Stand-ins for the inline PTX in kernels/gemm/warp_groups.cuh. The others are in warp_group_runtime.h.
#pragma once

template <int LEFT> void await_products() { finish_products(LEFT); }
inline void open_products() {}
inline void pin(f32&) {}
inline void pin(u32&) {}

template <class Half, bool FLIP_A, bool FLIP_B, bool ADDS = true, int EIGHTS>
void start_product(f32 (&sums)[EIGHTS][4], u64 a, u64 b) {
  if (!ADDS) __builtin_memset(sums, 0, sizeof sums);
  multiply_in_group(format_of<Half>, sums[0], 8 * EIGHTS, a, b, FLIP_A, FLIP_B);
}

template <class Half, bool FLIP_B, int EIGHTS>
void start_product(f32 (&sums)[EIGHTS][4], const u32 (&a)[4], u64 b) {
  multiply_in_group(format_of<Half>, sums[0], 8 * EIGHTS, 0, b, false, FLIP_B, a);
}
