// The statistics that the norms keep.
#pragma once
#include "types.cuh"

// `statistics` has a vector of each of these, with an element for each row. Only rows of whole channels keep the variance.
enum { INVERSE_DEVIATION, MEAN, VARIANCE };

#if RUNNING
template <class Real> INLINE void move_running(const Args& a, index_t row, Real mean, Real unbiased_variance) {
  const auto move = [&](Running& old, Real target) {
    old = cast<Running>(widen(old) * (1 - a.momentum) + target * a.momentum);
  };
  move(a.running_mean[row], mean), move(a.running_variance[row], unbiased_variance);
}
#endif
