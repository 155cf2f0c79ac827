"""The checks that the pooling layers share, and the functions that make one layer for each number of axes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from .._array.array import Array
from .._core.arguments import as_bool, as_per_axis, as_sizes
from .._core.layout import Shape
from .._layers.pool.descriptor import Window

F = TypeVar("F", bound=Callable[..., Any])
OutputSize: TypeAlias = int | Sequence[int | None]
_AXES = {1: "L", 2: "H, W", 3: "D, H, W"}


def set_name(name: str, rank: int) -> Callable[[F], F]:
    """A decorator that names a function, and fills in `{space}` and `{rank}` in its docstring."""

    def rename(function: F) -> F:
        function.__name__ = function.__qualname__ = name
        function.__doc__ = function.__doc__ and function.__doc__.format(space=_AXES[rank], rank=rank)
        return function

    return rename


def as_batch(x: Array, rank: int, caller: str) -> Array:
    """`x` with a batch axis, after checking its shape."""
    shape = x._layout.shape
    if len(shape) - rank not in (1, 2) or 0 in shape[-rank:]:
        raise ValueError(
            f"{caller}: input must have shape (N, C, {_AXES[rank]}) or (C, {_AXES[rank]}), with no empty spatial axis, "
            f"got {shape}"
        )
    return x if len(shape) == rank + 2 else x[None]


def match_batching(y: Array, x: Array) -> Array:
    """A batched result, without its batch axis if the input `x` has none."""
    return y if len(y._layout.shape) == len(x._layout.shape) else y[0]


def as_window_arguments(
    kernel_size: Any, stride: Any, padding: Any, rank: int, caller: str
) -> tuple[Shape, Shape, Shape]:
    """Those arguments for each axis. No stride, or an empty one, stands for the size."""
    size = as_sizes(kernel_size, rank, "kernel_size", caller)
    absent = stride is None or (isinstance(stride, tuple | list) and not stride)
    stride = size if absent else as_sizes(stride, rank, "stride", caller)
    return size, stride, as_sizes(padding, rank, "padding", caller, 0)


def sliding_windows(
    x: Array, kernel_size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: Any, caller: str
) -> tuple[Window, ...]:
    """The windows that these arguments give on a batched array."""
    space = x._layout.shape[2:]
    given = as_window_arguments(kernel_size, stride, padding, len(space), caller)
    ceil = ceil_mode is not False and as_bool(ceil_mode, "ceil_mode", caller)
    return _sliding_windows(space, *given, as_sizes(dilation, len(space), "dilation", caller), ceil, caller)


@functools.lru_cache(maxsize=1024)
def _sliding_windows(
    space: Shape, size: Shape, stride: Shape, padding: Shape, dilation: Shape, ceil: bool, caller: str
) -> tuple[Window, ...]:
    windows = []
    for n, k, s, p, d in zip(space, size, stride, padding, dilation, strict=True):
        if 2 * p > k:
            raise ValueError(f"{caller}: padding can be at most half of kernel_size, got {padding} and {size}")
        count = (n + 2 * p - (k - 1) * d - 1 + ceil * (s - 1)) // s + 1
        # The extra window of ceil_mode must start before the input ends.
        count -= (count - 1) * s >= n + p
        if count < 1:
            raise ValueError(
                f"{caller}: no window of size {size} and dilation {dilation} fits in the lengths {space} with padding "
                f"{padding}; use a smaller kernel_size"
            )
        if any(start % d >= n for start in range(-p, min(count * s - p, 0), s)):
            raise ValueError(
                f"{caller}: with dilation {dilation} a window steps over all of the lengths {space}; use less padding"
            )
        windows.append(Window(n, count, k, s if count > 1 else min(s, k), p, d if k > 1 else 1))
    return tuple(windows)


def adaptive_windows(x: Array, output_size: Any, caller: str) -> tuple[Window, ...]:
    """The windows that give `output_size`, in which None keeps a length, on a batched array."""
    space = x.shape[2:]
    if isinstance(output_size, tuple | list) and len(output_size) == len(space):
        output_size = [n if m is None else m for n, m in zip(space, output_size, strict=True)]
    return tuple(map(Window.adaptive, space, as_per_axis(output_size, len(space), "output_size", caller, 0)))
