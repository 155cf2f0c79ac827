// The inline PTX for wgmma, with which the four warps of a group multiply matrices in shared memory while they go on
// with other work. It needs sm_90a. Each wrapper has a twin for the host in the tests' emulator.
#pragma once
#include "gemm/tensor_cores.cuh"

#ifdef __CUDA_ARCH__
// Shows wgmma what this thread has put in shared memory. A barrier must follow.
INLINE void publish_to_products() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }
// A batch of products lies between these two.
INLINE void open_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
INLINE void close_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
// Waits for all but the latest LEFT batches.
template <int LEFT> INLINE void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(LEFT) : "memory");
}
// Keeps the compiler from moving a use of `sum` across the wrappers above.
INLINE void pin(f32& sum) { asm volatile("" : "+f"(sum)::"memory"); }
INLINE void pin(u32& fragment) { asm volatile("" : "+r"(fragment)::"memory"); }

#define SLOTS_64 \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define SLOTS_128 SLOTS_64 ", " \
  "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
  "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define SLOTS_192 SLOTS_128 ", " \
  "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, " \
  "%80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define SLOTS_256 SLOTS_192 ", " \
  "%96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, " \
  "%112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
#define SUMS_8(j) "+f"(sums[j][0]), "+f"(sums[j][1]), "+f"(sums[j][2]), "+f"(sums[j][3])
#define SUMS_32(j) SUMS_8(j), SUMS_8(j + 1), SUMS_8(j + 2), SUMS_8(j + 3)
#define SUMS_64 SUMS_32(0), SUMS_32(4)
#define SUMS_128 SUMS_64, SUMS_32(8), SUMS_32(12)
#define SUMS_192 SUMS_128, SUMS_32(16), SUMS_32(20)
#define SUMS_256 SUMS_192, SUMS_32(24), SUMS_32(28)
#define WGMMA_OF(type, n, rest)                                                                                \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." type "." type " {" SLOTS_##n "}, " rest ";" \
               : SUMS_##n : "l"(a), "l"(b), "n"(int(ADDS)), "n"(int(FLIP_A)), "n"(int(FLIP_B)))
#define WGMMA(n, rest)                                       \
  if constexpr (8 * EIGHTS == n) {                           \
    if constexpr (is_same<Half, f16>) WGMMA_OF("f16", n, rest); \
    else WGMMA_OF("bf16", n, rest);                          \
  }

// Starts to add `A * transpose(B)` to 64 rows of sums; A and B have 16 columns, and `a` and `b` are their descriptors.
// A matrix that is flipped has its columns contiguous. Warp `w` of the group holds the rows from `16 * w`, and
// `sums[j]` is laid out as for `multiply_add`, from column `8 * j`. Unless it ADDS, it replaces the sums.
template <class Half, bool FLIP_A, bool FLIP_B, bool ADDS = true, int EIGHTS>
INLINE void start_product(f32 (&sums)[EIGHTS][4], u64 a, u64 b) {
  static_assert(EIGHTS % 8 == 0 && EIGHTS <= 32);
  WGMMA(64, "%32, %33, %34, 1, 1, %35, %36")
  WGMMA(128, "%64, %65, %66, 1, 1, %67, %68")
  WGMMA(192, "%96, %97, %98, 1, 1, %99, %100")
  WGMMA(256, "%128, %129, %130, 1, 1, %131, %132")
}

#undef WGMMA_OF
#define WGMMA_OF(type, n, rest)                                                                                \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." type "." type " {" SLOTS_##n "}, " rest ";" \
               : SUMS_##n : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(int(FLIP_B)))

// The same with each warp's rows of A in its fragments, as for `multiply_add`.
template <class Half, bool FLIP_B, int EIGHTS>
INLINE void start_product(f32 (&sums)[EIGHTS][4], const u32 (&a)[4], u64 b) {
  static_assert(EIGHTS % 8 == 0 && EIGHTS <= 32);
  WGMMA(64, "{%32, %33, %34, %35}, %36, 1, 1, 1, %37")
  WGMMA(128, "{%64, %65, %66, %67}, %68, 1, 1, 1, %69")
  WGMMA(192, "{%96, %97, %98, %99}, %100, 1, 1, 1, %101")
  WGMMA(256, "{%128, %129, %130, %131}, %132, 1, 1, 1, %133")
}
#else
#include "warp_group_twins.h"
#endif

// The descriptor of a matrix in shared memory, in lines of 128 bytes with the swizzle of that size. Its fields count
// 16 bytes: the start; from bit 16 the step between `panels`, which only a flipped matrix uses; and from bit 32 the
// step between eights of lines. Bit 62 asks for the swizzle.
INLINE u64 matrix_descriptor(u32 address, u32 panels, u32 offset) {
  return u64(1 << 30 | 8 * 128 / 16) << 32 | (address % (1 << 18) / 16 | panels / 16 << 16) + offset / 16;
}
