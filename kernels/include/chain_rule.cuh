// Products in the chain rule, where a zero beats an infinity or a NaN.
#pragma once
#include "types.cuh"

// Testing for zeros would take as long as the rest of a row's backward pass, so only the rows that need it are CAREFUL.
template <bool CAREFUL> struct Chain {
  template <class R> INLINE static R times(R a, R b) { return CAREFUL && (a == 0 || b == 0) ? 0 : a * b; }
  template <class R> INLINE static R times_plus(R a, R b, R c) {
    return CAREFUL && (a == 0 || b == 0) ? c : fma(a, b, c);
  }
};

template <class Work> INLINE void with_chain(bool careful, Work work) {
  if (careful) work(Chain<true>());
  else work(Chain<false>());
}
