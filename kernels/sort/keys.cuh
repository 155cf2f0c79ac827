// Unsigned keys that order as the elements do, so that sorting and searching need no arithmetic on the elements.
//
// The including source defines Bits (the unsigned type of an element's size), Key (that, but of at least 32 bits),
// SIGNED, and INFINITE (the bits of infinity; 0 for a type that has none).
#pragma once
#include "types.cuh"

constexpr Key SIGN_BIT = Key(1) << (8 * sizeof(Bits) - 1), LAST_KEY = Bits(~Key(0));

// Both zeros get one key, and every NaN gets the last. `flip` is 0, or LAST_KEY to reverse the order.
INLINE Key key_of(Key bits, Key flip) {
  if constexpr (INFINITE != 0) {
    const Key size = bits & (SIGN_BIT - 1);
    return (size > Key(INFINITE) ? LAST_KEY : bits & SIGN_BIT ? SIGN_BIT - size : SIGN_BIT + size) ^ flip;
  } else {
    return bits ^ (SIGNED ? SIGN_BIT : 0) ^ flip;
  }
}

// The inverse of key_of, for the elements that do not share their keys.
INLINE Bits bits_of(Key key, Key flip) {
  key ^= flip;
  if constexpr (INFINITE != 0) return key & SIGN_BIT ? key - SIGN_BIT : -key;
  else return key ^ (SIGNED ? SIGN_BIT : 0);
}

// Whether an element is -0.0 or NaN, which bits_of cannot give back.
INLINE bool shares_key(Key bits) {
  return INFINITE != 0 && (bits == SIGN_BIT || (bits & (SIGN_BIT - 1)) > Key(INFINITE));
}
