"""`__dask_tokenize__`: the name under which Dask knows an array's contents."""

import hashlib
from typing import Any

from .._array.array import Array
from .._array.outputs import to_order
from .._array.record import arange_like, cast, flatten
from .._array.tape import check_no_grad
from .._array.transfer import host_view, stack_arrays, to_host
from .._core.dtypes import uint8, uint64

#: Reading and hashing this many bytes costs no more than launching a kernel and reading its result.
SMALL_BYTES = 1 << 14
#: One for each 64 bits of a digest: the fractions of the golden ratio and of pi.
_SALTS = (0x9E3779B97F4A7C15, 0x243F6A8885A308D3)


def _mix_bits(words: Array) -> Array:
    """SplitMix64's finaliser: a bijection in which each bit of a word changes about half of the result's."""
    words = (words ^ (words >> 30)) * 0xBF58476D1CE4E5B9
    words = (words ^ (words >> 27)) * 0x94D049BB133111EB
    return words ^ (words >> 31)


def _digest(vector: Array) -> Array:
    """128 bits that depend on every bit of a contiguous vector and on its place, made in one pass on the device."""
    words = cast(vector.view(f"u{min(vector.itemsize, 8)}"), uint64)
    places = cast(arange_like(words.size, words), uint64)
    return stack_arrays([_mix_bits(words ^ _mix_bits(places + salt)).sum() for salt in _SALTS], "tokenize")


def tokenize(x: Array) -> tuple[Any, ...]:
    """Equal for equal elements on one device, in any process and whatever the strides. It waits for the device."""
    check_no_grad(x, "tokenize")
    backend, digest = x._layout.backend, ""
    if x.size:
        vector = flatten(to_order(x, "C", "tokenize", copy=None))
        if backend.host_memory:
            host = host_view(vector)
        else:
            host = to_host(vector if x.nbytes <= SMALL_BYTES else _digest(vector))
        digest = hashlib.sha1(host.view(uint8).data, usedforsecurity=False).hexdigest()
    return "baracuda_array.Array", backend.name, x.dtype.name, x.shape, digest
