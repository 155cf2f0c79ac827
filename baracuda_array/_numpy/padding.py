"""`pad`. Its usual forms are joins of views and fills, which fuse into their readers as guarded loads."""

import itertools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from .._array.array import Array, ArrayLike, as_mutable, broadcast_view
from .._array.assign import as_assignable
from .._array.record import arange_like, cast, clone, join_pieces
from .._array.slicing import along, cut
from .._array.transfer import as_array, screen_host_data
from .._core import dtypes
from .._core.arguments import as_axis, as_choice
from .._core.casting import check_keeps_imaginary
from .._core.layout import broadcasts_to, check_size, dense_strides, layout_of, memory_order, with_length
from .._primitives.gather_scatter.gather import take_slices
from .._standard import statistical
from .._standard.elementwise import floor, round
from .._standard.manipulation import flip
from .._standard.ranges import interval_length
from .._standard.searching import where
from .quantiles import median

__all__ = ["pad"]

Widths: TypeAlias = list[tuple[int, int]]

#: So many padded axes make one join. The pieces of more would pass the number of loads that one kernel takes.
MOST_JOINED_AXES = 3
MOST_PIECES = 3**MOST_JOINED_AXES
_STATISTICS: dict[str, Callable[..., Array]] = {
    "maximum": statistical.max,
    "minimum": statistical.min,
    "mean": statistical.mean,
    "median": median,
}
#: The keyword that each mode takes.
_OPTIONS = {
    "constant": "constant_values",
    "edge": None,
    "reflect": "reflect_type",
    "symmetric": "reflect_type",
    "wrap": None,
    "linear_ramp": "end_values",
    **dict.fromkeys(_STATISTICS, "stat_length"),
    "empty": None,
}


def pad(array: ArrayLike, pad_width: Any, mode: str = "constant", **kwargs: Any) -> Array:
    """`array` with `pad_width` more elements before and after each axis.

    `pad_width` is one number, one pair, a pair for each axis, or a dict from axes to numbers or pairs. The modes, with
    their keywords, which take the first three forms too:

    - "constant" (`constant_values=0`), and "empty", which promises no values.
    - "edge" repeats the outermost element, and "wrap" the whole axis.
    - "reflect" mirrors about the outermost element, and "symmetric" about the edge beyond it. With
      `reflect_type="odd"` the mirrored values are subtracted from twice the outermost.
    - "linear_ramp" (`end_values=0`) runs evenly from the outermost element to the end value.
    - "maximum", "minimum", "mean" and "median" (`stat_length=None`) take that of the nearest elements, or of all.

    >>> print(xp.pad(xp.arange(1, 4), (2, 1), mode="reflect"))
    [3 2 1 2 3 2]
    """
    x = as_array(array, "pad")
    as_choice(mode, _OPTIONS, "mode", "pad")
    if unknown := set(kwargs) - {_OPTIONS[mode]}:
        raise ValueError(f"pad: the mode {mode!r} does not take {' or '.join(sorted(unknown))}")
    widths, option = _as_widths(pad_width, x.ndim), next(iter(kwargs.values()), None)
    check_size(tuple(n + sum(pair) for n, pair in zip(x.shape, widths, strict=True)), x.dtype)
    if mode not in ("constant", "empty") and any(any(pair) and not n for pair, n in zip(widths, x.shape, strict=True)):
        raise ValueError(f"pad: the mode {mode!r} cannot extend an empty axis, got shape {x.shape}; use 'constant'")
    if _OPTIONS[mode] == "reflect_type" and option is not None:
        as_choice(option, ("even", "odd"), "reflect_type", "pad")
    if not x.ndim:
        return as_mutable(clone(x))
    if not x.size and mode != "constant":
        mode, option = "empty", None
    if mode in ("edge", "reflect", "symmetric", "wrap"):
        return _extend_edges(x, widths, mode, odd=option == "odd")
    if mode in _STATISTICS:
        settings: Any = [(None, None)] * x.ndim if option is None else _as_length_pairs(option, x.ndim, "stat_length")
    else:
        settings = _as_value_pairs(0 if option is None else option, x, mode)
    result = x
    for axis, pair in enumerate(widths):
        if any(pair):
            before, after = (_make_border(result, axis, pair[end], end, mode, settings[axis][end]) for end in (0, 1))
            result = _join_borders(before, result, after, axis)
    return _join_with_views(x, []) if result is x else result


def _check_pairs(shape: tuple[int, ...], ndim: int, name: str) -> None:
    if not broadcasts_to(shape, (ndim, 2)):
        raise ValueError(f"pad: {name} must be a number, a pair, or a pair for each of {ndim} axes, got shape {shape}")


def _as_length_pairs(given: Any, ndim: int, name: str) -> Widths:
    screen_host_data(given, "pad")
    try:
        lengths = np.asarray(given)
    except ValueError:
        raise ValueError(f"pad: {name} must not mix numbers and pairs, got {given}") from None
    if lengths.size and lengths.dtype.kind not in "iu":
        if all(type(n) is int for n in np.asarray(given, object).ravel()):
            raise ValueError(f"pad: {name} is too big for any array, got {given}")
        raise TypeError(f"pad: {name} must hold integers, got {given!r}")
    if not ndim:
        return []
    _check_pairs(lengths.shape, ndim, name)
    if lengths.min() < 0:
        raise ValueError(f"pad: {name} cannot be negative, got {given}")
    return [(before, after) for before, after in np.broadcast_to(lengths, (ndim, 2)).tolist()]


def _as_widths(given: Any, ndim: int) -> Widths:
    if not isinstance(given, dict):
        return _as_length_pairs(given, ndim, "pad_width")
    named = {as_axis(axis, ndim, "pad"): _as_length_pairs(pair, 1, "pad_width")[0] for axis, pair in given.items()}
    return [named.get(axis, (0, 0)) for axis in range(ndim)]


def _as_value_pairs(given: Any, x: Array, mode: str) -> list[list[Array]]:
    """A 0-d array for each end of each axis. A ramp's ends keep their precision."""
    ramp = mode == "linear_ramp"
    values = as_array(given, "pad", x) if ramp else cast(as_assignable(given, x, "pad"), x.dtype)
    check_keeps_imaginary(values.dtype, x.dtype, "pad", allow_bool=False)
    _check_pairs(values.shape, x.ndim, str(_OPTIONS[mode]))
    values = broadcast_view(values, (x.ndim, 2))
    return [[values[axis, end, ...] for end in (0, 1)] for axis in range(x.ndim)]


def _make_border(x: Array, axis: int, width: int, end: int, mode: str, setting: Any) -> Array:
    """What goes before `x` if `end` is 0, and after it if 1."""
    shape, integral = with_length(x.shape, axis, width), dtypes.kind(x.dtype) in "iu"
    if mode == "linear_ramp":
        double = dtypes.promote((x.dtype, dtypes.float64))
        edge, outer = cast(cut(x, axis, -1, None) if end else cut(x, axis, 1), double), cast(setting, double)
        ramp = along(arange_like(width, x), axis, x.ndim) * (interval_length(outer, edge) / max(width, 1)) + outer
        setting = flip(floor(ramp) if integral else ramp, axis=(axis,) * end)
    elif mode in _STATISTICS:
        if setting == 0 and mode in ("maximum", "minimum"):
            raise ValueError(f"pad: the {mode} needs a stat_length of at least 1, got 0")
        n = x.shape[axis]
        length = n if setting is None else min(setting, n)
        nearest = cut(x, axis, n - length, None) if end else cut(x, axis, length)
        setting = _STATISTICS[mode](nearest, axis, keepdims=True)
        setting = round(setting) if integral else setting
    return broadcast_view(cast(setting, x.dtype), shape)


def _join(x: Array, shape: tuple[int, ...], pieces: list[Any]) -> Array:
    """The join keeps the order of axes that `x` has in memory."""
    strides = x._layout.strides
    order = memory_order(strides) if all(strides) else None
    return join_pieces(layout_of(x._layout.backend, x.dtype, shape, dense_strides(shape, order)), pieces, MOST_PIECES)


def _join_borders(before: Array, x: Array, after: Array, axis: int) -> Array:
    low = before.shape[axis]
    high = low + x.shape[axis]
    shape = with_length(x.shape, axis, high + after.shape[axis])
    whole = [(0, n) for n in shape]
    parts = (((low, high), x), ((0, low), before), ((high, shape[axis]), after))
    return _join(x, shape, [((*whole[:axis], bounds, *whole[axis + 1 :]), part) for bounds, part in parts])


def _join_with_views(x: Array, sides: list[tuple[tuple[int, slice], ...]]) -> Array:
    """`x` among views of itself. Each axis has the width and the slice of what goes before, and of what goes after."""
    runs, shape = [], []
    for n, ((low, before), (extra, after)) in zip(x.shape, sides or [((0, slice(0)),) * 2] * x.ndim, strict=True):
        ways = ((low, low + n), slice(None)), ((0, low), before), ((low + n, low + n + extra), after)
        runs.append([ways[0], *(way for way in ways[1:] if way[0][0] < way[0][1])])
        shape.append(low + n + extra)
    pieces = []
    for choice in itertools.product(*runs):
        box = tuple(bounds for bounds, _ in choice)
        pieces.append(
            (box, broadcast_view(x[*(key for _, key in choice), ...], tuple(high - low for low, high in box)))
        )
    return _join(x, tuple(shape), pieces)


def _border_slices(n: int, before: int, after: int, mode: str) -> tuple[tuple[int, slice], ...] | None:
    """The sides of one axis for `_join_with_views`, unless they are wider than the array can fill at once."""
    if mode == "edge" or n == 1:
        return (before, slice(1)), (after, slice(n - 1, n))
    skip = int(mode == "reflect")
    if max(before, after) > n - skip:
        return None
    if mode == "wrap":
        return (before, slice(n - before, n)), (after, slice(after))
    return (before, slice(skip + before - 1 - n, skip - 1 - n, -1)), (after, slice(-1 - skip, -1 - skip - after, -1))


def _extend_edges(x: Array, widths: Widths, mode: str, *, odd: bool) -> Array:
    """The modes that repeat the array's own elements."""
    sides = [_border_slices(n, *pair, mode) for n, pair in zip(x.shape, widths, strict=True)]
    if not odd and None not in sides and sum(map(any, widths)) <= MOST_JOINED_AXES:
        return _join_with_views(x, [pair for pair in sides if pair])
    result = x
    for axis, pair in enumerate(sides):
        if not any(widths[axis]):
            continue
        if pair is None:
            result = _extend_by_gather(result, axis, *widths[axis], mode, odd=odd)
            continue
        parts = []
        for (width, key), edge in zip(pair, (cut(result, axis, 1), cut(result, axis, -1, None)), strict=True):
            part = result[*(slice(None),) * axis, key]
            part = _reflect_odd(part, edge) if odd and x.shape[axis] > 1 else part
            parts.append(broadcast_view(cast(part, x.dtype), with_length(result.shape, axis, width)))
        result = _join_borders(parts[0], result, parts[1], axis)
    return _join_with_views(x, []) if result is x else result


def _reflect_odd(x: Array, edge: Array) -> Array:
    return 2 * cast(edge, dtypes.compute_dtype(x.dtype)) - x


def _extend_by_gather(x: Array, axis: int, before: int, after: int, mode: str, *, odd: bool) -> Array:
    """One axis extended by any width, as a gather."""
    n, skip = x.shape[axis], mode == "reflect"
    period = n if mode == "wrap" else 2 * (n - skip)
    position = arange_like(before + n + after, x) - before
    phase = position % period
    result = take_slices(x, where(phase < n, phase, period - (not skip) - phase), axis)
    if not odd:
        return result
    # Two mirrorings shift the values by twice the rise from the first element to the last.
    first, last = cut(x, axis, 1), cut(x, axis, -1, None)
    reflection = where(along(phase < n, axis, x.ndim), result, _reflect_odd(result, last))
    turns = along(cast(position // period, reflection.dtype), axis, x.ndim)
    shifted = where(turns == 0, reflection, reflection + turns * 2 * (cast(last, reflection.dtype) - first))
    return cast(shifted, x.dtype)
