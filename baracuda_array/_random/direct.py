"""Philox 4x32-10 and the draws that need no loop, in NumPy. kernels/random/random.cuh is the twin."""

import math
from typing import NamedTuple

import numpy as np

from . import portable
from .portable import Lanes

_WORD = 0xFFFFFFFF


class Stream(NamedTuple):
    """The random bits of one draw. Indices and block numbers are uint64."""

    key: int
    position: int

    def block(self, number: Lanes, attempt: int = 0) -> tuple[Lanes, Lanes]:
        """The low and the high 64 bits of each numbered block."""
        c0, c1 = number & _WORD, number >> 32 | attempt << 16
        c2: Lanes = self.position & _WORD
        c3: Lanes = self.position >> 32
        k0, k1 = self.key & _WORD, self.key >> 32
        for _ in range(10):
            first, second = c0 * 0xD2511F53, c2 * 0xCD9E8D57
            c0, c1, c2, c3 = second >> 32 ^ c1 ^ k0, second & _WORD, first >> 32 ^ c3 ^ k1, first & _WORD
            k0, k1 = k0 + 0x9E3779B9 & _WORD, k1 + 0xBB67AE85 & _WORD
        return c0 | c1 << 32, c2 | c3 << 32

    def bits64(self, index: Lanes) -> Lanes:
        """The 64 bits of each index."""
        first, last = int(index.min()) >> 1, int(index.max()) >> 1
        if last - first >= index.size:
            low, high = self.block(index >> 1)
            return np.where(index & 1, high, low)
        # Neighbours share a block, so there are fewer blocks in the range than indices.
        halves = np.stack(self.block(np.arange(first, last + 1, dtype=np.uint64)), axis=1)
        return halves.take((index - 2 * first).view(np.int64))

    def bits32(self, index: Lanes) -> Lanes:
        """The 32 bits of each index."""
        return (self.bits64(index >> 1) >> ((index & 1) << 5)).astype(np.uint32)


def unit(bits: Lanes) -> Lanes:
    """In [0, 1): float32 from 32 bits and float64 from 64, as in all that follows."""
    if bits.itemsize == 4:
        return (bits >> 8).astype(np.float32) * 2.0**-24
    return (bits >> 11).astype(np.float64) * 2.0**-53


def open_unit(bits: Lanes) -> Lanes:
    """In (0, 1)."""
    if bits.itemsize == 4:
        return np.minimum((bits | 1).astype(np.float32) * 2.0**-32, 1 - 2.0**-24)
    return np.minimum((bits | 1).astype(np.float64) * 2.0**-64, 1 - 2.0**-53)


def truncate(x: Lanes, digits: int) -> Lanes:
    """A float32 rounded down to a significand of `digits` bits."""
    return (x.view(np.uint32) >> (24 - digits) << (24 - digits)).view(np.float32)


def exponential(bits: Lanes) -> Lanes:
    """A standard exponential, which is never 0."""
    return -portable.log_of_normal(open_unit(bits))


def small_angle(bits: Lanes) -> Lanes:
    """Uniform between -pi / 4 and pi / 4, from all but the top two bits."""
    size = bits.itemsize
    return (bits << 2 | 2).view(f"i{size}").astype(f"f{size}") * (math.pi / 2 ** (8 * size + 1))


def normal(length: Lanes, turn: Lanes, second: Lanes) -> Lanes:
    """One of the two normals of Box and Muller, which is never 0."""
    top = 8 * turn.itemsize - 1
    radius, angle = np.sqrt(2 * exponential(length)), small_angle(turn)
    side = np.where((turn >> (top - 1) & 1) != second, portable.sin_of_small(angle), portable.cos_of_small(angle))
    return np.where(turn >> top, -radius, radius) * side


def normal32(stream: Stream, index: Lanes) -> Lanes:
    """Standard normals in float32."""
    pair = stream.bits64(index >> 1)
    return normal(pair.astype(np.uint32), (pair >> 32).astype(np.uint32), index & 1)


def normal64(stream: Stream, index: Lanes) -> Lanes:
    """Standard normals in float64."""
    return normal(*stream.block(index >> 1), index & 1)


def _high_product(a: Lanes, b: Lanes) -> Lanes:
    a0, a1, b0, b1 = a & _WORD, a >> 32, b & _WORD, b >> 32
    middle = a1 * b0 + (a0 * b0 >> 32)
    return a1 * b1 + (middle >> 32) + (a0 * b1 + (middle & _WORD) >> 32)


def integer(stream: Stream, index: Lanes, first: Lanes, last: Lanes) -> Lanes:
    """From `first` to `last` inclusive, modulo 2**64."""
    low, high = stream.block(index)
    count = last - first + 1
    middle = high * count
    carry = middle + _high_product(low, count) < middle
    return first + np.where(count, _high_product(high, count) + carry, high)
