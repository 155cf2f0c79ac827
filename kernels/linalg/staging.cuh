// Moves a block's share of a stack of tiny matrices to or from shared memory, with neighbouring threads on neighbouring
// addresses. The including source defines THREADS.
#pragma once
#include "types.cuh"

// How a stack lies in memory: with no gaps in row-major order, or else with its rows or its columns the closer knit.
constexpr int DENSE = 0, BY_ROWS = 1, BY_COLUMNS = 2;

// COUNT row-major matrices. An odd number of elements from one to the next keeps them in different banks.
template <class U, int COUNT, int HEIGHT, int LENGTH, int PITCH = LENGTH> struct Staged {
  static constexpr int SIZE = HEIGHT * LENGTH, STEP = HEIGHT * PITCH | 1;
  static constexpr int TURNS = (COUNT * SIZE + THREADS - 1) / THREADS;
  U cells[COUNT * STEP];

  INLINE U& operator()(int matrix, int i, int j) { return cells[matrix * STEP + i * PITCH + j]; }
  INLINE U& in_order(u32 e) { return cells[e + e / SIZE * (STEP - HEIGHT * PITCH) + e / LENGTH * (PITCH - LENGTH)]; }

  // Reads `count` matrices, and makes the others zero. `strides` are those of the stack, a column and a row.
  template <int LIES> INLINE void read(const U* from, const index_t (&strides)[3], u32 count) {
    const auto row = [](u32 e) { return LIES == BY_COLUMNS ? e % HEIGHT : e / LENGTH % HEIGHT; };
    const auto column = [](u32 e) { return LIES == BY_COLUMNS ? e / HEIGHT % LENGTH : e % LENGTH; };
    U held[TURNS];
    EACH(turn, TURNS) {
      const u32 e = turn * THREADS + threadIdx.x;
      const index_t matrix = e / SIZE, i = row(e), j = column(e);
      const index_t offset = matrix * strides[0] + i * strides[1] + j * strides[2];
      held[turn] = e >= count * SIZE ? U() : LIES == DENSE ? (from + threadIdx.x)[turn * THREADS] : from[offset];
    }
    EACH(turn, TURNS) {
      const u32 e = turn * THREADS + threadIdx.x;
      if (COUNT * SIZE % THREADS == 0 || e < COUNT * SIZE)
        (LIES == BY_COLUMNS ? (*this)(e / SIZE, row(e), column(e)) : in_order(e)) = held[turn];
    }
  }

  INLINE void write(U* to, u32 count) {
    EACH(turn, TURNS) {
      const u32 e = turn * THREADS + threadIdx.x;
      if (e < count * SIZE) (to + threadIdx.x)[turn * THREADS] = in_order(e);
    }
  }
};
