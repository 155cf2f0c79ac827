// The inline PTX for a warp's use of the tensor cores, from sm_80 on. Each wrapper has a twin for the host in the
// tests' emulator. hardware.cuh has the rest: start_copy, close_copies, await_copies and round_pair.
//
// A fragment is a word that each lane holds of a matrix of 8 rows of 16 bytes: word `lane % 4` of row `lane / 4`.
#pragma once
#include "hardware.cuh"

#ifdef __CUDA_ARCH__
INLINE u32 shared_address(const void* at) { return __cvta_generic_to_shared(at); }

// As `start_copy` if `wanted`; otherwise the 16 bytes become zeros. `from` must be a valid address either way.
INLINE void start_copy_or_zeros(void* to, const void* from, bool wanted) {
  const u32 place = shared_address(to), size = wanted ? 16 : 0;
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(place), "l"(from), "r"(size) : "memory");
}

// Loads four fragments from shared memory. Lane `8 * i + r` gives the address of row `r` of matrix `i`, aligned to 16.
// If TRANSPOSED, each matrix is transposed as 8 x 8 elements of two bytes.
template <bool TRANSPOSED = false> INLINE void load_fragments(u32 (&to)[4], const void* row) {
  const u32 place = shared_address(row);
#define LOAD_FRAGMENTS(how)                                                     \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(place) : "memory")
  if constexpr (TRANSPOSED) LOAD_FRAGMENTS(".trans");
  else LOAD_FRAGMENTS("");
#undef LOAD_FRAGMENTS
}

// Adds `A * transpose(B)` to 16 x 8 sums, where A has 16 rows and B has 8, each of 32 bytes of T: f16, bf16, or f32
// whose last 13 bits are ignored (TF32).
//
// `a` holds the fragments of the first 16 bytes of rows 0-7 and of rows 8-15, and then those of the last 16 bytes.
// `b0` and `b1` are B's first and last 16 bytes.
// `sums[i]` is at row `lane / 4 + i / 2 * 8`, column `lane % 4 * 2 + i % 2`.
template <class T> INLINE void multiply_add(f32 (&sums)[4], const u32 (&a)[4], u32 b0, u32 b1) {
#define MULTIPLY_ADD(shape, type)                                                                                    \
  asm("mma.sync.aligned." shape ".row.col.f32." type "." type ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "  \
      "{%0, %1, %2, %3};"                                                                                            \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                                   \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (is_same<T, f16>) MULTIPLY_ADD("m16n8k16", "f16");
  else if constexpr (is_same<T, bf16>) MULTIPLY_ADD("m16n8k16", "bf16");
  else MULTIPLY_ADD("m16n8k8", "tf32");
#undef MULTIPLY_ADD
}

// The bits of the nearest TF32 number; a tie goes away from zero.
INLINE u32 round_to_tf32(f32 x) { u32 y; asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(y) : "f"(x)); return y; }
#else
#include "tensor_twins.h"
#endif
