"""Lets `distributed` rechunk our arrays from peer to peer, which it chooses to do for large ones.

It measures each piece with `memoryview`, which a GPU array cannot offer, and has no hook there. So we wrap the private
function that does it; all other pieces pass through unchanged.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from distributed.shuffle import _core

from ..._array.array import Array

# This runs while `distributed` is imported, which must not fail in a release that has no such function.
_measure: Any = getattr(_core, "_mean_shard_size", None)


def _replace_with_placeholders(pieces: Any) -> Any:
    if isinstance(pieces, list | tuple):
        return list(map(_replace_with_placeholders, pieces))
    return np.broadcast_to(np.uint8(0), pieces.nbytes) if isinstance(pieces, Array) else pieces


_core._mean_shard_size = lambda pieces: _measure(_replace_with_placeholders(pieces))
