"""Keys's cubic filter, which `interpolate` and `grid_sample` share."""

from __future__ import annotations

from ..._array.array import Array
from ..._standard.searching import where


def cubic(distance: Array, near: Array, parameter: float) -> Array:
    """Keys's filter at a distance of up to one pixel where `near`, and elsewhere of one to two."""
    inner = ((parameter + 2) * distance - (parameter + 3)) * distance * distance + 1
    return where(near, inner, parameter * (distance - 1) * (distance - 2) * (distance - 2))
