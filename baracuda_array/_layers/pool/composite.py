"""Pooling of (batch, channels, *space) as array code: the definition of the kernels in kernels/pool_*.cuh."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from ..._array.array import Array, view
from ..._array.index_spec import IndexSpec
from ..._array.record import arange_like, cast, reshape_to, to_compute_dtype
from ..._array.slicing import along
from ..._array.tape import no_grad
from ..._core import dtypes
from ..._core.dtypes import Scalar, extreme_value
from ..._core.layout import with_length
from ..._numpy.padding import pad
from ..._primitives.gather_scatter.gather import gather
from ..._standard import statistical
from ..._standard.elementwise import clip, isnan, maximum, minimum
from ..._standard.searching import where
from .descriptor import Window

#: Lays the taps of the windows along some axes out on new leading axes. The scalar is for those off the input.
Spread: TypeAlias = Callable[[Array, Scalar], Array]


def sliding(windows: dict[int, Window], x: Array, fill: Scalar) -> Array:
    """A Spread for regular windows along the axes that are the keys: a view, of a padded copy if need be."""
    if any(window.padding or window.overhang for window in windows.values()):
        x = pad(x, {axis: (window.padding, window.overhang) for axis, window in windows.items()}, constant_values=fill)
    shape, strides = list(x.shape), list(x._layout.strides)
    steps = [strides[axis] * window.dilation for axis, window in windows.items()]
    for axis, window in windows.items():
        shape[axis], strides[axis] = window.outputs, strides[axis] * window.stride
    return view(x, (*(window.size for window in windows.values()), *shape), (*steps, *strides))


def listed_taps(table: Array, axis: int, x: Array, fill: Scalar) -> Array:
    """A Spread for a `table` of places along `axis`, which has an axis for the taps before those of `x`."""
    strides, lengths = x._layout.strides, (*map(max, x.shape[:2], table.shape[1:3]), *x.shape[2:])
    origin = view(
        x, (len(table), *with_length(lengths, axis, table.shape[axis + 1])), (0, *with_length(strides, axis, 0))
    )
    return gather(IndexSpec(x, origin, table, x.shape[axis], strides[axis], None))


def _start(window: Window, output: Array) -> Array:
    return output * window.stride - window.padding if window.stride else output * window.inputs // window.outputs


def _adaptive(window: Window, axis: int, x: Array, fill: Scalar) -> Array:
    """A Spread in which a shorter window repeats its last tap, which changes no maximum."""
    output = along(arange_like(window.outputs, x), axis + 1, x.ndim + 1)
    last = ((output + 1) * window.inputs - 1) // window.outputs
    table = minimum(_start(window, output) + along(arange_like(window.size, x), 0, x.ndim + 1), last)
    return listed_taps(table, axis, x, fill)


def spreads(windows: Sequence[Window]) -> Sequence[Spread]:
    """Windows that overlap are reduced one axis at a time, so that the work is the sum of their sizes."""
    if all(window.apart for window in windows):
        return [functools.partial(sliding, dict(enumerate(windows, 2)))]
    return [
        functools.partial(sliding, {axis: window}) if window.stride else functools.partial(_adaptive, window, axis)
        for axis, window in enumerate(windows, 2)
    ][::-1]


def maxima(x: Array, steps: Sequence[Spread]) -> Array:
    """The maximum of each window. Its derivative would share a tie, so it is for constants."""
    for spread in steps:
        taps = spread(x, extreme_value(x.dtype, lowest=True))
        x = statistical.max(taps, axis=tuple(range(taps.ndim - x.ndim)))
    return x


def winners(x: Array, steps: Sequence[Spread]) -> Array:
    """The row-major place in its plane of each window's last NaN, or else of its first largest element."""
    size = math.prod(x.shape[2:])
    dtype = dtypes.int32 if size < 1 << 30 else dtypes.int64
    places = reshape_to(cast(arange_like(size, x), dtype), (1, 1, *x.shape[2:]))
    with no_grad():
        for spread in steps:
            taps, found = spread(x, extreme_value(x.dtype, lowest=True)), spread(places, size)
            axes = tuple(range(taps.ndim - x.ndim))
            x = statistical.max(taps, axis=axes)
            # With a NaN's place complemented, the least is the one wanted.
            least = statistical.min(where(isnan(taps), ~found, where(taps == x, found, size)), axis=axes)
            places = maximum(least, ~least)
    return places


def places_of(positions: Array, windows: Sequence[Window]) -> Array:
    """What `winners` gives, from the positions of a Pooling."""
    narrow = math.prod(window.inputs + window.padding for window in windows) < 1 << 31
    rest, terms, pitch = cast(positions, dtypes.int32 if narrow else dtypes.int64), [], 1
    for axis, window in reversed(list(enumerate(windows, 2))):
        start = cast(_start(window, arange_like(window.outputs, rest)), rest.dtype)
        tap, rest = (rest % window.size, rest // window.size) if axis > 2 else (rest, rest)
        terms.append(
            (tap * min(window.dilation, window.inputs + window.padding) + along(start, axis, rest.ndim)) * pitch
        )
        pitch *= window.inputs
    return sum(terms[1:], terms[0])


def in_planes(x: Array, places: Array, error_context: str | None = None) -> IndexSpec:
    """The elements at row-major `places` in each plane of `x`, which is dense and row-major or channels-last."""
    strides = x._layout.strides
    step = next((stride for stride in strides[:1:-1] if stride), 1)
    origin = view(x, places.shape, (*strides[:2], *[0] * (places.ndim - 2)))
    return IndexSpec(x, origin, places, math.prod(x.shape[2:]), step, error_context)


def averages(x: Array, windows: Sequence[Window], counts_padding: bool, divisor: int) -> Array:
    """The sum of each regular window over `divisor`, or if that is zero over its count, in the arithmetic's dtype."""
    total = to_compute_dtype(x)
    for spread in spreads(windows):
        taps = spread(total, 0)
        total = statistical.sum(taps, axis=tuple(range(taps.ndim - x.ndim)))
    if divisor:
        return total / divisor
    count: Array | int = 1
    for axis, window in enumerate(windows, 2):
        margin = window.padding * counts_padding
        if max(window.padding, window.overhang) <= margin:
            count = count * window.size
        else:
            start, ends = _start(window, arange_like(window.outputs, x)), (-margin, window.inputs + margin)
            counts = clip(start + window.size, *ends) - clip(start, *ends)
            count = along(cast(counts, total.dtype), axis, x.ndim) * count
    return total / count
