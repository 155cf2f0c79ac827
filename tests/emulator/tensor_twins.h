// Stand-ins for the inline PTX in kernels/gemm/tensor_cores.cuh. The work is done in tensor_runtime.h.
#pragma once

template <class T>
constexpr Format format_of = is_same<T, f16> ? FORMAT_F16 : is_same<T, bf16> ? FORMAT_BF16 : FORMAT_TF32;

template <bool TRANSPOSED = false> void load_fragments(u32 (&to)[4], const void* row) {
  load_matrices(to, row, TRANSPOSED);
}

template <class T> void multiply_add(f32 (&sums)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  const u32 b[2] = {b0, b1};
  multiply_in_warp(format_of<T>, sums, a, b);
}

inline u32 round_to_tf32(f32 x) { return x != x ? 0x7fffe000 : __float_as_uint(x) + 0x1000 & ~0x1fffu; }
