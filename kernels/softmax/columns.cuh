// softmax/softmax.cuh for rows that run ACROSS memory. A thread's packs then hold WIDTH rows, each with a state of its own.
#include "rows/team.cuh"
#include "softmax/formulas.cuh"

#if INPUTS == 1
struct Op {
  typedef Strip<Exponentials> State;
  INLINE Op(const Args&, const Share&) {}
  INLINE static void conclude(const Args&, index_t, const State&) {}

  INLINE State summarize(const Held& held) const {
    State state;
    EACH(j, WIDTH) state.at[j].clear();
    held.each_pack([&](auto spot) {
      const auto x = spot.input(0);
      EACH(j, WIDTH) state.at[j].raise(x.at[j]);
    });
    held.each_pack([&](auto spot) {
      const auto x = spot.input(0);
      EACH(j, WIDTH) state.at[j].total += state.at[j].term(x.at[j]);
    });
    return state;
  }

  INLINE void apply(const Held& held, const State& state) const {
    Values<WIDTH> each_row;
    EACH(j, WIDTH) each_row.at[j] = TOTAL_ONLY ? state.at[j].logarithm() : state.at[j].scale();
#if TOTAL_ONLY
    const Share& share = held.share;
    if (share.member && share.piece == 0) write(held.a.result + share.plane * held.a.inner + share.column, each_row);
#else
    T* const y = held.plane_of(held.a.result);
    held.each_pack([&](auto spot) {
      auto x = spot.input(0);
      EACH(j, WIDTH) x.at[j] = state.at[j].result(x.at[j], each_row.at[j]);
      write(y + spot.column, x);
    });
#endif
  }
};
#else
struct Op {
  typedef Strip<TwoSums> State;
  INLINE Op(const Args&, const Share&) {}
  INLINE static void conclude(const Args&, index_t, const State&) {}

  INLINE State summarize(const Held& held) const {
    State state;
    const auto add_up = [&](auto chain, Real odd) {
      EACH(j, WIDTH) state.at[j] = {0, odd};
      held.each_pack([&](auto spot) {
        const auto y = spot.input(0), g = spot.input(1);
        EACH(j, WIDTH) state.at[j].first = add_cotangent(chain, y.at[j], g.at[j], state.at[j].first);
      });
    };
    add_up(Chain<false>(), 0);
    bool finite = true;
    EACH(j, WIDTH) finite &= is_finite(state.at[j].first);
    if (!finite) add_up(Chain<true>(), 1);
    return state;
  }

  INLINE void apply(const Held& held, const State& state) const {
    T* const dx = held.plane_of(held.a.result);
    bool careful = false;
    EACH(j, WIDTH) careful |= needs_care(state.at[j]);
    with_chain(careful, [&](auto chain) {
      held.each_pack([&](auto spot) {
        auto y = spot.input(0), g = spot.input(1);
        EACH(j, WIDTH) g.at[j] = gradient(chain, y.at[j], g.at[j], state.at[j].first);
        write(dx + spot.column, g);
      });
    });
  }
};
#endif

#include "rows/rows.cuh"
