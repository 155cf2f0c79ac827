// Stand-ins for the inline PTX in kernels/fused/read_once.cuh.
#pragma once

inline void load_once(u32 (&to)[4], const void* from) {
  const Words<16> loaded = *static_cast<const Words<16>*>(from);
  for (int w = 0; w < 4; w++) to[w] = loaded.at[w];
}

// Reads both ends, so that a range which is misaligned or outside its array fails.
inline void prefetch(const void* from, u32 bytes) {
  u32 words[4];
  load_once(words, from);
  load_once(words, static_cast<const u8*>(from) + bytes - 16);
}

inline void await_previous_kernel() {}
inline void admit_next_kernel() {}
