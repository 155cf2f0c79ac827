// What follows the bias in the epilogue of a convolution. The including source defines ACTIVATION.
#pragma once
#include "math.cuh"

enum { NO_ACTIVATION, RELU, GELU, SILU };

template <class Real> INLINE Real activated(Real x) {
  if constexpr (ACTIVATION == RELU) return x < 0 ? Real(0) : x;
  else if constexpr (ACTIVATION == GELU) return Real(0.5) * x * erfc(x * Real(-0.70710678118654752));
  else if constexpr (ACTIVATION == SILU) return x / (1 + exp(-x));
  else return x;
}
