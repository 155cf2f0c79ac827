"""NumPy's symmetric windows of `M` float64 points."""

import math
from collections.abc import Callable

from .._array.array import Array
from .._backends.devices import DeviceLike
from .._core.arguments import as_integer
from .._standard.creation import ones
from .._standard.elementwise import cos
from .._standard.ranges import arange

__all__ = ["bartlett", "blackman", "hamming", "hanning"]


def _window(profile: Callable[[Array], Array], M: int, device: DeviceLike | None, caller: str) -> Array:
    """`profile` at evenly spaced points from -1 to 1."""
    count = as_integer(M, "M", caller)
    if count <= 1:
        return ones(max(count, 0), device=device)
    return profile(arange(1 - count, count, 2, device=device) / (count - 1))


def bartlett(M: int, *, device: DeviceLike | None = None) -> Array:
    """The triangular window of `M` float64 points, which is zero at both ends."""
    return _window(lambda t: 1 - abs(t), M, device, "bartlett")


def blackman(M: int, *, device: DeviceLike | None = None) -> Array:
    """Blackman's window of `M` float64 points, a sum of three cosines."""
    return _window(lambda t: 0.42 + 0.5 * cos(math.pi * t) + 0.08 * cos(2 * math.pi * t), M, device, "blackman")


def hamming(M: int, *, device: DeviceLike | None = None) -> Array:
    """Hamming's window of `M` float64 points, a raised cosine that is 0.08 at both ends."""
    return _window(lambda t: 0.54 + 0.46 * cos(math.pi * t), M, device, "hamming")


def hanning(M: int, *, device: DeviceLike | None = None) -> Array:
    """Hann's window of `M` float64 points, a raised cosine that is zero at both ends."""
    return _window(lambda t: 0.5 + 0.5 * cos(math.pi * t), M, device, "hanning")
