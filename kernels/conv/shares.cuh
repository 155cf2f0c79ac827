// Adds up the shares of a weight's gradient in a fixed order, with a team for each element.
#include "conv/sums.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) add_shares(const Args a) {
  const Team team(a);
  const index_t element = index_t(blockIdx.x) * a.lanes + team.lane;
  Wide sum = {};
  if (element < a.size) {
#pragma unroll 8
    for (index_t share = team.member; share < a.shares; share += a.members)
      sum = plus(sum, static_cast<const Wide*>(a.parts)[share * a.size + element]);
  }
  sum = team.total(a, sum);
  if (element < a.size && team.member == 0) a.result[element] = cast<T>(sum);
}
