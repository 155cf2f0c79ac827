"""Maxima and averages of the windows of (batch, channels, *space), by kernels where there are any."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..._array.array import Array
from ..._array.image_layouts import image_layout, is_channels_last
from ..._array.named import has_kernel, run_kernel
from ..._array.record import context_of, copy_to_layout, ensure_layout, new_empty
from ..._array.tape import grad_order, requires_grad, with_custom_vjp
from ..._core import dtypes
from ..._core.layout import Layout
from ..._primitives.gather_scatter.gather import gather
from ..._transforms.reverse_mode import linear_transpose
from . import composite as composites
from .descriptor import PoolDescriptor, Window

POOL_ALGORITHMS = ("pool_tiles", "pool_loops")


class _Described(NamedTuple):
    forward: PoolDescriptor
    backward: PoolDescriptor
    #: The dense layouts of the input and of the output, and of the positions of maxima.
    whole: Layout
    pooled: Layout
    positions: Layout


@functools.lru_cache(maxsize=1024)
def _described(x: Layout, windows: tuple[Window, ...], averages: bool, counts_padding: bool, marks: bool) -> _Described:
    last, taps = is_channels_last(x), math.prod(window.size for window in windows)
    pooled = image_layout(x, (*x.shape[:2], *(window.outputs for window in windows)), last)
    positions = pooled.compact(dtypes.uint8 if taps <= 1 << 8 else dtypes.uint16)
    marked = positions.dtype if marks else None
    forward = PoolDescriptor(x.dtype, x.shape[0], x.shape[1], last, windows, averages, counts_padding, marked)
    return _Described(forward, forward._replace(backward=True), image_layout(x, x.shape, last), pooled, positions)


def _has_kernels(forward: PoolDescriptor, reverse: PoolDescriptor, x: Array) -> bool:
    order = grad_order(x)
    if order > 1 or forward.dtype not in dtypes.FLOATS:
        return False
    return has_kernel(forward, x) and (not order or has_kernel(reverse, x))


def chosen(x: Array, steps: Sequence[composites.Spread]) -> tuple[Array, Array]:
    """The composite of `maxima_and_indices`, for any windows."""
    last, places = is_channels_last(x._layout), composites.winners(x, steps)
    picked = gather(composites.in_planes(ensure_layout(x, image_layout(x._layout, x.shape, last)), places))
    pooled = image_layout(x._layout, picked.shape, last)
    return ensure_layout(picked, pooled), copy_to_layout(places, pooled.compact(dtypes.int64))


def _marked(x: Array, windows: tuple[Window, ...], wants_indices: bool) -> Sequence[Array]:
    """The maxima, and if wanted their indices. The gradient needs only the positions, and not the input."""
    forward, reverse, whole, pooled, marks = _described(x._layout, windows, False, False, True)
    if not pooled.size:
        return new_empty(pooled, context_of(x)), new_empty(pooled.compact(dtypes.int64), context_of(x))
    if not _has_kernels(forward, reverse, x):
        return chosen(x, composites.spreads(windows))
    positions = new_empty(marks, context_of(x))

    def run() -> tuple[list[Array], Array]:
        return [run_kernel(forward, [ensure_layout(x, whole), positions], pooled, [positions])], positions

    def backward(saved: Array, wanted: Any, g: Array) -> list[Array]:
        if not requires_grad(g) and has_kernel(reverse, g):
            return [run_kernel(reverse, [ensure_layout(g, pooled), saved], whole)]
        places = composites.places_of(saved, windows)
        return [linear_transpose(lambda y: gather(composites.in_planes(y, places)), whole.shape, g)]

    results = with_custom_vjp("max_pool", [x], run, backward)
    if wants_indices:
        results.append(copy_to_layout(composites.places_of(positions, windows), pooled.compact(dtypes.int64)))
    return results


def maxima_and_indices(x: Array, windows: tuple[Window, ...]) -> tuple[Array, Array]:
    """Each window's last NaN or else first largest element, which gets its gradient, and its place in its plane."""
    values, indices = _marked(x, windows, True)
    return values, indices


def maxima(x: Array, windows: tuple[Window, ...]) -> Array:
    """The first result of `maxima_and_indices`, except that a tie of zeros can give either sign."""
    if requires_grad(x):
        return _marked(x, windows, False)[0]
    forward, reverse, whole, pooled, _ = _described(x._layout, windows, False, False, False)
    if not pooled.size:
        return new_empty(pooled, context_of(x))
    if _has_kernels(forward, reverse, x):
        return run_kernel(forward, [ensure_layout(x, whole)], pooled)
    return ensure_layout(composites.maxima(x, composites.spreads(windows)), pooled)


def averages(x: Array, windows: tuple[Window, ...], counts_padding: bool, divisor: int) -> Array:
    """The sums of regular windows of floats over `divisor`. If that is zero, windows without dilation are counted."""
    forward, reverse, whole, pooled, _ = _described(x._layout, windows, True, counts_padding, False)
    if not pooled.size:
        return new_empty(pooled, context_of(x))

    def composite(y: Array) -> Array:
        return ensure_layout(composites.averages(y, windows, counts_padding, divisor), pooled)

    if not _has_kernels(forward, reverse, x):
        return composite(x)
    scalar = dtypes.encode(float(divisor), dtypes.compute_dtype(x.dtype), "avg_pool")

    def run() -> tuple[list[Array], None]:
        return [run_kernel(forward, [ensure_layout(x, whole), scalar], pooled)], None

    def backward(saved: None, wanted: Any, g: Array) -> list[Array]:
        if not requires_grad(g) and has_kernel(reverse, g):
            return [run_kernel(reverse, [ensure_layout(g, pooled), scalar], whole)]
        return [linear_transpose(composite, whole.shape, g)]

    return with_custom_vjp("avg_pool", [x], run, backward)[0]
