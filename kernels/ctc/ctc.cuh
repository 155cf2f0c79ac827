// Connectionist temporal classification, in logarithms.
//
// A sample with n labels has 2n + 1 *states*: the labels, with a blank on either side of each. From one frame to the
// next a path stays, moves on one state, or skips the blank between two labels that differ. Alpha sums the paths from
// the start up to and with a frame, and beta those after it to the end. Beta is the same recurrence as alpha with
// frames and states mirrored, so BACKWARD picks the direction of one loop.
//
// The including source defines T, Real, BACKWARD, SAVES (whether alphas are stored), DEPTH (the states of a thread),
// AHEAD (how many frames early an emission is loaded), MAX_THREADS, FRAME_WARPS and Args.
#include "warp.cuh"

struct Sample {
  const i64* labels;
  int frames, count, states;
  // Where its lines start among the alphas or the betas.
  index_t start;

  // A target that is too long for `labels` is longer than the input as well. One label in no frames stands for it.
  INLINE Sample(const Args& a, index_t number)
      : labels(a.labels + number * a.most_labels), frames(a.input_lengths[number]), count(a.target_lengths[number]) {
    if (count > a.most_labels) frames = 0, count = 1;
    states = 2 * count + 1;
    start = number * a.frames * a.states;
  }

  // A label that is out of range is reported once, and otherwise taken for a blank.
  INLINE bool is_bad(const Args& a, int place) const { return u64(labels[place]) >= u64(a.classes); }
  INLINE i32 label(const Args& a, int place) const { return is_bad(a, place) ? a.blank : labels[place]; }
};

INLINE Real log_of_sum(Real x, Real y, Real z) {
  const Real larger = maximum(x, y), peak = maximum(larger, z), shift = is_inf(peak) ? 0 : peak;
  return peak + log(1 + (exp(minimum(x, y) - shift) + exp(minimum(larger, z) - shift)));
}

#if BACKWARD
// The workspace has the betas, and then a Link for each label.
struct Link { i32 next; bool first; };
INLINE Real* betas(const Args& a) { return static_cast<Real*>(a.workspace); }
INLINE Link* links_of(const Args& a, index_t sample) {
  return reinterpret_cast<Link*>(betas(a) + a.samples * a.frames * a.states) + sample * a.most_labels;
}

// Chains the places of each class in the target, so that one thread can add up its gradient in their order.
INLINE void link_labels(const Args& a, const Sample& sample) {
  for (int own = threadIdx.x; own < sample.count; own += blockDim.x) {
    const i64 label = sample.labels[own];
    Link link = {sample.count, true};
#pragma unroll 4
    for (int other = sample.count - 1; other >= 0; other--) {
      if (sample.labels[other] != label) continue;
      if (other > own) link.next = other;
      if (other < own) link.first = false;
    }
    links_of(a, blockIdx.x)[own] = link;
  }
}
#endif

// A block takes a sample. Shared memory has the states of two frames, each after two places that no path reaches.
extern "C" __global__ void __launch_bounds__(MAX_THREADS, 1) follow_paths(const Args a) {
  const Sample sample(a, blockIdx.x);
#if BACKWARD
  if (blockIdx.y) return link_labels(a, sample);
  Real* const lines = betas(a) + sample.start;
#elif SAVES
  Real* const lines = a.alphas + sample.start;
#endif
  const auto state_of = [&](int k) { return int(k * blockDim.x + threadIdx.x); };
  const auto true_state = [&](int state) { return BACKWARD ? sample.states - 1 - state : state; };
  const auto true_frame = [&](int step) { return index_t(BACKWARD ? sample.frames - 1 - step : step); };
  const auto class_of = [&](int state) { return state % 2 ? sample.label(a, true_state(state) / 2) : a.blank; };
  const Real never = -infinity<Real>();
  Real *before = dynamic_shared<Real>() + 2, *after = before + a.states + 2;
  if (threadIdx.x < 2) before[int(threadIdx.x) - 2] = after[int(threadIdx.x) - 2] = never;

  const T* const x = a.x + index_t(blockIdx.x) * a.strides[1];
  index_t columns[DEPTH];
  bool skips[DEPTH];
  EACH(k, DEPTH) {
    const int state = state_of(k);
    const bool exists = state < sample.states;
    columns[k] = exists ? class_of(state) * a.strides[2] : 0;
    skips[k] = exists && state >= 2 && class_of(state) != class_of(state - 2);
    if (exists) before[state] = state ? never : 0;
  }
  T emissions[AHEAD][DEPTH];
  const auto fetch = [&](T (&into)[DEPTH], int step) {
    EACH(k, DEPTH) {
      const bool wanted = step < sample.frames && state_of(k) < sample.states;
      if (wanted) into[k] = x[true_frame(step) * a.strides[0] + columns[k]];
    }
  };
  EACH(i, AHEAD) fetch(emissions[i], i);
  __syncthreads();

  for (int first = 0; first < sample.frames; first += AHEAD) {
    EACH(i, AHEAD) {
      const int step = first + i;
      if (step >= sample.frames) break;
      EACH(k, DEPTH) {
        const int state = state_of(k);
        if (state >= sample.states) break;
        const Real arriving = log_of_sum(before[state], before[state - 1], skips[k] ? before[state - 2] : never);
        const Real leaving = arriving + widen(emissions[i][k]);
        after[state] = leaving;
#if SAVES
        lines[true_frame(step) * a.states + true_state(state)] = BACKWARD ? arriving : leaving;
#endif
      }
      fetch(emissions[i], step + AHEAD);
      Real* const spare = before;
      before = after, after = spare;
      __syncthreads();
    }
  }
#if !BACKWARD
  for (int place = threadIdx.x; place < sample.count; place += blockDim.x) {
    if (sample.is_bad(a, place)) a.fault[0] = sample.labels[place], a.fault[1] = 1;
  }
  if (threadIdx.x == 0) a.losses[blockIdx.x] = -log_of_sum(before[sample.states - 1], before[sample.states - 2], never);
#endif
}

#if BACKWARD
// A warp takes one frame of one sample. The gradient is minus the share of the paths that are in each class there.
// Dividing by the frame's own total, and not by that of the forward pass, cancels the rounding that its states share.
extern "C" __global__ void __launch_bounds__(32 * FRAME_WARPS) frame_gradients(const Args a) {
  const index_t line = index_t(blockIdx.x) * FRAME_WARPS + threadIdx.x / 32, number = line / a.frames;
  if (number >= a.samples) return;
  const index_t frame = line - number * a.frames;
  const int lane = threadIdx.x % 32;
  const Sample sample(a, number);
  const Real g = a.cotangent[number];
  const bool counts = frame < a.input_lengths[number] && g != 0, finite = is_finite(a.losses[number]);
  T* const dx = a.gradient + frame * a.gradient_strides[0] + number * a.gradient_strides[1];
  const T fill = cast<T>(counts && !finite ? not_a_number<Real>() : Real(0));
  for (index_t c = lane; c < a.classes; c += 32) dx[c * a.gradient_strides[2]] = fill;
  if (!counts || !finite) return;

  const Real *alpha = a.alphas + line * a.states, *beta = betas(a) + line * a.states;
  Real peak = -infinity<Real>(), total = 0, blanks = 0;
  for (int state = lane; state < sample.states; state += 32) peak = maximum(peak, alpha[state] + beta[state]);
  EACH(bit, 5) peak = maximum(peak, shuffled(peak, 1 << bit));
  const auto paths = [&](int state) { return exp(alpha[state] + beta[state] - peak); };
  for (int state = lane; state < sample.states; state += 32) {
    const Real own = paths(state);
    total += own, blanks += state % 2 == 0 || sample.label(a, state / 2) == a.blank ? own : 0;
  }
  EACH(bit, 5) total += shuffled(total, 1 << bit), blanks += shuffled(blanks, 1 << bit);
  __syncwarp();

  const Real scale = -g / total;
  const Link* const links = links_of(a, number);
  if (lane == 0) dx[a.blank * a.gradient_strides[2]] = cast<T>(blanks * scale);
  for (int own = lane; own < sample.count; own += 32) {
    const i32 label = sample.label(a, own);
    if (!links[own].first || label == a.blank) continue;
    Real sum = 0;
    for (int place = own; place < sample.count; place = links[place].next) sum += paths(2 * place + 1);
    dx[label * a.gradient_strides[2]] = cast<T>(sum * scale);
  }
}
#endif
