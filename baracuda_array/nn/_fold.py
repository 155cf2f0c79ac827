"""Cutting an image into windows, and adding windows up into an image."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._array.array import Array, ArrayLike, permute, view
from .._array.record import cast, clone, constant, reshape_to, to_compute_dtype
from .._array.tape import with_custom_vjp
from .._array.transfer import as_array
from .._core.arguments import Sizes, as_per_axis
from .._core.layout import Shape
from .._layers.catalog import listed
from .._numpy.padding import pad

__all__ = ["fold", "unfold"]


class _Axis(NamedTuple):
    """The windows along one axis of the image."""

    length: int
    taps: int
    dilation: int
    padding: int
    stride: int

    @property
    def n_windows(self) -> int:
        return (self.length + 2 * self.padding - (self.taps - 1) * self.dilation - 1) // self.stride + 1

    @property
    def n_periods(self) -> int:
        """How many strides cover the padded axis."""
        return -(-(self.length + 2 * self.padding) // self.stride)

    def tap_runs(self) -> list[tuple[slice, list[tuple[int, int]]]]:
        """Runs of taps in which no windows overlap, each with the zeros that place it among (periods, stride)."""
        result, size = [], self.stride if self.dilation == 1 else 1
        for first in range(0, self.taps, size):
            period, phase = divmod(first * self.dilation, self.stride)
            count = min(size, self.taps - first)
            widths = [(period, self.n_periods - period - self.n_windows), (phase, self.stride - phase - count)]
            result.append((slice(first, first + count), widths))
        return result


def _as_axes(size: Shape, kernel_size: Any, dilation: Any, padding: Any, stride: Any, caller: str) -> Sequence[_Axis]:
    given = (kernel_size, "kernel_size", 1), (dilation, "dilation", 1), (padding, "padding", 0), (stride, "stride", 1)
    pairs = (as_per_axis(values, 2, name, caller, least) for values, name, least in given)
    axes = [_Axis(*values) for values in zip(size, *pairs, strict=True)]
    if min(axis.n_windows for axis in axes) < 1:
        raise ValueError(
            f"{caller}: no window fits an image of {size}, got kernel_size {kernel_size}, dilation {dilation} and "
            f"padding {padding}; use more padding or a smaller window"
        )
    # A longer stride gives the same single window, and `_col2im` pads each axis to whole strides.
    return [axis._replace(stride=min(axis.stride, axis.length + 2 * axis.padding)) for axis in axes]


def _im2col(x: Array, down: _Axis, along: _Axis) -> Array:
    *outer, channels = x.shape[:-2]
    if down.padding or along.padding:
        x = pad(x, [(0, 0)] * (x.ndim - 2) + [(down.padding,) * 2, (along.padding,) * 2])
    *steps, row, column = x._layout.strides
    shape = (*outer, channels, down.taps, along.taps, down.n_windows, along.n_windows)
    strides = (*steps, row * down.dilation, column * along.dilation, row * down.stride, column * along.stride)
    windows = clone(view(x, shape, strides), row_major=True)
    return reshape_to(windows, (*outer, channels * down.taps * along.taps, down.n_windows * along.n_windows))


def _col2im(x: Array, down: _Axis, along: _Axis) -> Array:
    outer = (*x.shape[:-2], x.shape[-2] // (down.taps * along.taps))
    if not x.size:
        return constant(0, (*outer, down.length, along.length), x.dtype, x)
    n, whole = len(outer), slice(None)
    windows = reshape_to(x, (*outer, down.taps, along.taps, down.n_windows, along.n_windows))
    windows = permute(windows, (*range(n), n + 2, n, n + 3, n + 1))
    terms = (
        to_compute_dtype(pad(windows[..., rows, whole, columns], [(0, 0)] * n + above + beside))
        for (rows, above), (columns, beside) in itertools.product(down.tap_runs(), along.tap_runs())
    )
    total = functools.reduce(operator.add, terms)
    padded = reshape_to(total, (*outer, down.n_periods * down.stride, along.n_periods * along.stride))
    inside = (slice(axis.padding, axis.padding + axis.length) for axis in (down, along))
    return cast(clone(padded[..., *inside], row_major=True), x.dtype)


def _apply_linear(function: Callable[..., Array], x: Array, axes: Sequence[_Axis]) -> Array:
    """`_im2col` or `_col2im`, each of which is the transpose of the other."""
    name, transpose = ("unfold", _col2im) if function is _im2col else ("fold", _im2col)
    return with_custom_vjp(
        name, [x], lambda: ([function(x, *axes)], None), lambda _, __, g: [_apply_linear(transpose, g, axes)]
    )[0]


@listed("all", "input")
def unfold(input: ArrayLike, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1) -> Array:
    """The windows that `conv2d` would see in `input` (N, C, H, W), as the columns of `(N, C * R * S, windows)`.

    `kernel_size` is (R, S). It and the other sizes are one integer or a pair. N may be left out.

    >>> print(xp.nn.unfold(xp.asarray([[[1, 2, 3]]]), (1, 2)))
    [[1 2]
     [2 3]]
    """
    x = as_array(input, "unfold")
    if x.ndim not in (3, 4):
        raise ValueError(f"unfold: input must be (N, C, H, W) or (C, H, W), got shape {x.shape}")
    return _apply_linear(_im2col, x, _as_axes(x.shape[-2:], kernel_size, dilation, padding, stride, "unfold"))


@listed("all", "input")
def fold(
    input: ArrayLike, output_size: Sizes, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
) -> Array:
    """The transpose of `unfold`: the windows in `input` `(N, C * R * S, windows)`, added into `(N, C, *output_size)`.

    >>> print(xp.nn.fold(xp.asarray([[1, 2], [2, 3]]), (1, 3), (1, 2)))
    [[[1 4 3]]]
    """
    x = as_array(input, "fold")
    axes = _as_axes(as_per_axis(output_size, 2, "output_size", "fold"), kernel_size, dilation, padding, stride, "fold")
    taps, windows = math.prod(axis.taps for axis in axes), math.prod(axis.n_windows for axis in axes)
    if x.ndim not in (2, 3) or x.shape[-2] % taps or x.shape[-1] != windows:
        raise ValueError(
            f"fold: for these sizes input must be (N, C * {taps}, {windows}), with or without N, got shape {x.shape}"
        )
    return _apply_linear(_col2im, x, axes)
