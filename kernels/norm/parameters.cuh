// What the norms' forward and backward kernels share. A norm may be CENTRED and have a WEIGHT and a BIAS. If rows are
// SEGMENTED those have an element for each channel, and otherwise one for each column.
#pragma once
#include "rows/team.cuh"
#include "norm/statistics.cuh"

template <class Spot> INLINE auto at_columns(const Parameter* parameter, const Spot& spot) {
  return read<Spot::N, !RAGGED>(parameter + spot.column);
}

INLINE Real at_channel(const Parameter* parameter, const Args& a, const Share& share) {
  return widen(parameter[share.channel(a)]);
}

INLINE Real share_of_row(const Args& a) { return quick_reciprocal(Real(a.segments * a.length)); }
