"""`__dask_tokenize__`: the name under which Dask knows an array's contents."""

from __future__ import annotations

import hashlib
from typing import Any

from .._core.dtypes import uint8, uint64
from .._ops.array import Array
from .._ops.methods import supply
from .._ops.outputs import arranged
from .._ops.record import converted, flat, indices
from .._ops.tape import refuse_tracked
from .._ops.transfer import host_view, stacked, to_host

#: Reading and hashing this many bytes costs no more than launching a kernel and reading its result.
SMALL_BYTES = 1 << 14
#: One for each 64 bits of a digest: the fractions of the golden ratio and of pi.
_SALTS = (0x9E3779B97F4A7C15, 0x243F6A8885A308D3)


def _mixed(words: Array) -> Array:
    """SplitMix64's finaliser: a bijection in which each bit of a word changes about half of the result's."""
    words = (words ^ (words >> 30)) * 0xBF58476D1CE4E5B9
    words = (words ^ (words >> 27)) * 0x94D049BB133111EB
    return words ^ (words >> 31)


def _digest(vector: Array) -> Array:
    """128 bits that depend on every bit of a contiguous vector and on its place, made in one pass on the device."""
    words = converted(vector.view(f"u{min(vector.itemsize, 8)}"), uint64)
    places = converted(indices(words.size, words), uint64)
    return stacked([_mixed(words ^ _mixed(places + salt)).sum() for salt in _SALTS], "tokenize")


def _tokenize(x: Array) -> tuple[Any, ...]:
    """Equal for equal elements on one device, in any process and whatever the strides. It waits for the device."""
    refuse_tracked(x, "tokenize")
    backend, digest = x._layout.backend, ""
    if x.size:
        vector = flat(arranged(x, "C", "tokenize", copy=None))
        if backend.host_memory:
            host = host_view(vector)
        else:
            host = to_host(vector if x.nbytes <= SMALL_BYTES else _digest(vector))
        digest = hashlib.sha1(host.view(uint8).data, usedforsecurity=False).hexdigest()
    return "baracuda_array.Array", backend.name, x.dtype.name, x.shape, digest


def install() -> None:
    """Add the method to Array."""
    supply("__dask_tokenize__", _tokenize)
