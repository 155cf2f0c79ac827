// The softmax of SIGN * x or its LOGARITHM, and with two INPUTS their gradients, for which `x` is the forward result.
// With TOTAL_ONLY, logsumexp.
#include "softmax/exponentials.cuh"

#if INPUTS == 1
struct Op {
  typedef Exponentials State;
  INLINE Op(const Args&, const Share&) {}
  INLINE State summarize(const Held& held) const { return exponentials_of(held); }

  INLINE static void conclude(const Args& a, index_t row, const State& state) {
    if constexpr (TOTAL_ONLY) a.result[row] = cast<Result>(state.logarithm());
  }

  INLINE void apply(const Held& held, const State& state) const {
#if !TOTAL_ONLY
    T* const y = held.plane_of(held.a.result);
    const Real scale = state.scale();
    held.each([&](auto spot) {
      auto x = spot.input(0);
      EACH(j, spot.N) x.at[j] = state.result(x.at[j], scale);
      write(y + spot.column, x);
    });
#endif
  }
};
#else
struct Op {
  typedef TwoSums State;
  INLINE Op(const Args&, const Share&) {}
  INLINE static void conclude(const Args&, index_t, const State&) {}

  INLINE State summarize(const Held& held) const {
    Real total;
    const auto add_up = [&](auto chain) {
      total = 0;
      held.each([&](auto spot) {
        const auto y = spot.input(0), g = spot.input(1);
        Real part = 0;
        EACH(j, spot.N) part = add_cotangent(chain, y.at[j], g.at[j], part);
        total += part;
      });
    };
    add_up(Chain<false>());
    if (is_finite(total)) return {total, 0};
    add_up(Chain<true>());
    return {total, 1};
  }

  INLINE void apply(const Held& held, const State& state) const {
    T* const dx = held.plane_of(held.a.result);
    with_chain(needs_care(state), [&](auto chain) {
      held.each([&](auto spot) {
        auto y = spot.input(0), g = spot.input(1);
        EACH(j, spot.N) g.at[j] = gradient(chain, y.at[j], g.at[j], state.first);
        write(dx + spot.column, g);
      });
    });
  }
};
#endif

#include "rows/rows.cuh"
