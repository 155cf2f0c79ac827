"""Lets `distributed` rechunk our arrays from peer to peer, which it chooses to do for large ones.

It measures each piece with `memoryview`, which a GPU array cannot offer, and has no hook there. So we wrap the private
function that does it; all other pieces pass through unchanged.
"""

from typing import Any

import numpy as np
from distributed.shuffle import _core

from ..._array.array import Array
from ..._standard.conversion import map_nested

# This runs while `distributed` is imported, which must not fail in a release that has no such function.
_measure: Any = getattr(_core, "_mean_shard_size", None)


def _to_placeholder(piece: Any) -> Any:
    return np.broadcast_to(np.uint8(0), piece.nbytes) if isinstance(piece, Array) else piece


_core._mean_shard_size = lambda pieces: _measure(map_nested(_to_placeholder, pieces))
