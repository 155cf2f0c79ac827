"""Recording a primitive as a new array, and the primitives that have no operands or only move elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from weakref import ref

from .._core import dtypes, scalar_ops
from .._core.backend import Backend
from .._core.cache import remember
from .._core.context import Context, context_from, current_scope, open_tapes, running_tapes, scope
from .._core.dtypes import DType, Scalar
from .._core.faults import in_doubt, merged
from .._core.layout import Box, Layout, Shape, layout_of, reshaped_strides
from .._core.value import Kind, Spec, Storage, Value, faults_of, spec_of, stored
from .._fusion import pending, writes
from .._fusion.pending import SWEEP_AT, registry
from .array import ORDINARY, Array, alignment, array_of, holding, is_scalar, mutable, operand, region, view

#: A join of more pieces than this is written piece by piece, because a fused join computes all of them everywhere.
MOST_FUSED_PIECES = 8

# Calling a method of an imported name would bind it afresh each time.
_scope, _register = scope.get, registry.append
#: The Spec of `copied` for each layout and its other arguments, and the view of `reshaped` for each layout and shape.
_copies: dict[tuple[Layout, DType | None, bool], Spec] = {}
_reshapes: dict[tuple[Layout, Shape], Layout] = {}


def defer(spec: Spec, operands: tuple[Any, ...], home: Context, weight: int) -> Array:
    """The array that `spec` makes from `operands`. `home` is the context of the first, and `weight` their total.

    Every op passes through here, so this spells out what `recipe` and `holding` do.
    """
    inside = _scope()
    value, storage, x = Value(), Storage(), Array()
    value.buffer = None
    value.spec = spec
    value.operands = operands
    value.context = context = home.plain if inside is None else context_from(home)
    value.weight = weight = weight + spec.weight
    value.demands = 0
    value.faults = faults_of(operands) if in_doubt else None
    value.owner = owner = ref(storage)
    storage.value = value
    x._storage = storage
    x._layout = layout = spec.layout
    x._offset = 0
    x._access = ORDINARY
    storage.nbytes = layout.nbytes
    if inside is not None or running_tapes:
        for tape in open_tapes():
            tape.recorded(spec, operands, value)
        if inside is not None and inside.tracing:
            inside.tracing(value)
            return x
    if not context.on_host:
        _register(owner)
    if weight > context.limit or len(registry) > SWEEP_AT:
        try:
            pending.settle(value)
        except BaseException:
            del x, storage  # The traceback must not keep a failed op alive, to be launched again.
            raise
    return x


def record(spec: Spec, operands: Sequence[Array | bytes], home: Context | None = None) -> Array:
    """`defer` for arrays and encoded scalars. Without `home` the first array's is used, else the device's."""
    pairs, weight = [], 0
    for item in operands:
        if isinstance(item, Array):
            value = item._storage.value
            pairs.append((value, item._offset))
            weight += value.weight
            home = home or value.context
        else:
            pairs.append((item, None))  # type: ignore[arg-type]
    home = home or spec.layout.backend.default_context
    if spec.layout.size:
        return defer(spec, tuple(pairs), home, weight)
    return depends_on(uninitialized(spec.layout, home), *[x for x in operands if isinstance(x, Array)])


def depends_on(result: Array, *sources: Array) -> Array:
    """`result`, a new array, which now raises whatever error on the device `sources` do."""
    if in_doubt and not result._layout.backend.host_memory:
        value = result._storage.value
        for x in sources:
            value.faults = merged(value.faults, x._storage.value.faults)
    return result


def home_of(x: Array) -> Context:
    """The context that `x` belongs to."""
    return x._storage.value.context


def context_for(x: Array) -> Context:
    """The context of an op recorded now whose first operand is `x`."""
    return context_from(home_of(x))


def uninitialized(layout: Layout, home: Context | None = None) -> Array:
    """A new array of a dense layout, with whatever its memory holds."""
    context = context_from(home or layout.backend.default_context)
    return holding(stored(pending.allocate(context.queue, layout.nbytes), context), layout)


def filled(layout: Layout, scalar: Scalar, caller: str, home: Context | None = None) -> Array:
    """A new array of a dense layout, with `scalar` everywhere."""
    spec = spec_of(Kind.MAP, scalar_ops.copy, layout, (None,), (layout.dtype,))
    return record(spec, [dtypes.encode(scalar, layout.dtype, caller)], home)


def constant(value: Scalar, shape: Shape, dtype: DType, like: Array) -> Array:
    """An array of one value, on the device and stream of `like`."""
    return filled(layout_of(like._layout.backend, dtype, shape), value, "full", home_of(like))


def iota(length: int, backend: Backend, home: Context | None = None) -> Array:
    """0, 1, 2, ... as int64."""
    return record(spec_of(Kind.IOTA, None, layout_of(backend, dtypes.int64, (length,)), (), ()), [], home)


def indices(length: int, like: Array) -> Array:
    """0, 1, 2, ... on the device and stream of `like`."""
    return iota(length, like._layout.backend, home_of(like))


def copied(x: Array, dtype: DType | None = None, *, row_major: bool = False) -> Array:
    """A new array with the elements of `x`, converted to `dtype`."""
    source, value = x._layout, x._storage.value
    spec = _copies.get(key := (source, dtype, row_major))
    if spec is None:
        dtype = source.dtype if dtype is None else dtype
        layout = layout_of(source.backend, dtype, source.shape) if row_major else source.compact(dtype)
        if not layout.size:
            return laid_out(x, layout)
        spec = remember(_copies, key, _copy(source, layout))
    return defer(spec, ((value, x._offset),), value.context, value.weight)


def viewable(x: Array) -> Array:
    """`x`, or a 0-d array with the value of a scalar. A user's view is made from this, so no write reaches a scalar."""
    return mutable(copied(x)) if is_scalar(x) else x


def _copy(source: Layout, layout: Layout) -> Spec:
    return spec_of(Kind.MAP, scalar_ops.copy, layout, (source,), (layout.dtype,))


def laid_out(x: Array, layout: Layout) -> Array:
    """A new array with the elements of `x`, in a dense layout of its shape."""
    return record(_copy(x._layout, layout), [x])


def conformed(x: Array, layout: Layout) -> Array:
    """`x` in a dense layout of its shape, at an aligned address: itself if it is so already."""
    return x if x._layout.matches(layout) and not alignment(x) else laid_out(x, layout)


def converted(x: Array, dtype: DType) -> Array:
    """`x` itself if it has `dtype`, else a converted copy."""
    return x if x._layout.dtype is dtype else copied(x, dtype)


def widened(x: Array) -> Array:
    """`x` in the dtype in which to compute: half precision becomes float32."""
    return converted(x, dtypes.widened(x._layout.dtype))


def reshaped(x: Array, shape: Shape) -> Array:
    """`x` in a shape of the same size: a view where the strides allow, else a copy."""
    layout = _reshapes.get(key := (x._layout, shape))
    if layout is None:
        if (strides := reshaped_strides(x._layout, shape)) is None:
            return reshaped(copied(x, row_major=True), shape)
        layout = remember(_reshapes, key, x._layout.viewed(shape, strides))
    return array_of(x._storage, layout, x._offset if layout.size else 0, x._access)


def flat(x: Array) -> Array:
    """The elements in row-major order, as a view where the strides allow."""
    return x if x.ndim == 1 else reshaped(x, (x.size,))


def joined(layout: Layout, pieces: Sequence[tuple[Box, Array]], most: int = MOST_FUSED_PIECES) -> Array:
    """A new array of a dense layout, made of pieces that fill their boxes and together cover it. Up to `most` fuse."""
    home = home_of(pieces[0][1])
    pieces = [(box, piece) for box, piece in pieces if piece.size]
    context = context_from(home)
    boxes, arrays = tuple(box for box, _ in pieces), [piece for _, piece in pieces]

    def spec() -> Spec:
        views = tuple(piece._layout for piece in arrays)
        return spec_of(Kind.JOIN, None, layout, views, (layout.dtype,) * len(views), boxes)

    if len(pieces) <= most and (context.limit or current_scope().tracing):
        return record(spec(), arrays, home)
    result = uninitialized(layout, home)
    for box, piece in pieces:
        start = sum(low * stride for (low, _), stride in zip(box, layout.strides, strict=True))
        writes.write(region(view(result, piece.shape, layout.strides, start)), operand(piece), piece._layout, context)
    for tape in open_tapes():
        tape.recorded(spec(), [operand(piece) for piece in arrays], result._storage.value)
    return result
