// What the generated functions of fused/tiled_map.cuh are written in terms of.
#pragma once

// The index of an element within its tile.
struct Spot { u32 i[RANK]; };

// Selects a way to count a tile's elements. Order 0 is that of the stores.
template <int K> struct Order {};

// One element of each load that lies in memory in order K, with ROOM and place() for a tile of them.
template <int K> struct Staged;
