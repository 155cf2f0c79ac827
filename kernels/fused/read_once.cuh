// Reading a matrix of which a kernel uses each element once, and starting on it before the previous kernel has ended.
#pragma once
#include "types.cuh"

// Each wrapper has a twin for the host in the tests' emulator.
#ifdef __CUDA_ARCH__
// Loads 16 aligned bytes. If the including source sets EVICT_FIRST, the cache drops them before anything else.
INLINE void load_once(u32 (&to)[4], const void* from) {
#define LOAD_ONCE(how)                                           \
  asm volatile("ld.global" how ".v4.u32 {%0, %1, %2, %3}, [%4];" \
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "l"(from))
  if constexpr (EVICT_FIRST) LOAD_ONCE(".cs");
  else LOAD_ONCE("");
#undef LOAD_ONCE
}

// Starts to bring aligned bytes, a multiple of 16, to the L2 cache. It is harmless if they are yet to be written.
INLINE void prefetch(const void* from, u32 bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes));
#endif
}

// For a kernel whose Geometry `starts_early`. Every thread calls this before it loads or stores anything.
INLINE void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Once all the blocks have called this, the next kernel may start if it `starts_early`.
INLINE void admit_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}
#else
#include "read_once_twins.h"
#endif

// A pack that stays in the words that it came in until it is used.
template <class T> struct Packed {
  u32 words[4];

  INLINE T operator[](int j) const {
    union { u32 word; T element; } both = {words[j * sizeof(T) / 4] >> j * sizeof(T) % 4 * 8};
    return both.element;
  }
};
