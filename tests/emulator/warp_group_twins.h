// Stand-ins for the inline PTX in kernels/gemm/warp_groups.cuh. The others are in warp_group_runtime.h.
#pragma once

template <int LEFT> void await_products() { finish_products(LEFT); }
inline void open_products() {}
inline void pin(f32&) {}

template <class Half, bool FLIP_A, bool FLIP_B, int EIGHTS> void start_product(f32 (&sums)[EIGHTS][4], u64 a, u64 b) {
  multiply_in_group(format_of<Half>, sums[0], 8 * EIGHTS, a, b, FLIP_A, FLIP_B);
}
