// The filters with which images are read between their pixels.
#pragma once
#include "types.cuh"

// As Filter in _layers/interpolate/descriptor.py.
enum { NEAREST, LINEAR, CUBIC, AREA };

// Keys's cubic with the parameter `p`, at a distance `d` of up to one pixel, and of one to two.
template <class R> INLINE R cubic_near(R d, R p) { return ((p + 2) * d - (p + 3)) * d * d + 1; }
template <class R> INLINE R cubic_far(R d, R p) { return p * (d - 1) * (d - 2) * (d - 2); }
template <class R> INLINE R cubic_near_slope(R d, R p) { return (3 * (p + 2) * d - 2 * (p + 3)) * d; }
template <class R> INLINE R cubic_far_slope(R d, R p) { return p * (d - 2) * (3 * d - 4); }
