"""Recording a primitive as a new array, and the primitives that have no operands or only move elements."""

from collections.abc import Sequence
from typing import Any
from weakref import ref

from .._core import dtypes, scalar_ops
from .._core.backend import Backend, Context
from .._core.cache import bounded_put
from .._core.device_errors import in_doubt, merge_faults
from .._core.dtypes import DType, Scalar
from .._core.layout import Box, Layout, Shape, layout_of, reshaped_strides
from .._core.scope import current_scope, open_tapes, resolve_context, running_tapes, scope
from .._core.spec import Kind, Spec, make_spec
from .._runtime import pending, writes
from .._runtime.pending import SWEEP_AT, registry
from .._runtime.value import Storage, Value, faults_of, stored_value
from .array import ORDINARY, Array, alignment, as_mutable, from_value, is_scalar, make_view, operand, region, view

#: A join of more pieces than this is written piece by piece, because a fused join computes all of them everywhere.
MOST_FUSED_PIECES = 8

# Calling a method of an imported name would bind it afresh each time.
_scope, _register = scope.get, registry.append
#: The Spec of `clone` for each layout and its other arguments, and the view of `reshape_to` for each layout and shape.
_copies: dict[tuple[Layout, DType | None, bool], Spec] = {}
_reshapes: dict[tuple[Layout, Shape], Layout] = {}


def defer(spec: Spec, operands: tuple[Any, ...], home: Context) -> Array:
    """The array that `spec` makes from `operands`. `home` is the context of the first.

    Every op passes through here, so this spells out what `recipe` and `from_value` do.
    """
    inside = _scope()
    value, storage, x = Value(), Storage(), Array()
    value.buffer = value.marks = value.unread_until = None
    value.exported = value.shared = False
    value.spec = spec
    value.operands = operands
    value.context = context = home.plain if inside is None else resolve_context(home)
    cost, eager = 1, spec.eager
    for source, offset in operands:
        if offset is not None:
            cost += source.cost
            if source.eager:
                eager = True
    value.cost = cost
    value.eager = eager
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
    if eager or cost > context.limit or len(registry) > SWEEP_AT:
        try:
            pending.flush_if_over_limit(value)
        except BaseException:
            del x, storage  # The traceback must not keep a failed op alive, to be launched again.
            raise
    return x


def record(spec: Spec, operands: Sequence[Array | bytes], home: Context | None = None) -> Array:
    """`defer` for arrays and encoded scalars. Without `home` the first array's is used, else the device's."""
    pairs = []
    for item in operands:
        if isinstance(item, Array):
            value = item._storage.value
            pairs.append((value, item._offset))
            home = home or value.context
        else:
            pairs.append((item, None))  # type: ignore[arg-type]
    home = home or spec.layout.backend.default_context
    if spec.layout.size:
        return defer(spec, tuple(pairs), home)
    return depends_on(new_empty(spec.layout, home), *[x for x in operands if isinstance(x, Array)])


def depends_on(result: Array, *sources: Array) -> Array:
    """`result`, a new array, which now raises whatever error on the device `sources` do."""
    if in_doubt and not result._layout.backend.host_memory:
        value = result._storage.value
        for x in sources:
            value.faults = merge_faults(value.faults, x._storage.value.faults)
    return result


def context_of(x: Array) -> Context:
    """The context that `x` belongs to."""
    return x._storage.value.context


def current_context(x: Array) -> Context:
    """The context of an op recorded now whose first operand is `x`."""
    return resolve_context(context_of(x))


def new_empty(layout: Layout, home: Context | None = None) -> Array:
    """A new array of a dense layout, with whatever its memory holds."""
    context = resolve_context(home or layout.backend.default_context)
    return from_value(stored_value(pending.allocate(context.stream, layout.nbytes), context), layout)


def new_full(layout: Layout, scalar: Scalar, caller: str, home: Context | None = None) -> Array:
    """A new array of a dense layout, with `scalar` everywhere."""
    spec = make_spec(Kind.MAP, scalar_ops.copy, layout, (None,), (layout.dtype,))
    return record(spec, [dtypes.encode(scalar, layout.dtype, caller)], home)


def constant(value: Scalar, shape: Shape, dtype: DType, like: Array) -> Array:
    """An array of one value, on the device and stream of `like`."""
    return new_full(layout_of(like._layout.backend, dtype, shape), value, "full", context_of(like))


def iota(length: int, backend: Backend, home: Context | None = None) -> Array:
    """0, 1, 2, ... as int64."""
    return record(make_spec(Kind.IOTA, None, layout_of(backend, dtypes.int64, (length,)), (), ()), [], home)


def arange_like(length: int, like: Array) -> Array:
    """0, 1, 2, ... on the device and stream of `like`."""
    return iota(length, like._layout.backend, context_of(like))


def clone(x: Array, dtype: DType | None = None, *, row_major: bool = False) -> Array:
    """A new array with the elements of `x`, converted to `dtype`."""
    source, value = x._layout, x._storage.value
    spec = _copies.get(key := (source, dtype, row_major))
    if spec is None:
        dtype = source.dtype if dtype is None else dtype
        layout = layout_of(source.backend, dtype, source.shape) if row_major else source.compact(dtype)
        if not layout.size:
            return copy_to_layout(x, layout)
        spec = bounded_put(_copies, key, _copy(source, layout))
    return defer(spec, ((value, x._offset),), value.context)


def as_viewable(x: Array) -> Array:
    """`x`, or a 0-d array with the value of a scalar. A user's view is made from this, so no write reaches a scalar."""
    return as_mutable(clone(x)) if is_scalar(x) else x


def _copy(source: Layout, layout: Layout) -> Spec:
    return make_spec(Kind.MAP, scalar_ops.copy, layout, (source,), (layout.dtype,))


def copy_to_layout(x: Array, layout: Layout) -> Array:
    """A new array with the elements of `x`, in a dense layout of its shape."""
    return record(_copy(x._layout, layout), [x])


def ensure_layout(x: Array, layout: Layout) -> Array:
    """`x` in a dense layout of its shape, at an aligned address: itself if it is so already."""
    return x if x._layout.matches(layout) and not alignment(x) else copy_to_layout(x, layout)


def cast(x: Array, dtype: DType) -> Array:
    """`x` itself if it has `dtype`, else a converted copy."""
    return x if x._layout.dtype is dtype else clone(x, dtype)


def to_compute_dtype(x: Array) -> Array:
    """`x` in the dtype in which to compute: half precision becomes float32."""
    return cast(x, dtypes.compute_dtype(x._layout.dtype))


def reshape_to(x: Array, shape: Shape) -> Array:
    """`x` in a shape of the same size: a view where the strides allow, else a copy."""
    layout = _reshapes.get(key := (x._layout, shape))
    if layout is None:
        if (strides := reshaped_strides(x._layout, shape)) is None:
            return reshape_to(clone(x, row_major=True), shape)
        layout = bounded_put(_reshapes, key, x._layout.as_strided(shape, strides))
    return make_view(x._storage, layout, x._offset if layout.size else 0, x._access)


def flatten(x: Array) -> Array:
    """The elements in row-major order, as a view where the strides allow."""
    return x if x.ndim == 1 else reshape_to(x, (x.size,))


def join_pieces(layout: Layout, pieces: Sequence[tuple[Box, Array]], most: int = MOST_FUSED_PIECES) -> Array:
    """A new array of a dense layout, made of pieces that fill their boxes and together cover it. Up to `most` fuse."""
    home = context_of(pieces[0][1])
    pieces = [(box, piece) for box, piece in pieces if piece.size]
    context = resolve_context(home)
    boxes, arrays = tuple(box for box, _ in pieces), [piece for _, piece in pieces]

    def spec() -> Spec:
        views = tuple(piece._layout for piece in arrays)
        return make_spec(Kind.JOIN, None, layout, views, (layout.dtype,) * len(views), boxes)

    if len(pieces) <= most and (context.limit or current_scope().tracing):
        return record(spec(), arrays, home)
    result = new_empty(layout, home)
    for box, piece in pieces:
        start = sum(low * stride for (low, _), stride in zip(box, layout.strides, strict=True))
        writes.write(region(view(result, piece.shape, layout.strides, start)), operand(piece), piece._layout, context)
    for tape in open_tapes():
        tape.recorded(spec(), [operand(piece) for piece in arrays], result._storage.value)
    return result
