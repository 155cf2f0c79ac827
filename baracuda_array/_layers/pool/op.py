"""Maxima and averages of the windows of (batch, channels, *space)."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from ..._array.array import Array
from ..._array.bind import bind
from ..._array.record import context_of, copy_to_layout, ensure_layout, new_empty
from ..._array.tape import Pullback, requires_grad, save_for_backward
from ..._core import dtypes
from ..._core.layout import Layout, image_layout, is_channels_last
from ..._planning.op import ArraySpec, KernelCall, Op, Vjp
from ..._primitives.gather_scatter.gather import gather
from ..._transforms.reverse_mode import linear_transpose
from . import composite, cuda
from .descriptor import PoolDescriptor, Window


def _pooled_layout(x: Layout, windows: Sequence[Window]) -> Layout:
    return image_layout(x, (*x.shape[:2], *(window.outputs for window in windows)), is_channels_last(x))


def _describe(
    x: ArraySpec, *, windows: tuple[Window, ...], averages: bool, counts_padding: bool = False, marks: bool = False
) -> KernelCall | None:
    source, last, pooled = x.layout, is_channels_last(x.layout), _pooled_layout(x.layout, windows)
    if source.dtype not in dtypes.FLOATS or not pooled.size:
        return None
    positions = dtypes.uint8 if math.prod(window.size for window in windows) <= 1 << 8 else dtypes.uint16
    problem = PoolDescriptor(
        source.dtype,
        source.shape[0],
        source.shape[1],
        last,
        windows,
        averages,
        counts_padding,
        positions if marks else None,
    )
    results = (pooled,) if averages else (pooled, pooled.compact(positions) if marks else None)
    return KernelCall(problem, results, {"source": image_layout(source, source.shape, last)})


def _describe_backward(g: ArraySpec, positions: ArraySpec | None, *, source: Layout, **params: Any) -> KernelCall:
    forward = _describe(ArraySpec(source, 0), averages=positions is None, marks=positions is not None, **params)
    assert forward is not None and forward.results[0] is not None
    problem = forward.descriptor._replace(backward=True)
    return KernelCall(problem, (forward.layouts["source"],), {"source": forward.results[0]})


def gather_maxima(x: Array, steps: Sequence[composite.Spread]) -> tuple[Array, Array]:
    """The composite of `maxima_and_indices`, for any windows."""
    last, places = is_channels_last(x._layout), composite.winners(x, steps)
    picked = gather(composite.in_planes(ensure_layout(x, image_layout(x._layout, x.shape, last)), places))
    pooled = image_layout(x._layout, picked.shape, last)
    return ensure_layout(picked, pooled), copy_to_layout(places, pooled.compact(dtypes.int64))


def _max_composite(x: Array, *, windows: tuple[Window, ...], marks: bool) -> tuple[Array, ...]:
    pooled = _pooled_layout(x._layout, windows)
    if not pooled.size:
        return new_empty(pooled, context_of(x)), new_empty(pooled.compact(dtypes.int64), context_of(x))
    if marks or requires_grad(x):
        return gather_maxima(x, composite.spreads(windows))
    return (ensure_layout(composite.maxima(x, composite.spreads(windows)), pooled),)


def _average_composite(x: Array, *, windows: tuple[Window, ...], counts_padding: bool, divisor: int) -> Array:
    pooled = _pooled_layout(x._layout, windows)
    if not pooled.size:
        return new_empty(pooled, context_of(x))
    return ensure_layout(composite.averages(x, windows, counts_padding, divisor), pooled)


def _vjp(wanted: Sequence[bool], results: Sequence[Array], x: Array, *, marks: bool = False, **params: Any) -> Pullback:
    """That of a maximum needs only the positions, and not the input."""
    source, positions = x._layout, save_for_backward(results[1]) if marks else None
    return lambda g: bind(POOL_BACKWARD, g, positions, source=source, **params)


def _backward_composite(g: Array, positions: Array | None, *, source: Layout, **params: Any) -> Array:
    if positions is None:
        return linear_transpose(functools.partial(_average_composite, **params), source.shape, g)
    places = composite.places_of(positions, params["windows"])
    return linear_transpose(lambda x: gather(composite.in_planes(x, places)), source.shape, g)


#: If it `marks`, its second result is the descriptor's positions from a kernel, and int64 indices from the composite.
MAX_POOL = Op(
    "max_pool", cuda.ALGORITHMS, functools.partial(_describe, averages=False), inputs=("source",),
    results=("result", "positions"), composite=_max_composite, vjp=Vjp(_vjp, {"marks": True}),
)  # fmt: skip
AVG_POOL = Op(
    "avg_pool", cuda.ALGORITHMS, functools.partial(_describe, averages=True), inputs=("source",), scalars=("divisor",),
    composite=_average_composite, vjp=Vjp(_vjp),
)  # fmt: skip
POOL_BACKWARD = Op(
    "pool_backward", cuda.ALGORITHMS, _describe_backward, inputs=("source", "positions"), scalars=("divisor",),
    composite=_backward_composite,
)  # fmt: skip


def maxima_and_indices(x: Array, windows: tuple[Window, ...]) -> tuple[Array, Array]:
    """Each window's last NaN or else first largest element, which gets its gradient, and its place in its plane."""
    values, found = bind(MAX_POOL, x, windows=windows, marks=True)
    if found.dtype is not dtypes.int64:
        found = copy_to_layout(composite.places_of(found, windows), values._layout.compact(dtypes.int64))
    return values, found


def maxima(x: Array, windows: tuple[Window, ...]) -> Array:
    """The first result of `maxima_and_indices`, except that a tie of zeros can give either sign."""
    return bind(MAX_POOL, x, windows=windows, marks=False)[0]


def averages(x: Array, windows: tuple[Window, ...], counts_padding: bool, divisor: int) -> Array:
    """The sums of regular windows of floats over `divisor`. If that is zero, windows without dilation are counted."""
    return bind(AVG_POOL, x, windows=windows, counts_padding=counts_padding, divisor=divisor)[0]
