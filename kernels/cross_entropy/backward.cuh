// The gradient of the cross entropy: the softmax times a row's whole mass, less the mass of each class. The forward
// pass has left a Summary of each row, so the threads of a row have nothing to exchange.
#include "cross_entropy/target.cuh"

// It goes backwards, to find the end of the forward pass still in the cache.
extern "C" __global__ void __launch_bounds__(32 * MAX_WARPS, MIN_BLOCKS) row_gradients(const Args a) {
  const Share share(a, gridDim.x - 1 - blockIdx.x);
  const Held held(a, share);
  if (!held.exists) return;
  const Summary* const summaries = static_cast<const Summary*>(a.summaries);
  const Summary summary = summaries[share.row];
  const Real seed = widen(a.cotangent[REDUCES ? 0 : share.row]), divisor = AVERAGES ? summaries[a.rows].mass : 1;
  held.fetch();
  const Target target(a, share.row);
  const Masses masses(a);
  const Real factor = target.kept && seed != 0 ? seed / divisor : 0;
  const Real whole = Chain<true>::times(factor, summary.mass + target.hit), scale = whole / summary.exponentials.total;
  const Real hit = Chain<true>::times(factor, target.hit), diffuse = -factor * masses.unit;
  T* const dx = held.plane_of(a.result);
  await_copies<0>();
  // In a row that counts for nothing even a NaN gives zeros.
  if (factor == 0 || (!DIFFUSE && whole == 0)) {
    held.each([&](auto spot) { write(dx + spot.column, decltype(spot.input(0)){}); });
    return;
  }
  held.each([&](auto spot) {
    auto x = spot.input(0);
    EACH(j, spot.N) x.at[j] = summary.exponentials.result(x.at[j], scale);
    if constexpr (DIFFUSE) {
      const auto m = masses.at(a, spot);
      EACH(j, spot.N) x.at[j] = fma(diffuse, m.at[j], x.at[j]);
    }
    const index_t place = index_t(target.given) - spot.column;
    if (INDEXED && place >= 0 && place < spot.N) {
      EACH(j, spot.N) x.at[j] -= j == place ? hit : 0;
    }
    write(dx + spot.column, x);
  });
}
