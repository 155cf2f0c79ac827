"""Index arguments as PyTorch takes them: a negative one is out of range."""

from __future__ import annotations

from .._array.array import Array
from .._core.arguments import as_axis


def along_dim(x: Array, dim: int, caller: str) -> tuple[Array, int]:
    """`x`, as a vector if it has no axes, and a checked axis of that."""
    x = x if x.ndim else x[None]
    return x, as_axis(dim, x.ndim, caller)
