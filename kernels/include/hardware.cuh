// The inline PTX of the row kernels. Each wrapper has a twin for the host in the tests' emulator.
#pragma once
#include "types.cuh"

#ifdef __CUDA_ARCH__
// Starts to copy 16 aligned bytes from global to shared memory, through no register.
INLINE void start_copy(void* to, const void* from) {
  const u32 place = __cvta_generic_to_shared(to);
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16;" ::"r"(place), "l"(from) : "memory");
}
// Makes a batch of the copies that this thread has started since the last.
INLINE void close_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
// Waits for all but the latest LEFT of this thread's batches.
template <int LEFT> INLINE void await_copies() { asm volatile("cp.async.wait_group %0;" ::"n"(LEFT) : "memory"); }

// Keeps the compiler from working `x` out afresh for each loop that uses it.
INLINE u32 computed_once(u32 x) { asm volatile("" : "+r"(x)); return x; }

// Two floats, rounded to half precision in one word.
template <class Half> INLINE u32 round_pair(f32 low, f32 high) {
  u32 pair;
  if constexpr (is_same<Half, f16>) asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  else asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}
// `maximum` of both halves of two words.
template <class Half> INLINE u32 maximum_of_pairs(u32 a, u32 b) {
  u32 pair;
  if constexpr (is_same<Half, f16>) asm("max.NaN.f16x2 %0, %1, %2;" : "=r"(pair) : "r"(a), "r"(b));
  else asm("max.NaN.bf16x2 %0, %1, %2;" : "=r"(pair) : "r"(a), "r"(b));
  return pair;
}
// 2 ** x to two units in the last place, and zero where that would be subnormal.
INLINE f32 quick_exp2(f32 x) { f32 y; asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x)); return y; }

#if __CUDA_ARCH__ >= 900
// The two halves of a barrier for all the threads of a cluster. Only an arrival that PUBLISHES orders memory.
template <bool PUBLISHES> INLINE void cluster_arrive() {
  if constexpr (PUBLISHES) asm volatile("barrier.cluster.arrive.release;" ::: "memory");
  else asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
}
INLINE void cluster_wait() { asm volatile("barrier.cluster.wait.acquire;" ::: "memory"); }
// The same place in the shared memory of another block of the cluster, which must be running.
INLINE void* in_block(void* own, u32 rank) {
  void* other;
  asm("mapa.u64 %0, %1, %2;" : "=l"(other) : "l"(own), "r"(rank));
  return other;
}
#endif
#else
#include "row_twins.h"
#endif
