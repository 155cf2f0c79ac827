// Stand-ins for the inline PTX in kernels/include/hardware.cuh. The others are in the runtime.
#pragma once

template <int LEFT> void await_copies() { finish_copies(LEFT); }
template <bool PUBLISHES> void cluster_arrive() { arrive_at_cluster(); }
inline u32 computed_once(u32 x) { return x; }
inline f32 quick_exp2(f32 x) { return x < -126 ? 0 : exp2(x); }

template <class Half> u32 round_pair(f32 low, f32 high) {
  return cast<Half>(low).bits | u32(cast<Half>(high).bits) << 16;
}

template <class Half> u32 maximum_of_pairs(u32 a, u32 b) {
  const auto larger = [&](int shift) { return maximum(widen(Half{u16(a >> shift)}), widen(Half{u16(b >> shift)})); };
  return round_pair<Half>(larger(0), larger(16));
}
