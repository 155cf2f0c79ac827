// Runs any small fused program from a list of instructions, so that it need not be compiled.
//
// A team of `lanes` neighbouring threads takes a row. It combines the row's elements in the order of fused/reduce.cuh, and
// calls the same scalar functions, so its results have the same bits as the compiled kernel's.
//
// One launch runs several programs in turn, in one block, or a single one in as many blocks as it likes.
//
// a.code is a list of sections. Each has a header of two words (its length; then what it runs over, its accumulator and
// that accumulator's two arguments) and its instructions. An instruction is a word (an operation and three arguments)
// and for some operations a few words of constants. Results go to consecutive values, which arguments number.
// The including source defines THREADS, MOST_VALUES, Args, the enumerators, and the lists of cases SCALAR_OPS,
// LOADS, STORES and ACCUMULATORS.
#include "bounds.cuh"

// Every value is held in 64 bits, an integer by extending it.
template <class T> INLINE u64 bits_of(T x) {
  if constexpr (is_same<T, f32>) return __float_as_uint(x);
  else if constexpr (is_same<T, f64>) return __double_as_longlong(x);
  else return x;
}

template <class T> INLINE T as(u64 bits) {
  if constexpr (is_same<T, f32>) return __uint_as_float(bits);
  else if constexpr (is_same<T, f64>) return __longlong_as_double(bits);
  else return T(bits);
}

// In Args each program is the number of its operands, those, and then integers: the fields from `rows` to `words`, the
// extents and the code. It is padded to 8 bytes. No operands mark the end.
struct Program {
  const u64* operands;
  index_t rows, length, kept, lanes, across, words;
  const Extent* extents;
  const index_t* code;
  const u64* end;

  INLINE Program(const u64* start) : operands(start + 1) {
    const index_t* n = reinterpret_cast<const index_t*>(operands + *start);
    rows = n[0], length = n[1], kept = n[2], lanes = n[3], across = n[4], words = n[5];
    extents = reinterpret_cast<const Extent*>(n + 6);
    code = reinterpret_cast<const index_t*>(extents + RANK);
    end = operands + *start + (code + words - n + 1) / 2;
  }
};

struct State { u64 words[3]; };
enum Phase { CLEAR, ADD, MERGE, RESULT };

// To ADD, `other` holds the element and its position. RESULT leaves it in the first word.
template <class Accumulator, class T> INLINE State advanced(Phase phase, State state, State other) {
  union { State state; Accumulator typed; } mine = {state}, theirs = {other};
  if (phase == CLEAR) mine.typed.clear();
  else if (phase == ADD) mine.typed.add(as<T>(other.words[0]), other.words[1]);
  else if (phase == MERGE) mine.typed.merge(theirs.typed);
  else return {bits_of(mine.typed.result())};
  return mine.state;
}

__device__ __noinline__ State advance(int accumulator, Phase phase, State state, State other = {}) {
  switch (accumulator) { ACCUMULATORS }
  return state;
}

struct Word {
  int bits;
  INLINE int operation() const { return bits >> 21; }
  INLINE int argument(int k) const { return bits >> 7 * k & 127; }
};

// Runs the instructions from `next` up to `end` at the index `at`.
INLINE void run(const Program& a, int next, int end, const index_t (&at)[RANK], u64* values, int count) {
#pragma unroll 1
  while (next < end) {
    const Word word = {a.code[next++]};
    const int operation = word.operation();
    u64 result = 0;
    if (operation >= FIRST_SCALAR_OP) {
      const u64 x = values[word.argument(0)], y = values[word.argument(1)];
      switch (operation) { SCALAR_OPS }
    } else if (operation >= INDEX) {
      index_t position = a.code[next++];
#pragma unroll
      for (int axis = 0; axis < RANK; axis++) position += at[axis] * a.code[next++];
      void* base = reinterpret_cast<void*>(a.operands[word.argument(0)]);
      const u64 x = values[word.argument(1)];  // what to store, or for a guarded load whether to load
      if (word.argument(2) == 2) position += (index_t(x) - 1) * a.code[next++];  // a gather, guarded by its BOUND
      if (operation == INDEX) result = i64(position);
      else if (!word.argument(2) || x) switch (operation) { LOADS STORES }
    } else if (operation == SCALAR) {
      result = a.operands[word.argument(0)];
    } else if (operation == BOUND) {
      // The result is one more than the place, and so zero for a bad index.
      const bool reports = word.argument(2) & 1, is_unsigned = word.argument(2) & 2;
      const u64 given = values[word.argument(0)];
      const index_t length = a.code[next++];
      result = 1 + (is_unsigned ? bounded(given, length) : bounded(i64(given), length));
      if (reports && !result) *reinterpret_cast<Fault*>(a.operands[word.argument(1)]) = {i64(given), 1};
    } else if (operation == WHERE) {
      result = values[word.argument(values[word.argument(0)] ? 1 : 2)];
    } else if (operation == INSIDE) {
      result = 1;
#pragma unroll
      for (int axis = 0; axis < RANK; axis++, next += 2)
        result &= a.code[next] <= at[axis] && at[axis] < a.code[next + 1];
    } else {
      State state = advance(word.argument(0), CLEAR, {});
#pragma unroll 1
      for (int k = 0; k < word.argument(1); k++)
        state = advance(word.argument(0), ADD, state, {values[a.code[next++]], u64(k)});
      result = advance(word.argument(0), RESULT, state).words[0];
    }
    values[count++] = result;
  }
}

// The merged state of a team: by halving ACROSS rows, and else in pairs of neighbours.
INLINE State merged(const Program& a, int accumulator, State state, int lane, bool in_team) {
  __shared__ State shared[THREADS];
  shared[threadIdx.x] = state;
#pragma unroll 1
  for (int left = a.lanes, gap = 1; left > 1; left = (left + 1) / 2, gap *= 2) {
    const int distance = a.across ? (left + 1) / 2 : gap;
    __syncthreads();
    if (in_team && (a.across ? lane + distance < left : lane % (2 * gap) == 0))
      shared[threadIdx.x] = advance(accumulator, MERGE, shared[threadIdx.x], shared[threadIdx.x + distance]);
  }
  __syncthreads();
  return shared[threadIdx.x - lane];
}

// Runs the rows of one block. It ends at a barrier, after which all its threads see what it has stored.
INLINE void run_block(const Program& a, index_t block) {
  const int teams = THREADS / a.lanes, team = threadIdx.x / a.lanes, lane = threadIdx.x % a.lanes;
  const index_t row = block * teams + team;
  const bool exists = team < teams && row < a.rows;
  u64 values[MOST_VALUES];
  values[0] = 0;
  int count = 1;
#pragma unroll 1
  for (int start = 0; start < a.words;) {
    const int end = start + 2 + (a.code[start] & 0xffff);
    const Word header = {a.code[start + 1]};
    const int over = header.operation(), accumulator = header.argument(0);
    const bool once = over == ROW || over == FIRST_LANE;
    const index_t limit = !exists || (over == FIRST_LANE && lane) ? 0 : once ? 1 : a.length;
    State state = {};
    if (over == REDUCTION) state = advance(accumulator, CLEAR, state);
#pragma unroll 1
    for (index_t element = once ? 0 : lane; element < limit; element += a.lanes) {
      index_t at[RANK], rest = element;
#pragma unroll
      for (int axis = RANK - 1; axis >= 0; axis--) {
        if (axis == a.kept - 1) rest = row;
        const index_t outer = a.extents[axis].divide(rest);
        at[axis] = rest - outer * a.extents[axis].length;
        rest = outer;
      }
      run(a, start + 2, end, at, values, count);
      if (over == REDUCTION)
        state = advance(accumulator, ADD, state, {values[header.argument(1)], values[header.argument(2)]});
    }
    // Only a row's values outlive their section.
    if (over == ROW) count += a.code[start] >> 16;
    if (over == REDUCTION) {
      state = merged(a, accumulator, state, lane, team < teams);
      values[count++] = advance(accumulator, RESULT, state).words[0];
    }
    __syncthreads();
    start = end;
  }
}

extern "C" __global__ void __launch_bounds__(THREADS) interpret(const __grid_constant__ Args all) {
#pragma unroll 1
  for (const u64* next = all.programs; *next;) {
    const Program a(next);
#pragma unroll 1
    for (index_t block = blockIdx.x; block * (THREADS / a.lanes) < a.rows; block += gridDim.x) run_block(a, block);
    next = a.end;
  }
}
